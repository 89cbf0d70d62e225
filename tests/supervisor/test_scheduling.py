"""Whose idea gets the device: recipes, a model's queue, the tuner in the gaps, and dry runs."""

import queue
import runpy
import time
from contextlib import ExitStack

import pytest

from autoresearch_tui.agents import history, recipes, reuse
from autoresearch_tui.agents.base import NoProposal, Proposal, make_agent
from autoresearch_tui.campaign import commands as c
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.commands import Inbox
from autoresearch_tui.campaign.settings import Settings, changed
from autoresearch_tui.campaign.state import RECIPE_AUTHOR
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.values import Conditions, Result, Usage
from autoresearch_tui.cli.parser import parse
from autoresearch_tui.errors import Cancelled
from autoresearch_tui.runner.base import Preparation
from autoresearch_tui.script.edits import script_of
from autoresearch_tui.supervisor import start
from autoresearch_tui.supervisor.ideas import dry_runs, fallback
from autoresearch_tui.supervisor.loop import Supervisor
from autoresearch_tui.supervisor.storage.writer import log, writing
from harness.protocol import DryRunRecord
from tests.support import Workspace

SCRIPT = "A = 1.0  # tune: 0.1..10 log\nB = 1.0\nC = 1.0\nD = 1.0\nE = 1.0\n"


def taken(answers, cancel):
    while answers.empty():
        if cancel.wait(0.002):
            raise Cancelled
    return answers.get()


class HeldRunner:
    """Each run waits for the test. The score is the sum of the constants."""

    def __init__(self):
        self.releases, self.dry_releases, self.dry = queue.SimpleQueue(), queue.SimpleQueue(), []

    def workers(self):
        return [0]

    def prepare(self, code, progress, cancel, tflops):
        return Preparation(Conditions(budget=None, files_protected=True))

    def run(self, job, listener, cancel):
        taken(self.releases, cancel)
        try:
            constants = runpy.run_path(str(job.code / "train.py"))
        except NameError as error:
            return Result(cause="exception", detail=str(error))
        return Result(score=sum(constants[name] for name in "ABCDE"), seconds=20.0)

    def dry_run(self, job, cancel):
        self.dry.append(script := (job.code / "train.py").read_text())
        taken(self.dry_releases, cancel)
        figures = dict.fromkeys(("steps", "step_tokens", "memory_mb", "parameters"), 1)
        seconds = 0.1 if script == SCRIPT else 0.15
        return DryRunRecord(**figures, step_seconds=seconds, operations=[], unmoved=[], without_gradient=[])

    def close(self):
        pass


class HeldModel:
    """Each task waits for the test to say how it ends."""

    thinks_ahead = True

    def __init__(self):
        self.tasks, self.answers = [], []

    def check(self):
        pass

    def propose(self, task):
        self.answers.append(answers := queue.SimpleQueue())
        self.tasks.append(task)
        if isinstance(answer := taken(answers, task.cancel), Exception):
            raise answer
        return answer

    def idea(self, old, new):
        return Proposal(replaced(self.tasks[-1].files, old, new), new)

    def submit(self, old, new):
        self.answers[-1].put(self.idea(old, new))


class Night:
    def __init__(self, path, monkeypatch):
        self.workspace, self.held = Workspace.create(path, SCRIPT), ExitStack()
        self.model, self.runner, self.released = HeldModel(), HeldRunner(), None
        for module in (fallback, start):
            monkeypatch.setattr(
                module,
                "make_agent",
                lambda given: make_agent(given) if given.agent == "tuner" else self.model,
            )

    def begin(self, **options):
        options = {"train_command": "unused", "file": "train.py", "agent": "openai", **options}
        with start.created(self.workspace.folder, options, start.Origin()):
            pass
        self.resume()
        self.until(lambda: self.model.tasks or self.authors(), finishing=True)

    def resume(self):
        writer = self.held.enter_context(writing(self.workspace.folder))
        self.state, self.supervisor = writer.state, Supervisor(writer, self.runner)
        self.held.callback(self.supervisor.close)
        self.supervisor.open()

    def until(self, condition, *, finishing=False):
        """With `finishing`, runs end meanwhile."""
        deadline = time.monotonic() + 60
        while not condition():
            for run in self.state.in_flight.values() if finishing else ():
                if run is not self.released:
                    self.released = run
                    self.runner.releases.put(None)
            self.supervisor.tick(0.002)
            assert time.monotonic() < deadline

    def settle(self):
        for _ in range(20):
            self.supervisor.tick(0.002)

    def authors(self):
        return [each.author for each in self.state.experiments[1:]]

    def runs(self, author):
        return any(self.state.experiments[number].author == author for number in self.state.in_flight)

    def of(self, author):
        return [each for each in self.state.experiments if each.author == author]

    def ready(self):
        return [
            draft.proposal.description for draft in self.supervisor.scheduler.proposals.drafts.ready.values()
        ]

    def script(self, experiment):
        return script_of(self.supervisor.writer.campaign.files(experiment.code.commit))


