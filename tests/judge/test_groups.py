from msgspec.structs import replace

from autoresearch_tui.campaign.events import Prepared
from autoresearch_tui.campaign.values import Verdict
from autoresearch_tui.judge.groups import RunGroups
from autoresearch_tui.judge.noise import noise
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
    assert judge(night.state, idea).reason.startswith("0.1000 better than #0")
    assert noise(night.state).repeats == 7


def test_a_device_that_is_gone_ends_in_a_verdict():
    night = night_with_noise(workers=2)
    idea = night.idea(result(0.5, device="A100"), truth=0.5)
    assert (idea.status, idea.reason) == ("reverted", "#0 gave no score on this device to compare it with")


def busy_night(speeds):
    """Twelve losing ideas, shared between two workers."""
    night = Scripted(workers=2)
    night.idea(result(1.0, tokens=100, training_seconds=1.0))
    for turn, speed in enumerate(speeds):
        idea = night.open(Truth(2.0))
        night.step(idea, result(2.0, tokens=speed, training_seconds=1.0), worker=turn % 2)
        night.record(idea, Verdict("reverted", "worse"))
    return night


def test_a_consistently_slow_worker_gets_its_own_yardstick():
    night = busy_night([100, 90] * 6)
    assert RunGroups(night.state).slow_workers == {1}
    idea = night.open(Truth(1.0))
    night.step(idea, result(1.02, tokens=90, training_seconds=1.0), worker=1)
    assert judge(night.state, idea).worker == 1
    night.dictated = [1.05, 1.05]
    assert night.decide(idea).reason == "0.0300 better than #0"


def test_slow_ideas_do_not_make_a_slow_worker():
    night = busy_night([100, 60, 100, 100, 70, 100, 130, 80, 100, 99, 100, 100])
    groups = RunGroups(night.state)
    assert not groups.slow_workers
    assert groups.worker_for(night.state.experiments[2].runs[0]) is None


def test_runs_from_before_an_upgrade_are_not_compared_with_later_ones():
    night = night_with_noise()
    night.tell(Prepared(replace(night.state.conditions, software={"torch": "faster"})))
    idea = night.idea(0.9, 0.8)  # the second is the baseline's, which the upgrade has helped more
    assert [run.experiment for run in night.asked] == [idea.id, 0]
    assert (idea.status, idea.reason[:20]) == ("reverted", "0.1000 worse than #0")
