"""Files that readers never see half of, files that grow, temporary folders, and locks."""

import fcntl
import os
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Generic, TypeVar

import msgspec

T = TypeVar("T")


def expand_home(name: str | Path) -> Path:
    """With `~` expanded. As in a shell, `~typo` stays as it is, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    from tempfile import TemporaryDirectory

    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as path:
        yield Path(path)


def remove(path: Path) -> None:
    """A file, a link or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif path.parent.is_dir():
        path.unlink(missing_ok=True)


def folder_size(folder: Path) -> int:
    """In bytes. Links are not followed."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # deleted meanwhile
                size += os.lstat(f"{parent}/{name}").st_size
    return size


def replace_file(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(data)
    draft.replace(path)


def keep_damaged(path: Path, folder: Path) -> None:
    """Copy a file that is about to be replaced into the folder, as NAME.damaged-CHECKSUM."""
    data = path.read_bytes()
    replace_file(folder / f"{path.name}.damaged-{zlib.crc32(data):08x}", data)


def append_line(path: Path, record: object) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.encode(record) + b"\n")


class Tail(Generic[T]):
    """The records of a JSON Lines file that may be growing, missing or replaced by a new one."""

    def __init__(self, path: Path, kind: type[T]) -> None:
        self.path = path
        self.records: list[T] = []
        self._decoder = msgspec.json.Decoder(kind)
        self._offset = 0
        self._first_line = b""

    def read(self) -> list[T]:
        """All records so far. The list is the same one, grown, until the file is replaced."""
        for line in self._new_lines():
            try:
                self.records.append(self._decoder.decode(line))
            except ValueError:
                continue  # torn by a kill; these files are for display, so the rest still shows
        return self.records

    def _new_lines(self) -> list[bytes]:
        try:
            with self.path.open("rb") as file:
                if file.read(len(self._first_line)) != self._first_line:
                    self._start_over()
                file.seek(self._offset)
                lines = file.read().split(b"\n")[:-1]
        except FileNotFoundError:
            self._start_over()
            return []
        if lines and not self._offset:
            self._first_line = lines[0][:200]
        self._offset += sum(map(len, lines)) + len(lines)
        return lines

    def _start_over(self) -> None:
        if self._offset:
            self.records, self._offset, self._first_line = [], 0, b""


def acquire_lock(path: Path, timeout: float) -> IO[bytes] | None:
    """The locked file, which holds the lock until it is closed; None if another process keeps it."""
    file = path.open("ab")
    deadline = time.monotonic() + timeout
    while not _try_lock(file, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            file.close()
            return None
        time.sleep(0.01)
    return file


def is_locked(path: Path) -> bool:
    """Looks without writing, so that a read-only copy of a campaign opens."""
    try:
        with path.open("rb") as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
