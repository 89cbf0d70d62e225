"""Which device there is, and the sizes that fit it. Torch is imported only where a GPU is possible."""

import os
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from harness.channel import HarnessError
from harness.protocol import Device, processor_fact, processor_name

GPU_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA, AMD, WSL

# Dense bf16 TFLOP/s from the makers' data sheets. The first name that the device's name contains wins.
PEAK_TFLOPS = {
    "H100 PCIe": 756.0,
    "H100 NVL": 835.0,
    "H200 NVL": 835.0,
    "H100": 989.5,
    "H200": 989.5,
    "A100-": 312.0,
    "A100 ": 312.0,
}


@dataclass(frozen=True)
class Sizes:
    vocab_size: int
    context: int
    score_tokens: int
    budget: float
    step_tokens: int
    data: str
    constants: dict[str, str] = field(default_factory=dict)  # source text, for the script's settings block


LARGE_GPU = Sizes(8192, 2048, 40 * 2**19, 300.0, 2**19, "climbmix")
MAC = Sizes(
    4096, 512, 2**18, 60.0, 2**14, "starter",
    {"SIZED_FOR": '"mps"', "DEPTH": "4", "HEAD_SIZE": "64", "TOTAL_BATCH": "2**14", "MICRO_BATCH": "16"},
)  # fmt: skip
CPU = Sizes(
    1024, 128, 2**16, 20.0, 2**11, "starter",
    {
        "SIZED_FOR": '"cpu"', "DEPTH": "4", "WIDTH_PER_LAYER": "32", "HEAD_SIZE": "32",
        "TOTAL_BATCH": "2**11", "MICRO_BATCH": "16",
    },
)  # fmt: skip


def find_device() -> Device:
    wanted = os.environ.get("AUTORESEARCH_DEVICE", "")
    if wanted not in ("", "cuda", "mps", "cpu"):
        raise HarnessError(f"AUTORESEARCH_DEVICE is {wanted!r}, but it must be cuda, mps or cpu.")
    possible = sys.platform == "darwin" or any(Path(file).exists() for file in GPU_DRIVER_FILES)
    device = find_gpu() if wanted != "cpu" and possible else None
    device = device or Device("cpu", processor_name(), 1, system_memory_mb())
    if wanted and wanted != device.kind:
        raise HarnessError(f"AUTORESEARCH_DEVICE is {wanted}, but torch finds no such device.")
    return device


def find_gpu() -> Device | None:
    import torch

    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        return Device("cuda", gpu.name, torch.cuda.device_count(), gpu.total_memory // 2**20)
    if torch.backends.mps.is_available():
        return Device("mps", "Apple GPU", 1, system_memory_mb())
    return None


def system_memory_mb() -> int:
    return psutil.virtual_memory().total // 2**20


def processor_has_bf16() -> bool:
    """With these instructions bf16 products are several times faster than float32; without, slower."""
    return "avx512_bf16" in processor_fact("flags").split()


def sizes_for(device: Device, bf16: bool = True, compiles: bool = True) -> Sizes:
    if device.kind != "cuda":
        return MAC if device.kind == "mps" else CPU
    # The default model takes about 350 MB a row. Half as much again is left for an agent to grow it.
    # Float32 about doubles that, and so does keeping every intermediate result uncompiled.
    row_mb = 525 * (1 if bf16 else 2) * (1 if compiles else 2)
    rows = next((rows for rows in (128, 64, 32, 16, 8, 4, 2) if rows * row_mb <= device.memory_mb), 1)
    if rows == 128:
        return LARGE_GPU
    return replace(LARGE_GPU, constants={"SIZED_FOR": '"small gpu"', "MICRO_BATCH": str(rows)})


def peak_flops(device: Device) -> float | None:
    return next((peak * 1e12 for name, peak in PEAK_TFLOPS.items() if name in device.name), None)


def find_compiler() -> str | None:
    """Triton builds its launchers with a C compiler."""
    return next(filter(None, map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))), None)
