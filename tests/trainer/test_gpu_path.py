"""The GPU's code, as far as a CPU can run it."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode

from harness import attention, attention_probe, prepare
from harness.conditions import VARIABLE, RunSetup
from harness.device import Device
from tests.stand_ins.kernel import kernel_build
from tests.trainer.launching import SCRIPT


def one_by_one(tasks):
    """As `side_by_side` does on a GPU."""
    for task in tasks:
        task()


@pytest.mark.slow
@pytest.mark.parametrize(("mistake", "chosen"), [(0, "fa3"), (1, "sdpa")])
def test_the_probe_takes_fa3_only_if_it_agrees(tmp_path, monkeypatch, mistake, chosen):
    def install_kernel(repository, version):
        assert (repository, version) == ("kernels-community/flash-attn3", 1)
        return kernel_build(tmp_path / "hub", mistake)

    monkeypatch.setattr("kernels.install_kernel", install_kernel)
    monkeypatch.setattr(attention_probe, "PREFERRED", ("fa3", "sdpa"))
    device = Device("cpu", "a stand-in", 1, 1000, generation=9)
    backend = attention_probe.first_that_passes(
        attention_probe.Backend(), device, tmp_path, {"HF_HUB_OFFLINE": "1"}
    )
    assert (backend.attention, backend.compiles) == (chosen, False), backend.notes
    assert ("Passed over fa3: ArithmeticError: its output is off" in "".join(backend.notes)) == bool(mistake)


@pytest.mark.slow
def test_the_script_loads_fa3_under_guard_and_scores_as_the_fallback_does(bench, tmp_path, monkeypatch):
    kernel_build(tmp_path / "build")
    script = bench.write()
    setup = json.loads(bench.env[VARIABLE]) | {"attention": "fa3", "kernel_path": str(tmp_path)}
    with monkeypatch.context() as patch:
        patch.setitem(bench.env, VARIABLE, json.dumps(setup))
        flash = bench.run(script)
    assert flash.status == 0, flash.stderr
    assert flash.last["val_bpb"] == pytest.approx(bench.call("evaluate", script).last["val_bpb"], rel=1e-3)


def test_norm_keeps_bf16_under_cudas_autocast(load_train):
    train = load_train(RunSetup("cpu", 96, 32))
    torch.set_autocast_enabled("cuda", True)  # torch.autocast refuses without a GPU
    try:
        with FakeTensorMode():
            assert train.norm(torch.empty(2, 8, dtype=torch.bfloat16, device="cuda")).dtype == torch.bfloat16
    finally:
        torch.set_autocast_enabled("cuda", False)


@pytest.mark.slow
def test_the_probe_makes_the_compiler_generate_code(monkeypatch):
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", ("no-such-compiler",))
    monkeypatch.setattr("torch._inductor.config.force_disable_caches", True)
    x = torch.ones(4, 4)
    with pytest.raises(RuntimeError, match="compiler"):
        attention.with_generated_code(lambda q, k, v: q @ k @ v)(x, x, x)


def test_fa3_falls_back_to_its_second_version_and_is_stored_once(tmp_path, monkeypatch):
    def install_kernel(_, version):
        if version == 1:
            raise FileNotFoundError("no build for this torch")
        return kernel_build(tmp_path / "hub")

    monkeypatch.setattr("kernels.install_kernel", install_kernel)
    ours = Path(attention_probe.fetch("fa3", tmp_path), "build/torch-cpu/__init__.py")
    assert ours.samefile(tmp_path / "hub/torch-cpu/__init__.py")


def test_a_failed_compilation_is_told_in_the_compilers_words():
    said = (
        "/tmp/a/cuda_utils.c:9:10: fatal error: Python.h: No such file or directory\n"
        "Traceback (most recent call last):\n"
        "InductorError: CalledProcessError: Command ['/usr/bin/gcc'] returned non-zero exit status 1.\n"
    )
    assert attention_probe.cause_in(said) == said.splitlines()[0]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["fa3", "varlen", "sdpa"])
def test_the_full_size_step_traces_in_bf16(load_train, monkeypatch, backend):
    """Fake tensors have shapes and types but no data. The CPU's autocast stands in for CUDA's."""
    calls = []

    def flash(q, k, v, causal, window_size):
        calls.append((q.shape, {q.dtype, k.dtype, v.dtype}, causal, window_size))
        return q + k + v

    train = load_train(RunSetup("cpu", 8192, 2048, bf16=True, attention=backend))
    monkeypatch.setattr(train, "flash_attention_3", lambda: SimpleNamespace(flash_attn_func=flash))
    monkeypatch.setattr(train, "side_by_side", one_by_one)
    with FakeTensorMode():
        model = train.build_model()
        model.embeddings_to_bf16()
        optimizer = train.MuonAdamW(model)
        tokens = torch.zeros(128, 2048, dtype=torch.long)
        with train.autocast():
            loss = train.training_loss(model, tokens, tokens)
        loss.backward()
        optimizer.step(0, 0.0)
    assert loss.dtype == model.lm_head.weight.grad.dtype == torch.float32
    [of_embedding] = [group for group in optimizer.groups if getattr(group, "p", None) is model.wte.weight]
    assert model.wte.weight.grad.dtype == of_embedding.square.dtype == torch.bfloat16
    expected = [((128, 2048, 4, 128), {torch.bfloat16}, True, (w, 0)) for w in [1024, 1024, 1024, 2048] * 2]
    assert calls == (expected if backend == "fa3" else [])


@pytest.mark.slow
def test_the_step_compiles_whole_and_other_rates_reuse_its_graphs(load_train, monkeypatch):
    graphs = []
    real_compile = torch.compile

    def record(graph, _inputs):
        graphs.append(graph.code)
        return graph

    def graphs_of(**constants):
        torch.compiler.reset()
        graphs.clear()
        train = load_train(
            RunSetup("cpu", 96, 32, bf16=True, compiles=True), DEPTH=2, WIDTH=128, HEAD_SIZE=32, **constants
        )
        monkeypatch.setattr(train, "side_by_side", one_by_one)
        model = train.build_model()
        model.embeddings_to_bf16()
        optimizer, loss_of = train.MuonAdamW(model), train.compiled(train.training_loss)
        counts = []
        for step in range(3):
            tokens = torch.randint(96, (2, 32))
            with train.autocast():
                loss = loss_of(model, tokens, tokens.clone())
            loss.backward()
            optimizer.step(step, step / 3)
            model.zero_grad()
            counts.append(len(graphs))
        assert counts[0] == counts[-1] > 0
        return list(graphs)

    monkeypatch.setattr(
        torch, "compile", lambda f, **options: real_compile(f, backend=record, fullgraph=True, **options)
    )
    changed = graphs_of(
        MATRIX_LR=0.02,
        EMBEDDING_LR=0.9,
        HEAD_DECAY=0.01,
        ADAM_BETA2=0.99,
        MATRIX_DECAY=0.1,
        ROTARY_BASE=200_000,
    )
    assert changed == graphs_of()


def test_what_runs_outside_the_sandbox_never_loads_what_runs_compiled(cache, monkeypatch):
    probed = []
    monkeypatch.setattr(prepare, "find_device", lambda: Device("cuda", "H100", 1, 80_000))
    monkeypatch.setattr(
        attention_probe, "find_backend", lambda *given: probed.append(given[2]) or attention_probe.Backend()
    )
    monkeypatch.setattr(prepare, "find_faults", lambda _: [])
    manifest = SimpleNamespace(data_fingerprint="", tokenizer_fingerprint="", notes=[])
    monkeypatch.setattr(prepare.corpus, "read_manifest", lambda _: manifest)
    monkeypatch.setattr(prepare.packing, "open_rows", lambda *_: [None])
    runs, by_hand = (prepare.prepare("starter", SCRIPT, by_hand=flag, tflops=790) for flag in (False, True))
    for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        assert Path(runs.env[name]).is_relative_to(runs.compile_cache)
        assert not any(Path(env[name]).is_relative_to(runs.compile_cache) for env in (*probed, by_hand.env))
