import sys

import pytest

from autoresearch_tui.judge.headline import headline
from autoresearch_tui.judge.keeps import spare_run
from autoresearch_tui.judge.verdict import judge
from benchmarks import judge_simulation as simulation
from benchmarks.simulated_night import Truth
from tests.judge.scripted import Scripted


@pytest.mark.slow
def test_the_judge_meets_its_targets():
    assert simulation.check_gain(simulation.H100, range(100))
    assert simulation.check_clear_gains(simulation.H100, range(100))


@pytest.mark.slow
@pytest.mark.parametrize("noise", simulation.NOISES)
def test_luck_alone_is_rarely_taken_for_a_gain(noise):
    assert simulation.check_no_effect(simulation.CPU, noise, range(60))


def calls(night):
    """A count of function calls, which unlike a time does not depend on the machine."""
    idea, made = night.open(Truth(0.0)), []
    sys.setprofile(lambda *_: made.append(None))
    try:
        judge(night.state, idea), spare_run(night.state), headline(night.state)
    finally:
        sys.setprofile(None)
    night.decide(idea)
    return len(made)


@pytest.mark.slow
def test_the_work_does_not_grow_with_the_campaign():
    night, work = Scripted(0.01, takes_budget=True, workers=2), []
    night.idea(truth=100.0)
    for turn in range(1, 1001):
        night.idea(truth=night.truth.score + (0.1 if turn % 6 else -0.1))
        night.keep_up()
        if turn % 250 == 0:
            work.append(calls(night))
    assert work[-1] < 1.3 * work[0]
