"""The runner for this machine's devices."""

import contextlib
import threading
from dataclasses import replace
from pathlib import Path

import msgspec

from ..campaign.errors import Cancelled
from ..campaign.settings import Settings
from ..campaign.values import Result
from .awake import stay_awake
from .base import Job, Listener, Preparation, Progress
from .devices import Claims
from .harness import Harness, prepare_harness
from .own_script import OwnScript, prepare_own_script
from .process import end_leftovers


class LocalRunner:
    def __init__(self, settings: Settings, workspace: Path, identity: str, *, exclusive: bool = True) -> None:
        self.settings, self.workspace, self.identity = settings, workspace.resolve(), identity
        self.trainer: Harness | OwnScript | None = None
        self._claims = Claims(exclusive=exclusive)
        self._held = contextlib.ExitStack()

    def workers(self) -> list[int]:
        return list(range(self.settings.workers))

    def prepare(self, code: Path, progress: Progress, cancel: threading.Event) -> Preparation:
        self.close()
        end_leftovers(self.identity)
        stay_awake(self._held)
        self._held.callback(self._claims.release)
        prepare = prepare_own_script if self.settings.own_script else prepare_harness
        try:
            self.trainer = prepare(
                self.settings, self.workspace, code.resolve(), self.identity, self._claims, progress, cancel
            )
        except BaseException:
            self.close()
            raise
        if isinstance(self.trainer, Harness):
            self._held.callback(self.trainer.close)
        return self.trainer.preparation

    def run(self, job: Job, listener: Listener, cancel: threading.Event) -> Result:
        assert self.trainer, "prepare comes first"
        if cancel.is_set():
            raise Cancelled
        job = replace(job, code=job.code.resolve(), folder=job.folder.resolve())
        result, seats = self.trainer.run(job, listener, cancel), self.trainer.site.seats
        mixed = len({seat.name for seat in seats}) > 1
        return msgspec.structs.replace(result, device=seats[job.worker].name) if mixed else result

    def close(self) -> None:
        self._held.close()
