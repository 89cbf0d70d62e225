"""Turns edited files into a commit. Every commit has the best of its time as its only parent."""

from itertools import takewhile

from ...agents import recipes
from ...campaign.changes import with_changes
from ...campaign.events import Amended, Opened
from ...campaign.repository import editable
from ...campaign.repository.git import saved_like
from ...campaign.state import Experiment, State
from ...campaign.storage.reader import CampaignReader
from ...campaign.values import Code, Kind
from ...errors import UserError
from ...registry import AGENTS
from ...script import edits
from ...script.edits import Files
from ...text import one_line


def best_files(campaign: CampaignReader) -> Files:
    return campaign.files_at(campaign.state.require_best().code.commit)


def commit(campaign: CampaignReader, files: Files, message: str, base: Experiment | None) -> Code:
    """Commit on top of `base`, or for the baseline on the files that the campaign starts from."""
    git, state = campaign.git, campaign.state
    parent = base.code.commit if base else state.start
    before = campaign.files_at(parent)
    if place := edits.place_of_new_key(files, before, campaign.files(state.start) or {}):
        raise UserError(f"The edit seems to hold a key, in {place}, which would be committed. Take it out.")
    changes = {
        path: saved_like(git.read_bytes(parent, path) or b"", files[path]) if path in files else None
        for path in edits.changed_paths(before, files)
    }
    added, removed = edits.count_lines(before, files)
    code = Code(
        commit=git.commit(parent, changes, message),
        parent=parent,
        base=base.id if base else None,
        fingerprint=editable.fingerprint(state.settings, files),
        size=editable.size(files),
        added=added,
        removed=removed,
    )
    return with_changes(code, before, files) if base else code


def message(number: int, description: str, body: str = "") -> str:
    return f"{one_line(description)} (#{number})\n\n{one_line(body, 2000)}".rstrip()


def opened(
    campaign: CampaignReader,
    files: Files,
    description: str,
    *,
    author: str,
    kind: Kind = "idea",
    targets: tuple[int, ...] = (),
    body: str = "",
    base: Experiment | None = None,
) -> Opened:
    """The next experiment, committed on `base`, or else on the best."""
    number, description = len(campaign.state.experiments), one_line(description) or "Untitled edit"
    code = commit(campaign, files, message(number, description, body), base or campaign.state.best)
    return Opened(
        experiment=number, kind=kind, author=author, description=description, code=code, targets=targets
    )


def is_language_model(author: str) -> bool:
    return author in AGENTS and AGENTS[author].language_model


def carried_over(campaign: CampaignReader, before: str, files: Files, author: str = "user") -> Files | None:
    """The best's files with the change from commit `before` to `files` made to them; None on a conflict.

    A language model's idea is paid for, so where it and the best have changed the same constant, it wins.
    """
    base = campaign.files_at(before)
    return edits.merged(base, best_files(campaign), files, give_way=is_language_model(author))


def on_best(campaign: CampaignReader, experiment: Experiment) -> Files | None:
    """Its change, made to the best. On a conflict, its own files if they scored better than the best's."""
    state, own = campaign.state, campaign.files_at(experiment.code.commit)
    theirs, ours = state.require_best().score, experiment.full_score()
    is_better = theirs is not None and ours is not None and state.gain(theirs, ours) > 0
    may_replace = is_better and experiment.status == "pending"
    return (
        with_recipe(state, experiment, best_files(campaign))
        or carried_over(campaign, experiment.code.parent, own, experiment.author)
        or (own if may_replace and not _builds_on_a_reverted_keep(state, experiment) else None)
    )


def _builds_on_a_reverted_keep(state: State, experiment: Experiment) -> bool:
    """Its own files would then bring back what the user has taken out since."""
    since = set(takewhile(lambda number: number != experiment.code.base, reversed(state.best_history)))
    later = (state.experiments[number] for number in since)
    return any({*each.targets} - since for each in later if each.kind == "revert" and each.status == "kept")


def with_recipe(state: State, experiment: Experiment, files: Files) -> Files | None:
    """Its recipe, if it has one that applies afresh: recipes compose where their diffs would conflict."""
    library = recipes.library(state) if experiment.is_recipe else []
    for recipe in (each for each in library if each.description == experiment.description):
        if edited := recipe.apply_to(files):
            return edited
    return None


def is_best(campaign: CampaignReader, files: Files) -> bool:
    return editable.is_same_code(campaign.state.settings, files, best_files(campaign))


def merged(campaign: CampaignReader, experiment: Experiment, files: Files) -> Amended:
    best = campaign.state.require_best()
    text = message(experiment.id, experiment.description, f"Merged onto #{best.id}.")
    return Amended(experiment=experiment.id, why="merge", code=commit(campaign, files, text, best))
