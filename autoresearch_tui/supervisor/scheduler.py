"""What the supervisor does next: what the user asked for, each pending experiment by its stage, new ideas."""

import time
from typing import assert_never

from ..agents.validate import tampering
from ..campaign import events as e
from ..campaign.state import Experiment
from ..campaign.storage.reader import CampaignReader
from ..campaign.values import RunSpec, Verdict
from ..judge import headline
from ..judge.keeps import spare_run
from ..judge.rules import implausibility
from ..judge.studies import requested_run
from ..lifecycle import (
    Done,
    Judged,
    Merging,
    Queued,
    Repairing,
    Running,
    Stage,
    Waiting,
    run_to_measure_best,
    stage,
)
from . import endings, health
from .commands.studies import StudyDriver
from .endings import ideas_wanted, is_out_of_time
from .ideas.idea_supply import IdeaSupply
from .ideas.proposals import ProposalQueue
from .merge_queue import has_its_turn, waiting_to_merge
from .running import micro_batch
from .running.runs import Runs
from .storage import commits


class Scheduler:
    """With `requests_only` it makes only the runs that the user has asked for, and then stops again."""

    def __init__(self, runs: Runs, proposals: ProposalQueue, *, requests_only: bool) -> None:
        self.runs, self.proposals, self.agents = runs, proposals, proposals.agents
        self.writer, self.state, self.record = runs.writer, runs.state, runs.writer.record
        self.ideas = IdeaSupply(proposals)
        self.studies = StudyDriver(self.writer, runs.tasks, resumes=not requests_only)
        self._requests_only = requests_only
        self._stopped_before, self._paused_before = self.state.stopped, self.state.pause

    def schedule(self) -> None:
        """Do all that can be done now."""
        self.proposals.drop_overtaken()
        if not self.state.stopped:
            self.proposals.dry_runs.serve()
        while not self.state.stopped:
            before = self._progress()
            self._step()
            if self._progress() == before:
                break
        if not self.state.stopped and (ending := self._ending()):
            self.record(*self.writer.dropped_runs(), ending)

    def _progress(self) -> tuple[int, ...]:
        return self.state.version, len(self.proposals.jobs), len(self.proposals.drafts.ready)

    def _step(self) -> None:
        """Ends at the first change to the state, since that can change every stage."""
        self.agents.update_absence()
        self._check_workers()
        if self.studies.advance():
            return
        requested, version = requested_run(self.state), self.state.version
        if run := run_to_measure_best(self.state):
            self._measure_best(run, is_requested=bool(requested) or self._requests_only)
            return
        if requested and self.runs.healthy_workers():
            self.runs.start(requested)  # even in a pause
        if not self._requests_only and self.state.version == version:
            self._research()
        elif self._requests_only and self.state.awaited and not requested:
            self._advance_awaited(self.state.experiments[self.state.awaited[0]])

    def _research(self) -> None:
        version, claims = self.state.version, 0  # of pending experiments, on workers
        for experiment in sorted(self.state.undecided(), key=self._gives_way):
            if experiment.id in self.runs.active:
                claims += 1
            elif self.proposals.is_repairing(experiment):
                claims += not self.ideas.fills_gaps()
            elif not self._is_set_aside(experiment, current := stage(self.state, experiment)):
                claims += 1
                self._advance(experiment, current)
            if self.state.version != version:
                return
        if self.state.best and not self.state.pause and ideas_wanted(self.state) > 0:
            self._fill_workers(claims)
        if run := self._verification_due():
            self._start(run)

    def _fill_workers(self, claims: int) -> None:
        workers = len(self.runs.healthy_workers())
        idle = min(len(self.runs.free_workers()), workers - claims)
        if idle > 0 and (run := spare_run(self.state)) and run.experiment not in self.runs.active:
            self._start(run)
            if run.experiment in self.runs.active:
                return
        if idle <= 0 or not self.ideas.open_next():
            self.ideas.ask_for_more(workers, idle)

    def _measure_best(self, run: RunSpec, *, is_requested: bool) -> None:
        """What the user asked for goes on in a pause, but not in one that this run's failure has caused."""
        if (pause := self._new_pause()) and not pause.by_user:
            if self._requests_only:
                self.record(e.Stopped(reason=pause.reason, failed=True))
        elif is_requested:
            self.runs.start(run)
        else:
            self._start(run)

    def _advance_awaited(self, experiment: Experiment) -> None:
        """The user's idea, in a campaign that is otherwise stopped. An earlier pause does not hold it up."""
        if pause := self._new_pause():
            self.record(*self.writer.dropped_runs(), e.Stopped(reason=pause.reason, failed=True))
        elif experiment.id not in self.runs.active:
            self._advance(experiment, stage(self.state, experiment))

    def _new_pause(self) -> e.Paused | None:
        """One that began after this supervisor did."""
        return None if self.state.pause is self._paused_before else self.state.pause

    def _advance(self, experiment: Experiment, current: Stage) -> None:
        match current:
            case Queued() | Repairing() if self._suspects_worker(experiment):
                self._start(health.worker_check(self.state, experiment.runs[-1].worker))
            case Queued(run):
                self._start(run)
            case Waiting(about, evidence):
                self._ask(experiment, e.Asked(experiment.id, about, evidence))
            case Merging():
                self._merge(experiment)
            case Repairing(verdict):
                self._repair(experiment, verdict)
            case Judged(verdict):
                self._decide(experiment, verdict)
            case Running() | Done():
                pass
            case _:
                assert_never(current)

    def _is_set_aside(self, experiment: Experiment, current: Stage) -> bool:
        """Whether it leaves its worker to others, as it waits for its turn or for an agent that is away."""
        if isinstance(current, Merging):
            return experiment.id in waiting_to_merge(self.state, len(self.runs.healthy_workers()))
        if isinstance(current, Queued) and self._gives_way(experiment):
            return bool(self.proposals.ready(fillers=False)) and ideas_wanted(self.state) > 0
        waits = isinstance(current, Repairing) and self.state.away and self._may_repair(experiment)
        return bool(waits) and not self._suspects_worker(experiment) and not self._rows_to_halve(experiment)

    def _gives_way(self, experiment: Experiment) -> bool:
        """Whether a model's idea goes before its next run. A merged winner does not: others wait for it."""
        return self.agents.is_filler(experiment.author) and not has_its_turn(self.state, experiment)

    def _start(self, run: RunSpec) -> None:
        if not self.state.pause or (self._requests_only and self.state.awaited):
            self.runs.start(run)

    def _ask(self, experiment: Experiment, question: e.Asked) -> None:
        if not experiment.question:
            self.record(question)
            return
        due, ask = self.state.answer_due(experiment.question), self.state.settings.ask
        no_longer_asked = ask == "never" or (ask == "keep" and question.about == "run")
        if no_longer_asked or (due is not None and time.time() >= due):
            self.record(e.Answered(experiment=experiment.id, by="judge"))

    def _merge(self, experiment: Experiment) -> None:
        files, best = commits.on_best(self.writer.campaign, experiment), self.state.best_id
        if files is None:
            self._decide(
                experiment, Verdict("reverted", f"conflicts with #{best}, which became the best first")
            )
        elif commits.is_best(self.writer.campaign, files):
            self._decide(experiment, Verdict("reverted", f"#{best} already has this change"))
        else:
            self.record(commits.merged(self.writer.campaign, experiment, files))

    def _repair(self, experiment: Experiment, verdict: Verdict) -> None:
        if self.state.best is None:
            self.record(*endings.failed_baseline(experiment, verdict.reason))
        elif rows := self._rows_to_halve(experiment):
            self.record(micro_batch.halved(self.writer.campaign, experiment, rows))
        elif not self._may_repair(experiment):
            self._decide(experiment, verdict)
        elif not self.state.pause:
            self.proposals.start(self.agents.chosen, repair=experiment)

    def _may_repair(self, experiment: Experiment) -> bool:
        return self.proposals.can_repair(experiment) and not is_out_of_time(self.state)

    def _rows_to_halve(self, crashed: Experiment) -> int | None:
        if is_out_of_time(self.state):
            return None
        return micro_batch.rows_to_halve(self.writer.campaign, crashed)

    def _suspects_worker(self, experiment: Experiment) -> bool:
        best, runs = self.state.best, experiment.runs
        healthy = bool(runs) and runs[-1].worker in self.runs.healthy_workers()
        return best is not None and healthy and health.is_suspect(self.state, experiment, best)

    def _decide(self, experiment: Experiment, verdict: Verdict) -> None:
        if refusal := endings.unmeasurable_limit(self.state, experiment):
            self.record(*refusal)
            return
        promoted = [e.Promoted(experiment=experiment.id)] if verdict.status == "kept" else []
        self.record(_decided(self.writer.campaign, experiment, verdict), *promoted)
        if ideas_wanted(self.state) > 0 and (pause := health.fruitless_streak(self.state)):
            self.record(pause)

    def _check_workers(self) -> None:
        """Run the best on each failed worker whose wait is over."""
        faults = [self.state.faults[n] for n in self.runs.runner.workers() if n in self.state.faults]
        for fault in faults:
            if time.time() >= fault.until:
                self._start(health.worker_check(self.state, fault.worker))
        if faults and not self.state.in_flight and not self.runs.healthy_workers():
            self.runs.live.set("hold", "held", detail=faults[0].reason, until=faults[0].until)
        else:
            self.runs.live.remove("hold")

    def _verification_due(self) -> RunSpec | None:
        """Where the user has asked for it, or the campaign is about to end at a limit."""
        state, pairs = self.state, self.state.pairs_asked
        if not self._requests_only and ideas_wanted(state) <= 0 and not endings.best_may_change(state):
            pairs = max(pairs, headline.usual_pairs(state))
        return headline.verification_run(state, pairs) if pairs and self.runs.healthy_workers() else None

    def _ending(self) -> e.Stopped | None:
        state = self.state
        if state.in_flight or self._verification_due() or (state.study and self.runs.healthy_workers()):
            return None
        if self._requests_only:
            before = self._stopped_before
            reason = before.reason if before else "the runs that you asked for are made"
            return None if state.awaited else e.Stopped(reason=reason)
        is_unmeasured = not state.best or run_to_measure_best(state)
        if endings.best_may_change(state) or (is_unmeasured and not is_out_of_time(state)):
            return None
        if ideas_wanted(state) <= 0:
            return e.Stopped(reason=endings.reason(state))
        if self.proposals.jobs or self.proposals.drafts.ready or not (dead_end := self.agents.dead_end()):
            return None
        return e.Stopped(reason=dead_end, failed=True)


def _decided(campaign: CampaignReader, experiment: Experiment, verdict: Verdict) -> e.Decided:
    approved = verdict.status == "kept" and experiment.may_keep == "user"
    return e.Decided(
        experiment=experiment.id,
        status=verdict.status,
        by="user" if approved else "judge",
        reason=verdict.reason,
        evidence=verdict.evidence,
        gain=verdict.gain,
        flag=_doubt(campaign, experiment) if verdict.status == "kept" and not approved else "",
    )


def _doubt(campaign: CampaignReader, keep: Experiment) -> str:
    """Why its gain is hard to believe, if it is. Only the user's own edit can have tampered and still run."""
    if keep.author == "user" and keep.kind == "idea":
        before, files = campaign.files_at(keep.code.parent), campaign.files_at(keep.code.commit)
        if found := tampering(campaign, keep.code.parent, before, files):
            return f"it {found.what}"
    return implausibility(campaign.state, keep)
