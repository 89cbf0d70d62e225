"""The supervisor: collect what has finished, serve the inbox, schedule, and again."""

import logging
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ..campaign import events as e
from ..campaign.fold import fold
from ..campaign.repository.git import GitFailed
from ..errors import Cancelled, UserError, is_disk_full
from ..redact import hide_keys_of
from ..runner.base import Preparation, Runner
from ..runner.choose import make_runner
from ..summaries import overview
from . import prepare, scratch
from .commands import handlers
from .health import back_off
from .ideas.dry_runs import DryRuns
from .ideas.proposals import ProposalQueue
from .notify import Console, Notifier, log_event
from .running.runs import Runs
from .scheduler import Scheduler
from .storage.writer import CampaignWriter, log
from .tasks import BackgroundTasks, LiveStatus

STDOUT, STDERR = 1, 2
TICK = 0.1  # seconds between looks at the inbox and the clock
GRACE = 15.0  # seconds that runs and agents get to end
MOST_FAILURES = 12  # failures of git or a file in a row, which take half an hour
STEADY = 30.0  # seconds without one that end such a row
DISK_FULL = "the disk is full; the campaign carries on when there is room"
RESERVE = 256 * 1024  # bytes held back, and given up when the disk fills, so that the journal can say so


class Supervisor:
    def __init__(self, writer: CampaignWriter, runner: Runner, *, requests_only: bool = False) -> None:
        self.writer, self.state, self.runner = writer, writer.state, runner
        self.tasks, self.live, self.disk = BackgroundTasks(), LiveStatus(writer.folder), DiskMonitor(writer)
        self.runs = Runs(writer, runner, self.tasks, self.live)
        proposals = ProposalQueue(writer, self.tasks, self.live, DryRuns(self.runs))
        self.scheduler = Scheduler(self.runs, proposals, requests_only=requests_only)
        self.ready = False
        self._stage = ""
        self._failures, self._not_before = 0, 0.0

    def run(self) -> e.Stopped:
        try:
            self.open()
            while not self.state.stopped:
                self.tick(TICK)
            return self.state.stopped
        finally:
            self.close()

    def open(self) -> None:
        scratch.clear(self.writer.folder)
        self._progress("getting ready", None)
        self.live.write()
        self.writer.record(e.Started(pid=os.getpid()))
        self._prepare()

    def _prepare(self) -> None:
        self.ready = False
        scratch.mark(self.writer.folder)
        work = partial(prepare.prepare, self.writer.campaign, self.runner, self._progress)
        self.tasks.start(work, self._prepared)

    def tick(self, timeout: float) -> None:
        try:
            self.tasks.collect(timeout)
            self._check_journal()
            handlers.serve(self.writer)
            self.runs.cancel_ended()
            self._drop_lost_runs()
            self.disk.check()
            if self.ready and scratch.was_deleted(self.writer.folder):
                self._prepare_again()
            elif self.ready and time.monotonic() >= self._not_before:
                self.scheduler.schedule()
            self.live.write()
            self.writer.retry_sync()
        except (OSError, GitFailed) as error:
            self._retry_later(error)
        except UserError as problem:
            self.stop(str(problem), failed=True)

    def _check_journal(self) -> None:
        """A deleted folder is not made again here: that would be in the way of `git stash pop`."""
        journal, tag = self.writer.campaign.journal, self.state.tag
        if journal.is_deleted:
            raise UserError(
                f"{journal.path} was deleted or moved. `autoresearch run --tag {tag}` restores it from its "
                "backup and carries on."
            )
        journal.restore()

    def _prepare_again(self) -> None:
        if self.runs.active:
            return
        if self.state.settings.ray or self.state.settings.own_script:  # the supervisor prepared nothing in it
            scratch.mark(self.writer.folder)
        else:
            log.warning("The cache was deleted, so the data is prepared again.")
            self._prepare()

    def _retry_later(self, error: OSError | GitFailed) -> None:
        """A network file system or a busy git can fail for a moment; only a lasting failure is final."""
        now = time.monotonic()
        if isinstance(error, OSError) and is_disk_full(error):
            self.writer.survive_full_disk(error)
        elif now >= self._not_before:
            self._failures = self._failures + 1 if now < self._not_before + STEADY else 1
            self._not_before = now + back_off(self._failures, 0.5)
            log.warning("%s; trying again", str(error).rstrip("."))
            if self._failures > MOST_FAILURES:
                self.stop(str(error), failed=True)

    def stop(self, reason: str, *, failed: bool = False) -> None:
        """Stops even where the journal cannot say so."""
        if self.state.stopped:
            return
        stopped = e.Stopped(reason=reason, failed=failed, by_user=not failed)
        try:
            self.writer.record(*self.writer.dropped_runs(), stopped)
        except OSError as error:
            log.warning("%s", error)
            if not self.state.stopped:
                fold(self.state, [stopped])

    def close(self) -> None:
        self.tasks.cancel_all(GRACE)
        self.runner.close()
        scratch.clear(self.writer.folder)
        self.writer.folder.reserve.unlink(missing_ok=True)
        self.writer.record()  # with no events, it brings git up to the journal

    def _drop_lost_runs(self) -> None:
        """A run that ended in a failure of the disk or of git is run again."""
        for number in self.state.in_flight.keys() - self.runs.active.keys():
            self.writer.record(e.RunDropped(experiment=number, run=self.state.in_flight[number].number))

    def _progress(self, stage: str, fraction: float | None) -> None:
        self.live.set("prepare", "preparing", detail=stage, fraction=fraction)
        if stage != self._stage:
            self._stage = stage
            log.info("%s", stage)

    def _prepared(self, outcome: Preparation | Exception) -> None:
        self.live.remove("prepare")
        if self.state.stopped or isinstance(outcome, Cancelled):
            return
        if scratch.was_deleted(self.writer.folder):
            self._prepare()
            return
        try:
            if isinstance(outcome, Exception):
                raise outcome
            self.writer.record(*prepare.events_after(self.writer.campaign, outcome))
        except (OSError, GitFailed) as error:
            advice = "Free some room and start again." if is_disk_full(error) else ""
            raise UserError(f"The campaign could not be prepared: {error}. {advice}".strip()) from error
        self.runs.check_files()
        self.ready = True
        self.scheduler.ideas.say_if_recipes_are_left_out()


