import pytest

from autoresearch_tui.campaign.values import FIRST_SEED, RunSpec
from tests.judge.scripted import BUDGET, CRASH, Scripted, night_with_noise, result

QUARTER = BUDGET / 4


def kinds(experiment):
    return [run.kind for run in experiment.runs]


def begun(**options):
    night = Scripted(takes_budget=True, **options)
    night.idea(truth=1.0)
    return night


def test_a_clear_loser_gets_only_a_trial_and_no_score():
    night = night_with_noise(takes_budget=True)
    idea = night.idea(2.0, 2.5)
    assert night.asked == [
        RunSpec(0, "trial", "noise", FIRST_SEED, QUARTER),
        RunSpec(1, "trial", "verdict", FIRST_SEED, QUARTER),
    ]
    assert (idea.status, idea.score) == ("reverted", None)
    assert idea.reason.startswith("0.5000 worse than #0 in a 25 s trial")


def test_only_the_full_run_decides_a_keep():
    night = night_with_noise(takes_budget=True)
    assert night.idea(2.0, 0.5, 1.1).status == "reverted"
    winner = night.idea(2.005, 0.9)
    assert (winner.status, winner.score) == ("kept", 0.9)


def test_a_crash_in_a_trial_is_a_crash():
    assert begun().idea(2.0, CRASH).status == "crashed"


def test_code_that_cannot_run_briefly_gets_full_runs():
    night = night_with_noise(takes_budget=True)
    assert kinds(night.idea(CRASH, CRASH, 1.1)) == kinds(night.idea(1.1)) == ["full"]


def test_a_spoiled_trial_cuts_nothing():
    night = night_with_noise(takes_budget=True)
    spoiled = result(3.0, spoiled="busy", seconds=QUARTER)
    assert kinds(night.idea(2.0, spoiled, spoiled, 0.9)) == ["trial", "trial", "full"]


@pytest.mark.parametrize(
    "options",
    [
        {"trials": False, "takes_budget": True},
        {"takes_budget": False},
        {"takes_budget": True, "overhead": 300.0},
    ],
)
def test_no_trials_where_they_are_off_impossible_or_no_quicker(options):
    night = Scripted(**options)
    night.idea(truth=1.0)
    assert kinds(night.idea(truth=2.0)) == ["full"]


def test_trials_stop_when_they_cut_nothing_and_are_tried_again_later():
    night = begun()
    ideas = [night.idea(truth=1.1, trial_error=-1.0) for _ in range(120)]
    tried = "".join("t" if "trial" in kinds(idea) else "." for idea in ideas)
    assert tried.startswith("ttt") and "." * 15 + "t" in tried


def test_a_shorter_length_is_tried_and_dropped_if_it_tells_nothing():
    def lengths(blind):
        night = begun()
        night.machine = lambda truth, run_spec: result(
            5.0 if blind and run_spec.budget < QUARTER else truth.score, seconds=run_spec.budget
        )
        return [night.idea(truth=2.0).runs[0].budget for _ in range(40)]

    assert set(lengths(blind=False)[:10]) == {QUARTER}
    assert set(lengths(blind=False)[-10:]) == {QUARTER / 2}
    assert 0 < lengths(blind=True).count(QUARTER / 2) < 8


def test_an_audit_finds_a_winner_that_trials_miss_and_the_next_one_passes():
    night = begun()
    for _ in range(9):
        assert kinds(night.idea(truth=1.05)) == ["trial"]
    for purpose in ("audit", "verdict"):
        idea = night.idea(truth=night.truth.score - 0.01, trial_error=night.truth.trial_error + 0.05)
        assert (idea.status, idea.runs[1].purpose) == ("kept", purpose)


def test_trials_stop_on_a_machine_that_spoils_them_all():
    night = night_with_noise(takes_budget=True)
    night.machine = lambda truth, run_spec: result(truth.score, spoiled="busy", seconds=run_spec.budget)
    assert "trial" not in kinds([night.idea(truth=2.0) for _ in range(10)][-1])


def test_after_drift_the_best_gets_a_new_trial():
    night = night_with_noise(takes_budget=True)
    night.idea(2.0, 2.5)
    night.repeat(night.state.best, 1.3, "headline")
    assert night.idea(2.6, 2.5, 1.2, 1.3).status == "kept"


def test_a_spoiled_trial_of_the_best_is_replaced_before_ideas_meet_it():
    night = night_with_noise(takes_budget=True)
    assert kinds(night.idea(result(3.0, spoiled="busy", seconds=QUARTER), 2.0, 2.5)) == ["trial"]
