"""Taking one edit out of code that later edits have changed."""

from functools import reduce

import pytest

from autoresearch_tui.agents import recipes
from autoresearch_tui.script.constants import rewrite
from autoresearch_tui.supervisor.commands.ablation import without_edit
from tests.support import REPOSITORY


def without(now, before, after):
    rest = without_edit(*({"train.py": script} for script in (now, before, after)))
    return rest and rest["train.py"]


def test_a_constant_that_was_set_again_stays():
    assert without("A = 3\nB = 2\n", "A = 1\nB = 1\n", "A = 2\nB = 2\n") == "A = 3\nB = 1\n"
    assert without("A = 3\n", "A = 1\n", "A = 2\n") == "A = 3\n"


def test_code_that_was_rewritten_or_is_used_cannot_go():
    assert without("x = h(1)\n", "x = f(1)\n", "x = g(1)\n") is None
    assert without("y = 2\n\nx = y\n", "\nx = 1\n", "y = 2\n\nx = 1\n") is None


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_recipe_comes_out_of_the_others_even_once_it_is_tuned(device):
    def with_recipes(chosen):
        return reduce(lambda script, recipe: recipe.apply(script) or script, chosen, trainer)

    trainer, library = (REPOSITORY / "trainer/train.py").read_text(), recipes.for_device(device)
    tuned = {"NGRAM_LR": "2.5", "CONV_TAPS": "4", "MATCH_LENGTH": "6", "POINTER_SIZE": "32"}
    best = rewrite(with_recipes(library), tuned)
    for place in range(len(library)):
        rest = without(best, with_recipes(library[:place]), with_recipes(library[: place + 1]))
        assert rest == rewrite(with_recipes(library[:place] + library[place + 1 :]), tuned)
