"""What the rest of the machine did to a run: the load that it ran under, and what spoiled it outright."""

import contextlib
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from .devices import DeviceSlot, Gpu, gpu_load, nvml, usable_cores
from .limits import process_tree

GAP = 2.0  # seconds between two looks at the clock; more, and the machine or the supervisor stood still
LOST = 0.15  # the share of a run's work that must be lost; a screen or an agent costs a few per cent
SLOWER = 0.95  # of the best code's throughput; a run that reaches it lost nothing that matters
BUSY = 30  # per cent of a GPU; a desktop uses less
WORKING = 10  # per cent of a GPU that a process must use, to count as more than idle
SHORTEST = 0.9  # seconds of work; the kernel's counts say nothing about less


@dataclass(frozen=True)
class CpuTime:
    """Seconds, summed over the run's cores."""

    own: float = 0.0  # the run worked
    waited: float | None = None  # it was ready, but had no core; None where the system does not tell
    busy: float = 0.0  # anything worked
    idle: float = 0.0
    stolen: float = 0.0  # the host of a virtual machine ran something else
    ran: dict[Path, float] = field(default_factory=dict)  # by thread, where the system tells


def lost_seconds(used: CpuTime) -> float:
    """Waiting counts only as far as others worked on full cores: a run can also queue behind itself."""
    total = used.busy + used.idle + used.stolen
    stolen = used.stolen * used.own / used.busy if used.busy > 0 else 0.0
    if used.idle > 0.3 * total:
        return stolen
    foreign = max(0.0, used.busy - used.own)
    return stolen + min(foreign, used.own if used.waited is None else used.waited)


@dataclass
class Interference:
    """What the samples of one run add up to, in seconds unless it says otherwise."""

    seconds: float = 0.0  # sampled
    own: float = 0.0  # that the run worked
    lost: float = 0.0  # to other processes
    waited: float = 0.0  # for a core, whoever had it
    ran: dict[Path, float] = field(default_factory=dict)  # by thread
    asleep: float = 0.0  # while the budget was being spent
    stopped: float = 0.0  # by a signal
    shared_gpu: float = 0.0  # with another process
    gpu_was_busy: bool = False  # all through the run's start; NVML does not list other containers' processes
    rates: list[float] = field(default_factory=list)  # tokens a second, while on the clock

    def forget_load(self) -> None:
        """All that was counted in seconds."""
        self.seconds = self.own = self.lost = self.waited = self.shared_gpu = self.asleep = self.stopped = 0.0
        self.ran.clear()

    def spoiled_by(self, seconds: float, rate: float | None, best_rate: float | None, *, on_gpu: bool) -> str:
        """What spoiled a run that took this long, or nothing."""
        if self.asleep > max(GAP, 0.01 * seconds):
            return f"the machine slept or stood still for {self.asleep:.0f} s"
        if self.stopped > max(1.0, 0.02 * seconds):
            return f"the run was suspended for {self.stopped:.0f} s"
        slower = rate < SLOWER * best_rate if rate and best_rate else None
        if slower is False:
            return ""
        if slower and (self.gpu_was_busy or self.shared_gpu > 0.1 * self.seconds):
            return "another process used the GPU"
        if on_gpu and self._dipped() and (slower or self.shared_gpu):
            return "its throughput dropped for part of the run"
        return ""

    @property
    def load(self) -> float | None:
        """The share of its processor time that others took; None for a run too short to tell.

        A script that mostly sleeps loses nothing so.
        """
        if self.seconds <= SHORTEST:
            return None
        wanted = self.own + self.lost
        return round(self.lost / wanted, 3) if wanted > max(SHORTEST, 0.5 * self.seconds) else 0.0

    def _dipped(self) -> bool:
        if len(self.rates) < 20:
            return False
        return statistics.harmonic_mean(self.rates) < (1 - LOST) * statistics.quantiles(self.rates, n=10)[-1]


