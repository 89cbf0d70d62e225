"""What the supervisor does next: each pending experiment by its stage, then new ideas for free workers."""

import time
from typing import assert_never

from ..agents.validate import tampering
from ..campaign import events as e
from ..campaign.reader import CampaignReader
from ..campaign.state import Experiment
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
    has_time_for_ideas,
    meets_target,
    patience_left,
    run_to_measure_best,
    stage,
)
from . import commits, endings, health, micro_batch
from .merge_queue import has_its_turn, waiting_to_merge
from .proposals import ProposalQueue
from .recipes import RecipeQueue
from .runs import Runs
from .studies import StudyDriver
from .tasks import LiveStatus
from .writer import CampaignWriter

WORTH_THINKING_AHEAD = 2.0  # seconds a run; below this, waiting for its result costs nothing
MOST_QUEUED = 3  # ideas that one task may hand in before its last; more would be stale when their turn came


class Scheduler:
    def __init__(
        self,
        writer: CampaignWriter,
        runs: Runs,
        proposals: ProposalQueue,
        live: LiveStatus,
        requests_only: bool,
    ) -> None:
        self._requests_only, self._stopped_before = requests_only, writer.state.stopped
        self._paused_before = writer.state.pause
        self.writer, self.runs, self.proposals, self.live = writer, runs, proposals, live
        self.state, self.record, self.agents = writer.state, writer.record, proposals.agents
        self.recipes = RecipeQueue(writer)
        self.studies = StudyDriver(writer, runs.tasks, resumes=not requests_only)

    def schedule(self) -> None:
        """Do all that can be done now."""
        self.proposals.drop_overtaken()
        if not self.state.stopped:
            self.proposals.dry_runs.serve()
        before = None
        while not self.state.stopped and before != (after := self._progress()):
            before = after
            self._step()
        if not self.state.stopped and (ending := self._ending()):
            self.record(*self.writer.dropped_runs(), ending)

    def _progress(self) -> tuple[int, ...]:
        return self.state.version, len(self.proposals.jobs), len(self.proposals.drafts.ready)

    def _step(self) -> None:
        """Ends at the first change to the state, since that can change every stage."""
        self.agents.update_absence()
        if self.state.best:
            self._check_workers(self.state.best)
        if self.studies.advance():
            return
        asked = requested_run(self.state)  # this is run even in a pause
        if run := run_to_measure_best(self.state):
            self._measure_best(run, for_verifying=bool(asked) or self._requests_only)
            return
        if self._requests_only and self.state.awaited and not asked:
            self._advance_alone(self.state.experiments[self.state.awaited[0]])
            return
        version, holding = self.state.version, 0
        if asked and self.runs.healthy_workers():
            self.runs.start(asked)
        if self._requests_only or self.state.version != version:
            return
        for experiment in sorted(self.state.undecided(), key=self._gives_way):
            if experiment.id in self.runs.active:
                holding += 1
            elif self.proposals.is_repairing(experiment):
                holding += not self._fills_gaps()
            elif not self._is_set_aside(experiment, current := stage(self.state, experiment)):
                holding += 1
                self._advance(experiment, current)
            if self.state.version != version:
                return
        if self.state.best and not self.state.pause:
            self._fill_workers(holding)
        if run := self._verification_due():
            self._start(run)

    def _measure_best(self, run: RunSpec, *, for_verifying: bool) -> None:
        """Verifying goes on in a pause, but not in one that this run's failure has brought about."""
        pause = self.state.pause
        if not (pause and not pause.by_user and pause is not self._paused_before):
            self.runs.start(run) if for_verifying else self._start(run)
        elif self._requests_only:
            self.record(e.Stopped(reason=pause.reason, failed=True))

    def _advance_alone(self, experiment: Experiment) -> None:
        """The user's idea, in a campaign that is otherwise stopped. An earlier pause does not hold it up."""
        if (pause := self.state.pause) and pause is not self._paused_before:
            self.record(*self.writer.dropped_runs(), e.Stopped(reason=pause.reason, failed=True))
        elif experiment.id not in self.runs.active:
            self._advance(experiment, stage(self.state, experiment))

    def _advance(self, experiment: Experiment, current: Stage) -> None:
        match current:
            case Queued() | Repairing() if self._suspects_worker(experiment):
                self._start(health.check(self.state, self.state.require_best(), experiment.runs[-1].worker))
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
            return bool(self.proposals.ready(fillers=False)) and self._ideas_wanted() > 0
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
        return self.proposals.can_repair(experiment) and not self._out_of_time()

    def _rows_to_halve(self, crashed: Experiment) -> int | None:
        return None if self._out_of_time() else micro_batch.rows_to_halve(self.writer.campaign, crashed)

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
        if self._ideas_wanted() > 0 and (pause := health.fruitless_streak(self.state)):
            self.record(pause)

    def _check_workers(self, best: Experiment) -> None:
        faults = [self.state.faults[n] for n in self.runs.runner.workers() if n in self.state.faults]
        for fault in faults:
            if time.time() >= fault.until:
                self._start(health.check(self.state, best, fault.worker))
        if faults and not self.state.in_flight and not self.runs.healthy_workers():
            self.live.set("hold", "held", detail=faults[0].reason, until=faults[0].until)
        else:
            self.live.remove("hold")

    def _fill_workers(self, holding: int) -> None:
        """`holding` is the number of pending experiments that have a claim on a worker."""
        if self._ideas_wanted() <= 0:
            return
        room = min(len(self.runs.free_workers()), len(self.runs.healthy_workers()) - holding)
        if room > 0 and (run := spare_run(self.state)) and run.experiment not in self.runs.active:
            self._start(run)
            if run.experiment in self.runs.active:
                return
        if room <= 0 or not self._open_next():
            self._ask_for_ideas(room)

    def _open_next(self) -> bool:
        """The chosen agent's ideas, which are paid for, go first; then recipes, and then fillers."""
        if own := self.proposals.ready(fillers=False):
            self.proposals.drafts.open(own[0])
        elif recipe := self.recipes.next():
            self.recipes.open(recipe)
        elif fillers := self.proposals.ready(fillers=True):
            self.proposals.drafts.open(fillers[0])
        else:
            return False
        return True

    def _ask_for_ideas(self, room: int) -> None:
        """`room` is the number of workers that have nothing to run."""
        proposals, chosen, workers = self.proposals, self.agents.chosen, len(self.runs.healthy_workers())
        thinking, filling = proposals.thinking(fillers=False), proposals.thinking(fillers=True)
        wanted = self._ideas_wanted() - thinking - filling - len(proposals.drafts.ready)
        if wanted <= 0 or self.recipes.next():
            return
        # A model starts during the last recipe: earlier, it would be paid to edit a script that will change.
        too_early = chosen.kind.language_model and self.recipes.undecided() > 1
        must_wait = self.state.away or too_early or (chosen.kind.one_at_a_time and thinking)
        coming = thinking + len(proposals.ready(fillers=False))
        if not must_wait and coming < (workers if self._thinks_ahead() else room):
            proposals.start(chosen, may_queue=int(max(0, min(MOST_QUEUED, wanted / workers - 1))))
            return
        is_gap = room > 0 and not filling and (self.state.away or self._fills_gaps())
        if is_gap and (tuner := self.agents.filler()):
            proposals.start(tuner)

    def _thinks_ahead(self) -> bool:
        return self.agents.chosen.agent.thinks_ahead and self._runs_are_long()

    def _fills_gaps(self) -> bool:
        """Whether the tuner gets the device while a model thinks. A count of ideas is for the model's own."""
        settings = self.state.settings
        wanted = settings.experiments is None and settings.patience is None and settings.ask != "always"
        return wanted and settings.agent_kind.language_model and self._thinks_ahead()

    def _verification_due(self) -> RunSpec | None:
        """Where the user has asked for it, or the campaign is about to end at a limit."""
        state = self.state
        ending = self._ideas_wanted() <= 0 and not self._is_undecided()
        pairs = max(
            state.pairs_asked, headline.usual_pairs(state) if ending and not self._requests_only else 0
        )
        return headline.verification_run(state, pairs) if pairs and self.runs.healthy_workers() else None

    def _is_undecided(self) -> bool:
        """Whether the best may still change. Once time is up, only what runs or awaits a keep is finished."""
        if not self._out_of_time():
            return bool(self.state.pending)
        keep_waits = any(each.question and each.question.about == "keep" for each in self.state.waiting())
        return keep_waits or any(
            run.purpose not in ("headline", "study") for run in self.state.in_flight.values()
        )

    def _runs_are_long(self) -> bool:
        results = (run.result for run in self.state.experiments[0].finished()[:1])
        return any(result and result.seconds >= WORTH_THINKING_AHEAD for result in results)

    def _out_of_time(self) -> bool:
        return self.state.deadline is not None and time.time() >= self.state.deadline

    def _ideas_wanted(self) -> float:
        state, limit = self.state, self.state.settings.experiments
        if not has_time_for_ideas(state) or meets_target(state):
            return 0
        return min(patience_left(state), float("inf") if limit is None else limit - state.ideas)

    def _ending(self) -> e.Stopped | None:
        state = self.state
        if state.in_flight or self._verification_due() or (state.study and self.runs.healthy_workers()):
            return None
        if self._requests_only and state.awaited:
            return None
        if self._requests_only:
            done = "the runs that you asked for are made"
            return e.Stopped(reason=self._stopped_before.reason if self._stopped_before else done)
        unfinished = not state.best or run_to_measure_best(state)
        if self._is_undecided() or (unfinished and not self._out_of_time()):
            return None
        if self._ideas_wanted() <= 0:
            return e.Stopped(reason=endings.reason(state, out_of_time=self._out_of_time()))
        reason = None if self.proposals.jobs or self.proposals.drafts.ready else self.agents.dead_end()
        return e.Stopped(reason=reason, failed=True) if reason else None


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
