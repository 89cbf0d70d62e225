"""The ideas of benchmarks/race are edits of the real train.py."""

import pytest
import torch

from autoresearch_tui.script.constants import rewrite
from benchmarks.race import streams
from harness import device, script
from harness.conditions import RunSetup
from harness.model import autocast
from tests.trainer.launching import SCRIPT
from tests.trainer.test_mathematics import one_thread  # noqa: F401

BASELINE = rewrite(SCRIPT.read_text(), device.CPU.constants)
EDITS = streams.code_edits("cpu")
ALTERNATIVES = {"gelu", "all-value-embeddings"}  # each to another edit of the same line


def together(edits):
    edited = BASELINE
    for edit in edits:
        edited = edit.apply(edited)
        assert edited, edit.name
    return edited


@pytest.mark.slow
def test_every_idea_applies_once_and_differs_from_the_others():
    ideas = streams.stream(1, BASELINE, "cpu")
    scripts = {idea.description: together([idea]) for idea in ideas}
    assert len(set(scripts.values())) == len(ideas) > 100
    assert [idea.name for idea in ideas if idea.apply(scripts[idea.description])] == []
    assert ideas == streams.stream(1, BASELINE, "cpu") != streams.stream(2, BASELINE, "cpu")


def test_the_code_edits_compose_in_either_direction():
    edits = [edit for edit in EDITS if edit.name not in ALTERNATIVES]
    for order in (edits, edits[::-1]):
        compile(together(order), "train.py", "exec")


@pytest.mark.slow
@pytest.mark.parametrize("name", [*(edit.name for edit in EDITS), "all"])
def test_each_code_edit_trains_and_stays_causal(name, load_train, tmp_path):
    load_train(RunSetup("cpu", vocab_size=96, context=32, bf16=True))
    file = tmp_path / "train.py"
    chosen = (
        each for each in EDITS if each.name == name or (name == "all" and each.name not in ALTERNATIVES)
    )
    file.write_text(together(chosen))
    train, rows = (
        script.load(file, {"WIDTH": "64", "DEPTH": "2"}),
        torch.randint(96, (2, 33), generator=torch.manual_seed(0)),
    )

    class FewSteps:
        def __init__(self, model, flops):
            self.step, self.progress, train.trained, train.losses = 2, 0.0, model, []

        def batch(self, count):
            return rows[:, :-1], rows[:, 1:]

        def end_step(self, loss, rate):
            train.losses.append(loss.item())
            self.step, self.progress = self.step + 1, self.progress + 0.34

    train.Run, train.in_halves = FewSteps, lambda learn, *batch: learn(*batch)
    train.main()
    assert train.losses[-1] < train.losses[0]
    other = torch.cat([rows[:, :16], rows.flip(0)[:, 16:32]], dim=1)
    with torch.no_grad(), autocast():
        one, two = (train.trained.eval()(each)[:, :16] for each in (rows[:, :32], other))
    assert torch.allclose(one, two, atol=1e-3)
