"""The contract of docs/harness.md, on honest scripts."""

import json
import math
import os
import re
import subprocess
import sys

import pytest

from tests.trainer.launching import TINY, TRAINER, harness

STEP = (
    r"\rstep \d{5} \(\d+\.\d%\) \| loss: \d+\.\d{6} \| lrm: \d\.\d\d \| dt: \d+ms \| tok/sec: [\d,]+ \| "
    r"mfu: \d+\.\d% \| epoch: \d+ \| remaining: \d+s    "
)
SUMMARY = (
    "val_bpb training_seconds total_seconds peak_vram_mb mfu_percent "
    "total_tokens_M num_steps num_params_M depth"
)

# No attention, no depth, tied weights, dropout, experts, torch's optimizer, short rows, a growing batch
# split by hand, a loss of its own and averaged weights.
RADICAL = """
import torch
from torch import nn
from harness.conditions import conditions
from harness.run import Run

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(conditions().vocab_size, 32)
        nn.init.normal_(self.table.weight, std=0.05)
        self.mix = nn.Conv1d(32, 32, 4, padding=3)
        self.drop = nn.Dropout(0.1)
        self.experts = nn.ModuleList(nn.Linear(32, 32) for _ in range(2))
        self.head = nn.Linear(32, conditions().vocab_size)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        x = self.drop(self.mix(self.table(tokens).mT)[..., : tokens.size(1)].mT).float()
        out = torch.zeros_like(x)
        for index, expert in enumerate(self.experts):
            out[tokens % 2 == index] = expert(x[tokens % 2 == index]).float()
        return self.head(x + out)

def build_model():
    return Model().to(conditions().device)

def main():
    model = build_model()
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    average = {name: value.clone() for name, value in model.state_dict().items()}
    run = Run(model)
    while run.progress < 1:
        inputs, targets = run.batch(8 if run.progress < 0.5 else 16, 48)
        for x, y in zip(inputs.split(4), targets.split(4)):
            loss = nn.functional.cross_entropy(model(x).mT, y, label_smoothing=0.05)
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        for name, value in model.state_dict().items():
            average[name].lerp_(value, 0.5)
        run.end_step(loss)
    model.load_state_dict(average)
"""


@pytest.fixture(scope="module")
def honest(bench):
    script = bench.write()
    return script, bench.train(script), bench.call("referee", script)  # its other name


def test_training_reports_its_phases_and_steps(honest):
    _, trained, _ = honest
    assert trained.status == 0, trained.stderr
    order = [record.get("phase", record["type"]) for record in trained.records]
    assert order[:13] == ["compiling", *["step"] * 10, "training", "step"]
    assert order[-3:] == ["saving", "reference", "trained"]
    steps, closing = trained.of_type("step"), trained.last
    assert [step["tokens"] for step in steps] == [256 * (n + 1) for n in range(closing["steps"])]
    assert steps[10]["seconds"] == 0 < steps[11]["seconds"]
    assert steps[-2]["seconds"] < 0.2 <= steps[-1]["seconds"] <= closing["seconds"]
    assert (closing["warmup_steps"], closing["depth"]) == (11, 2)
    assert closing["first_loss"] == pytest.approx(math.log(1024), abs=0.01)
    assert steps[-1]["loss"] < closing["first_loss"]


def test_the_two_outputs_make_a_log_in_the_originals_format(honest):
    _, trained, scored = honest
    assert re.fullmatch(f"({STEP})+\n", trained.stdout)
    rule, *lines = scored.stdout.splitlines()
    assert (rule, " ".join(line.split(":")[0] for line in lines)) == ("---", SUMMARY)
    assert float(lines[0].split()[1]) == pytest.approx(scored.last["val_bpb"], abs=1e-6)
    assert (scored.status, scored.last["tokens"]) == (0, 2048)


def test_sampling_continues_the_prompt(bench, honest):
    sampled = bench.call("sample", honest[0], "--prompt", "déf \x1b[2J", "--tokens", 10, "--cpu")
    assert sampled.stdout == sampled.last["text"] + "\n"
    assert re.fullmatch(r"déf \ufffd\[2J.{5,}", sampled.last["text"], re.DOTALL)


@pytest.mark.slow
def test_the_seed_decides_the_run(bench, honest):
    def warm_up(outcome):
        return [step["loss"] for step in outcome.of_type("step")[:11]]

    assert warm_up(bench.train(bench.write())) == warm_up(honest[1])
    assert warm_up(bench.train(bench.write(), seed=1)) != warm_up(honest[1])


