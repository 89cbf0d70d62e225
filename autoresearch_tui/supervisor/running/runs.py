"""Runs in flight: gives them to free workers, stores what they stream and journals how they end."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from ...campaign import events as e
from ...campaign.repository.checkout import Checkout
from ...campaign.repository.git import GitFailed
from ...campaign.state import Experiment, Run, run_file_name
from ...campaign.values import Result, RunSpec
from ...errors import Cancelled, UserError, is_disk_full
from ...judge.keeps import reassessed
from ...judge.runs import full_budget, recent_bests
from ...runner.base import Job, RunLost, Runner
from ...runner.limits import stretched
from ...text import listed, one_line
from .. import health, scratch
from ..storage.writer import CampaignWriter
from ..tasks import BackgroundTasks, LiveStatus
from .own_runs import InputsChanged, OwnRuns
from .recorder import Recorder

MOST_INPUT_CHANGES = 5  # in a row, with no idea decided, after which the campaign pauses
MOST_LOSSES = 3  # of its worker, after which a run counts as a crash
FILES_DELETED = "The run's files were deleted while it ran."

_Work = Callable[[threading.Event], Result]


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
        self._own = OwnRuns(writer.campaign, self._make, self._outputs_found)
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
        spec = msgspec.structs.replace(spec, worker=free[0])
        experiment = self.state.subject(spec.experiment, spec.variant)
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

    def _recorder(self, experiment: int, run: str) -> Recorder:
        folder = self.writer.folder
        recorder = Recorder(self.live, experiment, folder.log(experiment, run), folder.steps(experiment, run))
        folder.experiment(experiment).mkdir(exist_ok=True)
        recorder.discard()  # of a run that was dropped
        return recorder

    def job(self, experiment: Experiment, spec: RunSpec) -> Callable[..., Job]:
        """All of the job but its folders."""
        state, settings, here = self.state, self.state.settings, self.state.conditions
        weights = self.writer.folder.weights(experiment.id)
        may_be_best = spec.kind != "trial" and (experiment.status == "pending" or experiment is state.best)
        wants_weights = may_be_best and (experiment.score is None or not weights.exists())
        usual_budget, usual = full_budget(state), state.usual_result()
        stretch = max(1.0, spec.budget / usual_budget) if spec.budget and usual_budget else 1.0
        verifies = spec.purpose == "headline" or (spec.purpose == "study" and spec.budget != usual_budget)
        has_time_limits = experiment.id or state.on_present_files(state.experiments[0])
        results = (each.full_result() for each in (experiment, state.base_of(experiment)) if each)
        return partial(
            Job,
            spec,
            timeout=settings.timeout and settings.timeout * stretch,
            weights=weights if wants_weights else None,
            baseline=stretched(usual, stretch if settings.own_script else 1) if has_time_limits else None,
            best=next((result for result in results if result and not result.spoiled), None),
            reference=None if not here or here.wall_clock else here.reference_seconds,
            holdout=verifies or usual is None,
        )

    def checkout(self, worker: int) -> Checkout:
        place = scratch.worker_folder(self.writer.folder, worker)
        return self._checkouts.setdefault(worker, Checkout(self.writer.campaign.git, place))

    def _measure(
        self, run: Run, job: Callable[[Path, Path], Job], recorder: Recorder, cancel: threading.Event
    ) -> Result:
        try:
            if self.state.settings.own_script:
                return self._own.measure(run, job(Path(), Path()), recorder, cancel)
            with (
                self.checkout(run.worker).at(run.commit) as code,
                scratch.fresh(self.writer.folder) as folder,
            ):
                return self._make(run.commit, job(code, folder), recorder, cancel)
        except OSError:
            self._require_files(recorder)
            raise

    def _make(self, commit: str, job: Job, recorder: Recorder, cancel: threading.Event) -> Result:
        try:
            result = self.runner.run(job, recorder, cancel)
        finally:
            self._require_files(recorder)
            recorder.finish()
        # A deletion of the cache that is still under way may not have reached the mark.
        editable = self.writer.campaign.files_at(commit) if result.cause else {}
        if not all((job.code / path).exists() for path in editable):
            raise RunLost(FILES_DELETED)
        return result

    def _require_files(self, recorder: Recorder) -> None:
        if scratch.was_deleted(self.writer.folder) or not recorder.log.parent.exists():
            raise RunLost(FILES_DELETED)

    def _outputs_found(self, paths: list[str]) -> None:
        self.tasks.post(partial(self.writer.record, e.OutputsFound(paths=listed(paths))))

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
        if len(self._changes) >= MOST_INPUT_CHANGES:
            reason = f"runs use {paths}, which keeps changing, so no two scores compare"
            if self.state.pause:  # verification goes on in a pause
                raise UserError(f"The {reason}.")
            self.writer.record(e.Paused(reason=f"{reason}. Resume once that has stopped"))

    def _check_holdout(self, result: Result) -> None:
        """A broken command stops the campaign while the user is still there, but not later in the night."""
        is_first = not self._has_run
        self._has_run = True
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
        elif result := self._result_of(experiment, outcome):
            self._record_result(experiment, run, result)
        else:
            self.writer.record(e.RunDropped(experiment=experiment.id, run=run.number))

    def _result_of(self, experiment: Experiment, outcome: Result | Exception) -> Result | None:
        """None where the run is to be made again."""
        losses = self._losses.pop(experiment.id, 0) + 1
        match outcome:
            case Result():
                self._check_holdout(outcome)
                return outcome
            case Cancelled():
                return None
            case RunLost() if losses < MOST_LOSSES:
                self._losses[experiment.id] = losses
                return None
            case RunLost():
                return Result(cause="exception", detail=f"Its worker was lost {losses} times. {outcome}")
            case _:
                return Result(cause="launch", detail=str(outcome) or type(outcome).__name__)

    def _record_result(self, experiment: Experiment, run: Run, result: Result) -> None:
        result = msgspec.structs.replace(result, detail=one_line(result.detail, 400))
        finished = e.RunFinished(experiment=experiment.id, run=run.number, result=result, variant=run.variant)
        if run.variant is not None:  # which says nothing about its worker, or about any keep's verdict
            self.writer.record(finished)
            return
        self.writer.record(finished, *health.consequences(self.state, experiment, run, result))
        if experiment.promoted and run.kind != "trial":
            self.writer.record(*reassessed(self.state), *health.clock_change(self.state))
