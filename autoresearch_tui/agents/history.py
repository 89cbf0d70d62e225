"""What a campaign has tried, worded for a model in a bounded number of lines."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from heapq import nlargest

from ..campaign.state import Experiment, Run, State
from ..campaign.storage.reader import CampaignReader
from ..campaign.values import Code
from ..judge.noise import Repeats, noise
from ..registry import DEFAULT_AGENT
from ..script.constants import words
from ..script.edits import has_change
from ..summaries.summary import gain_of, tally, tally_text
from ..text import better_or_worse, clean, figure, one_line
from . import outcome, recipes
from .recipes import Recipe

# How many lines each part of the summary may have.
MAX_RECENT = 12
MAX_KEPT = 12
MAX_FAILED = 24
MAX_TUNED = 12  # listed apart, since the tuner may try many for each idea of the agent's
MAX_REJECTED = 10
MAX_INHERITED = 60
MAX_NEAR = 8
MAX_IN_FLIGHT = 32
MAX_TITLES = 40  # of failures too old for a line each

STEM = 4  # letters of a word that are compared, so that “gates” meets “gated”
_STOP_WORDS = words("a add an and as at by each for from in instead is it its of on the to try use with")

_IN_BEST = "The best now has all or most of its code."

# How much is shown of one experiment.
MAX_RUNS = 6
CURVE_POINTS = 12


def similar(state: State, text: str, limit: int) -> list[Experiment]:
    """The ideas whose descriptions are most like the text, the closest first. Rare words count most."""
    ideas = [(one, _stems(one.description)) for one in state.experiments if one.kind == "idea"]
    uses = Counter(stem for _, stems in ideas for stem in stems)
    weights = {stem: math.log(1 + len(ideas) / count) ** 2 for stem, count in uses.items()}
    wanted = _stems(text)
    cosines = (
        (sum(map(weights.__getitem__, shared)) / math.sqrt(sum(map(weights.__getitem__, stems))), one.id)
        for one, stems in ideas
        if (shared := stems & wanted)
    )
    return [state.experiments[number] for _, number in nlargest(limit, cosines)]


def _stems(text: str) -> set[str]:
    text = re.sub(r"(?i)learning[ -]rates?", "lr", text[:2_000])  # as the names of constants have it
    return {word[:STEM] for word in words(text) - _STOP_WORDS}


def tried(campaign: CampaignReader, drafts: Sequence[str] | None, near_misses: bool = True) -> str:
    """With no `drafts`, as for a repair, the ideas in flight are left out."""
    state, repeats = campaign.state, Repeats(campaign.state)
    decided = [one for one in state.experiments[1:] if one.status != "pending"]
    recent = [one for one in decided if one.author != DEFAULT_AGENT or one.status == "kept"][-MAX_RECENT:]
    in_full = {one.id for one in recent}
    older = [one for one in decided if one.kind == "idea" and one.id not in in_full]
    parts = [
        f"Ideas so far: {tally_text(tally(state))}." if decided else "",
        *_older(campaign, older, _near_misses(state) if near_misses else []),
        bullets("The latest, oldest first", [_in_full(campaign, repeats, one) for one in recent]),
        "" if drafts is None else _in_flight(state, drafts),
    ]
    return "\n\n".join(filter(None, parts)) or "Nothing yet."


def _older(campaign: CampaignReader, ideas: list[Experiment], near: list[Experiment]) -> list[str]:
    """A paragraph for each way in which an idea can have ended."""
    state = campaign.state
    keeps = nlargest(MAX_KEPT, (one for one in ideas if one.status == "kept"), key=partial(_gain, state))
    rejected = [one for one in ideas if one.status != "kept" and one.by == "user"][-MAX_REJECTED:]
    near_ids = {one.id for one in near}
    lost = [one for one in ideas if one.status != "kept" and one.by != "user" and one.id not in near_ids]
    tuned = [one for one in lost if one.author == DEFAULT_AGENT][-MAX_TUNED:]
    own = [one for one in lost if one.author != DEFAULT_AGENT]
    failed, oldest = own[-MAX_FAILED:], own[:-MAX_FAILED][-MAX_TITLES:]
    adopted = {one.id: one for one in (*oldest, *failed, *near, *rejected) if _is_in_best(campaign, one)}
    oldest, failed, near, rejected = (
        [one for one in listed if one.id not in adopted] for listed in (oldest, failed, near, rejected)
    )
    return [
        _titles("The oldest that were not kept", oldest),
        bullets("Earlier ideas that were not kept", [outcome.line(state, one) for one in failed]),
        bullets("The tuner's latest that were not kept", [outcome.line(state, one) for one in tuned]),
        bullets("Earlier keeps, the largest first", [outcome.line(state, one) for one in keeps]),
        _titles("Not kept alone, but the best now has all or most of their code", [*adopted.values()]),
        bullets("The user turned these down; do not bring them back", [*map(outcome.title, rejected)]),
        bullets(
            "Near misses, which may win together",
            [f"{outcome.title(one)} ({better_or_worse(_gain(state, one))})" for one in near],
        ),
    ]


def _in_full(campaign: CampaignReader, repeats: Repeats, experiment: Experiment) -> str:
    sentences = [outcome.line(campaign.state, experiment), outcome.cause(repeats, experiment)]
    if _is_in_best(campaign, experiment):
        sentences.append(_IN_BEST)
    elif outcome.never_ran(experiment):
        sentences.append("The idea is untested, so you may make it again on the present script.")
    return " ".join(filter(None, sentences))


def _in_flight(state: State, drafts: Sequence[str]) -> str:
    titles = [outcome.title(one, 100) for one in state.undecided() if one.kind == "idea"]
    titles += (one_line(draft, 100) for draft in drafts)
    return bullets("In flight; choose something else", titles[-MAX_IN_FLIGHT:])


def _gain(state: State, experiment: Experiment) -> float:
    return gain_of(state, experiment) or 0.0


def _near_misses(state: State) -> list[Experiment]:
    """Ideas whose full runs lost by less than the noise, or won by too little. The closest come first."""
    sigma = noise(state).sigma or 0.0
    lost = (one for one in state.experiments if one.status == "reverted" and one.by == "judge")
    close = (one for one in lost if one.kind == "idea" and (gain := gain_of(state, one)) and gain >= -sigma)
    return nlargest(MAX_NEAR, close, key=partial(_gain, state))


def _is_in_best(campaign: CampaignReader, idea: Experiment) -> bool:
    """Whether an idea that was not kept came into the best later, by a retry or as part of another."""
    best = campaign.state.best
    if not best or idea.kind != "idea" or idea.status == "kept" or idea.code.base == best.id:
        return False
    return _has_change(campaign, best.code.commit, idea.code)


@lru_cache(512)  # each answer costs calls of git
def _has_change(campaign: CampaignReader, commit: str, code: Code) -> bool:
    files, before, after = map(campaign.files, (commit, code.parent, code.commit))
    return bool(files and before and after and has_change(files, before, after))


def list_recipes(campaign: CampaignReader, script: str) -> str:
    return "\n".join(
        f"- {recipe_line(campaign, recipe, script)}" for recipe in recipes.library(campaign.state)
    )


def recipe_line(campaign: CampaignReader, recipe: Recipe, script: str) -> str:
    """Its name, and how it did in this campaign."""
    if not (tried := recipe.latest_try(campaign.state)):
        fits = "" if recipe.apply(script) is not None else "; it is in already, or no longer applies whole"
        return f"{recipe.name}: {recipe.description}: not tried{fits}."
    remark = f" {_IN_BEST}" if _is_in_best(campaign, tried) else ""
    return f"{recipe.name}: {outcome.line(campaign.state, tried)}{remark}"


def inherited(state: State) -> str:
    """The ideas of the campaign that this one continues. Of a long list, the keeps come before the rest."""
    lines = state.inherited
    by_priority = sorted(range(len(lines)), key=lambda i: (bool(words(lines[i][:200]) & {"keep", "kept"}), i))
    shown = [one_line(lines[index], 140) for index in sorted(by_priority[-MAX_INHERITED:])]
    alike = "under the same conditions" if state.is_as_tried else "whose scores may not compare with ours"
    return bullets(f"{len(shown)} of {len(lines)} ideas, {alike}", shown)


def failures_in_a_row(state: State, since: int = 0) -> int:
    """How many of the agent's own ideas have failed since the last keep, and from the given id on."""
    ideas = state.experiments[max((state.best_id or 0) + 1, since) :]
    return sum(is_by_agent(one) and outcome.failed(one) for one in ideas)


