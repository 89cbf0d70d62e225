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
from autoresearch_tui.supervisor.storage.writer import writing
from tests.supervisor.agreement import assert_agreement
from tests.support import Workspace

SCRIPT = "".join(f"{name} = 1.0  # tune: yes\n" for name in "ABCDE")
OUTCOMES = st.sampled_from(["score"] * 6 + ["crash", "spoiled", "lost"])


class HeldRunner:
    """Each run waits until the test says how it ends."""

    def __init__(self, workers):
        self.count, self.held = workers, {}

    def workers(self):
        return list(range(self.count))

    def prepare(self, code, progress, cancel, tflops):
        return Preparation(Conditions(budget=None))

    def run(self, job, listener, cancel):
        score = sum(runpy.run_path(str(job.code / "train.py"))[name] for name in "ABCDE")
        assert job.worker not in self.held
        outcome = self.held[job.worker] = queue.SimpleQueue()
        while outcome.empty() and not cancel.wait(0.002):
            pass
        del self.held[job.worker]
        word = "cancelled" if outcome.empty() else outcome.get()
        if word in ("cancelled", "lost"):
            raise Cancelled if word == "cancelled" else RunLost
        if word == "crash":
            return Result(cause="exception", detail="Boom")
        return Result(score=score, spoiled="a neighbour" if word == "spoiled" else "")

    def close(self):
        pass


class CampaignMachine(RuleBasedStateMachine):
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
            proposing = bool(supervisor.scheduler.proposals.jobs)
            waiting = {worker for worker, outcome in list(self.runner.held.items()) if outcome.empty()}
            running = {run.worker for run in self.state.in_flight.values()}
            if (
                supervisor.ready
                and not proposing
                and waiting == running
                and len(supervisor.runs.active) == len(running)
            ):
                return
            assert time.monotonic() < deadline
        assert not self.state.stopped.failed, self.state.stopped.reason
        self.kill()

    def send(self, command):
        self.sent.append(Inbox(self.workspace.folder.inbox).post(command))
        self.settle()

    @rule(which=st.integers(0, 2), outcome=OUTCOMES, times=st.integers(1, 5))
    def finish(self, which, outcome, times):
        for _ in range(times):
            if held := sorted(self.runner.held):
                self.runner.held[held[which % len(held)]].put(outcome)
                self.settle()

    @rule(command=st.sampled_from([c.Pause(), c.Resume(), c.Resume(), c.Stop(), c.Say("hello")]))
    def command(self, command):
        self.send(command)

    @rule(ask=st.sampled_from(["never", "keep", "always"]))
    def set_ask(self, ask):
        self.send(c.Set({"ask": ask}))

    @rule(back=st.integers(0, 5), kind=st.sampled_from([c.Abort, c.Reject, c.Retry, c.Undo]))
    def command_on_an_experiment(self, back, kind):
        self.send(kind(len(self.state.experiments) - 1 - back))

    @rule(which=st.integers(0, 9), rewind=st.booleans())
    def revert(self, which, rewind):
        self.send(c.Revert(self.state.best_history[which % len(self.state.best_history)], rewind))

    @rule(which=st.integers(0, 9))
    def approve(self, which):
        experiments = self.state.waiting() or self.state.experiments
        experiment = experiments[which % len(experiments)]
        self.send(c.Approve(experiment.id, experiment.code.commit, overrule=not experiment.question))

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
    def the_journal_is_whole(self):
        assert self.workspace.state == self.state
        assert list(self.state.replies) == self.sent
        assert self.state.best_history[: len(self.best_history)] == self.best_history
        self.best_history = list(self.state.best_history)
        assert_agreement(self.workspace)

    @invariant()
    def verdicts_stand_and_scores_are_of_the_code_named(self):
        for experiment in self.state.experiments:
            if experiment.status in ("kept", "reverted") and experiment.by == "judge":
                assert self.verdicts.setdefault(experiment.id, (experiment.status, experiment.score)) == (
                    experiment.status,
                    experiment.score,
                )
            if experiment.score is not None:
                [script] = self.supervisor.writer.campaign.files(experiment.code.commit).values()
                assert experiment.score == pytest.approx(
                    sum(float(line.split()[2]) for line in script.splitlines())
                )
            if experiment.status == "kept" and experiment.by == "judge" and experiment.id:
                assert experiment.score < self.state.base_of(experiment).score

    @invariant()
    def it_never_stalls_without_a_reason(self):
        state = self.state
        assert state.in_flight or state.pause or state.waiting() or state.away or state.faults
        assert len({run.worker for run in state.in_flight.values()}) == len(state.in_flight)

    def teardown(self):
        if hasattr(self, "supervisor"):
            self.end()
            self.files.close()


@pytest.mark.parametrize("examples", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_any_order(examples):
    run_state_machine_as_test(
        CampaignMachine, settings=settings(max_examples=examples, stateful_step_count=25)
    )


def test_a_broken_worker_is_left_out_and_no_idea_is_blamed():
    machine = CampaignMachine()
    machine.begin(workers=2, ask="never")
    try:
        for _ in range(30):
            for worker in list(machine.runner.held):
                machine.runner.held[worker].put("crash" if worker == 1 else "score")
                machine.settle()
        assert list(machine.state.faults) == [1]
        assert len(machine.state.experiments) > 12
        assert all(experiment.status != "crashed" for experiment in machine.state.experiments)
    finally:
        machine.teardown()
