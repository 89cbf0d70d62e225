"""A CPU's speed moves scores more than most ideas do. Here e times the steps is worth 0.3."""

import math

import pytest

from autoresearch_tui.campaign.events import Prepared
from autoresearch_tui.campaign.values import Conditions
from tests.judge.scripted import BUDGET, Scripted, result


def run(truth, faster=0.0):
    return result(truth - 0.3 * faster, pace=0.1 / math.exp(faster))


def begun(device="cpu", lucky=0.0):
    night = Scripted()
    night.tell(Prepared(conditions=Conditions(budget=BUDGET, device_kind=device)))
    baseline = night.idea(run(1.0, lucky), structure_hash="same")
    for faster in (-0.06, 0.06, -0.03, 0.03):
        night.repeat(baseline, run(1.0, faster))
    return night


@pytest.mark.parametrize(("device", "status"), [("cpu", "reverted"), ("cuda", "kept")])
def test_a_worse_rate_that_met_a_fast_machine_is_not_kept(device, status):
    assert begun(device).idea(run(1.005, 0.15), structure_hash="same").status == status


def test_a_small_true_gain_is_kept_though_the_noise_is_larger():
    idea = begun().idea(run(0.99, -0.02), structure_hash="same")
    assert (idea.status, idea.evidence) == ("kept", "within noise")
    assert idea.reason.startswith("0.0100 better than #0 at equal speed")


def test_the_bests_own_luck_does_not_hide_a_gain():
    idea = begun(lucky=0.1).idea(run(0.965), run(0.965), structure_hash="other")
    assert idea.status == "kept"


def test_speed_that_an_edit_won_counts():
    idea = begun().idea(run(1.0, 0.3), structure_hash="other")
    assert (idea.status, idea.evidence) == ("kept", "confirmed")


def test_a_number_that_buys_much_speed_is_not_taken_for_luck():
    assert begun().idea(run(1.0, 0.35), structure_hash="same").evidence == "confirmed"


@pytest.mark.parametrize(("shift", "gain", "status"), [(0.2, 0.001, "reverted"), (-0.2, 0.04, "kept")])
def test_a_lasting_change_of_speed_is_luck_for_neither_side(shift, gain, status):
    night = begun()
    best = night.idea(run(0.8, shift), structure_hash="same")
    assert night.state.best is best
    assert night.idea(run(0.8 - gain, shift), structure_hash="other").status == status


def test_one_bad_idea_on_a_slow_machine_teaches_nothing_about_speed():
    night = Scripted()
    night.tell(Prepared(conditions=Conditions(budget=BUDGET, device_kind="cpu")))
    night.idea(run(1.0), structure_hash="same")
    night.idea(run(1.1, -0.04), structure_hash="same")
    assert night.idea(run(0.97, 0.02), run(1.001), structure_hash="same").status == "kept"


def test_a_keep_never_scores_worse_than_the_run_that_it_met():
    assert begun().idea(run(0.99, -0.1), structure_hash="same").status == "reverted"
