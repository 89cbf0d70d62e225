"""Serves a task's tools to a coding agent over the Model Context Protocol (MCP).

Stdio is the one transport that every agent must support, so the agent starts relay.py, which connects here.
"""

import asyncio
import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator
from typing import Any

from acp import RequestError
from acp.connection import Connection

from ..toolbox import Toolbox
from . import relay
from .launch import Json

NAME = "autoresearch"
COMMAND = [sys.executable, "-I", "-S", relay.__file__]
CALL_SECONDS = 3600  # how long an agent is told to wait for a tool, since a dry run can wait for the device
VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")  # tools are the same in all
_LONGEST_FOLDER = 60  # bytes; a socket's whole path has about 100
# No field names a call's tool. Claude, Codex and OpenCode title it so; Gemini begins its id so.
_TOOL_NAME = re.compile(rf"(?:mcp[_.]+)?{NAME}[_./: ]+(\w+?)(?:__\w+)?")


class ToolServer:
    def __init__(self, toolbox: Toolbox) -> None:
        self.toolbox, self.path = toolbox, ""
        self.failure: Exception | None = None  # that a tool raised, for the task to raise
        self._one_at_a_time = asyncio.Lock()
        self._connections: list[Connection] = []

    @property
    def entry(self) -> Json:
        """For `mcpServers` in session/new."""
        variables = [{"name": relay.VARIABLE, "value": self.path}]
        return {"name": NAME, "command": COMMAND[0], "args": COMMAND[1:], "env": variables}

    def serves(self, call: Json) -> bool:
        """Whether a tool call that the agent tells of is to one of ours."""
        names = (_TOOL_NAME.fullmatch(str(call.get(field))) for field in ("title", "toolCallId"))
        return any(name and name[1] in self.toolbox.tools for name in names)

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER else "/tmp"
        with tempfile.TemporaryDirectory(prefix="autoresearch-", dir=parent) as folder:  # closed to others
            self.path = f"{folder}/tools"
            server = await asyncio.start_unix_server(self._serve, self.path)
            try:
                yield
            finally:
                server.close()
                for connection in self._connections:
                    with contextlib.suppress(OSError):
                        await connection.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = Connection(self._answer, writer, reader)
        self._connections.append(connection)
        with contextlib.closing(writer), contextlib.suppress(OSError):
            await connection.main_loop()

    async def _answer(self, method: str, params: Any, is_notification: bool) -> Json:
        if is_notification or method == "ping":
            return {}
        if method == "initialize":
            asked = params.get("protocolVersion")
            return {
                "protocolVersion": asked if asked in VERSIONS else VERSIONS[-1],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": NAME, "version": "1"},
            }
        if method == "tools/list":
            return {
                "tools": [{"inputSchema": tool.pop("parameters"), **tool} for tool in self.toolbox.schemas()]
            }
        if method == "tools/call":
            return await self._call(str(params["name"]), json.dumps(params.get("arguments") or {}))
        raise RequestError.method_not_found(method)

    async def _call(self, name: str, arguments: str) -> Json:
        try:
            async with self._one_at_a_time:
                result = await self.toolbox.call(name, arguments)
        except Exception as error:
            self.failure = error
            raise RequestError.internal_error() from None
        return {"content": [{"type": "text", "text": result.answer}], "isError": result.failed}
