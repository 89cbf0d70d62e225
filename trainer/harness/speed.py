"""Takes the machine's speed out of the clock, so that a budget means seconds at its usual speed.

Two things slow a run through no fault of its code. Other processes make its threads wait for a core: Linux
counts that time, and `Stopwatch` leaves it out. And the cores themselves run slower at times, as in a virtual
machine or when hot: `Reference` times a fixed training step between the script's own, to see by how much.
"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean, median

import psutil

from harness.channel import CHANNEL, HarnessError, send
from harness.conditions import conditions
from harness.protocol import RECORDS_FD, ReferenceRecord, import_path

TRAINING_PER_REFERENCE = 8  # seconds of training for each second of reference steps
STALL = 2.0  # times the median; a slower reference step counts as this, or one stall would buy eight
_QUOTAS = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # cgroup versions 2 and 1


class Stopwatch:
    """The seconds that this process would have taken with the cores to itself. On a GPU, real seconds."""

    def __init__(self, on_cpu: bool) -> None:
        self._cores = usable_cores() if on_cpu and sys.platform == "linux" else 0.0
        self._children = self._children_before = self._read_children()
        self._threads = self._read_threads()
        self._work, self._began = time.process_time(), time.perf_counter()

    def read(self, paused: float = 0.0) -> float:
        """Threads may wait at the same time, so the work that was really done is a floor."""
        passed = time.perf_counter() - self._began - paused
        if not (threads := self._read_threads()):
            return passed
        busiest = waited = 0.0
        for name, (ran, queued) in threads.items():
            ran_before, queued_before = self._threads.get(name, (0.0, 0.0))
            busiest, waited = max(busiest, ran - ran_before), waited + (queued - queued_before)
        work = time.process_time() - self._work + self._children - self._children_before
        return max(passed - waited, busiest, work / self._cores)

    def count_children(self) -> None:
        """Too slow for every step. A script's own processes are its work, not another's load."""
        self._children = max(self._children, self._read_children())

    def _read_threads(self) -> dict[str, tuple[float, float]]:
        """The seconds that each has run, and waited for a core."""
        found = {}
        time.thread_time()  # brings the calling thread's count up to date
        for thread in Path("/proc/self/task").iterdir() if self._cores else ():
            with contextlib.suppress(OSError, ValueError):
                ran, waited, _ = (thread / "schedstat").read_bytes().split()
                found[thread.name] = int(ran) / 1e9, int(waited) / 1e9
        return found

    def _read_children(self) -> float:
        seconds = sum(os.times()[2:4])
        for child in psutil.Process().children(recursive=True) if self._cores else ():
            with contextlib.suppress(psutil.Error):
                seconds += sum(child.cpu_times()[:4]) * (child.pid != Reference.pid)
        return seconds


def usable_cores() -> float:
    cores = float(len(os.sched_getaffinity(0))) if sys.platform == "linux" else 1.0
    for names in _QUOTAS:
        with contextlib.suppress(OSError, ValueError):
            quota, period = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split()
            cores = min(cores, int(quota) / int(period)) if int(quota) > 0 else cores
    return cores


class Reference:
    """A process of its own that makes the reference steps, so that nothing the script sets can slow them."""

    pid = 0

    def __init__(self, environment: dict[str, str] | None = None, cores: list[int] | None = None) -> None:
        """With no environment, on Linux's CPU, it is a fork of this process, which must not have computed."""
        self.times: list[float] = []
        self.paused = 0.0  # real seconds that were spent waiting for it
        (their_input, requests), (answers, their_output) = os.pipe(), os.pipe()
        if environment is None and sys.platform == "linux" and conditions().device == "cpu":
            if not (pid := os.fork()):
                os.close(requests)
                try:
                    serve(their_input, their_output)
                finally:
                    os._exit(0)
        else:
            channel = [CHANNEL] if environment is None and CHANNEL >= 0 else []
            told = {RECORDS_FD: str(CHANNEL if channel else -1), **import_path(), **(environment or {})}
            code = f"from harness.speed import serve; serve({their_input}, {their_output}, {cores})"
            ends = [their_input, their_output, *channel]
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", code], env=os.environ | told, pass_fds=ends
            )
            pid = self._child.pid
        Reference.pid, self._requests, self._answers = pid, requests, answers
        os.close(their_input)
        os.close(their_output)

    def step(self) -> None:
        began = time.perf_counter()
        with contextlib.suppress(BrokenPipeError):
            os.write(self._requests, b"s")
        if not (answer := os.read(self._answers, 64)):
            raise HarnessError("The process that measures the machine's speed has ended.")
        self.times.append(float(answer))
        self.paused += time.perf_counter() - began

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.write(self._requests, b"q")
        os.close(self._requests)
        os.close(self._answers)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(Reference.pid, 0)


def usual_seconds(environment: dict[str, str], cores: list[int] | None) -> float:
    with contextlib.closing(Reference(environment, cores)) as reference:
        while len(reference.times) < 8 or sum(reference.times) < 0.6:
            reference.step()
    return median(reference.times)


def capped_mean(times: list[float]) -> float:
    most = STALL * median(times)
    return fmean(min(seconds, most) for seconds in times)


def serve(requests: int, answers: int, cores: list[int] | None = None) -> None:
    """The reference's process. It tells the launcher its figures itself, as a check on the script's."""
    if cores and sys.platform == "linux":
        os.sched_setaffinity(0, cores)
    from harness.reference import make_step

    step, times, total = make_step(), [], 0.0
    while os.read(requests, 1) == b"s":
        began, watch = time.perf_counter(), Stopwatch(conditions().device == "cpu")
        step()
        times.append(watch.read())
        total += time.perf_counter() - began
        os.write(answers, repr(times[-1]).encode())
    if times:
        send(ReferenceRecord(capped_mean(times), total))
