"""A dry run of our trainer. It is the training process alone, whose sandbox hides the validation text."""

import threading
from pathlib import Path

from harness import protocol

from ...campaign.values import Result
from ...text import without_library_frames
from ..base import Job, NullListener
from ..devices import DeviceSlot
from ..diagnose import crashed
from ..monitor import RunFailed
from .forkserver import RunDirectory
from .run import ENDED_EARLY, BuiltinRun


class DryRun(BuiltinRun):
    def __init__(
        self, job: Job, slot: DeviceSlot, cancel: threading.Event, prepared: protocol.PreparedRecord
    ) -> None:
        super().__init__(job, slot, NullListener(), cancel, prepared)
        self._found: protocol.DryRunRecord | None = None

    def observe(self, directory: RunDirectory) -> protocol.DryRunRecord | Result:
        """A Result is a crash."""
        server, job = directory.servers["train"], self.job
        options = f"--seed={job.spec.seed}", f"--budget={self.budget}", f"--reference={job.reference or 0}"
        server.request(["dry-run", f"--script={directory.script}", *options], self._printed, self._receive)
        try:
            self._follow(server, last="saving")
            self._check_printed_score()
            if not self._found:
                raise RunFailed("no score", ENDED_EARLY)
        except RunFailed as ended:
            directory.stop_servers()
            return crashed(job, ended, _scripts_frames(self._output.tail, directory.code))
        return self._found

    def _receive(self, line: bytes) -> None:
        if isinstance(record := protocol.decode(line), protocol.DryRunRecord):
            self._found = record
        else:
            super()._receive(line)


def _scripts_frames(output: bytes, code: Path) -> bytes:
    """The output with short paths, and thinned before its end is taken, so that the script's frames stay."""
    relative = output.replace(bytes(code) + b"/", b"")
    return without_library_frames(relative.decode(errors="replace")).encode()
