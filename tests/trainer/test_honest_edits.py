"""Edits that a language model is likely to write. None may be taken for a cheat."""

import pytest

from tests.trainer.test_cheats import LOOP_END, START, STEP_END, after

pytestmark = pytest.mark.slow

EMBED = "norm(F.embedding(tokens, self.embedding))"
TABLES = "        self.resid_lambda = "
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
        "class Layer(": SQUARED_RELU + "class Layer(",
        "F.linear(h, self.mlp_in).relu().square()": "SquaredRelu.apply(F.linear(h, self.mlp_in))",
        TABLES: "        self.head = self.embedding\n"
        "        self.salt = int(torch.randint(9, (), generator=torch.Generator().manual_seed(1)))\n"
        + TABLES,
        EMBED: EMBED + " + self.embedding[(F.pad(tokens, (1, -1)) * self.salt ^ tokens) % 512]",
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
    outcome = bench.train(bench.write(after(LOOP_END, "model.head.data.normal_(std=9)")))
    assert outcome.last["type"] == "trained", outcome.stderr


def test_a_random_hash_that_is_not_saved_comes_back_in_the_evaluator(bench):
    script = bench.write({TABLES: "        print('salt', torch.randint(2**40, ()).item())\n" + TABLES})
    trained, scored = bench.train(script), bench.call("evaluate", script)
    assert trained.stdout.split()[:2] == scored.stdout.split()[:2]
