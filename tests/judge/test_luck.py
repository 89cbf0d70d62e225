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
    baseline = night.idea(run(1.0, lucky), outline="same")
    for faster in (-0.06, 0.06, -0.03, 0.03):
        night.measure(baseline, run(1.0, faster))
    return night


@pytest.mark.parametrize(("device", "status"), [("cpu", "reverted"), ("cuda", "kept")])
def test_a_worse_rate_that_met_a_fast_machine_is_not_kept(device, status):
    assert begun(device).idea(run(1.005, 0.2), outline="same").status == status


def test_a_small_true_gain_is_kept_though_the_noise_is_larger():
    idea = begun().idea(run(0.99, -0.02), outline="same")
    assert (idea.status, idea.evidence) == ("kept", "within noise")
    assert idea.reason.startswith("0.0100 better than #0 at equal speed")


def test_the_bests_own_luck_does_not_hide_a_gain():
    idea = begun(lucky=0.1).idea(run(0.965), run(0.965), outline="other")
    assert idea.status == "kept"


def test_speed_that_an_edit_won_counts():
    idea = begun().idea(run(1.0, 0.3), outline="other")
    assert (idea.status, idea.evidence) == ("kept", "confirmed")


def test_an_edit_tried_before_on_a_slower_machine_is_not_charged_the_whole_gap():
    night = begun()
    night.idea(run(1.05, -0.1), outline="other")
    assert night.idea(run(0.9), outline="other").reason.startswith("0.0850 better than #0 at equal speed")


def test_a_keep_never_scores_worse_than_the_run_that_it_met():
    assert begun().idea(run(0.99, -0.1), outline="same").status == "reverted"
