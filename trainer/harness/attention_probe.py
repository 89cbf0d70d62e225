"""Chooses the attention back end: the first that loads, compiles and agrees with masked SDPA here."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from harness.channel import HarnessError, announce
from harness.conditions import RunSetup
from harness.device import compiles, has_bf16
from harness.fitness import UNCOMPILED
from harness.protocol import Device, import_path

CHECK_SECONDS = 600
PREFERRED = ("fa3", "varlen", "flex", "sdpa")
KERNELS = {"fa3": "kernels-community/flash-attn3", "fa3-varunneal": "varunneal/flash-attention-3"}
KERNEL_GENERATIONS = (8, 9)  # FlashAttention 3 is built for Ampere, Ada and Hopper


@dataclass(frozen=True)
class Backend:
    attention: str = "sdpa"
    compiles: bool = False
    bf16: bool = False
    kernel_path: str = ""
    notes: list[str] = field(default_factory=list)


def candidates(device: Device) -> tuple[str, ...]:
    wanted = os.environ.get("AUTORESEARCH_ATTENTION")
    known = dict.fromkeys((*PREFERRED, *KERNELS))
    if wanted and wanted not in known:
        raise HarnessError(f"AUTORESEARCH_ATTENTION is {wanted!r}, but it must be one of {', '.join(known)}.")
    if wanted and wanted != "sdpa" and device.kind != "cuda":
        raise HarnessError(f"The attention back end {wanted} needs a CUDA GPU.")
    fitting = (name for name in PREFERRED if name not in KERNELS or device.generation in KERNEL_GENERATIONS)
    return (wanted,) if wanted else tuple(fitting)


def cache_file(device: Device, cache: Path) -> Path:
    key = (device.name, version("torch"), version("kernels"), compiles(device), candidates(device))
    return cache / "probes" / f"{sha256(ascii(key).encode()).hexdigest()[:16]}.json"


def cached_backend(device: Device, cache: Path) -> Backend | None:
    if "sdpa" in candidates(device) and device.kind != "cuda":
        return Backend(bf16=has_bf16(device))
    file = cache_file(device, cache)
    backend = Backend(**json.loads(file.read_bytes())) if file.is_file() else None
    return backend if backend and Path(backend.kernel_path).exists() else None


def find_backend(device: Device, cache: Path, environment: dict[str, str]) -> Backend:
    backend = cached_backend(device, cache)
    if backend and not fetch_if_missing(candidates(device)[0], cache):
        return backend
    base = Backend(compiles=compiles(device), bf16=has_bf16(device))
    backend = first_that_passes(base, device, cache, environment)
    file = cache_file(device, cache)
    file.parent.mkdir(exist_ok=True)
    file.with_suffix(".partial").write_text(json.dumps(asdict(backend)))
    file.with_suffix(".partial").rename(file)
    return backend


def fetch_if_missing(name: str, cache: Path) -> bool:
    """True if it came just now. One failed download must not mean a slower back end for good."""
    if name not in KERNELS or kernel_folder(name, cache).exists():
        return False
    try:
        return bool(fetch(name, cache))
    except HarnessError:
        return False


def kernel_folder(name: str, cache: Path) -> Path:
    return cache / "kernels" / f"{name}-{version('torch')}"


def first_that_passes(base: Backend, device: Device, cache: Path, environment: dict[str, str]) -> Backend:
    notes: list[str] = []
    for name in candidates(device):
        announce(f"Checking the attention back end {name}")
        try:
            backend = replace(base, attention=name, kernel_path=fetch(name, cache))
            check(backend, device.kind, environment)
        except HarnessError as problem:
            notes.append(f"Passed over {name}: {str(problem).rstrip('.')}.")
        else:
            return replace(backend, notes=notes)
    how, choice = (" compiled", UNCOMPILED) if base.compiles else ("", "")
    raise HarnessError(f"No attention back end works{how} on {device.name}. {notes[-1]} {choice}".strip())


def fetch(name: str, cache: Path) -> str:
    """Runs have no network and cannot see the hub's cache, so they get the kernel in a folder of ours."""
    if name not in KERNELS:
        return ""
    folder = kernel_folder(name, cache)
    if folder.exists():  # runs may have it loaded
        return str(folder)
    try:
        build, partial = install(name), folder.with_name("partial")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(build, partial / "build" / build.name, copy_function=link_or_copy)
        partial.rename(folder)
    except Exception as error:  # no network, no build for this torch, an unreadable cache: try the next
        raise HarnessError(cause_in(f"{type(error).__name__}: {error}".splitlines()[0])) from error
    return str(folder)


def install(name: str) -> Path:
    from kernels import install_kernel  # type: ignore[import-untyped, unused-ignore]

    if name != "fa3":  # asking for it by name is the consent to run its author's code
        return Path(install_kernel(KERNELS[name], revision="main", trust_remote_code=True))
    try:
        return Path(install_kernel(KERNELS[name], version=1))
    except Exception:  # each version has builds for only some releases of torch
        return Path(install_kernel(KERNELS[name], version=2))


def link_or_copy(source: str, target: str) -> None:
    try:
        Path(target).hardlink_to(Path(source).resolve())
    except OSError:  # on another disk
        shutil.copy2(source, target)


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
        raise HarnessError(cause_in(result.stderr) or f"its check ended with status {result.returncode}.")


def cause_in(text: str) -> str:
    """The C compiler's own complaint, or else the last exception."""
    lines = text.strip().splitlines()
    compiler = [line for line in lines if re.search("fatal error: |cannot find -l", line)]
    errors = [line for line in lines if "Error" in line and not line.startswith(" ")]
    return (compiler or errors or lines or [""])[-1][:300]
