"""What is settled about this machine before the first run: its devices, its sandbox and the variables."""

import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..campaign.settings import Settings
from ..campaign.values import Conditions
from ..process.launch import Launch
from .base import ProgressCallback
from .devices import DeviceSlot, GpuLocks, describe, idle_remarks
from .sandbox.backends import Sandbox
from .sandbox.detect import find_sandbox
from .sandbox.policy import Access, base_environment


@dataclass(frozen=True)
class RunEnvironment:
    identity: str
    slots: Sequence[DeviceSlot]
    sandbox: Sandbox
    access: Access
    environment: Mapping[str, str]
    compile_cache: Path
    remarks: Sequence[str] = ()

    def launch(
        self,
        command: Sequence[str],
        worker: int,
        access: Access,
        *,
        inside: Path,
        scratch: Path,
        environment: Mapping[str, str],
    ) -> Launch:
        """A command in the sandbox, with temporary files and a home of its own under `scratch`."""
        slot = self.slots[worker]
        temporary, home = (Path(tempfile.mkdtemp(prefix="", dir=scratch)) for _ in range(2))
        own = {"TMPDIR": str(temporary), "HOME": str(home)}
        return Launch(
            self.sandbox.wrap(command, access.given("write", [home]), temporary),
            inside,
            {**own, **self.environment, **slot.environment(), **environment},
            slot.cores,
            self.identity,
        )

    def conditions(self, budget: float | None, remarks: Sequence[str]) -> Conditions:
        return Conditions(
            budget=budget,
            device=describe(self.slots[0]),
            device_kind=self.slots[0].kind,
            sandbox=self.sandbox.name,
            files_protected=self.sandbox.files_protected,
            network_protected=self.sandbox.network_protected,
            remarks=(*remarks, *self.remarks, *idle_remarks(self.slots), *self._sandbox_remarks()),
        )

    def _sandbox_remarks(self) -> list[str]:
        if self.sandbox.files_protected:
            return []
        why = "; ".join(self.sandbox.passed_over) or "it was turned off"
        return [f"No sandbox protects your files from the training script ({why})."]


@dataclass(frozen=True)
class PrepareRequest:
    """What either kind of trainer is prepared from."""

    settings: Settings
    workspace: Path
    code: Path  # the files that the campaign starts from
    identity: str
    locks: GpuLocks
    progress: ProgressCallback
    cancel: threading.Event
    tflops: int | None
    trains: bool  # or else the device is left alone, since a campaign may be using it

    def run_environment(
        self, slots: Sequence[DeviceSlot], access: Access, variables: Mapping[str, str], compile_cache: Path
    ) -> RunEnvironment:
        """In the best sandbox that works here."""
        self.progress("Checking the sandbox", None)
        access = access.given("write", [compile_cache])
        environment = {**base_environment(self.settings), **variables}
        tried = slots[0] if self.trains else DeviceSlot("cpu", "")
        sandbox = find_sandbox(access, environment, tried, with_torch=not self.settings.own_script)
        unset = [name for name in self.settings.allow_env if name not in environment]
        remarks = [f"--allow-env names {name}, which is not set, so runs do not get it." for name in unset]
        return RunEnvironment(self.identity, slots, sandbox, access, environment, compile_cache, remarks)
