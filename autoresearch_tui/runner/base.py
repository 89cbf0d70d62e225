"""What the supervisor asks of a runner: one commit in, one measured run out."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from harness.protocol import DryRunRecord

from ..campaign.streams import Phase, Step
from ..campaign.values import Conditions, Result, RunSpec

ProgressCallback = Callable[[str, float | None], None]  # what is being done, and the fraction done if known


@dataclass(frozen=True)
class Preparation:
    conditions: Conditions
    # This device's values for the script's constants, as Python source. The baseline commit applies them.
    sizes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """A run, with all that a runner needs to make it."""

    spec: RunSpec
    code: Path  # a fresh copy of the commit's files
    folder: Path  # an empty folder for this run alone; both are removed afterwards, but not its parent
    weights: Path | None = None  # where to move the weights of a run that scores, if they are wanted
    baseline: Result | None = None  # the baseline's first full run, which time limits come from
    best: Result | None = None  # an undisturbed full run of the code that this one started from
    reference: float | None = None  # Conditions.reference_seconds, unless the budget is by the wall clock
    timeout: float | None = None  # --timeout, which replaces the limits that come from the baseline
    check: bool = False  # run the user's --check, and measure nothing
    check_seconds: float | None = None  # what that has taken before
    holdout: bool = False  # whether --holdout-command follows the training
    private: tuple[Path, ...] = ()  # files of keys deep in the workspace, which the sandbox must hide
    elsewhere: tuple[Path, ...] = ()  # the user's links out of the workspace, which it may have to open

    @property
    def worker(self) -> int:
        return self.spec.worker or 0


class RunListener(Protocol):
    """Called from the thread that called `run`. An exception from it ends the run and passes through."""

    def phase(self, phase: Phase) -> None: ...

    def step(self, step: Step) -> None: ...

    def output(self, data: bytes) -> None: ...


class NullListener:
    """A RunListener for a run of which nothing is kept."""

    def phase(self, phase: Phase) -> None: ...

    def step(self, step: Step) -> None: ...

    def output(self, data: bytes) -> None: ...


class RunLost(Exception):
    """The worker went away. The run is queued again, unless that keeps happening to it."""


class Runner(Protocol):
    def workers(self) -> list[int]:
        """The workers that can take a run now. Never blocks."""

    def prepare(
        self, code: Path, progress: ProgressCallback, cancel: threading.Event, tflops: int | None = None
    ) -> Preparation:
        """Claim the devices, end any process left by an earlier supervisor, get the data, probe the sandbox.

        `code` holds the files that the campaign starts from, and `tflops` is the speed that it was sized for,
        if it has begun. Raises UserError or Cancelled.
        """

    def run(self, job: Job, listener: RunListener, cancel: threading.Event) -> Result:
        """A crash is a Result. Raises Cancelled or RunLost; no script outlives the call, or its caller."""

    def close(self) -> None: ...


@runtime_checkable
class DryRunner(Protocol):
    """A runner that can also make a dry run of our trainer."""

    def dry_run(self, job: Job, cancel: threading.Event) -> DryRunRecord | Result:
        """Train for the job's budget and score nothing. A Result is a crash."""
