import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.axes import tick_format, tick_step, ticks
from autoresearch_tui.campaign.state import Experiment
from autoresearch_tui.campaign.storage.derived import results_row
from autoresearch_tui.campaign.values import Code
from autoresearch_tui.text import (
    clean,
    compact,
    figure,
    plural,
    rough_duration,
    with_error,
)

NASTY = st.text(st.sampled_from("\x1b[]0;m\x07\x9b\r\n\t\u202e\\a界") | st.characters())


@given(NASTY)
def test_nothing_that_a_terminal_obeys_is_left(text):
    cleaned = clean(text)
    assert {c for c in cleaned if unicodedata.category(c) in ("Cc", "Cs")} <= {"\n", "\t"}
    assert "\u202e" not in cleaned
    assert clean(cleaned) == cleaned


def test_words_survive_cleaning():
    assert clean("\x1b[31mx[i] = y[j]\x1b[0m \x1b]0;title\x07界 é\r\n") == "x[i] = y[j] 界 é\n"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.99791, "0.9979"),
        (5817.0, "5817.0"),
        (7e-5, "0.00007"),
        (3e-7, "3e-07"),
        (float("inf"), "inf"),
        (None, ""),
    ],
)
def test_figures(value, text):
    assert figure(value) == text


def test_an_error_has_the_decimals_of_its_figure():
    assert with_error(168.24, 12.1279) == "168.2 ± 12.1"
    assert with_error(168.24, 0.018) == "168.2 ± 0.0180"


def test_counts_and_durations():
    assert [compact(value) for value in (900, 41_000, 999_700, 1_920_000)] == ["900", "41k", "1M", "1.92M"]
    assert [plural(number, "run") for number in (0, 1, 1200)] == ["0 runs", "1 run", "1,200 runs"]
    worded = [rough_duration(seconds) for seconds in (-1, 4.2, 720, 29_500, 400 * 86400)]
    assert worded == ["0 s", "4.2 s", "12 min", "8.2 h", "400 days"]


def test_ticks_are_round_and_can_be_told_apart():
    low, high = 0.9712, 0.998
    step = tick_step(high - low, 6)
    labels = [format(tick, tick_format(low, high, step)) for tick in ticks(low, high, step)]
    assert labels == ["0.975", "0.980", "0.985", "0.990", "0.995"]


@given(st.sampled_from(["=", "+", "-", "@", '"', "\t=", " =", ""]), NASTY)
def test_a_description_is_one_cell_and_never_a_formula(start, text):
    row = results_row(
        Experiment(id=1, code=Code(commit="a" * 40), description=start + text, status="kept", score=1)
    )
    (line,) = row.splitlines()
    *_, description = cells = line.split("\t")
    assert len(cells) == 5
    assert not description.startswith(("=", "+", "-", "@", '"', " "))
