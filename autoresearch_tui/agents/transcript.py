"""Writes an agent's streamed output to the transcript, in batches and with API keys redacted."""

import asyncio
import difflib
import os
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from ..campaign.streams import ENTRY_LIMIT, EntryKind, Transcript
from ..errors import Cancelled
from ..redact import keys, redact
from .base import TASK_MINUTES, NoProposal, Task

T = TypeVar("T")
TICK = 0.1  # seconds between writes
# This many first letters of a key may be written. Otherwise each final "s" would wait, in case "k-" follows.
_SAFE_PREFIX = 3


class TranscriptWriter:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._kind: EntryKind = "text"
        self._buffer = ""
        self._written = ""  # the last letters that were written, where a key may have begun

    def stream(self, kind: EntryKind, text: str) -> None:
        if text and kind != self._kind:
            self.flush()
            self._kind = kind
        self._buffer += text

    def add(self, kind: EntryKind, text: str, detail: str = "") -> None:
        self.flush()
        self._transcript.add(kind, redact(text), redact(detail))

    def tick(self) -> None:
        """Write what has come, but for an ending that may turn out to be the start of a key."""
        if self._buffer:
            text = redact(self._written + self._buffer)
            starts = (key[:size] for key in keys() for size in range(_SAFE_PREFIX + 1, len(key)))
            held = max((len(start) for start in starts if text.endswith(start)), default=0)
            if held == 0 or len(text) - held > len(self._written):
                self._write(text[: len(text) - held])
                self._buffer = text[len(text) - held :]

    def flush(self) -> None:
        self._write(redact(self._written + self._buffer))
        self._written = self._buffer = ""

    def _write(self, text: str) -> None:
        # Redaction may have replaced some of the letters that are written already.
        new = text[len(os.path.commonprefix([text, self._written])) :]  # noqa: RUF071
        for start in range(0, len(new), ENTRY_LIMIT):
            self._transcript.add(self._kind, new[start : start + ENTRY_LIMIT])
        self._written = text[-_SAFE_PREFIX:]


def run_with_transcript(task: Task, writer: TranscriptWriter, work: Coroutine[Any, Any, T]) -> T:
    """Run an agent's work on this thread, until it is done, cancelled or out of time."""
    return asyncio.run(_watch(task, writer, work))


async def _watch(task: Task, writer: TranscriptWriter, work: Coroutine[Any, Any, T]) -> T:
    job, deadline = asyncio.create_task(work), time.monotonic() + TASK_MINUTES * 60
    try:
        while not job.done():
            if task.cancel.is_set():
                raise Cancelled
            if time.monotonic() > deadline:
                raise NoProposal(f"The agent had no edit after {TASK_MINUTES} minutes.")
            await asyncio.wait([job], timeout=TICK)
            writer.tick()
        return job.result()
    finally:
        job.cancel()
        await asyncio.gather(job, return_exceptions=True)
        writer.flush()


def changes(old: str, new: str) -> str:
    """An edit, as the detail of its tool call."""
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm="")
    return "\n".join(list(lines)[3:])
