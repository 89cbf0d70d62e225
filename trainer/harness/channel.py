"""What the harness tells its launcher: JSON lines on a channel that the script's prints cannot reach."""

import json
import os
import sys
from time import monotonic

import msgspec

from harness.protocol import RECORDS_FD, ProgressRecord, Record

# Taken out of the environment, so that neither the script nor a child process writes to it.
CHANNEL = int(os.environ.pop(RECORDS_FD, -1))


class HarnessError(Exception):
    """Bad input or a broken environment, in one sentence."""


class Diverged(Exception):
    """The loss or the logits stopped being numbers."""


class Cheat(BaseException):
    """The script broke a rule. Not an Exception, so that its `except Exception` does not hide it."""


def send(record: Record) -> None:
    if CHANNEL >= 0:
        with open(CHANNEL, "w", encoding="utf-8", closefd=False) as channel:
            channel.write(json.dumps(msgspec.to_builtins(record), allow_nan=False) + "\n")


def conclude(record: Record) -> None:
    """Send a last record, or print it where no launcher listens."""
    send(record)
    if CHANNEL < 0:
        print(json.dumps(msgspec.to_builtins(record), indent=2))


class ProgressCounter:
    """Counts one stage's work, and reports it a few times a second."""

    def __init__(self, stage: str, total: int | None, unit: str) -> None:
        self.stage, self.total, self.unit = stage, total, unit
        self.done = 0
        self._report()

    def advance(self, amount: int) -> None:
        self.done += amount
        if monotonic() >= self.due or self.done == self.total:
            self._report()

    def _report(self) -> None:
        self.due = monotonic() + (0.25 if CHANNEL >= 0 else 5.0)
        send(ProgressRecord(self.stage, self.done, self.total, self.unit))
        if CHANNEL < 0:
            of = f" of {self.total:,}" if self.total else ""
            print(
                f"{self.stage}: {self.done:,}{of} {self.unit}" if self.done else self.stage, file=sys.stderr
            )


def announce(stage: str) -> None:
    """A stage with nothing to count."""
    ProgressCounter(stage, None, "files")
