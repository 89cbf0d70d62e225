"""The end of a log file as blocks, followed as it grows."""

from collections.abc import Hashable
from pathlib import Path

from .blocks import Block

WINDOW = 1_000_000  # bytes read from the end when a log is opened


def log_signature(path: Path | None) -> Hashable:
    if not path or not path.is_file():
        return None
    status = path.stat()
    return path, status.st_size, status.st_mtime_ns


class LogBlocks:
    def __init__(self, window: int = WINDOW) -> None:
        self._window = window
        self._signature: Hashable = None
        self._path: Path | None = None
        self._start = 0
        self._data = b""  # the whole lines that are in _blocks
        self._blocks: list[Block] = []
        self._last: list[Block] = []

    def of(self, path: Path | None) -> list[Block]:
        signature = log_signature(path)
        if not path or not signature:
            return []
        if signature != self._signature:
            self._signature = signature
            self._read(path)
        return self._blocks + self._last

    def _read(self, path: Path) -> None:
        size = path.stat().st_size
        if path != self._path or not self._start + len(self._data) <= size <= self._start + 2 * self._window:
            self._start_over(path, max(0, size - self._window))
        with path.open("rb") as file:
            file.seek(self._start)
            data = file.read(2 * self._window)
        if not data.startswith(self._data):
            self._start_over(path, self._start)
        whole = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        self._blocks += _lines(data[len(self._data) : whole])
        self._data, self._last = data[:whole], _lines(data[whole:])

    def _start_over(self, path: Path, start: int) -> None:
        self._path, self._start, self._data = path, start, b""
        self._blocks = (
            [Block(f"The first {start:,} bytes are only in {path}.", "dim italic")] if start else []
        )


def _lines(data: bytes) -> list[Block]:
    return [Block(line.decode(errors="replace")) for line in data.splitlines()]