@pytest.fixture
def night(tmp_path, monkeypatch):
    night = Night(tmp_path / "work", monkeypatch)
    with night.held:
        yield night


def replaced(files, old, new):
    return {path: text.replace(old, new) for path, text in files.items()}


@pytest.fixture
def three_recipes(monkeypatch):
    edits = {"B = 0.5": "B = 1.0", "C = missing": "C = 1.0", "D = 0.5": "D = 1.0"}

    def next_proposal(state, files):
        left = [new for new in edits if new not in {each.description for each in state.experiments}]
        return (
            Proposal(replaced(files, edits[left[0]], left[0]), left[0], "It paid before.") if left else None
        )

    monkeypatch.setattr(recipes, "next_proposal", next_proposal)


def test_recipes_build_on_each_other_and_the_model_starts_during_the_last(night, three_recipes):
    night.begin()
    night.until(lambda: night.model.tasks, finishing=True)
    first, crashed, last = night.state.experiments[1:]
    assert (first.status, crashed.status, crashed.repairs, last.status) == ("kept", "crashed", 0, "pending")
    assert (night.authors(), last.code.base, night.model.tasks[0].base) == ([RECIPE_AUTHOR] * 3, 1, 1)
    assert CampaignReader(night.workspace.folder).transcript(first)[0].text == "It paid before."
    night.model.submit("E = 1.0", "E = 0.5")
    night.until(night.ready)
    night.until(lambda: night.of("openai"), finishing=True)
    assert night.script(night.state.experiments[4]).count("0.5") == 3


@pytest.mark.parametrize(
    ("options", "tried"),
    [
        ({"experiments": 2}, True),
        ({"recipes": "false"}, False),
        ({"agent": "claude"}, True),
        ({"agent": "claude", "experiments": 100}, True),
        ({"agent": "claude", "experiments": 3}, False),
        ({"agent": "command"}, False),
        ({"agent": "command", "experiments": 3, "recipes": True}, True),
    ],
)
def test_who_starts_with_recipes(options, tried):
    assert changed(Settings(), options).tries_recipes == tried


def test_the_log_says_when_recipes_are_left_out_by_default(night, monkeypatch):
    said = []
    monkeypatch.setattr(recipes, "library", lambda _: recipes.for_device("cpu"))
    monkeypatch.setattr(log, "info", lambda text, *_: said.append(text))
    night.begin(experiments=3)
    assert sum("--recipes" in text for text in said) == 1


def test_recipes_are_turned_off_at_the_start_or_on_the_way(night, three_recipes):
    assert parse(["run", "--no-recipes"]).recipes is False
    assert parse(["set", "--no-recipes"]).pairs == ["recipes", "False"]
    night.begin()
    Inbox(night.workspace.folder.inbox).post(c.Set({"recipes": "false"}))
    night.until(lambda: night.of("tuner"), finishing=True)
    assert night.authors() == [RECIPE_AUTHOR, "tuner"]


def test_a_recipe_is_applied_afresh_where_its_diff_conflicts_with_a_new_best(night, monkeypatch):
    edits = (recipes.Edit("B = B / 2\n", after="E = 1.0\n"),)
    halve = recipes.Recipe("halve", "Halve B", "", "", {}, edits)
    monkeypatch.setattr(recipes, "library", lambda _: [halve])
    night.begin()
    Inbox(night.workspace.folder.inbox).post(
        c.Edit(0, night.state.best.code.commit, {"train.py": SCRIPT + "C = C / 2\n"})
    )
    night.until(lambda: len(night.state.experiments) > 2)
    night.supervisor.writer.record(e.Decided(2, "kept", "user", ""), e.Promoted(2))
    night.until(lambda: night.state.experiments[1].status != "pending", finishing=True)
    assert (night.state.best.description, night.state.best.score) == ("Halve B", 4.0)


