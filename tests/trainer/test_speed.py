"""The clock that counts seconds at the machine's usual speed. benchmarks/steady_clock.py measures it."""

import os
import sys
import threading
import time

import pytest

from benchmarks.steady_clock import busy_processes
from harness import clock, speed
from harness.conditions import VARIABLE, RunSetup, conditions

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the wait for a core")
STEP = 0.01  # seconds of the reference at usual speed


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


@linux
def test_waiting_for_a_core_is_left_out():
    with busy_processes(3 * len(os.sched_getaffinity(0))):
        began, watch = time.perf_counter(), speed.Stopwatch(on_cpu=True)
        spin(0.3)
        charged, real = watch.read(), time.perf_counter() - began
    assert 0.3 <= charged < 0.6 * real


@linux
def test_sleeping_and_work_in_another_thread_are_charged():
    watch = speed.Stopwatch(on_cpu=True)
    time.sleep(0.2)
    assert watch.read() > 0.15
    watch, thread = speed.Stopwatch(on_cpu=True), threading.Thread(target=spin, args=(0.2,))
    thread.start()
    thread.join()
    assert watch.read(paused=10.0) >= 0.2 / len(os.sched_getaffinity(0))  # even during a reference step


class Machine:
    """Stands for the time, the stopwatch and the reference, with a slowness that the test sets."""

    def __init__(self, slowness):
        self.slowness, self.now, self.paused, self.times = slowness, 0.0, 0.0, []

    def work(self, seconds):
        self.now += (took := seconds * self.slowness(self.now))
        return took

    def step(self):
        self.times.append(self.work(STEP))
        self.paused += self.times[-1]

    def stopwatch(self, on_cpu):
        self.began = self.now
        return self

    def read(self, paused):
        return self.now - self.began - paused

    def count_children(self):
        pass


@pytest.fixture
def steps_on(monkeypatch):
    def count(slowness, cost=lambda progress: 0.05):
        machine = Machine(slowness)
        monkeypatch.setattr(clock, "perf_counter", lambda: machine.now)
        monkeypatch.setattr(clock, "Stopwatch", machine.stopwatch)
        run = clock.Clock(clock.Budget(20.0, usual=STEP), machine)
        while run.seconds < run.budget:
            machine.work(cost(run.seconds / run.budget))
            run.end_step()
        return run.counted_steps, machine.paused / machine.now

    monkeypatch.setenv(VARIABLE, RunSetup("cpu", 8, 8, warmup_tokens=10**9).as_environment()[VARIABLE])
    conditions.cache_clear()
    yield count
    conditions.cache_clear()


@pytest.mark.parametrize(
    "slowness", [lambda _: 1.0, lambda _: 1.8, lambda _: 0.8, lambda now: 1.0 if now < 12 else 1.7]
)
def test_the_steps_do_not_depend_on_the_machines_speed(steps_on, slowness):
    steps, share = steps_on(slowness)
    assert steps == pytest.approx(400, rel=0.01)
    assert share < 0.15


def test_faster_code_earns_more_steps_and_so_does_a_ramp(steps_on):
    assert steps_on(lambda _: 1.5, lambda _: 0.025)[0] == pytest.approx(800, rel=0.01)
    assert steps_on(lambda _: 1.5, lambda at: 0.025 if at < 0.5 else 0.1)[0] == pytest.approx(500, rel=0.01)


def test_a_run_on_a_hopeless_machine_still_ends(steps_on):
    assert steps_on(lambda _: 50.0)[0] < 50


def test_a_stall_in_one_reference_step_buys_little():
    assert speed.capped_mean([0.01] * 49 + [2.0]) < 0.0103


@linux
def test_a_gpus_reference_is_not_forked(monkeypatch):
    """Importing Inductor starts CUDA's driver, and a fork cannot use the GPU after that."""
    monkeypatch.setattr(speed, "conditions", lambda: RunSetup("cuda", 96, 32))
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("forked"))
    monkeypatch.setattr(sys, "executable", "true")
    speed.Reference().close()
