import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from autoresearch_tui.campaign import events
from autoresearch_tui.campaign.values import FIRST_SEED, Code, RunSpec
from autoresearch_tui.judge.noise import Noise, Repeats, noise
from autoresearch_tui.summaries.gain_summary import describe_gain
from autoresearch_tui.summaries.summary import change
from benchmarks.simulated_night import Truth
from tests.judge.scripted import BUDGET, CRASH, Scripted, exact_night, night_with_noise, result


def asked(night):
    return [run.experiment for run in night.asked]


def test_the_baseline_is_kept_after_one_run():
    night = Scripted()
    assert night.idea(1.0).status == "kept"
    assert night.asked == [RunSpec(0, "full", "verdict", FIRST_SEED, BUDGET)]
    assert noise(night.state) == Noise(None, 0)


def test_a_crash_names_its_cause():
    crashed = night_with_noise().idea(CRASH)
    assert (crashed.status, crashed.reason) == ("crashed", "exception: NameError: x")


def test_no_idea_loses_to_one_run_of_the_best():
    night = Scripted(0.001)
    night.idea(0.9, truth=1.0)  # a lucky run
    idea = night.idea(truth=0.93)
    assert asked(night)[:2] == [1, 0]
    assert idea.gain > 0


@pytest.mark.parametrize(
    ("score", "status", "runs"),
    [(0.9, "kept", [1, 1]), (0.978, "kept", [1, 1]), (0.999, "reverted", [1, 1]), (1.001, "reverted", [1])],
)
def test_a_keep_takes_two_seeds(score, status, runs):
    night = night_with_noise()
    assert noise(night.state).sigma == pytest.approx(0.01, rel=0.02)
    idea = night.idea(truth=score)
    assert (idea.status, asked(night)) == (status, runs)
    assert len({run.seed for run in idea.runs}) == len(idea.runs)


def test_one_lucky_run_of_an_idea_is_no_keep():
    assert night_with_noise().idea(0.98, truth=1.01).status == "reverted"


def test_a_gain_under_sigma_is_found_where_seeds_bring_most_of_the_luck():
    night, draw = Scripted(), random.Random(0)
    luck = [draw.gauss(0, 0.01) for _ in range(100)]
    night.machine = lambda truth, run: result(truth.score + luck[run.seed] + draw.gauss(0, 0.001))
    night.idea(truth=1.0)
    night.keep_up()
    for step in range(1, 9):
        idea = night.idea(truth=1.0 - 0.008 * step)
        assert idea.status == "kept"
        assert {run.seed for run in idea.runs} <= {run.seed for run in night.state.base_of(idea).runs}
        night.keep_up()


def test_a_clear_winner_is_kept_although_it_is_far_noisier_than_its_base():
    night = night_with_noise()
    idea = night.idea(0.6, 0.85, truth=0.7)
    assert (idea.status, asked(night)) == ("kept", [1, 1])


def test_an_own_scripts_winner_meets_a_run_of_the_best_made_beside_it():
    night = night_with_noise(train_command="python bench.py")
    night.machine = lambda truth, run: result(truth.score - 0.2)  # the machine has become faster
    assert night.idea(truth=1.0).status == "reverted"


def test_a_row_has_one_figure_for_its_change():
    night = night_with_noise()
    idea = night.idea(truth=1.05)
    assert idea.reason.startswith(f"{change(night.state, idea):.4f} ± 0.01")


def test_ideas_that_lose_alike_have_the_best_measured_again():
    night = night_with_noise()
    night.machine = lambda truth, run: result(truth.score + 0.2)  # other work has come, unseen
    ideas = [night.idea(truth=score) for score in (1.0, 1.01, 0.95)]
    assert [idea.status for idea in ideas] == ["reverted", "reverted", "kept"]


def test_a_night_is_not_tuned_to_one_seed():
    night = Scripted(0.01)
    night.idea(truth=1.0)
    assert len({night.idea(truth=1.02).runs[0].seed for _ in range(40)}) > 3


def test_a_score_is_compared_with_runs_under_the_same_load():
    night = night_with_noise(train_command="python train.py")
    night.machine = lambda truth, run: result(truth.score + 0.3, load=0.5)
    loser, winner = night.idea(truth=1.05), night.idea(truth=0.9)
    assert (loser.status, loser.gain) == ("reverted", pytest.approx(-0.05))
    assert (winner.status, winner.gain) == ("kept", pytest.approx(0.1))


