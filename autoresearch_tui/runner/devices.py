"""The machine's devices, and each worker's share of them. No torch: it takes seconds to import."""

import contextlib
import os
import platform
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import psutil

from harness.protocol import Device, processor_name

from .. import files
from ..campaign.settings import Settings
from ..errors import UserError
from .cache import cache_folder

VISIBLE = "CUDA_VISIBLE_DEVICES"
_SEVERAL_GPUS = re.compile(r"torchrun|torch\.distributed|accelerate +launch|deepspeed|mpirun")


@dataclass(frozen=True)
class Gpu:
    word: str  # what CUDA_VISIBLE_DEVICES calls it
    name: str
    uuid: str = ""  # empty where NVML does not know it


@dataclass(frozen=True)
class DeviceSlot:
    """Where one worker's runs go."""

    kind: str  # cuda, mps or cpu
    name: str
    gpus: tuple[Gpu, ...] = ()
    cores: tuple[int, ...] = ()  # empty for all

    def environment(self) -> dict[str, str]:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(len(self.cores)))
        chosen = {VISIBLE: ",".join(gpu.word for gpu in self.gpus)} if self.gpus else {}
        if self.gpus and VISIBLE not in os.environ:
            chosen["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # NVML's order, which the numbers came from
        return chosen | (threads if self.cores else {})


@cache
def nvml() -> Any:
    """The library, started; None without an NVIDIA driver."""
    if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
        return None
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


def installed_gpus() -> list[Gpu]:
    library, found = nvml(), []
    for index in range(library.nvmlDeviceGetCount() if library else 0):
        with contextlib.suppress(library.NVMLError):
            handle = library.nvmlDeviceGetHandleByIndex(index)
            found.append(
                Gpu(str(index), library.nvmlDeviceGetName(handle), library.nvmlDeviceGetUUID(handle))
            )
    return found


def listed_gpus() -> list[str]:
    """The words of CUDA_VISIBLE_DEVICES. As in CUDA, the list ends at the first that names no device."""
    words: list[str] = []
    for word in os.environ.get(VISIBLE, "").replace(" ", "").split(","):
        if not re.fullmatch(r"\d+|(GPU|MIG)-.+", word):
            break
        words += [word] if word not in words else []
    return words


def visible_gpus() -> list[Gpu]:
    installed = installed_gpus()
    if VISIBLE not in os.environ or not installed:
        return installed
    found = []
    for word in listed_gpus():
        same = [gpu for gpu in installed if gpu.word == word or gpu.uuid.startswith(word)]
        if same:
            found.append(Gpu(word, same[0].name, same[0].uuid))
        elif word.startswith("MIG-"):
            found.append(Gpu(word, f"{installed[0].name} MIG"))
    return found


def gpu_load(gpu: Gpu) -> tuple[float, list[int]] | None:
    """Per cent in use, and the processes that compute on it."""
    library = nvml()
    if library and gpu.uuid:
        with contextlib.suppress(library.NVMLError):
            handle = library.nvmlDeviceGetHandleByUUID(gpu.uuid)
            users = library.nvmlDeviceGetComputeRunningProcesses(handle)
            return float(library.nvmlDeviceGetUtilizationRates(handle).gpu), [user.pid for user in users]
    return None


def usable_cores() -> list[int]:
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def kind_without_nvidia() -> str:
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return "mps"
    return "cuda" if Path("/dev/kfd").exists() else "cpu"  # torch calls ROCm `cuda`


def _physical_core(core: int) -> int:
    """Hardware threads of one core slow each other, so they go to the same worker where they can."""
    try:
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list").read_text()
        return int(re.split("[,-]", siblings)[0])
    except (OSError, ValueError):
        return core


def cpu_slots(name: str, workers: int) -> list[DeviceSlot]:
    """Equal, disjoint shares, so that the workers' scores compare; with too few cores, all share all."""
    cores = sorted(usable_cores(), key=_physical_core)
    share = len(cores) // workers if workers > 1 else 0
    return [DeviceSlot("cpu", name, cores=tuple(cores[n * share : (n + 1) * share])) for n in range(workers)]


def describe(slot: DeviceSlot) -> str:
    if slot.kind != "cpu":
        return slot.name if len(slot.gpus) < 2 else f"{len(slot.gpus)} × {slot.name}"
    count = len(slot.cores or usable_cores())
    return f"CPU ({count} core{'s' * (count != 1)})"


class GpuLocks:
    """Locks that keep two campaigns off one GPU. The kernel frees them when their holder dies."""

    def __init__(self, *, exclusive: bool = True) -> None:
        self._exclusive = exclusive
        self._held: list[IO[bytes]] = []

    def take(self, gpus: list[Gpu], count: int) -> list[Gpu]:
        if count > len(gpus):
            raise UserError(f"--workers {count} needs a GPU each, and {len(gpus)} can be seen here.")
        taken: list[Gpu] = []
        for gpu in sorted(gpus, key=lambda gpu: bool((load := gpu_load(gpu)) and load[1])):  # idle ones first
            if len(taken) < count and (not self._exclusive or self._lock(gpu)):
                taken.append(gpu)
        if len(taken) < count:
            self.release()
            raise UserError(
                f"Another campaign is using {len(gpus) - len(taken)} of the {len(gpus)} GPUs here, and "
                f"this one needs {count}. Stop that campaign, or name free GPUs in {VISIBLE}."
            )
        return sorted(taken, key=gpus.index)

    def _lock(self, gpu: Gpu) -> bool:
        path = _lock_path(gpu)
        held = files.acquire_lock(path, timeout=0)
        self._held += [held] if held else []
        return held is not None

    def release(self) -> None:
        while self._held:
            self._held.pop().close()


def _lock_path(gpu: Gpu) -> Path:
    name = gpu.uuid or f"{platform.node()}-{gpu.word}"
    return cache_folder("devices") / f"{name.replace('/', '-')}.lock"


def claimed_gpus() -> list[Gpu]:
    """Those whose locks this process holds; with no lock, all that it may use."""
    gpus, held = wanted_gpus(), {Path(file.path) for file in psutil.Process().open_files()}
    return [gpu for gpu in gpus if _lock_path(gpu).resolve() in held] or gpus


def wanted_gpus() -> list[Gpu]:
    return [] if os.environ.get("AUTORESEARCH_DEVICE") == "cpu" else visible_gpus()


def claim_gpus(locks: GpuLocks, workers: int) -> list[Gpu]:
    gpus = wanted_gpus()
    return locks.take(gpus, workers) if gpus else []


def builtin_slots(device: Device, gpus: Sequence[Gpu], locks: GpuLocks, workers: int) -> list[DeviceSlot]:
    """`device` is what torch found, which has the last word: it may be a build for the CPU, or for ROCm."""
    if device.kind == "cpu":
        locks.release()
        if workers > (cores := len(usable_cores())):
            raise UserError(f"--workers {workers} needs a core each, and this machine gives us {cores}.")
        return cpu_slots(device.name, workers)
    if not gpus:
        words = listed_gpus() or map(str, range(device.count))
        gpus = locks.take([Gpu(word, device.name) for word in words], workers)
    return [DeviceSlot(device.kind, gpu.name, (gpu,)) for gpu in gpus]


def own_script_slots(settings: Settings, locks: GpuLocks) -> list[DeviceSlot]:
    gpus, workers = wanted_gpus(), settings.workers
    if not gpus and len(listed_gpus()) >= workers > 1:  # of another maker, which NVML does not see
        gpus = [Gpu(word, "GPU") for word in listed_gpus()]
    if not gpus:
        kind = kind_without_nvidia()
        if kind == "cpu":
            return cpu_slots(processor_name(), workers)
        return [DeviceSlot(kind, "Apple GPU" if kind == "mps" else "AMD GPU")] * workers
    if workers == 1 and (VISIBLE in os.environ or _SEVERAL_GPUS.search(settings.train_command or "")):
        return [DeviceSlot("cuda", gpus[0].name, tuple(locks.take(gpus, len(gpus))))]
    return [DeviceSlot("cuda", gpu.name, (gpu,)) for gpu in locks.take(gpus, workers)]


def idle_remarks(slots: Sequence[DeviceSlot]) -> list[str]:
    used, there = sum(len(slot.gpus) for slot in slots), len(wanted_gpus())
    if there > used > 0:
        return [f"This campaign leaves {there - used} of {there} GPUs idle; --workers {there} uses them all."]
    if slots[0].kind == "cpu" and len(slots) > len(usable_cores()):
        return [f"{len(slots)} workers share {len(usable_cores())} cores, and will slow each other."]
    return []
