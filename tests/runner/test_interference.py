import contextlib
import itertools
import os
import subprocess
import sys
import time

import pytest

from autoresearch_tui.judge.groups import SAME_LOAD
from autoresearch_tui.runner import devices, interference, limits, monitor
from autoresearch_tui.runner.devices import DeviceSlot, Gpu, usable_cores
from autoresearch_tui.runner.interference import CpuTime, Interference, Sampler, lost_seconds
from tests.runner.rig import Heard
from tests.stand_ins.nvml import SharedGpu
from tests.support import SCRIPT


def seen(used, **more):
    return Interference(seconds=20, own=used.own, lost=lost_seconds(used), **more)


def verdict(used, rate=None, best=None, on_gpu=False, **more):
    return seen(used, **more).spoiled_by(20, rate, best, on_gpu=on_gpu)


ALONE = CpuTime(own=39, waited=0, busy=39, idle=1)
CROWDED = CpuTime(own=20, waited=19, busy=40)


@pytest.mark.parametrize(
    "used",
    [
        ALONE,
        CpuTime(own=37.5, waited=2.5, busy=40),  # our screen
        CpuTime(own=40, waited=200, busy=40),  # more threads than cores
        CpuTime(own=0.5, waited=1, busy=40),  # asleep, on a busy machine
        CpuTime(own=20, waited=0.2, busy=40),  # one thread, and a neighbour on the other core
        CpuTime(own=40, waited=300, busy=500, idle=780),  # held to a quota, on a large host
    ],
)
def test_these_are_no_load(used):
    assert seen(used).load < SAME_LOAD


def test_these_are_load_whether_or_not_the_run_was_slower():
    assert seen(CROWDED).load == pytest.approx(0.49, abs=0.01)
    assert seen(CpuTime(own=20, busy=40)).load == 0.5  # a system that does not count waiting
    assert seen(CpuTime(own=25, waited=0, busy=25, stolen=15)).load == 0.375


def test_a_slower_idea_is_not_spoiled_and_neither_is_one_that_lost_nothing():
    assert not verdict(ALONE, rate=50, best=100, on_gpu=True, rates=[50.0] * 100)
    assert not verdict(CROWDED, rate=99, best=100)
    assert not verdict(ALONE, rate=99, best=100, on_gpu=True, shared_gpu=20)


def test_these_spoil_a_run():
    assert "GPU" in verdict(ALONE, rate=50, best=100, on_gpu=True, shared_gpu=10)
    assert "GPU" in verdict(ALONE, rate=50, best=100, on_gpu=True, gpu_was_busy=True)
    assert "dropped" in verdict(ALONE, rate=70, best=100, on_gpu=True, rates=[100.0] * 70 + [40.0] * 30)


GPU = DeviceSlot("cuda", "H100", (Gpu("0", "H100", "GPU-0"),))
OURS, OURS_ON_THE_HOST, STRANGER = os.getpid(), -1, -2


@pytest.fixture
def gpu(monkeypatch):
    library = SharedGpu()
    for module in (devices, interference):
        monkeypatch.setattr(module, "nvml", lambda: library)
    return library


def verdict_on_a_slower_idea(gpu, starting, training):
    sampler = Sampler(GPU, found := Interference())
    for gpu.use in starting:
        sampler.sample(OURS, 0.5, starting=True, counts=False)
    gpu.use = training
    for _ in range(4):
        sampler.sample(OURS, 0.5, starting=False, counts=True)
    return found.spoiled_by(2, 80, 100, on_gpu=True)


@pytest.mark.parametrize("ours", [OURS, OURS_ON_THE_HOST], ids=["its own id", "the host's id"])
@pytest.mark.parametrize(("theirs", "tells", "spoils"), [(0, 1, 0), (3, 1, 0), (0, 0, 0), (45, 1, 1)])
def test_a_process_on_the_gpu_spoils_a_run_only_if_it_works(gpu, ours, theirs, tells, spoils):
    gpu.tells_use = tells
    found = verdict_on_a_slower_idea(gpu, [{STRANGER: 0}], {ours: 50, STRANGER: theirs})
    assert found == "another process used the GPU" * spoils


