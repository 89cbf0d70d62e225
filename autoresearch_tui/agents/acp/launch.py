"""What it takes to start one coding agent, and whether it is installed."""

import re
import shutil
import subprocess
from dataclasses import dataclass, field
from typing import Any, Literal

from ...errors import UserError

Json = dict[str, Any]


@dataclass(frozen=True)
class AgentProgram:
    name: str
    command: list[str]
    login: str  # how to log in, as the start of a sentence
    package: str = ""
    node: int = 0  # the oldest Node that it supports
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    meta: Json = field(default_factory=dict)  # for session/new
    mode: str = ""  # the session's mode, which the user's own settings could otherwise loosen
    model: str = ""  # to choose over the protocol, where it is not a launch setting
    subscription: bool = False  # for an agent that does not say so itself
    counts_cover: Literal["whole", "without thoughts", "last request"] = "whole"  # of the tokens it reports
    names_paths: bool = True  # in each request to read or edit; the protocol does not require it
    left_out: tuple[str, ...] = ()  # its settings in the workspace, which could loosen ours
    names_our_server: bool = False  # in its launch settings, so that session/new need not
    titles_itself: bool = False  # with a second, unconfined conversation, unless it is given a title
    reads_before_editing: bool = False  # whatever its prompt holds, so a script there would be paid twice

    def check_installed(self) -> None:
        if shutil.which(self.command[0]) is None:
            fix = (
                f"Install it with `npm install -g {self.package}`"
                if self.package
                else "Check --agent-command"
            )
            needs = f", which needs Node {self.node} or newer" if _node_version() < self.node else ""
            raise UserError(f"{self.name} cannot start: {self.command[0]} was not found. {fix}{needs}.")

    def node_advice(self) -> str:
        """For an agent that has exited. Some work on an older Node than they ask for."""
        if not self.node or (version := _node_version()) >= self.node:
            return ""
        found = f"this is Node {version}" if version else "none was found"
        return (
            f"{self.name} needs Node {self.node} or newer, and {found}. Install one, for example with "
            f"`nvm install {self.node}`, then `npm install -g {self.package}`."
        )


def _node_version() -> int:
    try:
        output = subprocess.run(["node", "--version"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return int(found[1]) if (found := re.match(r"v(\d+)", output)) else 0
