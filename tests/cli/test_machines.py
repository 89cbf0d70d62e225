"""What `doctor` and the first start say on each kind of machine.

Torch's and NVML's answers, the device files, the timed product and the kernels' check are stood in for.
The harness's commands run in this process, so that they see those.
"""

import contextlib
import json
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest
import torch

from autoresearch_tui.agents import recipes
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT, Settings
from autoresearch_tui.campaign.storage.folder import folder_for
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.cli.main import main
from autoresearch_tui.cli.subcommands import doctor
from autoresearch_tui.errors import UserError
from autoresearch_tui.runner import devices
from autoresearch_tui.runner.builtin import trainer
from autoresearch_tui.runner.local import LocalRunner
from autoresearch_tui.script.constants import read_constants, rewrite
from autoresearch_tui.supervisor import start
from autoresearch_tui.supervisor.prepare import events_after, prepare
from autoresearch_tui.supervisor.storage.writer import writing
from harness import attention_probe, cli, protocol
from harness import prepare as harness_prepare
from harness.channel import HarnessError
from harness.conditions import VARIABLE
from tests.stand_ins.machine import Machine, stand_in_for
from tests.support import Workspace

H100 = Machine()
RTX_4090 = Machine("NVIDIA GeForce RTX 4090", 24, 8, 165)
AMD = Machine("AMD Instinct MI300X", 192, 9, 600, node="kfd", driver=None, build="hip")
MAC = Machine("Apple GPU", tflops=7, node="", driver=None, build="cpu")