class Sampler:
    """Adds to an Interference from the system's counters, each time it is called."""

    def __init__(self, slot: DeviceSlot, interference: Interference) -> None:
        self.slot, self.interference = slot, interference
        self.gpu_use: float | None = None
        self.peak_memory = 0
        self._before: dict[object, float] = {}
        self._read_until: dict[Gpu, int] = {}  # by NVML's own timestamps

    def sample(self, pid: int, seconds: float, *, starting: bool, counts: bool) -> bool:
        """Returns whether the run did any work in these seconds."""
        processes = process_tree(pid)
        first, used = not self._before, self._usage(processes)
        shared = self._sample_gpus([process.pid for process in processes])
        if first or (starting and self.interference.gpu_was_busy):  # the first can still show the last run
            self.interference.gpu_was_busy = (self.gpu_use or 0) > BUSY
        if counts and not first:
            self.interference.seconds += seconds
            self.interference.own += used.own
            self.interference.waited += used.waited or 0.0
            for thread, ran in used.ran.items():  # one that the last sample missed shows its whole life
                self.interference.ran[thread] = self.interference.ran.get(thread, 0.0) + min(ran, seconds)
            self.interference.lost += lost_seconds(used)
            self.interference.shared_gpu += seconds * shared
            self.interference.stopped += seconds * any(map(_is_stopped, processes))
        return used.own > 0.01 * seconds or bool(self.gpu_use)

    def _usage(self, processes: Sequence[psutil.Process]) -> CpuTime:
        now: dict[object, float] = {}

        def grown(key: object, value: float) -> float:
            now[key] = value
            return max(0.0, value - self._before.get(key, 0.0))

        own, ran, waits, memory = 0.0, {}, [], 0
        for process in processes:
            with contextlib.suppress(psutil.Error):
                own += grown(process.pid, sum(process.cpu_times()[:4]))
                for thread, running, waiting in _thread_times(process.pid):
                    ran[thread] = grown((thread, "ran"), running)
                    waits.append(grown((thread, "waited"), waiting))
                memory += process.memory_info().rss
        busy, idle, stolen = (grown(name, value) for name, value in _core_times(self.slot).items())
        self._before, self.peak_memory = now, max(self.peak_memory, memory)
        return CpuTime(own, sum(waits) if waits else None, busy, idle, stolen, ran)

    def _sample_gpus(self, pids: Sequence[int]) -> bool:
        """Whether another process works on one. In a container ours has the host's number, so one is ours."""
        loads = {gpu: load for gpu in self.slot.gpus if (load := gpu_load(gpu))}
        self.gpu_use = statistics.fmean(use for use, _ in loads.values()) if loads else None
        working = [self._working_on(gpu) & set(users) for gpu, (_, users) in loads.items() if len(users) > 1]
        return any(len(users) > max(1, len(users & set(pids))) for users in working)

    def _working_on(self, gpu: Gpu) -> set[int]:
        """Since the last look, if any. NVML raises where nothing worked, or the driver does not tell."""
        library, since = nvml(), self._read_until.get(gpu, 0)
        try:
            handle = library.nvmlDeviceGetHandleByUUID(gpu.uuid)
            samples = library.nvmlDeviceGetProcessUtilization(handle, since)
        except library.NVMLError:
            return set()
        self._read_until[gpu] = max((sample.timeStamp for sample in samples), default=since)
        return {sample.pid for sample in samples if since and sample.smUtil >= WORKING}


def gpu_memory_used(slot: DeviceSlot) -> float:
    """Gigabytes, on the fullest of its GPUs; 0 where NVML does not tell."""
    library, used = nvml(), [0]
    for gpu in slot.gpus if library else ():
        with contextlib.suppress(library.NVMLError):
            used.append(library.nvmlDeviceGetMemoryInfo(library.nvmlDeviceGetHandleByUUID(gpu.uuid)).used)
    return round(max(used) / 2**30, 1)


def _is_stopped(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def _thread_times(pid: int) -> list[tuple[Path, float, float]]:
    """The seconds that each thread has run, and waited for a core."""
    times = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError, ValueError):  # it has ended
                ran, waited, _ = (thread / "schedstat").read_bytes().split()
                times.append((thread, int(ran) / 1e9, int(waited) / 1e9))
    return times


def _core_times(slot: DeviceSlot) -> dict[str, float]:
    everywhere = psutil.cpu_times(percpu=True)
    times = [everywhere[core] for core in slot.cores or usable_cores() if core < len(everywhere)]
    return {
        "busy": sum(core.user + core.system + core.nice for core in times),
        "idle": sum(core.idle + getattr(core, "iowait", 0.0) for core in times),
        "stolen": sum(getattr(core, "steal", 0.0) for core in times),
    }
