"""Pane 1: what the agent said about an experiment, what it is thinking now, and what the user told it."""

from collections.abc import Hashable

from ...campaign.state import Experiment, Message
from ...campaign.streams import Activity, Entry
from ...summaries.summary import messages_in_force
from ...text import one_line
from ..render.blocks import LINE_LIMIT, Block
from ..render.lines import Line, spread
from ..view_model import ViewModel
from ..widgets.pager import Document, Pager

_REMARKS = {
    "user": (("you ", "warn bold"), ""),
    "note": (("· ", "dim"), "dim"),
    "fault": (("! ", "bad bold"), "bad"),
}


class TranscriptBlocks:
    def __init__(self) -> None:
        self._start([], unfolded=False)

    def _start(self, entries: list[Entry], *, unfolded: bool) -> None:
        self._entries, self._unfolded, self._taken = entries, unfolded, 0
        self._blocks: list[Block] = []
        self._kind, self._open_line, self._fenced = "", "", False
        self._last_call, self._repeats = "", 0

    def of(self, entries: list[Entry], *, unfolded: bool) -> list[Block]:
        """Only entries that are new since the last call cost anything."""
        if entries is not self._entries or unfolded != self._unfolded or len(entries) < self._taken:
            self._start(entries, unfolded=unfolded)
        for entry in entries[self._taken :]:
            self._add(entry)
        self._taken = len(entries)
        return [*self._blocks, self._prose(self._open_line)] if self._open_line else self._blocks

    def _add(self, entry: Entry) -> None:
        if entry.kind != self._kind:
            if self._open_line:
                self._close_line(self._open_line)
            self._kind, self._open_line, self._fenced = entry.kind, "", False
        if entry.kind in ("text", "reasoning"):
            self._add_words(entry.text)
        elif entry.kind == "tool" and entry.text == self._last_call and not self._unfolded:
            self._repeats += 1
            self._blocks[-1] = self._blocks[-1]._replace(text=f"{one_line(entry.text)}  ×{self._repeats}")
        else:
            self._blocks += self._remark(entry)
            self._repeats = 1
        self._last_call = entry.text if entry.kind == "tool" else ""

    def _add_words(self, words: str) -> None:
        *whole, self._open_line = (self._open_line + words).split("\n")
        for line in whole:
            self._close_line(line)
        if len(self._open_line) > LINE_LIMIT:
            self._close_line(self._open_line)
            self._open_line = ""

    def _close_line(self, line: str) -> None:
        if line.lstrip().startswith("```"):
            self._fenced = not self._fenced
        elif line.strip():
            self._blocks += (
                self._prose(line[at : at + LINE_LIMIT]) for at in range(0, len(line), LINE_LIMIT)
            )
        elif self._blocks and self._blocks[-1].text:
            self._blocks.append(self._prose(""))

    def _prose(self, line: str) -> Block:
        if self._fenced:
            return Block(line, lead=((" ", ""),), syntax="python", fill="band")
        return Block(line, "dim italic" if self._kind == "reasoning" else "", syntax="markdown")

    def _remark(self, entry: Entry) -> list[Block]:
        if entry.kind == "tool":
            mark = "·" if not entry.detail else "▾" if self._unfolded else "▸"
            blocks = [Block(one_line(entry.text), "extra", ((f"{mark} ", "extra"),))]
        else:
            lead, role = _REMARKS[entry.kind]
            blocks = [Block(entry.text, role, (lead,))]
        details = entry.detail.splitlines() if self._unfolded else []
        return blocks + [Block(line, "dim", (("  ▏", "faint"),)) for line in details]


class AgentPane(Pager):
    copied = "transcript"

    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "agent")
        self._unfolded = False
        self._transcript_blocks, self._thinking_blocks = TranscriptBlocks(), TranscriptBlocks()

    def signature(self) -> Hashable:
        return self.view.stamp, len(self._transcript()), len(self._thinking())

    def unfold(self) -> None:
        self._unfolded = not self._unfolded

    def clicked(self, row: int, times: int) -> None:
        if times == 2:
            self.unfold()

    def body(self, width: int, height: int) -> list[Line]:
        view, shown = self.view, self.view.shown
        self.heading = self.titled(
            "1", "Agent", one_line(shown.author, 30) if shown and shown.kind != "baseline" else ""
        )
        blocks = [*self._about(shown), *self._ahead()]
        follows = view.is_live or bool(shown and shown.status == "pending")
        empty = "The baseline is measured first. Then the agent's ideas appear here, as it thinks."
        messages = self._messages(width, max(1, height // 5))
        room = height - len(messages)
        rows = self.visible_rows(Document((shown and shown.id, follows), blocks, follows, empty), width, room)
        return [*rows, *([] for _ in range(room - len(rows))), *messages]

    def _transcript(self) -> list[Entry]:
        return self.view.source.transcript(shown) if (shown := self.view.shown) else []

    def _proposing(self) -> Activity | None:
        """An agent at work on an idea that has no id yet. It stays out of the way of a waiting question."""
        if not self.view.is_live or self.view.state.waiting():
            return None
        return self.view.activity("thinking") or self.view.activity("ready")

    def _thinking(self) -> list[Entry]:
        proposing = self._proposing()
        return self.view.source.thinking(proposing.slot) if proposing and proposing.slot is not None else []

    def _about(self, shown: Experiment | None) -> list[Block]:
        if not shown:
            return []
        title = Block(one_line(shown.description, 1000), "bold", ((f"#{shown.id} ", "accent bold"),))
        said = self._transcript_blocks.of(self._transcript(), unfolded=self._unfolded) or _no_transcript(
            shown
        )
        cause = one_line(shown.reason, 400) if shown.status == "crashed" else ""
        crash = [Block(cause, "bad", (("! ", "bad bold"),))] if cause else []
        return [title, *(said[1:] if said[0].text == title.text else said), *crash]

    def _ahead(self) -> list[Block]:
        if not (proposing := self._proposing()):
            return []
        if proposing.phase == "ready":  # its transcript gets the pane when its turn comes
            return [Block(), Block(one_line(proposing.detail), "dim", (("next ", "other bold"),))]
        label = "thinking ahead…" if self.view.state.in_flight else "thinking…"
        heading = Block(label, "dim", (("next ", "other bold"),))
        return [Block(), heading, *self._thinking_blocks.of(self._thinking(), unfolded=self._unfolded)]

    def _messages(self, width: int, most: int) -> list[Line]:
        standing = messages_in_force(self.view.state)
        rows = [_message(message, width) for message in standing[-most:]]
        if len(standing) > most:
            rows[0] = _message(standing[-most], width, f"+{len(standing) - most} earlier  ")
        return rows


def _no_transcript(experiment: Experiment) -> list[Block]:
    if experiment.kind == "baseline":
        return [Block("The script as it stands, measured so that ideas have a score to beat.", "dim")]
    return [Block("This experiment has no transcript.", "dim")]


def _message(message: Message, width: int, more: str = "") -> Line:
    mark = ("✓ read", "good") if message.read else ("○ queued" + " once" * message.once, "warn")
    return spread([("you ", "warn bold"), (one_line(message.text, 300), "")], [(more, "dim"), mark], width)
