"""What flows while an experiment is under way: transcript entries, step records and activities."""

import time
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ..files import append_line
from ..redact import redact
from ..text import shorten

EntryKind = Literal[
    "text",  # the agent's words, in Markdown; neighbours join up, since they arrive in pieces
    "reasoning",  # likewise
    "tool",  # a tool call: `text` is one line, `detail` the rest
    "user",  # a message from the user, where the agent read it
    "note",  # a line from the supervisor: a refusal, a merge, a repair
    "fault",  # a line on something that went wrong with the agent
]
Phase = Literal[
    "preparing", "thinking", "ready", "repairing", "starting", "compiling", "training", "scoring", "held",
    "dry run", "checking",
]  # fmt: skip

ENTRY_LIMIT = 20_000  # characters of one entry's text or detail
TRANSCRIPT_LIMIT = 5_000_000  # bytes of the agent's words in one transcript


class Entry(Struct, frozen=True, omit_defaults=True, gc=False):
    at: float
    kind: EntryKind
    text: str
    detail: str = ""


class Transcript:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, kind: EntryKind, text: str, detail: str = "") -> None:
        self.path.parent.mkdir(exist_ok=True)
        full = self._is_full()
        if not full or kind in ("note", "fault"):
            append_line(self.path, Entry(round(time.time(), 3), kind, _storable(text), _storable(detail)))
        if not full and self._is_full():
            self.add("note", f"The transcript is cut here, at its limit of {TRANSCRIPT_LIMIT:,} bytes.")

    def _is_full(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > TRANSCRIPT_LIMIT


def _storable(text: str) -> str:
    return shorten(redact(text), ENTRY_LIMIT).encode(errors="replace").decode()


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    step: int
    seconds: float | None = None  # of the budget, so far
    progress: float | None = None  # 0 to 1
    tokens: int | None = None  # so far
    loss: float | None = None  # None where it is not finite
    tokens_per_second: float | None = None
    mfu: float | None = None  # per cent
    memory_gb: float | None = None
    gpu_use: float | None = None  # per cent
    epoch: int | None = None


class Activity(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that the supervisor is doing now. These are for display and are not journalled."""

    phase: Phase
    since: float
    detail: str = ""  # what is being prepared, who thinks, why the campaign is held
    experiment: int | None = None  # of a run or a repair
    slot: int | None = None  # of an agent that thinks: CampaignSource.thinking(slot)
    worker: int | None = None  # of a dry run
    fraction: float | None = None
    until: float | None = None
