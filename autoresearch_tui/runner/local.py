"""The runner for this machine's devices."""

import contextlib
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import msgspec

from harness.protocol import DryRunRecord

from ..campaign.settings import Settings
from ..campaign.values import Result
from ..errors import Cancelled
from ..process.launch import end_leftovers
from . import compile_cache
from .base import Job, Preparation, ProgressCallback, RunListener
from .builtin.trainer import BuiltinTrainer, prepare_builtin
from .cache import cache_folder
from .devices import GpuLocks
from .environment import PrepareRequest
from .interference import gpu_memory_used
from .own_script.trainer import OwnScriptTrainer, prepare_own_script

# Gigabytes of a GPU. A run that lacks memory is spoiled if others hold this much more than when the best ran.
OTHERS_MARGIN = 1.0

# `cat` ends when its input closes, so the machine may sleep again however the supervisor ends.
_STAY_AWAKE = (
    ["caffeinate", "-is", "cat"]
    if sys.platform == "darwin"
    else ["systemd-inhibit", "--what=sleep:idle", "--who=autoresearch", "--why=A campaign is running", "cat"]
)


class LocalRunner:
    def __init__(
        self,
        settings: Settings,
        workspace: Path,
        identity: str,
        *,
        exclusive: bool = True,
        trains: bool = True,
    ) -> None:
        """An `exclusive` one keeps other campaigns off its GPUs."""
        self.settings, self.workspace, self.identity = settings, workspace.resolve(), identity
        self.trainer: BuiltinTrainer | OwnScriptTrainer | None = None
        self._locks, self._trains = GpuLocks(exclusive=exclusive), trains
        self._held = contextlib.ExitStack()

    def workers(self) -> list[int]:
        return list(range(self.settings.workers))

    def prepare(
        self, code: Path, progress: ProgressCallback, cancel: threading.Event, tflops: int | None = None
    ) -> Preparation:
        self.close()
        cache_folder()  # the harness would fail on it with a bare error
        end_leftovers(self.identity)
        _stay_awake(self._held)
        self._held.callback(self._locks.release)
        request = PrepareRequest(
            self.settings,
            self.workspace,
            code.resolve(),
            self.identity,
            self._locks,
            progress,
            cancel,
            tflops,
            self._trains,
        )
        try:
            self.trainer = (
                prepare_own_script(request) if self.settings.own_script else prepare_builtin(request)
            )
        except BaseException:
            self.close()
            raise
        if isinstance(self.trainer, BuiltinTrainer):
            self._held.callback(self.trainer.close)
        return self.trainer.preparation

    def run(self, job: Job, listener: RunListener, cancel: threading.Event) -> Result:
        assert self.trainer, "prepare comes first"
        if cancel.is_set():
            raise Cancelled
        job = replace(job, code=job.code.resolve(), folder=job.folder.resolve())
        slots = self.trainer.run_environment.slots
        slot, has_several_kinds = slots[job.worker], len({slot.name for slot in slots}) > 1
        before = gpu_memory_used(slot)  # with no run on it, all of this is others', listed by NVML or not
        with compile_cache.in_use(self.trainer.run_environment.compile_cache, cancel):
            result = self.trainer.run(job, listener, cancel)
        others, spoiled = max(before, gpu_memory_used(slot)), result.spoiled
        if (
            result.cause == "out of memory"
            and others > (job.best.others_gb if job.best else 0) + OTHERS_MARGIN
        ):
            spoiled = f"other processes held {others:g} GB of the GPU's memory"
        device = slot.name if has_several_kinds else result.device
        return msgspec.structs.replace(result, device=device, others_gb=others, spoiled=spoiled)

    def dry_run(self, job: Job, cancel: threading.Event) -> DryRunRecord | Result:
        assert isinstance(self.trainer, BuiltinTrainer)
        job = replace(job, code=job.code.resolve(), folder=job.folder.resolve())
        with compile_cache.in_use(self.trainer.run_environment.compile_cache, cancel):
            return self.trainer.dry_run(job, cancel)

    def close(self) -> None:
        self._held.close()


def _stay_awake(until: contextlib.ExitStack) -> None:
    with contextlib.suppress(OSError):
        quiet = subprocess.DEVNULL
        holder = subprocess.Popen(
            _STAY_AWAKE, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
        until.enter_context(holder)
        until.callback(holder.terminate)
