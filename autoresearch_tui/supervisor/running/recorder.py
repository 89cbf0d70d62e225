"""Stores what a run streams: its output, its steps and its phase."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ...campaign.streams import Phase, Step
from ...files import append_line
from ...redact import StreamRedactor
from ..tasks import LiveStatus

LOG_LIMIT = 20_000_000  # bytes of a run's log, and of its step records; the score is read regardless


@dataclass(frozen=True)
class Recorder:
    """A RunListener."""

    live: LiveStatus
    experiment: int
    log: Path
    steps: Path
    _redactor: StreamRedactor = field(default_factory=StreamRedactor)

    def phase(self, phase: Phase) -> None:
        self.live.set(f"run {self.experiment}", phase, experiment=self.experiment)

    def step(self, step: Step) -> None:
        if not self.steps.exists() or self.steps.stat().st_size < LOG_LIMIT:
            append_line(self.steps, step)

    def output(self, data: bytes) -> None:
        if not self.log.exists() or self.log.stat().st_size < LOG_LIMIT:
            self._write(self._redactor.feed(data.decode(errors="surrogateescape")))

    def finish(self) -> None:
        if rest := self._redactor.finish():
            self._write(rest)

    @contextmanager
    def second_try(self) -> Iterator["Recorder"]:
        """For a run that may take this one's place. Its files last only for the block."""
        log, steps = self.log.with_name("second-try.log"), self.steps.with_name("second-try.jsonl")
        other = Recorder(self.live, self.experiment, log, steps)
        other.discard()
        try:
            yield other
        finally:
            other.discard()

    def adopt(self, other: "Recorder") -> None:
        self.discard()
        for theirs, ours in ((other.log, self.log), (other.steps, self.steps)):
            if theirs.exists():
                shutil.copyfile(theirs, ours)

    def discard(self) -> None:
        for path in (self.log, self.steps):
            path.unlink(missing_ok=True)

    def _write(self, text: str) -> None:
        data = text.encode(errors="surrogateescape")
        with self.log.open("ab") as file:
            room = LOG_LIMIT - file.tell()
            if room > 0:
                cut = f"\n[The log is cut here, at its limit of {LOG_LIMIT:,} bytes.]\n".encode()
                file.write(data if len(data) < room else data[:room] + cut)
