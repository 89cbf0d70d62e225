"""Chooses the attention back end: the first that loads, compiles and agrees with masked SDPA here."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from harness.channel import HarnessError, announce
from harness.conditions import RunSetup
from harness.device import find_compiler, processor_has_bf16
from harness.protocol import Device, import_path

CHECK_SECONDS = 600
PREFERRED = ("fa3", "varlen", "flex", "sdpa")
KERNELS = {"fa3": "kernels-community/flash-attn3", "fa3-varunneal": "varunneal/flash-attention-3"}


@dataclass(frozen=True)
class Backend:
    attention: str = "sdpa"
    compiles: bool = False
    bf16: bool = False
    kernel_path: str = ""
    notes: list[str] = field(default_factory=list)


def candidates() -> tuple[str, ...]:
    wanted = os.environ.get("AUTORESEARCH_ATTENTION")
    known = dict.fromkeys((*PREFERRED, *KERNELS))
    if wanted and wanted not in known:
        raise HarnessError(f"AUTORESEARCH_ATTENTION is {wanted!r}, but it must be one of {', '.join(known)}.")
    return (wanted,) if wanted else PREFERRED


def memory_file(device: Device, cache: Path) -> Path:
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()  # Triton needs them too
    key = (device.name, version("torch"), version("kernels"), find_compiler(), headers, candidates())
    return cache / "probes" / f"{sha256(ascii(key).encode()).hexdigest()[:16]}.json"


def remembered(device: Device, cache: Path) -> Backend | None:
    if device.kind != "cuda":
        if "sdpa" not in candidates():
            raise HarnessError(f"The attention back end {candidates()[0]} needs a CUDA GPU.")
        return Backend(bf16=device.kind == "cpu" and processor_has_bf16())
    file = memory_file(device, cache)
    backend = Backend(**json.loads(file.read_bytes())) if file.is_file() else None
    return backend if backend and Path(backend.kernel_path).exists() else None


def find_backend(device: Device, cache: Path, environment: dict[str, str]) -> Backend:
    backend = remembered(device, cache)
    if backend and not (device.kind == "cuda" and kernel_has_arrived(cache)):
        return backend
    return choose(device, cache, environment)


def kernel_has_arrived(cache: Path) -> bool:
    """One failed download must not leave a machine on a slower back end for good."""
    first = candidates()[0]
    if first not in KERNELS or kernel_folder(first, cache).exists():
        return False
    try:
        return bool(fetch(first, cache))
    except HarnessError:
        return False


def kernel_folder(name: str, cache: Path) -> Path:
    return cache / "kernels" / f"{name}-{version('torch')}"


def choose(device: Device, cache: Path, environment: dict[str, str]) -> Backend:
    import torch

    bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    backend = first_that_passes(Backend(bf16=bf16), device, cache, environment)
    file = memory_file(device, cache)
    file.parent.mkdir(exist_ok=True)
    file.with_suffix(".partial").write_text(json.dumps(asdict(backend)))
    file.with_suffix(".partial").rename(file)
    return backend


def first_that_passes(base: Backend, device: Device, cache: Path, environment: dict[str, str]) -> Backend:
    compiler = find_compiler()
    notes = [] if compiler else ["No C compiler was found, so runs are not compiled and are slower."]
    for compiles in (True, False) if compiler else (False,):
        for name in candidates():
            announce(f"Checking the attention back end {name}")
            try:
                backend = replace(base, attention=name, compiles=compiles, kernel_path=fetch(name, cache))
                check(backend, device.kind, environment)
            except HarnessError as problem:
                notes.append(f"Passed over {name}{', compiled' if compiles else ''}: {problem}")
            else:
                return replace(backend, notes=notes)
    raise HarnessError(f"No attention back end works on {device.name}. {notes[-1]}")


def fetch(name: str, cache: Path) -> str:
    """Runs have no network and cannot see the hub's cache, so they get a copy of the kernel."""
    if name not in KERNELS:
        return ""
    folder = kernel_folder(name, cache)
    if folder.exists():  # runs may have it loaded
        return str(folder)
    try:
        from kernels import install_kernel  # type: ignore[import-untyped, unused-ignore]

        if name == "fa3":
            build = install_kernel(KERNELS[name], version=1)
        else:  # asking for it by name is the consent to run its author's code
            build = install_kernel(KERNELS[name], revision="main", trust_remote_code=True)
        partial = folder.with_name("partial")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(build, partial / "build" / build.name)
        partial.rename(folder)
    except Exception as error:  # no network, no build for this torch, an unreadable cache: try the next
        raise HarnessError(last_line(f"{type(error).__name__}: {error}".splitlines()[0])) from error
    return str(folder)


def check(backend: Backend, device: str, environment: dict[str, str]) -> None:
    """In a process of its own, since a kernel built for another GPU can abort or poison the CUDA context."""
    setup = RunSetup(device, 0, 256, backend.bf16, backend.compiles, backend.attention, backend.kernel_path)
    ours = setup.as_environment() | import_path()
    try:
        result = subprocess.run(
            [sys.executable, "-P", "-c", "from harness.attention import check; check()"],
            env=os.environ | environment | ours,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=CHECK_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise HarnessError(f"its check did not end within {CHECK_SECONDS} s.") from error
    if result.returncode:
        raise HarnessError(last_line(result.stderr) or f"its check ended with status {result.returncode}.")


def last_line(text: str) -> str:
    lines = text.strip().splitlines()
    errors = [line for line in lines if "Error" in line and not line.startswith(" ")]
    return (errors or lines or [""])[-1][:300]
