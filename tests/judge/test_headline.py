import pytest

from autoresearch_tui.campaign import events
from autoresearch_tui.campaign.values import Verdict
from autoresearch_tui.judge.background import background_run
from autoresearch_tui.judge.headline import headline
from autoresearch_tui.judge.noise import noise
from autoresearch_tui.summary import describe_gain
from benchmarks.simulated_night import Truth
from tests.judge.scripted import CRASH, Scripted, night_with_noise


def remeasured():
    night = night_with_noise()
    best = night.idea(0.88)
    night.repeat(night.state.experiments[0], 1.0, "headline")
    night.repeat(best, 0.9, "headline")
    return night


def pass_time(night, ideas, truth=2.0):
    for _ in range(ideas):
        night.idea(truth=truth)
        night.keep_up()


def fresh_runs(night):
    return [run for each in night.state.experiments for run in each.runs if run.purpose == "headline"]


def test_the_gain_is_worded_with_care_before_any_fresh_run():
    night = Scripted(goal="max")
    assert describe_gain(night.state) == "no score yet"
    night.idea(truth=-2.0)
    assert describe_gain(night.state) == "no gain yet"
    night.idea(truth=-1.5)
    assert headline(night.state) is None
    assert describe_gain(night.state) == "0.5000 better than the baseline, unverified"


def test_the_headline_ignores_the_run_that_won():
    found = headline(remeasured().state)
    assert (found.baseline, found.best, found.best_id, found.drift) == (1.0, 0.9, 1, None)
    assert found.low < found.gain == pytest.approx(0.1) and found.gain < found.high < 0.13


def test_it_says_which_best_it_is_of():
    night = remeasured()
    night.idea(0.5)
    assert describe_gain(night.state).startswith("0.1000 better than the baseline as of #1 (90%: 0.07")


def test_a_revert_takes_the_headline_with_it():
    night = remeasured()
    night.tell(events.Decided(experiment=1, status="reverted", by="user", reason="no"))
    night.record(night.open(Truth(1.0), kind="revert"), Verdict("kept", "the user asked"))
    assert (headline(night.state), background_run(night.state)) == (None, None)
    assert describe_gain(night.state) == "#2 is not measured yet"


def test_drift_is_reported_and_kept_out_of_the_gain():
    night = remeasured()
    baseline, best = night.state.experiments
    for experiment, score in ((baseline, 1.3), (best, 1.2)):
        night.repeat(experiment, score, "headline")
        found = headline(night.state)
        assert (found.gain, found.drift) == (pytest.approx(0.1), pytest.approx(0.3, abs=0.02))
    assert "the machine has drifted by +0.3" in describe_gain(night.state)


@pytest.mark.parametrize("trials", [False, True])
def test_fresh_runs_take_at_most_a_twentieth_of_the_time_and_seeds_of_their_own(trials):
    night = Scripted(0.01, takes_budget=trials)
    night.idea(truth=1.0)
    night.idea(truth=0.9)
    for _ in range(200):
        pass_time(night, 1)
        assert night.headline_seconds <= 0.05 * night.clock
    assert night.headline_seconds > 0.03 * night.clock
    others = {run.seed for each in night.state.experiments for run in each.runs if run.purpose != "headline"}
    assert others.isdisjoint(run.seed for run in fresh_runs(night))
    assert headline(night.state).gain == pytest.approx(0.1, abs=0.04)


def test_upkeep_that_crashes_is_not_asked_for_over_and_over():
    night = Scripted()
    night.idea(truth=1.0)
    night.machine = lambda truth, run_spec: night.formula(truth, run_spec) if run_spec.experiment else CRASH
    pass_time(night, 100)
    assert 3 < len(night.state.experiments[0].runs) < 10


def test_noise_is_measured_even_in_a_night_without_a_winner():
    night = Scripted(0.01)
    night.idea(truth=1.0)
    pass_time(night, 15)
    assert noise(night.state).sigma is None
    pass_time(night, 10)
    assert noise(night.state).repeats == 1


def test_upkeep_leaves_alone_what_is_running():
    night = Scripted()
    night.idea(truth=1.0)
    for _ in range(50):
        night.idea(truth=2.0)
    due = background_run(night.state)
    night.tell(
        events.RunStarted(
            experiment=0, run=2, kind="rerun", purpose=due.purpose, seed=due.seed, budget=1, worker=0
        )
    )
    assert background_run(night.state) is None
