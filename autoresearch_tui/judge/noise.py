"""How far a score moves when the code does not change, measured from the campaign's own repeats."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import NormalDist, median_low
from typing import NamedTuple

from ..campaign.state import Experiment, Run, State
from .groups import RunGroups
from .runs import for_verdicts, recent_experiments, runs_of, score_of, undisturbed, with_restored

NEAREST = 30  # repeats that an estimate rests on
OUTLIER = 5  # times the median gap; a larger one counts as this
TIES = 3  # repeats that must all tie before a script is taken to be exact; a coarse score often ties once
DOUBT = 3  # repeats' worth of belief that seeds give an edit none of the luck that they gave its base


@dataclass(frozen=True)
class Noise:
    sigma: float | None = None  # of one run's score; None until some code has been run twice
    repeats: float = 0  # its degrees of freedom
    shared: float = 0.0  # the share of the variance that one seed gives to a script and its edits alike

    @property
    def is_zero(self) -> bool:
        return self.sigma == 0 and self.repeats >= TIES


class _Gap(NamedTuple):
    """Between two runs of one commit, one after the other. Unlike a variance, this hardly feels drift."""

    size: float
    level: float  # the size of the scores themselves
    before: Run
    run: Run


class Repeats:
    """The campaign's recent repeats: of full runs, or of trials of so many seconds."""

    def __init__(self, state: State, trial: float | None = None) -> None:
        self.state, self.trial, self.groups = state, trial, RunGroups(state)
        self._repeated = [experiment for experiment in recent_experiments(state) if len(experiment.runs) > 1]
        self._gaps = [gap for experiment in self._repeated for gap in self._gaps_of(experiment)]

    def noise_near(self, run: Run) -> Noise:
        """Noise may grow with a score of one sign, so a gap at another level is scaled, and counts less."""
        gaps = sorted(self._gaps, key=lambda gap: abs(gap.run.order - run.order))[:NEAREST]
        if not any(gap.size for gap in gaps):
            return Noise(0.0 if gaps else None, len(gaps))
        level = max(abs(score_of(run)), min(gap.size for gap in gaps if gap.size))
        runs = run, *(end for gap in gaps for end in (gap.before, gap.run))
        scales = len({math.copysign(1, score_of(each)) for each in runs}) == 1
        ratios = [
            level / gap.level if scales and gap.level and gap.run.commit != run.commit else 1 for gap in gaps
        ]
        ratios = [min(max(ratio, 1e-6), 1e6) for ratio in ratios]
        sizes = [gap.size * ratio for gap, ratio in zip(gaps, ratios, strict=True)]
        weights = [min(ratio, 1 / ratio) ** 2 for ratio in ratios]
        varied = [(size, weight) for size, weight in zip(sizes, weights, strict=True) if size]
        heaviest = max(weight for _, weight in varied)
        most = OUTLIER * median_low(size for size, weight in varied if weight >= heaviest / 4)
        squares = sum(weight * min(size, most) ** 2 for size, weight in zip(sizes, weights, strict=True))
        return Noise(math.sqrt(squares / sum(weights) / 2), sum(weights), self._shared)

    def seeds_are_fixed(self, noise: Noise) -> bool:
        """Then repeats cannot show how much of a score is luck."""
        seeding = self.state.conditions.seeding if self.state.conditions else ""
        return seeding == "fixed" or (seeding == "unknown" and noise.sigma == 0)

    def _gaps_of(self, experiment: Experiment) -> Iterator[_Gap]:
        runs = sorted(undisturbed(runs_of(experiment, self.trial)), key=lambda run: hash(self.groups.of(run)))
        for before, after in pairwise(runs):
            if before.seed != after.seed and self.groups.are_alike(before, after):
                one, other = score_of(before), score_of(after)
                yield _Gap(abs(one - other), max(abs(one), abs(other)), before, after)

    @cached_property
    def _shared(self) -> float:
        """The correlation between what a change of seed did to an idea and what it did to its base."""
        moves = []
        for idea in self._repeated:
            base = self.state.base_of(idea)
            theirs = {run.seed: run for run in undisturbed(runs_of(base, self.trial))} if base else {}
            ours = [run for run in undisturbed(for_verdicts(runs_of(idea, self.trial))) if run.seed in theirs]
            for one, other in pairwise(ours):
                their_move = score_of(theirs[one.seed]) - score_of(theirs[other.seed])
                moves.append((score_of(one) - score_of(other), their_move))
        total = sum(ours**2 + theirs**2 for ours, theirs in moves)
        agreement = 2 * sum(ours * theirs for ours, theirs in moves) / total if total else 0.0
        return max(0.0, agreement) * len(moves) / (len(moves) + DOUBT)


def noise(state: State) -> Noise:
    """Of the best's full runs."""
    runs = undisturbed(with_restored(state, state.best)) if state.best else []
    return Repeats(state).noise_near(runs[-1]) if runs else Noise()


def student(chance: float, freedom: float) -> float:
    """The quantile of Student's t, close enough for three degrees of freedom or more, without SciPy."""
    z, freedom = NormalDist().inv_cdf(chance), max(freedom, 1.0)
    return (
        math.sqrt(freedom * math.expm1(z * z * (freedom - 1.5) / (freedom - 1) ** 2))
        if freedom >= 3
        else (student(chance, 3) * (3 / freedom) ** (z / 2))
    )
