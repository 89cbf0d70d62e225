"""Every agent that --agent can name, and what it can do. An entry here is all that registers one."""

from typing import NamedTuple


class AgentKind(NamedTuple):
    title: str
    factory: str  # MODULE:NAME under agents/, imported when chosen; it takes the Settings and gives an Agent
    language_model: bool = False  # it spends money, its code needs a sandbox, and the tuner covers for it
    subscription: bool = False  # it may be on one, so only it can tell when the cap is reached
    repairs: bool = True  # it can make use of a traceback
    reads_messages: bool = True
    one_at_a_time: bool = False  # it must see each idea before it thinks of the next
    needs_command: bool = False  # --agent-command starts it
    # The screen offers it where one of these is on the PATH, or this variable is set.
    programs: tuple[str, ...] = ()
    key_variable: str = ""


def _coding_agent(title: str, preset: str, *programs: str) -> AgentKind:
    return AgentKind(
        title, f"acp.presets:{preset}", language_model=True, subscription=True, programs=programs
    )


DEFAULT_AGENT = "tuner"
AGENTS = {
    "tuner": AgentKind(
        "The tuner", "tuner.agent:Tuner", repairs=False, reads_messages=False, one_at_a_time=True
    ),
    "openai": AgentKind(
        "OpenAI", "openai.agent:OpenAIAgent", language_model=True, key_variable="OPENAI_API_KEY"
    ),
    "claude": _coding_agent("Claude Code", "claude", "claude-agent-acp", "claude"),
    "codex": _coding_agent("Codex", "codex", "codex-acp", "codex"),
    "gemini": _coding_agent("Gemini CLI", "gemini", "gemini"),
    "opencode": _coding_agent("OpenCode", "opencode", "opencode"),
    "acp": _coding_agent("Your ACP agent", "from_command")._replace(needs_command=True),
    "command": AgentKind("Your command", "command:CommandAgent", needs_command=True),
}