class DiskMonitor:
    """Pauses the campaign when the disk fills, and resumes it when there is room."""

    def __init__(self, writer: CampaignWriter) -> None:
        self.writer, self.state = writer, writer.state
        self._pauses = 0  # room for the probe may not be room for a run, so tries grow rarer
        self._experiments = -1  # at the last pause
        self._next_try = 0.0

    def check(self) -> None:
        if self.writer.disk_was_full:
            if self.state.pause is None:
                self._pause()
            self.writer.disk_was_full = False
        elif (not self.state.pause or self.state.pause.disk_full) and time.monotonic() >= self._next_try:
            self._check_room()

    def _pause(self) -> None:
        if self._experiments != len(self.state.experiments):
            self._experiments, self._pauses = len(self.state.experiments), 0
        self._pauses += 1
        self._next_try = time.monotonic() + back_off(self._pauses, 1.0)
        self.writer.record(e.Paused(reason=DISK_FULL, disk_full=True))

    def _check_room(self) -> None:
        folder = self.writer.folder
        self._next_try = time.monotonic() + 1.0
        if self.state.pause:
            with scratch.fresh(folder) as spare:
                for place in (folder.path, spare, None):
                    with tempfile.TemporaryFile(dir=place) as probe:
                        probe.write(os.urandom(4 * RESERVE))
        if not folder.reserve.exists():
            folder.reserve.write_bytes(os.urandom(RESERVE))  # zeros would take no room where files compress
        if self.state.pause:
            self.writer.record(e.Resumed())


def supervise(writer: CampaignWriter, *, requests_only: bool = False) -> None:
    """Run the campaign until it stops. Raises UserError where that was a failure.

    With `requests_only` it makes only the runs that the user has asked for, and decides only awaited edits.
    """
    folder, conditions = writer.folder, writer.state.conditions
    if writer.state.best and conditions and conditions.attention:
        # A faster back end that has become available since would pass for a gain.
        os.environ.setdefault("AUTORESEARCH_ATTENTION", conditions.attention)
    hide_keys_of(folder.workspace, writer.state.settings.allow_read)
    with reporting(writer, STDERR if requests_only else STDOUT):  # a request prints its own result
        runner = make_runner(writer.state.settings, folder.workspace, folder.identity)
        supervisor = Supervisor(writer, runner, requests_only=requests_only)
        _stop_on_signals(supervisor)
        stopped = supervisor.run()
    overview.remember(writer.campaign)
    if stopped.failed:
        raise UserError(stopped.reason)


@contextmanager
def reporting(writer: CampaignWriter, descriptor: int = STDOUT) -> Iterator[None]:
    console, notifier = Console(descriptor), Notifier()
    log.addHandler(console)
    log.setLevel(logging.INFO)
    log.propagate = False
    writer.listeners += [log_event, notifier]
    try:
        yield
    finally:
        notifier.outbox.drain(5.0)
        log.removeHandler(console)  # `ablate --drop` supervises twice
        console.outbox.drain(1.0)


def _stop_on_signals(supervisor: Supervisor) -> None:
    def stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, lambda *_: os._exit(1))  # safe: the journal survives worse
        reason = "stopped with Ctrl-C" if number == signal.SIGINT else "stopped by SIGTERM"
        supervisor.tasks.post(partial(supervisor.stop, reason))

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGHUP, lambda *_: None)  # the terminal has gone, and the night goes on
