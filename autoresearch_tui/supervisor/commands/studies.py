"""What the user asks to have measured: verification, at any budget, and ablation. The best stays as it is."""

import os
from functools import partial

from ...campaign import events as e
from ...campaign.state import State, Study
from ...campaign.storage.reader import CampaignReader
from ...errors import UserError
from ...judge import studies
from ...judge.findings import Findings
from ...judge.headline import MOST_PAIRS, pairs_made, usual_pairs, verification_run
from ...judge.runs import full_budget
from ...summaries.study_summary import Ablation, about, names, time_for
from ...text import plural
from ..storage.writer import CampaignWriter, log
from ..tasks import BackgroundTasks
from . import reverts
from .ablation import AblationPlan
from .reverts import Outcome


class StudyDriver:
    """Does all for a study but its runs: resumes it, makes its variants, and ends it."""

    def __init__(self, writer: CampaignWriter, tasks: BackgroundTasks, *, resumes: bool) -> None:
        self._writer, self._state, self._tasks, self._resumes = writer, writer.state, tasks, resumes
        self._is_planning = False

    def advance(self) -> bool:
        """True where the state has changed, or variants are being made, so that all else should wait."""
        if self._is_planning:
            return True
        if not (study := self._state.study):
            return self._resumes and self._resume()
        if studies.is_planned(study):
            return self._after_its_runs(study)
        if study.best == self._state.best_id:
            self._is_planning = True  # many keeps take minutes of merging, which must not block the loop
            plan = AblationPlan(self._writer.campaign, study)
            self._tasks.start(plan.variants, partial(self._planned, study))
        else:
            log.warning("The best changed before the ablation of #%s began, so it is given up.", study.best)
            self._writer.record(e.StudyEnded())
        return True

    def _resume(self) -> bool:
        for study in reversed(self._state.studies):
            if study.interrupted and studies.is_current(self._state, study):
                self._writer.record(e.StudyAsked(study.number, study.seeds))
                log.info("The %s carries on. `autoresearch abort` stops it.", _name(study))
                return True
        return False

    def _planned(self, study: Study, outcome: list[e.VariantMade] | Exception) -> None:
        self._is_planning = False
        if self._state.study is not study:
            return
        if isinstance(outcome, Exception):
            log.warning("The keeps could not be taken out for the ablation: %s", outcome)
            self._writer.record(e.StudyEnded())
        else:
            self._writer.record(*outcome)

    def _after_its_runs(self, study: Study) -> bool:
        if studies.count_left(study) or any(variant.running for variant in study.variants):
            return False
        if trial := Findings(self._state, study).next_to_drop:
            self._writer.record(AblationPlan(self._writer.campaign, study).with_one_more_out(*trial))
        else:
            self._writer.record(e.StudyEnded())
        return True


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


def ablate(state: State, seeds: int | None) -> Outcome:
    doing = f"Running #{state.best_id} as it is and without each keep"
    if study := _current(state, None):
        return _go_on(state, study, seeds, doing)
    seeds = _more_seeds(0, seeds or studies.usual_seeds(state))
    cost = about(state, (len(state.standing_keeps()) + 1) * seeds)
    return f"{doing}, with {plural(seeds, 'new seed')}: {cost}.", _begun(state, seeds, None)


def drop(campaign: CampaignReader, keeps: tuple[int, ...]) -> Outcome:
    state = campaign.state
    study = studies.latest(state)
    variant = Ablation(state, study).droppable if study else None
    if not variant or variant.without != keeps:
        raise UserError("The best or its ablation has changed since you looked, so nothing was dropped.")
    description = f"Drop {names(keeps)}, which the best does not need"
    return reverts.take_out(campaign, campaign.files_at(variant.code.commit), description, [*keeps])


def suspend(state: State) -> Outcome:
    assert state.study
    dropped = [e.RunDropped(n, run.number) for n, run in state.in_flight.items() if run.variant is not None]
    return f"Stopped the {_name(state.study)}. Ask for it again, and it carries on.", [
        *dropped,
        e.StudyEnded(),
    ]


def left_by_a_kill(state: State) -> list[e.Event]:
    """Sets a dead supervisor's study aside, or the user's next command would have to wait for its runs."""
    return [e.StudyEnded(interrupted=True)] if state.study and state.pid not in (None, os.getpid()) else []


def _name(study: Study) -> str:
    return f"verification at {study.budget:g} s" if study.budget else "ablation"


def _current(state: State, budget: float | None) -> Study | None:
    study = studies.latest(state, budget)
    study = study if study and studies.is_current(state, study) else None
    if state.study and state.study is not study and state.pid == os.getpid():
        raise UserError(f"The {_name(state.study)} is under way. Wait for it, or stop it with `abort`.")
    return study


def _begun(state: State, seeds: int, budget: float | None) -> list[e.Event]:
    best = state.require_best()
    return [e.StudyAsked(len(state.studies), seeds, budget), e.VariantMade(best.id, best.code)]


def _go_on(state: State, study: Study, more: int | None, doing: str) -> Outcome:
    """Finishes an interrupted study, or gives a finished one more seeds."""
    if not Findings(state, study).is_finished and (more or 0) <= study.seeds:
        left = studies.count_left(study)
        reply = f"Carrying on after {plural(studies.runs_made(study), 'run')}"
        reply += f": {time_for(state, left, study.budget)}." if left else "."
        return reply, [e.StudyAsked(study.number, study.seeds)]
    more = more or studies.usual_seeds(state, study.budget)
    total = _more_seeds(study.seeds, more)
    left = studies.count_left(study, total)
    reply = f"{doing}, with {plural(more, 'more seed')}: {time_for(state, left, study.budget)}."
    return reply, [e.StudyAsked(study.number, total)]


def _more_seeds(had: int, more: int) -> int:
    if had + more > MOST_PAIRS:
        raise UserError(f"A best gets {MOST_PAIRS} seeds at most, and this one has had {had}.")
    return had + more
