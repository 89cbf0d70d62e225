"""Notices when runs are being wasted: on a broken worker, on one crash, or on edits that have no effect.

A broken worker is told from broken ideas by running the best code on it, which is known to work.
"""

import re
import time
from collections.abc import Iterator
from itertools import takewhile
from statistics import fmean, pstdev

from msgspec.structs import replace

from ..campaign import events as e
from ..campaign.metrics import broken_limit
from ..campaign.repository import editable
from ..campaign.state import Experiment, Run, State
from ..campaign.values import FIRST_SEED, Result, RunSpec
from ..judge.groups import RunGroups
from ..judge.runs import result_of, runs_of, scored
from ..text import one_line

SUSPICIOUS = 3  # ideas in a row with the same crash, on one worker
STREAK = 6  # ideas in a row with the same crash or the same score, which pause the campaign
COARSE_STREAK = 25  # the same score, from runs that opened the edited files
UNSTEADY = 0.015  # the spread of one script's steps from run to run
LONGEST_WAIT = 900.0


def back_off(failures: int, first: float) -> float:
    return min(LONGEST_WAIT, first * 2.0 ** min(failures - 1, 20)) if failures > 0 else 0.0


def worker_check(state: State, worker: int) -> RunSpec:
    assert state.conditions
    return RunSpec(state.require_best().id, "rerun", "check", FIRST_SEED, state.conditions.budget, worker)


def is_suspect(state: State, experiment: Experiment, best: Experiment) -> bool:
    """Whether others took its memory, or its crash is one of a series, with no check of that worker since."""
    run = experiment.runs[-1]
    series = _crashed_alike(state, run.worker, run.result)
    if _was_crowded_out(run):
        first = next(filter(_was_crowded_out, experiment.runs))
    elif len(series) >= SUSPICIOUS and any(idea is experiment for idea in series):
        first = series[SUSPICIOUS - 1].runs[-1]
    else:
        return False
    checks = (one for one in best.finished() if one.purpose == "check" and one.worker == run.worker)
    return all(one.order < first.order for one in checks)


def _was_crowded_out(run: Run) -> bool:
    return bool(run.result and run.result.cause == "out of memory" and run.result.spoiled)


def consequences(state: State, experiment: Experiment, run: Run, result: Result) -> list[e.Event]:
    """What the end of a run says about its worker."""
    fault = state.faults.get(run.worker)
    if result.cause is None:
        return [e.WorkerMended(worker=run.worker)] if fault else []
    crash = ": ".join(filter(None, (result.cause, result.spoiled, result.detail)))
    if experiment is state.best and result.cause == "failed check":
        what = f"The best, #{experiment.id}, fails --check ({result.detail}), so every edit would"
        return [e.Paused(reason=f"{what}. Revert it, or stop and run with another --check; then resume")]
    if experiment is state.best and not state.is_measured(experiment):
        change = f"a change to {state.files_changed.paths}" if state.files_changed else "a change"
        again = f"run again after {change if state.software == state.same_files_since else 'an upgrade'}"
        why = "which you made the best" if experiment.score is None else again
        what = f"#{experiment.id}, {why}, crashed ({crash})"
        return [e.Paused(reason=f"{what}. Undo or revert it, or resume to run it again")]
    if run.purpose != "check" and (experiment is not state.best or run.kind == "trial"):
        return []
    failures = fault.failures + 1 if fault else 1
    where = f"worker {run.worker}" if state.settings.workers > 1 or state.settings.ray else "the machine"
    reason = f"the best code fails too, so {where} is at fault ({crash})"
    until = time.time() + back_off(failures - 1, 2.0)
    events: list[e.Event] = [e.WorkerFailed(worker=run.worker, reason=reason, failures=failures, until=until)]
    for idea in reversed(_crashed_alike(state, run.worker, result)):  # not their fault: they run again
        events.append(e.RunDropped(experiment=idea.id, run=idea.runs[-1].number))
        events.append(e.Decided(experiment=idea.id, status="pending", by="judge", reason=""))
    return events


def fruitless_streak(state: State) -> e.Paused | None:
    """Ask after each verdict."""
    return None if state.pause else _ties(state) or _crashes(state)


