"""Agents at work, and their ideas until each has an id."""

import threading
import time
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import msgspec

from ..agents import source
from ..agents.base import REPAIRS, Broken, Fault, NoProposal, Proposal, Task, Unavailable
from ..agents.checks import already_run
from ..agents.keys import scrub
from ..agents.published import head_start
from ..campaign import events as e
from ..campaign.errors import Cancelled, Problem, is_disk_full
from ..campaign.reader import Campaign
from ..campaign.state import Experiment
from ..campaign.streams import Transcript
from ..campaign.text import one_line
from ..campaign.values import Usage
from . import edits, scratch
from .crew import Board, Crew
from .ledger import Ledger, log
from .roster import Member, Roster

REPAIR_WAIT = 3600.0  # seconds that a crash waits for an agent that is away


@dataclass
class Thought:
    slot: int
    member: Member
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


class Thinking:
    def __init__(self, ledger: Ledger, crew: Crew, board: Board) -> None:
        self.ledger, self.state, self.crew, self.board = ledger, ledger.state, crew, board
        self.roster = Roster(ledger)
        self.thoughts: dict[int, Thought] = {}  # by slot, oldest first
        self.unrepaired: set[str] = set()  # commits that the agent gave up on
        self._readers: dict[int, Campaign] = {}
        self._usage: dict[int, Usage] = {}  # by slot, so what came to nothing is charged to the next idea

    def ideas(self) -> list[Thought]:
        """Without those called off, which an agent that hangs can take minutes to notice."""
        return [each for each in self.thoughts.values() if not (each.repair or each.cancel.is_set())]

    def is_repairing(self, experiment: Experiment) -> bool:
        return any(thought.repair is experiment for thought in self.thoughts.values())

    def can_repair(self, experiment: Experiment) -> bool:
        """Whether its author will have a go at its crash, now or once a rate limit or an outage is over."""
        member, away = self.roster.chosen, self.state.away
        tries_left = experiment.repairs < REPAIRS and experiment.code.commit not in self.unrepaired
        coming = not away or (
            away.why == "waiting" and time.time() < experiment.runs[-1].started + REPAIR_WAIT
        )
        return member.name == experiment.author and member.agent.repairs and tries_left and coming

    def think(self, member: Member, repair: Experiment | None = None) -> None:
        folder, slot = self.ledger.folder, next(n for n in count() if n not in self.thoughts)
        base = (self.state.base_of(repair) if repair else None) or edits.best_of(self.state)
        transcript = Transcript(folder.transcript(repair.id) if repair else folder.thinking(slot))
        thought = Thought(slot, member, member.name, base, (repair or base).code.commit, transcript, repair)
        script = edits.script_at(self.ledger.campaign, thought.commit)
        first = not self.state.ideas and not self.thoughts
        if first and (proposal := head_start(self.state, script)):
            transcript.add("text", proposal.hypothesis or proposal.description)
            thought.author, self.thoughts[slot] = "published", thought
            self._ready(thought, proposal)
            return
        if repair:
            transcript.add("note", f"The run crashed. Repair {repair.repairs + 1} of {REPAIRS}:")
            self.board.pin(f"slot {slot}", "repairing", detail=member.name, experiment=repair.id)
        else:
            self.board.pin(f"slot {slot}", "thinking", detail=member.name, slot=slot)
        drafts = tuple(other.proposal.description for other in self.ideas() if other.proposal)
        self.thoughts[slot] = thought
        thought.cancel = self.crew.start(
            partial(self._work, thought, script, drafts), partial(self._done, thought)
        )

    def _work(
        self, thought: Thought, script: str, drafts: tuple[str, ...], cancel: threading.Event
    ) -> Proposal:
        """In the agent's thread."""
        member, repair = thought.member, thought.repair.id if thought.repair else None
        if not member.checked:
            try:
                member.agent.check()
            except Problem as problem:
                raise Broken(str(problem)) from None
            member.checked = True
        if thought.slot not in self._readers:
            self._readers[thought.slot] = Campaign(self.ledger.folder)
        reader = self._readers[thought.slot]
        reader.refresh()

        def report(event: e.Event) -> None:
            self.crew.post(partial(self._journal, thought, event))

        with scratch.fresh(self.ledger.folder) as folder:
            task = Task(
                reader,
                thought.base.id,
                thought.commit,
                script,
                folder,
                thought.transcript,
                cancel,
                report,
                repair,
                drafts,
            )
            return member.agent.propose(task)

    def _journal(self, thought: Thought, event: e.Event) -> None:
        if isinstance(event, e.Spent) and not thought.repair:
            self._usage[thought.slot] = self._usage.get(thought.slot, Usage()) + event.usage
        self.ledger.record(event)

    def _done(self, thought: Thought, outcome: Proposal | Exception) -> None:
        if isinstance(outcome, Proposal) and not thought.cancel.is_set() and not thought.repair:
            self._ready(thought, outcome)
            return
        self._forget(thought)
        if thought.cancel.is_set() or isinstance(outcome, Cancelled):
            return
        if isinstance(outcome, Proposal):
            self._repaired(thought, outcome)
        elif is_disk_full(outcome):
            raise outcome
        else:
            # A fault of our own code or a library's must not end the night, or carry a key into the record.
            unexpected = NoProposal(scrub(f"{type(outcome).__name__}: {outcome}"))
            self._failed(thought, outcome if isinstance(outcome, Fault) else unexpected)

    def _ready(self, thought: Thought, proposal: Proposal) -> None:
        thought.member.failures = 0
        thought.proposal, thought.messages = proposal, len(self.state.messages)
        thought.seconds = round(time.monotonic() - thought.began, 3)
        self.board.pin(
            f"slot {thought.slot}", "ready", detail=one_line(proposal.description), slot=thought.slot
        )

    def _repaired(self, thought: Thought, proposal: Proposal) -> None:
        row = thought.repair
        if row and row.status == "pending" and row.code.commit == thought.commit:
            message = edits.message(row.id, row.description, f"Repaired: {proposal.description}")
            code = edits.commit(self.ledger.campaign, proposal.script, message, thought.base)
            self.ledger.record(e.Amended(experiment=row.id, why="repair", code=code))

    def _failed(self, thought: Thought, fault: Fault) -> None:
        if thought.repair and not isinstance(fault, Unavailable):
            self.unrepaired.add(thought.commit)
        if not (thought.repair and isinstance(fault, NoProposal)):
            self.roster.blame(thought.member, fault)
        if not self.state.away:  # an absence has its own line
            log.info("%s proposed nothing: %s", thought.member.name, one_line(str(fault), 400))
        thought.transcript.add("fault", one_line(str(fault), 400))

    def _forget(self, thought: Thought) -> None:
        del self.thoughts[thought.slot]
        self.board.unpin(f"slot {thought.slot}")

    def review(self) -> None:
        """Drop the work that the user has overtaken."""
        for thought in list(self.thoughts.values()):
            replaced = (
                thought.member is not self.roster.chosen and not self.state.away and not thought.proposal
            )
            if replaced or (thought.repair and thought.repair.status != "pending"):
                thought.cancel.set()
            elif thought.proposal and thought.messages < len(self.state.messages):
                self._discard(thought, "it was thought of before your message")

    def _discard(self, thought: Thought, why: str) -> None:
        self._forget(thought)
        thought.transcript.add("note", f"This idea is dropped: {why}.")

    def open_next(self) -> None:
        """Give the oldest idea that is ready its id, on top of today's best."""
        thought = next((thought for thought in self.ideas() if thought.proposal), None)
        if not thought or not thought.proposal:
            return None
        campaign, best, proposal = self.ledger.campaign, edits.best_of(self.state), thought.proposal
        script = edits.carried_over(campaign, thought.commit, proposal.script)
        if script is None:
            return self._discard(thought, f"it conflicts with #{best.id}, the new best")
        fingerprint = source.fingerprint(self.state.settings.file, script)
        if (
            twin := best
            if fingerprint == best.code.fingerprint
            else already_run(self.state, best.id, fingerprint)
        ):
            return self._discard(thought, f"#{twin.id} has the same code")
        if best is not thought.base:
            thought.transcript.add("note", f"Merged onto #{best.id}, the new best.")
        event = edits.opened(
            campaign, script, proposal.description, author=thought.author, body=proposal.hypothesis
        )
        _move(thought.transcript.path, self.ledger.folder.transcript(event.experiment))
        self._forget(thought)
        usage = self._usage.pop(thought.slot, Usage())
        return self.ledger.record(
            msgspec.structs.replace(event, usage=usage, thinking_seconds=thought.seconds)
        )


def _move(transcript: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    if transcript.exists():
        transcript.replace(target)
