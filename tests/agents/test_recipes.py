"""The recipes are edits of the real train.py, in any combination."""

import itertools
import subprocess
import sys

import pytest

from autoresearch_tui.agents import recipes
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.values import Conditions
from autoresearch_tui.script.constants import changed_constants, read_constants, rewrite
from benchmarks.tuner_quality import InMemoryCampaign
from harness import device
from harness.protocol import Device
from tests.trainer.launching import SCRIPT

TEMPLATE = SCRIPT.read_text()
SIZED = {
    "cpu": rewrite(TEMPLATE, device.CPU.constants),
    "mps": rewrite(TEMPLATE, device.sizes_for(Device("mps", "Apple GPU", 1, 16_000), 4).constants),
    "cuda": TEMPLATE,
}


def applied(script, chosen):
    for recipe in chosen:
        script = recipe.apply(script)
        assert script, recipe.name
    return script


@pytest.mark.parametrize("kind", SIZED)
def test_any_two_apply_in_either_order_and_none_applies_twice(kind):
    for first, second in itertools.permutations(recipes.for_device(kind), 2):
        script = applied(SIZED[kind], [first, second])
        compile(script, "train.py", "exec")
        assert first.apply(script) is None and second.apply(script) is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_all_together_are_as_clean_as_the_template(kind, tmp_path):
    file = tmp_path / "train.py"
    file.write_text(applied(SIZED[kind], recipes.for_device(kind)))
    for tool in (["ruff", "check", "--config=pyproject.toml"], ["mypy"]):
        checked = subprocess.run(
            [sys.executable, "-m", *tool, file], cwd=SCRIPT.parents[1], capture_output=True, text=True
        )
        assert checked.returncode == 0, checked.stdout


def test_a_recipe_stays_in_after_its_constants_are_tuned():
    tables = recipes.for_device("cpu")[0]
    tuned = rewrite(tables.apply(SIZED["cpu"]), {"NGRAM_LR": "0.5"})
    assert "NGRAM_LR" in read_constants(tuned) and tables.apply(tuned) is None


def test_the_users_own_values_stay():
    [settings] = [each for each in recipes.for_device("cuda") if each.name == "published-settings"]
    own = rewrite(TEMPLATE, {"HEAD_LR": "0.002"})
    assert changed_constants(own, settings.apply(own)).keys() == settings.constants.keys() - {"HEAD_LR"}


def test_they_are_proposed_once_each_by_expected_gain_and_skipped_where_they_do_not_apply(tmp_path):
    script = SIZED["cpu"].replace("class Muon:", "class Muon():")  # where the n-gram optimizer would go
    campaign = InMemoryCampaign(script, tmp_path)
    campaign.decide(0, "kept")
    campaign.add(e.Prepared(Conditions(budget=20.0, device_kind="cpu")))
    proposed = []
    while proposal := recipes.next_proposal(campaign.state, script):
        campaign.open(proposal.script, f"{proposal.description} (MICRO_BATCH 8, to fit in memory)")
        assert proposal.description not in proposed
        proposed.append(proposal.description)
    assert proposed == [each.description for each in recipes.for_device("cpu") if each.name != "ngram-tables"]