def test_a_passing_load_has_the_idea_run_again():
    idea = night_with_noise().idea(result(1.3, load=0.5), truth=0.9)
    assert (idea.status, idea.gain) == ("kept", pytest.approx(0.1, abs=0.005))


def test_noise_follows_the_score_down():
    """From 70 ms to a quarter of one, with 2% noise all the way."""
    night, draw = Scripted(), random.Random(0)
    night.machine = lambda truth, run: result(truth.score * draw.gauss(1, 0.02))
    night.idea(truth=70.0)
    for score in (20.0, 0.55, 0.25):
        night.keep_up()
        assert night.idea(truth=score).status == "kept"
    assert noise(night.state).sigma < 0.02
    assert night.idea(truth=0.38, size=100).status == "reverted"


def test_one_tie_does_not_make_a_coarse_score_exact():
    night = Scripted(goal="max")
    night.repeat(night.idea(0.94), 0.94)
    assert night.idea(0.97, 0.96).evidence == "within noise"


def test_an_outlier_does_not_hide_later_gains():
    night = night_with_noise()
    night.repeat(night.state.best, 5.0)
    night.repeat(night.state.best, 1.0)
    assert noise(night.state).sigma < 0.02
    assert night.idea(truth=0.9).gain == pytest.approx(0.1, abs=0.01)


def test_an_exact_script_keeps_any_gain_on_one_run_and_no_tie():
    night = exact_night()
    assert night.idea(truth=1.0).reason == "the same score as #0"
    assert night.idea(truth=1 - 1e-12).evidence == "confirmed"
    assert len(night.asked) == 1


@pytest.mark.parametrize("seeding", ["fixed", "unknown"])
def test_nothing_is_confirmed_where_the_seed_cannot_be_varied(seeding):
    night = exact_night(seeding=seeding)
    assert night.idea(truth=0.9).evidence == "one seed"
    night.verify()
    assert describe_gain(night.state).startswith(
        "0.1000 better than the baseline, with no interval: the script"
    )


def test_a_keeps_label_and_score_follow_later_runs_up_and_down():
    night = night_with_noise()
    keep = night.idea(truth=0.984)
    assert keep.evidence == "within noise"
    for _ in range(4):
        night.repeat(keep, 0.972)
    assert (keep.evidence, keep.score) == ("confirmed", pytest.approx(0.976))
    for _ in range(6):
        night.repeat(keep, 1.005)
    assert (keep.status, keep.evidence) == ("kept", "within noise")
    assert keep.reason.startswith(f"{keep.gain:.4f} ± ")


@pytest.mark.parametrize(
    ("size", "score", "status"),
    [(4900, 1, "kept"), (4990, 1, "reverted"), (0, 1, "reverted"), (100, 1.001, "reverted")],
)
def test_a_tie_is_kept_only_if_clearly_shorter(size, score, status):
    night = exact_night()
    assert night.idea(truth=score, size=size).status == status


def test_simpler_keeps_do_not_add_up_to_a_loss():
    night = night_with_noise()
    for turn in range(1, 30):
        night.idea(truth=night.truth.score + 0.002, size=5000 - 100 * turn)
    assert night.state.best.evidence == "simpler"
    assert night.truth.score <= 1.006


@pytest.mark.parametrize(("goal", "scale", "shift"), [("max", -1, 0), ("min", 1e9, 0), ("min", 1e-9, 0)])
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
    idea = night.idea(result(1.3, spoiled="the machine slept"), truth=0.9)
    assert (idea.evidence, idea.score) == ("confirmed", 0.9)
    assert night.idea(result(cause="timeout", spoiled="the machine slept"), truth=0.8).status == "kept"


@pytest.mark.parametrize(("score", "status"), [(0.9, "kept"), (1.1, "reverted")])
def test_where_every_run_is_spoiled_like_meets_like_and_is_labelled(score, status):
    night = night_with_noise()
    night.machine = lambda truth, run: result(truth.score + 0.3, spoiled="another process used the GPU")
    idea = night.idea(truth=score)
    assert (idea.status, idea.evidence) == (status, "noisy")


