"""Which runs count for what. Every look back is bounded, so that a long campaign is judged as fast."""

from statistics import fmean
from typing import NamedTuple

from ..campaign.state import Experiment, Run, State
from ..campaign.values import FIRST_SEED, Purpose, Result, RunKind, RunSpec

RECENT_EXPERIMENTS = 96
RECENT_BESTS = 24
RECENT_RUNS = 32  # of one experiment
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


def full_runs(experiment: Experiment) -> list[Run]:
    """The finished runs at the full budget, crashes and the headline's included."""
    return [run for run in finished(experiment) if run.kind != "trial"]


class TrialSpec(NamedTuple):
    """Of a trial. Only trials of one form are compared."""

    budget: float
    paced: bool

    @classmethod
    def of(cls, run: Run) -> "TrialSpec":
        return cls(run.budget or 0.0, run.pace is not None)


def trial_runs(experiment: Experiment, spec: TrialSpec) -> list[Run]:
    return [run for run in finished(experiment) if run.kind == "trial" and TrialSpec.of(run) == spec]


def for_verdicts(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.purpose != "headline"]


def for_headline(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.purpose == "headline"]


def result_of(run: Run) -> Result:
    assert run.result
    return run.result


def undisturbed(runs: list[Run]) -> list[Run]:
    """Those that scored, undisturbed."""
    return [run for run in runs if run.result and run.result.score is not None and not run.result.spoiled]


def usable(runs: list[Run]) -> list[Run]:
    """Those that scored; spoiled ones only if there is no other."""
    return undisturbed(runs) or [run for run in runs if run.score is not None]


def score_of(run: Run) -> float:
    assert run.result and run.result.score is not None
    return run.result.score


def mean(runs: list[Run]) -> float:
    """Exact for equal scores, so that a deterministic script's ties stay ties."""
    first = score_of(runs[0])
    return first if len(runs) == 1 else first + fmean([score_of(run) - first for run in runs])


def may_repeat(state: State, runs: list[Run], alike: list[Run], waiting: Run) -> bool:
    """Whether to run the best again for the sake of `waiting`. `alike` are its `runs` in that group.

    Not once repeats have stopped helping: they crash, are spoiled, or land on other devices.
    """
    if len(alike) >= TRIES and not undisturbed(alike[-TRIES:]):
        # A machine that has calmed down gets one more try for each idea, for a while.
        calmer = (
            undisturbed([waiting]) and result_of(alike[-1]).spoiled and alike[-1].started < waiting.started
        )
        if not calmer or (len(alike) >= 3 * TRIES and not undisturbed(alike[-3 * TRIES :])):
            return False
    patience = min(TRIES * state.settings.workers + 1, RECENT_RUNS // 2)
    return sum(run.started >= waiting.started for run in runs) < patience


def paired(theirs: list[Run], ours: list[Run]) -> list[Run]:
    """Their runs with our seeds, if any: a seed that is lucky for some code is lucky for its edits."""
    seeds = {run.seed for run in ours}
    return [run for run in theirs if run.seed in seeds] or theirs


def full_budget(state: State) -> float | None:
    return state.conditions.budget if state.conditions else state.settings.budget


def full_run(state: State, experiment: Experiment, purpose: Purpose, worker: int | None = None) -> RunSpec:
    runs = for_verdicts(full_runs(experiment))
    kind: RunKind = "rerun" if runs else "full"
    return RunSpec(experiment.id, kind, purpose, next_seed(runs), full_budget(state), worker)


def next_seed(runs: list[Run]) -> int:
    """First runs share one seed; a rerun takes one that has not scored this code yet."""
    return max((run.seed + 1 for run in undisturbed(runs)), default=FIRST_SEED)
