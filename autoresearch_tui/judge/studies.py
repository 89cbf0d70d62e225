"""Studies: which runs one needs, and what they show. Each variant is paired by seed with the best."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..campaign.metrics import broken_limit
from ..campaign.state import Run, State, Study, Variant
from ..campaign.values import RunSpec
from .groups import RunGroups
from .headline import MOST_PAIRS, margin, usual_pairs, verification_run
from .noise import TIES, Repeats, noise
from .runs import TRIES, for_verdicts, full_budget, mean, result_of, runs_of, score_of, scored

SEEDS = 4_000_000  # and up, beyond those of verdicts and of verification
# A keep is worth nothing only if its whole interval is under both of these shares.
OF_THE_GAIN = 0.05
OF_ITS_OWN_GAIN = 0.5  # when it was kept

Worth = Literal["helps", "hurts", "nothing", "unclear", "needed", "inseparable", "not measured"]


@dataclass(frozen=True)
class Difference:
    """The best against a variant."""

    gain: float  # positive where the best is the better one
    low: float | None  # the 90% interval; None from one noisy pair, or where the seed cannot be varied
    high: float | None
    variant: float  # the mean of its runs
    best: float
    pairs: int
    disturbed: bool  # the two sides ran under different loads


def requested_run(state: State) -> RunSpec | None:
    """The next run that the user has asked for. Ask again once it has started."""
    return verification_run(state, state.pairs_asked) or study_run(state)


def study_run(state: State) -> RunSpec | None:
    if not (study := state.study):
        return None
    for variant, seed in runs_left(study):
        if variant.id not in state.in_flight:
            model = scored(for_verdicts(runs_of(state.experiments[study.best])))[-1:]
            worker = RunGroups(state).worker_for(model[0]) if model else None
            budget = study.budget or full_budget(state)
            return RunSpec(variant.id, "full", "study", seed, budget, worker, variant=variant.number)
    return None


def runs_left(study: Study, seeds: int | None = None) -> Iterator[tuple[Variant, int]]:
    """With their seeds. The order turns round with each seed, so that drift cancels."""
    best, *others = study.variants
    runs = _present_runs(study)
    alive = [best, *(each for each in others if each.code.commit and not _crash(runs, study, each))]
    for index in range((seeds or study.seeds) if len(alive) > 1 else 0):
        seed = SEEDS + study.number * MOST_PAIRS + index
        if _is_settled(ours := runs[best.number].get(seed, [])) and not scored(ours):
            continue
        for variant in alive[::-1] if index % 2 else alive:
            if not _is_settled(runs[variant.number].get(seed, [])):
                yield variant, seed


def count_left(study: Study, seeds: int | None = None) -> int:
    return sum(1 for _ in runs_left(study, seeds))


def runs_made(study: Study) -> int:
    return sum(len(variant.finished()) for variant in study.variants)


def is_finished(state: State, study: Study) -> bool:
    return not count_left(study) and not next_group(state, study)


def run_seconds(state: State, budget: float | None = None) -> float:
    """About what one run of the best takes, at the campaign's budget or another."""
    results = (each.full_result() for each in (state.best, *state.experiments[:1]) if each)
    seconds = next((result.seconds for result in results if result), 0.0)
    return max(budget, seconds + budget - (full_budget(state) or 0.0)) if budget else seconds


def usual_seeds(state: State, budget: float | None = None) -> int:
    """Noise at the campaign's budget says nothing of another, where an interval takes two pairs."""
    return max(2 if budget else 1, usual_pairs(state))


def latest(state: State, budget: float | None = None) -> Study | None:
    """The last ablation or, with a budget, the last study at it. It may be of an earlier best."""
    return next((study for study in reversed(state.studies) if study.budget == budget), None)


def is_current(state: State, study: Study) -> bool:
    """Whether it is about the present best, on the present data."""
    return (study.best, study.same_files_since) == (state.best_id, state.same_files_since)


def difference(state: State, study: Study, variant: Variant) -> Difference | None:
    runs, groups = _present_runs(study), RunGroups(state)
    ours, theirs = runs[study.variants[0].number], runs[variant.number]
    both = ((scored(theirs[seed]), scored(ours.get(seed, []))) for seed in theirs)
    if not (pairs := [(one[-1], other[-1]) for one, other in both if one and other]):
        return None
    alike = [pair for pair in pairs if groups.are_alike(*pair)]
    pairs = alike if len(alike) >= min(2, len(pairs)) else pairs
    before, after = [one for one, _ in pairs], [other for _, other in pairs]
    gain = state.gain(mean(before), mean(after))
    reach = _reach(state, study, pairs)
    low, high = (None, None) if reach is None else (gain - reach, gain + reach)
    disturbed = pairs is not alike and reach != 0
    return Difference(gain, low, high, mean(before), mean(after), len(pairs), disturbed)


