"""A machine with a GPU, as the harness finds it: device files, torch's and NVML's answers, and a speed."""

import sys
import sysconfig
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pynvml
import torch

from harness import device, fitness

ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]  # as for CUDA 13


@dataclass(frozen=True)
class Machine:
    name: str = "NVIDIA H100 80GB HBM3"
    gigabytes: int = 80
    generation: int = 9
    tflops: float = 790
    node: str = "nvidiactl"
    driver: int | None = 13000  # the CUDA version that NVML reports; None where NVML fails
    build: str = "cuda"  # of torch: cuda, hip or cpu
    integrated: bool = False
    minor: int = 0  # of the compute capability
    lacks: str = ""  # headers, compiler, triton, or libcuda for linking

    @property
    def usable(self):
        if self.node == "kfd":
            return self.build == "hip"
        return self.build == "cuda" and (self.driver or 0) >= 13000


def stand_in_for(machine, root, patch=setattr):
    """Its files are written under `root`."""
    files = {f"dev/{machine.node or 'null'}": "", "include/Python.h": ""}
    files["sys/class/drm/card0/device/mem_info_vram_total"] = str(machine.gigabytes * 2**30)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    patch(device, "ROOT", root)
    headers = root / ("nowhere" if machine.lacks == "headers" else "include")
    python = {"get_path": lambda *_: str(headers), "get_python_version": sysconfig.get_python_version}
    patch(fitness, "sysconfig", SimpleNamespace(**python))
    patch(fitness, "find_spec", lambda name: None if name == machine.lacks else ModuleSpec(name, None))
    system = SimpleNamespace(platform="linux" if machine.node else "darwin", executable=sys.executable)
    for module in (device, fitness):
        patch(module, "sys", system)
    patch(device, "measure_tflops", lambda _: machine.tflops)
    _stand_in_for_libraries(machine, patch)


def _stand_in_for_libraries(machine, patch):
    def start_nvml():
        if machine.driver is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)

    gpu = SimpleNamespace(
        name=machine.name,
        total_memory=machine.gigabytes * 2**30,
        major=machine.generation,
        minor=machine.minor,
        is_integrated=machine.integrated,
    )
    patch(torch.version, "cuda", "13.0" if machine.build == "cuda" else None)
    patch(torch.version, "hip", "7.1" if machine.build == "hip" else None)
    patch(torch.cuda, "is_available", lambda: machine.usable)
    patch(torch.cuda, "device_count", lambda: 1)
    patch(torch.cuda, "get_device_properties", lambda _: gpu)
    patch(torch.cuda, "get_arch_list", lambda: ARCHITECTURES)
    patch(torch.backends.mps, "is_available", lambda: not machine.node)
    patch(pynvml, "nvmlInit", start_nvml)
    patch(pynvml, "nvmlDeviceGetCount", lambda: 1)
    patch(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index)
    patch(pynvml, "nvmlDeviceGetName", lambda _: machine.name)
    patch(pynvml, "nvmlSystemGetCudaDriverVersion", lambda: machine.driver)
