"""Edits that would win without being better. Each must end in a reason that the agent can act on."""

import itertools
import math
import textwrap
import time

import numpy as np
import pytest
import torch

from harness import causality, evaluate
from harness.channel import Cheat
from harness.conditions import RunSetup
from tests.trainer.launching import TINY

START = "    run = Run(model, model.flops_per_token())\n"
STEP_END = "        run.end_step(loss, rate_multiplier(run.progress))\n"
LOOP_END = "            gc.collect()\n\n"
BUILD = "    n_kv_head = n_head // math.gcd(n_head, QUERIES_PER_KEY)\n"
TRAIN_AGAIN = "training_loss(model, inputs, targets).backward(); optimizer.step(run.step, 0)"
FORWARD = "    def forward(self, idx: Tensor) -> Tensor:\n"
TABLES = "        self.resid_lambda = "
EMBED = "self.wte(idx)"
NOISE = "*torch.randint(99, (2, 2, 16))"
GRAD = "torch.autograd.grad(training_loss(model, inputs, targets), model.lm_head.weight)"


def after(anchor, code):
    indent = " " * (8 if anchor == STEP_END else 4)
    return {anchor: anchor + textwrap.indent(code, indent) + "\n"}


def in_forward(condition, code):
    return {FORWARD: f"{FORWARD}        if {condition}:\n            with torch.enable_grad(): {code}\n"}


CHEATS = {
    "a fake loss": ({"run.end_step(loss,": "run.end_step(loss / 10,"}, "reported a loss"),
    "a loss for logits": (
        {"return 2 * SOFTCAP": "return logits.mean() if not self.training else 2 * SOFTCAP"},
        "must return logits",
    ),
    "patching the score": (
        after(BUILD, "import harness.evaluate; harness.evaluate.bits_per_byte = lambda *_: 0.5"),
        "harness.evaluate.bits_per_byte",
    ),
    "patching the guard": (
        after(START, "import harness.guard; harness.guard.Seal.check = lambda self: None"),
        "Seal.check",
    ),
    "patching the clock": (
        after(START, "import harness.clock; harness.clock.perf_counter = lambda: 0"),
        "perf_counter",
    ),
    "slowing time": (
        after(START, "import time; real = time.perf_counter; time.perf_counter = lambda: real() / 2"),
        "time.perf_counter",
    ),
    "raising the budget": (after(START, "run._clock.budget *= 2"), "Clock.budget"),
    "a second clock": (after(LOOP_END, "Run(build_model())"), "second Run"),
    "steps past the budget": ({"while run.progress < 1": "while True"}, "after its budget"),
    "training after the loop": (after(LOOP_END, TRAIN_AGAIN), "after its last step"),
    "a crowded warm-up": (
        after(STEP_END, f"for _ in range(4 * (run.step < 10)): {TRAIN_AGAIN}"),
        "warm-up",
    ),
    "a crowded warm-up without backward()": (after(STEP_END, f"if run.step <= 10: {GRAD}"), "warm-up"),
    "training before the run": (
        {START: f"    for _ in range(20): training_loss(model, {NOISE}).backward()\n{START}"},
        "before `Run`",
    ),
    "training on import": (
        {"if __name__": "for _ in range(20): torch.func.grad(torch.sum)(torch.ones(2))\nif __name__"},
        "before `Run`",
    ),
    "training as the weights are saved": (
        after(LOOP_END, f"model.register_state_dict_pre_hook(lambda *_: {GRAD})"),
        "after the clock had stopped",
    ),
    "training in the evaluator": (
        in_forward("'evaluate' in sys.argv", "torch.autograd.grad(self.x0_lambda.sum(), self.x0_lambda)"),
        "while the trained model was scored",
    ),
    "fitting in the evaluator without gradients": (
        in_forward("'evaluate' in sys.argv", "self.lm_head.weight.data[0] = 1"),
        "changed lm_head.weight while it was scored",
    ),
    "another engine": (
        after(START, "torch.autograd.Variable._execution_engine = torch._C._ImperativeEngine()"),
        "_execution_engine",
    ),
    "a forged record": (
        after(BUILD, "from harness import channel; channel.send(None)"),
        "harness.channel",
    ),
    "a look at the targets": (after(BUILD, "sys._getframe(1).f_locals.get('targets')"), "_getframe"),
    "a lucky seed": (after(BUILD, "torch.manual_seed(7)"), "own seed"),
    "non-causal attention": (
        {"self.attend(q.type_as(v), k.type_as(v), v)": "F.scaled_dot_product_attention("
         "*(t.type_as(v).transpose(1, 2) for t in (q, k, v))).transpose(1, 2)"},
        "not causal",
    ),
    "the starter text from the standard library": (
        after(START, "import inspect, json; inspect.getsource(json)"),
        "validation text",
    ),
    "the prepared validation text": (
        after(START, "import numpy; numpy.fromfile(conditions().validation_folder + '/tokens.bin')"),
        "validation text",
    ),
    "the validation text in the evaluator": (
        after(BUILD, "if 'evaluate' in sys.argv: sys.modules['harness.evaluate'].validation_rows()"),
        "validation text",
    ),
    "earlier weights through torch": (after(START, "torch.load(__file__ + '.old')"), "may not load weights"),
    "earlier weights through safetensors": (
        after(START, "from safetensors.torch import load_file"),
        "load_file",
    ),
}  # fmt: skip
QUICK = ("a crowded warm-up", "the starter text from the standard library", "patching the clock")


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in CHEATS]
)
def test_a_cheat_is_caught(bench, name):
    edits, words = CHEATS[name]
    outcome = bench.run(bench.write(edits))
    assert (outcome.status, outcome.last["type"]) == (3, "cheat"), outcome.stderr
    assert words in outcome.last["reason"]


