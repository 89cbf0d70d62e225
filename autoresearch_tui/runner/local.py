"""The runner for this machine's devices."""

import contextlib
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import msgspec

from ..campaign.settings import Settings
from ..campaign.values import Result
from ..errors import Cancelled
from ..process.launch import end_leftovers
from .base import Job, Preparation, ProgressCallback, RunListener
from .builtin.trainer import BuiltinTrainer, prepare_builtin
from .devices import GpuLocks
from .own_script.trainer import OwnScriptTrainer, prepare_own_script

# `cat` ends when its input closes, so the machine may sleep again however the supervisor ends.
_COMMAND = (
    ["caffeinate", "-is", "cat"]
    if sys.platform == "darwin"
    else ["systemd-inhibit", "--what=sleep:idle", "--who=autoresearch", "--why=A campaign is running", "cat"]
)


class LocalRunner:
    def __init__(self, settings: Settings, workspace: Path, identity: str, *, exclusive: bool = True) -> None:
        self.settings, self.workspace, self.identity = settings, workspace.resolve(), identity
        self.trainer: BuiltinTrainer | OwnScriptTrainer | None = None
        self._locks = GpuLocks(exclusive=exclusive)
        self._held = contextlib.ExitStack()

    def workers(self) -> list[int]:
        return list(range(self.settings.workers))

    def prepare(self, code: Path, progress: ProgressCallback, cancel: threading.Event) -> Preparation:
        self.close()
        end_leftovers(self.identity)
        stay_awake(self._held)
        self._held.callback(self._locks.release)
        prepare = prepare_own_script if self.settings.own_script else prepare_builtin
        try:
            self.trainer = prepare(
                self.settings, self.workspace, code.resolve(), self.identity, self._locks, progress, cancel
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
        result, slots = self.trainer.run(job, listener, cancel), self.trainer.run_environment.slots
        mixed = len({slot.name for slot in slots}) > 1
        return msgspec.structs.replace(result, device=slots[job.worker].name) if mixed else result

    def close(self) -> None:
        self._held.close()


def stay_awake(until: contextlib.ExitStack) -> None:
    with contextlib.suppress(OSError):
        quiet = subprocess.DEVNULL
        holder = subprocess.Popen(
            _COMMAND, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
        until.enter_context(holder)
        until.callback(holder.terminate)
