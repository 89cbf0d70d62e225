import re

import pytest

from autoresearch_tui.cli.output import history_text, status_json, status_text
from autoresearch_tui.summaries import gain_summary
from autoresearch_tui.text import figure
from tests.report.invented import invented
from tests.report.test_write import written


def night(recipe="recipe"):
    """A verified campaign whose first two keeps are recipes, and whose third is the tuner's."""
    source = invented(60)
    keeps = [source.state.experiments[number] for number in source.state.best_history[1:]]
    for keep, author in zip(keeps, (recipe, recipe, "tuner"), strict=False):
        keep.author = author
    return source, keeps


@pytest.mark.parametrize("author", ["recipe", "published"])
def test_the_parts_shown_add_up_to_the_gain_shown(tmp_path, author):
    source, keeps = night(author)
    state = source.state
    parts = {part.source: part for part in gain_summary.gain_parts(state)}
    assert [*parts] == ["recipes", "the tuner", "the agent", "not attributed"]
    assert parts["recipes"].amount == pytest.approx(state.experiments[0].score - keeps[1].score, abs=1e-4)
    assert [part.keeps for part in parts.values()] == [2, 1, len(keeps) - 3, 0]
    for page in written(source, tmp_path):
        section = page.text.partition("Where the gain came from")[2].partition("Recipes are")[0]
        shown = sum(map(float, re.findall(r"-?0\.\d{4}", section)))
        assert (
            f"{figure(shown)} better"
            == f"{figure(gain_summary.overall_gain(state).amount)} better"
            in page.text
        )
    assert f"Gain from    recipes {figure(parts['recipes'].amount)}, the tuner " in status_text(source)
    assert status_json(source)["gain_parts"][0] == parts["recipes"]._asdict()
    assert (history_text(state).count("  recipe: "), history_text(state).count("  tuner: ")) == (2, 1)


def test_a_retry_is_its_first_authors_and_a_keep_taken_out_is_nobodys():
    source, keeps = night()
    keeps[0].status = "reverted"
    keeps[2].author, keeps[2].targets = "user", (keeps[0].id,)
    keeps[3].author = "user"
    counts = {part.source: part.keeps for part in gain_summary.gain_parts(source.state)}
    assert counts == {"recipes": 2, "you": 1, "the agent": len(keeps) - 4, "not attributed": 0}


def test_an_agent_that_found_nothing_is_said_to():
    source, keeps = night()
    for keep in keeps:
        keep.author = "recipe"
    assert "the agent 0.0000" in gain_summary.describe_gain_parts(source.state)


def test_without_a_kept_recipe_there_are_no_parts(tmp_path):
    source = invented(60)
    assert "Gain from" not in status_text(source)
    assert all("Where the gain" not in page.text for page in written(source, tmp_path))
