"""All that the harness and the program that launches it must agree on. Both import this; it needs no torch.

The harness reports in records: one JSON object a line, with its kind in `type`, written to the descriptor
that RECORDS_FD names. A reader ignores unknown kinds and keys, and checks the rest: a script can forge them.
"""

import os
import platform
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

# Raise it when the same weights would get another score. A campaign resumes only under its own.
SCORING_VERSION = 1
RECORDS_FD = "AUTORESEARCH_RECORDS_FD"
BY_HAND_CACHE = "compile-by-hand"  # under the cache: what is compiled outside the sandbox
MOST_SLOWDOWN = 6.0  # real seconds for each of the budget; past this a run is cut short
FULL_TFLOPS = 512  # a device of this speed gets the largest sizes of its kind
# Values of the script's SIZED_FOR: the template's, and what a GPU that gets the original's sizes writes.
UNSIZED, FULL_SIZE = "large gpu", f"large gpu, {FULL_TFLOPS} TFLOP/s"

Count = Annotated[int, Meta(ge=0, le=2**62)]


def cache_root() -> Path:
    from platformdirs import user_cache_dir

    return (
        Path(os.environ.get("AUTORESEARCH_CACHE") or user_cache_dir("autoresearch-tui"))
        .expanduser()
        .resolve()
    )


def unwritable_cache(folder: Path, error: OSError) -> str:
    return (
        f"The cache folder {folder} cannot be written ({error.strerror}). "
        "Make it writable, or set AUTORESEARCH_CACHE to a folder that is."
    )


def import_path(folder: Path | None = None) -> dict[str, str]:
    """The environment in which a new Python imports the harness from this folder; by default, this one."""
    here = Path(__file__).parents[1]
    first = folder or (here if (here / "train.py").is_file() else "")  # an installed one is found anyway
    entries = [str(entry) for entry in (first, os.environ.get("PYTHONPATH")) if entry]
    return {"PYTHONPATH": os.pathsep.join(entries)} if entries else {}


def processor_fact(key: str) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")


def processor_name() -> str:
    return processor_fact("model name") or platform.machine()


class Device(Struct, frozen=True):
    kind: str  # cuda, mps or cpu
    name: str
    count: int = 1  # of GPUs
    memory_mb: int = 0
    generation: int = 0  # an NVIDIA GPU's major compute capability
    shares_memory: bool = False  # an overfull GPU takes the system's memory, and may hang the machine


class Fault(Struct, frozen=True):
    """Why a campaign may not start on this machine."""

    part: Literal["device", "compiler"]
    cause: str
    fix: str


class Resize(Struct, frozen=True):
    """A constant of the script, as Python source."""

    value: str  # for this device
    template: str


class ErrorRecord(Struct, tag="error"):
    cause: Literal["oom", "diverged", "exception", "problem"]  # the last is bad input or a broken machine
    message: str


class CheatRecord(Struct, tag="cheat"):
    reason: str  # written for the agent


class ProgressRecord(Struct, tag="progress"):
    stage: str
    done: int
    total: int | None
    unit: str


class FactsRecord(Struct, tag="facts"):
    device: Device
    budget: float
    torch: str
    compiler: str | None
    attention: str | None  # None until `prepare` has probed this GPU
    compiles: bool
    data: str
    data_ready: bool
    cache: str
    notes: list[str]
    faults: list[Fault]


class PreparedRecord(Struct, kw_only=True, tag="prepared"):
    device: Device
    budget: float
    constants: dict[str, Resize]  # those to write into the script
    tflops: int | None = None  # the speed that all sizes follow from; None on a CPU
    data: str  # as --data takes it
    data_fingerprint: str
    tokenizer_fingerprint: str
    vocab_size: int
    context: int
    bf16: bool
    train_tokens: int  # in one pass over the training text
    train_paths: list[str]  # folders that every run reads
    validation_paths: list[str] = field(name="referee_paths")  # folders that only the evaluator may read
    compile_cache: str  # a lasting folder that runs write, if they compile
    attention: str
    compiles: bool
    reference_seconds: float | None = None  # a reference step at this machine's usual speed
    notes: list[str]  # sentences for the user
    env: dict[str, str]  # to add to the environment of `train`, `evaluate` and `sample`


class PhaseRecord(Struct, tag="phase"):
    """Each comes once, in this order. The clock runs from `training` to `saving`."""

    phase: Literal["compiling", "training", "saving", "scoring"]


class StepRecord(Struct, kw_only=True, tag="step"):
    step: Count
    seconds: float  # on the clock, so 0 in the free steps
    tokens: Count  # so far
    loss: float  # a moving average of what the script reports
    tokens_per_second: float
    mfu: float | None  # per cent
    memory_mb: float
    epoch: Count
    progress: float
    dt: float  # this step's seconds


class TrainedRecord(Struct, kw_only=True, tag="trained"):
    seconds: float  # of the budget
    real_seconds: float  # from `training` to `saving`
    steps: Count
    pace: float  # the seconds of an average step on the clock
    tokens: Count
    warmup_steps: Count
    warmup_tokens: Count
    first_loss: float
    parameters: Count
    depth: int | None  # the script's DEPTH
    memory_mb: float
    mfu: float | None


class Operation(Struct, frozen=True):
    name: str
    shapes: str  # of the inputs that it spent longest on; a GPU's kernels have none
    share: float  # of the time of all operations
    calls: Count


class DryRunRecord(Struct, kw_only=True, tag="dry run"):
    steps: Count
    step_seconds: Annotated[float, Meta(gt=0)]  # of the median step, on the clock
    step_tokens: Annotated[int, Meta(gt=0, le=2**62)]
    memory_mb: float
    parameters: Count
    operations: list[Operation]  # of one step, the slowest first
    unmoved: list[str]  # trainable parameters that ended as they began
    without_gradient: list[str]  # those with none but zeros, in the second half


class ReferenceRecord(Struct, tag="reference"):
    """From the process that measured the machine's speed during `train`."""

    step_seconds: float
    real_seconds: float  # of all its steps


class ScoreRecord(Struct, tag="score"):
    val_bpb: float
    tokens: Count
    seconds: float
    pace: float = 0.0  # the seconds that a token took, without compiling, stalls or waiting for a core


class SampleRecord(Struct, tag="sample"):
    text: str


Record = (
    ErrorRecord | CheatRecord | ProgressRecord | FactsRecord | PreparedRecord
    | PhaseRecord | StepRecord | TrainedRecord | ReferenceRecord | ScoreRecord | SampleRecord | DryRunRecord
)  # fmt: skip


def decode(line: bytes) -> Record | None:
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None


_DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)