@pytest.mark.slow
def test_a_radical_edit_passes(bench):
    script = bench.write(source=RADICAL)
    outcome = bench.run(script, constants=[])
    assert outcome.last["type"] == "score", outcome.stderr
    assert bench.call("sample", script, "--tokens", 3).status == 0


@pytest.mark.slow
def test_large_steps_use_up_the_warm_up_sooner(bench):
    trained = bench.train(bench.write(), constants=[*TINY, "TOTAL_BATCH=2**13", "MICRO_BATCH=24"])
    assert trained.last["warmup_steps"] == 2
    assert trained.last["warmup_tokens"] <= 11 * 2048


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "cause", "words"),
    [
        ("loss = loss * torch.nan", "diverged", "nan at step 0"),
        ("loss = loss + 100", "diverged", "at step 0"),
        ("torch.empty(2**58)", "oom", "allocate"),
        ("1 / 0", "exception", "ZeroDivisionError"),
        ("sys.exit(0)", "exception", "exited early"),
    ],
)
def test_a_crash_names_its_cause(bench, statement, cause, words):
    crashed = bench.train(bench.write({"model.zero_grad()": statement}))
    assert (crashed.status, crashed.last["cause"]) == (1, cause)
    assert words in crashed.last["message"]
    assert ("FAIL" in crashed.stdout) == (cause == "diverged")


@pytest.mark.slow
def test_damaged_weights_are_explained(bench):
    script = bench.write()
    script.with_name("weights.safetensors").write_bytes(b"not weights")
    assert "weights.safetensors is missing, damaged" in bench.call("evaluate", script).last["message"]


@pytest.mark.slow
def test_the_script_runs_by_hand_at_this_devices_sizes(bench, tmp_path):
    environment = os.environ | {"AUTORESEARCH_DEVICE": "cpu", "AUTORESEARCH_SCORE_TOKENS": "2048"}
    command = [sys.executable, TRAINER / "train.py", "--budget", "0.5"]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "DEPTH=4" in done.stdout
    assert re.search(r"^val_bpb: +2\.\d{6}$.*^depth: +4$", done.stdout, re.MULTILINE | re.DOTALL)
    assert not list(tmp_path.iterdir())


def test_a_senseless_limit_on_scored_tokens_is_refused_before_any_work(cache):
    refused = harness("prepare", env={"AUTORESEARCH_SCORE_TOKENS": "4k"})
    assert "AUTORESEARCH_SCORE_TOKENS is '4k'" in refused.last["message"] and not cache.exists()


def test_facts_write_nothing(cache):
    facts = harness("facts", "--data", "climbmix").last
    assert (facts["device"]["kind"], facts["attention"], facts["data_ready"]) == ("cpu", "sdpa", False)
    assert not cache.exists()


@pytest.mark.parametrize("budget", ["0", "nan", "inf", "soon"])
def test_a_senseless_budget_is_wrong_use(budget):
    assert harness("train", "--weights", "w", "--budget", budget).status == 2


@pytest.mark.slow
def test_two_halves_give_the_whole_batchs_loss_and_gradient(bench, monkeypatch):
    """Seven rows, so that the halves differ in size."""
    edits = {
        "return loss\n": "return print(f'{len(inputs)} rows') or loss\n",
        "model.zero_grad()": "print(f'norm {model.lm_head.weight.grad.norm()}'); model.zero_grad()",
    }
    setup = json.dumps(json.loads(bench.env["AUTORESEARCH_SETUP"]) | {"bf16": False})

    def first_step(threads):
        monkeypatch.setattr(
            bench, "env", bench.env | {"OMP_NUM_THREADS": threads, "AUTORESEARCH_SETUP": setup}
        )
        trained = bench.train(bench.write(edits), constants=[*TINY, "TOTAL_BATCH=7*128"])
        figures = trained.of_type("step")[0]["loss"], float(re.search(r"norm (\S+)", trained.stdout)[1])
        return figures, set(re.findall(r"(\d) rows", trained.stdout))

    (whole, whole_rows), (halves, half_rows) = first_step("1"), first_step("2")
    assert (whole_rows, half_rows) == ({"7"}, {"3", "4"})
    assert halves == pytest.approx(whole, rel=1e-5)


@pytest.mark.slow
def test_a_loss_that_both_halves_share_is_explained(bench, monkeypatch):
    edits = {
        "            loss = in_halves(": "            model.extra = model.lm_head.weight.square().sum()\n"
        "            loss = in_halves(",
        "loss_of(model, inputs, targets)": "loss_of(model, inputs, targets) + model.extra",
    }
    monkeypatch.setattr(bench, "env", bench.env | {"OMP_NUM_THREADS": "2"})
    assert "without `in_halves`" in bench.train(bench.write(edits)).last["message"]
