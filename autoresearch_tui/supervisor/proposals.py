"""Agents at work, and their ideas until each has an id."""

import threading
import time
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import msgspec

from ..agents.base import REPAIRS, Broken, Fault, NoProposal, Proposal, Task, Unavailable
from ..agents.published import head_start
from ..agents.validate import already_run
from ..campaign import events as e
from ..campaign.reader import CampaignReader
from ..campaign.state import Experiment
from ..campaign.streams import Transcript
from ..campaign.values import Usage
from ..errors import Cancelled, UserError, is_disk_full
from ..files import replace_file
from ..redact import line_with_new_key, redact
from ..script import source
from ..text import one_line
from . import commits, scratch
from .fallback import AgentFallback, Proposer
from .tasks import BackgroundTasks, LiveStatus
from .writer import CampaignWriter, log

REPAIR_WAIT = 3600.0  # seconds that a crash waits for an agent that is away


@dataclass
class ProposalJob:
    slot: int
    proposer: Proposer
    author: str
    base: Experiment
    commit: str
    transcript: Transcript
    repair: Experiment | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    began: float = field(default_factory=time.monotonic)
    seconds: float = 0.0
    messages: int = 0  # how many of the user's messages there were when it was ready
    proposal: Proposal | None = None


class SavedProposal(msgspec.Struct):
    """A ready idea as it is stored until it has an id, so that a restart does not pay for it again."""

    proposal: Proposal
    author: str
    base: int
    commit: str
    seconds: float
    messages: int
    usage: Usage


