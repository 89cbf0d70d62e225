"""The rules of the loop. Each step is chosen from the state alone, so a restart carries on where it was."""

import time

from ..campaign import events as e
from ..campaign.state import Experiment, State
from ..campaign.values import FIRST_SEED
from ..judge.actions import Measure, Verdict
from ..judge.background import background_run
from ..judge.verdict import judge
from . import commits, health
from .proposals import ProposalQueue
from .runs import Runs
from .tasks import LiveStatus
from .writer import CampaignWriter

WORTH_THINKING_AHEAD = 2.0  # seconds a run; below this, waiting for its result costs nothing


class Scheduler:
    def __init__(self, writer: CampaignWriter, runs: Runs, thinking: ProposalQueue, live: LiveStatus) -> None:
        self.writer, self.runs, self.thinking, self.live = writer, runs, thinking, live
        self.state, self.record = writer.state, writer.record
        # Experiments that leave their worker to others: crashes whose agent is away, and queued winners.
        self._parked = 0

    def plan(self) -> None:
        """Do all that can be done now."""
        self.thinking.review()
        before = None
        while not self.state.stopped and before != (now := (self.state.version, len(self.thinking.jobs))):
            before = now
            self._step()
        if not self.state.stopped and (ending := self._ending()):
            self.record(*self.writer.dropped_runs(), ending)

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
        if faults and not self.state.in_flight and not self.runs.healthy_workers():
            self.live.set("hold", "held", detail=faults[0].reason, until=faults[0].until)
        else:
            self.live.remove("hold")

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
        if experiment.id in merge_queue(self.state, len(self.runs.healthy_workers())):
            self._parked += 1
            return
        script, best = commits.on_best(self.writer.campaign, experiment), self.state.best_id
        if script is None:
            self._decide(
                experiment, Verdict("reverted", f"conflicts with #{best}, which became the best first")
            )
        elif commits.is_best(self.state, script):
            self._decide(experiment, Verdict("reverted", f"#{best} already has this change"))
        else:
            self.record(commits.merged(self.writer.campaign, experiment, script))

    def _crashed(self, experiment: Experiment, verdict: Verdict) -> None:
        best = self.state.best
        if best is None:
            reason = f"The baseline failed ({verdict.reason}). `autoresearch show 0 --log` has its output."
            self.record(_decided(experiment, verdict), e.Stopped(reason=reason, failed=True))
        elif experiment.runs[-1].worker in self.runs.healthy_workers() and health.is_suspect(
            self.state, experiment, best
        ):
            self._start(health.check(self.state, best, experiment.runs[-1].worker))
        elif not self.thinking.can_repair(experiment) or self._out_of_time():
            self._decide(experiment, verdict)
        elif self.thinking.fallback.active() is not self.thinking.fallback.chosen:
            self._parked += 1
        elif self.state.pause is None:
            self.thinking.think(self.thinking.fallback.chosen, repair=experiment)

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
        workers, pending = len(self.runs.healthy_workers()), len(self.state.pending) - self._parked
        room = min(len(self.runs.free_workers()), workers - pending)
        ideas = self.thinking.ideas()
        if (
            room > 0
            and (measure := background_run(self.state))
            and measure.experiment not in self.runs.active
        ):
            self._start(measure)
            if measure.experiment in self.runs.active:
                return
        if room > 0 and any(idea.proposal for idea in ideas):
            self.thinking.open_next()
        elif len(ideas) < wanted and (author_state := self.thinking.fallback.active()):
            ahead = author_state.agent.thinks_ahead and self._runs_are_long()
            # The tuner is deterministic: it must see one idea before it thinks of the next.
            in_turn = author_state.name != "tuner" or all(idea.proposal for idea in ideas)
            if in_turn and len(ideas) < (workers if ahead else room):
                self.thinking.think(author_state)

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
        keep_waits = any(
            experiment.question and experiment.question.about == "keep" for experiment in state.waiting()
        )
        if self._out_of_time() and not state.in_flight and not keep_waits:
            return e.Stopped(reason=f"the {state.settings.hours:g} hours of --hours are up")
        if state.pending or not state.best or state.best.score is None:
            return None
        if not self._out_of_time() and self._ideas_wanted() <= 0:
            return e.Stopped(reason=f"every idea of --experiments {state.ideas} is decided")
        reason = None if self.thinking.jobs else self.thinking.fallback.dead_end()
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


def merge_queue(state: State, room: int) -> set[int]:
    """The ids that wait for their turn, at most `room`. The largest gain goes first."""
    gains = {
        experiment.id: gain
        for experiment in state.undecided()
        if (gain := _stale_gain(state, experiment)) > 0
    }
    line = sorted(gains, key=gains.__getitem__, reverse=True)
    if not any(_has_its_turn(state, experiment) for experiment in state.undecided()):
        line = line[1:]
    return set(line[:room])


def _stale_gain(state: State, experiment: Experiment) -> float:
    base = state.base_of(experiment)
    if base is None or base is state.best or _is_stuck(experiment) or experiment.id in state.in_flight:
        return 0.0
    before, after = base.score, experiment.full_score()
    return 0.0 if before is None or after is None else state.gain(before, after)


def _has_its_turn(state: State, experiment: Experiment) -> bool:
    earlier = (run for run in experiment.runs if run.commit != experiment.code.commit)
    won = any(run.kind != "trial" and run.score is not None for run in earlier)
    return won and state.base_of(experiment) is state.best and not _is_stuck(experiment)


def _is_stuck(experiment: Experiment) -> bool:
    """On the user's answer, or on the repair of a crash."""
    return bool(experiment.question) or any(run.score is None for run in experiment.finished()[-1:])
