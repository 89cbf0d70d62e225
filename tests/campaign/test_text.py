import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.campaign.derived import results_row
from autoresearch_tui.campaign.state import Experiment
from autoresearch_tui.campaign.values import Code
from autoresearch_tui.text import clean, figure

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
    [(0.99791, "0.9979"), (5817.0, "5817.0"), (3e-7, "3e-07"), (float("inf"), "inf"), (None, "")],
)
def test_figures(value, text):
    assert figure(value) == text


@given(st.sampled_from(["=", "+", "-", "@", '"', "\t=", " =", ""]), NASTY)
def test_a_description_is_one_cell_and_never_a_formula(start, text):
    row = results_row(
        Experiment(id=1, code=Code(commit="a" * 40), description=start + text, status="kept", score=1)
    )
    (line,) = row.splitlines()
    *_, description = cells = line.split("\t")
    assert len(cells) == 5
    assert not description.startswith(("=", "+", "-", "@", '"', " "))