def test_the_tuner_fills_a_gap_and_its_keep_does_not_void_the_models_idea(night):
    night.begin()
    night.until(lambda: night.state.best.author == "tuner", finishing=True)
    assert len(night.model.tasks) == 1
    night.model.submit("A = 1.0", "A = 0.01")
    night.until(lambda: night.state.best.author == "openai", finishing=True)
    assert night.script(night.state.best).startswith("A = 0.01 ")


def test_a_ready_idea_goes_before_a_fillers_next_run(night):
    night.begin()
    night.until(lambda: night.runs("tuner"), finishing=True)
    filler = night.of("tuner")[0]
    night.model.submit("B = 1.0", "B = 2.0")
    night.until(night.ready)
    night.supervisor.writer.record(e.RunDropped(experiment=filler.id, run=1))  # so it needs another
    night.until(lambda: night.runs("openai"))
    night.until(lambda: filler.status != "pending", finishing=True)
    assert night.of("openai")[0].runs[0].order < filler.runs[0].order


def test_the_device_works_while_a_crash_is_repaired(night):
    night.begin()
    night.model.submit("B = 1.0", "B = missing")
    night.until(lambda: any(task.repair for task in night.model.tasks), finishing=True)
    crashed, fillers = night.of("openai")[0], len(night.of("tuner"))
    night.until(lambda: len(night.of("tuner")) > fillers + 1, finishing=True)
    task, answers = next(
        pair for pair in zip(night.model.tasks, night.model.answers, strict=True) if pair[0].repair
    )
    answers.put(Proposal(replaced(task.files, "missing", "0.5"), "Mended"))
    night.until(lambda: crashed.status == "kept", finishing=True)


def test_all_of_a_limited_campaigns_ideas_are_the_models(night):
    night.begin(experiments=2)
    night.settle()
    (task,) = night.model.tasks
    assert (night.authors(), task.may_queue) == ([], 1)
    task.queue(night.model.idea("B = 1.0", "B = 0.5"))
    with pytest.raises(ValueError, match="no more"):
        task.queue(night.model.idea("D = 1.0", "D = 0.5"))
    night.model.submit("C = 1.0", "C = 0.5")
    night.until(lambda: night.state.stopped, finishing=True)
    assert (night.authors(), night.state.best.score, len(night.model.tasks)) == (["openai"] * 2, 4.0, 1)


def test_queued_ideas_keep_their_order_words_and_cost_over_a_restart(night):
    night.begin(experiments=9)
    Inbox(night.workspace.folder.inbox).post(c.Pause())
    night.until(lambda: night.state.pause and not night.state.in_flight, finishing=True)
    task = night.model.tasks[0]
    for dollars, name in enumerate("BC", 1):
        task.transcript.add("text", name)
        task.report(e.Spent(usage=Usage(dollars=dollars)))
        task.queue(night.model.idea(f"{name} = 1.0", f"{name} = 0.5"))
    night.model.submit("D = 1.0", "D = 0.5")
    night.until(lambda: len(night.ready()) == 3)
    night.held.close()
    night.resume()
    Inbox(night.workspace.folder.inbox).post(c.Resume())
    night.until(lambda: len(night.authors()) == 3, finishing=True)
    campaign = CampaignReader(night.workspace.folder)
    said = [[it.text for it in campaign.transcript(each) if it.kind == "text"] for each in night.of("openai")]
    assert said == [["B"], ["B", "C"], ["B", "C"]]
    found = [(each.description, each.usage.dollars) for each in night.of("openai")]
    assert found == [("B = 0.5", 1), ("C = 0.5", 2), ("D = 0.5", 0)]


def test_a_queued_idea_that_conflicts_with_a_keep_is_told_to_the_model_and_can_be_applied(night):
    night.begin(experiments=9)
    night.model.tasks[0].queue(night.model.idea("E = 1.0\n", "E = 1.0\nE *= 0.5\n"))
    night.model.submit("E = 1.0\n", "E = 1.0\nD -= 0.25\n")
    night.until(lambda: [each.status for each in night.of("openai")] == ["kept", "reverted"], finishing=True)
    campaign, unrun = CampaignReader(night.workspace.folder), night.of("openai")[1]
    assert not unrun.runs and history.failures_in_a_row(campaign.state) == 0
    told = history.tried(campaign, [])
    assert "not run, conflicts with #1, which became the best first. The idea is untested" in told
    again = reuse.with_experiment(campaign, unrun, campaign.files(night.state.best.code.commit))
    assert script_of(again.files).endswith("E *= 0.5\nD -= 0.25\n")


