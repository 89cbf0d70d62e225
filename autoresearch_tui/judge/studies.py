"""Which runs a study needs. Each variant is paired by seed with the best."""

from collections.abc import Iterator

from ..campaign.state import Run, State, Study, Variant
from ..campaign.values import RunSpec
from .groups import RunGroups
from .headline import MOST_PAIRS, usual_pairs, verification_run
from .runs import TRIES, for_verdicts, full_budget, result_of, runs_of, scored

SEEDS = 4_000_000  # and up, beyond those of verdicts and of verification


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
    runs = present_runs(study)
    alive = [best, *(each for each in others if each.code.commit and not crash_of(runs, study, each))]
    for index in range((seeds or study.seeds) if len(alive) > 1 else 0):
        seed = SEEDS + study.number * MOST_PAIRS + index
        if _is_settled(ours := runs[best.number].get(seed, [])) and not scored(ours):
            continue
        for variant in alive[::-1] if index % 2 else alive:
            if not _is_settled(runs[variant.number].get(seed, [])):
                yield variant, seed


def is_planned(study: Study) -> bool:
    """An ablation's variants are made a while after it is asked for."""
    return len(study.variants) > 1


def count_left(study: Study, seeds: int | None = None) -> int:
    return sum(1 for _ in runs_left(study, seeds))


def runs_made(study: Study) -> int:
    return sum(len(variant.finished()) for variant in study.variants)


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


BySeed = dict[int, dict[int, list[Run]]]  # by variant


def present_runs(study: Study) -> BySeed:
    """The finished runs with the study's latest software, since only those compare."""
    runs = [run for variant in study.variants for run in variant.runs if run.result]
    software = max((run.software for run in runs), default=0)
    found: BySeed = {variant.number: {} for variant in study.variants}
    for run in runs:
        if run.software == software and run.variant is not None:
            found[run.variant].setdefault(run.seed, []).append(run)
    return found


def _is_settled(runs: list[Run]) -> bool:
    """A spoiled run is made again once."""
    return len(runs) >= TRIES or any(not result_of(run).spoiled for run in runs)


def crash_of(runs: BySeed, study: Study, variant: Variant) -> Run | None:
    """Only with a seed that the best scored with: otherwise the machine may be at fault."""
    best = runs[study.variants[0].number]
    for seed, tries in runs[variant.number].items():
        if _is_settled(tries) and not scored(tries) and scored(best.get(seed, [])):
            return tries[-1]
    return None