def _ties(state: State) -> e.Paused | None:
    """Only while no edit has had any effect, and once: whoever resumes knows that the score is coarse."""
    if "ties" in state.streaks:
        return None
    ties = unread = 0
    for idea in _judged(state.experiments):
        if _has_effect(state, idea):
            return None
        ties += idea.gain == 0
        unread += idea.gain == 0 and not (idea.full_result() or Result()).read_edit
    names = editable.names(state.settings)
    if unread >= STREAK:
        cause = (
            f"so the edited {names} seems not to be the one that runs. Runs are made in a copy of the "
            "workspace: look in the command for a `cd`, an absolute path or an installed copy"
        )
    elif ties >= COARSE_STREAK:
        cause = f"though runs open the edited {names}. Look for a cached result, or values that override it"
    else:
        return None
    reason = f"{ties} ideas tied exactly with the baseline, {cause}. If the score is only coarse, resume"
    return e.Paused(reason=reason, streak="ties")


def _has_effect(state: State, idea: Experiment) -> bool:
    """On the score, or on a figure that is the same in each run of its base."""
    if idea.gain or idea.status == "crashed" or broken_limit(state, idea):
        return True
    base, ours = state.base_of(idea), idea.full_result()
    theirs = [_figures(result_of(run)) for run in scored(runs_of(base))] if base else []
    return bool(ours and theirs[1:] and set.intersection(*theirs) - _figures(ours))


def _figures(result: Result) -> set[tuple[str, float | None]]:
    return {*result.metrics.items(), ("", result.last_loss)}


def _crashes(state: State) -> e.Paused | None:
    start = max(state.streaks.get("crashes", 0), len(state.experiments) - 2 * STREAK - len(state.pending))
    ideas = list(_judged(state.experiments[start:]))[-STREAK:]
    if len(ideas) < STREAK or any(idea.status != "crashed" for idea in ideas):
        return None
    if len({_signature(idea.runs[-1].result) for idea in ideas}) > 1:
        return None
    reason = (
        f"{STREAK} ideas in a row crashed in the same way ({one_line(ideas[-1].reason).rstrip('.')}). They "
        "seem to need something that runs lack, or to repeat one mistake. Supply it, tell the agent with "
        "`autoresearch say`, or change the agent; then resume"
    )
    return e.Paused(reason=reason, streak="crashes")


def _judged(experiments: list[Experiment]) -> Iterator[Experiment]:
    return (each for each in experiments if each.kind == "idea" and each.by == "judge" and each.runs)


def clock_change(state: State) -> list[e.Event]:
    """A GPU keeps the wall clock until runs of the best show that its speed varies."""
    here, runs = state.conditions, scored(runs_of(state.best)) if state.best else []
    if not (here and here.wall_clock and here.reference_seconds and runs):
        return []
    last, groups = runs[-1], RunGroups(state)
    steps = [result_of(run).steps or 0 for run in runs if groups.of(run) == groups.of(last)]
    if len(steps) < 3 or pstdev(steps) <= UNSTEADY * fmean(steps):
        return []
    remark = "This GPU's speed varies, so a run's budget now counts seconds at its usual speed."
    return [e.Prepared(replace(here, wall_clock=False, remarks=(*here.remarks, remark)))]


def _crashed_alike(state: State, worker: int, crash: Result | None) -> list[Experiment]:
    """The ideas that last ran on this worker, newest first, for as long as each crashed in this way."""
    window = state.experiments[-(SUSPICIOUS * 2 + 1) * max(state.settings.workers, len(state.in_flight)) :]
    ran = [idea for idea in window if idea.kind == "idea" and idea.runs and not idea.running]
    here = sorted((idea for idea in ran if idea.runs[-1].worker == worker), key=lambda it: -it.runs[-1].order)

    def alike(idea: Experiment) -> bool:
        return idea.status in ("pending", "crashed") and _signature(idea.runs[-1].result) == _signature(crash)

    return list(takewhile(alike, here)) if _signature(crash) else []


def _signature(result: Result | None) -> str | None:
    if result and result.cause == "failed check":  # which is no crash
        return None
    if result and result.cause == "out of memory":  # its message lists whatever held the memory just then
        return result.cause
    return f"{result.cause} {re.sub(r'[0-9]+', '', result.detail)}" if result and result.cause else None
