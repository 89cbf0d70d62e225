"""The rules of the loop. Each step is chosen from the state alone, so a restart carries on where it was."""

import time

from ..campaign import events as e
from ..campaign.state import Experiment
from ..campaign.values import FIRST_SEED
from ..judge.actions import Measure, Verdict
from ..judge.upkeep import upkeep
from ..judge.verdict import judge
from . import contenders, edits, health
from .crew import Board
from .ledger import Ledger
from .runs import Runs
from .thinking import Thinking

WORTH_THINKING_AHEAD = 2.0  # seconds a run; below this, waiting for its result costs nothing


class Planner:
    def __init__(self, ledger: Ledger, runs: Runs, thinking: Thinking, board: Board) -> None:
        self.ledger, self.runs, self.thinking, self.board = ledger, runs, thinking, board
        self.state, self.record = ledger.state, ledger.record
        # Experiments that leave their worker to others: crashes whose agent is away, and queued winners.
        self._parked = 0

    def plan(self) -> None:
        """Do all that can be done now."""
        self.thinking.review()
        before = None
        while not self.state.stopped and before != (now := (self.state.version, len(self.thinking.thoughts))):
            before = now
            self._step()
        if not self.state.stopped and (ending := self._ending()):
            self.record(*self.ledger.dropped_runs(), ending)

    def _step(self) -> None:
        version, best = self.state.version, self.state.best
        if best:
            self._check_workers(best)
        if best and best.score is None:  # the user made it the best; nothing can be judged against it yet
            self._measure_best(best)
            return
        self._parked = 0
        for experiment in self.state.undecided():
            if experiment.id not in self.runs.active and not self.thinking.is_repairing(experiment):
                self._advance(experiment)
            if self.state.version != version:
                return
        if self.state.best and self.state.pause is None:
            self._fill_workers()

    def _start(self, measure: Measure) -> None:
        if self.state.pause is None:
            self.runs.start(measure)

    def _measure_best(self, best: Experiment) -> None:
        assert self.state.conditions
        self._start(Measure(best.id, "full", "verdict", FIRST_SEED, self.state.conditions.budget))

    def _check_workers(self, best: Experiment) -> None:
        faults = [self.state.faults[n] for n in self.runs.runner.workers() if n in self.state.faults]
        for fault in faults:
            if time.time() >= fault.until:
                self._start(health.check(self.state, best, fault.worker))
        if faults and not self.state.in_flight and not self.runs.sound_workers():
            self.board.pin("hold", "held", detail=faults[0].reason, until=faults[0].until)
        else:
            self.board.unpin("hold")

    def _advance(self, experiment: Experiment) -> None:
        base = self.state.base_of(experiment)
        stale = base is not self.state.best
        if stale and base and (base.score is None or not experiment.finished()):
            self._merge(experiment)
        elif experiment.question:
            self._review_question(experiment, experiment.question)
        elif self._needs_leave_to_run(experiment):
            self.record(e.Asked(experiment=experiment.id, about="run"))
        elif isinstance(action := judge(self.state, experiment), Measure):
            self._merge(experiment) if stale else self._start(action)
        elif action.status == "crashed":
            self._crashed(experiment, action)
        elif action.status == "kept" and stale:
            self._merge(experiment)
        else:
            self._decide(experiment, action)

    def _needs_leave_to_run(self, experiment: Experiment) -> bool:
        trusted = experiment.kind == "baseline" or experiment.author == "user" or experiment.may_run
        return self.state.settings.ask == "always" and not trusted and not experiment.finished()

    def _review_question(self, experiment: Experiment, question: e.Asked) -> None:
        due, ask = self.state.answer_due(question), self.state.settings.ask
        if (ask != "always") if due is None else (ask == "never" or time.time() >= due):
            self.record(e.Answered(experiment=experiment.id, by="judge"))

    def _merge(self, experiment: Experiment) -> None:
        if experiment.id in contenders.queued(self.state, len(self.runs.sound_workers())):
            self._parked += 1
            return
        script, best = edits.on_best(self.ledger.campaign, experiment), self.state.best_id
        if script is None:
            self._decide(
                experiment, Verdict("reverted", f"conflicts with #{best}, which became the best first")
            )
        elif edits.is_best(self.state, script):
            self._decide(experiment, Verdict("reverted", f"#{best} already has this change"))
        else:
            self.record(edits.merged(self.ledger.campaign, experiment, script))

    def _crashed(self, experiment: Experiment, verdict: Verdict) -> None:
        best = self.state.best
        if best is None:
            reason = f"The baseline failed ({verdict.reason}). `autoresearch show 0 --log` has its output."
            self.record(_decided(experiment, verdict), e.Stopped(reason=reason, failed=True))
        elif experiment.runs[-1].worker in self.runs.sound_workers() and health.is_suspect(
            self.state, experiment, best
        ):
            self._start(health.check(self.state, best, experiment.runs[-1].worker))
        elif not self.thinking.can_repair(experiment) or self._out_of_time():
            self._decide(experiment, verdict)
        elif self.thinking.roster.on_duty() is not self.thinking.roster.chosen:
            self._parked += 1
        elif self.state.pause is None:
            self.thinking.think(self.thinking.roster.chosen, repair=experiment)

    def _decide(self, experiment: Experiment, verdict: Verdict) -> None:
        if verdict.status != "kept":
            self.record(_decided(experiment, verdict))
        elif self.state.settings.ask != "never" and experiment.kind != "baseline" and not experiment.may_keep:
            self.record(e.Asked(experiment=experiment.id, about="keep", evidence=verdict.reason))
        else:
            self.record(_decided(experiment, verdict), e.Promoted(experiment=experiment.id))

    def _fill_workers(self) -> None:
        wanted = self._ideas_wanted()
        if wanted <= 0:
            return
        workers, pending = len(self.runs.sound_workers()), len(self.state.pending) - self._parked
        room = min(len(self.runs.free_workers()), workers - pending)
        ideas = self.thinking.ideas()
        if room > 0 and (measure := upkeep(self.state)) and measure.experiment not in self.runs.active:
            self._start(measure)
            if measure.experiment in self.runs.active:
                return
        if room > 0 and any(idea.proposal for idea in ideas):
            self.thinking.open_next()
        elif len(ideas) < wanted and (member := self.thinking.roster.on_duty()):
            ahead = member.agent.thinks_ahead and self._runs_are_long()
            # The tuner is deterministic: it must see one idea before it thinks of the next.
            in_turn = member.name != "tuner" or all(idea.proposal for idea in ideas)
            if in_turn and len(ideas) < (workers if ahead else room):
                self.thinking.think(member)

    def _runs_are_long(self) -> bool:
        results = (run.result for run in self.state.experiments[0].finished()[:1])
        return any(result and result.seconds >= WORTH_THINKING_AHEAD for result in results)

    def _out_of_time(self) -> bool:
        return self.state.deadline is not None and time.time() >= self.state.deadline

    def _ideas_wanted(self) -> float:
        limit = self.state.settings.experiments
        return 0 if self._out_of_time() else float("inf") if limit is None else limit - self.state.ideas

    def _ending(self) -> e.Stopped | None:
        state = self.state
        keep_waits = any(row.question and row.question.about == "keep" for row in state.waiting())
        if self._out_of_time() and not state.in_flight and not keep_waits:
            return e.Stopped(reason=f"the {state.settings.hours:g} hours of --hours are up")
        if state.pending or not state.best or state.best.score is None:
            return None
        if not self._out_of_time() and self._ideas_wanted() <= 0:
            return e.Stopped(reason=f"every idea of --experiments {state.ideas} is decided")
        reason = None if self.thinking.thoughts else self.thinking.roster.dead_end()
        return e.Stopped(reason=reason, failed=True) if reason else None


def _decided(experiment: Experiment, verdict: Verdict) -> e.Decided:
    approved = verdict.status == "kept" and experiment.may_keep == "user"
    return e.Decided(
        experiment=experiment.id,
        status=verdict.status,
        by="user" if approved else "judge",
        reason=verdict.reason,
        evidence=verdict.evidence,
    )
