"""The agent itself: a new process and session for each idea, so that its context never fills."""

import asyncio
import re
import tempfile
import time
from pathlib import Path

from acp import RequestError

from ...campaign.events import NotebookWritten
from ...errors import UserError
from ...redact import redact
from ...text import clean, one_line, shorten
from ..base import Fault, NoProposal, Proposal, Task, Unavailable
from ..meter import Meter
from ..prompt import NOTEBOOK_LIMIT, MessageFeed, build_prompt
from ..transcript import TICK, TranscriptWriter, run_with_transcript
from ..validate import ATTEMPTS
from ..workdir import Refused, Workdir
from .client import Session, Updates, session
from .faults import fault_for
from .launch import AgentProgram, Json
from .usage import UsageTracker

SILENCE = 600.0  # seconds without a sign of life, after which it is hung, or sitting out a rate limit
STEPS = 100  # tool calls for one idea
CARRY_ON = "Any edit that you have made so far is still in the file. Carry on, and end with the same lines."
INSTRUCTIONS = """\
Make the edit in {file}, in the current folder, with your file tools. You have no shell, nothing outside \
the folder is open to you, and nobody will answer a question. The edit is trained and scored once you stop. \
End your last message with these lines:

Description: what changed, in one short line
Hypothesis: why it should improve the score
Notebook: optional. It replaces the notebook, which is all that you will remember at the next idea."""

_LABEL = re.compile(r"^[-*_#\s]{0,6}(description|hypothesis|notebook)[*_]{0,2}:[*_]{0,2}", re.I | re.M)


class CodingAgent:
    thinks_ahead = True

    def __init__(self, program: AgentProgram) -> None:
        self._program = program

    def check(self) -> None:
        self._program.check_installed()
        try:
            with tempfile.TemporaryDirectory(prefix="autoresearch-") as folder:
                asyncio.run(self._open_and_close(Path(folder)))
        except Unavailable:
            pass  # it will be back
        except Fault as fault:
            raise UserError(str(fault)) from None

    async def _open_and_close(self, folder: Path) -> None:
        usage_tracker = UsageTracker(self._program)
        async with session(self._program, folder, Updates(folder, None, None, usage_tracker), usage_tracker):
            pass

    def propose(self, task: Task) -> Proposal:
        transcript = TranscriptWriter(task.transcript)
        return run_with_transcript(task, transcript, _Idea(task, transcript, self._program).think())


class _Idea:
    def __init__(self, task: Task, transcript: TranscriptWriter, program: AgentProgram) -> None:
        self._task, self._transcript, self._program = task, transcript, program
        self._workdir, self._messages, self._usage_tracker = (
            Workdir(task),
            MessageFeed(task),
            UsageTracker(program),
        )
        self._updates = Updates(
            task.scratch, self._workdir.path, transcript, self._usage_tracker, program.names_paths
        )

    async def think(self) -> Proposal:
        async with session(
            self._program, self._task.scratch.resolve(), self._updates, self._usage_tracker
        ) as agent:
            meter = Meter(self._task, self._usage_tracker.subscription)
            meter.check()
            prompt = self._prompt()
            for _ in range(ATTEMPTS):
                await self._work(agent, meter, prompt)
                if self._task.repair is not None and not self._workdir.touched():
                    raise NoProposal("The agent made no repair.")
                try:
                    return self._proposal(self._workdir.collect())
                except Refused as refusal:
                    prompt = f"Refused: {redact(str(refusal))}"
                    self._transcript.add("note", prompt)
        raise NoProposal(f"{self._program.name} had no usable edit in {ATTEMPTS} tries. {prompt}")

    def _prompt(self) -> str:
        return (
            f"{build_prompt(self._task, self._messages).text}\n{INSTRUCTIONS.format(file=self._workdir.file)}"
        )

    async def _work(self, agent: Session, meter: Meter, prompt: str) -> None:
        """Until the agent stops of its own accord, having heard every message."""
        while prompt:
            interrupted = await self._turn(agent, meter, prompt)
            self._transcript.flush()
            # Gemini CLI forgets a turn that was interrupted, and the brief with it.
            news = self._prompt() if interrupted else self._messages.new_messages()
            prompt = news and f"{news}\n\n{CARRY_ON}"

    async def _turn(self, agent: Session, meter: Meter, prompt: str) -> bool:
        meter.check()
        self._usage_tracker.sent += len(prompt)
        self._updates.answer, self._updates.last_heard = "", time.monotonic()
        turn = asyncio.create_task(agent.prompt(prompt))
        response: Json = {}
        try:
            interrupted = await self._follow(agent, meter, turn)
            ending = turn.result()
            if self._updates.failed:
                raise fault_for(self._program, RequestError(0, self._updates.answer[-1000:]))
            response = ending
        finally:
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)
            self._usage_tracker.settle(meter, response)
            self._updates.show_unfinished()
        return interrupted

    async def _follow(self, agent: Session, meter: Meter, turn: asyncio.Task[Json]) -> bool:
        """Nothing can be said during a turn, so for a message or the cap it is interrupted after a step."""
        interrupted, steps, heard = False, self._updates.steps, self._messages_in_force()
        while not turn.done():
            await asyncio.wait([turn], timeout=TICK)
            self._check_conduct()
            if self._updates.steps > steps and not interrupted and not turn.done():
                steps = self._updates.steps
                self._task.campaign.refresh()
                costly = meter.would_pass_cap(self._usage_tracker.owed({}), self._usage_tracker.model)
                if interrupted := costly or self._messages_in_force() != heard:
                    await agent.interrupt()
        return interrupted

    def _messages_in_force(self) -> list[int]:
        return [message.id for message in self._task.campaign.state.messages if not message.withdrawn]

    def _check_conduct(self) -> None:
        if time.monotonic() - self._updates.last_heard > SILENCE:
            raise Unavailable(f"{self._program.name} was silent for {SILENCE:g} s, and was ended.")
        if self._updates.steps > STEPS:
            raise NoProposal(f"{self._program.name} had no edit after {STEPS} tool calls.")

    def _proposal(self, script: str) -> Proposal:
        before, *labelled = _LABEL.split(redact(clean(self._updates.answer)))
        parts = {
            label.lower(): text.strip() for label, text in zip(labelled[::2], labelled[1::2], strict=True)
        }
        if notebook := parts.get("notebook"):
            self._task.report(NotebookWritten(text=shorten(notebook, NOTEBOOK_LIMIT)))
        description = parts.get("description", "").partition("\n")[0] or before.strip().rpartition("\n")[2]
        hypothesis = one_line(parts.get("hypothesis", ""), 1000)
        return Proposal(script, one_line(description) or f"An edit of {self._workdir.file}", hypothesis)
