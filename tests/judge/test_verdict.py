import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoresearch_tui.campaign import events
from autoresearch_tui.campaign.values import FIRST_SEED, Code, RunSpec
from autoresearch_tui.judge.noise import Noise, noise
from autoresearch_tui.summary import describe_gain
from benchmarks.simulated_night import Truth
from tests.judge.scripted import BUDGET, CRASH, Scripted, night_with_noise, result


def test_the_baseline_is_kept_after_one_run():
    night = Scripted()
    assert night.idea(1.0).status == "kept"
    assert night.asked == [RunSpec(0, "full", "verdict", FIRST_SEED, BUDGET)]
    assert noise(night.state) == Noise(None, 0)


def test_a_crash_names_its_cause():
    night = night_with_noise()
    crashed = night.idea(CRASH)
    assert (crashed.status, crashed.reason) == ("crashed", "exception: NameError: x")


def test_a_loser_waits_for_no_repeat_and_the_first_winner_for_one():
    night = Scripted()
    night.idea(1.0)
    assert night.idea(1.1).reason == "0.1000 worse than #0"
    winner = night.idea(0.5, 1.002)
    assert night.asked[1] == RunSpec(0, "rerun", "noise", FIRST_SEED + 1, BUDGET)
    assert (winner.evidence, winner.reason) == ("confirmed", "0.5000 better than #0 (σ 0.0014)")


@pytest.mark.parametrize(
    ("scores", "status", "evidence"),
    [
        ([0.95], "kept", "confirmed"),
        ([0.983], "kept", "within noise"),
        ([0.99, 0.99], "kept", "within noise"),
        ([0.99, 1.0], "reverted", None),
        ([0.996], "reverted", None),
    ],
)
def test_only_a_close_call_is_run_again(scores, status, evidence):
    night = night_with_noise()
    assert noise(night.state).sigma == pytest.approx(0.01)
    idea = night.idea(*scores)
    assert (idea.status, idea.evidence) == (status, evidence)
    assert [run_spec.seed for run_spec in night.asked] == [FIRST_SEED, FIRST_SEED + 1][: len(scores)]


def test_a_run_is_compared_with_the_bests_run_of_the_same_seed():
    night = Scripted()
    baseline = night.idea(1.0)
    night.repeat(baseline, 1.1)
    assert night.idea(1.0).reason == "the same score as #0"


def test_without_noise_any_gain_is_kept_and_a_tie_is_not():
    night = Scripted()
    baseline = night.idea(truth=0.1)
    for _ in range(2):
        night.repeat(baseline, 0.1)  # the plain mean of three 0.1s is not 0.1
    assert noise(night.state).sigma == 0
    assert night.idea(truth=0.1).reason == "the same score as #0"
    assert night.idea(truth=0.1 - 1e-12).evidence == "confirmed"
    assert len(night.asked) == 1


@pytest.mark.parametrize(
    ("size", "score", "status"),
    [(4900, 1, "kept"), (4990, 1, "reverted"), (0, 1, "reverted"), (100, 1.001, "reverted")],
)
def test_a_tie_is_kept_only_if_clearly_shorter(size, score, status):
    night = Scripted()
    night.idea(truth=1.0)
    assert night.idea(truth=score, size=size).status == status


def test_simpler_keeps_do_not_add_up_to_a_loss():
    night = night_with_noise()
    for turn in range(1, 30):
        night.idea(truth=night.truth.score + 0.002, size=5000 - 100 * turn)
    assert night.state.best.evidence == "simpler"
    assert night.truth.score <= 1.005


