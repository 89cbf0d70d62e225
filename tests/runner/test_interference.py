import contextlib
import os
import subprocess
import sys
import time

import pytest

from autoresearch_tui.judge.groups import SAME_LOAD
from autoresearch_tui.runner import limits, monitor
from autoresearch_tui.runner.devices import usable_cores
from autoresearch_tui.runner.interference import CpuTime, Interference, lost_seconds
from tests.runner.rig import Heard
from tests.support import SCRIPT


def seen(used, **more):
    return Interference(seconds=20, own=used.own, lost=lost_seconds(used), **more)


def verdict(used, rate=None, best=None, on_gpu=False, **more):
    return seen(used, **more).verdict(20, rate, best, on_gpu=on_gpu)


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


@pytest.fixture
def sleeping_machine(monkeypatch):
    """A run's listener. At the first step the calendar jumps by ten minutes, as after a suspend."""

    class Clock:
        slept = 0
        monotonic = staticmethod(time.monotonic)

        def time(self):
            return time.time() + self.slept

    monkeypatch.setattr(monitor, "time", clock := Clock())
    heard = Heard()
    heard.step = lambda _: setattr(clock, "slept", 600)
    return heard


def test_a_machine_that_slept_spoils_the_run(rig, sleeping_machine):
    result = rig.run(heard=sleeping_machine)
    assert result.score == 3 and "slept" in result.spoiled


def test_a_disturbed_run_that_times_out_is_spoiled_too(rig, sleeping_machine, monkeypatch):
    monkeypatch.setattr(limits, "STILLNESS", 1.5)
    result = rig.run(SCRIPT.replace('GATE = ""', 'GATE = "never"'), sleeping_machine)
    assert result.cause == "timeout" and "slept" in result.spoiled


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
