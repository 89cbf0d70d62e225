"""How each coding agent is started, with its shell off and every file tool made to ask first."""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...campaign.settings import Settings
from ...errors import UsageError, UserError

Json = dict[str, Any]


@dataclass(frozen=True)
class Preset:
    name: str
    command: list[str]
    login: str  # how to log in, as the start of a sentence
    package: str = ""
    node: int = 0  # the oldest Node that it runs on
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    meta: Json = field(default_factory=dict)  # for session/new
    mode: str = ""  # the session's mode, which the user's own settings could otherwise loosen
    model: str = ""  # to choose over the protocol, where it is not a launch setting
    subscription: bool = False  # for an agent that does not say so itself
    usage: Literal["whole", "without thoughts", "last request"] = "whole"  # what its token counts cover
    names_paths: bool = True  # in each request to read or edit; the protocol does not require it
    titles_itself: bool = False  # unless it is given a title, in a second conversation with looser settings

    def check_installed(self) -> None:
        program = shutil.which(self.command[0])
        if program is None:
            fix = (
                f"Install it with `npm install -g {self.package}`"
                if self.package
                else "Check --agent-command"
            )
            needs = f", which needs Node {self.node} or newer" if _node_version() < self.node else ""
            raise UserError(f"{self.name} cannot start: {self.command[0]} was not found. {fix}{needs}.")
        if self.node and _runs_on_node(program) and (version := _node_version()) < self.node:
            found = f"this is Node {version}" if version else "none was found"
            raise UserError(
                f"{self.name} needs Node {self.node} or newer, and {found}. Install one, for example with "
                f"`nvm install {self.node}`, then `npm install -g {self.package}`."
            )


def preset_for(settings: Settings) -> Preset:
    known = {"claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode}
    if settings.agent in known:
        return known[settings.agent](settings.model)
    try:
        command = shlex.split(settings.agent_command or "")
    except ValueError as error:
        raise UsageError(f"--agent-command cannot be read: {str(error).lower()}.") from None
    login = "Log in with its own command"
    return Preset("The agent", command, login, model=settings.model or "", names_paths=False)


def _claude(model: str | None) -> Preset:
    tools = ["Read", "Edit", "Write", "Glob", "Grep"]
    options = {
        "tools": tools,
        "settingSources": ["user"],  # which may hold the login; `ask` below outranks its `allow` rules
        "settings": {"permissions": {"ask": tools}, "disableAllHooks": True},
        "strictMcpConfig": True,
        "persistSession": False,
    }
    return Preset(
        "Claude Code",
        ["claude-agent-acp"],
        "Run `claude-agent-acp --cli auth login` or set ANTHROPIC_API_KEY",
        "@agentclientprotocol/claude-agent-acp",
        node=22,
        environment={"CLAUDE_CODE_MAX_RETRIES": "3"} | ({"ANTHROPIC_MODEL": model} if model else {}),
        meta={"claudeCode": {"options": options}},
        mode="default",
    )


_CODEX_FEATURES = (
    "shell_tool", "unified_exec", "shell_snapshot", "hooks", "apps", "plugins", "multi_agent", "goals",
    "view_image", "image_generation", "browser_use", "computer_use", "sleep_tool", "tool_suggest",
    "unbounded_connection_retries",
)  # fmt: skip


def _codex(model: str | None) -> Preset:
    config = {
        "features": dict.fromkeys(_CODEX_FEATURES, False),
        "web_search": "disabled",
        "sandbox_mode": "read-only",
        "agents": {"enabled": False},
        "notify": [],
        "mcp_servers": {name: {"enabled": False} for name in _codex_mcp_servers()},
    }
    return Preset(
        "Codex",
        ["codex-acp"],
        "Run `npx @openai/codex login` (over SSH, add --device-auth)",
        "@agentclientprotocol/codex-acp",
        node=22,
        environment={
            "CODEX_CONFIG": _merged("CODEX_CONFIG", config | ({"model": model} if model else {})),
            "INITIAL_AGENT_MODE": "read-only",  # so that it asks before each edit
            "CODEX_ACP_PROMPT_SUGGESTIONS": "false",
        },
        titles_itself=True,
    )


def _codex_mcp_servers() -> list[str]:
    """They can be turned off only by name."""
    path = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    try:
        return list(tomllib.loads(path.read_text(encoding="utf-8-sig")).get("mcp_servers", ()))
    except (OSError, ValueError):
        return []  # Codex reports a broken file itself


def _gemini(model: str | None) -> Preset:
    # As both kinds: the admin's outranks the user's own rules, but is ignored where a real admin has one.
    policy = str(Path(__file__).with_name("gemini.toml"))
    confined = ["--admin-policy", policy, "--policy", policy, "--approval-mode", "default"]
    alone = ["--extensions", "none", "--allowed-mcp-server-names", "none"]
    return Preset(
        "Gemini CLI",
        ["gemini", "--acp", *confined, *alone, *(["--model", model] if model else [])],
        "Run `gemini` and sign in, or set GEMINI_API_KEY",
        "@google/gemini-cli",
        node=20,
        environment={"NO_BROWSER": "1", "GEMINI_CLI_NO_RELAUNCH": "true"},
        subscription=_gemini_uses_a_google_account(),
        usage="without thoughts",
    )


def _gemini_uses_a_google_account() -> bool:
    settings = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini", "settings.json")
    text = settings.read_text(errors="replace") if settings.is_file() else ""
    return re.search(r'"selectedType"\s*:\s*"oauth-personal"', text) is not None  # JSON, but with comments


def _opencode(model: str | None) -> Preset:
    # In an agent of our own, since an agent's rules outrank the user's general ones. The last match wins.
    permission = {"*": "deny", "read": "allow", "glob": "allow", "grep": "allow", "edit": "ask"}
    config = {
        "agent": {"autoresearch": {"mode": "primary", "permission": permission}},
        "default_agent": "autoresearch",
        "share": "disabled",
        "autoupdate": False,
        "formatter": False,
        "lsp": False,
    }
    return Preset(
        "OpenCode",
        ["opencode", "acp"],
        "Run `opencode auth login`",
        "opencode-ai",
        environment={
            "OPENCODE_CONFIG_CONTENT": _merged("OPENCODE_CONFIG_CONTENT", config),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_SERVER_PASSWORD": secrets.token_hex(16),  # it also listens on a local port
        },
        model=model or "",
        usage="last request",
    )


def _merged(variable: str, ours: Json) -> str:
    """Our settings, over those that the user has in the same variable."""
    try:
        return json.dumps(json.loads(os.environ.get(variable) or "{}") | ours)
    except (ValueError, TypeError):
        raise UserError(f"{variable} must hold a JSON object.") from None


def _runs_on_node(program: str) -> bool:
    """False for a standalone build."""
    with Path(program).open("rb") as file:
        return re.match(rb"#!\S*/env (-S )?node", file.read(100)) is not None


def _node_version() -> int:
    try:
        output = subprocess.run(["node", "--version"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return int(found[1]) if (found := re.match(r"v(\d+)", output)) else 0
