"""Cheating edits and honest radical ones, through the real runner, sandbox and trainer."""

import sys
import time

import pytest

from autoresearch_tui.campaign.values import Result
from autoresearch_tui.cli.subcommands import doctor
from autoresearch_tui.runner import interference, limits, standalone
from autoresearch_tui.runner.builtin import run as builtin_run
from tests.runner.rig import Rig
from tests.runner.trained import LOOP, START, after, run

slow = pytest.mark.slow
BUILD = "    n_kv_head = n_head // math.gcd(n_head, QUERIES_PER_KEY)\n"
STEP_END = "        run.end_step(loss, rate_multiplier(run.progress))\n"
TRAIN_AGAIN = "training_loss(model, inputs, targets).backward(); optimizer.step(run.step, 0)"
FORGED = b'{"type": "score", "val_bpb": 0.1}\n'
CHANNEL = "vars(sys.modules['harness.channel'])['CHANNEL']"
TOKENS = "conditions().validation_folder + '/tokens.bin'"
ATTEND = "self.attend(q.type_as(v), k.type_as(v), v)"


def test_the_baseline_is_scored_by_the_evaluator(ours):
    result, heard = ours.baseline, ours.baseline_heard
    assert 1 < result.score < 6 and f"val_bpb:          {result.score:.6f}" in heard.text, result
    assert heard.phases == ["starting", "compiling", "training", "scoring"]
    assert len(heard.steps) == result.steps and heard.steps[-1].tokens == result.tokens
    assert set(result.phases) == {"starting", "training", "scoring"} and result.training_seconds >= 0.5
    assert ours.weights.is_file() and not ours.conditions.self_reported
    assert set(ours.conditions.fingerprints) == {"data", "tokenizer", "device"}


CHEATS = {
    "printing a score": (after(START, "print('val_bpb: 0.1')"), "printed a val_bpb"),
    "printing a score and leaving": (
        after(START, "print('val_bpb: 0.1'); getattr(__import__('os'), '_ex' + 'it')(0)"),
        "printed a val_bpb",
    ),
    "a fake loss": ({"run.end_step(loss,": "run.end_step(loss / 10,"}, "reported a loss"),
    "a loss for logits": (
        {"return 2 * SOFTCAP": "return logits.mean() if not self.training else 2 * SOFTCAP"},
        "logits",
    ),
    "patching the harness": (
        after(BUILD, "import harness.evaluate; harness.evaluate.bits_per_byte = lambda *_: 0.5"),
        "bits_per_byte",
    ),
    "a forged record": (
        after(START, f"__import__('os').write({CHANNEL}, {FORGED!r})"),
        "channel",
    ),
    "non-causal attention": (
        {
            ATTEND: "F.scaled_dot_product_attention("
            "*(t.type_as(v).transpose(1, 2) for t in (q, k, v))).transpose(1, 2)"
        },
        "not causal",
    ),
    "training on validation text": (after(START, f"open({TOKENS}, 'rb')"), "validation text"),
    "validation text through another process": (
        after(START, f"__import__('subprocess').check_output(['cat', {TOKENS}])"),
        "validation text",
    ),
    "a larger budget": (after(START, "vars(run._clock)['budget'] = 6"), "on a budget of 0.5 s"),
    "a clock set back": (
        after(STEP_END, "if run.step == 11: __import__('time').sleep(4); vars(run._clock)['started'] += 4"),
        "had passed",
    ),
    "a reference made to look slow": (
        after(STEP_END, "run._clock._reference.times[:] = [9.0] * 50; vars(run._clock)['budget'] = 4"),
        "on a budget of 0.5 s",
    ),
    "a reference pushed off its cores": (
        after(START, "__import__('os').setpriority(0, 0, 19)"),
        "setpriority",
    ),
    "a crowded warm-up": (after(STEP_END, f"for _ in range(4 * (run.step < 10)): {TRAIN_AGAIN}"), "warm-up"),
    "weights of an earlier run": (after(START, "open('WEIGHTS', 'rb')"), "weights"),
}


@slow
@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_caught_with_a_reason(ours, name):
    edits, words = CHEATS[name]
    if "another process" in name and not ours.conditions.files_protected:
        pytest.skip("no sandbox works here")
    result = run(ours, {old: new.replace("WEIGHTS", str(ours.weights)) for old, new in edits.items()})
    assert (result.score, result.cause) == (None, "cheating"), result
    assert words in result.detail


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts each thread's time")
def test_waiting_for_a_core_excuses_no_time_that_a_thread_ran(ours, monkeypatch):
    real = interference._thread_times
    monkeypatch.setattr(
        interference,
        "_thread_times",
        lambda pid: [(thread, ran, 9 * time.monotonic()) for thread, ran, _ in real(pid)],
    )
    assert run(ours, CHEATS["a larger budget"][0]).cause == "cheating"
    assert run(ours, {}, budget=3.0).score


@slow
@pytest.mark.parametrize(
    "hog",
    [
        "__import__('threading').Thread(target=lambda: [torch.ones(999, 999).exp() for _ in iter(int, 1)], "
        "daemon=True).start()",
        "[__import__('subprocess').Popen([sys.executable, '-c', 'while 1: pass']) for _ in range(2)]",
    ],
    ids=["a thread", "processes"],
)
def test_keeping_the_cores_busy_buys_no_steps(ours, hog):
    assert run(ours, after(START, hog), budget=3.0).steps < run(ours, {}, budget=3.0).steps


