"""Why a campaign stops by itself: its baseline cannot serve, or it has reached a limit."""

import math
import time

from ..campaign import events as e
from ..campaign.metrics import failed_check, number, require_measurable
from ..campaign.state import Experiment, State
from ..errors import UserError
from ..lifecycle import has_time_for_ideas, meets_target, patience_left
from ..text import plural

LINES_SHOWN = 20  # of a failed check's output


def failed_baseline(baseline: Experiment, why: str) -> list[e.Event]:
    log = f"`autoresearch show {baseline.id} --log` has its output."
    if question := "".join(run.result.question for run in baseline.finished()[-1:] if run.result):
        return _refused(baseline, why, f"The baseline's score is unclear ({why}). {log}\n{question}")
    if not (failure := failed_check(baseline)):
        return _refused(baseline, why, f"The baseline failed ({why}). {log}")
    output = "\n".join(failure.excerpt.splitlines()[-LINES_SHOWN:]) or failure.detail
    return _refused(baseline, why, f"The baseline fails --check, so no edit could pass it. {log}\n{output}")


def unmeasurable_limit(state: State, experiment: Experiment) -> list[e.Event]:
    """Empty unless it is a baseline that did not print a metric that has a limit."""
    try:
        require_measurable(state, state.settings.limits, None if state.best else experiment)
    except UserError as problem:
        return _refused(experiment, str(problem), str(problem))
    return []


def _refused(baseline: Experiment, why: str, message: str) -> list[e.Event]:
    return [e.Decided(baseline.id, "crashed", "judge", why), e.Stopped(message, failed=True)]


def is_out_of_time(state: State) -> bool:
    return state.deadline is not None and time.time() >= state.deadline


def ideas_wanted(state: State) -> float:
    """How many more the limits allow; infinite where there is none."""
    if not has_time_for_ideas(state) or meets_target(state):
        return 0
    limit = state.settings.experiments
    return min(patience_left(state), math.inf if limit is None else limit - state.ideas)


def best_may_change(state: State) -> bool:
    """Once time is up, only what is running or awaits approval to be kept is finished."""
    if not is_out_of_time(state):
        return bool(state.pending)
    keep_waits = any(each.question and each.question.about == "keep" for each in state.waiting())
    return keep_waits or any(run.purpose not in ("headline", "study") for run in state.in_flight.values())


def reason(state: State) -> str:
    """For a campaign that wants no more ideas."""
    settings, out_of_time = state.settings, is_out_of_time(state)
    if meets_target(state):
        who = f"#{state.best_id} reached" if state.best_id else "the baseline already meets"
        return f"{who} the target of {number(settings.target)} (--target)"
    if settings.experiments == 0 and not out_of_time:
        return "--experiments 0 asks for no ideas"
    if settings.experiments is not None and state.ideas >= settings.experiments and not out_of_time:
        return f"finished {state.ideas} of {state.ideas} experiments"
    if patience_left(state) <= 0:
        return f"no keep in {plural(state.ideas - state.ideas_before_best, 'idea')} (--patience)"
    return f"time is up, after {settings.hours:g} h (--hours)"
