"""A short but complete run, against the best's own, decides whether an idea earns a full one."""

from ..campaign.state import Experiment, Run, State
from ..campaign.values import FIRST_SEED, RunSpec, Verdict
from ..text import better_or_worse, figure
from .calibration import Calibration, cheapest_trial
from .groups import RunGroups
from .noise import noise, since_drift
from .runs import (
    TRIES,
    TrialSpec,
    finished,
    full_run,
    full_runs,
    may_repeat,
    next_seed,
    result_of,
    trial_runs,
    undisturbed,
    usable,
)

AUDIT_EVERY = 10  # failed trials
OFF_PACE = 1.3  # the factor by which a pace may differ from that of the best's latest full run


def trial_decision(state: State, idea: Experiment, base: Experiment) -> RunSpec | Verdict | None:
    """The next step of an idea that has no full run yet; None when that is to make one."""
    if not (state.settings.trials and state.conditions and state.conditions.takes_budget):
        return None
    if idea.targets or any(run.kind != "trial" for run in idea.runs):
        return None  # the user asked for it again, or it passed before it was merged or repaired
    groups = RunGroups(state)
    if (tried := usable(finished(idea))) and tried[0].budget:
        return _weigh(Calibration(state, TrialSpec.of(tried[0]), groups), idea, base, tried[0])
    spec = cheapest_trial(state, idea, base, groups)
    return _begin(state, idea, base, spec, groups) if spec else None


def _begin(
    state: State, idea: Experiment, base: Experiment, spec: TrialSpec, groups: RunGroups
) -> RunSpec | None:
    """The base goes first: code that cannot run this briefly must not make every idea look like a crash."""
    since = _steady_since(state, base, groups)
    full_pace = result_of(usable(full_runs(base))[-1]).pace if spec.paced else None
    theirs = [run for run in trial_runs(base, spec) if run.started >= since and _suits(run, full_pace)]
    pace = theirs[-1].pace if theirs else full_pace  # that of its own trials, so that the steps are the same
    if undisturbed(theirs) or (usable(theirs) and len(theirs) >= TRIES):
        return RunSpec(idea.id, "trial", "verdict", FIRST_SEED, spec.budget, pace=pace)
    if len(theirs) < TRIES:
        return RunSpec(base.id, "trial", "noise", FIRST_SEED, spec.budget, pace=pace)
    return None


def _suits(trial: Run, full_pace: float | None) -> bool:
    """A pace that was handed on from a time of heavy load, or of none, would make too few or many steps."""
    return not (trial.pace and full_pace) or 1 / OFF_PACE < trial.pace / full_pace < OFF_PACE


def _steady_since(state: State, base: Experiment, groups: RunGroups) -> float:
    """When the base's full runs last showed the machine drifting. Its trials from before then are stale."""
    runs = undisturbed(full_runs(base))
    runs = groups.like(runs[-1], runs) if runs else []
    lately = since_drift(runs, noise(state, groups)) if len(runs) > 1 else runs
    return lately[0].started if len(lately) < len(runs) else 0.0


def _weigh(
    calibration: Calibration, idea: Experiment, base: Experiment, ours: Run
) -> RunSpec | Verdict | None:
    state, groups, theirs = calibration.state, calibration.groups, calibration.runs_of(base)
    trial = calibration.trial_of(idea)
    if (trial and trial.gain >= 0 and not ours.pace) or not undisturbed([ours]):
        return None
    alike = groups.like(ours, theirs)
    if not undisturbed(alike) or calibration.sigma is None:
        if not may_repeat(state, theirs, alike, ours):
            return None
        worker = groups.worker_for(ours)
        return RunSpec(base.id, "trial", "noise", next_seed(alike), ours.budget, worker, ours.pace)
    margin = calibration.margin
    if trial is None or trial.spoiled or trial.gain >= -margin:
        return None
    if calibration.failed_since_audit() >= AUDIT_EVERY - 1:
        return full_run(state, idea, "audit")
    gap = f"{better_or_worse(trial.gain)} than #{base.id}"
    bar = f" (margin {figure(margin)})" if margin > 0 else f" (it had to gain {figure(-margin)})"
    return Verdict("reverted", f"{gap} in a {ours.budget:.3g} s trial{bar if margin else ''}")
