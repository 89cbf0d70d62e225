import sys

import pytest

from autoresearch_tui.judge.background import background_run
from autoresearch_tui.judge.headline import headline
from autoresearch_tui.judge.verdict import judge
from benchmarks import judge_simulation as simulation
from benchmarks.simulated_night import Truth
from tests.judge.scripted import Scripted


@pytest.mark.slow
@pytest.mark.skipif(not simulation.PUBLISHED.is_file(), reason="needs the original's published results")
@pytest.mark.parametrize("sigma", simulation.HELD_TO_TARGETS)
def test_the_judge_meets_its_targets(sigma):
    effects = simulation.published_effects(simulation.PUBLISHED)
    assert simulation.compare(effects, sigma, range(simulation.NIGHTS), trials=False)


def calls(night):
    """A count of function calls, which unlike a time does not depend on the machine."""
    idea, made = night.open(Truth(0.0)), []
    sys.setprofile(lambda *_: made.append(None))
    try:
        judge(night.state, idea), background_run(night.state), headline(night.state)
    finally:
        sys.setprofile(None)
    night.decide(idea)
    return len(made)


def test_the_work_does_not_grow_with_the_campaign():
    night, work = Scripted(0.01, takes_budget=True, workers=2), []
    night.idea(truth=100.0)
    for turn in range(1, 1001):
        night.idea(truth=night.truth.score + (0.1 if turn % 6 else -0.1))
        night.keep_up()
        if turn % 250 == 0:
            work.append(calls(night))
    assert work[-1] < 1.3 * work[0]
