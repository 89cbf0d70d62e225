"""Dry runs of the real trainer, in the sandbox."""

import pytest

from autoresearch_tui.agents import dry_run_report
from autoresearch_tui.campaign.values import RunSpec
from autoresearch_tui.runner.base import Job

pytestmark = pytest.mark.slow

SCRIPT = """\
import torch
import torch.nn.functional as F
from harness.conditions import conditions
from harness.run import Run

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(conditions().vocab_size, 8)
        self.head = torch.nn.Linear(8, conditions().vocab_size)
        self.unused = torch.nn.Parameter(torch.ones(3))
        self.dead = torch.nn.Parameter(torch.ones(1))

    def forward(self, tokens):
        return self.head(self.table(tokens) + 0 * self.dead)

def build_model():
    return Model()

def main():
    model = build_model()
    run = Run(model)
    while run.progress < 1:
        inputs, targets = run.batch(2)
        loss = F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
        loss.backward()
        with torch.no_grad():
            for p in model.parameters():
                if p.grad is not None:
                    p.mul_(0.999).sub_(p.grad)
        model.zero_grad()
        run.end_step(loss)
"""


def dry_run(rig, script, budget=0.5):
    code = rig.export()
    (code / rig.settings.file).write_text(script)
    spec, reference = RunSpec(0, seed=42, budget=budget), rig.conditions.reference_seconds
    job = Job(spec, code, rig.scratch(), baseline=rig.baseline, reference=reference)
    return rig.runner.dry_run(job, rig.cancel)


def test_our_trainer_is_timed_and_profiled_and_runs_as_before_afterwards(ours):
    found = dry_run(ours, ours.script, budget=4)
    assert found.step_seconds == pytest.approx(4 / found.steps, rel=0.5)  # however fast the machine is
    assert found.memory_mb == pytest.approx(1024 * ours.baseline.memory_gb, rel=0.2)
    assert (found.parameters, found.unmoved, found.without_gradient) == (ours.baseline.parameters, [], [])
    assert "aten::mm" in dry_run_report.success(found, found, 0)
    assert ours.run(ours.script, baseline=ours.baseline).score


def test_parameters_that_do_not_learn_are_named(ours):
    report = dry_run_report.success(dry_run(ours, SCRIPT), None, 0)
    assert "did not move: unused." in report
    assert "got no gradient: unused, dead." in report


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "        model.zero_grad()",
            "        assert run.progress < 0.5, 'late'",
            ["AssertionError: late", 'File "trainer/train.py", line 31, in main'],
        ),
        ("self.table(tokens)", "self.table(tokens.roll(-1, 1))", ["not causal"]),
        ("    run = Run", "    model.more = torch.nn.Linear(1, 1)\n    run = Run", ["differ in more"]),
    ],
)
def test_what_would_fail_a_run_fails_a_dry_run(ours, old, new, said):
    report = dry_run_report.failure(dry_run(ours, SCRIPT.replace(old, new)))
    assert all(words in report for words in said), report


def test_the_validation_text_is_out_of_reach(ours):
    if not ours.conditions.files_protected:
        pytest.skip("no sandbox works here")
    folder = ours.runner.trainer.prepared.validation_paths[0]
    script = f"import glob\nassert glob.glob({folder!r} + '/*'), 'nothing there'\n{SCRIPT}"
    assert "nothing there" in dry_run(ours, script).detail
