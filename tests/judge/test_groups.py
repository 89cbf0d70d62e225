import pytest

from autoresearch_tui.campaign.values import Verdict
from autoresearch_tui.judge.groups import RunGroups
from autoresearch_tui.judge.verdict import judge
from benchmarks.simulated_night import Truth
from tests.judge.scripted import Scripted, night_with_noise, result


def test_a_score_is_compared_on_its_own_kind_of_device():
    night = night_with_noise(workers=2)
    idea = night.open(Truth(1.1))
    night.step(idea, result(1.1, device="A100"), worker=1)
    wanted = judge(night.state, idea)
    assert (wanted.experiment, wanted.worker) == (0, 1)
    night.step(idea, result(1.2, device="A100"), worker=1)
    night.machine = lambda truth, run: result(truth.score + 0.2 * (not run.experiment), device="A100")
    assert night.decide(idea).gain == pytest.approx(0.1)


def test_a_device_that_is_gone_ends_in_a_verdict():
    night = night_with_noise(workers=2)
    night.machine = lambda truth, run: result(truth.score, device="A100" if run.experiment else "")
    assert night.idea(truth=0.5).reason == "#0 has no run on the same device and load to compare it with"


def test_a_run_too_short_to_show_its_load_is_compared_with_any():
    night = Scripted()
    night.machine = lambda truth, run: result(truth.score, load=None if run.experiment else 0.6)
    night.idea(truth=1.0)
    assert night.idea(truth=0.9).status == "kept"


@pytest.mark.parametrize(("score", "status"), [(0.01, "kept"), (0.5, "reverted")])
def test_across_loads_only_a_gain_that_load_cannot_explain_is_kept(score, status):
    night = Scripted()
    night.machine = lambda truth, run: result(truth.score, load=0.0 if run.experiment else 0.6)
    night.idea(truth=1.0)
    assert night.idea(truth=score).status == status


def busy_night(speeds):
    """Twelve losing ideas, shared between two workers."""
    night = Scripted(workers=2)
    night.idea(result(1.0, tokens=100, training_seconds=1.0))
    for turn, speed in enumerate(speeds):
        idea = night.open(Truth(2.0))
        night.step(idea, result(2.0, tokens=speed, training_seconds=1.0), worker=turn % 2)
        night.record(idea, Verdict("reverted", "worse"))
    return night


def test_a_consistently_slow_worker_is_compared_with_itself():
    night = busy_night([100, 90] * 6)
    assert RunGroups(night.state).slow_workers == {1}
    idea = night.open(Truth(1.0))
    night.step(idea, result(1.02, tokens=90, training_seconds=1.0), worker=1)
    assert judge(night.state, idea).worker == 1
    night.machine = lambda truth, run: result(1.02 if run.experiment else 1.05)
    assert night.decide(idea).gain == pytest.approx(0.03)


def test_slow_ideas_do_not_make_a_slow_worker():
    night = busy_night([100, 60, 100, 100, 70, 100, 130, 80, 100, 99, 100, 100])
    groups = RunGroups(night.state)
    assert not groups.slow_workers
    assert groups.worker_for(night.state.experiments[2].runs[0]) is None
