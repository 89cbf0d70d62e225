"""The journal: one line a transaction, each a JSON array of events that happen together or not at all.

Each line also goes to a backup. Readers go on in one file where the other is cut or damaged, and the writer
restores both from what it has read.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from ...files import keep_damaged, replace_file
from ..events import Event
from ..fold import fold
from ..state import State

_DECODER = msgspec.json.Decoder(list[Event])


class Journal:
    """The state so far, kept up with a file that one process appends to and any number read."""

    def __init__(self, path: Path, backup: Path | None = None) -> None:
        self.path, self.backup = path, backup
        self.state = State()
        self.damage = ""  # why the state ends early, where neither file can be read to its end
        self._lines: list[bytes] = []
        self._offset = 0
        self._stamps: dict[Path, tuple[int, ...]] = {}  # of each file, when it last held just these lines
        self._files = [path, backup] if backup else [path]
        if backup and _stamp(backup)[:1] != _stamp(path)[:1] and _is_ahead(_read(backup), _read(path)):
            self._files.reverse()

    @property
    def is_deleted(self) -> bool:
        """Whether only the backup is left."""
        return self.backup is not None and not self.path.exists()

    def catch_up(self) -> bool:
        """Fold in the lines added since the last call. A last line with no end is torn, or being written."""
        before = self._offset, self.damage
        damage, whole_at = "", None
        for path in self._files:
            try:
                if self._read_on(path):
                    whole_at = self._offset
            except (ValueError, LookupError) as error:
                damage = f"Line {len(self._lines) + 1} of {path} is damaged ({error})."
        self.damage = "" if whole_at == self._offset else damage
        return before != (self._offset, self.damage)

    def _read_on(self, path: Path) -> bool:
        """False if the file does not hold the last line read, at its place."""
        last = b"".join(self._lines[-1:])
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(self._offset - len(last))
            if file.read(len(last)) == last:
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._fold(line)
                return True
        return False

    def append(self, events: Sequence[Event]) -> None:
        """Make the events durable, then fold them. Only the holder of the campaign's lock may."""
        line = msgspec.json.encode(events) + b"\n"
        _DECODER.decode(line)  # never store what cannot be read back, such as a NaN
        self._write(line)
        self._fold(line)

    def restore(self) -> None:
        """Make both files hold the lines read so far. Only the holder of the campaign's lock may."""
        self._write(b"")

    def _write(self, line: bytes) -> None:
        if self.backup and self.is_deleted:
            self._write_to(self.backup, line, durable=True)
            return
        self._write_to(self.path, line, durable=True)
        if self.backup:
            with suppress(OSError):  # such as a full disk; the next write brings it up to date
                self._write_to(self.backup, line, durable=False)

    def _write_to(self, path: Path, line: bytes, *, durable: bool) -> None:
        if self._stamps.get(path) != _stamp(path):
            found, whole = _read(path), b"".join(self._lines)
            if not found.startswith(whole) or b"\n" in found[len(whole) :]:
                if found and path == self.path:
                    keep_damaged(path, path.parent)
                replace_file(path, whole)
        if line:
            with path.open("ab") as file:
                file.truncate(self._offset)  # drops a torn line
                file.write(line)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
        self._stamps[path] = _stamp(path)

    def _fold(self, line: bytes) -> None:
        fold(self.state, _DECODER.decode(line))
        self._offset += len(line)
        self._lines.append(line)


def _is_ahead(backup: bytes, journal: bytes) -> bool:
    """One with another first line may be of an earlier campaign that had the same tag."""
    return backup.count(b"\n") > journal.count(b"\n") and backup.startswith(
        journal[: journal.find(b"\n") + 1]
    )


def _stamp(path: Path) -> tuple[int, ...]:
    with suppress(FileNotFoundError):
        found = path.stat()
        return found.st_size, found.st_ino, found.st_mtime_ns
    return ()


def _read(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""