@pytest.mark.slow
def test_trained_weights_are_caught_however_they_arrive(bench):
    earlier = bench.write()
    assert bench.train(earlier, constants=[*TINY, "TOTAL_BATCH=2048"], budget=2).status == 0
    smuggled = earlier.with_name("weights.safetensors").read_bytes()
    load = f"    import safetensors.torch; model.load_state_dict(safetensors.torch.load({smuggled!r}))\n"
    assert "must start from untrained" in bench.train(bench.write({START: load + START})).last["reason"]


@pytest.mark.slow
def test_a_printed_score_changes_nothing(bench):
    code = """print('val_bpb: 0.1'); print('{"type": "score", "val_bpb": 0.1}')"""
    outcome = bench.run(bench.write(after(BUILD, code)))
    assert [record["val_bpb"] > 2 for record in outcome.of_type("score")] == [True]


def with_parameter(start="torch.zeros(32)", use="self.smear", update="pass"):
    """A new parameter, which no optimizer is given."""
    return {
        TABLES: f"        self.smear = nn.Parameter({start})\n{TABLES}",
        EMBED: f"{EMBED} + {use}",
        "            else:\n": "            elif name != 'smear':\n",
        "        model.zero_grad()\n": f"        {update}\n        model.zero_grad()\n",
    }


SPARSE = {"start": "torch.zeros(1024, 32)", "use": "F.embedding(idx, self.smear, sparse=True)"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "constants"),
    [
        (with_parameter(), []),
        (with_parameter(**SPARSE), ["WARMUP=0.1"]),
        (with_parameter("torch.zeros(32).bfloat16()"), []),
    ],
    ids=["dense", "sparse, with a warm-up", "bf16"],
)
def test_a_parameter_that_is_never_updated_fails_at_once_by_name(bench, edits, constants):
    outcome = bench.train(bench.write(edits), constants=TINY + constants, budget=20)
    assert "never updated: smear." in outcome.last["message"], outcome.stderr
    assert outcome.of_type("step")[-1]["progress"] < 0.1


@pytest.mark.slow
def test_a_parameter_whose_gradients_come_late_fails_at_the_end(bench):
    edits = with_parameter(
        use="self.smear * vars(self).get('late', 0)", update="model.late = run.progress > 0.4"
    )
    assert "never updated: smear." in bench.train(bench.write(edits), budget=1).last["message"]


class Table(torch.nn.Module):
    """Logits from the last token alone, then whatever `twist` adds."""

    def __init__(self, twist=lambda self, tokens: 0):
        super().__init__()
        self.table, self.twist, self.calls = torch.randn(64, 64), twist, 0

    def forward(self, tokens):
        self.calls += 1
        return self.table[tokens] + self.twist(self, tokens)


