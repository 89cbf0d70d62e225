"""How far a score moves when nothing changes, measured from the campaign's own repeats."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from ..campaign.state import Run, State
from .groups import RunGroup, RunGroups
from .runs import full_runs, recent_experiments, score_of, undisturbed

ENOUGH_TO_TRIM = 5
OUTLIER = 8  # times the median difference
JUMP = 2.0  # times the 90% interval of a difference


@dataclass(frozen=True)
class Noise:
    sigma: float | None = None  # of one run's score; None until some code has been run twice
    repeats: int = 0

    def half_width(self, runs: int, other_runs: int) -> float:
        """Half the 90% interval of a difference between two means of so many runs."""
        if self.sigma is None:
            return math.inf
        return _student(self.repeats) * self.sigma * math.sqrt(1 / runs + 1 / other_runs)


def noise(state: State, groups: RunGroups | None = None) -> Noise:
    repeated = (full_runs(experiment) for experiment in recent_experiments(state) if len(experiment.runs) > 1)
    return spread(repeated, groups or RunGroups(state))


def spread(series: Iterable[list[Run]], groups: RunGroups) -> Noise:
    """The noise within series of like runs.

    It comes from each run's difference to the one before, so that a machine that changes once gives one
    outlier, which is dropped, and not a wider spread for the rest of the night.
    """
    gaps = [gap for runs in series if len(runs) > 1 for gap in _gaps(runs, groups)]
    if len(gaps) >= ENOUGH_TO_TRIM and (typical := median(gaps)):
        gaps = [gap for gap in gaps if gap <= OUTLIER * typical]
    return Noise(math.hypot(*gaps) / math.sqrt(2 * len(gaps)), len(gaps)) if gaps else Noise()


def since_drift(runs: list[Run], measured: Noise) -> list[Run]:
    """Of one code's scored runs, those since its score last jumped by more than noise explains."""
    jump = JUMP * measured.half_width(1, 1)
    for index in range(len(runs) - 1, 0, -1):
        if abs(score_of(runs[index]) - score_of(runs[index - 1])) > jump:
            return runs[index:]
    return runs


def _gaps(runs: list[Run], groups: RunGroups) -> Iterator[float]:
    latest: dict[RunGroup, Run] = {}
    for run in undisturbed(runs):
        before = latest.get(group := groups.of(run))
        if before and before.seed != run.seed:  # the same seed twice would show too little noise
            yield abs(score_of(run) - score_of(before))
        latest[group] = run


def _student(freedom: int) -> float:
    """The 95th percentile of Student's t, to within half a per cent, without importing SciPy."""
    return 1.645 + 1.524 / freedom + 1.42 / freedom**2 + 0.98 / freedom**3 + 0.74 / freedom**4