@pytest.mark.parametrize(
    ("goal", "scale", "shift"), [("max", -1, 0), ("min", 1e9, 0), ("min", 1e-9, 0), ("min", 1, -50)]
)
def test_verdicts_do_not_depend_on_the_metrics_scale(goal, scale, shift):
    def verdicts(goal, scale, shift):
        night, draw = Scripted(goal=goal, takes_budget=True), random.Random(1)
        night.machine = lambda truth, run_spec: result(
            scale * draw.gauss(truth.score, 0.01) + shift, seconds=run_spec.budget
        )
        night.idea(truth=1.0)
        ideas = [night.idea(truth=night.truth.score + draw.gauss(0.03, 0.03)) for _ in range(60)]
        return [(idea.status, idea.evidence, len(idea.runs)) for idea in ideas]

    plain = verdicts("min", 1, 0)
    assert {status for status, _, _ in plain} == {"kept", "reverted"}
    assert verdicts(goal, scale, shift) == plain


def test_a_spoiled_run_is_made_again_and_does_not_count():
    night = night_with_noise()
    idea = night.idea(result(1.3, spoiled="the machine slept"), 0.9)
    assert (idea.evidence, idea.score) == ("confirmed", 0.9)
    assert night.idea(result(cause="timeout", spoiled="the machine slept"), 0.8).status == "kept"


@pytest.mark.parametrize(("score", "status"), [(0.9, "kept"), (1.1, "reverted")])
def test_spoiled_twice_it_counts_and_is_labelled(score, status):
    idea = night_with_noise().idea(*[result(score, spoiled="busy")] * 2)
    assert (idea.status, idea.evidence) == (status, "noisy")


def test_a_spoiled_baseline_is_no_easy_mark_while_it_can_be_measured_again():
    night = Scripted()
    assert night.idea(*[result(1.3, spoiled="busy")] * 2).evidence == "noisy"
    assert night.idea(1.1, 1.0).status == "reverted"


def test_a_base_that_crashes_when_repeated_does_not_hold_up_the_verdict():
    night = Scripted()
    night.idea(1.0)
    assert night.idea(0.9, CRASH, CRASH).evidence == "within noise"


def test_a_merged_winner_is_judged_on_its_new_runs_alone():
    night = night_with_noise()
    late = night.open(Truth(1.0))
    night.step(late, 0.5, 0)
    best = night.idea(0.9)
    night.tell(events.Amended(experiment=late.id, why="merge", code=Code(commit="merged", base=best.id)))
    night.dictated = [0.95]
    assert night.decide(late).reason.startswith("0.0500 worse than #2")


def test_a_fresh_run_never_decides_a_verdict():
    night = night_with_noise()
    night.repeat(night.state.best, 1.02, "headline")
    assert night.idea(1.001).reason.startswith("0.0010 worse")


def test_after_drift_the_best_is_measured_again():
    night = night_with_noise()
    night.repeat(night.state.best, 1.3, "headline")
    assert noise(night.state).sigma == pytest.approx(0.01)
    assert night.idea(1.2, 1.3).reason.startswith("0.1000 better than #0")


RESULTS = st.builds(
    lambda score, spoiled, device, seconds: result(
        score, cause="exception" if score is None else None, spoiled=spoiled, device=device, seconds=seconds
    ),
    st.none() | st.sampled_from([0.0, 1.0, 1.01, 0.99]) | st.floats(-1e100, 1e100),
    st.sampled_from(["", "", "", "busy"]),
    st.sampled_from(["", "", "", "other"]),
    st.sampled_from([0.0, 30.0, 100.0, 5000.0]),
)


@settings(max_examples=150)
@given(st.lists(RESULTS, min_size=1, max_size=40), st.booleans(), st.sampled_from([1, 3]), st.randoms())
def test_whatever_the_runs_do_every_idea_is_decided(results, trials, workers, draw):
    night, draw = Scripted(takes_budget=trials, workers=workers), random.Random(draw.random())
    night.idea(1.0)
    night.machine = lambda truth, run_spec: draw.choice(results)
    for _ in range(12):
        night.keep_up()
        idea = night.idea(size=draw.choice([4000, 5000]))
        assert idea.reason and "\n" not in idea.reason + describe_gain(night.state)
        assert idea.status != "kept" or idea.score is not None
