"""What the user asks to have measured: verification, at any budget, and ablation. The best stays as it is."""

import os

from ..campaign import events as e
from ..campaign.reader import CampaignReader
from ..campaign.state import Experiment, State, Study
from ..campaign.values import Code
from ..errors import UserError
from ..judge import studies
from ..judge.findings import Findings
from ..judge.headline import MOST_PAIRS, pairs_made, usual_pairs, verification_run
from ..judge.runs import full_budget
from ..script import edits
from ..script.edits import Files
from ..study_summary import names, time_for
from ..text import plural
from . import commits, reverts
from .reverts import Outcome

CONFLICT, UNDONE = "a later keep changed the same code", "a later keep has undone it"


def verify(state: State, pairs: int | None, budget: float | None) -> Outcome:
    if budget and budget != full_budget(state):
        return _verify_at(state, pairs, budget)
    made = pairs_made(state)
    carries_on = verification_run(state, state.pairs_asked) and (pairs or 0) <= state.pairs_asked
    total = state.pairs_asked if carries_on else _more_seeds(made, pairs or usual_pairs(state))
    left = max(1, total - made)
    doing = "Carrying on: running" if carries_on else "Running"
    reply = f"{doing} the baseline and #{state.best_id} with {plural(left, 'new seed')}"
    return f"{reply}: {time_for(state, 2 * left)}.", [e.VerificationAsked(total)]


def _verify_at(state: State, pairs: int | None, budget: float) -> Outcome:
    best, baseline = state.require_best(), state.experiments[0]
    doing = f"the baseline and #{best.id} for {budget:g} s each"
    if study := _current(state, budget):
        return _go_on(state, study, pairs, f"Running {doing}")
    seeds = _more_seeds(0, pairs or studies.usual_seeds(state, budget))
    reply = f"Running {doing}, with {plural(seeds, 'new seed')}: {time_for(state, 2 * seeds, budget)}."
    return reply, [*_begun(state, seeds, budget), e.VariantMade(baseline.id, baseline.code)]


def ablate(campaign: CampaignReader, seeds: int | None) -> Outcome:
    state, best = campaign.state, campaign.state.require_best()
    if study := _current(state, None):
        return _go_on(state, study, seeds, f"Running #{best.id} without each keep")
    seeds = _more_seeds(0, seeds or studies.usual_seeds(state))
    files = commits.best_files(campaign)
    variants: list[e.VariantMade] = []
    for keep in state.standing_keeps():
        variant = _without(campaign, best, files, (keep.id,))
        if variant.problem and not any(keep.id in earlier.dependents for earlier in variants):
            variant = _never_kept(campaign, best, keep) or variant
        variants.append(variant)
    if not (separable := sum(bool(variant.code.commit) for variant in variants)):
        return "No keep can be taken out by itself.", [*_begun(state, seeds, None), *variants, e.StudyEnded()]
    reply = f"Running #{best.id} as it is and in {plural(separable, 'variant')} without a keep"
    reply += f", with {plural(seeds, 'new seed')}: {time_for(state, (separable + 1) * seeds)}."
    return reply, [*_begun(state, seeds, None), *variants]


def drop(campaign: CampaignReader, keeps: tuple[int, ...]) -> Outcome:
    state = campaign.state
    study = studies.latest(state)
    variant = Findings(state, study).droppable if study and studies.is_current(state, study) else None
    if not variant or variant.without != keeps:
        raise UserError("The best or its ablation has changed since you looked, so nothing was dropped.")
    description = f"Drop {names(keeps)}, which the best does not need"
    return reverts.take_out(campaign, campaign.files_at(variant.code.commit), description, [*keeps])


def next_step(campaign: CampaignReader) -> e.Event | None:
    """Once the study under way has all its runs: its next variant, or its end."""
    state = campaign.state
    if not (study := state.study) or studies.count_left(study):
        return None
    if any(variant.running for variant in study.variants):
        return None
    if not (group := Findings(state, study).next_group):
        return e.StudyEnded()
    files = campaign.files_at(group[0].code.commit)
    return _without(campaign, state.experiments[study.best], files, (*group[0].without, group[1]))


