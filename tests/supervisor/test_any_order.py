"""Commands, results and kills in any order, on several workers, through the real loop, journal and git."""

import queue
import runpy
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from autoresearch_tui.campaign import commands as c
from autoresearch_tui.campaign.commands import Inbox
from autoresearch_tui.campaign.values import Conditions, Result
from autoresearch_tui.errors import Cancelled
from autoresearch_tui.runner.base import Preparation, RunLost
from autoresearch_tui.supervisor import start
from autoresearch_tui.supervisor.loop import Supervisor
from autoresearch_tui.supervisor.writer import writing
from tests.supervisor.agreement import assert_agreement
from tests.support import Workspace

SCRIPT = "".join(f"{name} = 1.0\n" for name in "ABCDE")
FATES = st.sampled_from(["score"] * 6 + ["crash", "spoiled", "lost"])


class HeldRunner:
    """Each run waits until the test says how it ends."""

    def __init__(self, workers):
        self.count, self.held = workers, {}

    def workers(self):
        return list(range(self.count))

    def prepare(self, code, progress, cancel):
        return Preparation(Conditions(budget=None))

    def run(self, job, listener, cancel):
        score = sum(runpy.run_path(str(job.code / "train.py"))[name] for name in "ABCDE")
        assert job.worker not in self.held
        fate = self.held[job.worker] = queue.SimpleQueue()
        while fate.empty() and not cancel.wait(0.002):
            pass
        del self.held[job.worker]
        word = "cancelled" if fate.empty() else fate.get()
        if word in ("cancelled", "lost"):
            raise Cancelled if word == "cancelled" else RunLost
        if word == "crash":
            return Result(cause="exception", detail="Boom")
        return Result(score=score, spoiled="a neighbour" if word == "spoiled" else "")

    def close(self):
        pass


class Night(RuleBasedStateMachine):
    @initialize(workers=st.integers(1, 3), ask=st.sampled_from(["never", "never", "keep", "always"]))
    def begin(self, workers, ask):
        self.files, self.lock = ExitStack(), ExitStack()
        self.workspace = Workspace.create(
            Path(self.files.enter_context(tempfile.TemporaryDirectory()), "w"), SCRIPT
        )
        options = {"train_command": "unused", "file": "train.py", "workers": workers, "ask": ask}
        with start.created(self.workspace.folder, options, start.Origin()):
            self.sent, self.verdicts, self.best_history = [], {}, []
        self.start()
        for _ in range(4):
            self.finish(0, "score", 1)

    def start(self):
        writer = self.lock.enter_context(writing(self.workspace.folder))
        self.state, self.runner = writer.state, HeldRunner(writer.state.settings.workers)
        self.supervisor = Supervisor(writer, self.runner)
        self.supervisor.open()
        self.settle()

    def settle(self):
        """Tick until all that is left is runs that wait for the test."""
        deadline, supervisor = time.monotonic() + 60, self.supervisor
        while not self.state.stopped:
            supervisor.tick(0.002)
            thinking = any(not job.proposal for job in supervisor.scheduler.proposals.jobs.values())
            waiting = {worker for worker, fate in list(self.runner.held.items()) if fate.empty()}
            flying = {run.worker for run in self.state.in_flight.values()}
            if (
                supervisor.ready
                and not thinking
                and waiting == flying
                and len(supervisor.runs.active) == len(flying)
            ):
                return
            assert time.monotonic() < deadline
        assert not self.state.stopped.failed, self.state.stopped.reason
        self.kill()

    def send(self, command):
        self.sent.append(Inbox(self.workspace.folder.inbox).post(command))
        self.settle()

    @rule(which=st.integers(0, 2), fate=FATES, times=st.integers(1, 5))
    def finish(self, which, fate, times):
        for _ in range(times):
            if held := sorted(self.runner.held):
                self.runner.held[held[which % len(held)]].put(fate)
                self.settle()

    @rule(command=st.sampled_from([c.Pause(), c.Resume(), c.Resume(), c.Stop(), c.Say("hello")]))
    def command(self, command):
        self.send(command)

    @rule(ask=st.sampled_from(["never", "keep", "always"]))
    def set_ask(self, ask):
        self.send(c.Set({"ask": ask}))

    @rule(back=st.integers(0, 5), kind=st.sampled_from([c.Abort, c.Reject, c.Retry, c.Undo]))
    def aim(self, back, kind):
        self.send(kind(len(self.state.experiments) - 1 - back))

    @rule(which=st.integers(0, 9), rewind=st.booleans())
    def revert(self, which, rewind):
        self.send(c.Revert(self.state.best_history[which % len(self.state.best_history)], rewind))

    @rule(which=st.integers(0, 9))
    def approve(self, which):
        rows = self.state.waiting() or self.state.experiments
        row = rows[which % len(rows)]
        self.send(c.Approve(row.id, row.code.commit, overrule=not row.question))

    @rule()
    def kill(self):
        self.end()
        self.start()

    def end(self):
        """As a kill would: the threads end, and nothing more is journalled."""
        for thread, cancel in self.supervisor.tasks._working.items():
            cancel.set()
            thread.join()
        self.lock.close()

    @invariant()
    def the_record_is_whole(self):
        assert self.workspace.state == self.state
        assert list(self.state.replies) == self.sent
        assert self.state.best_history[: len(self.best_history)] == self.best_history
        self.best_history = list(self.state.best_history)
        assert_agreement(self.workspace)

    @invariant()
    def verdicts_stand_and_scores_are_of_the_code_named(self):
        for row in self.state.experiments:
            if row.status in ("kept", "reverted") and row.by == "judge":
                assert self.verdicts.setdefault(row.id, (row.status, row.score)) == (row.status, row.score)
            if row.score is not None:
                script = self.supervisor.writer.campaign.script(row.code.commit)
                assert row.score == pytest.approx(sum(float(line[4:]) for line in script.splitlines()))
            if row.status == "kept" and row.by == "judge" and row.id:
                assert row.score < self.state.base_of(row).score

    @invariant()
    def the_night_never_stalls_without_a_reason(self):
        state = self.state
        assert state.in_flight or state.pause or state.waiting() or state.away or state.faults
        assert len({run.worker for run in state.in_flight.values()}) == len(state.in_flight)

    def teardown(self):
        if hasattr(self, "supervisor"):
            self.end()
            self.files.close()


@pytest.mark.parametrize("nights", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_any_order(nights):
    run_state_machine_as_test(Night, settings=settings(max_examples=nights, stateful_step_count=25))


def test_a_broken_worker_is_left_out_and_no_idea_is_blamed():
    night = Night()
    night.begin(workers=2, ask="never")
    try:
        for _ in range(30):
            for worker in list(night.runner.held):
                night.runner.held[worker].put("crash" if worker == 1 else "score")
                night.settle()
        assert list(night.state.faults) == [1]
        assert len(night.state.experiments) > 12
        assert all(row.status != "crashed" for row in night.state.experiments)
    finally:
        night.teardown()
