"""Ideas that are ready, until a worker is free and each gets its id."""

from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...agents.base import Proposal
from ...agents.validate import already_run
from ...campaign.repository import editable
from ...campaign.streams import Transcript
from ...campaign.values import Usage
from ...errors import UserError
from ...files import replace_file
from ...redact import redact
from ...registry import DEFAULT_AGENT
from ...script.edits import place_of_new_key
from ...text import one_line
from ..storage import commits
from ..storage.writer import CampaignWriter, log
from ..tasks import LiveStatus


class Draft(msgspec.Struct):
    """Stored until it has an id, so that a restart does not pay for it again."""

    proposal: Proposal
    author: str
    base: int
    commit: str
    seconds: float
    messages: int  # how many of the user's messages there were when it was ready
    usage: Usage
    at: float = 0.0
    asked_for: bool = False  # it is the user's idea


class DraftQueue:
    def __init__(self, writer: CampaignWriter, live: LiveStatus) -> None:
        self.writer, self.state, self.folder, self.live = writer, writer.state, writer.folder, live
        self.ready: dict[int, Draft] = {}  # by slot, oldest first
        # By author. What came to nothing is charged to its next idea.
        self.uncharged: defaultdict[str, Usage] = defaultdict(Usage)
        paths = self.folder.saved_proposals()
        saved = {slot: draft for slot, path in paths.items() if (draft := self._load(path))}
        for slot in sorted(saved, key=lambda slot: saved[slot].at):
            self.add(slot, saved[slot])

    def _load(self, path: Path) -> Draft | None:
        try:
            draft = msgspec.json.decode(path.read_bytes(), type=Draft)
            self.state.experiment(draft.base)
        except (ValueError, UserError) as error:
            log.warning("The idea in %s cannot be read, and is dropped: %s", path, error)
            path.unlink()
            return None
        return draft

    def add(self, slot: int, draft: Draft) -> None:
        self.ready[slot] = draft
        self.live.set(f"slot {slot}", "ready", detail=one_line(draft.proposal.description), slot=slot)

    def save(self, slot: int) -> None:
        """Unless its code holds a key."""
        draft, path = self.ready[slot], self.folder.proposal(slot)
        proposal = draft.proposal
        if place_of_new_key(proposal.files, self.writer.campaign.files_at(draft.commit)):
            return
        safe = Proposal(proposal.files, redact(proposal.description), redact(proposal.hypothesis))
        path.parent.mkdir(exist_ok=True)
        replace_file(path, msgspec.json.encode(replace(draft, proposal=safe)))

    def drop_overtaken(self) -> None:
        for slot, draft in list(self.ready.items()):
            if not draft.asked_for and any(not new.once for new in self.state.messages[draft.messages :]):
                self._discard(slot, "it was thought of before your message")

    def open(self, slot: int) -> None:
        """Give the idea its id, on top of the present best.

        A language model's idea that conflicts with the best is opened on its own base. The scheduler reverts
        it unrun, and the model learns of that and can apply it again. A command has no tool for that, so its
        edit is run as it was proposed, in place of the best's code. So is an idea that the user asked for.
        """
        campaign, best, draft = self.writer.campaign, self.state.require_best(), self.ready[slot]
        proposal, transcript = draft.proposal, Transcript(self.folder.thinking(slot))
        files = commits.carried_over(campaign, draft.commit, proposal.files, draft.author)
        base, note = best, f"Merged onto #{best.id}, the new best."
        if files is None:
            if draft.author == DEFAULT_AGENT:
                self._discard(slot, f"it conflicts with #{best.id}, the new best")
                return
            files, note = proposal.files, f"It conflicts with #{best.id}, the new best, so it runs unmerged."
            if commits.is_language_model(draft.author) and not draft.asked_for:
                base = self.state.experiments[draft.base]
        fingerprint = editable.fingerprint(self.state.settings, files)
        twin = best if commits.is_best(campaign, files) else already_run(self.state, base.id, fingerprint)
        if twin:
            self._discard(slot, f"#{twin.id} has the same code")
            return
        if base.id != draft.base:
            transcript.add("note", note)
        event = commits.opened(
            campaign, files, proposal.description, author=draft.author, body=proposal.hypothesis, base=base
        )
        _move(transcript.path, self.folder.transcript(event.experiment))
        usage = draft.usage + self.uncharged.pop(draft.author, Usage())
        self.writer.record(replace(event, usage=usage, thinking_seconds=draft.seconds))
        self._forget(slot)  # after a kill just before this, the saved idea is dropped as the same code

    def _discard(self, slot: int, why: str) -> None:
        draft = self.ready[slot]
        self.uncharged[draft.author] += draft.usage
        self._forget(slot)
        if draft.asked_for:  # its message has left the queue, and no experiment will show for it
            log.warning("The edit for your idea (%s) is dropped: %s.", draft.proposal.description, why)
        Transcript(self.folder.thinking(slot)).add("note", f"This idea is dropped: {why}.")

    def _forget(self, slot: int) -> None:
        del self.ready[slot]
        self.folder.proposal(slot).unlink(missing_ok=True)
        self.live.remove(f"slot {slot}")


def _move(transcript: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    if transcript.exists():
        transcript.replace(target)