def _reach(state: State, study: Study, pairs: list[tuple[Run, Run]]) -> float | None:
    gains = [state.gain(score_of(one), score_of(other)) for one, other in pairs]
    repeats, usual = Repeats(state), noise(state)
    if not any(gains) and (len(gains) >= TIES or usual.is_zero):
        return 0.0  # the change has no effect, however much the seed has
    if repeats.seeds_are_fixed(usual):
        return None
    if study.budget or usual.sigma is None:
        return margin(gains, []) if len(gains) > 1 else None
    return margin(gains, [usual, usual]) if len(gains) > 1 or usual.is_zero else None


def failure(state: State, study: Study, variant: Variant) -> str:
    """How it crashed, failed the check or broke a limit where the best did not; empty if it did not."""
    if crash := _crash(_present_runs(study), study, variant):
        if crash.result and crash.result.cause == "failed check":
            return f"fails the check: {crash.result.detail}"
        return f"crashes: {describe_crash(crash)}"
    is_held = not study.budget and not broken_limit(state, study.variants[0])
    return broken_limit(state, variant).replace("broke", "breaks", 1) if is_held else ""


def describe_crash(run: Run) -> str:
    return ": ".join(filter(None, (result_of(run).cause, result_of(run).detail)))


def worth(state: State, study: Study, variant: Variant) -> tuple[Worth, Difference | None]:
    """Of what the variant lacks. What cannot be taken out has no figure."""
    if variant.problem:
        return "inseparable", None
    if failure(state, study, variant):
        return "needed", None
    if not (found := difference(state, study, variant)):
        return "not measured", None
    if found.low is None or found.high is None or found.disturbed:
        return "unclear", found
    if found.low > 0 or found.high < 0:
        return "helps" if found.low > 0 else "hurts", found
    first, best = state.experiments[0].score, state.experiments[study.best].score
    whole = 0.0 if first is None or best is None else max(0.0, state.gain(first, best))
    own = sum(max(0.0, state.experiments[keep].gain or 0.0) for keep in variant.without)
    return "nothing" if found.high <= min(OF_THE_GAIN * whole, OF_ITS_OWN_GAIN * own) else "unclear", found


def droppable(state: State, study: Study) -> Variant | None:
    """The variant that lacks the most keeps at no cost, as measured with all of them out at once."""
    return _search(state, study)[0]


def next_group(state: State, study: Study) -> tuple[Variant, int] | None:
    """A variant, and one more keep to take out of it: two keeps may each make the other useless."""
    found, keep = _search(state, study)
    return (found, keep) if found and keep is not None else None


def _search(state: State, study: Study) -> tuple[Variant | None, int | None]:
    """Takes the useless keeps out one after another, the worst first, and skips each that then costs."""
    variants, useless = {variant.without: variant for variant in study.variants}, {}
    for variant in (each for each in study.variants if len(each.without) == 1):
        word, found = worth(state, study, variant)
        # One that was kept for making the code shorter never claimed a gain.
        is_simpler = state.experiments[variant.id].evidence == "simpler"
        if found and (word == "hurts" or (word == "nothing" and not is_simpler)):
            useless[variant.id] = found.gain if word == "hurts" else math.inf
    chosen: Variant | None = None
    for keep in sorted(useless, key=useless.__getitem__):
        if not (larger := variants.get((*(chosen.without if chosen else ()), keep))):
            return chosen, keep
        if worth(state, study, larger)[0] in ("nothing", "hurts"):
            chosen = larger
    return chosen, None


_BySeed = dict[int, dict[int, list[Run]]]  # by variant


def _present_runs(study: Study) -> _BySeed:
    """The finished runs with the study's latest software, since only those compare."""
    runs = [run for variant in study.variants for run in variant.runs if run.result]
    software = max((run.software for run in runs), default=0)
    found: _BySeed = {variant.number: {} for variant in study.variants}
    for run in runs:
        if run.software == software and run.variant is not None:
            found[run.variant].setdefault(run.seed, []).append(run)
    return found


def _is_settled(runs: list[Run]) -> bool:
    """A spoiled run is made again once."""
    return len(runs) >= TRIES or any(not result_of(run).spoiled for run in runs)


def _crash(runs: _BySeed, study: Study, variant: Variant) -> Run | None:
    """Only with a seed that the best scored with: otherwise the machine may be at fault."""
    best = runs[study.variants[0].number]
    for seed, tries in runs[variant.number].items():
        if _is_settled(tries) and not scored(tries) and scored(best.get(seed, [])):
            return tries[-1]
    return None
