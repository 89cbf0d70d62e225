"""A coding agent. It gets a new process and session for each idea, so that its context never fills."""

import asyncio
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ...campaign.events import NotebookWritten
from ...campaign.repository import editable
from ...errors import UserError
from ...redact import redact
from ...text import clean, shorten
from ..base import CapReached, Fault, NoProposal, Proposal, Task, Unavailable
from ..meter import Meter
from ..prompt import NOTEBOOK_LIMIT, MessageFeed, build_prompt
from ..toolbox import Reconsider, Toolbox
from ..transcript import TICK, TranscriptWriter, run_with_transcript
from ..validate import ATTEMPTS, Refused
from ..workdir import Workdir
from .client import Session, UpdateHandler, open_session
from .launch import AgentProgram, Json
from .tool_server import ToolServer
from .usage import Plan, UsageTracker

SILENCE_SECONDS = 600.0  # after so long with no update it is hung, or waiting out a rate limit
CHECK_SECONDS = 30.0  # for the check's one request; a slower agent passes
MAX_TOOL_CALLS = 100  # for one idea
CARRY_ON = "Any edit that you have made so far is still in the file. Carry on, and end with the same lines."
INSTRUCTIONS = """\
Make the edit in {file}, in the current folder, with your file tools. You have no shell, nothing outside \
the folder is open to you, and nobody will answer a question. The edit is trained and scored once you stop. \
The MCP server `autoresearch` gives you {names}. Read the file again after one has changed it.{advice} \
End your last message with these lines:

Description: what changed, in one short line
Hypothesis: why it should improve the score
Notebook: optional. It replaces the notebook, which is all that you will remember at the next idea."""

_LABEL = re.compile(r"^[-*_#\s]{0,6}(description|hypothesis|notebook)[*_]{0,2}:[*_]{0,2}", re.I | re.M)


class CodingAgent:
    thinks_ahead = True

    def __init__(self, program: AgentProgram) -> None:
        self._program, self._plan = program, Plan()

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
        usage = UsageTracker(self._program, self._plan)
        updates = UpdateHandler(folder, lambda _: False, None, usage)
        async with open_session(self._program, folder, updates) as session:
            if not usage.on_subscription():  # only a request shows whether a key works
                with suppress(TimeoutError):
                    await asyncio.wait_for(session.prompt("Say OK. Use no tools."), CHECK_SECONDS)

    def propose(self, task: Task) -> Proposal:
        writer = TranscriptWriter(task.transcript)
        session = _ProposalSession(task, writer, self._program, self._plan)
        return run_with_transcript(task, writer, session.run(), session.toolbox.seconds_spent)