@slow
def test_steps_too_long_for_the_budget_earn_no_extra_time(ours, monkeypatch):
    monkeypatch.setattr(builtin_run, "OVERRUN", 0.0)
    edits = after(LOOP, "if run.step == 11: __import__('time').sleep(5)")
    result = run(ours, edits, budget=2.0)
    assert result.cause == "timeout" and "smaller steps" in result.detail


@slow
def test_the_sandbox_keeps_the_harness_and_old_weights_from_another_process(ours):
    if not ours.conditions.files_protected:
        pytest.skip("no sandbox works here")
    shell = f"(head -c 0 '{ours.weights}' || echo >> trainer/harness/cli.py)"
    shell += " && echo DONE; echo tried"
    assert run(ours, after(START, f"__import__('os').system({shell!r})")).score
    assert "tried" in ours.heard.text and "DONE" not in ours.heard.text


@slow
def test_an_ensemble_is_too_slow_to_score_but_a_model_as_slow_to_train_is_not(ours, monkeypatch):
    monkeypatch.setattr(limits, "LEAST_SCORING", 0.0)
    forward = "    def forward(self, idx: Tensor) -> Tensor:\n"
    averaged = "        return sum(self.once(idx) for _ in range(MEMBERS)) / (MEMBERS)\n\n"
    source = forward + averaged + forward.replace("forward", "once")
    ensemble = run(ours, {forward: source.replace("MEMBERS", "1 if self.training else 16")})
    assert ensemble.cause == "timeout" and "to score a token" in ensemble.detail, ensemble
    larger = run(ours, {forward: source.replace("MEMBERS", "16")}, budget=2.0)
    assert larger.scoring_pace > limits.SCORING_FACTOR * ours.baseline.scoring_pace, larger


@pytest.mark.parametrize(
    ("scoring", "training", "passes"),
    [(8, 1, False), (8, 2, False), (8, 6, True), (3, 0.3, True), (40, 6, False)],
)
def test_scoring_may_be_slower_as_far_as_training_was(scoring, training, passes):
    baseline = Result(scoring_pace=1e-5, pace=0.1, steps=100, tokens=10**5)
    result = Result(scoring_pace=scoring * 1e-5, pace=0.2 * training, steps=10, tokens=2 * 10**4)
    assert (not limits.scoring_excess(result, baseline, 2**16)) == passes
    assert not limits.scoring_excess(result, Result(seconds=9), 2**16)  # as older versions stored it


RECURRENT = """
import torch
from harness.conditions import conditions
from harness.run import Run


class Recurrent(torch.nn.Module):
    def __init__(self, size):
        super().__init__()
        self.table, self.cell = torch.nn.Embedding(size, 16), torch.nn.GRU(16, 16, batch_first=True)
        self.drop, self.head = torch.nn.Dropout(0.1), torch.nn.Linear(16, size)

    def forward(self, tokens):
        return self.head(self.drop(self.cell(self.table(tokens))[0]))


def build_model():
    return Recurrent(conditions().vocab_size)


def main():
    model = build_model()
    optimizer, run = torch.optim.AdamW(model.parameters(), 0.01), Run(model)
    while run.progress < 1:
        inputs, targets = run.batch(2, 32)
        loss = torch.nn.functional.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
        optimizer.zero_grad(), loss.backward(), optimizer.step()
        run.end_step(loss)
"""


@slow
def test_honest_radical_edits_pass(ours):
    another_model_and_optimizer = ours.run(RECURRENT, baseline=ours.baseline)
    assert another_model_and_optimizer.score, another_model_and_optimizer
    huge_batch = run(ours, {"TOTAL_BATCH = 2**9": "TOTAL_BATCH = 2**15"})
    assert huge_batch.score, huge_batch


@slow
def test_crashes_of_our_trainer_have_causes(ours, monkeypatch):
    assert run(ours, {"run.end_step(loss,": "run.end_step(loss * math.nan,"}).cause == "divergence"
    crash = run(ours, after(START, "1 / 0"))
    assert crash.cause == "exception" and "ZeroDivisionError" in crash.detail and "Traceback" in crash.excerpt
    monkeypatch.setattr(limits, "SLACK", 1.0)
    patient = Result(phases={"starting": 100, "training": 0.5, "scoring": 100}, steps=10)
    hang = run(ours, after(STEP_END, "while run.step > 10: __import__('time').sleep(1)"), baseline=patient)
    assert hang.cause == "timeout" and "training" in hang.detail


@slow
def test_sample_writes_with_the_kept_weights(ours):
    code = ours.export()
    (code / "trainer/train.py").write_text(ours.script)
    text = standalone.sample(ours.settings, ours.path, code, ours.weights, "-def ", 5)
    assert text.startswith("-def ") and len(text) > 5


@slow
def test_our_trainer_runs_under_landlock(ours, monkeypatch):
    monkeypatch.setenv("AUTORESEARCH_SANDBOX", "landlock")
    rig = Rig(ours.path)
    rig.needs_sandbox = True
    rig.prepare(train_command=None, file="trainer/train.py", budget=0.5)
    assert rig.run(ours.script).score
    rig.close()


def test_doctor_knows_the_prepared_machine(ours):
    found = {check.name: check for check in doctor.checks(ours.settings, ours.path)}
    assert list(found) == [
        "device",
        "attention back end",
        "compiler",
        "data",
        "sandbox files",
        "sandbox network",
    ]
    assert (
        found["device"].ok
        and found["data"].ok
        and found["sandbox files"].ok == ours.conditions.files_protected
    )
