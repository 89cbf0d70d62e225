"""The part of a score that is only the machine's speed at the time, which is most of a CPU's noise.

Scripts with one outline do the same work a step, so their counts of steps differ by the machine alone.
"""

import math
from collections import defaultdict
from functools import cached_property
from itertools import accumulate, pairwise
from statistics import fmean

from ..campaign.state import Experiment, Run, State
from .runs import clean, full_runs, remembered, result_of, score_of
from .yardsticks import Yardsticks

DOUBT = 0.03  # the change in speed that runs must have shown, in all, before it is thought to matter


class Luck:
    def __init__(self, state: State, yardsticks: Yardsticks) -> None:
        self._state, self._yardsticks = state, yardsticks

    def between(self, idea: Experiment, ours: list[Run], base: Experiment, theirs: list[Run]) -> float:
        """What the machine's speed added to our runs' gain on theirs."""
        if self.same_work(idea, ours, base, theirs):
            return self._worth * _faster(theirs, ours)
        # Each side against the usual speed of its own work, of which ours may be the only runs.
        our_kind = [*self._families.get(self._work(idea, ours[0]), []), *ours]
        their_kind = self._families.get(self._work(base, theirs[0]), theirs)
        return self._worth * (_faster(our_kind, ours) - _faster(their_kind, theirs))

    def same_work(self, idea: Experiment, ours: list[Run], base: Experiment, theirs: list[Run]) -> bool:
        work = self._work(idea, ours[0])
        return work in self._families and work == self._work(base, theirs[0])

    def left(self, sigma: float) -> float:
        """Of this noise, what the machine's speed does not account for."""
        if not self._worth:
            return sigma
        unexplained = sum(abs(gain - self._worth * faster) for gain, faster in self._pairs)
        return sigma * min(1.0, unexplained / sum(abs(gain) for gain, _ in self._pairs))

    @cached_property
    def _pairs(self) -> list[tuple[float, float]]:
        """For each run, its gain on the last one of the same work, and how much faster it was."""
        return [
            (self._state.gain(score_of(before), score_of(after)), _faster([before], [after]))
            for runs in self._families.values()
            for before, after in pairwise(runs)
        ]

    @cached_property
    def _worth(self) -> float:
        """The gain from e times the steps: the median of what pairs of runs show, weighed by their gap."""
        slopes = [(gain / faster, abs(faster)) for gain, faster in self._pairs if faster]
        shown = sorted([(0.0, DOUBT), *slopes])
        totals = list(accumulate(weight for _, weight in shown))
        middle = next(index for index, total in enumerate(totals) if total >= totals[-1] / 2)
        return max(0.0, shown[middle][0])

    @cached_property
    def _families(self) -> dict[object, list[Run]]:
        """Decided experiments' full runs, by the work that they did. A GPU's speed hardly varies."""
        families: dict[object, list[Run]] = defaultdict(list)
        here = self._state.conditions
        for experiment in remembered(self._state) if here and here.device_kind != "cuda" else ():
            for run in clean(full_runs(experiment)) if experiment.status != "pending" else ():
                if experiment.code.outline and result_of(run).pace:
                    families[self._work(experiment, run)].append(run)
        return dict(families)

    def _work(self, experiment: Experiment, run: Run) -> object:
        result = result_of(run)
        step_tokens = round((result.tokens or 0) / (result.steps or 1))
        return experiment.code.outline, result.parameters, step_tokens, self._yardsticks.of(run)


def _faster(before: list[Run], after: list[Run]) -> float:
    """As a logarithm."""
    slowness = [fmean(math.log(result_of(run).pace or 1.0) for run in runs) for runs in (before, after)]
    return slowness[0] - slowness[1]