def is_by_agent(experiment: Experiment) -> bool:
    """Whether it is an idea of an agent that reads the prompt."""
    return not (experiment.is_recipe or experiment.author in ("user", DEFAULT_AGENT))


def bullets(title: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{title}:", *(f"- {text}" for text in lines)]) if lines else ""


def _titles(title: str, experiments: Sequence[Experiment]) -> str:
    return f"{title}: {'; '.join(outcome.title(one, 60) for one in experiments)}." if experiments else ""


def describe_experiment(campaign: CampaignReader, experiment: Experiment) -> str:
    state = campaign.state
    lines = [outcome.line(state, experiment), outcome.cause(Repeats(state), experiment)]
    runs = [(run, run.result) for run in experiment.runs if run.result][-MAX_RUNS:]
    for run, result in runs:
        figures = [result.cause or figure(result.score), *outcome.run_figures(state, result)]
        lines += [f"Run {run.number} ({run.kind}): {', '.join(figures)}", _curve(campaign, experiment, run)]
    lines += (outcome.crash("Its last run failed", result) for _, result in runs[-1:] if result.cause)
    return "\n".join(filter(None, [*lines, clean(campaign.diff(experiment) or "")]))


def _curve(campaign: CampaignReader, experiment: Experiment, run: Run) -> str:
    steps = campaign.steps(experiment, run)
    chosen = sorted(
        {round(point * (len(steps) - 1) / (CURVE_POINTS - 1)) for point in range(CURVE_POINTS) if steps}
    )
    points = [f"{steps[index].step}: {figure(steps[index].loss, 3) or 'not finite'}" for index in chosen]
    return f"  loss by step: {', '.join(points)}" if points else ""
