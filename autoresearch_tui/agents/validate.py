"""What an edit must pass before any training time is spent on it. Reasons are worded for the agent."""

from typing import NamedTuple

from ..campaign.commands import SCRIPT_LIMIT
from ..campaign.repository import editable
from ..campaign.settings import Settings
from ..campaign.state import Experiment, State
from ..campaign.storage.reader import CampaignReader
from ..script.edits import Files, changed_paths, place_of_new_key
from ..script.locks import locked_text
from ..script.patching import module_names, new_patch, new_redefinition
from ..script.seeds import changed_seed
from ..script.source import is_python, syntax_error
from ..text import one_line
from . import outcome
from .base import Task

ATTEMPTS = 3  # edits that an agent may offer for one task before it counts as having none


class Refused(Exception):
    """The edit will not be run. The message is for the agent."""


class Tampering(NamedTuple):
    what: str  # follows "The edit"
    advice: str


def refusal(task: Task, files: Files) -> str | None:
    """Why this edit of the task's files will not be run, or None if it may be."""
    state, settings = task.campaign.state, task.campaign.state.settings
    if files == task.files:
        return f"{editable.names(settings)} is unchanged. Edit it, then submit again."
    if reason := unusable(settings, task.files, files):
        return reason
    if place := place_of_new_key(files, task.files):
        return f"The edit puts a key into {place}, which is stored. Take it out."
    if editable.is_same_code(settings, files, task.files):
        what = "comments or layout" if settings.own_script else "comments, docstrings or layout"
        return f"The edit changes only {what}. Change what the code does."
    if found := tampering(task.campaign, task.commit, task.files, files):
        return f"The edit {found.what}. {found.advice}"
    base = task.campaign.files(state.experiments[task.base].code.commit)
    if base and editable.is_same_code(settings, files, base):
        return "The edit only restores the best code. Fix the crash and keep the idea, or make no edit."
    fingerprint = editable.fingerprint(settings, files)
    twin = already_run(state, task.base, fingerprint)
    if earlier := outcome.line(state, twin) if twin else state.tried_before(task.base).get(fingerprint):
        return f"This code was already tried on the same best, as {earlier.rstrip('.')}. Try something else."
    return None


def tampering(campaign: CampaignReader, commit: str, before: Files, files: Files) -> Tampering | None:
    """What this edit of a commit's files does that could improve the score without improving the method."""
    edits = [(path, before.get(path, ""), files.get(path, "")) for path in changed_paths(before, files)]
    for path, old, new in edits:
        if locked_text(old) != locked_text(new):
            return Tampering(f"changes a locked region of {path}, or its marks", "Put that back.")
        if place := changed_seed(path, old, new):
            return Tampering(
                f"changes the seed ({one_line(place, 60)}), and a lucky seed is no gain",
                "Put that back. "
                "If the idea needs random numbers of its own, draw them from a new, private generator.",
            )
    scripts = [(path, old, new) for path, old, new in edits if is_python(path, new)]
    if not scripts or not campaign.state.settings.own_script:  # the included trainer's harness guards itself
        return None
    ours, others = module_names(files), module_names(campaign.git.files(commit))
    for path, old, new in scripts:
        if name := new_patch(old, new, ours, others):
            return Tampering(f"patches {one_line(name, 60)}, which is not its to change", "Take that out.")
        if name := new_redefinition(old, new):
            return Tampering(
                f"redefines {name}, which a locked region of {path} defines", "Use another name."
            )
    return None


def unusable(settings: Settings, before: Files, files: Files) -> str | None:
    """Why the files cannot be run at all, whoever edited them."""
    if not files:
        return "The edit deletes every editable file."
    if len(files) > editable.MOST_FILES or sum(map(len, files.values())) > editable.MOST_CHARACTERS:
        return editable.too_much(settings)
    reasons = (
        _unusable(settings, path, before.get(path), files.get(path)) for path in changed_paths(before, files)
    )
    return next(filter(None, reasons), None)


def _unusable(settings: Settings, path: str, old: str | None, new: str | None) -> str | None:
    if not editable.is_editable(settings, path):
        return f"Only {editable.names(settings)} may change, and not {one_line(path)}."
    if path in settings.patterns and not (new or "").strip():
        return f"{path} is {'gone' if new is None else 'empty'}."
    if new is None:
        return None
    if len(new) > SCRIPT_LIMIT:
        return f"{path} is over the limit of {SCRIPT_LIMIT:,} characters."
    # A file that this Python cannot parse to begin with may be written for a newer one.
    if (error := syntax_error(path, new)) and not (old and syntax_error(path, old)):
        return f"{path} does not parse: {one_line(error)}."
    try:
        locked_text(new)
    except ValueError as problem:
        return f"In {path}, {problem}."
    return None if "\0" not in new else f"{path} is not text."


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
