"""The campaign's gain, from verification runs alone: the runs that won a verdict were partly lucky.

The baseline and the best are run in pairs, each pair with a new seed and one after the other.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from ..campaign.state import Experiment, Run, State
from ..campaign.values import RunSpec
from .compare import JUMP
from .noise import Noise, Repeats, noise, student
from .runs import (
    for_verdicts,
    full_budget,
    mean,
    result_of,
    runs_of,
    score_of,
    scored,
    undisturbed,
    with_restored,
)

PAIRS = 3
MOST_PAIRS = 30
SEEDS = 2_000_000  # and up, where no verdict's seed reaches
EARLIER_REPEATS = 3  # what the campaign's noise counts for, beside the pairs' own spread
STANDING = 20  # a best that has stood for so many times as long as verifying it takes is verified unasked


@dataclass(frozen=True)
class Headline:
    gain: float  # positive is better, whatever the goal
    low: float | None  # the 90% interval of the gain; None where the script's seed cannot be varied
    high: float | None
    baseline: float  # the mean of its verification runs
    best: float
    best_id: int
    baseline_runs: int
    best_runs: int
    drift: float | None = None  # how far the baseline's score has moved, where noise cannot explain it
    crashes: int = 0  # among the best's verification runs, which the gain leaves out


def headline(state: State) -> Headline | None:
    """None until the present best has been verified."""
    if not (best := state.best) or not best.id or not (after := _verifying(state, best)):
        return None
    repeats, baseline = Repeats(state), state.experiments[0]
    # Stored campaigns have verification runs that share no seed; those are paired by time.
    pairs = [
        (min(before, key=lambda one: (one.seed != run.seed, abs(one.order - run.order))), run)
        for run in undisturbed(after) or scored(after)
        if (before := _partners(repeats, run, _verifying(state, baseline)))
    ]
    if not pairs or (len(pairs) < 2 and not noise(state).is_zero and _is_paired(after[-1])):
        return None
    before, after = [one for one, _ in pairs], [other for _, other in pairs]
    gain, noises = state.gain(mean(before), mean(after)), [repeats.noise_near(run) for run in pairs[-1]]
    gains = [state.gain(score_of(one), score_of(other)) for one, other in pairs]
    reach = 0.0 if noises[1].is_zero else margin(gains, noises)
    low, high = (None, None) if repeats.seeds_are_fixed(noises[1]) else (gain - reach, gain + reach)
    first = next(run for run in scored(runs_of(baseline)) if run.software == before[-1].software)
    moved = mean(before) - score_of(first)
    bar = max(JUMP, student(0.999, noises[0].repeats) * 2**0.5) * (noises[0].sigma or math.inf)
    drift = moved if abs(moved) > bar else None
    crashes = sum(result_of(run).cause not in (None, "aborted") for run in _verifying(state, best))
    return Headline(
        gain, low, high, mean(before), mean(after), best.id, len(pairs), len(pairs), drift, crashes
    )


def margin(gains: list[float], noises: list[Noise]) -> float:
    """Half the width of the 90% interval of their mean. `noises` are what was known of the two sides."""
    weight = min(EARLIER_REPEATS, *(each.repeats for each in noises)) if noises else 0
    squares = sum((one - fmean(gains)) ** 2 for one in gains) + weight * sum(
        (n.sigma or 0) ** 2 for n in noises
    )
    freedom = max(1.0, len(gains) - 1 + weight)
    return student(0.95, freedom) * math.sqrt(squares / freedom / len(gains))


def verification_run(state: State, pairs: int) -> RunSpec | None:
    """The next run on the way to so many pairs."""
    if not state.best or not (missing := next(_missing(state, pairs), None)):
        return None
    model = scored(for_verdicts(runs_of(state.best)))[-1:]
    worker = Repeats(state).groups.worker_for(model[0]) if model else None
    return RunSpec(missing[0], "rerun", "headline", missing[1], full_budget(state), worker)


def verification_runs_left(state: State) -> int:
    """Of those that the user asked for."""
    return sum(1 for _ in _missing(state, state.pairs_asked))


def _missing(state: State, pairs: int) -> Iterator[tuple[int, int]]:
    """Each run's experiment and seed. The two take turns to go first, so that drift cancels."""
    if not (best := state.best) or not best.id:
        return
    baseline = state.experiments[0]
    for index in range(min(pairs, MOST_PAIRS)):
        seed = SEEDS + (*best.restores, best.id)[0] * MOST_PAIRS + index
        for experiment in (best, baseline) if index % 2 else (baseline, best):
            if all(run.seed != seed for run in _verifying(state, experiment)):
                yield experiment.id, seed


def last_crash(state: State) -> Run | None:
    """Among the runs that verify the present best."""
    ours = _verifying(state, state.best) if state.best else []
    seeds = {run.seed for run in ours}
    runs = [*ours, *(run for run in _verifying(state, state.experiments[0]) if run.seed in seeds)]
    return max((run for run in runs if run.score is None), key=lambda run: run.order, default=None)


def pairs_made(state: State) -> int:
    return sum(map(_is_paired, _verifying(state, state.best))) if state.best else 0


def usual_pairs(state: State) -> int:
    return 1 if noise(state).is_zero else PAIRS


def verification_seconds(state: State) -> float:
    """About what verifying the best takes."""
    results = (each.full_result() for each in (state.experiments[0], state.best) if each and state.best_id)
    return PAIRS * sum(result.seconds for result in results if result)


def has_stood_long(state: State) -> bool:
    needed = STANDING * verification_seconds(state)
    for idea in state.experiments[(state.best_id or 0) + 1 :][-400:]:
        needed -= sum(run.result.seconds for run in idea.runs if run.result)
    return bool(state.best_id) and needed < 0


def _verifying(state: State, experiment: Experiment) -> list[Run]:
    runs = with_restored(state, experiment)
    return [run for run in runs if run.purpose == "headline" and run.software >= state.same_files_since]


def _is_paired(run: Run) -> bool:
    return run.seed >= SEEDS


def _partners(repeats: Repeats, run: Run, others: list[Run]) -> list[Run]:
    alike = [other for other in scored(others) if repeats.groups.are_alike(other, run)]
    return [other for other in alike if other.seed == run.seed or not _is_paired(run)]
