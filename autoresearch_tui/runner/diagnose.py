"""Wording a run that ended without a score: the cause and, for a baseline, the fix."""

import errno
import os
import re
import shutil
import signal

from ..campaign.values import Result
from ..files import folder_size
from ..text import one_line
from .base import Job
from .monitor import RunFailed
from .output.crashes import excerpt, read_crash

NEARLY_FULL = 2**30  # a failed save removes its half-written file, which frees some room
WRITE_LIMIT = 4 * 2**30  # a run that wrote more than this filled the disk itself

_FIXES = (
    (r"out of memory|MemoryError", "Lower the batch or model size, or stop what else uses the device."),
    (
        r"no NVIDIA driver|NVIDIA driver .* too old|No (CUDA|HIP) GPUs|not compiled with CUDA|libcuda\.so"
        r"|no CUDA-capable|CUDA (is not |un)available|cuda\.is_available",
        "The script needs a GPU, and its Python finds none here. `autoresearch doctor` checks this machine.",
    ),
    (r"No module named", "Install it in the environment that runs the script (with uv: `uv sync`)."),
    (r"\.venv|virtual environment", "Make the environment first (with uv: `uv sync`)."),
    (r"not found|can't open file|Failed to spawn|cannot start", "Check --train-command and your PATH."),
    (
        r"Read-only file system",
        "Your own files are read-only to a run: move an old output away, or grant it with --allow-write.",
    ),
    (
        r"unreachable|name resolution|Name or service|Connection|URLError|[Oo]ffline|LocalEntryNotFound",
        "Runs have no network: run the script once by hand to fetch what it needs, or pass --allow-network.",
    ),
    (
        r"No such file|FileNotFound|Permission denied|not permitted",
        "If the sandbox hides that path, grant it with --allow-read or --allow-write.",
    ),
    (r"KeyError: '[A-Z_]+'", "If that is an environment variable, pass it on with --allow-env."),
    (r"^no score: The script printed no", "Choose with --metric or --metric-pattern, or have it print one."),
    (r"^timeout.*--timeout", "Raise that, or shorten the run."),
    (r"^divergence", "Lower the learning rate."),
    (r"", "Run `autoresearch train` to see its whole output, and fix the script."),
)


def diagnose(status: int, tail: bytes) -> RunFailed:
    """Why a process exited with this status, from the end of its output."""
    if status == 128 + signal.SIGKILL:
        return RunFailed("out of memory", "The system killed the run, as it does when it is out of memory.")
    if crash := read_crash(tail):
        return RunFailed(crash.cause, crash.detail)
    if status - 128 in signal.valid_signals():
        return RunFailed(
            "exception", f"The run was ended by a signal: {signal.strsignal(status - 128)}.", killed=True
        )
    last = one_line(excerpt(tail, lines=1))
    detail = f"The run exited with status {status}" + (f": {last}" if last else ".")
    return RunFailed("launch" if status in (126, 127) else "exception", detail)


def crashed(job: Job, ended: RunFailed, tail: bytes) -> Result:
    """Raises OSError where the disk is full, which is no fault of the idea."""
    check_disk(job, ended.detail.encode() + tail[-8192:])
    detail = one_line(ended.detail, 400)
    if job.baseline is None and not ended.question:
        fix = next(fix for sign, fix in _FIXES if re.search(sign, f"{ended.cause}: {detail}"))
        detail = f"{detail.rstrip('.')}. {fix}"
    return Result(
        cause=ended.cause, detail=detail, killed=ended.killed, excerpt=excerpt(tail), question=ended.question
    )


def check_disk(job: Job, said: bytes) -> None:
    free = shutil.disk_usage(job.folder).free
    complained = b"No space left on device" in said and free < NEARLY_FULL
    full = complained or b"Disk quota exceeded" in said or free < 2**16
    if full and folder_size(job.folder) + folder_size(job.code) < WRITE_LIMIT:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(job.folder))
