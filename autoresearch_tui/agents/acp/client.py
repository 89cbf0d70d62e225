"""Our side of the protocol: one agent's process, its session, and what it sends while it works."""

import asyncio
import contextlib
import json
import logging
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import IO, Any

import psutil
from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from ...campaign.settings import nearest
from ...files import expand_home
from ...redact import redact
from ...text import one_line
from ..base import Broken, Fault, NoProposal
from ..transcript import TranscriptWriter, edit_detail
from ..workdir import environment
from . import relay
from .faults import INVALID_PARAMS, fault_for, logged_out
from .launch import AgentProgram, Json
from .tool_server import ToolServer
from .usage import UsageTracker

ANSWER_KEPT = 20_000  # characters, of the end of the agent's last message
_PATH_KEYS = ("file_path", "filePath", "filepath", "path", "dir_path", "absolute_path")
_DENIED = " (not allowed)"
START_SECONDS = 120

logging.getLogger("acp").addHandler(logging.NullHandler())
logging.getLogger("acp").propagate = False  # it logs an agent's messages whole, keys and all


class UpdateHandler:
    """Handles what the agent sends. It may read inside `folder`, edit some of it and use `tools`, no more."""

    def __init__(
        self,
        folder: Path,
        may_edit: Callable[[str], bool],
        writer: TranscriptWriter | None,
        usage: UsageTracker,
        names_paths: bool = True,
        tools: ToolServer | None = None,
    ) -> None:
        self._folder, self._writer, self.usage = folder.resolve(), writer, usage
        self._may_edit = may_edit
        self._names_paths, self.tools = names_paths, tools
        self._calls: dict[str, Json] = {}
        self.answer = ""  # what it has said since its last tool call
        self.last_activity = time.monotonic()
        self.calls_ended = 0
        self.failed = False  # the turn did, and `answer` says why

    async def __call__(self, method: str, params: Any, is_notification: bool) -> Json | None:
        self.last_activity = time.monotonic()
        if method == "session/request_permission":
            return self._permission(params)
        if method == "session/update":
            self._update(params["update"])
        elif method == "_auth/status_update":
            self.usage.logged_in_with(params["authStatus"].get("kind"))
        elif method == "quota/status_update":
            self.usage.update_quota(params)
        elif not is_notification:
            raise RequestError.method_not_found(method)  # we offer no terminal, and no files of our own
        return None

    def _update(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if kind in ("agent_message_chunk", "agent_thought_chunk"):
            self._text_chunk(kind == "agent_message_chunk", update["content"].get("text") or "")
        elif kind in ("tool_call", "tool_call_update"):
            self._tool_call(update)
        elif kind == "usage_update":
            self.usage.update(update)
        elif kind == "session_info_update":
            self._codex_status((update.get("_meta") or {}).get("codex") or {})

    def _codex_status(self, status: Json) -> None:
        """Codex ends most failed turns as if all were well, and says otherwise only here."""
        self.failed |= (status.get("threadStatus") or {}).get("type") == "systemError"
        if (error := status.get("error")) and self._writer:
            text = redact(f"{error.get('message')} {error.get('additionalDetails') or ''}")
            self._writer.add("fault", one_line(text))

    def _text_chunk(self, is_answer: bool, text: str) -> None:
        self.usage.characters_received += len(text)
        if is_answer:
            self.answer = (self.answer + text)[-ANSWER_KEPT:]
        if self._writer:
            self._writer.stream("text" if is_answer else "reasoning", text)

    def _tool_call(self, update: Json) -> None:
        call = self._merge(update)
        if call.get("status") in ("completed", "failed") and not call.get("ended"):
            self._end(call, " (failed)" if call["status"] == "failed" else "")

    def _merge(self, update: Json) -> Json:
        call = self._calls.setdefault(update["toolCallId"], {})
        call.update({name: value for name, value in update.items() if value})
        return call

    def _permission(self, request: Json) -> Json:
        call = self._merge(request["toolCall"])
        granted = self._is_allowed(call)
        if not granted:
            self._end(call, _DENIED)
        wanted = "allow_once" if granted else "reject_once"  # never `always`: it would go into their settings
        option = next((option for option in request["options"] if option["kind"] == wanted), None)
        chosen = {"outcome": "selected", "optionId": option["optionId"]} if option else None
        return {"outcome": chosen or {"outcome": "cancelled"}}

    def _is_allowed(self, call: Json) -> bool:
        paths = [Path(os.path.realpath(self._folder / expand_home(path))) for path in _paths(call)]
        kind = call.get("kind")
        if kind in (None, "other"):
            return self._is_ours(call)
        if kind != "search" and self._names_paths and not paths:
            return False
        if not all(path.is_relative_to(self._folder) for path in paths):
            return False
        if kind in ("edit", "delete", "move"):
            return all(self._may_edit(str(path.relative_to(self._folder))) for path in paths)
        return kind in ("read", "search")

    def _is_ours(self, call: Json) -> bool:
        return self.tools is not None and self.tools.serves(call)

    def show_unfinished(self) -> None:
        """At the end of a turn. An agent need not say how a call went, and an interrupted one cannot."""
        for call in self._calls.values():
            if not call.get("ended"):
                self._show(call, "")
        self._calls.clear()

    def _end(self, call: Json, outcome: str) -> None:
        call["ended"], self.answer, self.calls_ended = True, "", self.calls_ended + 1
        self.usage.tool_call_ended()
        self._show(call, outcome)

    def _show(self, call: Json, outcome: str) -> None:
        kind, path = call.get("kind"), next(iter(_paths(call)), None)
        title = f"{kind} {path}" if path and kind in ("read", "edit") else call.get("title") or kind or "tool"
        if self._writer and (outcome == _DENIED or not self._is_ours(call)):  # our tools show themselves
            line = one_line(redact(str(title)).replace(f"{self._folder}/", ""))
            self._writer.add("tool", line + outcome, _detail(call))


def _paths(call: Json) -> list[str]:
    """Every path that a call names. Agents differ in where they put them."""
    given = raw if isinstance(raw := call.get("rawInput"), dict) else {}
    places = [*call.get("locations", ()), *call.get("content", ()), given]
    named = [place.get(key) for place in places for key in _PATH_KEYS]
    if call.get("name") == "Glob":
        named.append(given.get("pattern"))  # it can be absolute, or hold `..`
    return [path for path in named if isinstance(path, str) and path]


def _detail(call: Json) -> str:
    diffs = [content for content in call.get("content", ()) if content.get("type") == "diff"]
    if diffs:
        return "\n".join(edit_detail(diff.get("oldText") or "", diff.get("newText") or "") for diff in diffs)
    return json.dumps(call["rawInput"], indent=1, ensure_ascii=False) if "rawInput" in call else ""


class Session:
    """Our requests to the agent."""

    def __init__(
        self, program: AgentProgram, connection: Connection, stderr: IO[bytes], updates: UpdateHandler
    ) -> None:
        self._program, self._connection, self._stderr = program, connection, stderr
        self._updates, self._usage, self._id = updates, updates.usage, ""

    async def prompt(self, text: str) -> Json:
        content = [{"type": "text", "text": text}]
        response = await self._ask("session/prompt", sessionId=self._id, prompt=content)
        if self._updates.failed:
            raise fault_for(self._program, RequestError(0, self._updates.answer[-1000:]), self._usage.plan)
        return response

    async def interrupt(self) -> None:
        with contextlib.suppress(ConnectionError):  # the prompt will say so
            await self._connection.send_notification("session/cancel", {"sessionId": self._id})

    async def open(self, folder: Path) -> None:
        tools = self._updates.tools
        client = {"name": "autoresearch-tui", "version": "1"}
        initialized = await self._ask(
            "initialize", protocolVersion=PROTOCOL_VERSION, clientCapabilities={}, clientInfo=client
        )
        if initialized.get("protocolVersion") != PROTOCOL_VERSION:
            raise Broken(f"{self._program.name} does not speak version 1 of the Agent Client Protocol.")
        meta = {"_meta": self._program.meta} if self._program.meta else {}
        servers = [tools.entry] if tools and not self._program.names_our_server else []
        opened = await self._ask("session/new", cwd=str(folder), mcpServers=servers, **meta)
        self._id = opened.get("sessionId", "")
        await self._check_login(initialized.get("agentCapabilities") or {})
        if self._program.titles_itself:
            await self._ask("session/set_title", sessionId=self._id, title="autoresearch")
        if self._program.mode:
            await self._ask("session/set_mode", sessionId=self._id, modeId=self._program.mode)
        self._usage.model = await self._choose_model(opened)

    async def _check_login(self, capabilities: Json) -> None:
        """Some open a session without a login, and fail only at the first prompt."""
        reports_status = (capabilities.get("auth") or {}).get("status") is not None
        if reports_status and (await self._ask("auth/status")).get("state") == "unauthenticated":
            raise logged_out(self._program)

    async def _choose_model(self, opened: Json) -> str:
        options = opened.get("configOptions") or ()
        option: Json = next((option for option in options if option.get("category") == "model"), {})
        if model := self._program.model:
            request = {"sessionId": self._id, "configId": option.get("id", "model"), "value": model}
            try:
                await self._connection.send_request("session/set_config_option", request)
            except RequestError as error:
                fault = fault_for(self._program, error, self._usage.plan)
                if error.code == INVALID_PARAMS or isinstance(fault, NoProposal):
                    listed = [entry["value"] for entry in option.get("options") or () if "value" in entry]
                    reason = f"{self._program.name} cannot use --model {model}: {redact(str(error))}"
                    fault = Broken(f"{reason.rstrip('.')}. {nearest(model, listed) if listed else ''}")
                raise fault from None
        current = option.get("currentValue") or (opened.get("models") or {}).get("currentModelId")
        return str(model or current or "")

    async def _ask(self, method: str, **params: Any) -> Json:
        try:
            answer = await self._connection.send_request(method, params)
        except RequestError as error:
            raise fault_for(self._program, error, self._usage.plan) from None
        except ConnectionError:
            raise self._exit_fault() from None
        return answer if isinstance(answer, dict) else {}

    def _exit_fault(self) -> Fault:
        size = os.fstat(self._stderr.fileno()).st_size
        tail = os.pread(self._stderr.fileno(), 4000, max(0, size - 4000)).decode(errors="replace")
        lines = redact(tail).splitlines()
        errors = [line for line in lines if re.match(r"\w*Error\b", line)]  # Node prints the stack after it
        text = one_line(" ".join(errors[-1:] or lines[-3:]), 200)
        exited = f"{self._program.name} exited{f': {text}' if text else ' and printed no error.'}"
        return NoProposal(f"{self._program.node_advice()} {exited}".strip())


@contextlib.asynccontextmanager
async def open_session(program: AgentProgram, folder: Path, updates: UpdateHandler) -> AsyncIterator[Session]:
    with tempfile.TemporaryFile() as stderr:  # it has no name, so a key in it is never stored
        process = await _start(program, folder, stderr, updates.tools)
        assert process.stdin and process.stdout
        connection = Connection(updates, process.stdin, process.stdout)
        watchdog = _start_watchdog(process.pid)
        try:
            opened = Session(program, connection, stderr, updates)
            try:
                await asyncio.wait_for(opened.open(folder), START_SECONDS)
            except TimeoutError:
                raise NoProposal(
                    f"{program.name} did not start in {START_SECONDS} s. Is it logged in? {program.login}."
                ) from None
            yield opened
        finally:
            _kill_all(process)
            watchdog.kill()
            watchdog.communicate()
            with contextlib.suppress(OSError):  # TimeoutError is one
                await connection.close()
                await asyncio.wait_for(process.wait(), 0.5)


async def _start(
    program: AgentProgram, folder: Path, stderr: IO[bytes], tools: ToolServer | None
) -> asyncio.subprocess.Process:
    ours = "AUTORESEARCH_"  # our own key and notification addresses are none of its business
    inherited = {name: value for name, value in environment(folder).items() if not name.startswith(ours)}
    try:
        return await asyncio.create_subprocess_exec(
            *program.command,
            cwd=folder,
            env=inherited | program.environment | ({relay.VARIABLE: tools.path} if tools else {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
    except OSError as error:
        raise Broken(f"{program.name} cannot start: {program.command[0]}: {error.strerror}.") from None


def _start_watchdog(group: int) -> subprocess.Popen[bytes]:
    """Ends the agent if we are killed, which closes this pipe. Gemini CLI would work on, and spend."""
    command = ["/bin/sh", "-c", 'read -r _; kill -s KILL -- "-$0"', str(group)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)


def _kill_all(process: asyncio.subprocess.Process) -> None:
    """The agent's process group, and the children that have left it."""
    with contextlib.suppress(psutil.Error):
        alive = process.returncode is None  # or else its pid may be somebody else's by now
        for child in psutil.Process(process.pid).children(recursive=True) if alive else ():
            with contextlib.suppress(psutil.Error):
                child.kill()
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
