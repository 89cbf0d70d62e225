"""The main paths through the stages, and the diagram in docs/contributing.md."""

import re
from typing import get_args

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.values import Code
from autoresearch_tui.lifecycle import Stage, stage
from benchmarks.simulated_night import Truth
from tests.judge.scripted import CRASH, night_with_noise
from tests.support import REPOSITORY


def name(night, experiment):
    return stage(night.state, experiment).name


def test_an_idea_from_its_first_question_to_being_taken_out():
    night = night_with_noise(ask="always")
    idea = night.open(Truth(0.5))
    assert stage(night.state, idea).about == "run"
    night.tell(e.Asked(idea.id, "run"))
    night.tell(e.Answered(idea.id, "user"))
    run = stage(night.state, idea).run
    night.tell(e.RunStarted(**run.fields(), run=1))
    assert name(night, idea) == "running"
    night.tell(e.RunDropped(idea.id, 1))
    while name(night, idea) == "queued":
        night.run(stage(night.state, idea).run)
    assert stage(night.state, idea).about == "keep"
    night.tell(e.Asked(idea.id, "keep"))
    night.tell(e.Answered(idea.id, "user"))
    night.record(idea, stage(night.state, idea).verdict)
    assert name(night, idea) == "kept"
    night.tell(e.Decided(idea.id, "reverted", "user", ""))
    assert name(night, idea) == "taken out"


def test_a_crash_is_queued_again_by_its_repair():
    night = night_with_noise()
    idea = night.open(Truth(0.5))
    night.step(idea, CRASH, worker=0)
    assert name(night, idea) == "repairing"
    night.tell(e.Amended(idea.id, "repair", Code(commit="mended", base=0)))
    assert name(night, idea) == "queued"


def test_when_the_best_moves_only_an_idea_that_has_lost_is_not_merged():
    night = night_with_noise(workers=4)
    winner, loser, unrun = (night.open(Truth(1.0)) for _ in range(3))
    night.step(winner, 0.9, worker=0)
    night.step(loser, 1.5, worker=0)
    night.idea(truth=0.5)
    assert [name(night, idea) for idea in (winner, loser, unrun)] == ["merging", "judged", "merging"]


def test_the_diagram_has_every_stage():
    guide = (REPOSITORY / "docs/contributing.md").read_text()
    drawn = set(re.findall(r"(\w+) --> ", guide)) | set(re.findall(r" --> (\w+)", guide))
    assert drawn == {kind.__name__ for kind in get_args(Stage)}
