"""What studies and the settings view conclude from noisy runs."""

import random

import pytest
from msgspec.structs import replace

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.values import Change
from autoresearch_tui.judge import studies
from autoresearch_tui.judge.noise import noise
from autoresearch_tui.summaries import settings_summary, study_summary
from autoresearch_tui.summaries.study_summary import Ablation
from tests.judge.scripted import CRASH, Scripted, exact_night, night_with_noise, result


def with_keeps(*scores):
    night = night_with_noise()
    for score in scores:
        assert night.idea(truth=score).status == "kept"
    return night


def study(night, outcomes, seeds=3, budget=None):
    """`outcomes` has what a run gives, for the best (None) and for each other variant's experiment."""
    state = night.state
    night.tell(e.StudyAsked(len(state.studies), seeds, budget), e.VariantMade(state.best_id, state.best.code))
    for number in (key for key in outcomes if key is not None):
        night.tell(e.VariantMade(number, state.experiments[number].code, () if budget else (number,)))
    while spec := studies.study_run(state):
        variant = state.variants[spec.variant]
        given = outcomes[None if variant is state.study.variants[0] else variant.id]()
        number = len(variant.runs) + 1
        night.tell(e.RunStarted(**spec.fields(), run=number))
        ending = result(given) if isinstance(given, float) else given
        night.tell(e.RunFinished(variant.id, number, ending, variant.number))
    night.tell(e.StudyEnded())
    return state.studies[-1]


def scores(*values):
    return iter(values).__next__


def test_a_wide_interval_is_not_nothing():
    night = with_keeps(0.5, 0.47, 0.1)
    same = 0.12, 0.08, 0.1
    done = study(night, {None: scores(0.1, 0.1, 0.1), 1: scores(*same), 2: scores(*same)})
    large, small = Ablation(night.state, done).worths
    assert large.found == small.found and large.found.low < 0 < 0.015 < large.found.high
    assert (large.worth, large.drop, small.worth, small.drop) == ("nothing", True, "unclear", False)


def test_the_interval_holds_the_truth_nine_times_in_ten():
    night, luck, held = Scripted(sigma=0.01), random.Random(0), 0
    night.idea(truth=1.0)
    best = night.idea(truth=0.5)
    for turn in range(31):
        night.repeat(best, 0.5 + 0.01 / 2**0.5 * (-1) ** turn)
    for _ in range(200):
        done = study(night, {None: lambda: luck.gauss(0.5, 0.01), 1: lambda: luck.gauss(0.52, 0.01)})
        found = Ablation(night.state, done).worths[0].found
        held += found.low <= 0.02 <= found.high
    assert 170 <= held <= 196


def test_a_seed_whose_run_stays_spoiled_does_not_blur_the_others():
    night, spoiled = with_keeps(0.5), result(0.9, spoiled="the machine slept")
    done = study(night, {None: scores(spoiled, spoiled, 0.5), 1: lambda: 0.7}, seeds=2)
    (row,) = Ablation(night.state, done).worths
    assert (row.worth, row.found.pairs, row.found.gain) == ("helps", 1, pytest.approx(0.2))


def test_a_crash_counts_against_a_variant_only_where_the_best_scored():
    night = with_keeps(0.5, 0.3)
    done = study(night, {None: lambda: CRASH, 1: lambda: CRASH})
    assert [row.worth for row in Ablation(night.state, done).worths] == ["not measured"]
    done = study(night, {None: lambda: 0.3, 1: lambda: CRASH})
    assert [row.worth for row in Ablation(night.state, done).worths] == ["needed"]
    assert len(done.variants[1].runs) == 1


def test_nothing_is_dropped_on_the_word_of_an_earlier_best():
    night = with_keeps(0.5, 0.3)
    done = study(night, {None: lambda: 0.3, 1: lambda: 0.3})
    assert Ablation(night.state, done).to_drop == (1,)
    night.idea(truth=0.1)
    assert not Ablation(night.state, done).to_drop
    assert "#2, which is no longer the best" in study_summary.outcome(night.state, done)


@pytest.mark.parametrize(
    ("gains", "fate", "words"),
    [
        ((0.49, 0.5, 0.51), "lasts", "the gain lasts:"),
        ((0.39, 0.4, 0.41), "lasts", "the gain lasts, at 80% of its size:"),
        ((0.19, 0.2, 0.21), "shrinks", "the gain shrinks to 40% of its size:"),
        ((-0.01, 0.0, 0.02), "vanishes", "the gain vanishes:"),
        ((-0.21, -0.2, -0.19), "vanishes", "turns into a loss:"),
        ((-0.3, 0.3, 0.9), "unclear", "vary too much"),
    ],
)
def test_the_fate_of_a_gain_at_another_budget(gains, fate, words):
    night = with_keeps(0.5)
    before = noise(night.state)
    done = study(night, {None: lambda: 0.2, 0: scores(*(0.2 + gain for gain in gains))}, budget=400.0)
    found = study_summary.at_budget(night.state, done)
    assert found.fate == fate
    assert words in found.text
    assert noise(night.state) == before


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ((0.19, 0.2, 0.21), "there is a gain:"),
        ((-0.01, 0.0, 0.02), "no gain is shown:"),
        ((-0.21, -0.2, -0.19), "there is no gain:"),
    ],
)
def test_a_best_that_gained_nothing_has_no_gain_to_lose(gains, words):
    night = exact_night()
    assert night.idea(truth=1.0, size=4000).status == "kept"  # for being shorter
    done = study(night, {None: lambda: 0.2, 0: scores(*(0.2 + gain for gain in gains))}, budget=400.0)
    assert words in study_summary.at_budget(night.state, done).text


def test_a_setting_matters_only_beyond_noise_and_when_changed_alone():
    night = night_with_noise()
    for truth, changes in (
        (0.8, [("LR", "1", "10")]),
        (0.9, [("LR", "10", "2")]),
        (0.81, [("DECAY", "0.1", "0.2")]),
        (1.5, [("LR", "10", "100"), ("WARMUP", "5", "50")]),
        (1.0, [("DEPTH", "4", "2")]),
    ):
        idea = night.idea(truth=truth)
        idea.code = replace(idea.code, changes=tuple(Change(*change) for change in changes))
    found = settings_summary.tried_settings(night.state, {})
    assert [(each.name, each.now, each.finding.partition(":")[0]) for each in found] == [
        ("LR", "10", "mattered"),
        ("DEPTH", "4", "mattered, only for the worse"),
        ("DECAY", "0.1", "nothing beyond noise"),
        ("WARMUP", "5", "never scored with only this changed"),
    ]
    assert [(each.value, each.effect) for each in found[0].values] == [
        ("2", "worse"),
        ("10", "better"),
        ("100", "unknown"),
    ]
    assert found[0].values[0].change == pytest.approx(0.1)  # against #1, though it beats the baseline
