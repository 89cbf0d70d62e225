"""Gets a machine ready to run, and reports what it decided."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from harness import attention_probe, script
from harness.channel import HarnessError, announce
from harness.conditions import FREE_STEPS, VARIABLE, RunSetup
from harness.data import corpus
from harness.data.sources import STANDARD_LIBRARY, Source, find_source
from harness.device import Sizes, find_compiler, find_device, peak_flops, sizes_for
from harness.protocol import Device, FactsRecord, PreparedRecord, Resize, cache_root
from harness.speed import usable_cores, usual_seconds


def locate(data: str | None, device: Device, sizes: Sizes) -> tuple[Source, Path]:
    name = sizes.data if data is None else data
    source = find_source(name, cache_root() / "downloads", large=device.kind == "cuda")
    return source, cache_root() / "data" / corpus.folder_name(source, sizes)


@contextmanager
def alone(path: Path) -> Iterator[None]:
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


def prepare(data: str | None, script_path: Path, *, by_hand: bool = False) -> PreparedRecord:
    device = find_device()
    sizes = sizes_for(device)
    source, folder = locate(data, device, sizes)
    # A compile cache holds code. What runs outside the sandbox must not load what a campaign's runs wrote.
    own_cache = cache_root() / "compile-by-hand"
    compile_cache = own_cache if by_hand else cache_root() / "compile"
    compile_cache.mkdir(parents=True, exist_ok=True)
    with alone(cache_root() / "probes"):
        backend = attention_probe.find_backend(device, cache_root(), run_environment(device, own_cache))
    fitted = sizes_for(device, backend.bf16, backend.compiles)
    constants = script.constants_to_write(script_path, fitted.constants)
    with alone(folder):
        manifest = corpus.read_manifest(folder) or corpus.build(source, sizes, folder)
    # The last two are writable, and outlive a run.
    off_limits = [cache_root() / "data", cache_root() / "downloads", compile_cache, Path("/dev/shm")]
    conditions = RunSetup(
        device.kind,
        sizes.vocab_size,
        sizes.context,
        bf16=backend.bf16,
        compiles=backend.compiles,
        attention=backend.attention,
        kernel_path=backend.kernel_path,
        peak_flops=peak_flops(device),
        warmup_tokens=FREE_STEPS * sizes.step_tokens,
        train_folder=str(folder / "train"),
        validation_folder=str(folder / "validation"),
        off_limits=[str(path) for path in off_limits + raw_text(source)],
    )
    return PreparedRecord(
        device=device,
        budget=sizes.budget,
        constants={name: Resize(value, script.TEMPLATE[name]) for name, value in constants.items()},
        data=source.name,
        data_fingerprint=manifest.data_fingerprint,
        tokenizer_fingerprint=manifest.tokenizer_fingerprint,
        train_paths=[path for path in (conditions.train_folder, backend.kernel_path) if path],
        validation_paths=[conditions.validation_folder],
        compile_cache=str(compile_cache),
        attention=backend.attention,
        compiles=backend.compiles,
        notes=manifest.notes + backend.notes,
        env=run_environment(device, compile_cache) | conditions.as_environment(),
    )


def with_usual_speed(prepared: PreparedRecord, cores: list[int] | None = None) -> PreparedRecord:
    """Times the reference step, once for each machine. By default a GPU's runs keep the wall clock."""
    setup, threads = RunSetup(**json.loads(prepared.env[VARIABLE])), len(cores or ())
    environment = prepared.env | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    source = Path(__file__).with_name("reference.py").read_text(encoding="utf-8")
    machine = prepared.device.name, usable_cores(), threads, environment.get("OMP_NUM_THREADS")
    key = sha256(ascii((machine, version("torch"), source)).encode()).hexdigest()[:16]
    file = cache_root() / "speeds" / key
    with alone(file):
        if not file.is_file():
            announce("Measuring this machine's usual speed")
            try:
                file.with_suffix(".partial").write_text(repr(usual_seconds(environment, cores)))
            except HarnessError:
                if setup.device != "cuda":
                    raise
                return prepared  # only a GPU that proves unsteady needs it
            file.with_suffix(".partial").rename(file)
    seconds = float(file.read_text())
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
    environment = {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
    if device.kind == "cuda":
        environment |= {
            "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
            "TORCHINDUCTOR_CACHE_DIR": str(compile_cache / "inductor"),
            "TRITON_CACHE_DIR": str(compile_cache / "triton"),
        }
    if device.kind == "cpu":
        # Threads that spin while they wait lose most of their speed to one busy neighbour.
        environment["OMP_WAIT_POLICY"] = "PASSIVE"
        # Otherwise glibc hands each step's large tensors back to the system, and faults them in again.
        environment["MALLOC_TRIM_THRESHOLD_"] = environment["MALLOC_MMAP_THRESHOLD_"] = str(2**30)
    for name in ("AUTORESEARCH_SCORE_TOKENS", "OMP_NUM_THREADS", "CC"):
        if name in os.environ:
            environment[name] = os.environ[name]
    return environment


def facts(data: str | None) -> FactsRecord:
    device = find_device()
    sizes = sizes_for(device)
    source, folder = locate(data, device, sizes)
    backend = attention_probe.remembered(device, cache_root())
    return FactsRecord(
        device=device,
        budget=sizes.budget,
        torch=version("torch"),
        compiler=find_compiler(),
        attention=backend.attention if backend else None,
        compiles=backend.compiles if backend else find_compiler() is not None,
        data=source.name,
        data_ready=corpus.read_manifest(folder) is not None,
        cache=str(cache_root()),
        notes=backend.notes if backend else [],
    )