class ProposalQueue:
    def __init__(self, writer: CampaignWriter, tasks: BackgroundTasks, live: LiveStatus) -> None:
        self.writer, self.state, self.tasks, self.live = writer, writer.state, tasks, live
        self.agents = AgentFallback(writer)
        self.jobs: dict[int, ProposalJob] = {}  # by slot, oldest first
        self.unrepaired: set[str] = set()  # commits that the agent gave up on
        self._readers: dict[int, CampaignReader] = {}
        self._usage: dict[int, Usage] = {}  # by slot, so what came to nothing is charged to the next idea
        self._load_saved()

    def _load_saved(self) -> None:
        folder = self.writer.folder
        for slot, path in folder.saved_proposals().items():
            try:
                saved = msgspec.json.decode(path.read_bytes(), type=SavedProposal)
                base = self.state.experiments[saved.base]
            except (ValueError, IndexError) as error:
                log.warning("The idea in %s cannot be read, and is dropped: %s", path, error)
                path.unlink()
                continue
            transcript = Transcript(folder.thinking(slot))
            job = ProposalJob(slot, self.agents.chosen, saved.author, base, saved.commit, transcript)
            job.seconds, job.messages, self._usage[slot] = saved.seconds, saved.messages, saved.usage
            self._queue(job, saved.proposal)

    def ideas(self) -> list[ProposalJob]:
        """Without those called off, which an agent that hangs can take minutes to notice."""
        return [each for each in self.jobs.values() if not (each.repair or each.cancel.is_set())]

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

    def start(self, proposer: Proposer, repair: Experiment | None = None) -> None:
        folder, slot = self.writer.folder, next(n for n in count() if n not in self.jobs)
        base = (self.state.base_of(repair) if repair else None) or commits.best_of(self.state)
        transcript = Transcript(folder.transcript(repair.id) if repair else folder.thinking(slot))
        job = ProposalJob(
            slot, proposer, proposer.name, base, (repair or base).code.commit, transcript, repair
        )
        script = commits.script_at(self.writer.campaign, job.commit)
        first = not self.state.ideas and not self.jobs
        if first and (proposal := head_start(self.state, script)):
            transcript.add("text", proposal.hypothesis or proposal.description)
            job.author = "published"
            self._ready(job, proposal)
            return
        if repair:
            transcript.add("note", f"The run crashed. Repair {repair.repairs + 1} of {REPAIRS}:")
            self.live.set(f"slot {slot}", "repairing", detail=proposer.name, experiment=repair.id)
        else:
            self.live.set(f"slot {slot}", "thinking", detail=proposer.name, slot=slot)
        drafts = tuple(other.proposal.description for other in self.ideas() if other.proposal)
        self.jobs[slot] = job
        job.cancel = self.tasks.start(partial(self._work, job, script, drafts), partial(self._done, job))

    def _work(
        self, job: ProposalJob, script: str, drafts: tuple[str, ...], cancel: threading.Event
    ) -> Proposal:
        """In the agent's thread."""
        proposer, repair = job.proposer, job.repair.id if job.repair else None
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

        with scratch.fresh(self.writer.folder) as folder:
            task = Task(
                reader,
                job.base.id,
                job.commit,
                script,
                folder,
                job.transcript,
                cancel,
                report,
                repair,
                drafts,
            )
            return proposer.agent.propose(task)

    def _journal(self, job: ProposalJob, event: e.Event) -> None:
        if isinstance(event, e.Spent) and not job.repair:
            self._usage[job.slot] = self._usage.get(job.slot, Usage()) + event.usage
        self.writer.record(event)

    def _done(self, job: ProposalJob, outcome: Proposal | Exception) -> None:
        if (
            isinstance(outcome, Proposal)
            and (self.state.stopped or not job.cancel.is_set())
            and not job.repair
        ):
            self._ready(job, outcome)
            return
        self._forget(job)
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

    def _ready(self, job: ProposalJob, proposal: Proposal) -> None:
        job.proposer.failures = 0
        job.seconds, job.messages = round(time.monotonic() - job.began, 3), len(self.state.messages)
        self._queue(job, proposal)
        if job.proposer.kind.language_model or job.proposer.agent.thinks_ahead:
            self._save(job, proposal)

    def _save(self, job: ProposalJob, proposal: Proposal) -> None:
        if line_with_new_key(proposal.script, commits.script_at(self.writer.campaign, job.commit)):
            return
        safe = Proposal(proposal.script, redact(proposal.description), redact(proposal.hypothesis))
        usage, path = self._usage.get(job.slot, Usage()), self.writer.folder.proposal(job.slot)
        saved = SavedProposal(safe, job.author, job.base.id, job.commit, job.seconds, job.messages, usage)
        path.parent.mkdir(exist_ok=True)
        replace_file(path, msgspec.json.encode(saved))

    def _queue(self, job: ProposalJob, proposal: Proposal) -> None:
        self.jobs[job.slot], job.proposal = job, proposal
        self.live.set(f"slot {job.slot}", "ready", detail=one_line(proposal.description), slot=job.slot)

    def _repaired(self, job: ProposalJob, proposal: Proposal) -> None:
        experiment = job.repair
        if experiment and experiment.status == "pending" and experiment.code.commit == job.commit:
            message = commits.message(
                experiment.id, experiment.description, f"Repaired: {proposal.description}"
            )
            code = commits.commit(self.writer.campaign, proposal.script, message, job.base)
            self.writer.record(e.Amended(experiment=experiment.id, why="repair", code=code))

    def _failed(self, job: ProposalJob, fault: Fault) -> None:
        if job.repair and not isinstance(fault, Unavailable):
            self.unrepaired.add(job.commit)
        if not (job.repair and isinstance(fault, NoProposal)):
            self.agents.record_failure(job.proposer, fault)
        if not self.state.away:  # an absence has its own line
            log.info("%s proposed nothing: %s", job.proposer.name, one_line(str(fault), 400))
        job.transcript.add("fault", one_line(str(fault), 400))

    def _forget(self, job: ProposalJob) -> None:
        del self.jobs[job.slot]
        self.writer.folder.proposal(job.slot).unlink(missing_ok=True)
        self.live.remove(f"slot {job.slot}")

    def drop_overtaken(self) -> None:
        """Drop the work that the user has overtaken."""
        for job in list(self.jobs.values()):
            replaced = job.proposer is not self.agents.chosen and not self.state.away and not job.proposal
            if replaced or (job.repair and job.repair.status != "pending"):
                job.cancel.set()
            elif job.proposal and job.messages < len(self.state.messages):
                self._discard(job, "it was thought of before your message")

    def _discard(self, job: ProposalJob, why: str) -> None:
        self._forget(job)
        job.transcript.add("note", f"This idea is dropped: {why}.")

    def open_next(self) -> None:
        """Give the oldest idea that is ready its id, on top of today's best."""
        job = next((job for job in self.ideas() if job.proposal), None)
        if not job or not job.proposal:
            return None
        campaign, best, proposal = self.writer.campaign, commits.best_of(self.state), job.proposal
        script = commits.carried_over(campaign, job.commit, proposal.script)
        if script is None:
            return self._discard(job, f"it conflicts with #{best.id}, the new best")
        fingerprint = source.fingerprint(self.state.settings.file, script)
        if (
            twin := best
            if fingerprint == best.code.fingerprint
            else already_run(self.state, best.id, fingerprint)
        ):
            return self._discard(job, f"#{twin.id} has the same code")
        if best is not job.base:
            job.transcript.add("note", f"Merged onto #{best.id}, the new best.")
        event = commits.opened(
            campaign, script, proposal.description, author=job.author, body=proposal.hypothesis
        )
        _move(job.transcript.path, self.writer.folder.transcript(event.experiment))
        usage = self._usage.pop(job.slot, Usage())
        self.writer.record(msgspec.structs.replace(event, usage=usage, thinking_seconds=job.seconds))
        return self._forget(job)  # after a kill just before this, the saved idea is dropped as the same code


def _move(transcript: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    if transcript.exists():
        transcript.replace(target)
