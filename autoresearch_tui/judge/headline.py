"""The campaign's gain, from fresh runs. The run that won a verdict was partly lucky, so it is never used."""

from dataclasses import dataclass
from typing import NamedTuple

from ..campaign.state import Experiment, Run, State
from ..text import figure
from .groups import RunGroups
from .noise import Noise, noise, since_drift
from .runs import for_headline, full_runs, mean, recent_bests, undisturbed, usable


@dataclass(frozen=True)
class Headline:
    gain: float  # positive is better, whatever the goal
    low: float  # the 90% interval of the gain
    high: float
    baseline: float  # the mean of its fresh runs
    best: float
    best_id: int  # the present best, or an earlier one while that has no fresh run
    baseline_runs: int
    best_runs: int
    drift: float | None = None  # how far the score of unchanged code has moved, where noise cannot explain it


def headline(state: State) -> Headline | None:
    """None until the baseline and a best that still stands both have a fresh run."""
    groups = RunGroups(state)
    for best in _standing_bests(state):
        if fresh := usable(for_headline(full_runs(best))):
            before, after = (groups.like(fresh[-1], full_runs(each)) for each in (state.experiments[0], best))
            if usable(for_headline(before)) and (measured := noise(state, groups)).sigma is not None:
                return _compare(state, best, before, after, measured)
    return None


def describe_gain(state: State) -> str:
    """The gain in one line that claims no more than has been measured."""
    best = state.best
    if best is None:
        return "no score yet"
    first = state.experiments[
        state.best_history[0] if state.best_history else 0
    ]  # an imported campaign may begin with a crash
    if best is first:
        return "no gain yet"
    if found := headline(state):
        return _describe(found, best.id)
    if first.score is None or best.score is None:
        return f"#{best.id} is not measured yet"
    return f"{_versus(state.gain(first.score, best.score))}, not yet checked by fresh runs"


def _describe(found: Headline, best_id: int) -> str:
    which = "" if found.best_id == best_id else f" as of #{found.best_id}"
    interval = f"90%: {figure(found.low)} to {figure(found.high)}; " if found.low < found.high else ""
    drift = f"; the machine has drifted by {figure(found.drift, signed=True)}" if found.drift else ""
    runs = found.baseline_runs + found.best_runs
    return f"{_versus(found.gain)}{which} ({interval}{runs} fresh runs){drift}"


def _versus(gain: float) -> str:
    if gain == 0:
        return "level with the baseline"
    return f"{figure(abs(gain))} {'better' if gain > 0 else 'worse'} than the baseline"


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
