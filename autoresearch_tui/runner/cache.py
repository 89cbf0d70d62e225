"""The folders that this tool writes in its cache."""

from contextlib import AbstractContextManager
from pathlib import Path

from harness.protocol import cache_root, unwritable_cache

from ..errors import UserError, is_disk_full
from ..files import temporary_folder


def cache_folder(name: str = "") -> Path:
    """It is made if need be. Raises UserError where it cannot be written."""
    folder = cache_root() / name
    try:
        with temporary_folder(folder):
            return folder
    except OSError as error:
        if is_disk_full(error):
            raise
        raise UserError(unwritable_cache(folder, error)) from None


def scratch_folder() -> AbstractContextManager[Path]:
    """A temporary one, which no sandbox shows unless it is told to."""
    return temporary_folder(cache_folder("scratch"))
