"""Writes an agent's streamed output to the transcript, in batches and with API keys redacted."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ..campaign.streams import ENTRY_LIMIT, EntryKind, Transcript
from ..errors import Cancelled
from ..redact import StreamRedactor
from ..script.edits import hunks
from .base import TASK_MINUTES, NoProposal, Task

T = TypeVar("T")
TICK = 0.1  # seconds between writes


class TranscriptWriter:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._kind: EntryKind = "text"
        self._buffer = ""
        self._redactor = StreamRedactor()

    def stream(self, kind: EntryKind, text: str) -> None:
        if text and kind != self._kind:
            self.flush()
            self._kind = kind
        self._buffer += text

    def add(self, kind: EntryKind, text: str, detail: str = "") -> None:
        self.flush()
        self._transcript.add(kind, text, detail)

    def tick(self) -> None:
        if self._buffer:
            text, self._buffer = self._buffer, ""
            self._write(self._redactor.feed(text))

    def flush(self) -> None:
        text, self._buffer = self._buffer, ""
        self._write(self._redactor.feed(text) + self._redactor.finish())

    def _write(self, text: str) -> None:
        for start in range(0, len(text), ENTRY_LIMIT):
            self._transcript.add(self._kind, text[start : start + ENTRY_LIMIT])


def run_with_transcript(
    task: Task, writer: TranscriptWriter, work: Coroutine[Any, Any, T], seconds_spent: Callable[[], float]
) -> T:
    """Run an agent's work on this thread, until it is done, cancelled or out of time."""
    return asyncio.run(_watch(task, writer, work, seconds_spent))


async def _watch(
    task: Task, writer: TranscriptWriter, work: Coroutine[Any, Any, T], seconds_spent: Callable[[], float]
) -> T:
    job = asyncio.create_task(work)
    try:
        while not job.done():
            if task.cancel.is_set():
                raise Cancelled
            if seconds_spent() > TASK_MINUTES * 60:
                raise NoProposal(f"The agent had no edit after {TASK_MINUTES} minutes.")
            await asyncio.wait([job], timeout=TICK)
            writer.tick()
        return job.result()
    finally:
        job.cancel()
        await asyncio.gather(job, return_exceptions=True)
        writer.flush()


def edit_detail(old: str, new: str) -> str:
    """An edit, as the detail of its tool call."""
    return "\n".join(hunks(old, new)[1:])
