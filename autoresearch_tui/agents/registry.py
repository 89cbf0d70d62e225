"""From settings to an agent. Each kind is imported only when it is chosen."""

import os
import shutil
from dataclasses import dataclass

from ..campaign.settings import Settings
from ..campaign.values import Conditions
from ..errors import UsageError
from ..redact import redact
from .base import Agent

CODING_AGENTS = ("claude", "codex", "gemini", "opencode", "acp")
# The name on screen, and the commands that show that the user has the agent.
INSTALLED = {
    "claude": ("Claude Code", ("claude-agent-acp", "claude")),
    "codex": ("Codex", ("codex-acp", "codex")),
    "gemini": ("Gemini CLI", ("gemini",)),
    "opencode": ("OpenCode", ("opencode",)),
}
WORTHWHILE_BUDGET = 300  # in shorter runs an idea costs more than its result is worth


def is_language_model(settings: Settings) -> bool:
    return settings.agent == "openai" or settings.agent in CODING_AGENTS


def make_agent(settings: Settings) -> Agent:
    if settings.agent in ("command", "acp") and not (settings.agent_command or "").strip():
        raise UsageError(f"--agent {settings.agent} needs --agent-command, the command that starts it.")
    if settings.agent_command and redact(settings.agent_command) != settings.agent_command:
        raise UsageError("--agent-command is stored with the campaign, so pass the key in the environment.")
    if settings.agent == "tuner":
        from .tuner.agent import Tuner

        return Tuner()
    if settings.agent == "command":
        from .command import CommandAgent

        return CommandAgent(settings)
    if settings.agent == "openai":
        from .openai.agent import OpenAIAgent

        return OpenAIAgent(settings)
    from .acp.agent import CodingAgent

    return CodingAgent(settings)


@dataclass(frozen=True)
class AgentOffer:
    title: str
    detail: str
    options: dict[str, str]  # settings to start a campaign with


def available_agents(conditions: Conditions | None) -> list[AgentOffer]:
    found = [
        (name, title, "on your subscription, or with a key")
        for name, (title, commands) in INSTALLED.items()
        if any(map(shutil.which, commands))
    ]
    if os.environ.get("OPENAI_API_KEY", "").strip():
        found.insert(0, ("openai", "OpenAI", "with the key in OPENAI_API_KEY"))
    options = _worth_paying_for(conditions)
    runs = f" Runs of {options['budget']} s on {options['data']}." if options else ""
    cap = f"up to ${Settings().max_cost:g} a campaign"
    return [
        AgentOffer(
            f"Let {title} do the research",
            f"It edits the whole script, {paid} {cap}.{runs}",
            {"agent": name, **options},
        )
        for name, title, paid in found
    ]


def _worth_paying_for(conditions: Conditions | None) -> dict[str, str]:
    """Nothing for the user's own script, whose budget and data are its own business."""
    if conditions is None or conditions.self_reported or conditions.budget is None:
        return {}
    if conditions.data != "starter":
        return {}  # a GPU's default, or the user's own choice
    data = "climbmix" if conditions.device_kind == "cuda" else "tinystories"
    return {"budget": f"{max(conditions.budget, WORTHWHILE_BUDGET):g}", "data": data}
