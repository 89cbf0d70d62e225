"""A training log that may be huge, still growing, or overwritten by the next run."""

import codecs
import copy
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from msgspec import Struct

from ..campaign.goal import goal_named, parts
from ..campaign.settings import Aggregate
from ..campaign.streams import Step
from ..campaign.values import Cause, Result
from ..errors import UsageError, UserError
from ..runner.output import crashes
from ..runner.output.reader import OutputReader
from ..runner.output.scores import Score
from ..runner.output.steps import is_evaluation
from .decode import decode, stamp
from .metric import DEFAULT_METRIC, unclear_metric
from .vocabulary import is_incidental

PIECE = 1 << 16
READ_WHOLE = 1 << 21  # bytes that are read line by line; of more, all but the end are skimmed
SAMPLES = 300  # steps of the skimmed part that are drawn
NEARLY_DONE = 0.9  # progress from which a score among the steps may be the last
MARK = 256  # bytes that tell a log that grew from one that was written anew
_HALF_SCORE = re.compile(rb"\nval_bpb: {2,}\d*\.?\d{0,5}\Z")  # the original pads it, and gives six decimals
LogOutcome = Literal["complete", "incomplete", "crashed"]


class LogSummary(Struct, frozen=True, kw_only=True):
    steps: int
    last_loss: float | None
    metric: str
    score: float | None
    unit: str = ""
    line: str = ""  # that the score was read from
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
    reader = OutputReader()
    steps = reader.feed(text + b"\n")
    return bool(steps or reader.stated(DEFAULT_METRIC) is not None or crashes.read_crash(text))


def read_log(
    path: Path, metric: str | None = None, pattern: str | None = None, aggregate: Aggregate | None = None
) -> LogSummary:
    log = Log(path, OutputReader(metric or DEFAULT_METRIC, pattern), aggregate)
    if not log.catch_up():
        raise UserError(f"{path} is not a file that can be read.")
    name = metric or "score" if pattern else log.choose_metric(metric)
    if (score := log.score(name)) and score.ambiguous:
        raise UsageError(f"{score.ambiguous}\n{score.question}")
    return log.summary(name)


class Log:
    def __init__(
        self, path: Path, reader: OutputReader | None = None, aggregate: Aggregate | None = None
    ) -> None:
        self.path, self._blank_reader, self._aggregate = path, reader or OutputReader(), aggregate
        self._start_over()

    def _start_over(self) -> None:
        self.steps: list[Step] = []
        self.closing: dict[str, float] = {}  # the figures that no more training follows
        self._reader = copy.deepcopy(self._blank_reader)
        self._output = self._reader  # as if the log ended here, so with its unfinished last line
        self._offset = 0
        self._mark = b""
        self._decoder: codecs.IncrementalDecoder | None = None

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
        if (unread := size - self._offset) > READ_WHOLE:
            skimmed_to = size - min(READ_WHOLE, 2 * PIECE)
            for piece in self._pieces(file, skimmed_to, min(unread // SAMPLES, 8 * PIECE)):
                self.steps += self._reader.skim(piece)
        for piece in self._pieces(file, size, PIECE):
            self.steps += self._reader.feed(piece)
        self._output = self._reader if _HALF_SCORE.search(self._reader.tail) else self._reader.finished()
        self.closing = {score.name: score.value for score in self._output.figures() if self._is_final(score)}

    def _pieces(self, file: BinaryIO, end: int, length: int) -> Iterator[bytes]:
        """The new bytes up to `end`, as UTF-8."""
        while piece := file.read(max(0, min(length, end - self._offset))):
            if not self._offset and (encoding := json.detect_encoding(piece)) != "utf-8":
                self._decoder = codecs.getincrementaldecoder(encoding)("replace")  # PowerShell writes UTF-16
            self._offset, self._mark = self._offset + len(piece), (self._mark + piece[-MARK:])[-MARK:]
            yield self._decoder.decode(piece).encode() if self._decoder else piece

    def _is_final(self, score: Score) -> bool:
        """Not if more training follows it, or is still to come."""
        curve = self._output.curve
        to_come = curve.last and (curve.last.progress or 1) < NEARLY_DONE and not self._output.said_it_stopped
        return score.series.steps == curve.count and not (to_come and score.series.place == "progress")

    def _is_result(self, score: Score) -> bool:
        """Of the figures in a line of progress, only one measured on other data can be."""
        in_progress = score.series.place == "progress"
        return self._is_final(score) and (not in_progress or is_evaluation(score.name))

    def score(self, metric: str) -> Score | None:
        """The final one, unless a crash follows it."""
        score = self._output.score(self._aggregate, None if metric == self._output.metric else metric)
        if score is None:
            return None
        crashed = self._crash() and any(
            error.line > score.series.line and error.certain for error in self._output.errors.kinds.values()
        )
        return score if self._is_final(score) and not crashed else None

    def choose_metric(self, metric: str | None) -> str:
        """The name of the line that holds the score."""
        if found := self._output.score(name=metric or DEFAULT_METRIC):
            return found.name
        names = [score.name for score in self._output.figures() if self._is_result(score)]
        likely = [
            name for name in names if (goal_named(name) or "score" in parts(name)) and not is_incidental(name)
        ]
        if not likely or self._crash():
            return metric or DEFAULT_METRIC
        if metric is None and len(likely) == 1:
            return likely[0]
        raise unclear_metric(f"The log reports no {metric or DEFAULT_METRIC}", sorted(names))

    def _ending(self, metric: str) -> tuple[Score | None, crashes.Crash | None]:
        """The final score or the crash; neither while the run is under way."""
        score = self.score(metric)
        if score and not math.isfinite(score.value):
            return None, crashes.Crash("divergence", f"{metric} is {score.value}")
        return score, None if score else self._crash()

    def summary(self, metric: str) -> LogSummary:
        score, crash = self._ending(metric)
        last = self._output.curve.last
        reached = f" at {last.progress:.1%}" if last and last.progress is not None else ""
        unfinished = f"The log ends{reached} with no {metric}: the run is under way, or was killed."
        return LogSummary(
            steps=self._output.curve.count,
            last_loss=last.loss if last else None,
            metric=metric,
            score=score.value if score else None,
            unit=score.unit if score else "",
            line=score.line if score else "",
            outcome="crashed" if crash else "incomplete" if score is None else "complete",
            cause=crash.cause if crash else None,
            reason=f"{crash.cause}: {crash.detail}" if crash else unfinished if score is None else "",
        )

    def result(self, metric: str) -> Result | None:
        """None while the run has neither a score nor a crash."""
        score, crash = self._ending(metric)
        if not (score or crash):
            return None
        curve, memory = self._output.curve, self.closing.get("peak_vram_mb")
        return Result(
            score=score.value if score else None,
            unit=score.unit if score else "",
            score_line=score.line if score else "",
            cause=crash.cause if crash else None,
            detail=crash.detail if crash else "",
            excerpt=self.excerpt() if crash else "",
            steps=curve.count,
            last_loss=curve.last.loss if curve.last else None,
            training_seconds=self.closing.get("training_seconds"),
            memory_gb=memory and memory / 1024,
            mfu=self.closing.get("mfu_percent"),
        )

    def excerpt(self) -> str:
        return crashes.excerpt(self._reader.tail)

    def _crash(self) -> crashes.Crash | None:
        """An error that more training follows was survived."""
        errors = self._output.errors.kinds.values()
        survived = errors and all(error.line < self._output.last_step_line for error in errors)
        return None if survived else crashes.read_crash(self._reader.tail)
