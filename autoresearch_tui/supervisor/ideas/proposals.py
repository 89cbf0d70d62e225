"""Agents at work, each in a thread: on new ideas, which become drafts, or on the repair of a crash."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from ...agents.base import REPAIRS, Broken, Fault, NoProposal, Proposal, Task, Unavailable
from ...campaign import events as e
from ...campaign.metrics import failed_check
from ...campaign.state import Experiment, Message
from ...campaign.storage.reader import CampaignReader
from ...campaign.streams import Transcript
from ...campaign.values import Usage
from ...errors import Cancelled, UserError, is_disk_full
from ...redact import redact
from ...script.edits import Files
from ...text import one_line
from .. import scratch
from ..storage import commits
from ..storage.writer import CampaignWriter, log
from ..tasks import BackgroundTasks, LiveStatus
from .drafts import Draft, DraftQueue
from .dry_runs import DryRuns
from .fallback import AgentFallback, Proposer

REPAIR_WAIT = 3600.0  # seconds that a crash waits for an agent that is away
IDEA_TRIES = 3  # that give no edit, before an idea of the user's waits for the next start


@dataclass
class ProposalJob:
    slot: int
    proposer: Proposer
    base: Experiment
    commit: str
    transcript: Transcript
    repair: Experiment | None
    idea: Message | None  # of the user's
    may_queue: int = 0  # ideas, before its last
    dry_runs: int = 0  # that it may make
    cancel: threading.Event = field(default_factory=threading.Event)
    queued: list[Draft] = field(default_factory=list)
    # Both start afresh with each idea that it queues.
    began: float = field(default_factory=time.monotonic)
    usage: Usage = field(default_factory=Usage)


class ProposalQueue:
    def __init__(
        self, writer: CampaignWriter, tasks: BackgroundTasks, live: LiveStatus, dry_runs: DryRuns
    ) -> None:
        self.writer, self.state, self.tasks, self.live = writer, writer.state, tasks, live
        self.agents, self.drafts, self.dry_runs = AgentFallback(writer), DraftQueue(writer, live), dry_runs
        self.jobs: dict[int, ProposalJob] = {}  # by slot
        self.unrepaired: set[str] = set()  # commits that the agent gave up on
        self._fruitless: Counter[int] = Counter()  # tries at each idea of the user's, by its message
        self._readers: dict[int, CampaignReader] = {}

    def thinking(self, *, fillers: bool) -> int:
        """Without jobs that are called off, which an agent that hangs can take minutes to notice."""
        jobs = (job for job in self.jobs.values() if not (job.repair or job.cancel.is_set()))
        return sum(self.agents.is_filler(job.proposer.name) == fillers for job in jobs)

    def ready(self, *, fillers: bool) -> list[int]:
        """The slots of drafts, oldest first. An agent that uses the device must finish before its own run."""
        jobs = (job for job in self.jobs.values() if job.queued and not job.proposer.agent.thinks_ahead)
        held = [draft for job in jobs for draft in job.queued]
        return [
            slot
            for slot, draft in self.drafts.ready.items()
            if self.agents.is_filler(draft.author) == fillers and draft not in held
        ]

    def is_repairing(self, experiment: Experiment) -> bool:
        return any(job.repair is experiment for job in self.jobs.values())

    def can_repair(self, experiment: Experiment) -> bool:
        """Whether its author will have a go at its crash, now or once a rate limit or an outage is over."""
        proposer, away = self.agents.chosen, self.state.away
        tries_left = experiment.repairs < REPAIRS and experiment.code.commit not in self.unrepaired
        coming = not away or (
            away.why == "waiting" and time.time() < experiment.runs[-1].started + REPAIR_WAIT
        )
        return proposer.name == experiment.author and proposer.kind.repairs and tries_left and coming

    def start(self, proposer: Proposer, repair: Experiment | None = None, may_queue: int = 0) -> None:
        folder, slot = self.writer.folder, self._free_slot()
        base = (self.state.base_of(repair) if repair else None) or self.state.require_best()
        transcript = Transcript(folder.transcript(repair.id) if repair else folder.thinking(slot))
        commit = (repair or base).code.commit
        idea = self._next_idea() if proposer.kind.reads_messages and not repair else None
        job = ProposalJob(slot, proposer, base, commit, transcript, repair, idea)
        job.may_queue = 0 if idea else may_queue
        job.dry_runs = self.dry_runs.allowed()
        if idea:
            transcript.add("user", idea.text)
        files = self.writer.campaign.files_at(commit)
        if repair:
            what = "The check failed" if failed_check(repair) else "The run crashed"
            transcript.add("note", f"{what}. Repair {repair.repairs + 1} of {REPAIRS}:")
            self.live.set(f"slot {slot}", "repairing", detail=proposer.name, experiment=repair.id)
        else:
            self.live.set(f"slot {slot}", "thinking", detail=proposer.name, slot=slot)
        drafts = tuple(draft.proposal.description for draft in self.drafts.ready.values())
        self.jobs[slot] = job
        job.cancel = self.tasks.start(partial(self._work, job, files, drafts), partial(self._done, job))

    def _next_idea(self) -> Message | None:
        """The oldest that the user has queued, and that no agent is working on."""
        taken = [job.idea for job in self.jobs.values()]
        queued = (one for one in self.state.messages if one.once and not one.withdrawn and one not in taken)
        return next((one for one in queued if self._fruitless[one.id] < IDEA_TRIES), None)

    def _free_slot(self) -> int:
        return next(slot for slot in count() if slot not in self.jobs and slot not in self.drafts.ready)

    def _work(
        self, job: ProposalJob, files: Files, drafts: tuple[str, ...], cancel: threading.Event
    ) -> Proposal:
        """In the agent's thread."""
        proposer, queued = job.proposer, count(1)
        if not proposer.checked:
            try:
                proposer.agent.check()
            except UserError as problem:
                raise Broken(str(problem)) from None
            proposer.checked = True
        if job.slot not in self._readers:
            self._readers[job.slot] = CampaignReader(self.writer.folder)
        reader = self._readers[job.slot]
        reader.refresh()

        def report(event: e.Event) -> None:
            self.tasks.post(partial(self._journal, job, event))

        def queue(proposal: Proposal) -> None:
            if next(queued) > job.may_queue:
                raise ValueError(f"This task may queue {job.may_queue} ideas, and no more.")
            said = job.transcript.path.read_bytes() if job.transcript.path.exists() else b""
            self.tasks.post(partial(self._queued, job, proposal, said))

        with scratch.fresh(self.writer.folder) as folder:
            task = Task(
                campaign=reader,
                base=job.base.id,
                commit=job.commit,
                files=files,
                scratch=folder,
                transcript=job.transcript,
                cancel=cancel,
                report=report,
                repair=job.repair.id if job.repair else None,
                idea=job.idea.text if job.idea else "",
                drafts=drafts,
                queue=queue,
                may_queue=job.may_queue,
                dry_run=self.dry_runs.for_task(job.base, job.dry_runs, cancel),
                dry_runs=job.dry_runs,
            )
            return proposer.agent.propose(task)

    def _journal(self, job: ProposalJob, event: e.Event) -> None:
        if isinstance(event, e.Spent) and not job.repair:
            job.usage += event.usage
        self.writer.record(event)

    def _is_wanted(self, job: ProposalJob) -> bool:
        """A stop calls every job off, but what is paid for is kept for the next start."""
        return not job.repair and bool(self.state.stopped or not job.cancel.is_set())

    def _queued(self, job: ProposalJob, proposal: Proposal, said: bytes) -> None:
        """The idea gets a slot of its own, with a copy of the transcript so far."""
        if self._is_wanted(job):
            slot = self._free_slot()
            job.queued.append(self._draft(job, slot, proposal))
            with self.writer.folder.thinking(slot).open("ab") as transcript:
                transcript.write(said)

    def _draft(self, job: ProposalJob, slot: int, proposal: Proposal) -> Draft:
        proposer, now = job.proposer, time.monotonic()
        draft = Draft(
            proposal=proposal,
            author=proposer.name,
            base=job.base.id,
            commit=job.commit,
            seconds=round(now - job.began, 3),
            messages=len(self.state.messages),
            usage=job.usage,
            at=time.time(),
            asked_for=bool(job.idea),
        )
        proposer.failures, job.began, job.usage = 0, now, Usage()
        self.drafts.add(slot, draft)
        self.writer.folder.thinking(slot).parent.mkdir(exist_ok=True)
        if proposer.kind.language_model or proposer.agent.thinks_ahead:
            self.drafts.save(slot)
        return draft

    def _done(self, job: ProposalJob, outcome: Proposal | Exception) -> None:
        del self.jobs[job.slot]
        self.live.remove(f"slot {job.slot}")
        if isinstance(outcome, Proposal) and self._is_wanted(job):
            self._draft(job, job.slot, outcome)
            if job.idea and not job.idea.withdrawn:
                self.writer.record(e.Withdrawn(message=job.idea.id))
            return
        self.drafts.uncharged[job.proposer.name] += job.usage
        if job.cancel.is_set() or isinstance(outcome, Cancelled):
            return
        if isinstance(outcome, Proposal):
            self._repaired(job, outcome)
        elif is_disk_full(outcome):
            raise outcome
        else:
            # A fault of our own code or a library's must not end the night, or carry a key into the record.
            unexpected = NoProposal(redact(f"{type(outcome).__name__}: {outcome}"))
            self._failed(job, outcome if isinstance(outcome, Fault) else unexpected)

    def _repaired(self, job: ProposalJob, proposal: Proposal) -> None:
        experiment = job.repair
        if experiment and experiment.status == "pending" and experiment.code.commit == job.commit:
            message = commits.message(
                experiment.id, experiment.description, f"Repaired: {proposal.description}"
            )
            code = commits.commit(self.writer.campaign, proposal.files, message, job.base)
            self.writer.record(e.Amended(experiment=experiment.id, why="repair", code=code))

    def _failed(self, job: ProposalJob, fault: Fault) -> None:
        if job.repair and not isinstance(fault, Unavailable):
            self.unrepaired.add(job.commit)
        if job.idea and isinstance(fault, NoProposal):
            self._fruitless[job.idea.id] += 1
            if self._fruitless[job.idea.id] == IDEA_TRIES:
                log.warning("Message %d gave no edit, so it waits for the next start.", job.idea.id)
        if not ((job.repair or job.queued) and isinstance(fault, NoProposal)):
            self.agents.record_failure(job.proposer, fault)
        if not self.state.away:  # an absence has its own line
            if self.agents.is_filler(job.proposer.name):
                return  # a gap stays unfilled, and nothing is wrong
            log.info("%s proposed nothing: %s", job.proposer.name, one_line(str(fault), 400))
        job.transcript.add("fault", one_line(str(fault), 400))

    def drop_overtaken(self) -> None:
        """Drop the work that the user has overtaken."""
        self.drafts.drop_overtaken()
        for job in self.jobs.values():
            replaced = job.proposer is not self.agents.chosen and not self.agents.is_filler(job.proposer.name)
            withdrawn = job.idea and job.idea.withdrawn
            if replaced or withdrawn or (job.repair and job.repair.status != "pending"):
                job.cancel.set()
