"""A copy of a commit's files that serves one run after another, so that only what changed is written."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .git import Git

Stamp = tuple[int, int, int, int]  # a file's size, its two times of change, and its inode

_EARLIER = 2 * 10**9  # nanoseconds; some file systems keep whole seconds only


class Checkout:
    def __init__(self, git: Git, folder: Path) -> None:
        self.git, self.folder = git, folder
        self._entries: dict[str, str] = {}  # what git has for each path
        self._stamps: dict[str, Stamp] = {}  # of each file as it was written

    @contextmanager
    def at(self, commit: str) -> Iterator[Path]:
        """Exactly the commit's files. Whatever is added or changed among them is removed afterwards."""
        wanted = self.git.files(commit)
        self._stamps = {
            path: stamp for path, stamp in self._stamps.items() if wanted.get(path) == self._entries[path]
        }
        self._entries = wanted
        try:
            self._remove_changes()
            missing = [path for path in wanted if path not in self._stamps]
            self.git.write_files(commit, missing, self.folder)
            for path in missing:
                self._stamp(path)
            yield self.folder
        finally:
            self._remove_changes()

    def _stamp(self, path: str) -> None:
        """The file is dated back, or a write within the same tick of the clock would not show."""
        place = f"{self.folder}/{path}"
        earlier = os.lstat(place).st_mtime_ns - _EARLIER
        os.utime(place, ns=(earlier, earlier), follow_symlinks=False)
        self._stamps[path] = stamp_of(os.lstat(place))

    def _remove_changes(self) -> None:
        self._stamps = {path: self._stamps[path] for path in self._keep_unchanged(str(self.folder), "")}

    def _keep_unchanged(self, folder: str, prefix: str) -> list[str]:
        kept = []
        with suppress(FileNotFoundError):
            os.chmod(folder, 0o700)  # noqa: PTH101 (pathlib is too slow for a large repository)
            for entry in list(os.scandir(folder)):
                path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    kept += (inside := self._keep_unchanged(entry.path, f"{path}/"))
                    if not inside:
                        shutil.rmtree(entry.path, ignore_errors=True)
                elif self._stamps.get(path) == stamp_of(entry.stat(follow_symlinks=False)):
                    kept.append(path)
                else:
                    Path(entry.path).unlink()
        return kept


def stamp_of(found: os.stat_result) -> Stamp:
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino


def has_stamp(path: str, stamp: Stamp) -> bool:
    try:
        return stamp_of(os.stat(path)) == stamp  # noqa: PTH116
    except OSError:
        return False
