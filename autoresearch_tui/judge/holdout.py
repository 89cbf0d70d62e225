"""The baseline and the best on held-out data. It is for the user alone: no verdict may depend on it."""

import math
from dataclasses import dataclass
from statistics import fmean, stdev

from ..campaign.state import Run, State
from .noise import student
from .runs import result_of, with_restored


@dataclass(frozen=True)
class Holdout:
    baseline: float
    best: float
    gain: float  # positive is better, whatever the goal
    low: float | None  # its 90% interval over seeds; None from one pair of runs
    high: float | None


def holdout(state: State) -> Holdout | None:
    """At the campaign's budget. None until the present best has been scored on it."""
    if not state.best or not state.settings.holdout_command:
        return None
    first, best = (with_restored(state, side) for side in (state.experiments[0], state.best))
    return holdout_of(state, first, best)


def holdout_of(state: State, baseline: list[Run], best: list[Run]) -> Holdout | None:
    """From those of these finished runs that share a seed."""
    before, after = _scores(state, baseline), _scores(state, best)
    if not (seeds := sorted(before.keys() & after)):
        return None
    gains = [state.gain(before[seed], after[seed]) for seed in seeds]
    means, gain = [fmean(side[seed] for seed in seeds) for side in (before, after)], fmean(gains)
    if len(gains) < 2:
        return Holdout(means[0], means[1], gain, None, None)
    reach = student(0.95, len(gains) - 1) * stdev(gains) / math.sqrt(len(gains))
    return Holdout(means[0], means[1], gain, gain - reach, gain + reach)


def failure(state: State) -> str:
    """Why the command last failed for the best or the baseline, if it did."""
    sides = (state.best, state.experiments[0]) if state.best else ()
    failures = (
        f"#{side.id} ({result_of(run).holdout_failure})"
        for side in sides
        for run in reversed(state.on_present_files(side))
        if result_of(run).holdout_failure
    )
    return next(failures, "")


def _scores(state: State, runs: list[Run]) -> dict[int, float]:
    present = (run for run in runs if run.software >= state.same_files_since)
    return {run.seed: score for run in present if (score := result_of(run).holdout) is not None}
