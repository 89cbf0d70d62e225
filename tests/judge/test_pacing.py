"""Trials on a CPU, where an idea that changes only rates is given the best's own steps."""

import pytest

from autoresearch_tui.campaign.events import Prepared
from autoresearch_tui.campaign.values import Conditions
from tests.judge.scripted import BUDGET, Scripted, result

PACE = 0.25


def full(score, pace=PACE, steps=400):
    return result(score, pace=pace, steps=steps, parameters=1000)


def trial(score, pace=PACE, parameters=1000):
    return result(score, pace=pace, parameters=parameters, seconds=BUDGET / 16)


def begun(device="cpu", baseline=None):
    night = Scripted()
    night.tell(Prepared(conditions=Conditions(budget=BUDGET, takes_budget=True, device_kind=device)))
    night.idea(baseline or full(1.0), structure_hash="same")
    return night


def settled():
    """The baseline's paced trial scores 2.0, its σ is 0.01, and ideas usually move it by 0.1."""
    night = begun()
    night.idea(trial(2.0), trial(2.1), trial(2.0 + 0.01 * 2**0.5), structure_hash="same")
    return night


def test_a_change_of_rate_meets_the_best_at_its_pace():
    night = settled()
    assert [(run_spec.experiment, run_spec.pace) for run_spec in night.asked] == [
        (0, PACE),
        (1, PACE),
        (0, PACE),
    ]
    assert (night.state.experiments[1].status, night.state.experiments[1].score) == ("reverted", None)


def test_a_lead_too_small_to_be_kept_earns_no_full_run():
    night = settled()
    reason = night.idea(trial(1.999), structure_hash="same").reason
    assert reason == "0.0010 better than #0 in a 6.25 s trial (it had to gain 0.0050)"
    assert night.idea(trial(1.99), full(1.1), structure_hash="same").score == 1.1


def test_a_winner_that_an_audit_finds_lowers_the_bar():
    night = settled()
    for _ in range(8):
        night.idea(trial(2.1), structure_hash="same")
    found = night.idea(trial(2.02), full(0.9), full(1.001), structure_hash="same")
    assert (found.evidence, found.runs[1].purpose) == ("confirmed", "audit")
    assert night.idea(trial(2.04), full(1.0), structure_hash="same").runs[1].purpose == "verdict"


def test_other_edits_meet_a_trial_of_the_best_that_kept_real_time():
    night = settled()
    idea = night.idea(trial(3.0), trial(2.9), full(1.1), structure_hash="other")
    assert [(run_spec.experiment, run_spec.pace) for run_spec in night.asked[:2]] == [(0, None), (2, None)]
    assert idea.score == 1.1


def test_a_kept_idea_hands_on_the_pace_of_its_trial():
    night = settled()
    kept = night.idea(trial(1.9), full(0.9, pace=0.26), full(1.001), structure_hash="same")
    night.idea(trial(2.0), structure_hash="same")
    assert kept.status == "kept" and [run_spec.pace for run_spec in night.asked] == [PACE]


@pytest.mark.parametrize("cheaper", [trial(2.1, pace=PACE / 2), trial(2.1, parameters=900)])
def test_a_number_that_makes_steps_cheaper_is_not_cut_for_it(cheaper):
    assert settled().idea(cheaper, full(1.1), structure_hash="same").score == 1.1


@pytest.mark.parametrize("night", [lambda: begun("cuda"), lambda: begun(baseline=full(1.0, pace=None))])
def test_no_pace_on_a_gpu_or_for_a_harness_that_reports_none(night):
    night = night()
    night.idea(2.0, 1.9, 1.1, structure_hash="same")
    assert [run_spec.pace for run_spec in night.asked] == [None] * 3


@pytest.mark.parametrize(("steps", "share"), [(400, 1 / 16), (200, 1 / 8), (20, 1 / 4)])
def test_a_slow_machine_gets_longer_trials(steps, share):
    idea = begun(baseline=full(1.0, steps=steps)).idea(
        trial(2.0), trial(2.1), trial(2.0), structure_hash="same"
    )
    assert idea.runs[0].budget == share * BUDGET


def test_a_pace_from_a_time_of_heavy_load_is_not_handed_on():
    night = settled()
    night.idea(trial(1.9), full(0.9, pace=PACE / 2), full(1.001), structure_hash="same")
    night.idea(trial(1.7), trial(1.8), structure_hash="same")
    assert [run_spec.pace for run_spec in night.asked] == [PACE / 2] * 2
