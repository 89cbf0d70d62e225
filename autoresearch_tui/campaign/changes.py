"""Which constants a commit changed. That is stored with it, or else read from git."""

from functools import cache
from itertools import islice

from msgspec.structs import replace

from ..script import constants, edits
from ..script.edits import Files
from ..text import one_line
from .source import CampaignSource
from .state import Experiment, State
from .values import Change, Code

MOST_CHANGES = 64  # of one commit
MOST_READ = 200  # keeps, and as many other ideas, since reading one takes some 20 ms


def with_changes(code: Code, before: Files, after: Files) -> Code:
    changes, changes_code = list[Change](), False
    for path in edits.changed_paths(before, after):
        texts, where = (before.get(path, ""), after.get(path, "")), f"{path}: " if len(after) > 1 else ""
        for name, (old, new) in constants.changed_constants(*texts, path).items():
            changes.append(Change(where + name, one_line(old, 40), one_line(new, 40)))
        changes_code |= not constants.differs_only_in_constants(*texts, path)
    return replace(code, changes=tuple(changes[:MOST_CHANGES]), changes_code=changes_code)


def without_changes(state: State) -> list[Experiment]:
    """The latest of those that have none stored, as in format 1 and in an imported campaign."""
    lacking = [
        each
        for each in reversed(state.experiments)
        if each.code.base is not None
        and each.status != "pending"
        and not (each.code.changes or each.code.changes_code)
    ]
    keeps, others = (
        (each for each in lacking if each.promoted),
        (each for each in lacking if not each.promoted),
    )
    return sorted([*islice(keeps, MOST_READ), *islice(others, MOST_READ)], key=lambda each: each.id)


def read_changes(source: CampaignSource) -> dict[int, Code]:
    """By id, for the experiments that have none stored and whose code git has."""
    state, files, found = source.state, cache(source.files), {}
    for experiment in without_changes(state):
        base = state.base_of(experiment)
        if base and (before := files(base.code.commit)) and (after := files(experiment.code.commit)):
            found[experiment.id] = with_changes(experiment.code, before, after)
    return found