def test_a_gpu_must_be_busy_all_through_the_start_to_spoil_a_run(gpu):
    assert not verdict_on_a_slower_idea(gpu, [{OURS: 90}, {OURS: 0}, {OURS: 90}], {OURS: 99})
    assert verdict_on_a_slower_idea(gpu, [{OURS: 90}] * 3, {OURS: 99})


def test_running_out_of_memory_is_spoiled_only_by_more_than_the_best_ran_beside(rig, gpu):
    rig.prepare()
    rig.runner.trainer.run_environment.slots[0] = GPU
    gpu.held_gb = 5
    best, failing = rig.run(), "raise RuntimeError('CUDA out of memory.')"
    assert not best.spoiled and not rig.run(failing, best=best).spoiled
    gpu.held_gb = 30
    assert rig.run(failing, best=best).spoiled == "other processes held 30 GB of the GPU's memory"
    assert not rig.run("raise KeyError", best=best).spoiled


@pytest.fixture
def sleeps(monkeypatch):
    """Makes a listener. At the first output with this text, or in this phase, ten minutes pass at once."""
    slept, real = [], monitor.clock
    monkeypatch.setattr(monitor, "clock", lambda: real() + 600 * bool(slept))

    def listener(mark):
        heard = Heard()
        heard.phase = lambda phase: phase == mark and slept.append(True)
        heard.output = lambda data: mark.encode() in data and slept.append(True)
        return heard

    return listener


def test_a_machine_that_slept_spoils_the_run(rig, sleeps):
    result = rig.run(heard=sleeps("step"))
    assert result.score == 3 and "slept" in result.spoiled


@pytest.mark.parametrize(("ending", "cause"), [("time.sleep(60)", "timeout"), ("raise OSError", "exception")])
def test_a_disturbed_run_that_crashes_is_spoiled_too(rig, sleeps, monkeypatch, ending, cause):
    monkeypatch.setattr(limits, "IDLE_LIMIT", 1.5)
    result = rig.run(SCRIPT + f"print(flush=True)\n{ending}", sleeps("step"))
    assert result.cause == cause and "slept" in result.spoiled


def test_steps_of_the_calendar_spoil_nothing(rig, monkeypatch):
    steps, real = itertools.count(0, 4), time.time
    monkeypatch.setattr(time, "time", lambda: real() + next(steps))
    assert not rig.run().spoiled


@pytest.mark.parametrize(("when", "spoils"), [("(0.0%)", False), ("(50.0%)", True), ("val_bpb", False)])
def test_a_stall_spoils_a_timed_script_only_while_its_budget_runs(rig, sleeps, when, spoils):
    script = """
        import time
        for step in range(3):
            print(f"step {step:05} ({step * 50:.1f}%) | loss: 1.0 | remaining: {2 - step}s", flush=True)
            time.sleep(0.3)
        print("val_bpb: 1")
    """
    result = rig.run(script, sleeps(when))
    assert result.score == 1 and bool(result.spoiled) == spoils and result.seconds > 600


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["compiling", "scoring"])
def test_a_stall_off_the_clock_spoils_no_run_of_our_trainer(ours, sleeps, phase):
    result = ours.run(ours.script, sleeps(phase))
    assert result.score and "slept" not in result.spoiled and result.seconds > 600


@contextlib.contextmanager
def one_busy_core():
    before = usable_cores()
    os.sched_setaffinity(0, before[:1])
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as hog:
        try:
            yield
        finally:
            hog.kill()
            os.sched_setaffinity(0, before)


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="needs the scheduler's counts")  # noqa: PTH110
def test_a_real_neighbour_is_load_to_a_script_that_computes_but_not_to_one_that_sleeps(rig):
    script = "import time\nend = time.time() + 5\nwhile time.time() < end: {}\nprint('val_bpb: 1')"
    with one_busy_core():
        assert rig.run(script.format("pass")).load > 0.25
        assert not rig.run(script.format("time.sleep(0.1)")).load
