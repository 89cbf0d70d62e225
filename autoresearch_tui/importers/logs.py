"""A training log that may be huge, still growing, or overwritten by the next run."""

import codecs
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from msgspec import Struct

from ..campaign.goal import goal_named, parts
from ..campaign.streams import Step
from ..campaign.values import Cause, Result
from ..errors import UsageError, UserError
from ..runner import output
from .decode import decode, stamp
from .metric import find_named, listed
from .vocabulary import is_incidental

PIECE = 1 << 16
CLOSELY = 1 << 21  # bytes at the end where every step is read; before them, steps are counted and sampled
MARK = 256  # bytes that tell a log that grew from one that was written anew
_HALF_SCORE = re.compile(rb"\nval_bpb: {2,}\d*\.?\d{0,5}\Z")  # the original pads it, and gives six decimals
LogOutcome = Literal["complete", "incomplete", "crashed"]


class LogSummary(Struct, frozen=True, kw_only=True):
    steps: int
    last_loss: float | None
    metric: str
    score: float | None
    outcome: LogOutcome
    cause: Cause | None
    reason: str


def is_log(path: Path) -> bool:
    if stamp(path) is None or path.suffix.lower() in (".tsv", ".csv", ".jsonl"):
        return False
    if path.suffix.lower() in (".log", ".out", ".err"):
        return True
    with path.open("rb") as file:
        text = decode(file.read(PIECE)).encode()
    if sum(b"\t" in line for line in text.splitlines()[:20]) > 1:
        return False
    return bool(output.read_step(text) or "val_bpb" in output.read_values(text) or output.read_crash(text))


def read_log(path: Path, metric: str | None = None) -> LogSummary:
    log = Log(path)
    if not log.catch_up():
        raise UserError(f"{path} is not a file that can be read.")
    return log.summary(log.choose_metric(metric))


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._start_over()

    def _start_over(self) -> None:
        self.steps: list[Step] = []
        self.closing: dict[str, float] = {}  # the `name: value` lines after the last step
        self._reader = output.OutputReader()
        self._skimmed = 0
        self._offset = 0
        self._mark = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def catch_up(self) -> bool:
        """False where there is no log. After an overwrite, `steps` is a new list."""
        found = stamp(self.path)
        try:
            if found:
                with self.path.open("rb") as file:
                    self._read(file, found.size)
                return True
        except FileNotFoundError:
            pass  # removed between two runs
        self._start_over()
        return False

    def _read(self, file: BinaryIO, size: int) -> None:
        file.seek(self._offset - len(self._mark))
        if file.read(len(self._mark)) != self._mark or self._offset < MARK:
            self._start_over()
        file.seek(self._offset)
        rest = b""
        for piece in self._pieces(file, size):
            if size - self._offset > CLOSELY:
                rest = self._skim(rest + piece)
            else:
                self.steps += self._reader.feed(rest + piece)
                rest = b""
        self.closing = _closing_values(self._reader)

    def _pieces(self, file: BinaryIO, size: int) -> Iterator[bytes]:
        """The new bytes, as UTF-8."""
        while piece := file.read(max(0, min(PIECE, size - self._offset))):
            if not self._offset:  # PowerShell redirects to UTF-16
                self._decoder = codecs.getincrementaldecoder(json.detect_encoding(piece))("replace")
            self._offset, self._mark = self._offset + len(piece), (self._mark + piece[-MARK:])[-MARK:]
            yield self._decoder.decode(piece).encode()

    def _skim(self, data: bytes) -> bytes:
        """Count the steps in whole lines and keep one for the curve. Returns the unfinished line."""
        self._reader.finish()
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or len(data)
        if count := output.count_steps(data[:end]):
            self._skimmed += count
            self.steps += (
                output.read_steps(data[max(0, end - 500) : end])[-1:] or output.read_steps(data[:end])[-1:]
            )
        return data[end:]

    def choose_metric(self, metric: str | None) -> str:
        """The name of the line that holds the score."""
        names = list(self.closing)
        if found := find_named(metric or "val_bpb", names):
            return found
        likely = [
            name for name in names if (goal_named(name) or "score" in parts(name)) and not is_incidental(name)
        ]
        if not likely or self._crash():
            return metric or "val_bpb"
        if metric is None and len(likely) == 1:
            return likely[0]
        raise UsageError(f"The log reports no {metric or 'val_bpb'}. Choose with --metric: {listed(names)}.")

    def summary(self, metric: str) -> LogSummary:
        score = self.closing.get(metric)
        crash = self._crash() if score is None else None
        if score is not None and not math.isfinite(score):
            score, crash = None, output.Crash("divergence", f"{metric} is {score}")
        last = self.steps[-1] if self.steps else None
        reached = f" at {last.progress:.1%}" if last and last.progress is not None else ""
        unfinished = f"The log ends{reached} with no {metric}: the run is under way, or was killed."
        return LogSummary(
            steps=self._skimmed + self._reader.steps,
            last_loss=last.loss if last else None,
            metric=metric,
            score=score,
            outcome="crashed" if crash else "incomplete" if score is None else "complete",
            cause=crash.cause if crash else None,
            reason=f"{crash.cause}: {crash.detail}" if crash else unfinished if score is None else "",
        )

    def result(self, metric: str) -> Result | None:
        """None while the run has neither a score nor a crash."""
        summary, memory = self.summary(metric), self.closing.get("peak_vram_mb")
        if summary.outcome == "incomplete":
            return None
        return Result(
            score=summary.score,
            cause=summary.cause,
            detail=summary.reason.partition(": ")[2],
            excerpt=self.excerpt() if summary.cause else "",
            steps=summary.steps,
            last_loss=summary.last_loss,
            training_seconds=self.closing.get("training_seconds"),
            memory_gb=memory and memory / 1024,
            mfu=self.closing.get("mfu_percent"),
        )

    def excerpt(self) -> str:
        return output.excerpt(self._reader.tail)

    def _crash(self) -> output.Crash | None:
        """A traceback that more training follows was survived."""
        return output.read_crash(_from_last_step(self._reader.tail) or self._reader.tail)


def _closing_values(reader: output.OutputReader) -> dict[str, float]:
    """A score that more training follows is no final score."""
    tail = _HALF_SCORE.sub(b"", reader.tail)
    if end := _from_last_step(tail):
        return output.read_values(end.partition(b"\n")[2])
    return reader.values | output.read_values(tail)  # the score may be further back than the tail


def _from_last_step(tail: bytes) -> bytes:
    lines = tail.splitlines()
    last = next(
        (index for index in reversed(range(len(lines))) if output.read_step(lines[index])), len(lines)
    )
    return b"\n".join(lines[last:])
