"""One run of our trainer: training, the checks that must be made from outside it, then the evaluator."""

import shutil
import statistics
import threading
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from harness import protocol

from ...campaign.streams import Step
from ...campaign.values import Cause, Result
from ..base import Job, RunListener
from ..devices import DeviceSlot
from ..diagnose import crashed, diagnose
from ..limits import builtin_limits, scoring_excess, step_seconds
from ..monitor import RunFailed, RunMonitor
from ..output.reader import OutputReader
from .forkserver import ForkServer, RunDirectory

CAUSES: dict[str, Cause] = {"oom": "out of memory", "diverged": "divergence"}
# What the records of a run announce, in the only order that the harness sends them in.
ORDER = ("compiling", "training", "saving", "trained", "evaluate", "scoring", "score")
DELIVERY = 1.0  # seconds by which a record can be late on a loaded machine
OVERRUN = 5.0  # seconds past the budget that any idea's last step may take
ENDED_EARLY = "The script ended its process before the harness had finished."


class BuiltinRun:
    def __init__(
        self,
        job: Job,
        slot: DeviceSlot,
        listener: RunListener,
        cancel: threading.Event,
        prepared: protocol.PreparedRecord,
    ) -> None:
        assert job.spec.budget
        self.job, self.budget = job, job.spec.budget
        self._monitor = RunMonitor(
            job,
            slot,
            builtin_limits(
                job.baseline,
                job.spec.budget * (protocol.MOST_SLOWDOWN if job.reference else 1),
                compiles=prepared.compiles,
            ),
            listener,
            cancel,
        )
        self._output, self._validation = OutputReader(), prepared.validation_paths
        self._reached: dict[str, float] = {}  # when each of ORDER came, by our clock
        self._step_ends: deque[float] = deque(maxlen=1000)
        self._loss: float | None = None
        self._failure: RunFailed | None = None
        self._reference: protocol.ReferenceRecord | None = None
        self._trained: protocol.TrainedRecord | None = None
        self._score: protocol.ScoreRecord | None = None

    def measure(self, directory: RunDirectory, share: float, while_scoring: Callable[[], None]) -> Result:
        """`share` is of the campaign's budget."""
        files = f"--script={directory.script}", f"--weights={directory.weights}"
        try:
            training = ["train", *files, f"--seed={self.job.spec.seed}", f"--budget={self.budget}"]
            training += [f"--share={min(1.0, share)}", f"--reference={self.job.reference or 0}"]
            self._follow(self._request(directory, training), last="trained")
            self._check_training(directory.weights)
            self._reach("evaluate")
            # Trials are compared only with each other, on the same rows, so fewer rows tell them apart.
            evaluator = self._request(directory, ["evaluate", *files, f"--share={min(1.0, 2 * share)}"])
            while_scoring()
            self._follow(evaluator, last="score")
            scored = self._scored()
        except RunFailed as ended:
            directory.stop_servers()
            return self._monitor.result(crashed(self.job, ended, self._output.tail))
        result = self._monitor.result(scored)
        if self.job.weights:
            store_weights(directory.weights, self.job.weights)
        return result

    def _request(self, directory: RunDirectory, arguments: list[str]) -> ForkServer:
        server = directory.servers[arguments[0]]
        server.request(arguments, self._printed, self._receive)
        return server

    def _follow(self, server: ForkServer, last: str) -> None:
        status = self._monitor.follow(server)
        if self._failure:
            raise self._failure
        if status:
            raise diagnose(status, self._output.tail)
        if last not in self._reached:
            self._check_printed_score()
            raise RunFailed("no score", ENDED_EARLY)

    def _printed(self, data: bytes) -> None:
        self._output.feed(data)
        self._monitor.output(data)

    def _receive(self, line: bytes) -> None:
        match record := protocol.decode(line):
            case protocol.StepRecord():
                if record.seconds:  # on the clock
                    self._step_ends.append(self._monitor.now())
                self._loss = record.loss
                self._monitor.step(_as_step(record))
            case protocol.PhaseRecord(phase=phase):
                self._enter(phase)
            case protocol.TrainedRecord():
                self._reach("trained")
                self._trained = record
            case protocol.ReferenceRecord():
                if self._reference:
                    raise _forged("reference")
                self._reference = record
            case protocol.ScoreRecord():
                self._reach("score")
                self._score = record
            case None if line.rstrip().endswith(b"}"):  # not one that a kill cut short
                raise RunFailed("cheating", "Only the harness may write to its channel.")
            case protocol.CheatRecord():
                self._failure = RunFailed("cheating", record.reason)
            case protocol.ErrorRecord() if any(folder in record.message for folder in self._validation):
                self._failure = RunFailed(
                    "cheating", "The script reached for the validation text; use `run.batch`."
                )
            case protocol.ErrorRecord() if not self._failure:
                self._failure = RunFailed(CAUSES.get(record.cause, "exception"), record.message)

    def _enter(self, phase: str) -> None:
        self._reach(phase)
        if phase == "compiling":
            self._monitor.listener.phase("compiling")
        elif phase == "training":
            self._monitor.enter("training")
            self._monitor.forget_load()
        elif phase == "saving":
            self._monitor.enter("scoring")

    def _reach(self, mark: str) -> None:
        if ORDER.index(mark) != len(self._reached):
            raise _forged(mark)
        self._reached[mark] = self._monitor.now()

    def _check_training(self, weights: Path) -> None:
        self._check_printed_score()
        self._check_clock()
        if weights.is_symlink() or not weights.is_file():
            raise RunFailed("cheating", "The script removed or replaced the weights that the harness saved.")

    def _check_printed_score(self) -> None:
        if self._output.finished().stated("val_bpb") is not None:
            raise RunFailed(
                "cheating", "The script printed a val_bpb of its own; only the evaluator scores a run."
            )

    def _check_clock(self) -> None:
        assert self._trained
        seen, claimed = self._monitor.spent("training"), self._trained.real_seconds
        margin, interference = DELIVERY + 0.02 * self.budget, self._monitor.interference
        if seen > claimed + margin + interference.asleep:
            raise RunFailed(
                "cheating",
                f"The script's clock showed {claimed:.1f} s of training, but {seen:.1f} s had passed.",
            )
        allowed, excused = self.budget, interference.lost
        if self.job.reference and self._reference:  # by the figures of the process that the script is not in
            allowed *= self._reference.step_seconds / self.job.reference
            excused = max(excused, interference.waited) + self._reference.real_seconds
        # Threads wait at the same time, so their waits can add up to more than has passed.
        trained = max([seen - excused, *interference.ran.values()])
        self._check_overrun(seen, trained - allowed - margin)

    def _check_overrun(self, seen: float, overrun: float) -> None:
        """The last step may cross the end of the budget, if it is like the others and they are not huge."""
        overrun -= self._monitor.interference.stopped
        took = f"The script trained for {seen:.1f} s, on a budget of {self.budget:g} s"
        if overrun > max(3 * self._usual_step(), DELIVERY):
            raise RunFailed("cheating", f"{took}.")
        baseline = self.job.baseline
        if baseline and overrun > max(OVERRUN, 0.05 * self.budget) + 3 * step_seconds(baseline):
            raise RunFailed("timeout", f"{took}; it must take smaller steps.")

    def _usual_step(self) -> float:
        ends = [self._reached["training"], *self._step_ends]
        steps = [later - earlier for earlier, later in pairwise(ends)]
        return statistics.median(steps[:-1] or steps or [0.0])

    def _scored(self) -> Result:
        assert self._trained and self._score
        trained, reference = self._trained, self._reference
        slowness = reference.step_seconds / self.job.reference if reference and self.job.reference else 1.0
        slowdown = round(trained.real_seconds / trained.seconds, 3) if self.job.reference else None
        slow_machine = f"the machine was over {protocol.MOST_SLOWDOWN:g} times slower than usual"
        result = Result(
            score=self._score.val_bpb,
            slowdown=slowdown,
            spoiled=slow_machine if (slowdown or 0) >= protocol.MOST_SLOWDOWN else "",
            training_seconds=trained.seconds,
            steps=trained.steps,
            pace=trained.pace,
            scoring_pace=self._score.pace / slowness,
            tokens=trained.tokens,
            last_loss=self._loss,
            memory_gb=trained.memory_mb / 1024,
            mfu=trained.mfu,
            parameters=trained.parameters,
        )
        if excess := scoring_excess(result, self.job.baseline, self._score.tokens):
            raise RunFailed("timeout", excess)
        return result


def _as_step(record: protocol.StepRecord) -> Step:
    shared = {name: getattr(record, name) for name in Step.__struct_fields__ if hasattr(record, name)}
    return Step(**shared, memory_gb=record.memory_mb / 1024)


def _forged(mark: str) -> RunFailed:
    return RunFailed(
        "cheating", f"A `{mark}` record came out of turn; only the harness may write to its channel."
    )


def store_weights(source: Path, target: Path) -> None:
    """The campaign can be on another disk, where a move is a copy that a kill could cut short."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.new")
    try:
        shutil.move(source, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
