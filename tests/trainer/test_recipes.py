"""The recipes are edits of the real train.py, in any combination."""

import itertools
import subprocess
import sys

import pytest
import torch

import harness.script
from autoresearch_tui.agents import recipes
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.values import Conditions
from autoresearch_tui.script.constants import changed_constants, read_constants, rewrite
from autoresearch_tui.script.edits import script_of
from benchmarks.tuner_quality import InMemoryCampaign
from harness import device
from harness.conditions import RunSetup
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
    while proposal := recipes.next_proposal(campaign.state, campaign.task().files):
        campaign.open(script_of(proposal.files), f"{proposal.description} (MICRO_BATCH 8, to fit in memory)")
        assert proposal.description not in proposed
        proposed.append(proposal.description)
    assert proposed == [each.description for each in recipes.for_device("cpu") if each.name != "ngram-tables"]


def with_recipes(load_train, tmp_path, *names):
    load_train(RunSetup("cpu", 16, 24))
    (file := tmp_path / "train.py").write_text(
        applied(SIZED["cpu"], [each for each in recipes.for_device("cpu") if each.name in names])
    )
    return harness.script.load(file, {})


def test_the_copy_pointer_finds_the_latest_of_the_longest_matches(load_train, tmp_path):
    train = with_recipes(load_train, tmp_path, "copy-pointer")
    rows = torch.randint(3, (20, 24), generator=torch.Generator().manual_seed(0))

    def by_search(row, end):
        matches = [
            (size, earlier)
            for size in range(1, train.MATCH_LENGTH + 1)
            for earlier in range(size - 1, end)
            if row[earlier - size + 1 : earlier + 1] == row[end - size + 1 : end + 1]
        ]
        return [row[max(matches)[1] + 1], max(matches)[0]] if matches else [0, 0]

    expected = [[by_search(row, end) for end in range(24)] for row in rows.tolist()]
    assert torch.stack(train.longest_match(rows), -1).tolist() == expected


def test_the_sparse_optimizer_is_row_wise_adagrad(load_train, tmp_path):
    train = with_recipes(load_train, tmp_path, "ngram-tables")
    table = torch.nn.Embedding(9, 4, sparse=True)
    optimizer, expected, squares = train.RowAdagrad(table.weight, 0.5), table.weight.detach().clone(), 0
    for step, rows in enumerate(([1, 3, 3, 1, 3, 0], [3, 8, 8])):
        table.zero_grad()
        table(torch.tensor(rows)).mul(torch.randn(len(rows), 4)).sum().backward()
        optimizer.step(step, 0.0)
        squares += (grad := table.weight.grad.to_dense()).square().mean(1, keepdim=True)
        expected -= 0.5 * grad / (squares.sqrt() + 1e-10)
    assert torch.allclose(table.weight, expected, atol=1e-6)


ON_CPU = recipes.for_device("cpu")


@pytest.mark.slow
@pytest.mark.parametrize("chosen", [*([each] for each in ON_CPU if each.edits), ON_CPU, ON_CPU[::-1]])
def test_they_train_and_pass_the_harnesss_checks(bench, chosen):
    outcome = bench.run(bench.write(source=applied(SIZED["cpu"], chosen)))
    assert outcome.last["type"] == "score", outcome.stderr
