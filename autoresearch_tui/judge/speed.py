"""The part of a score that is only the machine's speed at the time, which is most of a CPU's noise.

Scripts with one structure hash do the same work a step, so their counts of steps differ by the machine alone.
"""

import math
from collections import defaultdict
from functools import cached_property
from itertools import accumulate, pairwise
from statistics import geometric_mean
from typing import NamedTuple

from ..campaign.state import Experiment, Run, State
from .groups import RunGroups
from .runs import full_runs, recent_experiments, result_of, score_of, undisturbed

FASTER = 0.85  # of the best pace seen; steps quicker than this are the code's doing
DOUBT = 0.03  # the change in speed that runs must have shown, in all, before it is thought to matter
ENOUGH_PAIRS = 5  # until then only repeats of one commit are believed, since two ideas differ in more
LATEST = 4  # runs, which stand for the machine's present speed
LEAST_LEFT = 1 / 3  # of the noise; a fit to few runs explains too much


class Pair(NamedTuple):
    """Two runs of the same work, one after the other."""

    gain: float
    faster: float


class SpeedCorrection:
    def __init__(self, state: State, groups: RunGroups) -> None:
        self._state, self._yardsticks = state, groups

    def between(self, idea: Experiment, ours: list[Run], base: Experiment, theirs: list[Run]) -> float:
        """What the machine's speed added to our runs' gain on theirs."""
        if self.same_work(idea, ours, base, theirs):
            return self._worth * _faster(theirs, ours)
        # Ours cannot show the machine's speed, but the work of theirs can, where it has been run since.
        family = self._families.get(self._work(base, theirs[0]), [])
        since = [run for run in family if run.started >= theirs[0].started][-LATEST:]
        return self._worth * _faster(theirs, since) if since else 0.0

    def same_work(self, idea: Experiment, ours: list[Run], base: Experiment, theirs: list[Run]) -> bool:
        work = self._work(idea, ours[0])
        if work not in self._families or work != self._work(base, theirs[0]):
            return False
        return _pace(ours[0]) >= FASTER * min(map(_pace, self._families[work]))

    def left(self, sigma: float) -> float:
        """Of this noise, what the machine's speed does not account for."""
        if not self._worth:
            return sigma
        unexplained = sum(abs(pair.gain - self._worth * pair.faster) for pair in self._pairs)
        return sigma * min(1.0, max(LEAST_LEFT, unexplained / sum(abs(pair.gain) for pair in self._pairs)))

    @cached_property
    def _worth(self) -> float:
        """The gain from e times the steps: the median of what pairs show, weighed by their gap in speed."""
        slopes = [(pair.gain / pair.faster, abs(pair.faster)) for pair in self._pairs if pair.faster]
        shown = sorted([(0.0, DOUBT), *slopes])
        totals = list(accumulate(weight for _, weight in shown))
        middle = next(index for index, total in enumerate(totals) if total >= totals[-1] / 2)
        return max(0.0, shown[middle][0])

    @cached_property
    def _pairs(self) -> list[Pair]:
        pairs = [self._pair(*runs) for family in self._families.values() for runs in pairwise(family)]
        if len(pairs) >= ENOUGH_PAIRS:
            return pairs
        return [
            self._pair(*runs)
            for family in self._families.values()
            for runs in pairwise(sorted(family, key=lambda run: run.commit))
            if runs[0].commit == runs[1].commit
        ]

    def _pair(self, before: Run, after: Run) -> Pair:
        return Pair(self._state.gain(score_of(before), score_of(after)), _faster([before], [after]))

    @cached_property
    def _families(self) -> dict[object, list[Run]]:
        """Decided experiments' full runs, by the work that they did. A GPU's speed hardly varies."""
        families: dict[object, list[Run]] = defaultdict(list)
        here = self._state.conditions
        for experiment in recent_experiments(self._state) if here and here.device_kind != "cuda" else ():
            for run in undisturbed(full_runs(experiment)) if experiment.status != "pending" else ():
                if experiment.code.structure_hash and result_of(run).pace:
                    families[self._work(experiment, run)].append(run)
        return {work: sorted(runs, key=lambda run: run.started) for work, runs in families.items()}

    def _work(self, experiment: Experiment, run: Run) -> object:
        result = result_of(run)
        step_tokens = round((result.tokens or 0) / (result.steps or 1))
        return experiment.code.structure_hash, result.parameters, step_tokens, self._yardsticks.of(run)


def _pace(run: Run) -> float:
    return result_of(run).pace or 1.0


def _faster(before: list[Run], after: list[Run]) -> float:
    """As a logarithm."""
    return math.log(geometric_mean(map(_pace, before)) / geometric_mean(map(_pace, after)))
