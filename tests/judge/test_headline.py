import pytest

from autoresearch_tui.campaign import events
from autoresearch_tui.campaign.values import Verdict
from autoresearch_tui.judge.headline import headline
from autoresearch_tui.summaries.gain_summary import describe_gain
from benchmarks.simulated_night import Truth
from tests.judge.scripted import CRASH, Scripted, exact_night, night_with_noise, result

UNVERIFIED = "than the baseline, unverified: `autoresearch verify` measures it"


def verified():
    night = night_with_noise()
    night.idea(0.88, 0.88, truth=0.9)
    night.verify()
    return night


def verifying(night):
    runs = (run for each in night.state.experiments for run in each.runs if run.purpose == "headline")
    return sorted(runs, key=lambda run: run.order)


def test_the_gain_is_worded_with_care_before_it_is_verified():
    night = Scripted(goal="max")
    assert describe_gain(night.state) == "no score yet"
    night.idea(truth=-2.0)
    assert describe_gain(night.state) == "no gain yet"
    night.idea(truth=-1.5)
    assert headline(night.state) is None
    assert describe_gain(night.state) == f"0.5000 better {UNVERIFIED}"


def test_it_ignores_the_runs_that_won_and_takes_pairs_with_new_seeds_in_turn():
    night = verified()
    found, runs = headline(night.state), verifying(night)
    assert (found.baseline, found.best, found.best_id, found.drift) == (1.0, 0.9, 1, None)
    assert 0.08 < found.low < found.gain == pytest.approx(0.1) and found.gain < found.high < 0.12
    assert [run.experiment for run in runs] == [0, 1, 1, 0, 0, 1]
    assert [run.seed - runs[0].seed for run in runs] == [0, 0, 1, 1, 2, 2]


def test_it_is_never_of_an_earlier_best():
    night = verified()
    night.idea(truth=0.5)
    assert headline(night.state) is None
    assert describe_gain(night.state).startswith("0.50") and UNVERIFIED in describe_gain(night.state)


def test_a_revert_takes_it_away():
    night = verified()
    night.tell(events.Decided(experiment=1, status="reverted", by="user", reason="no"))
    night.record(night.open(Truth(1.0), kind="revert"), Verdict("kept", "the user asked"))
    assert describe_gain(night.state) == "not measured yet"


def test_drift_is_reported_and_kept_out_of_the_gain():
    night = night_with_noise()
    night.idea(truth=0.9)
    night.machine = lambda truth, run: result(truth.score + 0.3)
    night.verify()
    found = headline(night.state)
    assert (found.gain, found.drift) == (pytest.approx(0.1), pytest.approx(0.3, abs=0.02))


def test_an_exact_gain_takes_one_pair_and_has_no_width():
    night = exact_night()
    night.idea(truth=0.75)
    night.verify()
    assert (headline(night.state).low, headline(night.state).high, len(verifying(night))) == (0.25, 0.25, 2)


def test_a_best_that_stands_is_verified_once_at_a_small_share_of_the_time_whatever_the_clock_says():
    night = Scripted(0.01)
    night.idea(truth=1.0)
    night.idea(truth=0.9)
    for turn in range(200):
        night.clock -= 9 * 3600 * (turn == 50)
        night.idea(truth=2.0)
        night.keep_up()
        assert len(verifying(night)) <= 0.06 * turn
    assert len(verifying(night)) == 6
    assert headline(night.state).gain == pytest.approx(0.1, abs=0.03)


def test_runs_that_crash_are_not_asked_for_over_and_over():
    night = night_with_noise()
    night.idea(truth=0.9)
    night.machine = lambda truth, run: CRASH
    night.keep_up()
    night.verify()
    assert (len(verifying(night)), headline(night.state)) == (6, None)
