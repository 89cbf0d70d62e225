"""The Agent Client Protocol client, against a scripted agent in a real process."""

import json
import os
import shlex
import threading
import time
import tomllib
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from autoresearch_tui.agents.acp import agent
from autoresearch_tui.agents.base import Broken, CapReached, NoProposal, Unavailable, make_agent
from autoresearch_tui.agents.toolbox import TOOLS
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.errors import Cancelled, UserError
from tests.agents.campaign import CampaignFixture
from tests.support import PYTHON, SCRIPT, wait_for

EDITED = SCRIPT.replace("A = 1.0", "A = 0.5")
WRITE = ["write", "train.py", EDITED]
IDEA = [WRITE, ["say", "Done.\n\n**Description:** Halve A\nHypothesis: It is large.\nNotebook: One\nTwo"]]
USAGE = {"totalTokens": 10_500, "inputTokens": 6_000, "cachedReadTokens": 4_000, "outputTokens": 500}
RESET = datetime(2040, 1, 1, tzinfo=UTC)
FULL = {"meters": [{"status": "exceeded", "resetsAt": RESET.isoformat()}]}
OVERAGE = {"status": "rejected", "isUsingOverage": True, "resetsAt": int(RESET.timestamp())}


@pytest.fixture
def command(tmp_path):
    def command(*turns, **plan):
        (tmp_path / "plan").write_text(json.dumps({"turns": turns, **plan}))
        files = Path(__file__).with_name("scripted_acp.py"), tmp_path / "plan", tmp_path / "log"
        return f"{PYTHON} {shlex.join(map(str, files))}"

    return command


@pytest.fixture
def scripted(workspace, command):
    def scripted(*turns, max_cost=25.0, **plan):
        return CampaignFixture(
            workspace, agent="acp", agent_command=command(*turns, **plan), max_cost=max_cost
        )

    return scripted