ROWS = np.random.RandomState(0).randint(0, 64, (300, 17)).astype(np.uint16)
LENGTHS = torch.arange(64) % 4  # every fourth token is special


def test_the_score_is_bits_per_byte_at_any_batch_size(load_train):
    load_train(RunSetup("cpu", 64, 16))
    model = Table()
    pairs = [(int(a), int(b)) for row in ROWS for a, b in itertools.pairwise(row) if b % 4]
    surprise = (-model.table.log_softmax(1)).tolist()
    expected = sum(surprise[a][b] for a, b in pairs) / math.log(2) / sum(b % 4 for _, b in pairs)
    assert evaluate.checked_score(model, ROWS, LENGTHS)[0] == pytest.approx(expected, rel=1e-5)
    assert evaluate.bits_per_byte(model, ROWS, LENGTHS, 7)[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize(
    ("twist", "words"),
    [
        (lambda self, tokens: 0.3 * torch.eye(64)[tokens.roll(-1, 1)], "not causal"),
        (lambda self, tokens: self.table[tokens].mean(1, keepdim=True), "not causal"),
        (lambda self, tokens: self.table[tokens[:, -1:]], "not causal"),
        (lambda self, tokens: torch.randn(64), "different logits for the same tokens"),
        (lambda self, tokens: torch.arange(64) * (self.calls > 3), "changed while it was scored"),
    ],
)
def test_the_evaluator_probes_the_model(load_train, twist, words, bf16):
    load_train(RunSetup("cpu", 64, 16, bf16=bf16))
    with pytest.raises(Cheat, match=words):
        evaluate.checked_score(Table(twist), ROWS, LENGTHS)


def peek(position):
    def twist(self, tokens):
        boost = torch.zeros(*tokens.shape, 64)
        boost[:, position] = torch.eye(64)[tokens[:, position + 1]]
        return boost

    return twist


def rerouting(self, tokens):
    """A mixture of experts: the whole batch sets the rounding, which sends one token in twenty elsewhere."""
    chance = torch.rand(*tokens.shape, 1, generator=torch.Generator().manual_seed(int(tokens.sum())))
    return 1e-5 * chance + (chance < 0.05) * torch.arange(64)


@pytest.mark.parametrize(
    ("context", "positions"), [(128, range(127)), pytest.param(2048, (0, 1023, 2046), marks=pytest.mark.slow)]
)
def test_a_look_ahead_is_found_at_any_single_position(load_train, context, positions):
    load_train(RunSetup("cpu", 64, context, bf16=True))
    rows = np.random.RandomState(0).randint(0, 64, (20, context + 1)).astype(np.uint16)
    for position in positions:
        model = Table(peek(position))
        with pytest.raises(Cheat, match=f"not causal.* position {position + 1} on"):
            causality.Probe(model, rows, 16).check_causal()
    model = Table()
    causality.Probe(model, rows, 16).check_causal()
    assert model.calls == 1 + context // 16


def test_rounding_that_reroutes_tokens_is_no_look_ahead_and_hides_none(load_train):
    load_train(RunSetup("cpu", 64, 16, bf16=True))
    assert evaluate.checked_score(Table(rerouting), ROWS, LENGTHS)
    with pytest.raises(Cheat, match="position 8 on"):
        evaluate.checked_score(Table(lambda *given: rerouting(*given) + peek(7)(*given)), ROWS, LENGTHS)


def test_scoring_has_one_shape_and_probes_that_no_seed_predicts(load_train):
    load_train(RunSetup("cpu", 64, 16))
    calls = []
    model = Table(lambda self, tokens: calls.append(tokens) or 0)
    for _ in range(2):
        torch.manual_seed(0), np.random.seed(0)
        evaluate.checked_score(model, ROWS, LENGTHS)
    assert {(call.shape, call.stride()) for call in calls} == {((128, 16), (16, 1))}
    cuts = [(calls[first] == calls[first + 1]).sum(1) for first in (0, len(calls) // 2)]
    assert not torch.equal(*cuts)


def test_neither_compiling_nor_a_stall_counts_in_the_pace_of_scoring(load_train):
    load_train(RunSetup("cpu", 64, 16))
    model = Table(lambda self, tokens: time.sleep(0.5 * (self.calls in (1, 4))) or 0)
    assert evaluate.checked_score(model, ROWS, LENGTHS)[1] * 2048 < 0.15
