"""Seats on cores, which are real, and on GPUs, for which NVML is stood in."""

import sys
from types import SimpleNamespace

import pytest

from autoresearch_tui.errors import UserError
from autoresearch_tui.runner import devices, monitor
from autoresearch_tui.runner.devices import builtin_slots
from autoresearch_tui.runner.sandbox import detect
from autoresearch_tui.runner.standalone import standalone_runner
from harness.protocol import Device
from tests.runner.rig import Rig

SHOW = "echo $CUDA_VISIBLE_DEVICES"


@pytest.fixture
def four_gpus(monkeypatch):
    library = SimpleNamespace(
        NVMLError=LookupError,
        nvmlDeviceGetCount=lambda: 4,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetHandleByUUID=lambda uuid: int(uuid[4]),
        nvmlDeviceGetName=lambda _: "NVIDIA H100",
        nvmlDeviceGetUUID=lambda index: f"GPU-{index}abc",
        nvmlDeviceGetComputeRunningProcesses=lambda _: [],
        nvmlDeviceGetUtilizationRates=lambda _: SimpleNamespace(gpu=97),
    )
    monkeypatch.setattr(devices, "nvml", lambda: library)
    monkeypatch.setattr(detect, "CUDA_OPERATION", "pass")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def gpus_of(rig):
    return [rig.run(worker=worker) and rig.heard.text.strip() for worker in rig.runner.workers()]


def test_each_worker_gets_one_of_the_visible_gpus(rig, four_gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,GPU-1a,0,-1,2")
    conditions = rig.prepare(train_command=SHOW, workers=2)
    assert gpus_of(rig) == ["3", "GPU-1a"]
    assert conditions.device == "NVIDIA H100" and "1 of 3 GPUs idle" in conditions.remarks[0]
    with pytest.raises(UserError, match="3 can be seen"):
        rig.prepare(workers=4)


def test_two_campaigns_never_share_a_gpu(rig, four_gpus):
    other = Rig(rig.path)
    rig.prepare(train_command=SHOW, workers=3)
    with pytest.raises(UserError, match="Another campaign"):
        other.prepare(workers=2)
    other.prepare(train_command=SHOW)
    assert gpus_of(other) == ["3"]
    rig.close()
    other.prepare(workers=4)
    other.close()


def test_a_sandbox_that_breaks_the_device_is_passed_over(rig, four_gpus, monkeypatch, tmp_path):
    (tmp_path / "driver").touch()
    monkeypatch.setattr(detect, "CUDA_OPERATION", f"open({str(tmp_path / 'driver')!r})")
    rig.needs_sandbox = False
    assert not rig.prepare().files_protected
    with standalone_runner(rig.settings, rig.path) as runner:  # as for `train best`
        assert not runner.prepare(rig.path, lambda *_: None, rig.cancel).conditions.files_protected


def test_steps_carry_the_gpus_use(rig, four_gpus, monkeypatch):
    monkeypatch.setattr(monitor, "SAMPLE_INTERVAL", 0)
    rig.run("import time; time.sleep(0.3); print('step 1 | loss: 1')")
    assert rig.heard.steps[0].gpu_use == 97


@pytest.mark.skipif(sys.platform != "linux" or len(devices.usable_cores()) < 2, reason="needs two cores")
def test_workers_on_a_cpu_get_disjoint_cores(rig, monkeypatch):
    monkeypatch.setenv("AUTORESEARCH_DEVICE", "cpu")
    rig.prepare(workers=2)
    script = "import os; print(*os.sched_getaffinity(0))"
    first, second = (rig.run(script, worker=worker) and set(rig.heard.text.split()) for worker in (0, 1))
    assert first and len(first) == len(second) and not first & second


def test_only_an_own_script_may_have_more_workers_than_cores(rig, monkeypatch):
    monkeypatch.setenv("AUTORESEARCH_DEVICE", "cpu")
    many = len(devices.usable_cores()) + 1
    rig.prepare(workers=many)
    assert rig.run(worker=many - 1).score == 3
    with pytest.raises(UserError, match="a core each"):
        builtin_slots(Device("cpu", "a processor"), [], devices.GpuLocks(), many)
