"""Runs that no verdict is waiting for: repeats that measure the noise, and fresh runs for the headline."""

from itertools import islice

from ..campaign.state import Experiment, Run, State
from ..campaign.values import RunSpec
from .groups import RunGroups
from .noise import noise
from .runs import (
    RECENT_RUNS,
    for_headline,
    for_verdicts,
    full_budget,
    full_run,
    full_runs,
    recent_bests,
    result_of,
    undisturbed,
    usable,
)

HEADLINE_SHARE = 0.05  # of the devices' time, at most
HEADLINE_SEEDS = 1_000_000  # and up, where no verdict's seed reaches
IN_A_ROW = 2  # fresh runs of bests; then the baseline has one, to notice drift
FURTHEST_BACK = 400  # experiments

# Close calls bring most repeats with them. These make up for a night that has few.
IDEAS_PER_REPEAT = 20
ENOUGH_REPEATS = 4
MOST_RUNS = 3  # of one best, for noise


def background_run(state: State) -> RunSpec | None:
    """Ask when a worker is free, before a new idea starts."""
    best = state.best
    if best is None or best.score is None:
        return None
    run_spec = _verification_run(state, best) or _repeat(state, best)
    return run_spec if run_spec and run_spec.experiment not in state.in_flight else None


def _repeat(state: State, best: Experiment) -> RunSpec | None:
    runs = for_verdicts(full_runs(best))
    if not 0 < len(runs) < MOST_RUNS or state.ideas < IDEAS_PER_REPEAT:
        return None
    groups = RunGroups(state)
    measured = noise(state, groups)
    if measured.sigma == 0 or measured.repeats >= min(ENOUGH_REPEATS, state.ideas // IDEAS_PER_REPEAT):
        return None
    return full_run(state, best, "noise", groups.worker_for(runs[0]))


def _verification_run(state: State, best: Experiment) -> RunSpec | None:
    baseline = state.experiments[0]
    of_baseline = _asked_for([baseline])
    of_bests = _asked_for([experiment for experiment in recent_bests(state) if experiment is not baseline])
    overdue = not of_baseline or sum(run.started > of_baseline[-1].started for run in of_bests) >= IN_A_ROW
    chosen = baseline if overdue or len(of_baseline) < len(_asked_for([best])) else best
    fresh = of_baseline + of_bests
    # One fresh run says nothing alone, so the first two are paid for together.
    prepaid = len(fresh) == 1 and chosen is not baseline
    if not (prepaid or _earned(state, fresh, _usual_seconds(chosen) * (1 if fresh else 2))):
        return None
    model = undisturbed(full_runs(baseline))
    worker = RunGroups(state).worker_for(model[-1]) if model else None
    seed = HEADLINE_SEEDS + len(chosen.runs)
    return RunSpec(chosen.id, "rerun", "headline", seed, full_budget(state), worker)


def _usual_seconds(experiment: Experiment) -> float:
    runs = usable(full_runs(experiment)) or full_runs(experiment)
    return result_of(runs[-1]).seconds if runs else 0.0


def _asked_for(experiments: list[Experiment]) -> list[Run]:
    """Their fresh runs, crashed or in flight too: those use the headline's time like any other."""
    return [run for experiment in experiments for run in for_headline(experiment.runs[-RECENT_RUNS:])]


def _earned(state: State, fresh: list[Run], seconds: float) -> bool:
    """Whether enough other work has been done since the last fresh run to pay for one of this length."""
    last = max(fresh, key=lambda run: run.started, default=None)
    since = last.started if last else 0.0
    seconds = max(seconds, last.result.seconds if last and last.result else 0.0)
    needed = seconds * (1 / HEADLINE_SHARE - 1)
    for experiment in islice(reversed(state.experiments), FURTHEST_BACK):
        runs = experiment.runs[-RECENT_RUNS:]
        needed -= sum(run.result.seconds for run in runs if run.result and run.started > since)
        if needed <= 0 or (runs and runs[0].started < since):
            break
    return seconds > 0 and needed <= 0
