import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.compiled_trainer import CompiledTrainer
from benchmarks.plain_trainer import PlainTrainer, plain_weights
from harness import attention
from harness.conditions import RunSetup
from tests.trainer.launching import SCRIPT

PARITY = Path(__file__).with_name("parity.json")
SMALL = RunSetup("cpu", vocab_size=96, context=32)


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def rows_of_step(step):
    return torch.from_numpy(np.random.RandomState(1000 + step).randint(0, 96, (8, 33)))


def backward(train, model, rows):
    model.zero_grad()
    with train.autocast():
        loss = train.training_loss(model, rows[:, :-1], rows[:, 1:])
    loss.backward()
    return loss.item()


def train_steps(train, model, count):
    optimizer = train.MuonAdamW(model)
    for step in range(count):
        yield backward(train, model, rows_of_step(step))
        optimizer.step(step, step / count)


def test_matches_the_originals_figures(load_train):
    """The original in float32 agrees with them to 5e-6; one wrong detail moves a figure by over 1e-3."""
    expected = json.loads(PARITY.read_text())
    train = load_train(SMALL)
    model = train.GPT(train.GPTConfig(96, 32, n_layer=5, n_embd=64, n_head=4, n_kv_head=4))
    named = plain_weights(model)
    assert named.keys() == expected["parameters"].keys()
    for name, fill in expected["parameters"].items():
        noise = np.random.RandomState(fill["seed"]).uniform(-1, 1, fill["shape"])
        named[name].detach().copy_(torch.from_numpy(fill["centre"] + fill["scale"] * noise))

    backward(train, model, rows_of_step(0))
    gradients = {name: p.grad.norm().item() for name, p in named.items()}
    assert gradients == pytest.approx(expected["gradient_norm_at_step_0"], rel=1e-4)
    assert list(train_steps(train, model, 8)) == pytest.approx(expected["loss_per_step"], rel=1e-4)
    norms = {name: p.norm().item() for name, p in named.items()}
    assert norms == pytest.approx(expected["parameter_norm_after_last_step"], rel=1e-4)


@pytest.mark.parametrize("queries_per_key", [1, 2])
def test_follows_the_plain_trainer_from_real_initial_values(load_train, queries_per_key):
    """Most gradients are zero at step 0, which the figures above do not cover.

    In float64, because the scalars' first gradients are pure rounding error, which Adam magnifies.
    """
    train = load_train(SMALL, DEPTH=4, WIDTH=64, HEAD_SIZE=16, QUERIES_PER_KEY=queries_per_key)
    model = train.build_model().double()
    assert model.config.n_kv_head == 4 // queries_per_key
    plain = PlainTrainer(plain_weights(model), 16, 32)
    expected = [plain.step(rows_of_step(step), step / 5) for step in range(5)]
    assert list(train_steps(train, model, 5)) == pytest.approx(expected, rel=1e-4)
    for name, p in plain_weights(model).items():
        assert p.norm().item() == pytest.approx(plain.weights[name].norm().item(), rel=1e-3), name


def test_the_speed_benchmarks_baseline_follows_the_plain_trainer(load_train):
    weights = plain_weights(load_train(SMALL, DEPTH=2, WIDTH=64, HEAD_SIZE=16).build_model().double())
    trainers = PlainTrainer(weights, 16, 32), CompiledTrainer(weights, 16, 32, bf16=False)
    with torch.compiler.set_stance("force_eager"):
        plain, stacked = ([each.step(rows_of_step(n), n / 5) for n in range(5)] for each in trainers)
    assert stacked == pytest.approx(plain, rel=1e-6)


def test_bf16_stays_close_to_float32(load_train):
    train = load_train(RunSetup("cpu", 96, 32, bf16=True), DEPTH=2, WIDTH=64, HEAD_SIZE=16)
    model = train.build_model()
    plain = PlainTrainer(plain_weights(model), 16, 32)
    expected = [plain.step(rows_of_step(0), step / 6) for step in range(6)]
    optimizer, losses = train.MuonAdamW(model), []
    for step in range(6):
        losses.append(backward(train, model, rows_of_step(0)))
        optimizer.step(step, step / 6)
    assert losses[-1] < losses[0] - 0.5
    assert losses == pytest.approx(expected, rel=0.02)


