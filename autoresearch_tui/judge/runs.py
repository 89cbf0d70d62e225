"""Which runs count for what. Every look back is bounded, so that a long campaign is judged as fast."""

from statistics import fmean

from ..campaign.state import Experiment, Run, State
from ..campaign.values import FIRST_SEED, Purpose, Result, RunSpec

RECENT_EXPERIMENTS = 96
RECENT_BESTS = 24
RECENT_RUNS = 64  # of one experiment
TRIES = 2  # at a run that keeps crashing or being spoiled


def recent_bests(state: State) -> list[Experiment]:
    """Oldest first."""
    return [state.experiments[number] for number in state.best_history[-RECENT_BESTS:]]


def recent_experiments(state: State) -> list[Experiment]:
    """The baseline, the recent bests and the recent experiments, each once, oldest first."""
    start = max(0, len(state.experiments) - RECENT_EXPERIMENTS)
    older = {number for number in (0, *state.best_history[-RECENT_BESTS:]) if number < start}
    return [state.experiments[number] for number in sorted(older)] + state.experiments[start:]


def finished(experiment: Experiment) -> list[Run]:
    commit = experiment.code.commit
    return [run for run in experiment.runs[-RECENT_RUNS:] if run.result and run.commit == commit]


def runs_of(experiment: Experiment, trial: float | None = None) -> list[Run]:
    """Its finished trials of so many seconds or, by default, all its finished full runs."""
    if trial is None:
        return [run for run in finished(experiment) if run.kind != "trial"]
    return [run for run in finished(experiment) if run.kind == "trial" and run.budget == trial]


def with_restored(state: State, experiment: Experiment) -> list[Run]:
    """Its full runs and, for an undo, those of the earlier bests whose code it brought back."""
    numbers = *experiment.restores, experiment.id
    return [run for number in numbers for run in runs_of(state.experiments[number])]


def for_verdicts(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.purpose != "headline"]


def result_of(run: Run) -> Result:
    assert run.result
    return run.result


def scored(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.result and run.result.score is not None]


def undisturbed(runs: list[Run]) -> list[Run]:
    return [run for run in scored(runs) if not result_of(run).spoiled]


def score_of(run: Run) -> float:
    assert run.result and run.result.score is not None
    return run.result.score


def mean(runs: list[Run]) -> float:
    """Exact for equal scores, so that a deterministic script's ties stay ties."""
    first = score_of(runs[0])
    return first + fmean([score_of(run) - first for run in runs])


def full_budget(state: State) -> float | None:
    return state.conditions.budget if state.conditions else state.settings.budget


def new_seed(*series: list[Run]) -> int:
    return max((run.seed + 1 for runs in series for run in for_verdicts(runs)), default=FIRST_SEED)


def unpaired_seed(runs: list[Run], others: list[Run]) -> int | None:
    """The latest seed of the others that these runs lack. A seed brings an edit much of its base's luck."""
    had = {run.seed for run in runs}
    return next((run.seed for run in reversed(scored(others)) if run.seed not in had), None)


def repeat(
    state: State,
    experiment: Experiment,
    purpose: Purpose,
    trial: float | None = None,
    seed: int | None = None,
) -> RunSpec:
    """Another run of it; by default with a seed that it has not had."""
    runs = runs_of(experiment, trial)
    seed = new_seed(runs) if seed is None else seed
    if trial:
        return RunSpec(experiment.id, "trial", purpose, seed, trial)
    return RunSpec(experiment.id, "rerun" if runs else "full", purpose, seed, full_budget(state))
