import pytest

from autoresearch_tui.campaign.state import RECIPE_AUTHOR
from autoresearch_tui.judge.runs import repeat
from autoresearch_tui.summaries.summary import trials
from benchmarks.simulated_night import Truth
from tests.judge.scripted import BUDGET, CRASH, Scripted, exact_night, night_with_noise, result

QUARTER = BUDGET / 4


def kinds(experiment):
    return [run.kind for run in experiment.runs]


def test_a_clear_loser_gets_only_a_trial_and_no_score():
    night = night_with_noise(takes_budget=True)
    idea = night.idea(2.0, 2.5, 2.02)
    assert [(run.experiment, run.kind, run.budget) for run in night.asked] == [
        (number, "trial", QUARTER) for number in (0, 1, 0)
    ]
    assert (idea.status, idea.score, idea.gain) == ("reverted", None, pytest.approx(-0.49))
    assert idea.reason.startswith("0.4900 ± ") and idea.reason.endswith("worse than #0 in a 25 s trial")


def test_only_full_runs_decide_a_keep():
    night = night_with_noise(takes_budget=True)
    assert night.idea(2.0, 0.5, 1.1).status == "reverted"
    winner = night.idea(1.99, truth=0.9)
    assert (winner.status, winner.score) == ("kept", 0.9)


def test_a_crash_in_a_trial_is_a_crash():
    assert exact_night(takes_budget=True).idea(2.0, CRASH).status == "crashed"


def test_code_that_cannot_run_briefly_gets_full_runs():
    night = night_with_noise(takes_budget=True)
    assert kinds(night.idea(CRASH, CRASH, 1.1)) == kinds(night.idea(1.1)) == ["full"]
    assert trials(night.state) == "off: the best crashes in a run of 25 s"


def test_a_spoiled_trial_cuts_nothing():
    spoiled = result(3.0, spoiled="busy", seconds=QUARTER)
    assert kinds(night_with_noise(takes_budget=True).idea(2.0, spoiled, spoiled, 1.1))[2] == "full"


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"trials": False, "takes_budget": True}, "you turned them off"),
        ({"takes_budget": False}, "the script takes no budget"),
        ({"takes_budget": True, "overhead": 300.0}, "they save no time: one takes 81% of a run"),
    ],
)
def test_no_trials_where_they_are_off_impossible_or_no_quicker_and_it_says_why(options, why):
    night = Scripted(**options)
    night.idea(truth=1.0)
    assert kinds(night.idea(truth=2.0)) == ["full"]
    assert trials(night.state).startswith(f"off: {why}")


def test_trials_that_waited_for_a_compiler_do_not_turn_trials_off():
    night = exact_night(takes_budget=True)
    night.machine = lambda truth, run: result(truth.score, seconds=run.budget + 300 * bool(run.experiment))
    assert [kinds(night.idea(truth=2.0)) for _ in range(8)] == [["trial"]] * 8


def test_compiling_is_not_counted_against_trials_even_if_every_best_compiled_in_its_own():
    def machine(truth, run):
        starting = 5 + 300 * (not night.state.experiments[run.experiment].finished())
        return result(truth.score, seconds=run.budget + starting, phases={"starting": starting})

    night = exact_night(takes_budget=True)
    night.machine = machine
    for keep in range(1, 6):
        assert kinds(night.idea(truth=1 - keep / 10))[0] == "trial"


def test_trials_stop_when_they_cut_nothing_and_are_tried_again_later():
    night = exact_night(takes_budget=True)
    ideas = [night.idea(truth=1.1, trial_error=-1.0) for _ in range(120)]
    tried = "".join("t" if "trial" in kinds(idea) else "." for idea in ideas)
    assert tried.startswith("ttt") and "." * 15 + "t" in tried


def test_an_audit_finds_a_winner_that_trials_miss_and_the_next_one_passes():
    night = exact_night(takes_budget=True)
    for _ in range(9):
        assert kinds(night.idea(truth=1.05)) == ["trial"]
    for purpose in ("audit", "verdict"):
        idea = night.idea(truth=night.truth.score - 0.01, trial_error=night.truth.trial_error + 0.05)
        assert (idea.status, idea.runs[1].purpose) == ("kept", purpose)


def test_a_very_noisy_trial_does_not_cut_an_idea_that_seems_to_gain():
    night = night_with_noise(takes_budget=True)
    night.idea(truth=1.5)
    for score in (1.3, 0.9, 1.1):
        night.dictated = [score]
        night.run(repeat(night.state, night.state.best, "noise", QUARTER))
    assert night.idea(1.07, truth=0.86).status == "kept"


@pytest.mark.parametrize(("size", "runs"), [(5000, ["trial"]), (4000, ["trial", "full"])])
def test_a_trial_that_gains_less_than_its_noise_earns_a_full_run_only_if_the_script_is_shorter(size, runs):
    night = night_with_noise(takes_budget=True)
    night.idea(truth=1.5)
    for score in (1.12, 1.08, 1.1):
        night.dictated = [score]
        night.run(repeat(night.state, night.state.best, "noise", QUARTER))
    idea = night.idea(1.097, truth=1.05, size=size)
    assert kinds(idea) == runs
    assert ("too little for a full run" in idea.reason) == (runs == ["trial"])


def test_a_lucky_trial_of_the_best_does_not_block_the_night():
    night = night_with_noise(takes_budget=True)
    night.idea(1.0, truth=1.5)  # a trial of the best is worth 1.1
    assert night.idea(truth=0.93).status == "kept"


def test_after_drift_the_best_gets_a_new_trial():
    night = night_with_noise(takes_budget=True)
    night.idea(1.1, 2.0, 1.11)
    night.machine = lambda truth, run: result(truth.score + 0.5, seconds=run.budget)
    assert "kept" in [night.idea(truth=0.9).status for _ in range(6)]


def test_a_recipe_gets_a_full_run_at_once():
    night = night_with_noise(takes_budget=True)
    recipe = night.open(Truth(0.9, trial_error=0.5), 5000)
    recipe.author = RECIPE_AUTHOR
    assert (night.decide(recipe).status, kinds(recipe)[0]) == ("kept", "full")