def test_the_template_is_the_originals_model(load_train):
    train = load_train(RunSetup("cpu", 8192, 2048))
    model = train.build_model()
    assert sum(p.numel() for p in model.parameters()) == 50_332_176
    assert round(model.flops_per_token() / 1e6, 1) == 239.1
    assert [model.config.window(layer) for layer in range(8)] == [1024, 1024, 1024, 2048] * 2
    named = plain_weights(model)
    for name in ("q", "k", "v", "mlp_in", "value_embedding"):
        assert named[f"7.{name}"].abs().max().item() == pytest.approx((3 / 512) ** 0.5, rel=1e-3)
    assert not any(named[f"7.{name}"].any() for name in ("attn_out", "mlp_out", "gate"))
    assert (named["embedding"].std().item(), named["head"].std().item()) == pytest.approx(
        (1, 0.001), rel=0.01
    )


def test_more_polar_steps_than_coefficients_is_an_error(load_train):
    train = load_train(SMALL, DEPTH=1, POLAR_STEPS=6)
    with pytest.raises(ValueError, match="POLAR_STEPS is 6"):
        train.MuonAdamW(train.build_model())


def test_the_schedule(load_train):
    train = load_train(SMALL)
    assert [train.rate_multiplier(p) for p in (0, 0.5, 0.75, 1)] == [1, 1, 0.5, 0]
    train = load_train(SMALL, WARMUP=0.1, WARMDOWN=0.75, FINAL_LR=0.05)
    assert [train.rate_multiplier(p) for p in (0.05, 0.25, 1)] == pytest.approx([0.5, 1, 0.05])


def tuner_extremes():
    pattern = r"^(\w+) = .*; tune: (.*?)(?: log)?$"
    for name, values in re.findall(pattern, SCRIPT.read_text(), re.MULTILINE):
        if values not in ("no", "pow2"):
            yield name, [eval(value) for value in re.split(r"\.\.| \| ", values)]


def test_any_mix_of_the_tuners_extremes_trains(load_train):
    extremes = dict(tuner_extremes())
    assert len(extremes) > 20
    random = np.random.RandomState(0)
    for _ in range(6):
        constants = {name: values[random.randint(len(values))] for name, values in extremes.items()}
        train = load_train(SMALL, **constants | {"DEPTH": int(random.choice([2, 3])), "WIDTH": 128})
        assert np.isfinite(list(train_steps(train, train.build_model(), 2))).all(), constants


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_window_of_w_sees_w_earlier_tokens(dtype):
    zeros = torch.zeros(1, 8, 1, 8, dtype=dtype)
    seen = attention.sdpa(3)(zeros, zeros, torch.eye(8, dtype=dtype).view(1, 8, 1, 8))[0, :, 0] > 0
    assert [row.nonzero().flatten().tolist() for row in seen[[1, 6]]] == [[0, 1], [3, 4, 5, 6]]


def test_a_new_parameter_of_any_shape_is_trained(load_train):
    train = load_train(SMALL, DEPTH=1, WIDTH=32, HEAD_SIZE=16)
    model = train.build_model()
    added = {
        "conv": torch.nn.Conv1d(4, 4, 3),
        "linear": torch.nn.Linear(4, 4),
        "table": torch.nn.Embedding(4, 4),
    }
    model.blocks[0].added = torch.nn.ModuleDict(added)
    before = {name: p.detach().clone() for name, p in model.named_parameters()}
    for p in model.parameters():
        p.grad = torch.randn_like(p)
    train.MuonAdamW(model).step(0, 0.0)
    assert [name for name, p in model.named_parameters() if torch.equal(p, before[name])] == []
