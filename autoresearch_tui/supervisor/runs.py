"""Runs in flight: gives them to free workers, stores what they stream and journals how they end."""

import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from ..campaign import events as e
from ..campaign.checkout import Checkout
from ..campaign.git import GitFailed
from ..campaign.state import Experiment, Run, run_file_name
from ..campaign.streams import Phase, Step
from ..campaign.values import Result, RunSpec
from ..errors import Cancelled, UserError, is_disk_full
from ..files import append_line
from ..judge.keeps import reassessed
from ..judge.runs import full_budget, recent_bests
from ..redact import StreamRedactor
from ..runner.base import Job, RunLost, Runner
from ..runner.limits import stretched
from ..text import listed, one_line
from . import health, scratch
from .own_runs import InputsChanged, OwnRun, OwnRuns
from .tasks import BackgroundTasks, LiveStatus
from .writer import CampaignWriter, log

LOG_LIMIT = 20_000_000  # bytes of a run's log, and of its step records; the score is read regardless
MOST_CHANGES = 5  # of the data in a row, with no idea decided, after which the campaign pauses
MOST_LOSSES = 3  # of its worker, after which a run counts as a crash

_Work = Callable[[threading.Event], Result]


@dataclass(frozen=True)
class _Recorder:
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

    def aside(self) -> "_Recorder":
        """For a run that may take this one's place."""
        other = replace(self, log=self.log.with_name("aside.log"), steps=self.steps.with_name("aside.jsonl"))
        other.discard()
        return other

    def adopt(self, other: "_Recorder") -> None:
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


