"""What the judge can ask the supervisor to do."""

from dataclasses import dataclass
from typing import Literal

from ..campaign.values import Evidence, Purpose, RunKind


@dataclass(frozen=True)
class Measure:
    """Run an experiment's present commit. It may be another than the one being judged, such as the best.

    If that one has a run in flight, wait for it and ask the judge again.
    """

    experiment: int
    kind: RunKind
    purpose: Purpose
    seed: int
    budget: float | None
    worker: int | None = None  # set where workers differ, so that the score can be compared
    pace: float | None = None  # for a trial: charge each step these seconds, whatever it takes


@dataclass(frozen=True)
class Verdict:
    status: Literal["kept", "reverted", "crashed"]
    reason: str
    evidence: Evidence | None = None
