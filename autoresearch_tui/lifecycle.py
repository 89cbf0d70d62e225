"""An experiment's stage, from the state alone. The scheduler acts on it and the screen shows it.

docs/contributing.md has the diagram.
"""

import math
import time
from dataclasses import dataclass
from typing import ClassVar, Literal

from .campaign.metrics import broken_limit, failed_check
from .campaign.state import Experiment, State
from .campaign.values import FIRST_SEED, RunSpec, Verdict
from .judge.headline import verification_seconds
from .judge.rules import implausibility
from .judge.runs import full_budget
from .judge.verdict import judge

RESERVE = 0.2  # of --hours, at most, for verifying the best


@dataclass(frozen=True)
class Queued:
    """It needs this run next: its own, or one of the best to compare it with."""

    name: ClassVar = "queued"
    run: RunSpec


@dataclass(frozen=True)
class Running:
    name: ClassVar = "running"


@dataclass(frozen=True)
class Waiting:
    """For the user's approval."""

    name: ClassVar = "waiting"
    about: Literal["run", "keep"]
    evidence: str = ""


@dataclass(frozen=True)
class Merging:
    """The best has moved since its commit was made, and it may still win on top of the new one."""

    name: ClassVar = "merging"


@dataclass(frozen=True)
class Repairing:
    """It crashed, or failed the check. The verdict stands unless it is mended, or its worker is at fault."""

    name: ClassVar = "repairing"
    verdict: Verdict


@dataclass(frozen=True)
class Judged:
    """It has a verdict that is not in the journal yet."""

    name: ClassVar = "judged"
    verdict: Verdict


@dataclass(frozen=True)
class Done:
    """The supervisor has nothing more to do with it."""

    name: str  # its status, or "taken out" for a keep that the user reverted


Stage = Queued | Running | Waiting | Merging | Repairing | Judged | Done


def stage(state: State, experiment: Experiment) -> Stage:
    if experiment.status != "pending":
        taken_out = experiment.status == "reverted" and experiment.promoted
        return Done("taken out" if taken_out else experiment.status)
    if experiment.running:
        return Running()
    if state.imported:  # its verdict is for another program to give
        return Done("pending")
    base = state.base_of(experiment)
    if base and base is not state.best and (base.score is None or not experiment.finished()):
        return Merging()
    if question := experiment.question:
        return Waiting(question.about, question.evidence)
    if run := run_to_measure_best(state):
        return Queued(run)
    if _needs_approval_to_run(state, experiment):
        return Waiting("run")
    return _as_judged(state, experiment, is_stale=base is not state.best)


def run_to_measure_best(state: State) -> RunSpec | None:
    """Nothing is judged until then, where the user made the best, or the software or --check has changed."""
    if not (best := state.best) or (state.is_measured(best) and not state.needs_check(best)):
        return None
    if best.score is None:
        return RunSpec(best.id, "full", "verdict", FIRST_SEED, full_budget(state))
    return RunSpec(best.id, "rerun", "noise", FIRST_SEED, full_budget(state))


def best_is_broken(state: State) -> bool:
    """Whether the run that everything waits for has failed, so that the campaign has paused for the user."""
    last = state.best.finished()[-1:] if state.best and state.pause and run_to_measure_best(state) else []
    return any(run.score is None for run in last)


def has_time_for_ideas(state: State) -> bool:
    """Not once the time that is left is needed to verify the best, unless that is most of the night."""
    if state.deadline is None:
        return True
    reserve = min(verification_seconds(state), RESERVE * 3600 * (state.settings.hours or 0))
    return time.time() < state.deadline - reserve


def meets_target(state: State) -> bool:
    best, target = state.best, state.settings.target
    if target is None or not best or best.score is None:
        return False
    return state.gain(target, best.score) >= 0 and not broken_limit(state, best)


def patience_left(state: State) -> float:
    """How many more ideas may be started before one is kept."""
    patience = state.settings.patience
    return math.inf if patience is None else patience - (state.ideas - state.ideas_before_best)


def _needs_approval_to_run(state: State, experiment: Experiment) -> bool:
    trusted = experiment.kind == "baseline" or experiment.author == "user" or experiment.may_run
    return state.settings.ask == "always" and not trusted and not experiment.finished()


def _as_judged(state: State, experiment: Experiment, *, is_stale: bool) -> Stage:
    asks = state.settings.ask != "never" and experiment.kind != "baseline" and not experiment.may_keep
    match answer := judge(state, experiment):
        case Verdict() if answer.status == "crashed" or failed_check(experiment):
            return Repairing(answer)
        case RunSpec() | Verdict(status="kept") if is_stale:
            return Merging()
        case RunSpec():
            return Queued(answer)
        case Verdict(status="kept") if asks:
            return Waiting(
                "keep", ", but ".join(filter(None, (answer.reason, implausibility(state, experiment))))
            )
        case _:
            return Judged(answer)
