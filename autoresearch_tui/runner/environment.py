"""What was settled about this machine before the first run."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..campaign.values import Conditions
from ..process.launch import Launch
from .devices import DeviceSlot, describe, idle_remarks
from .sandbox.backends import Sandbox
from .sandbox.policy import Access


@dataclass(frozen=True)
class RunEnvironment:
    identity: str
    slots: Sequence[DeviceSlot]
    sandbox: Sandbox
    access: Access
    environment: Mapping[str, str]
    compile_cache: Path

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
            remarks=(*remarks, *idle_remarks(self.slots), *self._sandbox_remarks()),
        )

    def _sandbox_remarks(self) -> list[str]:
        if self.sandbox.files_protected:
            return []
        why = "; ".join(self.sandbox.passed_over) or "it was turned off"
        return [f"No sandbox protects your files from the training script ({why})."]
