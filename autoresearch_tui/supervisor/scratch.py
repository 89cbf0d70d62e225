"""Folders for work in progress. They lie outside the workspace, so that git cannot find it from them."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from harness.protocol import cache_root

from ..campaign.storage.folder import CampaignFolder
from ..files import temporary_folder
from ..runner.cache import cache_folder


def root(folder: CampaignFolder) -> Path:
    return cache_root() / "scratch" / folder.identity


def worker_folder(folder: CampaignFolder, worker: int) -> Path:
    return root(folder) / f"worker-{worker}"


def clear(folder: CampaignFolder) -> None:
    shutil.rmtree(root(folder), ignore_errors=True)


def mark(folder: CampaignFolder) -> None:
    (cache_folder(f"scratch/{folder.identity}") / "mark").touch()


def was_deleted(folder: CampaignFolder) -> bool:
    """Since `mark`. The prepared data and the files of runs lie in the same cache, so they went too."""
    return not (root(folder) / "mark").exists()


def fresh(folder: CampaignFolder) -> AbstractContextManager[Path]:
    return temporary_folder(root(folder))
