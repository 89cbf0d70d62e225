"""Gets a machine ready to run, and reports what it decided."""

import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from harness import attention_probe, script
from harness import device as devices
from harness.channel import HarnessError, announce
from harness.conditions import FREE_STEPS, SCORE_TOKENS, VARIABLE, RunSetup, score_token_limit
from harness.data import corpus, packing
from harness.data.sources import STANDARD_LIBRARY, Source, find_source
from harness.device import Sizes, find_device, largest_sizes, sizes_for
from harness.fitness import find_compiler, find_faults
from harness.protocol import (
    BY_HAND_CACHE,
    FULL_TFLOPS,
    Device,
    FactsRecord,
    PreparedRecord,
    Resize,
    cache_root,
)
from harness.speed import usable_cores, usual_seconds

ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF"


def locate(data: str | None, device: Device) -> tuple[Source, Path]:
    sizes = largest_sizes(device)
    name = sizes.data if data is None else data
    source = find_source(name, cache_root() / "downloads", large=device.kind == "cuda")
    return source, cache_root() / "data" / corpus.folder_name(source, sizes)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system frees the lock when its holder dies, so a killed `prepare` blocks nobody."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        announce("Waiting for another prepare")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def prepare(
    data: str | None, script_path: Path, *, by_hand: bool = False, tflops: float | None = None
) -> PreparedRecord:
    """`tflops` is the speed to size for, in place of the measured one."""
    device = find_device()
    if faults := find_faults(device):
        raise HarnessError(f"{faults[0].cause} {faults[0].fix}")
    # These two refuse a wrong value of their environment variable, before any download.
    attention_probe.candidates(device)
    score_token_limit()
    source, folder = locate(data, device)
    tflops = (
        None if device.kind == "cpu" else devices.nearest_speed(device, tflops or training_tflops(device))
    )
    sizes = sizes_for(device, tflops)
    constants = script.constants_to_write(script_path, sizes.constants)
    # A compile cache holds code. What runs outside the sandbox must not load what a campaign's runs wrote.
    own_cache = cache_root() / BY_HAND_CACHE
    compile_cache = own_cache if by_hand else cache_root() / "compile"
    compile_cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe, device, own_cache)
        manifest = corpus.read_manifest(folder) or build(source, largest_sizes(device), folder)
        backend = probing.result()
    scored = {SCORE_TOKENS: str(sizes.score_tokens)} if tflops else {}
    # The last two are writable, and outlive a run.
    off_limits = [cache_root() / "data", cache_root() / "downloads", compile_cache, Path("/dev/shm")]
    setup = RunSetup(
        device.kind,
        sizes.vocab_size,
        sizes.context,
        bf16=backend.bf16,
        compiles=backend.compiles,
        attention=backend.attention,
        kernel_path=backend.kernel_path,
        peak_flops=devices.peak_flops(device),
        warmup_tokens=FREE_STEPS * free_step_tokens(script_path, constants, device, sizes),
        train_folder=str(folder / "train"),
        validation_folder=str(folder / "validation"),
        off_limits=[str(path) for path in off_limits + raw_text(source)],
    )
    return PreparedRecord(
        device=device,
        budget=sizes.budget,
        constants={name: Resize(value, script.TEMPLATE[name]) for name, value in constants.items()},
        tflops=tflops,
        data=source.name,
        data_fingerprint=manifest.data_fingerprint,
        tokenizer_fingerprint=manifest.tokenizer_fingerprint,
        vocab_size=sizes.vocab_size,
        context=sizes.context,
        bf16=backend.bf16,
        train_tokens=len(packing.open_rows(folder / "train", sizes.context)) * sizes.context,
        train_paths=[path for path in (setup.train_folder, backend.kernel_path) if path],
        validation_paths=[setup.validation_folder],
        compile_cache=str(compile_cache),
        attention=backend.attention,
        compiles=backend.compiles,
        notes=corpus.choices(source, folder) + manifest.notes + notes_on(device, tflops) + backend.notes,
        env=scored | run_environment(device, compile_cache) | setup.as_environment(),
    )


def probe(device: Device, compile_cache: Path) -> attention_probe.Backend:
    with locked(cache_root() / "probes"):
        return attention_probe.find_backend(device, cache_root(), run_environment(device, compile_cache))


def build(source: Source, sizes: Sizes, folder: Path) -> corpus.Manifest:
    """Downloads are deleted once they are tokenized, so one build at a time may read them."""
    with locked(source.downloads or folder):
        return corpus.read_manifest(folder) or corpus.build(source, sizes, folder)


def measured_once(key: object, stage: str, measure: Callable[[], float]) -> float:
    file = cache_root() / "speeds" / sha256(ascii(key).encode()).hexdigest()[:16]
    with locked(file):
        if not file.is_file():
            announce(stage)
            file.with_suffix(".partial").write_text(repr(measure()))
            file.with_suffix(".partial").rename(file)
    return float(file.read_text())


def training_tflops(device: Device) -> float:
    """The speed of a matrix product. Uncompiled, a model gets about half as much out of it."""
    key = device.name, device.memory_mb, version("torch")
    speed = measured_once(key, "Measuring the GPU's speed", lambda: devices.measure_tflops(device))
    return speed if devices.compiles(device) else speed / 2


