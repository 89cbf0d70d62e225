"""Folders for work in progress. They lie outside the workspace, so that git cannot find it from them."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from ..campaign.files import cache_folder, temporary_folder
from ..campaign.folder import Folder


def root(folder: Folder) -> Path:
    return cache_folder() / "scratch" / folder.identity


def clear(folder: Folder) -> None:
    shutil.rmtree(root(folder), ignore_errors=True)


def fresh(folder: Folder) -> AbstractContextManager[Path]:
    return temporary_folder(root(folder))
