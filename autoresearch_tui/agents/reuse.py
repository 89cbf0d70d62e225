"""Past experiments and recipes as edits of a model's files, each with a report worded for the model."""

from typing import NamedTuple

from ..campaign.reader import CampaignReader
from ..campaign.state import Experiment
from ..script.edits import Files, changed_paths, diff, has_change, script_of, with_changes, with_script
from ..script.merge import Conflict, is_whole, merge_partly
from ..text import plural, shorten
from . import history
from .prompt import fenced
from .recipes import Recipe

DIFF_SHOWN = 12_000  # characters
CONFLICTS_SHOWN = 12_000
_ALREADY_THERE = "Nothing changed: the script has that already."


class Edit(NamedTuple):
    files: Files
    report: str
    incomplete: bool = False


def with_experiment(campaign: CampaignReader, experiment: Experiment, files: Files) -> Edit:
    if not experiment.id:
        return Edit(files, "#0 is the baseline, which has no change. `reset` can start from it.", True)
    before, after = campaign.files(experiment.code.parent), campaign.files(experiment.code.commit)
    if before is None or after is None:
        return _lost(experiment, files)
    if experiment.status == "kept" and has_change(files, before, after):  # though perhaps edited since
        return Edit(files, _ALREADY_THERE)
    return _merged(before, files, after)


def from_experiment(campaign: CampaignReader, experiment: Experiment, first: Files) -> Edit:
    """`first` is what the task began with."""
    files = campaign.files(experiment.code.commit)
    if files is None:
        return _lost(experiment, first)
    report = f"The script is now #{experiment.id}'s. Against the one you began with:\n{_diff(first, files)}"
    return Edit(files, report)


def with_recipe(campaign: CampaignReader, recipe: Recipe, files: Files) -> Edit:
    if applied := _applied(recipe, files):
        return Edit(applied, f"Applied:\n{_diff(files, applied)}")
    if (tried := history.experiment_of(campaign.state, recipe)) and tried.status == "kept":
        return Edit(files, f"Nothing changed: it was kept as #{tried.id}, and applies no further.", True)
    if change := _on_baseline(campaign, recipe):
        return _merged(change[0], files, change[1])
    return Edit(files, "Nothing changed: it fits neither this script nor the baseline.", True)


def describe_recipe(campaign: CampaignReader, recipe: Recipe, files: Files) -> str:
    line = history.recipe_line(campaign, recipe, script_of(files))
    lines = [line, recipe.hypothesis, f"Source: {recipe.source}"]
    if applied := _applied(recipe, files):
        lines.append(_diff(files, applied))
    elif change := _on_baseline(campaign, recipe):
        lines.append(f"On the baseline:\n{_diff(*change)}")
    return "\n".join(lines)


def _applied(recipe: Recipe, files: Files) -> Files | None:
    return with_script(files, script) if (script := recipe.apply(script_of(files))) else None


def _on_baseline(campaign: CampaignReader, recipe: Recipe) -> tuple[Files, Files] | None:
    baseline = campaign.files(campaign.state.experiments[0].code.commit)
    return (baseline, applied) if baseline and (applied := _applied(recipe, baseline)) else None


def _lost(experiment: Experiment, files: Files) -> Edit:
    return Edit(files, f"The repository no longer has the code of #{experiment.id}.", True)


def _merged(before: Files, files: Files, after: Files) -> Edit:
    changes: dict[str, str | None] = {}
    conflicts: list[str] = []
    whole = True
    for path in changed_paths(before, after):
        old, mine, other = before.get(path), files.get(path), after.get(path)
        where = path if len(files | after) > 1 else "The script"
        if mine in (old, other):
            changes[path] = other
        elif old is None or mine is None or other is None:
            conflicts.append(_conflict(where, Conflict(mine or "(no such file)", other or "(no such file)")))
        else:
            text, found = merge_partly(old, mine, other, path)
            changes[path], whole = text, whole and is_whole(text, mine, other, path)
            conflicts += (_conflict(where, conflict) for conflict in found)
    merged = with_changes(files, changes)
    if merged == files and not conflicts:
        return Edit(files, _ALREADY_THERE)
    parts = [f"Applied{' in part' * bool(conflicts)}:\n{_diff(files, merged)}"] * (merged != files)
    if conflicts:
        parts += [
            f"Not applied, since the script has changed there too: {plural(len(conflicts), 'place')}. "
            "Edit what you want of it in yourself, or `reset`.",
            shorten("\n".join(conflicts), CONFLICTS_SHOWN),
        ]
    elif not whole:
        parts.append(
            "The result does not parse, sets a constant twice or uses a name that is gone. Mend that."
        )
    return Edit(merged, "\n".join(parts), bool(conflicts) or not whole)


def _conflict(where: str, conflict: Conflict) -> str:
    return f"{where} has:\n{fenced(conflict.ours)}\nThe change has:\n{fenced(conflict.theirs)}"


def _diff(old: Files, new: Files) -> str:
    return fenced(shorten(lines, DIFF_SHOWN), "diff") if (lines := diff(old, new)) else "No difference."
