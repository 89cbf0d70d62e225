"""Past experiments and recipes as edits of a model's files, each with a report worded for the model."""

from typing import NamedTuple

from ..campaign.state import Experiment
from ..campaign.storage.reader import CampaignReader
from ..script.edits import Files, has_change, merge_files, script_of
from ..script.merge import Conflict
from ..text import plural, shorten
from . import history
from .prompt import fenced, fenced_diff
from .recipes import Recipe

CONFLICTS_SHOWN = 12_000  # characters
_ALREADY_THERE = "Nothing changed: the script has that already."


class Applied(NamedTuple):
    files: Files
    report: str
    incomplete: bool = False


def with_experiment(campaign: CampaignReader, experiment: Experiment, files: Files) -> Applied:
    if not experiment.id:
        return Applied(
            files, "#0 is the baseline, which has no change. `reset` can start from it.", incomplete=True
        )
    before, after = campaign.files(experiment.code.parent), campaign.files(experiment.code.commit)
    if before is None or after is None:
        return _lost(experiment, files)
    if experiment.status == "kept" and has_change(files, before, after):  # though perhaps edited since
        return Applied(files, _ALREADY_THERE)
    return _merged(before, files, after)


def from_experiment(campaign: CampaignReader, experiment: Experiment, first: Files) -> Applied:
    """`first` is what the task began with."""
    files = campaign.files(experiment.code.commit)
    if files is None:
        return _lost(experiment, first)
    report = (
        f"The script is now #{experiment.id}'s. Against the one you began with:\n{fenced_diff(first, files)}"
    )
    return Applied(files, report)


def with_recipe(campaign: CampaignReader, recipe: Recipe, files: Files) -> Applied:
    if applied := recipe.apply_to(files):
        return Applied(applied, f"Applied:\n{fenced_diff(files, applied)}")
    if (tried := recipe.latest_try(campaign.state)) and tried.status == "kept":
        return Applied(
            files, f"Nothing changed: it was kept as #{tried.id}, and applies no further.", incomplete=True
        )
    if change := _on_baseline(campaign, recipe):
        return _merged(change[0], files, change[1])
    return Applied(files, "Nothing changed: it fits neither this script nor the baseline.", incomplete=True)


def describe_recipe(campaign: CampaignReader, recipe: Recipe, files: Files) -> str:
    line = history.recipe_line(campaign, recipe, script_of(files))
    lines = [line, recipe.hypothesis, f"Source: {recipe.source}"]
    if applied := recipe.apply_to(files):
        lines.append(fenced_diff(files, applied))
    elif change := _on_baseline(campaign, recipe):
        lines.append(f"On the baseline:\n{fenced_diff(*change)}")
    return "\n".join(lines)


def _on_baseline(campaign: CampaignReader, recipe: Recipe) -> tuple[Files, Files] | None:
    baseline = campaign.files(campaign.state.experiments[0].code.commit)
    return (baseline, applied) if baseline and (applied := recipe.apply_to(baseline)) else None


def _lost(experiment: Experiment, files: Files) -> Applied:
    return Applied(files, f"The repository no longer has the code of #{experiment.id}.", incomplete=True)


def _merged(before: Files, files: Files, after: Files) -> Applied:
    merged, conflicts, is_valid = merge_files(before, files, after, lenient=True)
    if merged == files and not conflicts:
        return Applied(files, _ALREADY_THERE)
    parts = []
    if merged != files:
        parts.append(f"{'Applied in part' if conflicts else 'Applied'}:\n{fenced_diff(files, merged)}")
    if conflicts:
        several = len(files | after) > 1
        parts += [
            f"Not applied, since the script has changed there too: {plural(len(conflicts), 'place')}. "
            "Edit what you want of it in yourself, or `reset`.",
            shorten("\n".join(_both_sides(conflict, several) for conflict in conflicts), CONFLICTS_SHOWN),
        ]
    elif not is_valid:
        parts.append(
            "The result does not parse, sets a constant twice or uses a name that is gone. Mend that."
        )
    return Applied(merged, "\n".join(parts), incomplete=bool(conflicts) or not is_valid)


def _both_sides(conflict: Conflict, with_path: bool) -> str:
    sides = conflict.ours, conflict.theirs
    ours, theirs = (fenced("(no such file)" if text is None else text) for text in sides)
    return f"{conflict.path if with_path else 'The script'} has:\n{ours}\nThe change has:\n{theirs}"
