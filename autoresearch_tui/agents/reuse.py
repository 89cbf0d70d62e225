"""Past experiments and recipes as edits of a model's script, each with a report worded for the model."""

import difflib
from typing import NamedTuple

from ..campaign.reader import CampaignReader
from ..campaign.state import Experiment
from ..script.merge import Conflict, has_change, is_whole, merge_partly
from ..text import plural, shorten
from . import history
from .prompt import fenced
from .recipes import Recipe

DIFF_SHOWN = 12_000  # characters
CONFLICTS_SHOWN = 12_000
_ALREADY_THERE = "Nothing changed: the script has that already."


class Edit(NamedTuple):
    script: str
    report: str
    incomplete: bool = False


def with_experiment(campaign: CampaignReader, experiment: Experiment, script: str) -> Edit:
    if not experiment.id:
        return Edit(script, "#0 is the baseline, which has no change. `reset` can start from it.", True)
    before, after = campaign.script(experiment.code.parent), campaign.script(experiment.code.commit)
    if before is None or after is None:
        return _lost(experiment, script)
    if experiment.status == "kept" and has_change(script, before, after):  # though perhaps edited since
        return Edit(script, _ALREADY_THERE)
    return _merged(before, script, after)


def from_experiment(campaign: CampaignReader, experiment: Experiment, first: str) -> Edit:
    """`first` is the script that the task began with."""
    script = campaign.script(experiment.code.commit)
    if script is None:
        return _lost(experiment, first)
    report = f"The script is now #{experiment.id}'s. Against the one you began with:\n{_diff(first, script)}"
    return Edit(script, report)


def with_recipe(campaign: CampaignReader, recipe: Recipe, script: str) -> Edit:
    if (applied := recipe.apply(script)) is not None:
        return Edit(applied, f"Applied:\n{_diff(script, applied)}")
    if (tried := history.experiment_of(campaign.state, recipe)) and tried.status == "kept":
        return Edit(script, f"Nothing changed: it was kept as #{tried.id}, and applies no further.", True)
    if change := _on_baseline(campaign, recipe):
        return _merged(change[0], script, change[1])
    return Edit(script, "Nothing changed: it fits neither this script nor the baseline.", True)


def describe_recipe(campaign: CampaignReader, recipe: Recipe, script: str) -> str:
    lines = [history.recipe_line(campaign, recipe, script), recipe.hypothesis, f"Source: {recipe.source}"]
    if (applied := recipe.apply(script)) is not None:
        lines.append(_diff(script, applied))
    elif change := _on_baseline(campaign, recipe):
        lines.append(f"On the baseline:\n{_diff(*change)}")
    return "\n".join(lines)


def _on_baseline(campaign: CampaignReader, recipe: Recipe) -> tuple[str, str] | None:
    baseline = campaign.script(campaign.state.experiments[0].code.commit)
    return (baseline, applied) if baseline and (applied := recipe.apply(baseline)) else None


def _lost(experiment: Experiment, script: str) -> Edit:
    return Edit(script, f"The repository no longer has the code of #{experiment.id}.", True)


def _merged(before: str, script: str, after: str) -> Edit:
    merged, conflicts = merge_partly(before, script, after)
    if merged == script and not conflicts:
        return Edit(script, _ALREADY_THERE)
    parts = [f"Applied{' in part' * bool(conflicts)}:\n{_diff(script, merged)}"] * (merged != script)
    if conflicts:
        parts += [
            f"Not applied, since the script has changed there too: {plural(len(conflicts), 'place')}. "
            "Edit what you want of it in yourself, or `reset`.",
            shorten("\n".join(map(_conflict, conflicts)), CONFLICTS_SHOWN),
        ]
    elif not is_whole(merged, script, after):
        parts.append(
            "The result does not parse, sets a constant twice or uses a name that is gone. Mend that."
        )
        return Edit(merged, "\n".join(parts), True)
    return Edit(merged, "\n".join(parts), bool(conflicts))


def _conflict(conflict: Conflict) -> str:
    return f"The script has:\n{fenced(conflict.ours)}\nThe change has:\n{fenced(conflict.theirs)}"


def _diff(old: str, new: str) -> str:
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))[2:]
    return fenced(shorten("\n".join(lines), DIFF_SHOWN), "diff") if lines else "No difference."
