"""What a campaign has tried, worded for a model in a bounded number of lines."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from heapq import nlargest

from ..campaign.reader import CampaignReader
from ..campaign.state import Experiment, Run, State
from ..campaign.values import Code
from ..judge.noise import Repeats, noise
from ..registry import DEFAULT_AGENT
from ..script.constants import words
from ..script.edits import has_change
from ..summary import gain_of, tally, tally_text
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
_UNMEASURED = "The idea is untested, so you may make it again on the present script."

# How much is shown of one experiment.
MAX_RUNS = 6
CURVE_POINTS = 12


def line(state: State, experiment: Experiment) -> str:
    """`#12 Add a trigram table: kept, 0.0512 ± 0.0040 better than #10; 212 steps (-3%).`"""
    facts = filter(None, (outcome.verdict(state, experiment), outcome.steps(state, experiment)))
    return f"{outcome.title(experiment)}: {'; '.join(facts)}."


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
    state, is_in_best = campaign.state, partial(_is_in_best, campaign)
    decided = [one for one in state.experiments[1:] if one.status != "pending"]
    recent = [one for one in decided if one.author != DEFAULT_AGENT or one.status == "kept"][-MAX_RECENT:]
    listed_in_full = {one.id for one in recent}
    older = [one for one in decided if one.kind == "idea" and one.id not in listed_in_full]
    keeps = nlargest(MAX_KEPT, (one for one in older if one.status == "kept"), key=partial(_gain, state))
    rejected = [one for one in older if one.status != "kept" and one.by == "user"][-MAX_REJECTED:]
    near = _near_misses(state) if near_misses else []
    others = [one for one in older if one.status != "kept" and one.by != "user"]
    unlisted = [one for one in others if one.id not in {miss.id for miss in near}]
    own = [one for one in unlisted if one.author != DEFAULT_AGENT]
    failed, oldest = own[-MAX_FAILED:], own[:-MAX_FAILED][-MAX_TITLES:]
    tuned = [one for one in unlisted if one.author == DEFAULT_AGENT][-MAX_TUNED:]
    adopted = {one.id: one for one in (*oldest, *failed, *near, *rejected) if is_in_best(one)}
    oldest, failed, near, rejected = (
        [one for one in listed if one.id not in adopted] for listed in (oldest, failed, near, rejected)
    )
    repeats = Repeats(state)

    def in_full(experiment: Experiment) -> str:
        remark = _IN_BEST if is_in_best(experiment) else _UNMEASURED * outcome.never_ran(experiment)
        return " ".join(filter(None, (line(state, experiment), outcome.cause(repeats, experiment), remark)))

    under_way = [outcome.title(one, 100) for one in state.undecided() if one.kind == "idea"]
    in_flight = [] if drafts is None else [*under_way, *(one_line(draft, 100) for draft in drafts)]
    parts = [
        f"Ideas so far: {tally_text(tally(state))}." * bool(decided),
        _titles("The oldest that were not kept", oldest),
        bullets("Earlier ideas that were not kept", [line(state, one) for one in failed]),
        bullets("The tuner's latest that were not kept", [line(state, one) for one in tuned]),
        bullets("Earlier keeps, the largest first", [line(state, one) for one in keeps]),
        _titles("Not kept alone, but the best now has all or most of their code", [*adopted.values()]),
        bullets("The user turned these down; do not bring them back", [*map(outcome.title, rejected)]),
        bullets(
            "Near misses, which may win together",
            [f"{outcome.title(one)} ({better_or_worse(_gain(state, one))})" for one in near],
        ),
        bullets("The latest, oldest first", [*map(in_full, recent)]),
        bullets("In flight; choose something else", in_flight[-MAX_IN_FLIGHT:]),
    ]
    return "\n\n".join(filter(None, parts)) or "Nothing yet."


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
    return f"{recipe.name}: {line(campaign.state, tried)}" + f" {_IN_BEST}" * _is_in_best(campaign, tried)


def inherited(state: State) -> str:
    """The ideas of the campaign that this one continues. Of a long list, the keeps come before the rest."""
    lines = state.inherited
    by_priority = sorted(range(len(lines)), key=lambda i: (bool(words(lines[i][:200]) & {"keep", "kept"}), i))
    shown = [one_line(lines[index], 140) for index in sorted(by_priority[-MAX_INHERITED:])]
    alike = "under the same conditions" if state.is_as_tried else "whose scores may not compare with ours"
    return bullets(f"{len(shown)} of {len(lines)} ideas, {alike}", shown)


def stall(state: State, since: int = 0) -> int:
    """How many of the agent's own ideas have failed since the last keep, and from the given id on."""
    ideas = state.experiments[max((state.best_id or 0) + 1, since) :]
    return sum(is_agents(one) and outcome.failed(one) for one in ideas)


def is_agents(experiment: Experiment) -> bool:
    """Whether a reader of the prompt wrote it."""
    return not (experiment.is_recipe or experiment.author in ("user", DEFAULT_AGENT))


def bullets(title: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{title}:", *(f"- {text}" for text in lines)]) if lines else ""


def _titles(title: str, experiments: Sequence[Experiment]) -> str:
    return f"{title}: {'; '.join(outcome.title(one, 60) for one in experiments)}." if experiments else ""


def describe_experiment(campaign: CampaignReader, experiment: Experiment) -> str:
    runs = [run for run in experiment.runs if run.result][-MAX_RUNS:]
    lines = [
        line(campaign.state, experiment),
        outcome.cause(Repeats(campaign.state), experiment),
        *(text for run in runs for text in (_run_line(run), _curve(campaign, experiment, run))),
        *(_crash(run) for run in runs[-1:]),
        clean(campaign.diff(experiment) or ""),
    ]
    return "\n".join(filter(None, lines))


def _run_line(run: Run) -> str:
    assert run.result
    result = run.result
    known = {"steps": result.steps, "tokens": result.tokens, "GB": result.memory_gb, "% MFU": result.mfu}
    facts = [f"{value:,.6g} {unit}" for unit, value in known.items() if value is not None]
    return f"Run {run.number} ({run.kind}): {', '.join([result.cause or figure(result.score), *facts])}"


def _curve(campaign: CampaignReader, experiment: Experiment, run: Run) -> str:
    steps = campaign.steps(experiment, run)
    chosen = sorted(
        {round(point * (len(steps) - 1) / (CURVE_POINTS - 1)) for point in range(CURVE_POINTS) if steps}
    )
    points = [f"{steps[index].step}: {figure(steps[index].loss, 3) or 'not finite'}" for index in chosen]
    return f"  loss by step: {', '.join(points)}" if points else ""


def _crash(run: Run) -> str:
    if not (run.result and run.result.cause):
        return ""
    return outcome.quoted_crash(run.result) or f"Its cause: “{one_line(run.result.detail, 400)}”"