def suspend(state: State) -> Outcome:
    study = state.study
    dropped = [e.RunDropped(n, run.number) for n, run in state.in_flight.items() if run.variant is not None]
    name = "verification" if study and study.budget else "ablation"
    return f"Stopped the {name}. Ask for it again, and it carries on.", [*dropped, e.StudyEnded()]


def left_by_a_kill(state: State) -> list[e.Event]:
    """Ends a dead supervisor's study, or the user's next command would have to wait for its runs."""
    return [e.StudyEnded()] if state.study and state.pid not in (None, os.getpid()) else []


def _current(state: State, budget: float | None) -> Study | None:
    study = studies.latest(state, budget)
    study = study if study and studies.is_current(state, study) else None
    if state.study and state.study is not study and state.pid == os.getpid():
        name = "A verification at another budget" if state.study.budget else "An ablation"
        raise UserError(f"{name} is under way. Wait for it, or abort one of its runs to stop it.")
    return study


def _begun(state: State, seeds: int, budget: float | None) -> list[e.Event]:
    best = state.require_best()
    return [e.StudyAsked(len(state.studies), seeds, budget), e.VariantMade(best.id, best.code)]


def _go_on(state: State, study: Study, more: int | None, doing: str) -> Outcome:
    """Finishes an interrupted study, or gives a finished one more seeds."""
    if not Findings(state, study).is_finished and (more or 0) <= study.seeds:
        left = studies.count_left(study)
        reply = f"Carrying on after {plural(studies.runs_made(study), 'run')}"
        return f"{reply}: {time_for(state, left, study.budget)}.", [e.StudyAsked(study.number, study.seeds)]
    more = more or studies.usual_seeds(state, study.budget)
    total = _more_seeds(study.seeds, more)
    left = studies.count_left(study, total)
    reply = f"{doing}, with {plural(more, 'more seed')}: {time_for(state, left, study.budget)}."
    return reply, [e.StudyAsked(study.number, total)]


def _more_seeds(had: int, more: int) -> int:
    if had + more > MOST_PAIRS:
        raise UserError(f"A best gets {MOST_PAIRS} seeds at most, and this one has had {had}.")
    return had + more


def _without(
    campaign: CampaignReader, best: Experiment, files: Files, keeps: tuple[int, ...]
) -> e.VariantMade:
    """`files` lack all of these keeps but the last."""
    keep = campaign.state.experiments[keeps[-1]]
    after, before = (campaign.files_at(commit) for commit in (keep.code.commit, keep.code.parent))
    rest = edits.merged(after, files, before)
    if rest is None or rest == files:
        return e.VariantMade(keep.id, Code(commit=""), keeps, CONFLICT if rest is None else UNDONE)
    return e.VariantMade(keep.id, _commit(campaign, best, rest, keeps), keeps)


def _never_kept(campaign: CampaignReader, best: Experiment, keep: Experiment) -> e.VariantMade | None:
    """The later changes made again on the code before this keep, less those that conflict without it."""
    state, files, dependents = campaign.state, campaign.files_at(keep.code.parent), []
    bests = state.best_history
    for later in (state.experiments[number] for number in bests[bests.index(keep.id) + 1 :]):
        before, after = (campaign.files_at(each) for each in (later.code.parent, later.code.commit))
        if made := edits.merged(before, files, after) or commits.with_recipe(state, later, files):
            files = made
        elif later.kind == "idea" and later.status == "kept":
            dependents.append(later.id)
        else:
            return None
    if commits.is_best(campaign, files):
        return None
    code = _commit(campaign, best, files, (keep.id, *dependents))
    return e.VariantMade(keep.id, code, (keep.id,), CONFLICT if dependents else "", tuple(dependents))


def _commit(campaign: CampaignReader, best: Experiment, files: Files, keeps: tuple[int, ...]) -> Code:
    return commits.commit(campaign, files, f"#{best.id} without {names(keeps)}, for an ablation", best)
