"""The campaign's gain, from verification runs alone: the run that won a verdict was partly lucky."""

from dataclasses import dataclass
from typing import NamedTuple

from ..campaign.state import Experiment, Run, State
from .groups import RunGroups
from .noise import Noise, noise, since_drift
from .runs import for_headline, full_runs, mean, recent_bests, undisturbed, usable


@dataclass(frozen=True)
class Headline:
    gain: float  # positive is better, whatever the goal
    low: float  # the 90% interval of the gain
    high: float
    baseline: float  # the mean of its verification runs
    best: float
    best_id: int  # the present best, or an earlier one while that has no verification run
    baseline_runs: int
    best_runs: int
    drift: float | None = None  # how far the score of unchanged code has moved, where noise cannot explain it


def headline(state: State) -> Headline | None:
    """None until the baseline and a best that still stands both have a verification run."""
    groups = RunGroups(state)
    for best in _standing_bests(state):
        if verifying := usable(for_headline(full_runs(best))):
            before, after = (
                groups.like(verifying[-1], full_runs(each)) for each in (state.experiments[0], best)
            )
            if usable(for_headline(before)) and (measured := noise(state, groups)).sigma is not None:
                return _compare(state, best, before, after, measured)
    return None


def _standing_bests(state: State) -> list[Experiment]:
    """Newest first, back to the last revert: the bests before that held code that is gone."""
    standing = []
    for best in reversed(recent_bests(state)):
        if best.id and best.status == "kept":
            standing.append(best)
        if best.kind != "idea":
            break
    return standing


def _compare(
    state: State, best: Experiment, before: list[Run], after: list[Run], measured: Noise
) -> Headline:
    drifts = [drift for runs in (before, after) if (drift := _drift(undisturbed(runs), measured))]
    before, after = _contemporary(usable(for_headline(before)), usable(for_headline(after)), drifts)
    gain, reach = state.gain(mean(before), mean(after)), measured.half_width(len(before), len(after))
    shift = max(drifts).shift if drifts else None
    return Headline(
        gain, gain - reach, gain + reach, mean(before), mean(after), best.id, len(before), len(after), shift
    )


class _Drift(NamedTuple):
    after: float  # when the last run before it started
    seen: float  # when the first run after it did
    shift: float


def _drift(runs: list[Run], measured: Noise) -> _Drift | None:
    lately = since_drift(runs, measured)
    earlier = since_drift(runs[: len(runs) - len(lately)], measured)
    return _Drift(earlier[-1].started, lately[0].started, mean(lately) - mean(earlier)) if earlier else None


def _contemporary(before: list[Run], after: list[Run], drifts: list[_Drift]) -> tuple[list[Run], list[Run]]:
    """Both sides' runs since the machine drifted, or else both sides' runs until then."""
    if drifts:
        # Both sides may have seen the same drift, one after the other.
        seen = min(drift.seen for drift in drifts if drift.seen >= max(drifts).after)
        for since in (True, False):
            one, other = ([run for run in runs if (run.started >= seen) == since] for runs in (before, after))
            if one and other:
                return one, other
    return before, after
