"""Which device there is, and the sizes that fit it. Torch is imported only where a GPU is possible."""

import math
import os
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter

import psutil

from harness.channel import HarnessError
from harness.protocol import FULL_SIZE, FULL_TFLOPS, Device, processor_fact, processor_name

ROOT = Path("/")
SHARED_MEMORY_LIMIT = 0.8  # what a run may take of a GPU's memory, where it is the system's too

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
MAC = Sizes(4096, 512, 2**18, 60.0, 2**14, "starter", {"HEAD_SIZE": "64", "MICRO_BATCH": "16"})
CPU = Sizes(
    1024, 128, 2**16, 20.0, 2**11, "starter",
    {
        "SIZED_FOR": '"cpu"', "DEPTH": "4", "WIDTH": "128", "WIDTH_PER_LAYER": "32", "HEAD_SIZE": "32",
        "TOTAL_BATCH": "2**11", "MICRO_BATCH": "16",
    },
)  # fmt: skip

# By TFLOP/s: the depth, and the power of two of a step's tokens. Each makes about a thousand steps.
# Stored campaigns take their scored tokens from these rows, so a change raises SCORING_VERSION.
BY_SPEED = {
    "cuda": {
        FULL_TFLOPS: (8, 19), 256: (8, 17), 128: (6, 17), 64: (6, 16), 32: (5, 15), 16: (5, 14), 8: (4, 14),
        4: (4, 13),
    },
    "mps": {16: (4, 14), 8: (4, 13), 4: (4, 12), 2: (4, 11), 1: (4, 10)},
}  # fmt: skip
SCORED_STEPS = 40  # a run is scored on as many tokens as this many steps draw, as in the original


def has_node(name: str) -> bool:
    return (ROOT / "dev" / name).exists()


def wanted_kind() -> str:
    wanted = os.environ.get("AUTORESEARCH_DEVICE", "")
    if wanted not in ("", "cuda", "mps", "cpu"):
        raise HarnessError(f"AUTORESEARCH_DEVICE is {wanted!r}, but it must be cuda, mps or cpu.")
    return wanted


def find_device() -> Device:
    """The one that torch can use. `fitness` says whether that will do."""
    possible = sys.platform == "darwin" or any(map(has_node, ("nvidiactl", "kfd", "dxg")))  # NVIDIA, AMD, WSL
    device = find_gpu() if wanted_kind() != "cpu" and possible else None
    return device or Device("cpu", processor_name(), 1, system_memory_mb())


def find_gpu() -> Device | None:
    import torch

    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        return Device(
            "cuda",
            gpu.name,
            torch.cuda.device_count(),
            gpu.total_memory // 2**20,
            generation=0 if torch.version.hip else gpu.major,
            shares_memory=bool(gpu.is_integrated) or has_node("dxg"),
        )
    if torch.backends.mps.is_available():
        return Device("mps", "Apple GPU", 1, system_memory_mb())
    return None


def system_memory_mb() -> int:
    return psutil.virtual_memory().total // 2**20


def compiles(device: Device) -> bool:
    return device.kind == "cuda" and os.environ.get("TORCH_COMPILE_DISABLE") != "1"


def has_bf16(device: Device) -> bool:
    """With its own instructions, bf16 products are several times faster than float32; without, slower."""
    if device.kind != "cuda":
        return device.kind == "cpu" and "avx512_bf16" in processor_fact("flags").split()
    return not 0 < device.generation < 8


def measure_tflops(device: Device, size: int = 4096) -> float:
    """The fastest of a second's matrix products, so that a cold or briefly busy GPU does not look slow."""
    import torch

    dtype, times = torch.bfloat16 if has_bf16(device) else torch.float32, list[float]()
    try:
        matrix = torch.randn(size, size, dtype=dtype, device=device.kind)
        while len(times) < 3 or sum(times) < 1:
            began = perf_counter()
            for _ in range(8):
                product = matrix @ matrix
            product[0, 0].item()  # waits for them all
            times.append(perf_counter() - began)
    except RuntimeError as error:
        raise HarnessError(f"Torch cannot compute on the {device.name}: {error}".splitlines()[0]) from error
    return 8 * 2 * size**3 / min(times) / 1e12


def nearest_speed(device: Device, tflops: float) -> int:
    """The nearest speed that has sizes. They are powers of two, so noise seldom changes a size."""
    return min(BY_SPEED[device.kind], key=lambda speed: abs(math.log(speed / tflops)))


def largest_sizes(device: Device) -> Sizes:
    """The data is prepared for these, so that devices of one kind share their text and tokenizer."""
    return {"cuda": LARGE_GPU, "mps": MAC, "cpu": CPU}[device.kind]


def sizes_for(device: Device, tflops: int | None) -> Sizes:
    """`tflops` is from `nearest_speed`, and None on a CPU."""
    largest = largest_sizes(device)
    if tflops is None:
        return largest
    depth, power = BY_SPEED[device.kind][tflops]
    label = f"{'mps' if device.kind == 'mps' else 'small gpu'}, {tflops} TFLOP/s"
    constants = {
        "SIZED_FOR": f'"{FULL_SIZE if tflops == FULL_TFLOPS else label}"',
        "DEPTH": str(depth),
        "WIDTH": str(128 * math.ceil(depth / 2)),  # 64 a layer, in whole heads
        "TOTAL_BATCH": f"2**{power}",
        "MICRO_BATCH": str(rows_that_fit(device)),
    }
    return replace(
        largest,
        score_tokens=min(largest.score_tokens, SCORED_STEPS * 2**power),
        step_tokens=2**power,
        constants=constants | largest.constants,
    )


def rows_that_fit(device: Device) -> int:
    # The default model takes about 350 MB a row. Half as much again is left for an agent to grow it.
    # Float32 about doubles that, and so does keeping every intermediate result uncompiled.
    row_mb = 525 * (1 if has_bf16(device) else 2) * (1 if compiles(device) else 2)
    memory_mb = device.memory_mb * (SHARED_MEMORY_LIMIT if device.shares_memory else 1)
    return next((rows for rows in (64, 32, 16, 8, 4, 2) if rows * row_mb <= memory_mb), 1)


def peak_flops(device: Device) -> float | None:
    return next((peak * 1e12 for name, peak in PEAK_TFLOPS.items() if name in device.name), None)
