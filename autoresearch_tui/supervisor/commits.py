"""Turns a script into a commit. Every commit has the best of its time as its only parent."""

import difflib

from ..agents import recipes
from ..campaign.events import Amended, Opened
from ..campaign.git import GitFailed, saved_like
from ..campaign.reader import CampaignReader
from ..campaign.state import RECIPE_AUTHOR, Experiment, State
from ..campaign.values import Code, Kind
from ..errors import UserError
from ..redact import line_with_new_key
from ..registry import AGENTS
from ..script import source
from ..script.merge import giving_way, merge
from ..text import one_line


def script_at(campaign: CampaignReader, commit: str) -> str:
    script = campaign.script(commit)
    if script is None:
        raise GitFailed(
            f"The repository has no {campaign.state.settings.file} at commit {commit[:7]}. "
            "A campaign needs the .git folder that it was made with."
        )
    return script


def best_of(state: State) -> Experiment:
    if state.best is None:
        raise UserError("The baseline has not been measured yet.")
    return state.best


def commit(campaign: CampaignReader, script: str, message: str, base: Experiment | None) -> Code:
    """Commit the script on top of `base`, or for the baseline on the files that the campaign starts from."""
    file, parent = campaign.state.settings.file, base.code.commit if base else campaign.state.start
    before = script_at(campaign, parent)
    if line := line_with_new_key(script, before, campaign.script(campaign.state.start) or ""):
        raise UserError(
            f"Line {line} of the edit seems to hold a key, which would be committed. Take it out."
        )
    data = saved_like(campaign.git.read_bytes(parent, file) or b"", script)
    changes = [line[0] for line in difflib.unified_diff(before.splitlines(), script.splitlines(), n=0)][2:]
    return Code(
        commit=campaign.git.commit(parent, {file: data} if script != before else {}, message),
        parent=parent,
        base=base.id if base else None,
        fingerprint=source.fingerprint(file, script),
        size=source.size(file, script),
        added=changes.count("+"),
        removed=changes.count("-"),
    )


def message(number: int, description: str, body: str = "") -> str:
    return f"{one_line(description)} (#{number})\n\n{one_line(body, 2000)}".rstrip()


def opened(
    campaign: CampaignReader,
    script: str,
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
    code = commit(campaign, script, message(number, description, body), base or campaign.state.best)
    return Opened(
        experiment=number, kind=kind, author=author, description=description, code=code, targets=targets
    )


def is_language_model(author: str) -> bool:
    return author in AGENTS and AGENTS[author].language_model


def carried_over(campaign: CampaignReader, before: str, script: str, author: str = "user") -> str | None:
    """The best's script with the change from commit `before` to `script` made to it; None on a conflict.

    A language model's idea is paid for, so where it and the best have changed the same constant, it wins.
    """
    best = best_of(campaign.state).code.commit
    if before == best:
        return script
    base, ours = script_at(campaign, before), script_at(campaign, best)
    if is_language_model(author):
        ours = giving_way(base, ours, script)
    return merge(base, ours, script)


def on_best(campaign: CampaignReader, experiment: Experiment) -> str | None:
    """A recipe is applied afresh, since recipes compose where their diffs would conflict."""
    state, code = campaign.state, experiment.code
    library = recipes.library(state) if experiment.author == RECIPE_AUTHOR else []
    for recipe in (each for each in library if each.description == experiment.description):
        if script := recipe.apply(script_at(campaign, best_of(state).code.commit)):
            return script
    return carried_over(campaign, code.parent, script_at(campaign, code.commit), experiment.author)


def is_best(state: State, script: str) -> bool:
    return source.fingerprint(state.settings.file, script) == best_of(state).code.fingerprint


def merged(campaign: CampaignReader, experiment: Experiment, script: str) -> Amended:
    best = best_of(campaign.state)
    text = message(experiment.id, experiment.description, f"Merged onto #{best.id}.")
    return Amended(experiment=experiment.id, why="merge", code=commit(campaign, script, text, best))
