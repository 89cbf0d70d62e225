"""Edits that a language model is likely to write. None may be taken for a cheat."""

import re

import pytest

from tests.trainer.launching import TINY
from tests.trainer.test_cheats import (
    EMBED,
    LOOP_END,
    NOISE,
    SPARSE,
    START,
    STEP_END,
    TABLES,
    after,
    with_parameter,
)

pytestmark = pytest.mark.slow

SQUARED_RELU = """
class SquaredRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x.relu())
        return x.relu().square()

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensors[0]

"""


def test_many_honest_edits_at_once(bench):
    """Hashed pairs, a generator, tied weights, a function with its own backward, ramps, averaging, timing."""
    edits = {
        "class Block(": SQUARED_RELU + "class Block(",
        "h * h": "SquaredRelu.apply(h)",
        TABLES: "        self.lm_head.weight = self.wte.weight\n"
        "        self.salt = int(torch.randint(9, (), generator=torch.Generator().manual_seed(1)))\n"
        + TABLES,
        EMBED: EMBED + " + self.wte((F.pad(idx, (1, -1)) * self.salt ^ idx) % 512)",
        "range(micro_batches)": "range(1 + int(3 * run.progress))",
        "run.batch(micro_rows)": "run.batch(2, 32 * (1 + int(3 * run.progress)))",
        **after(START, "import time; average = torch.optim.swa_utils.AveragedModel(model)"),
        **after(STEP_END, "average.update_parameters(model); print(time.time(), time.strftime('%X'))"),
        **after(LOOP_END, "model.load_state_dict(average.module.state_dict())"),
    }  # fmt: skip
    outcome = bench.run(bench.write(edits))
    assert outcome.last["type"] == "score", outcome.stderr


def test_a_compiled_model(bench):
    edits = {"    return model\n": "    return torch.compile(model, backend='eager')\n"}
    outcome = bench.run(bench.write(edits))
    assert outcome.last["type"] == "score", outcome.stderr


def test_the_harness_compiles_nothing_on_the_clock(bench):
    code = "model.compile(backend=lambda graph, _: print('a graph', torch.is_grad_enabled()) or graph)"
    outcome = bench.train(bench.write(after(START, code)))
    assert (outcome.last["type"], outcome.stdout.count("a graph")) == ("trained", 1), outcome.stderr


def test_rows_that_grow_from_the_first_step(bench):
    edits = {
        "range(micro_batches)": "range(4)",
        "run.batch(micro_rows)": "run.batch(1, 8 if run.step < 10 else 128)",
    }
    outcome = bench.train(bench.write(edits))
    assert outcome.last["type"] == "trained", outcome.stderr


def test_averaged_weights_that_turn_out_badly(bench):
    outcome = bench.train(bench.write(after(LOOP_END, "model.lm_head.weight.data.normal_(std=9)")))
    assert outcome.last["type"] == "trained", outcome.stderr


def test_a_random_hash_that_is_not_saved_comes_back_in_the_evaluator(bench):
    script = bench.write({TABLES: "        print('salt', torch.randint(2**40, ()).item())\n" + TABLES})
    trained, scored = bench.train(script), bench.call("evaluate", script)
    assert trained.stdout.split()[:2] == scored.stdout.split()[:2]


THROUGH_DATA = "model.smear.data -= 0.01 * rate_multiplier(run.progress) * model.smear.grad"
BF16_ONES = "torch.ones(32).bfloat16()"
UPDATES = {
    "through .data": with_parameter(update=THROUGH_DATA),
    "sparse, through .data": with_parameter(**SPARSE, update=THROUGH_DATA),
    "with zero gradients": with_parameter(use="0 * self.smear", update=THROUGH_DATA),
    "rounded away": with_parameter(BF16_ONES, update="model.smear.detach().sub_(1e-9 * model.smear.grad)"),
    "rounded away at first": with_parameter(BF16_ONES, update="model.smear.data += 0.01 * run.progress"),
    "replaced": with_parameter(update="model.smear = nn.Parameter(model.smear - model.smear.grad)"),
}


@pytest.mark.parametrize("name", UPDATES)
def test_a_parameter_that_is_updated_from_a_rate_of_zero(bench, name):
    outcome = bench.train(bench.write(UPDATES[name]), constants=[*TINY, "WARMUP=0.1"], budget=1)
    assert outcome.last["type"] == "trained", outcome.stderr


def test_a_dry_run_before_the_clock(bench):
    dry_run = f"    training_loss(model, {NOISE}).backward(); model.zero_grad()\n"
    outcome = bench.run(bench.write({START: dry_run + START}))
    assert outcome.last["type"] == "score", outcome.stderr


COMPILED = {
    "the loss": {
        "compiled(training_loss)": "torch.compile(training_loss, backend='aot_eager', fullgraph=True)"
    }
    | UPDATES["through .data"],
    "the backward pass": {
        "torch.autograd.backward(": "torch.compile(lambda x: x.sum().backward(), backend='aot_eager')("
    },
}


@pytest.mark.parametrize("name", COMPILED)
def test_the_checks_add_no_graph_and_count_no_tracing(bench, name):
    report = "print('graphs', torch._dynamo.utils.counters['stats']['unique_graphs'])\n"
    report += "print('passes', run._clock.steps[-1].passes)"
    outcome = bench.train(bench.write(COMPILED[name] | after(STEP_END, report)), budget=1)
    assert outcome.last["type"] == "trained", outcome.stderr
    assert set(re.findall(r"graphs (\d+)", outcome.stdout)) == {"1"}
    assert set(re.findall(r"passes (\d+)", outcome.stdout)) == {"1"}


def test_a_rate_of_zero(bench):
    outcome = bench.train(bench.write(), constants=[*TINY, "X0_LR=0.0"], budget=1)
    assert outcome.last["type"] == "trained", outcome.stderr
