"""Keeps a folder of compiled code within a size. Torch and Triton only ever add to theirs."""

import contextlib
import fcntl
import threading
from collections.abc import Iterator
from pathlib import Path

from .. import files
from ..errors import Cancelled

LIMIT = 4 * 10**9  # bytes


@contextlib.contextmanager
def in_use(folder: Path, cancel: threading.Event) -> Iterator[None]:
    """Around a run. A full cache is emptied first, once no other run uses it.

    Its files refer to each other, so deleting only the oldest could leave an entry that fails to load.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock = folder.with_suffix(".lock")
    while files.folder_size(folder) > LIMIT:
        if held := files.acquire_lock(lock, timeout=0):
            with held:
                _empty(folder)
            break
        if cancel.wait(1):
            raise Cancelled
    with lock.open("ab") as shared:
        fcntl.flock(shared, fcntl.LOCK_SH)
        yield


def _empty(folder: Path) -> None:
    """The folder itself stays, since a waiting sandbox may hold it."""
    for entry in folder.iterdir():
        with contextlib.suppress(OSError):
            files.remove(entry)