@pytest.fixture
def become(tmp_path, monkeypatch):
    """Makes this the given machine, and returns the list of the kernels that it has downloaded."""
    patch, fetched = monkeypatch.setattr, []
    for name in ("CUDA_VISIBLE_DEVICES", "TORCH_COMPILE_DISABLE", "CC", "CPATH", "PYTORCH_CUDA_ALLOC_CONF"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AUTORESEARCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("AUTORESEARCH_SANDBOX", "none")

    def ask_harness(launch, *_):
        records = []
        patch(cli, "conclude", records.append)
        patch(cli, "send", records.append)
        if cli.main(launch.command[4:]):
            raise UserError(records[-1].message)
        return protocol.decode(msgspec.json.encode(records[-1]))

    def install(name):
        fetched.append(name)
        (tmp_path / "hub").mkdir(exist_ok=True)
        return tmp_path / "hub"

    patch(doctor, "ask_harness", ask_harness)
    patch(trainer, "ask_harness", ask_harness)
    patch(trainer, "write_bytecode", lambda *_, **__: None)
    patch(devices, "nvml", lambda: None)
    patch(attention_probe, "install", install)
    patch(harness_prepare, "usual_seconds", lambda *_: 0.01)
    manifest = SimpleNamespace(data_fingerprint="d", tokenizer_fingerprint="t", notes=[])
    patch(harness_prepare.corpus, "read_manifest", lambda _: manifest)
    patch(harness_prepare.packing, "open_rows", lambda *_: [None])

    def become(machine):
        def check(backend, *_):
            if backend.compiles and machine.lacks == "libcuda":
                raise HarnessError("/usr/bin/ld: cannot find -lcuda")

        stand_in_for(machine, tmp_path / f"root-{abs(hash(machine))}", patch)
        monkeypatch.setenv("CC", "no-such-compiler" if machine.lacks == "compiler" else "sh")
        patch(attention_probe, "check", check)
        return fetched

    return become


@pytest.fixture
def work(tmp_path, monkeypatch):
    (path := tmp_path / "work").mkdir()
    monkeypatch.chdir(path)
    assert main(["init"]) == 0
    return path


def checked(work):
    return {check.name: check for check in doctor.checks(Settings(), work)}


def started(work, tag="test", origin=None):
    """Starts or resumes a campaign as far as its baseline's commit."""
    folder = folder_for(work, tag)
    if folder.holds_campaign():
        opened = start.resumed(folder, {})
    else:
        carried = start.origin_of(folder_for(work, origin), {})[1] if origin else start.Origin()
        opened = start.created(folder, {}, carried)
    with opened as writer, contextlib.closing(LocalRunner(Settings(), work, f"{work} {tag}")) as runner:
        preparation = prepare(writer.campaign, runner, lambda *_: None, threading.Event())
        writer.record(*events_after(writer.campaign, preparation))
        state, environment = writer.state, runner.trainer.run_environment.environment
        [script] = writer.campaign.files_at(state.experiments[0].code.commit).values()
    values = read_constants(script)
    return SimpleNamespace(
        state=state,
        script=script,
        sizes=tuple(values[name].value for name in ("DEPTH", "TOTAL_BATCH", "MICRO_BATCH")),
        scored=int(environment.get("AUTORESEARCH_SCORE_TOKENS", 0)),
        free=json.loads(environment[VARIABLE])["warmup_tokens"],
        allocator=environment.get("PYTORCH_CUDA_ALLOC_CONF"),
        said=" ".join(state.conditions.remarks),
    )


def keep_baseline(work, **conditions):
    with writing(folder_for(work, "test")) as writer:
        stored = msgspec.structs.replace(writer.state.conditions, **conditions)
        writer.record(
            e.Prepared(stored), e.Decided(experiment=0, status="kept", by="judge", reason=""), e.Promoted(0)
        )


USUAL, LIMITED = "expandable_segments:True", ",per_process_memory_fraction:0.8"
# The machine; its depth, tokens a step and micro-batch; its attention; its allocator's settings.
FIT = {
    "H100": (H100, (8, 2**19, 64), "fa3", USUAL),
    "4090": (RTX_4090, (6, 2**17, 32), "fa3", USUAL),
    "laptop": (Machine("RTX 4060 Laptop GPU", 8, 8, 28), (5, 2**15, 8), "fa3", USUAL),
    "Blackwell": (Machine("NVIDIA B200", 180, 10, 1500), (8, 2**19, 64), "varlen", USUAL),
    "GB10": (Machine("NVIDIA GB10", 120, 12, 85, integrated=True), (6, 2**16, 64), "varlen", USUAL + LIMITED),
    "WSL": (replace(RTX_4090, node="dxg"), (6, 2**17, 32), "fa3", "expandable_segments:False" + LIMITED),
    "ROCm": (AMD, (8, 2**19, 64), "varlen", USUAL),
    "Mac": (MAC, (4, 2**12, 16), "sdpa", None),
    "built-in AMD graphics": (replace(AMD, gigabytes=2, build="cuda"), (4, 2**11, 16), "sdpa", None),
    "WSL without NVIDIA": (Machine(node="dxg", driver=None), (4, 2**11, 16), "sdpa", None),
}


@pytest.mark.parametrize(("machine", "sizes", "attention", "allocator"), FIT.values(), ids=FIT)
def test_a_fit_machine_starts_at_its_own_sizes(become, work, machine, sizes, attention, allocator):
    fetched, on_gpu = become(machine), machine.usable or machine == MAC
    checks = checked(work)
    assert checks["device"].ok and checks["compiler"].ok and not fetched
    assert (machine.name if on_gpu else "CPU") in checks["device"].found
    first = started(work)
    conditions, full_size = first.state.conditions, sizes[1] == 2**19
    assert (first.sizes, conditions.attention, first.allocator) == (sizes, attention, allocator)
    assert (first.scored, first.free) == (40 * sizes[1] * on_gpu, 11 * sizes[1])
    assert conditions.compiled == machine.usable
    assert ("Sized for" in first.said) == (on_gpu and not full_size)
    assert fetched == ["fa3"] * (attention == "fa3")
    assert checked(work)["attention back end"].found == attention
    assert recipes.next_proposal(first.state, {"trainer/train.py": first.script})


CPU, UNCOMPILED = ("AUTORESEARCH_DEVICE", "cpu"), ("TORCH_COMPILE_DISABLE", "1")
AUTO = "--torch-backend auto torch"
# The machine; the check that fails; words of the cause and of the fix; the choice to carry on.
UNFIT = {
    "old driver": (
        Machine(driver=12080),
        "device",
        "CUDA 13.0, and the driver supports only 12.8",
        AUTO,
        CPU,
    ),
    "very old driver": (Machine(driver=11040), "device", "only 11.4", "Update the NVIDIA driver", CPU),
    "broken driver": (Machine(driver=None), "device", "version mismatch", "nvidia-smi", CPU),
    "torch for CPUs": (Machine(build="cpu"), "device", "not a CUDA build", AUTO, CPU),
    "the same on WSL": (Machine(build="cpu", node="dxg"), "device", "not a CUDA build", AUTO, CPU),
    "AMD with pip's torch": (replace(AMD, build="cuda"), "device", "not a ROCm build", AUTO, CPU),
    "V100": (Machine("V100", generation=7), "device", "no kernels for the V100", "cu126", CPU),
    "no headers": (Machine(lacks="headers"), "compiler", "Python.h", "apt install python3.", UNCOMPILED),
    "no compiler": (Machine(lacks="compiler"), "compiler", "C compiler", "build-essential", UNCOMPILED),
    "no Triton": (Machine(lacks="triton"), "compiler", "Triton", AUTO, UNCOMPILED),
}


@pytest.mark.parametrize(("machine", "part", "cause", "fix", "choice"), UNFIT.values(), ids=UNFIT)
def test_an_unfit_machine_stops_until_the_user_chooses(
    become, work, monkeypatch, machine, part, cause, fix, choice
):
    fetched = become(machine)
    check = checked(work)[part]
    assert check.ok is False and cause in check.found and fix in check.fix and "=".join(choice) in check.fix
    with pytest.raises(UserError) as refusal:
        started(work)
    assert str(refusal.value) == f"{check.found} {check.fix}"
    assert not fetched and not CampaignReader(folder_for(work, "test")).state.experiments
    monkeypatch.setenv(*choice)
    assert checked(work)[part].ok is not False
    first = started(work)
    assert not first.state.conditions.compiled
    assert first.state.conditions.device_kind == ("cpu" if choice == CPU else "cuda")
    assert ("not compiled" in first.said) == (choice == UNCOMPILED)


def test_a_t4_has_the_kernels_that_a_v100_of_its_generation_lacks(become, work):
    become(Machine("Tesla T4", generation=7, minor=5))
    assert checked(work)["device"].ok


def test_a_compiler_that_fails_in_the_probe_stops_the_start(become, work):
    become(Machine(lacks="libcuda"))
    with pytest.raises(UserError, match=r"cannot find -lcuda.*TORCH_COMPILE_DISABLE=1"):
        started(work)


def test_the_data_is_prepared_during_the_probe(become, work, monkeypatch):
    become(H100)
    both, manifest = threading.Barrier(2, timeout=60), harness_prepare.corpus.read_manifest(work)

    def build(*_):
        both.wait()
        return manifest

    monkeypatch.setattr(harness_prepare.corpus, "read_manifest", lambda _: None)
    monkeypatch.setattr(harness_prepare.corpus, "build", build)
    monkeypatch.setattr(attention_probe, "check", lambda *_: both.wait())
    assert started(work).state.conditions.attention == "fa3"


def test_hiding_the_gpus_is_a_choice_too(become, work, monkeypatch):
    become(Machine(driver=12080))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert checked(work)["device"].ok
    monkeypatch.setenv("AUTORESEARCH_DEVICE", "cuda")
    assert "torch finds no such device" in checked(work)["device"].found


def test_the_users_allocator_settings_and_batch_hold(become, work, monkeypatch):
    become(RTX_4090)
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:False")
    script = work / TEMPLATE_SCRIPT
    script.write_text(rewrite(script.read_text(), {"TOTAL_BATCH": "2**18"}))
    first = started(work)
    assert (first.allocator, first.sizes[1], first.free) == ("expandable_segments:False", 2**18, 11 * 2**18)


def test_a_machines_speed_is_measured_once(become, work):
    become(RTX_4090)
    first = started(work)
    become(replace(RTX_4090, tflops=40))
    assert started(work, "second").sizes == first.sizes


@pytest.mark.parametrize(
    ("machine", "scored", "free"), [(RTX_4090, 40 * 2**19, 11 * 2**19), (MAC, 2**18, 11 * 2**14)]
)
def test_a_campaign_that_stored_no_speed_keeps_the_released_tokens(become, work, machine, scored, free):
    become(machine)
    started(work)
    keep_baseline(work, tflops=None)
    for _ in range(2):
        again = started(work)
        assert (again.scored, again.free) == (scored, free)


@pytest.mark.parametrize(
    ("change", "words"),
    [(UNCOMPILED, "choice to compile"), (("AUTORESEARCH_ATTENTION", "flex"), "attention")],
)
def test_another_speed_measures_the_best_again_on_the_same_tokens(become, work, monkeypatch, change, words):
    become(RTX_4090)
    first = started(work)
    keep_baseline(work)
    assert started(work).state.software == 0
    monkeypatch.setenv(*change)
    again = started(work)
    assert (again.state.software, again.scored) == (1, first.scored)
    assert f"with another {words}" in again.said


@pytest.mark.parametrize("released", [False, True])
def test_a_campaign_continued_on_another_device_is_sized_again(become, work, monkeypatch, released):
    become(H100)
    script = work / TEMPLATE_SCRIPT
    script.write_text(rewrite(script.read_text(), {"DEPTH": "9", "MATRIX_LR": "0.03"}))
    with monkeypatch.context() as patch:
        if released:  # it wrote nothing on an H100
            patch.setattr(harness_prepare.script, "constants_to_write", lambda *_: {})
        started(work)
    keep_baseline(work)
    assert started(work, "same", origin="test").sizes == (9, 2**19, 64)
    become(RTX_4090)
    other = started(work, "other", origin="test")
    assert other.sizes == (6, 2**17, 32) and "MATRIX_LR = 0.03" in other.script


@pytest.mark.slow
def test_the_command_line_stops_with_the_cause_and_the_fix(work, tmp_path):
    """Through the real processes, on a machine with an AMD GPU's device file."""
    if torch.cuda.is_available() or sys.platform != "linux":
        pytest.skip("torch finds a GPU here")
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/kfd").touch()
    (tmp_path / "sitecustomize.py").write_text(
        f"import pathlib, harness.device\nharness.device.ROOT = pathlib.Path({str(tmp_path)!r})"
    )
    workspace, env = Workspace(work), {"PYTHONPATH": str(tmp_path)}
    for said in (
        workspace.cli("doctor", status=1, env=env).stdout,
        workspace.cli("run", status=1, env=env).stderr,
    ):
        assert "not a ROCm build" in said and AUTO in said and "AUTORESEARCH_DEVICE=cpu" in said