def free_step_tokens(script_path: Path, constants: dict[str, str], device: Device, sizes: Sizes) -> int:
    """A larger batch that the script keeps must still compile off the clock."""
    kept = None if "TOTAL_BATCH" in constants else script.read_sizes(script_path).get("TOTAL_BATCH")
    return min(
        max(sizes.step_tokens, kept if isinstance(kept, int) else 0), largest_sizes(device).step_tokens
    )


def notes_on(device: Device, tflops: int | None) -> list[str]:
    notes = []
    if tflops and tflops < FULL_TFLOPS:
        scored = sizes_for(device, tflops).score_tokens
        notes.append(f"Sized for {tflops} TFLOP/s, with a score on at most {scored:,} tokens.")
    if device.kind == "cuda" and not devices.compiles(device):
        notes.append("Runs are not compiled, as TORCH_COMPILE_DISABLE asks.")
    if device.shares_memory and not can_limit_memory():
        notes.append("Too large a model can hang this machine; with torch 2.11 or newer it only crashes.")
    return notes


def with_usual_speed(prepared: PreparedRecord, cores: list[int] | None = None) -> PreparedRecord:
    """Times the reference step, once for each machine. By default a GPU's runs keep the wall clock."""
    setup, threads = RunSetup(**json.loads(prepared.env[VARIABLE])), len(cores or ())
    environment = prepared.env | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    source = Path(__file__).with_name("reference.py").read_text(encoding="utf-8")
    machine = prepared.device.name, usable_cores(), threads, environment.get("OMP_NUM_THREADS")
    key, stage = (machine, version("torch"), source), "Measuring this machine's usual speed"
    try:
        seconds = measured_once(key, stage, lambda: usual_seconds(environment, cores))
    except HarnessError:
        if setup.device != "cuda":
            raise
        return prepared  # only a GPU that proves unsteady needs it
    setup = replace(setup, reference_seconds=None if setup.device == "cuda" else seconds)
    return msgspec.structs.replace(
        prepared, reference_seconds=seconds, env=prepared.env | setup.as_environment()
    )


def raw_text(source: Source) -> list[Path]:
    """Where the validation text also lies unprepared. A sandbox cannot hide the standard library."""
    if source.name == "starter":
        return [STANDARD_LIBRARY]
    return [Path(source.name)] if Path(source.name).is_absolute() else []


def run_environment(device: Device, compile_cache: Path) -> dict[str, str]:
    environment = {
        "HF_HUB_OFFLINE": "1",
        "PYTHONUNBUFFERED": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(compile_cache / "inductor"),
        "TRITON_CACHE_DIR": str(compile_cache / "triton"),
        # FlashAttention 3 is an autograd.Function, and a graph with one is otherwise traced in every run.
        "TORCHINDUCTOR_AUTOGRAD_CACHE_ALLOW_CUSTOM_AUTOGRAD": "1",
    }
    if device.kind == "cuda":
        environment[ALLOCATOR] = allocator_settings(device)
    if device.kind == "cpu":
        # Threads that spin while they wait lose most of their speed to one busy neighbour.
        environment["OMP_WAIT_POLICY"] = "PASSIVE"
        # Otherwise glibc hands each step's large tensors back to the system, and faults them in again.
        environment["MALLOC_TRIM_THRESHOLD_"] = environment["MALLOC_MMAP_THRESHOLD_"] = str(2**30)
        # A second thread's own arena ignores those, in some runs and not others, which costs up to a fifth.
        environment["MALLOC_ARENA_MAX"] = "1"
        environment["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"  # transparent huge pages
    for name in (SCORE_TOKENS, "OMP_NUM_THREADS", "CC"):
        if name in os.environ:
            environment[name] = os.environ[name]
    return environment


def allocator_settings(device: Device) -> str:
    """The user's, and ours for what those leave open."""
    theirs = os.environ.get(ALLOCATOR) or os.environ.get("PYTORCH_ALLOC_CONF", "")
    ours = {"expandable_segments": str(not devices.has_node("dxg"))}  # under WSL it fails on some machines
    if device.shares_memory and can_limit_memory():
        ours["per_process_memory_fraction"] = str(devices.SHARED_MEMORY_LIMIT)
    added = [f"{name}:{value}" for name, value in ours.items() if name not in theirs]
    return ",".join(filter(None, [theirs, *added]))


def can_limit_memory() -> bool:
    """Older releases may refuse the allocator's setting."""
    return tuple(map(int, version("torch").split(".")[:2])) >= (2, 11)


def facts(data: str | None) -> FactsRecord:
    device = find_device()
    source, folder = locate(data, device)
    backend = attention_probe.cached_backend(device, cache_root())
    return FactsRecord(
        device=device,
        budget=largest_sizes(device).budget,
        torch=version("torch"),
        compiler=find_compiler(),
        attention=backend.attention if backend else None,
        compiles=devices.compiles(device),
        data=source.name,
        data_ready=corpus.read_manifest(folder) is not None,
        cache=str(cache_root()),
        notes=backend.notes if backend else [],
        faults=find_faults(device),
    )