@pytest.mark.parametrize(("factor", "status"), [(0.25, "kept"), (0.75, "reverted")])
def test_a_commands_edit_that_conflicts_with_a_keep_is_measured_in_its_place(night, factor, status):
    night.begin(agent="command", agent_command="unused", experiments=9)
    night.model.submit("E = 1.0\n", "E = 1.0\nE *= 0.5\n")
    night.until(lambda: len(night.model.tasks) == 2, finishing=True)
    assert night.model.tasks[1].base == 0
    night.model.submit("E = 1.0\n", f"E = 1.0\nE *= {factor}\n")
    night.until(lambda: [each.status for each in night.of("command")] == ["kept", status], finishing=True)
    assert night.of("command")[1].score == 4 + factor


def queue_in_words(night, *ideas):
    night.supervisor.writer.record(*(e.Said(number, text, once=True) for number, text in enumerate(ideas, 1)))


def test_an_idea_in_words_that_gives_no_edit_makes_way_and_stays_queued(night):
    night.begin()
    queue_in_words(night, "Try seed 7", "Halve B")
    for count in range(2, 6):
        night.model.answers[-1].put(NoProposal("3 edits in a row were refused."))
        night.until(lambda: night.state.away)
        night.supervisor.writer.record(e.AgentBack())
        night.until(lambda count=count: len(night.model.tasks) == count)
    assert [task.idea for task in night.model.tasks] == ["", *["Try seed 7"] * 3, "Halve B"]
    assert not night.state.messages[0].withdrawn


def test_an_idea_in_words_is_run_though_it_conflicts_with_a_new_best(night):
    night.begin(experiments=9)
    queue_in_words(night, "Quarter E")
    night.model.submit("E = 1.0\n", "E = 1.0\nE *= 0.5\n")
    night.until(lambda: len(night.model.tasks) == 2, finishing=True)
    assert (night.model.tasks[1].idea, night.model.tasks[1].base) == ("Quarter E", 0)
    night.model.submit("E = 1.0\n", "E = 1.0\nE *= 0.25\n")
    night.until(lambda: night.of("openai")[1:] and night.of("openai")[1].status != "pending", finishing=True)
    assert night.of("openai")[1].score == 4.25


def test_nothing_runs_while_a_model_on_the_same_device_thinks(night):
    night.model.thinks_ahead = False
    night.begin()
    night.model.tasks[0].queue(night.model.idea("B = 1.0", "B = 0.5"))
    night.settle()
    assert (night.ready(), night.authors(), night.state.in_flight) == (["B = 0.5"], [], {})
    night.model.answers[0].put(NoProposal("That was all."))
    night.until(lambda: night.runs("openai"))
    assert not night.state.away


def test_a_dry_run_waits_for_the_measured_run_and_times_the_best_once(night, monkeypatch):
    monkeypatch.setattr(Settings, "own_script", False)
    monkeypatch.setattr(start, "check_script", lambda *_: None)
    monkeypatch.setattr(dry_runs, "MOST", 2)
    night.begin()
    night.until(lambda: night.runs("tuner"), finishing=True)
    task, reports = night.model.tasks[0], []
    edited = SCRIPT.replace("B = 1.0", "B = 0.5")
    night.supervisor.tasks.start(lambda _: [task.dry_run(edited) for _ in range(3)], reports.extend)
    night.settle()
    assert not night.runner.dry
    night.until(lambda: night.runner.dry, finishing=True)
    night.settle()
    assert not night.state.in_flight
    assert "dry run" in [each.phase for each in CampaignReader(night.workspace.folder).activities]
    for _ in range(3):
        night.runner.dry_releases.put(None)
    night.until(lambda: reports, finishing=True)
    assert night.runner.dry == [edited, SCRIPT, edited]
    assert ["1.50 times as long" in report for report in reports] == [True, True, False]
    assert "used up" in reports[2]
    assert night.state.dry_runs == 2


def test_the_users_own_script_has_no_dry_run(night):
    night.begin()
    task = night.model.tasks[0]
    assert (task.dry_runs, "needs the included trainer" in task.dry_run(SCRIPT)) == (0, True)
