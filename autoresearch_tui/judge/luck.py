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

    def of(self, experiment: Experiment, runs: list[Run]) -> float:
        """What these runs gained, on average, over runs of the same work at its usual speed."""
        return fmean(self._worth * self._extra_speed(experiment, run) for run in runs) if self._worth else 0.0

    def explains(self, idea: Experiment, run: Run) -> bool:
        """Whether the run's speed can be told apart from its code's."""
        return bool(self._worth) and self._work(idea, run) in self._families

    def left(self, sigma: float) -> float:
        """Of this noise, what the machine's speed does not account for."""
        pairs = [pair for runs in self._families.values() for pair in pairwise(runs)]
        raw = [abs(self._gain(*pair)) for pair in pairs]
        steadied = [abs(self._gain(*pair) - self._worth * _faster(*pair)) for pair in pairs]
        return sigma * min(1.0, sum(steadied) / sum(raw))

    def _extra_speed(self, experiment: Experiment, run: Run) -> float:
        family = self._families.get(self._work(experiment, run), [])
        return fmean(_faster(other, run) for other in family) if family else 0.0

    @cached_property
    def _worth(self) -> float:
        """The gain from e times the steps: the median of what pairs of runs show, weighed by their gap."""
        shown = [(0.0, DOUBT)]
        for runs in self._families.values():
            gaps = [(self._gain(*pair), _faster(*pair)) for pair in pairwise(runs)]
            shown += [(gain / faster, abs(faster)) for gain, faster in gaps if faster]
        shown.sort()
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

    def _gain(self, before: Run, after: Run) -> float:
        return self._state.gain(score_of(before), score_of(after))


def _faster(before: Run, after: Run) -> float:
    return math.log((result_of(before).pace or 1.0) / (result_of(after).pace or 1.0))