def test_a_spoiled_baseline_is_no_easy_mark():
    night = Scripted()
    assert night.idea(*[result(1.3, spoiled="busy")] * 2, truth=1.0).evidence == "noisy"
    assert night.idea(truth=1.1).status == "reverted"


def test_a_base_that_crashes_when_repeated_does_not_hold_up_the_verdict():
    night = Scripted()
    night.idea(1.0)
    assert night.idea(0.9, CRASH, CRASH, truth=0.9).evidence == "within noise"


def test_a_merged_winner_is_judged_on_its_new_runs_alone():
    night = exact_night()
    late = night.open(Truth(0.95))
    night.step(late, 0.5, 0)
    best = night.idea(truth=0.9)
    night.tell(events.Amended(experiment=late.id, why="merge", code=Code(commit="merged", base=best.id)))
    assert night.decide(late).reason.startswith("0.0500 worse than #2")


def test_a_verification_run_never_decides_a_verdict():
    night = night_with_noise()
    night.repeat(night.state.best, 1.05, "headline")
    assert night.idea(truth=1.02).gain == pytest.approx(-0.02)


def test_runs_from_before_an_upgrade_are_not_compared_with_later_ones():
    night = night_with_noise()
    night.tell(events.Prepared(replace(night.state.conditions, software={"torch": "faster"})))
    night.machine = lambda truth, run: result(truth.score - 0.2)
    assert night.idea(truth=1.1).gain == pytest.approx(-0.1)


RESULTS = st.builds(
    lambda score, spoiled, device, load, seconds: result(
        score,
        cause="exception" if score is None else None,
        spoiled=spoiled,
        device=device,
        load=load,
        seconds=seconds,
    ),
    st.none() | st.sampled_from([0.0, 1.0, 1.01, 0.99]) | st.floats(-1e100, 1e100),
    st.sampled_from(["", "", "", "busy"]),
    st.sampled_from(["", "", "", "other"]),
    st.sampled_from([0.0, 0.0, 0.0, 0.5]),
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
    night.verify()
    assert describe_gain(night.state)


def test_a_promising_keep_is_run_until_it_is_confirmed_and_a_doubtful_one_is_left():
    for score, evidence, runs in ((0.981, "confirmed", 3), (0.989, "within noise", 2)):
        night = night_with_noise()
        keep = night.idea(truth=score)
        assert (keep.status, keep.evidence) == ("kept", "within noise")
        night.keep_up()
        assert len(keep.runs) == 2  # the next idea goes first
        night.idea(truth=1.5)
        night.keep_up()
        assert (keep.evidence, len(keep.runs)) == (evidence, runs)


def test_a_keep_that_fails_on_one_seed_in_three_is_not_confirmed():
    night = night_with_noise()
    keep = night.idea(truth=0.9)
    for score in (3.0, 0.9):
        night.repeat(keep, score)
    assert (keep.evidence, keep.score) == ("within noise", pytest.approx(1.425))
    assert float(keep.reason.split()[2]) > 0.1


def test_a_script_that_was_exact_may_stop_being_so():
    night = exact_night()
    keep = night.idea(0.52, truth=0.5)
    night.keep_up()
    assert len(keep.runs) > 1
    assert noise(night.state).sigma > 0.005


def test_scores_around_zero_do_not_shrink_the_noise():
    night = Scripted(0.05, goal="max")
    baseline = night.idea(0.04, truth=0.0)
    for score in (-0.05, 0.003):
        night.repeat(baseline, score)
    keeps = [night.idea(truth=float(score)) for score in range(1, 5)]
    assert 0.025 < Repeats(night.state).noise_near(baseline.runs[-1]).sigma < 0.1
    assert all(keep.status == "kept" for keep in keeps)


def test_a_reason_has_the_unit_and_no_error_from_another_level():
    night = Scripted()
    baseline = night.idea(result(1.01, unit="ms"), truth=1.0)
    for score in (0.99, 1.01, 0.99):
        night.repeat(baseline, result(score, unit="ms"))
    assert night.idea(1.1).reason == "0.1000 ± 0.0158 ms worse than #0"
    assert night.idea(111.0).reason == "110.0 ms worse than #0"
