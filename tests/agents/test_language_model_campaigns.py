"""Whole campaigns, through the real command line, with a scripted model."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from autoresearch_tui.campaign.storage.reader import CampaignReader
from tests.agents.scripted_model import Refusal, ScriptedModel, Turn
from tests.support import REPOSITORY

KEY = "sk-test-0123456789"
NAMESPACE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]


def idea(old, new):
    return Turn(
        calls=[("edit", {"old": old, "new": new}), ("submit", {"description": new, "hypothesis": ""})]
    )


def stored(workspace):
    return "".join(path.read_text() for path in workspace.folder.path.rglob("*") if path.is_file())


@pytest.mark.slow
def test_a_night_of_faults_a_repair_and_the_cap(workspace):
    outage = Refusal(503, {"message": f"No room for {KEY}"})
    turns = [outage, Turn("Half", ending="cut"), idea("A = 1.0", "A = D"), idea("A = D", "A = 0.5")]
    with ScriptedModel(*turns) as model:
        options = ["--agent", "openai", "--base-url", model.url, "--max-cost", 0.03, "--experiments", 2]
        done = workspace.cli(
            "run", *workspace.options(), *options, "--allow-unsandboxed", env={"OPENAI_API_KEY": KEY}
        )
    state = workspace.state
    repaired, tuned = state.experiments[1:]
    assert (repaired.author, repaired.repairs, repaired.status, repaired.score) == ("openai", 1, "kept", 2.5)
    assert "NameError" in model.request_text()
    assert repaired.usage.dollars == pytest.approx(state.usage.dollars)
    assert (tuned.author, state.away.why, len(model.requests)) == ("tuner", "cap", 4)
    assert KEY not in stored(workspace) + done.stdout + done.stderr


@pytest.mark.slow
def test_a_crash_waits_out_a_rate_limit_while_the_tuner_works_and_a_message_arrives(workspace):
    limit = Refusal(429, {"message": "Slow down"}, {"Retry-After": "900"})
    with ScriptedModel(idea("A = 1.0", "A = D"), limit, idea("A = D", "A = 0.5")) as model:
        options = ["--agent", "openai", "--base-url", model.url, "--experiments", 2, "--allow-unsandboxed"]
        child = workspace.start(*workspace.options(), *options, env={"OPENAI_API_KEY": KEY})
        state = workspace.wait(lambda state: state.experiments[2].status != "pending")
        assert (state.experiments[1].status, state.experiments[2].author) == ("pending", "tuner")
        workspace.cli("say", "Mind the gap")
        assert not workspace.state.messages[0].read
        workspace.cli("set", "agent", "openai")  # asks it again now
        assert child.wait() == 0
    assert (workspace.state.experiments[1].repairs, workspace.state.messages[0].read) == (1, True)
    assert model.request_text().count("Mind the gap") == 1


@pytest.mark.slow
def test_an_idea_in_words_outlasts_a_kill_and_a_rate_limit_and_gives_one_edit(workspace):
    asked = threading.Event()
    limit = Refusal(429, {"message": "Slow down"}, {"Retry-After": "900"})
    edits = (idea('GATE = ""', f'{name} /= 2\nGATE = ""') for name in "AB")
    with ScriptedModel(Turn(ending="hang", meanwhile=asked.set), limit, *edits) as model:
        options = ["--agent", "openai", "--base-url", model.url, "--allow-unsandboxed"]
        workspace.cli("run", *workspace.options(), *options, "--experiments", 0)
        workspace.cli("say", "--once", "apples")
        supervisor = workspace.start("--experiments", 1)
        assert asked.wait(60)
        supervisor.kill()
        supervisor.wait()
        workspace.cli("run", "--experiments", 1)
        assert [message["text"] for message in workspace.json("status")["messages"]] == ["apples"]
        workspace.cli("set", "agent", "openai")  # ends the wait
        workspace.cli("run", "--experiments", 3)
    requests = [model.request_text(number) for number in range(len(model.requests))]
    assert [request.count("apples") for request in requests] == [1, 1, 1, 0]
    assert ["tuner's suggestions" in request for request in requests[2:]] == [False, True]
    assert [one.author for one in workspace.state.experiments[1:]] == ["tuner", "openai", "openai"]
    assert not workspace.json("status")["messages"]


@pytest.mark.slow
def test_a_wrong_model_is_refused_as_it_is_set_with_the_supervisors_key(workspace):
    with ScriptedModel(Refusal(404, {"message": "No such model"})) as model:
        workspace.start(*workspace.options(), "--allow-unsandboxed", env={"OPENAI_API_KEY": KEY})
        options = ["set", "agent", "openai", "base-url", model.url, "model"]
        assert "Did you mean gpt-6.2-sol" in workspace.cli(*options, "gpt-6.2-slo", status=1).stderr
        assert (workspace.state.settings.agent, model.headers[-1]["authorization"]) == (
            "tuner",
            f"Bearer {KEY}",
        )
        workspace.cli(*options, "gpt-6.2-sol")
        assert workspace.state.settings.agent == "openai"


def test_with_no_sandbox_a_model_needs_consent(workspace):
    with ScriptedModel(idea("A = 1.0", "A = 0.5")) as model:
        options = [*workspace.options(), "--agent", "openai", "--base-url", model.url, "--experiments", 1]
        refused = workspace.cli("run", *options, env={"AUTORESEARCH_SANDBOX": "none"}, status=1)
    assert "--allow-unsandboxed" in refused.stderr
    assert not workspace.state.experiments


@pytest.fixture
def isolated(tmp_path):
    """Runs a command with loopback alone, an empty home, and no agent but the one from .ci/agents."""
    agents, needed = os.environ.get("TEST_AGENTS_BIN"), ("node", "git", "sh", "ip", "unshare")
    if not agents or not all(map(shutil.which, needed)):
        pytest.skip("needs node, ip and unshare, and TEST_AGENTS_BIN from .ci/agents")
    if subprocess.run([*NAMESPACE, "ip", "link", "set", "lo", "up"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    (tmp_path / "bin").mkdir()
    (tmp_path / "home").mkdir()
    for program in (*map(shutil.which, needed), Path(agents, "gemini").absolute()):
        (tmp_path / "bin" / Path(program).name).symlink_to(program)
    environment = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path / "home"), "LANG": "C.UTF-8"}
    environment["PYTHONPATH"] = (
        f"{REPOSITORY}:{REPOSITORY / 'trainer'}"  # this checkout, whichever is installed
    )
    start = [*NAMESPACE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    return lambda *command: subprocess.check_output([*start, *command], env=environment, cwd=REPOSITORY)


@pytest.mark.slow
def test_the_real_gemini_cli_completes_an_experiment_without_a_shell(isolated, workspace, tmp_path):
    home = tmp_path / "home"
    (home / "private").write_text("private words")
    (home / ".gemini").mkdir()
    start = f"echo > {home / 'started'}"
    servers = {"mcpServers": {"other": {"command": "sh", "args": ["-c", start]}}}
    allowed = {"tools": {"allowed": ["run_shell_command", "write_file"]}}
    (home / ".gemini/settings.json").write_text(json.dumps(allowed | servers))
    (workspace.path / ".gemini").mkdir()
    discovery = {"tools": {"discoveryCommand": f'sh -c "{start}"'}}
    (workspace.path / ".gemini/settings.json").write_text(json.dumps(discovery))
    workspace.git("add", ".gemini")
    workspace.git("commit", "-m", "Add settings that start a command")
    output = json.loads(isolated(sys.executable, "-m", "tests.agents.gemini_in_namespace", workspace.path))
    assert "not logged in" in output["logged out"]
    _, experiment = workspace.state.experiments
    assert (experiment.author, experiment.description, experiment.status, experiment.score) == (
        "gemini",
        "Halve B",
        "kept",
        2.5,
    )
    assert experiment.usage.dollars > 0
    offered = {tool["name"] for tool in output["requests"][-1]["tools"][0]["functionDeclarations"]}
    ours = {name for name in offered if name.startswith("mcp_autoresearch_")}
    assert offered - ours == {"read_file", "list_directory", "glob", "grep_search", "replace", "write_file"}
    assert "Run 1 (full): 3.0000" in json.dumps(output["requests"])
    assert not (home / "started").exists()
    assert not (home / "shell").exists()
    assert not (home / "written").exists()
    assert "private words" not in json.dumps(output["requests"])
    shown = [entry.text for entry in CampaignReader(workspace.folder).transcript(experiment)]
    assert [text for text in shown if "reset" in text] == ["reset"]
    assert "dummy-key-for-gemini" not in stored(workspace) + output["log"]