@pytest.fixture
def installed(command, tmp_path, monkeypatch):
    """Puts the scripted agent in the place of Claude's and Codex's adapters."""

    def installed(*turns, **plan):
        for name in ("claude-agent-acp", "codex-acp"):
            (tmp_path / name).write_text(f"#!/bin/sh\nexec {command(*turns, **plan)}\n")
            (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    return installed


@pytest.fixture
def logged(tmp_path):
    def logged(name):
        lines = (tmp_path / "log").read_text().split("\n")[:-1] if (tmp_path / "log").exists() else []
        return [entry[name] for entry in map(json.loads, lines) if name in entry]

    return logged


def once(condition, action):
    threading.Thread(target=lambda: (wait_for(condition), action()), daemon=True).start()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_an_idea_is_made_in_a_copy_with_the_gpu_hidden(scripted, logged, workspace):
    (workspace.path / ".env").write_text("untracked")
    campaign = scripted([["cost", 0.25], *IDEA], usage=USAGE)
    proposal = campaign.propose()
    assert (proposal.files["train.py"], proposal.description, proposal.hypothesis) == (
        EDITED,
        "Halve A",
        "It is large.",
    )
    assert (logged("gpu"), logged("files")) == ([""], [["program.md", "train.py"]])
    assert "Lower the score." in logged("prompt")[0]
    assert campaign.entries("tool") == ["edit train.py"]
    assert campaign.state.notebook == "One\nTwo"
    assert (campaign.state.usage.dollars, campaign.state.usage.input_tokens) == (0.25, 10_000)
    assert (workspace.path / "train.py").read_text() == SCRIPT
    assert is_gone(logged("pid")[0])


def test_only_reading_the_copy_and_editing_the_script_are_granted(scripted, logged, workspace):
    granted = [("read", "program.md"), ("search", ""), ("edit", "train.py"), ("edit", "")]
    outside = str(workspace.path / "train.py")
    denied = [("read", outside), ("read", "../x"), ("search", "~"), ("edit", outside), ("edit", "program.md")]
    denied += [("execute", ""), ("fetch", ""), ("other", "train.py")]
    scripted([*(["ask", *request] for request in granted + denied), *IDEA]).propose()
    assert logged("permission") == ["allow_once"] * len(granted) + ["reject_once"] * len(denied)


def test_our_tools_are_granted_and_nothing_that_borrows_their_names(scripted, logged):
    granted = [("other", "mcp__autoresearch__reset"), ("other", "autoresearch: reset")]
    denied = [("execute", "autoresearch reset"), ("other", "autoresearch_stop"), ("other", "mcp__x__reset")]
    scripted([*(["ask", kind, "", title] for kind, title in granted + denied), *IDEA]).propose()
    assert logged("permission") == ["allow_once"] * len(granted) + ["reject_once"] * len(denied)


def test_geminis_policy_allows_each_of_our_tools_and_no_other():
    rules = tomllib.loads(Path(agent.__file__).with_name("gemini.toml").read_text())["rule"]
    allowed = [name for rule in rules if rule["decision"] == "allow" for name in rule["toolName"]]
    assert allowed == [f"mcp_autoresearch_{name}" for name in TOOLS]


def test_the_tools_work_on_the_file_that_the_agent_edits(scripted, logged, monkeypatch):
    def dry_run(script):
        monkeypatch.setattr(agent, "SILENCE_SECONDS", 0.3)
        time.sleep(0.6)
        monkeypatch.setattr(agent, "SILENCE_SECONDS", 600)
        return f"Ran {script == EDITED}."

    queue = ["use", "queue", {"description": "Halve A", "hypothesis": ""}]
    reuse = [["use", "apply_experiment", {"id": 1}], ["say", "Description: #1 again"]]
    campaign, queued = scripted([WRITE, ["use", "dry_run", {}], queue, queue, *reuse]), []
    campaign.add_failure("Double B", doubled := SCRIPT.replace("B = 1.0", "B = 2.0"))
    last = campaign.propose(dry_run=dry_run, dry_runs=1, queue=queued.append, may_queue=1)
    assert [idea.files["train.py"] for idea in (*queued, last)] == [EDITED, doubled]
    assert logged("tools/call")[0]["content"][0]["text"] == "Ran True."
    assert [answer["isError"] for answer in logged("tools/call")] == [False, False, True, False]
    assert all(tool["inputSchema"]["type"] == "object" for tool in logged("tools/list")[0]["tools"])
    assert campaign.entries("tool")[:3] == ["edit train.py", "dry run", "queue: Halve A"]


def test_a_dry_run_that_is_cancelled_ends_the_task(scripted, logged):
    def dry_run(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        scripted([["use", "dry_run", {}], ["wait for cancel"]]).propose(dry_run=dry_run, dry_runs=1)
    assert is_gone(logged("pid")[0])


def test_an_idea_like_a_failure_is_confirmed_once_and_keeps_its_description(scripted, logged):
    campaign = scripted(IDEA, [["say", "Yes, mine differs."]])
    campaign.add_failure("Halve A", SCRIPT.replace("A = 1.0", "A = 0.49"))
    assert campaign.propose().description == "Halve A"
    assert "#1 Halve A" in logged("prompt")[1]


def test_an_agent_known_to_name_its_paths_must_do_so(scripted, logged):
    campaign = scripted([["ask", "edit", ""], ["ask", "read", ""], ["ask", "search", ""], *IDEA])
    campaign.agent._program = replace(campaign.agent._program, names_paths=True)
    campaign.propose()
    assert logged("permission") == ["reject_once", "reject_once", "allow_once"]


def test_a_call_whose_end_is_never_told_still_shows(scripted):
    campaign = scripted([["ask", "read", "program.md"], *IDEA])
    assert campaign.propose().description == "Halve A"
    assert sorted(campaign.entries("tool")) == ["edit train.py", "read program.md"]


def test_an_edit_made_without_asking_is_refused_with_the_reason(scripted, logged):
    campaign = scripted([WRITE, ["write", "helper.py", ""]], [["say", "Just the script, then."]])
    assert campaign.propose().description == "Just the script, then."
    assert "also touched helper.py" in logged("prompt")[1]


def test_an_agent_that_only_chats_gets_three_tries_or_one_at_a_repair(scripted, logged):
    campaign = scripted([["say", "Shall I go on?"]])
    with pytest.raises(NoProposal, match="no usable edit"):
        campaign.propose()
    assert len(logged("prompt")) == 3
    assert campaign.state.usage.unpriced_tokens  # it reported nothing, which is not free
    campaign.add_crash()
    with pytest.raises(NoProposal, match="no repair"):
        campaign.propose(repair=1)
    assert "no such thing as D" in logged("prompt")[3]


def test_an_agent_that_hangs_is_ended(scripted, logged, monkeypatch):
    monkeypatch.setattr(agent, "SILENCE_SECONDS", 0.2)
    with pytest.raises(Unavailable, match="silent"):
        scripted([["wait for cancel"]]).propose()
    assert is_gone(logged("pid")[0])


def test_cancelling_leaves_no_process(scripted, logged):
    campaign = scripted([["spawn"], ["wait for cancel"]])
    once(lambda: logged("child"), campaign.cancel.set)
    with pytest.raises(Cancelled):
        campaign.propose()
    wait_for(lambda: all(map(is_gone, logged("pid") + logged("child"))))


@pytest.mark.slow
def test_a_killed_supervisor_takes_the_agent_with_it(command, logged, workspace):
    busy = command([["wait for file", "never"]], login="account")
    agent_options = ["--agent", "acp", "--agent-command", busy, "--allow-unsandboxed"]
    supervisor = workspace.start(*workspace.options(), *agent_options)
    wait_for(lambda: logged("prompt"))
    supervisor.kill()
    wait_for(lambda: all(map(is_gone, logged("pid"))))


def test_a_message_interrupts_the_turn_at_its_next_step(scripted, logged, tmp_path):
    campaign = scripted([["wait for file", str(tmp_path / "said")], WRITE, ["wait for cancel"]], IDEA)
    once(lambda: logged("prompt"), lambda: (campaign.say("Mind B."), (tmp_path / "said").touch()))
    assert campaign.propose().description == "Halve A"
    assert ["Mind B." in prompt for prompt in logged("prompt")] == [False, True]
    assert "Lower the score." in logged("prompt")[1]
    assert campaign.state.messages[0].read


def test_a_withdrawal_is_told_to_the_session_that_heard_the_message(scripted, logged, tmp_path):
    campaign = scripted([["wait for file", str(tmp_path / "said")], WRITE, ["wait for cancel"]], IDEA)
    campaign.say("Mind B.")
    campaign.say("Mind C.")
    once(
        lambda: logged("prompt"),
        lambda: (campaign.record(e.Withdrawn(message=1)), (tmp_path / "said").touch()),
    )
    campaign.propose()
    assert "stop following it: Mind B." in logged("prompt")[1]
    assert "- Mind C." in logged("prompt")[1]
    assert campaign.entries("user") == ["Mind B.", "Mind C."]


def test_the_cap_ends_a_turn_midway(scripted, logged):
    campaign = scripted([["cost", 2.0], WRITE, ["wait for cancel"]], max_cost=1.0)
    for _ in range(2):
        with pytest.raises(CapReached):
            campaign.propose()
    assert (len(logged("prompt")), campaign.state.usage.dollars) == (1, 2.0)


def test_a_subscription_has_no_cap(scripted):
    other_models = ["quota", {"poolId": "seven_day_opus", **FULL}, {"poolId": "extra_usage", **FULL}]
    campaign = scripted([other_models, ["cost", 2.0], *IDEA], max_cost=0.0, login="account", usage=USAGE)
    assert campaign.propose().files["train.py"] == EDITED
    assert (campaign.state.usage.dollars, campaign.state.usage.subscription_tokens) == (0, 10_500)


@pytest.mark.parametrize("notice", [["rate limit", OVERAGE], ["quota", {"poolId": "codex", **FULL}]])
def test_a_subscriptions_extra_usage_is_capped_until_the_plan_resets(scripted, logged, monkeypatch, notice):
    monkeypatch.setattr(agent, "SILENCE_SECONDS", 15)  # an agent that is not interrupted waits for ever
    campaign = scripted([notice, ["cost", 2.0], WRITE, ["wait for cancel"]], max_cost=1.0, login="account")
    for _ in range(2):
        with pytest.raises(CapReached) as caught:
            campaign.propose()
        assert 0 <= caught.value.until - RESET.timestamp() <= 60
    usage = campaign.state.usage
    assert (len(logged("prompt")), usage.dollars, usage.subscription_tokens) == (1, 2.0, 0)


def test_a_plans_limit_that_is_worded_as_a_spend_limit_lasts_until_it_resets(scripted):
    error = {"code": -32603, "message": "You've hit your org's monthly spend limit"}
    with pytest.raises(Unavailable, match="usage limit") as caught:
        scripted([["quota", {"poolId": "plan", **FULL}], ["error", error]], login="account").propose()
    assert 0 <= caught.value.until - RESET.timestamp() <= 60


def test_claude_is_given_a_title_and_reads_the_script_itself(installed, workspace, logged):
    installed(IDEA)
    CampaignFixture(workspace, agent="claude").propose()
    assert "session/set_title" in logged("request")
    assert "A = 1.0" not in logged("prompt")[0]


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_check_finds_a_mistyped_model(installed, name):
    option = {"id": "model", "category": "model", "options": [{"value": "opus"}]}
    installed(
        IDEA,
        opening={"result": {"sessionId": "s", "configOptions": [option]}},
        choosing={"error": {"code": -32602, "message": "Invalid params"}},
    )
    with pytest.raises(UserError, match=r"cannot use --model opsu.*Did you mean opus"):
        make_agent(Settings(agent=name, model="opsu")).check()


@pytest.mark.parametrize(
    "error",
    [
        {"code": -32003, "message": "Quota exceeded", "data": {"resetsAt": "2040-01-01T00:00:00.000Z"}},
        {"code": -32603, "message": "You have hit your limit", "data": {"resetsAt": 2208988800}},
        {"code": -32603, "message": "Internal error: Claude AI usage limit reached|2208988800"},
    ],
)
def test_a_usage_limit_lasts_until_it_resets(scripted, error):
    with pytest.raises(Unavailable, match="usage limit") as caught:
        scripted([["error", error]]).propose()
    assert 0 <= caught.value.until - RESET.timestamp() <= 60


@pytest.mark.parametrize(
    ("step", "fault", "words"),
    [
        (["error", {"code": 429, "message": "Rate limit for the-secret-key"}], Unavailable, "unavailable"),
        (["error", {"code": -32603, "message": "Credit balance is too low"}], Broken, "no credit"),
        (["error", {"code": -32003, "message": "Quota exceeded. Check your plan."}], Broken, "no credit"),
        (
            ["error", {"code": 1, "message": "Spend limit · your limit resets 4pm"}],
            Unavailable,
            "usage limit",
        ),
        (
            ["exit", "SyntaxError: no zstd\n  at a\n  at b\n  at c"],
            NoProposal,
            "exited: SyntaxError: no zstd",
        ),
        (["error", {"code": 400, "message": "API key not valid: the-secret-key"}], Broken, "not logged in"),
        (["error", {"code": -32603, "message": "Prompt is too long"}], NoProposal, "too long"),
        (["fail like codex", "exceeded retry limit, last status: 429"], Unavailable, "429"),
        (["exit", "Fell over the-secret-key"], NoProposal, "exited: Fell over"),
    ],
)
def test_faults_are_told_apart_and_hide_the_key(scripted, monkeypatch, step, fault, words):
    monkeypatch.setenv("SOME_API_KEY", "the-secret-key")
    campaign = scripted([["say", "I have the-sec"], ["say", "ret-key."], step])
    with pytest.raises(fault, match=words) as caught:
        campaign.propose()
    assert "the-secret-key" not in str(caught.value) + "".join(campaign.entries("text"))


def test_check_finds_an_agent_that_is_logged_out(scripted, logged):
    campaign = scripted(IDEA, opening={"error": {"code": -32000, "message": "Authentication required"}})
    with pytest.raises(UserError, match="not logged in"):
        campaign.agent.check()
    assert not logged("prompt")


@pytest.mark.parametrize(
    "refusal", [["error", {"code": 400, "message": "API key not valid"}], ["fail like codex", "status 401"]]
)
def test_check_finds_a_wrong_key_with_one_request_and_spares_a_subscription(command, logged, refusal):
    with pytest.raises(UserError, match="its key is refused"):
        make_agent(Settings(agent="acp", agent_command=command([refusal]))).check()
    make_agent(Settings(agent="acp", agent_command=command([refusal], login="account"))).check()
    assert len(logged("prompt")) == 1


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_check_says_how_to_install_a_missing_agent(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(UserError, match=f"npm install -g .*{name}"):
        make_agent(Settings(agent=name)).check()


def test_an_old_node_is_named_only_if_the_agent_exits(installed, tmp_path):
    installed(IDEA)
    (tmp_path / "node").write_text("#!/bin/sh\necho v20.1.0\n")
    (tmp_path / "node").chmod(0o755)
    make_agent(Settings(agent="claude")).check()
    (tmp_path / "codex-acp").write_text("#!/bin/sh\nread -r request\nexit 1\n")
    with pytest.raises(UserError, match=r"needs Node 22 or newer, and this is Node 20.*nvm install 22"):
        make_agent(Settings(agent="codex")).check()