class _ProposalSession:
    """One task, from starting the agent's process to an edit that passes the checks."""

    def __init__(self, task: Task, writer: TranscriptWriter, program: AgentProgram, plan: Plan) -> None:
        self._task, self._writer, self._program = task, writer, program
        self._workdir = Workdir(task, program.left_out)
        self._feed = MessageFeed(task)
        self.toolbox = Toolbox(task, writer, self._feed, self._workdir)
        self._tools = ToolServer(self.toolbox)
        self._usage = UsageTracker(program, plan)
        self._updates = UpdateHandler(
            task.scratch, self._workdir.may_edit, writer, self._usage, program.names_paths, self._tools
        )

    async def run(self) -> Proposal:
        try:
            async with self._tools.listening():
                return await self._edit()
        except CapReached as fault:
            raise CapReached(str(fault), self._usage.free_from()) from None

    async def _edit(self) -> Proposal:
        async with open_session(self._program, self._task.scratch.resolve(), self._updates) as session:
            meter = Meter(self._task, self._usage.on_subscription)
            meter.check()
            prompt, refusals = self._prompt(), 0
            said: dict[str, str] = {}
            while refusals < ATTEMPTS:
                queued = len(self.toolbox.queued)
                await self._converse(session, meter, prompt)
                said = self._read_answer(said if len(self.toolbox.queued) == queued else {})
                self.toolbox.end_if_unedited()
                try:
                    return self.toolbox.checked(said["description"], said.get("hypothesis", ""))
                except Reconsider as reason:
                    prompt = f"{redact(str(reason))}\n\n{CARRY_ON}"
                except Refused as refusal:
                    prompt, refusals, said = f"Refused: {redact(str(refusal))}", refusals + 1, {}
                self._writer.add("note", prompt.removesuffix(CARRY_ON).strip())
        raise NoProposal(f"{self._program.name} had no usable edit in {ATTEMPTS} tries. {prompt}")

    def _prompt(self) -> str:
        prompt = build_prompt(
            self.toolbox.task_so_far(), self._feed, with_script=not self._program.reads_before_editing
        )
        names = ", ".join(self.toolbox.tools)  # Codex shows some models no MCP tool until they search for it
        instructions = INSTRUCTIONS.format(
            file=editable.names(self._task.campaign.state.settings),
            names=names,
            advice=self.toolbox.instructions(),
        )
        return f"{prompt.text}\n{instructions}"

    async def _converse(self, session: Session, meter: Meter, prompt: str) -> None:
        """Until the agent stops of its own accord, having been given every message."""
        while prompt:
            interrupted = await self._turn(session, meter, prompt)
            self._writer.flush()
            # Gemini CLI forgets a turn that was interrupted, and the prompt with it.
            follow_up = self._prompt() if interrupted else self._feed.new_messages()
            prompt = follow_up and f"{follow_up}\n\n{CARRY_ON}"

    async def _turn(self, session: Session, meter: Meter, prompt: str) -> bool:
        meter.check()
        self._usage.characters_sent += len(prompt)
        self._updates.answer, self._updates.last_activity = "", time.monotonic()
        turn = asyncio.create_task(session.prompt(prompt))
        response: Json = {}
        try:
            interrupted = await self._follow(session, meter, turn)
            response = turn.result()
        finally:
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)
            self._usage.charge_turn(meter, response)
            self._updates.show_unfinished()
        return interrupted

    async def _follow(self, session: Session, meter: Meter, turn: asyncio.Task[Json]) -> bool:
        """Wait for the turn, and return whether it was interrupted.

        Nothing can be sent during a turn, so a new message or the cap interrupts it after a tool call.
        """
        interrupted, calls_ended = False, self._updates.calls_ended
        while not turn.done():
            await asyncio.wait([turn], timeout=TICK)
            self._check_limits()
            if self._updates.calls_ended > calls_ended and not interrupted and not turn.done():
                calls_ended = self._updates.calls_ended
                over_cap = meter.would_pass_cap(self._usage.uncharged({}), self._usage.model)
                if interrupted := over_cap or self._feed.has_news():
                    await session.interrupt()
        return interrupted

    def _check_limits(self) -> None:
        if self._tools.failure:
            raise self._tools.failure
        if self.toolbox.in_dry_run:
            self._updates.last_activity = time.monotonic()
        if time.monotonic() - self._updates.last_activity > SILENCE_SECONDS:
            raise Unavailable(
                f"{self._program.name} was silent for {SILENCE_SECONDS:g} s, so it was stopped."
            )
        if self._updates.calls_ended > MAX_TOOL_CALLS * (1 + len(self.toolbox.queued)):
            raise NoProposal(f"{self._program.name} had no edit after {MAX_TOOL_CALLS} tool calls.")

    def _read_answer(self, earlier: dict[str, str]) -> dict[str, str]:
        """Its labelled lines, over those that it gave before for the same edit. Saves the notebook."""
        before, *labelled = _LABEL.split(redact(clean(self._updates.answer)))
        parts = {
            label.lower(): text.strip() for label, text in zip(labelled[::2], labelled[1::2], strict=True)
        }
        if notebook := parts.pop("notebook", ""):
            self._task.report(NotebookWritten(text=shorten(notebook, NOTEBOOK_LIMIT)))
        parts = earlier | parts
        description = parts.get("description", "").partition("\n")[0] or before.strip().rpartition("\n")[2]
        return parts | {"description": description}
