"""What an edit must pass before any training time is spent on it. Reasons are worded for the agent."""

from ..campaign.commands import SCRIPT_LIMIT
from ..campaign.state import Experiment, State
from ..redact import line_with_new_key
from ..script.seeds import changed_seed
from ..script.source import fingerprint, is_python, parse, syntax_error
from ..text import figure, one_line
from .base import Task

ATTEMPTS = 3  # edits that an agent may offer for one task before it counts as having none


class Refused(Exception):
    """The edit will not be run. The message is for the agent."""


def refusal(task: Task, script: str) -> str | None:
    """Why this edit of the task's script will not be run, or None if it may be."""
    state = task.campaign.state
    file = state.settings.file
    # A script that this Python cannot parse to begin with may be written for a newer one.
    if reason := unusable(file, script) if parse(task.script) else _bad_size(file, script):
        return reason
    if script == task.script:
        return f"{file} is unchanged. Edit it, then submit again."
    if line := line_with_new_key(script, task.script):
        return f"The edit puts a key into line {line} of the script, which is stored. Take it out."
    edited = fingerprint(file, script)
    if edited == fingerprint(file, task.script):
        return "The edit changes only comments, docstrings or layout. Change what the code does."
    if place := changed_seed(file, task.script, script):
        return (
            f"The edit changes the seed ({one_line(place, 60)}), and a lucky seed is no gain. Put that back. "
            "If the idea needs random numbers of its own, draw them from a new, private generator."
        )
    if edited == state.experiments[task.base].code.fingerprint:
        return "The edit only restores the best script. Fix the crash and keep the idea, or make no edit."
    if earlier := already_run(state, task.base, edited):
        return f"This code was already tried on the same best, as {_outcome(earlier)}. Try something else."
    return None


def unusable(file: str, script: str) -> str | None:
    """Why the script cannot be run at all: its size or its syntax."""
    if reason := _bad_size(file, script):
        return reason
    error = syntax_error(script) if is_python(file, script) else None
    return f"{file} does not parse: {one_line(error)}." if error else None


def already_run(state: State, base: int, fingerprint: str) -> Experiment | None:
    """The latest experiment that tried this code on that best, or on an earlier best with the same code."""
    experiments = state.experiments
    wanted = experiments[base].code.fingerprint
    alike = (one for one in reversed(experiments) if one.earlier or one.code.fingerprint == fingerprint)
    for experiment in alike:
        for code in (experiment.code, *experiment.earlier):
            on = code.base if code.fingerprint == fingerprint else None
            if on is not None and (on == base or (wanted and experiments[on].code.fingerprint == wanted)):
                return experiment
    return None


def _bad_size(file: str, script: str) -> str | None:
    if len(script) > SCRIPT_LIMIT:
        return f"{file} is over the limit of {SCRIPT_LIMIT:,} characters."
    return None if script.strip() else f"{file} is empty."


def _outcome(experiment: Experiment) -> str:
    facts = filter(None, (experiment.status, figure(experiment.score), one_line(experiment.reason, 100)))
    return f"#{experiment.id} ({', '.join(facts)})"