class Runs:
    def __init__(
        self, writer: CampaignWriter, runner: Runner, tasks: BackgroundTasks, live: LiveStatus
    ) -> None:
        self.writer, self.runner, self.tasks, self.live = writer, runner, tasks, live
        self.state = writer.state
        self.active: dict[int, tuple[Run, threading.Event]] = {}  # by experiment, until its thread has ended
        self._losses: dict[int, int] = {}  # by experiment, since a run of it last ended otherwise
        self._checkouts: dict[int, Checkout] = {}  # by worker
        self.lent: set[int] = set()  # workers that are making a dry run
        self._own = OwnRuns(writer.campaign)
        self._changes: list[int] = []  # of the user's files, each as the number of ideas decided by then
        self._has_run = False

    def healthy_workers(self) -> list[int]:
        return [worker for worker in self.runner.workers() if worker not in self.state.faults]

    def free_workers(self, among: list[int] | None = None) -> list[int]:
        taken = {run.worker for run, _ in self.active.values()} | self.lent
        return [
            worker for worker in (self.healthy_workers() if among is None else among) if worker not in taken
        ]

    def cancel_ended(self) -> None:
        """A command ends a run in the journal; its process is ended here."""
        for number, (run, cancel) in self.active.items():
            if self.state.in_flight.get(number) is not run:
                cancel.set()

    def start(self, spec: RunSpec) -> None:
        """Start the run, unless it must wait for a worker or for another run of the same experiment."""
        usable = self.runner.workers() if spec.purpose == "check" else self.healthy_workers()
        free = self.free_workers([worker for worker in usable if worker == spec.worker] or None)
        if not free or spec.experiment in self.active:
            return
        experiment, spec = (
            self.state.subject(spec.experiment, spec.variant),
            msgspec.structs.replace(spec, worker=free[0]),
        )
        number = len(experiment.runs) + 1
        recorder = self._recorder(experiment.id, run_file_name(number, spec.variant))
        self.writer.record(e.RunStarted(**spec.fields(), run=number))
        run = experiment.runs[-1]
        recorder.phase("starting")
        job = self.job(experiment, spec)
        work = partial(self._measure, run, job, recorder)
        if self.state.needs_check(experiment) and (experiment is self.state.best or not experiment.promoted):
            check = partial(job, check=True, check_seconds=self._check_seconds())
            work = partial(self._checked, partial(self._measure, run, check, recorder), work)
        self.active[experiment.id] = run, self.tasks.start(work, partial(self._finish, experiment, run))

    def _recorder(self, experiment: int, run: str) -> _Recorder:
        folder = self.writer.folder
        recorder = _Recorder(
            self.live, experiment, folder.log(experiment, run), folder.steps(experiment, run)
        )
        folder.experiment(experiment).mkdir(exist_ok=True)
        recorder.discard()  # of a run that was dropped
        return recorder

    def job(self, experiment: Experiment, spec: RunSpec) -> Callable[..., Job]:
        """All of the job but its folders."""
        may_be_best = experiment.status == "pending" or experiment is self.state.best
        weights, base = self.writer.folder.weights(experiment.id), self.state.base_of(experiment)
        wanted = spec.kind != "trial" and may_be_best and (experiment.score is None or not weights.exists())
        here, results = self.state.conditions, (each.full_result() for each in (experiment, base) if each)
        settings, usual = self.state.settings, full_budget(self.state)
        stretch = max(1.0, spec.budget / usual) if spec.budget and usual else 1.0  # for a longer budget
        verifies = spec.purpose == "headline" or (spec.purpose == "study" and spec.budget != usual)
        has_limits = experiment.id or self.state.on_present_files(self.state.experiments[0])
        return partial(
            Job,
            spec,
            timeout=settings.timeout and settings.timeout * stretch,
            weights=weights if wanted else None,
            baseline=stretched(self.state.usual_result(), stretch if settings.own_script else 1)
            if has_limits
            else None,
            best=next((result for result in results if result and not result.spoiled), None),
            reference=None if not here or here.wall_clock else here.reference_seconds,
            holdout=verifies or self.state.usual_result() is None,
        )

    def checkout(self, worker: int) -> Checkout:
        place = scratch.root(self.writer.folder) / f"worker-{worker}"
        return self._checkouts.setdefault(worker, Checkout(self.writer.campaign.git, place))

    def _measure(
        self, run: Run, job: Callable[[Path, Path], Job], recorder: _Recorder, cancel: threading.Event
    ) -> Result:
        if self.state.settings.own_script:
            return self._measure_own(run, job(Path(), Path()), recorder, cancel)
        with self.checkout(run.worker).at(run.commit) as code, scratch.fresh(self.writer.folder) as folder:
            return self._make(recorder, cancel, job(code, folder))

    def _measure_own(self, run: Run, job: Job, recorder: _Recorder, cancel: threading.Event) -> Result:
        files, first = (self.writer.campaign.files_at(at) for at in (run.commit, self.state.start))
        edited = {path for path, text in files.items() if text != first.get(path)}
        own, make = (
            OwnRun(run.commit, files.keys(), edited, job, cancel),
            partial(self._make, recorder, cancel),
        )
        if job.baseline or job.check or self.state.best_id not in (None, run.experiment):
            return self._own.measure(own, make)

        def make_aside(job: Job) -> Result:
            log.info("#%d runs again without a file that an earlier run may have left", run.experiment)
            return self._make(recorder.aside(), cancel, job)

        aside = recorder.aside()
        try:
            result = self._own.measure_first(own, make, make_aside, partial(recorder.adopt, aside))
        finally:
            aside.discard()
        if old := self._own.old_outputs:
            self.tasks.post(partial(self.writer.record, e.OutputsFound(paths=listed(old))))
        return result

    def _make(self, recorder: _Recorder, cancel: threading.Event, job: Job) -> Result:
        try:
            return self.runner.run(job, recorder, cancel)
        finally:
            if scratch.was_deleted(self.writer.folder) or not recorder.log.parent.exists():
                raise RunLost("The run's files were deleted while it ran.")
            recorder.finish()

    def check_files(self) -> None:
        """For changes that the user made while no supervisor ran."""
        try:
            if self.state.settings.own_script and self.state.best:
                self._own.unchanged_files(threading.Event())
        except InputsChanged as change:
            self._accept(change)

    def _accept(self, change: InputsChanged) -> None:
        paths = listed(change.paths)
        self.writer.record(*self.writer.dropped_runs(), e.FilesChanged(paths=paths))
        self._own.accept(change)
        decided = len(self.state.experiments) - len(self.state.pending)
        self._changes = [*(earlier for earlier in self._changes if earlier == decided), decided]
        if len(self._changes) >= MOST_CHANGES:
            reason = f"runs use {paths}, which keeps changing, so no two scores compare"
            if self.state.pause:  # verification goes on in a pause
                raise UserError(f"The {reason}.")
            self.writer.record(e.Paused(reason=f"{reason}. Resume once that has stopped"))

    def _check_holdout(self, result: Result) -> None:
        """A broken command stops the campaign while the user is still there, but not later in the night."""
        is_first, self._has_run = not self._has_run, True
        if result.holdout_failure and is_first and self.state.usual_result() is None:
            raise UserError(f"--holdout-command failed after training: {result.holdout_failure}")

    def _check_seconds(self) -> float | None:
        """The longest that the present --check has taken on code that became the best."""
        results = (run.result for best in recent_bests(self.state) for run in best.runs if run.result)
        passes = (result for result in results if result.check == self.state.settings.check)
        return max((result.check_seconds or 0.0 for result in passes), default=None)

    def _checked(self, check: _Work, measure: _Work, cancel: threading.Event) -> Result:
        """Each gets a fresh copy of the files, so the run sees nothing that the check wrote."""
        if (checked := check(cancel)).cause:
            return checked
        known, result = self._own.old_outputs, measure(cancel)
        found = self._own.old_outputs
        # It may have passed on an old output, which no edit's check would get.
        if found and found != known and not result.cause and (checked := check(cancel)).cause:
            advice = f"Runs start without {listed(found)}, so the check must make what it needs itself."
            return msgspec.structs.replace(checked, excerpt=f"{checked.excerpt}\n{advice}")
        command = self.state.settings.check or ""
        return msgspec.structs.replace(result, check=command, check_seconds=checked.seconds)

    def _finish(self, experiment: Experiment, run: Run, outcome: Result | Exception) -> None:
        del self.active[experiment.id]
        self.live.remove(f"run {experiment.id}")
        if self.state.in_flight.get(experiment.id) is not run:
            return
        if isinstance(outcome, Exception) and (isinstance(outcome, GitFailed) or is_disk_full(outcome)):
            raise outcome  # not the idea's fault: the loop waits, and runs it again
        if isinstance(outcome, InputsChanged):
            self._accept(outcome)
            return
        if isinstance(outcome, Result):
            self._check_holdout(outcome)
        losses = self._losses.pop(experiment.id, 0) + 1
        if isinstance(outcome, RunLost) and losses < MOST_LOSSES:
            self._losses[experiment.id] = losses
        elif isinstance(outcome, RunLost):
            outcome = Result(cause="exception", detail=f"Its worker was lost {losses} times. {outcome}")
        if isinstance(outcome, Cancelled | RunLost):
            self.writer.record(e.RunDropped(experiment=experiment.id, run=run.number))
            return
        if isinstance(outcome, Exception):
            outcome = Result(cause="launch", detail=str(outcome) or type(outcome).__name__)
        result = msgspec.structs.replace(outcome, detail=one_line(outcome.detail, 400))
        finished = e.RunFinished(experiment=experiment.id, run=run.number, result=result, variant=run.variant)
        if run.variant is not None:  # which says nothing about its worker, or about any keep's verdict
            self.writer.record(finished)
            return
        self.writer.record(finished, *health.consequences(self.state, experiment, run, result))
        if experiment.promoted and run.kind != "trial":
            self.writer.record(*reassessed(self.state), *health.clock_change(self.state))
