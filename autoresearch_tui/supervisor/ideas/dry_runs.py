"""Lends a worker, between measured runs, to an agent that wants to see its script train."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from harness.protocol import DryRunRecord

from ...agents import dry_run_report
from ...agents.validate import unusable
from ...campaign import events as e
from ...campaign.state import Experiment
from ...campaign.values import FIRST_SEED, Result, RunSpec
from ...errors import Cancelled
from ...runner.base import DryRunner, Job
from ...text import one_line
from .. import scratch
from ..running.runs import Runs

MOST = 5  # for one task
LEAST_SECONDS, LEAST_STEPS = 2.0, 12  # of training; the steps are the best's


@dataclass(frozen=True)
class _Request:
    script: str
    base: Experiment
    cancel: threading.Event  # the task's
    answer: queue.SimpleQueue[str] = field(default_factory=queue.SimpleQueue)


class DryRuns:
    def __init__(self, runs: Runs) -> None:
        self.runs, self.writer, self.state = runs, runs.writer, runs.state
        self._file = self.state.settings.patterns[0]  # the included trainer has no other
        self._waiting: deque[_Request] = deque()
        self._active: dict[int, tuple[_Request, threading.Event]] = {}  # by worker
        self._of_best: dict[int, tuple[str, DryRunRecord]] = {}  # by worker: a commit, and what it did

    def allowed(self) -> int:
        return 0 if self._obstacle() else MOST

    def _obstacle(self) -> str | None:
        if self.state.settings.own_script or not isinstance(self.runs.runner, DryRunner):
            return "it needs the included trainer, on this machine"
        if self.state.settings.ask == "always":
            return "the user approves all code before it runs"
        return None

    def for_task(self, base: Experiment, allowed: int, cancel: threading.Event) -> Callable[[str], str]:
        """Task.dry_run, which is called in the agent's thread."""
        made = count(1)

        def dry_run(script: str) -> str:
            if allowed and (reason := unusable(self.state.settings, {}, {self._file: script})):
                return reason
            if next(made) > allowed:
                return _refusal(self._obstacle() or f"this task's {allowed} are used up")
            request = _Request(script, base, cancel)
            self.runs.tasks.post(partial(self._waiting.append, request))
            while not cancel.is_set():
                with suppress(queue.Empty):
                    return request.answer.get(timeout=0.1)
            raise Cancelled

        return dry_run

    def serve(self) -> None:
        """Call before measured runs are started, since an agent is waiting."""
        for request, cancel in self._active.values():
            if request.cancel.is_set():
                cancel.set()
        held = "no run may start just now" if self.state.pause or not self.runs.healthy_workers() else None
        while self._waiting:
            if (reason := self._obstacle() or held) or self._waiting[0].cancel.is_set():
                self._waiting.popleft().answer.put(_refusal(reason or "it was called off"))
            elif free := self.runs.free_workers():
                self._start(self._waiting.popleft(), free[0])
            else:
                return

    def _start(self, request: _Request, worker: int) -> None:
        best = request.base.full_result() or Result()
        seconds = max(LEAST_SECONDS, LEAST_STEPS * (best.pace or 0.0))
        job = self.runs.job(
            request.base, RunSpec(request.base.id, "trial", "check", FIRST_SEED, seconds, worker)
        )
        self.runs.lent.add(worker)
        self.runs.live.set(f"dry run {worker}", "dry run", worker=worker)
        work = partial(self._compare, request, worker, job)
        done = partial(self._finish, worker, time.monotonic())
        self._active[worker] = request, self.runs.tasks.start(work, done)

    def _compare(
        self, request: _Request, worker: int, job: Callable[..., Job], cancel: threading.Event
    ) -> str:
        """In a thread of its own."""
        runner, commit = self.runs.runner, request.base.code.commit
        assert isinstance(runner, DryRunner)

        def train(script: str | None = None) -> DryRunRecord | Result:
            with self.runs.checkout(worker).at(commit) as code, scratch.fresh(self.writer.folder) as folder:
                if script is not None:
                    (code / self._file).write_text(script, encoding="utf-8")
                return runner.dry_run(job(code, folder), cancel)

        if isinstance(found := train(request.script), Result):
            return dry_run_report.failure(found)
        measured, theirs = self._of_best.get(worker, ("", None))
        if measured != commit:
            theirs = again if isinstance(again := train(), DryRunRecord) else None
        if theirs:
            self._of_best[worker] = commit, theirs
        return dry_run_report.success(found, theirs, request.base.id)

    def _finish(self, worker: int, began: float, outcome: str | Exception) -> None:
        request, _ = self._active.pop(worker)
        self.runs.lent.remove(worker)
        self.runs.live.remove(f"dry run {worker}")
        if isinstance(outcome, Exception):
            outcome = _refusal(
                f"it could not start, through no fault of the script ({one_line(str(outcome))})"
            )
        request.answer.put(outcome)
        if not self.state.stopped:
            self.writer.record(e.DryRunFinished(seconds=round(time.monotonic() - began, 3)))


def _refusal(reason: str) -> str:
    return f"There is no dry run: {reason}. Carry on without one."
