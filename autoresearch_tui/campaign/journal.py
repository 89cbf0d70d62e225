"""The journal: one line a transaction, each a JSON array of events that happen together or not at all."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ..errors import UserError
from .events import Event
from .fold import fold
from .state import State

_DECODER = msgspec.json.Decoder(list[Event])


class Journal:
    """The state so far, kept up with a file that one process appends to and any number read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = State()
        self._offset = 0
        self._lines = 0

    def catch_up(self) -> bool:
        """Fold in the lines added since the last call. A last line with no end is torn, or being written."""
        before = self._offset
        if self.path.stat().st_size > before:
            with self.path.open("rb") as file:
                file.seek(before)
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._fold(line)
        return self._offset > before

    def append(self, events: Sequence[Event]) -> None:
        """Make the events durable, then fold them. Only the holder of the campaign's lock may."""
        line = msgspec.json.encode(events) + b"\n"
        _DECODER.decode(line)  # never store what cannot be read back, such as a NaN
        with self.path.open("ab") as file:
            file.truncate(self._offset)  # drops a torn line
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._fold(line)

    def _fold(self, line: bytes) -> None:
        try:
            fold(self.state, _DECODER.decode(line))
        except (ValueError, LookupError) as error:
            raise UserError(
                f"Line {self._lines + 1} of {self.path} is damaged ({error}). Nothing was changed; "
                "restore the file from a copy, or start a new campaign with --tag."
            ) from None
        self._offset += len(line)
        self._lines += 1
