"""Every entry of the registry, so that a new agent is tested by being added to it."""

import json
import os
import shlex
from pathlib import Path

import pytest

from autoresearch_tui.agents.base import RateLimited, Unavailable, make_agent
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.registry import AGENTS
from tests.agents.campaign import CampaignFixture
from tests.agents.scripted_model import Refusal, ScriptedModel
from tests.support import PYTHON


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    """Making a coding agent reads its settings."""
    (tmp_path / "home").mkdir()
    for name in ("HOME", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))


@pytest.mark.parametrize("name", AGENTS)
def test_its_factory_makes_an_agent(name):
    agent = make_agent(Settings(agent=name, agent_command="true" if AGENTS[name].needs_command else None))
    assert callable(agent.check) and callable(agent.propose) and isinstance(agent.thinks_ahead, bool)


@pytest.fixture
def failing_providers(tmp_path, monkeypatch):
    """Puts scripted stand-ins in the place of OpenAI's server and of every coding agent's program."""

    def fail_with(status, message):
        server.turns = [Refusal(status, {"message": message}, {"Retry-After": "900"})]
        plan = {"turns": [[["error", {"code": status, "message": message}]]]}
        (tmp_path / "plan").write_text(json.dumps(plan))

    files = Path(__file__).with_name("scripted_acp.py"), tmp_path / "plan", tmp_path / "log"
    (folder := tmp_path / "bin").mkdir()
    for program in ("my-agent", *(program for kind in AGENTS.values() for program in kind.programs)):
        (folder / program).write_text(f"#!/bin/sh\nexec {PYTHON} {shlex.join(map(str, files))}\n")
        (folder / program).chmod(0o755)
    with ScriptedModel() as server:
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
        yield fail_with


@pytest.mark.parametrize(
    ("name", "status", "fault"),
    [
        *((name, 429, RateLimited) for name, kind in AGENTS.items() if kind.language_model),
        ("openai", 503, Unavailable),
        ("acp", 503, Unavailable),
    ],
)
def test_a_rate_limit_is_told_from_an_outage(workspace, failing_providers, name, status, fault):
    failing_providers(status, "Back soon")
    command = "my-agent" if AGENTS[name].needs_command else None
    with pytest.raises(fault, match="Back soon") as raised:
        CampaignFixture(workspace, agent=name, agent_command=command).propose()
    assert raised.type is fault


@pytest.mark.slow
def test_a_rate_limit_is_journalled_as_one(workspace, failing_providers):
    failing_providers(429, "Too many requests")
    supervisor = workspace.start(*workspace.options(), "--agent", "claude", "--allow-unsandboxed")
    away = workspace.wait(lambda state: state.away or supervisor.poll() is not None).away
    assert (away.why, away.rate_limited) == ("waiting", True), away.reason
