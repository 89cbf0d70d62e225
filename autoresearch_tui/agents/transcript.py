"""A model's words on their way to the transcript: batched, and without keys."""

import asyncio
import difflib
import os
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from ..campaign.streams import ENTRY_LIMIT, EntryKind, Transcript
from ..errors import Cancelled
from ..redact import keys, redact
from .base import NoProposal, Task

T = TypeVar("T")
TICK = 0.1  # seconds between writes
IDEA_MINUTES = 30
_HARMLESS = 3  # so many first letters of a key may show, or each final "s" would wait for a "k-"


class TranscriptWriter:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._kind: EntryKind = "text"
        self._waiting = ""
        self._written = ""  # the last letters before those, where a key may have begun

    def stream(self, kind: EntryKind, words: str) -> None:
        if words and kind != self._kind:
            self.flush()
            self._kind = kind
        self._waiting += words

    def add(self, kind: EntryKind, text: str, detail: str = "") -> None:
        self.flush()
        self._transcript.add(kind, redact(text), redact(detail))

    def tick(self) -> None:
        """Write what has come, but for an ending that may turn out to be the start of a key."""
        if self._waiting:
            text = redact(self._written + self._waiting)
            starts = (key[:size] for key in keys() for size in range(_HARMLESS + 1, len(key)))
            held = max((len(start) for start in starts if text.endswith(start)), default=0)
            if held == 0 or len(text) - held > len(self._written):
                self._write(text[: len(text) - held])
                self._waiting = text[len(text) - held :]

    def flush(self) -> None:
        self._write(redact(self._written + self._waiting))
        self._written = self._waiting = ""

    def _write(self, text: str) -> None:
        # Redaction may have replaced some of the letters that are written already.
        new = text[len(os.path.commonprefix([text, self._written])) :]  # noqa: RUF071
        for start in range(0, len(new), ENTRY_LIMIT):
            self._transcript.add(self._kind, new[start : start + ENTRY_LIMIT])
        self._written = text[-_HARMLESS:]


def changes(old: str, new: str) -> str:
    """An edit, as the detail of its tool call."""
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm="")
    return "\n".join(list(lines)[3:])


def run_with_transcript(task: Task, writer: TranscriptWriter, work: Coroutine[Any, Any, T]) -> T:
    """Run an agent's work on this thread, until it is done, called off or out of time."""
    return asyncio.run(_watch(task, writer, work))


async def _watch(task: Task, writer: TranscriptWriter, work: Coroutine[Any, Any, T]) -> T:
    job, deadline = asyncio.create_task(work), time.monotonic() + IDEA_MINUTES * 60
    try:
        while not job.done():
            if task.cancel.is_set():
                raise Cancelled
            if time.monotonic() > deadline:
                raise NoProposal(f"The agent had no edit after {IDEA_MINUTES} minutes.")
            await asyncio.wait([job], timeout=TICK)
            writer.tick()
        return job.result()
    finally:
        job.cancel()
        await asyncio.gather(job, return_exceptions=True)
        writer.flush()
