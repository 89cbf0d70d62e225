"""How each coding agent is started: its shell off, its file tools made to ask first, and ours allowed."""

import json
import os
import re
import secrets
import shlex
import tomllib
from pathlib import Path

from ...campaign.settings import Settings
from ...errors import UsageError, UserError
from ..toolbox import TOOLS
from . import relay, tool_server
from .agent import CodingAgent
from .launch import AgentProgram, Json


def from_command(settings: Settings) -> CodingAgent:
    try:
        command = shlex.split(settings.agent_command or "")
    except ValueError as error:
        raise UsageError(f"--agent-command cannot be read: {str(error).lower()}.") from None
    login = "Log in with its own command"
    return CodingAgent(
        AgentProgram("The agent", command, login, model=settings.model or "", names_paths=False)
    )


def claude(settings: Settings) -> CodingAgent:
    tools = ["Read", "Edit", "Write", "Glob", "Grep"]
    options = {
        "tools": tools,
        "allowedTools": [f"mcp__{tool_server.NAME}"],
        "settingSources": ["user"],  # which may hold the login; `ask` below outranks its `allow` rules
        "settings": {"permissions": {"ask": tools}, "disableAllHooks": True},
        "strictMcpConfig": True,
        "persistSession": False,
    }
    program = AgentProgram(
        "Claude Code",
        ["claude-agent-acp"],
        "Run `claude-agent-acp --cli auth login` or set ANTHROPIC_API_KEY",
        "@agentclientprotocol/claude-agent-acp",
        node=22,
        environment={"CLAUDE_CODE_MAX_RETRIES": "3"},
        meta={"claudeCode": {"options": options}},
        mode="default",
        model=settings.model or "",
        titles_itself=True,
        reads_before_editing=True,
    )
    return CodingAgent(program)


_CODEX_FEATURES = (
    "shell_tool", "unified_exec", "shell_snapshot", "hooks", "apps", "plugins", "multi_agent", "goals",
    "view_image", "image_generation", "browser_use", "computer_use", "sleep_tool", "tool_suggest",
    "unbounded_connection_retries",
)  # fmt: skip


def codex(settings: Settings) -> CodingAgent:
    model, theirs = settings.model or "", _codex_config()
    # Over the protocol it checks the name against its own list, which lacks another provider's models.
    unlisted = model and (theirs.get("model_provider") or os.environ.get("MODEL_PROVIDER"))
    off = {name: {"enabled": False} for name in theirs.get("mcp_servers", ())}  # only by name
    ours = {  # session/new has no place for the last two
        "command": tool_server.COMMAND[0],
        "args": tool_server.COMMAND[1:],
        "env_vars": [relay.VARIABLE],
        "default_tools_approval_mode": "approve",
        "tool_timeout_sec": tool_server.CALL_SECONDS,
    }
    config = {
        "features": dict.fromkeys(_CODEX_FEATURES, False),
        "web_search": "disabled",
        "sandbox_mode": "read-only",
        "agents": {"enabled": False},
        "notify": [],
        "mcp_servers": off | {tool_server.NAME: ours},
    }
    program = AgentProgram(
        "Codex",
        ["codex-acp"],
        "Run `npx @openai/codex login` (over SSH, add --device-auth; for a key, pipe it to --with-api-key)",
        "@agentclientprotocol/codex-acp",
        node=22,
        environment={
            "CODEX_CONFIG": _merged("CODEX_CONFIG", config | ({"model": model} if unlisted else {})),
            "INITIAL_AGENT_MODE": "read-only",  # so that it asks before each edit
            "CODEX_ACP_PROMPT_SUGGESTIONS": "false",
        },
        model="" if unlisted else model,
        names_our_server=True,
        titles_itself=True,
    )
    return CodingAgent(program)


def _codex_config() -> Json:
    path = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}  # Codex reports a broken file itself


def gemini(settings: Settings) -> CodingAgent:
    model = settings.model
    # As both kinds: the admin's outranks the user's own rules, but is ignored where a real admin has one.
    policy = str(Path(__file__).with_name("gemini.toml"))
    confined = ["--admin-policy", policy, "--policy", policy, "--approval-mode", "default"]
    alone = ["--extensions", "none", "--allowed-mcp-server-names", tool_server.NAME]
    program = AgentProgram(
        "Gemini CLI",
        ["gemini", "--acp", *confined, *alone, *(["--model", model] if model else [])],
        "Set GEMINI_API_KEY, or with a Code Assist licence run `gemini` and sign in",
        "@google/gemini-cli",
        node=20,
        # It starts an MCP server only in a folder that it trusts, whose settings it then obeys.
        environment={
            "NO_BROWSER": "1",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        },
        left_out=(".gemini", ".agents", ".env"),
        subscription=_gemini_uses_a_google_account(),
        counts_cover="without thoughts",
    )
    return CodingAgent(program)


def _gemini_uses_a_google_account() -> bool:
    settings = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini", "settings.json")
    text = settings.read_text(errors="replace") if settings.is_file() else ""
    return re.search(r'"selectedType"\s*:\s*"oauth-personal"', text) is not None  # JSON, but with comments


def opencode(settings: Settings) -> CodingAgent:
    model = settings.model
    # In an agent of our own, since an agent's rules outrank the user's general ones. The last match wins.
    permission = {"*": "deny", "read": "allow", "glob": "allow", "grep": "allow", "edit": "ask"}
    permission |= {f"{tool_server.NAME}_{name}": "allow" for name in TOOLS}
    config = {
        "agent": {"autoresearch": {"mode": "primary", "permission": permission}},
        "default_agent": "autoresearch",
        "share": "disabled",
        "autoupdate": False,
        "formatter": False,
        "lsp": False,
        "experimental": {"mcp_timeout": 1000 * tool_server.CALL_SECONDS},
    }
    program = AgentProgram(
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
        counts_cover="last request",
    )
    return CodingAgent(program)


def _merged(variable: str, ours: Json) -> str:
    """Our settings, over those that the user has in the same variable."""
    try:
        return json.dumps(json.loads(os.environ.get(variable) or "{}") | ours)
    except (ValueError, TypeError):
        raise UserError(f"{variable} must hold a JSON object.") from None
