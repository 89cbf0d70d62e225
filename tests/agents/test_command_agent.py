import contextlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from autoresearch_tui.agents import command
from autoresearch_tui.agents.base import NoProposal
from autoresearch_tui.errors import Cancelled, UsageError
from tests.agents.campaign import CampaignFixture
from tests.support import SCRIPT, wait_for

EDIT = "sed 's/A = 1.0/A = 0.5/' train.py >new && mv new train.py"


def agent(workspace, line):
    return CampaignFixture(workspace, agent="command", agent_command=line)


def is_gone(pid_file):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    return True


def test_the_last_line_of_stdout_describes_the_edit(workspace, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("SOME_API_KEY", "hunter2hunter2")
    looks = 'grep Lower; echo "gpu=[$CUDA_VISIBLE_DEVICES] $SOME_API_KEY"; ls -A'
    campaign = agent(workspace, f"{looks}; {EDIT}; printf '\\033[1mHalve A'; echo warning >&2")
    proposal = campaign.propose()
    assert (proposal.files["train.py"], proposal.description) == (
        SCRIPT.replace("A = 1.0", "A = 0.5"),
        "Halve A",
    )
    said = "".join(campaign.entries("text"))
    assert "warning" in said
    assert "Lower the score.\ngpu=[] [key]\nprogram.md\ntrain.py\n" in said.replace("warning\n", "")
    assert workspace.git("status", "--short", "--untracked-files=no") == ""


def test_a_silent_edit_is_described_by_its_constants(workspace):
    assert agent(workspace, EDIT).propose().description == "A 1.0 → 0.5"


def test_a_refused_edit_is_told_why_and_starts_clean(workspace):
    campaign = agent(workspace, f"if grep -q 'does not parse'; then {EDIT}; else echo 'def (' >>train.py; fi")
    assert campaign.propose().files["train.py"] == SCRIPT.replace("A = 1.0", "A = 0.5")
    assert ["does not parse" in note for note in campaign.entries("note")] == [True]


@pytest.mark.parametrize(
    ("line", "fault", "calls"),
    [
        ("true", "made no edit", 1),
        (f"{EDIT}; echo no key >&2; exit 3", "status 3: no key", 1),
        ("no-such-program", "status 127.*not found", 1),
        ("echo '# note' >>train.py", "3 edits refused.*only comments", 3),
        (f"{EDIT}; touch helper.py", "3 edits refused.*helper.py", 3),
    ],
)
def test_faults_are_bounded(workspace, tmp_path, line, fault, calls):
    with pytest.raises(NoProposal, match=fault):
        agent(workspace, f"echo >>{tmp_path}/calls; {line}").propose()
    assert (tmp_path / "calls").read_text() == "\n" * calls


@pytest.mark.parametrize("line", ["yes", "yes >&2"])
def test_output_is_bounded(workspace, monkeypatch, line):
    monkeypatch.setattr(command, "OUTPUT_LIMIT", 10_000)
    with pytest.raises(NoProposal, match="printed more than"):
        agent(workspace, line).propose()


def test_time_is_bounded(workspace, monkeypatch):
    monkeypatch.setattr(command, "TASK_MINUTES", 0.001)
    with pytest.raises(NoProposal, match="still running"):
        agent(workspace, "sleep 600").propose()


def test_output_streams_and_cancelling_leaves_no_process(workspace, tmp_path):
    campaign = agent(workspace, f"sleep 600 & echo $! >{tmp_path}/pid; echo Thinking; wait")
    with ThreadPoolExecutor() as pool:
        proposing = pool.submit(campaign.propose)
        try:
            wait_for(lambda: "Thinking" in "".join(campaign.entries("text")))
        finally:
            campaign.cancel.set()
        assert isinstance(proposing.exception(), Cancelled)
    assert is_gone(tmp_path / "pid")


def test_a_background_process_neither_blocks_the_proposal_nor_outlives_it(workspace, tmp_path):
    agent(workspace, f"sleep 600 & echo $! >{tmp_path}/pid; {EDIT}").propose()
    assert is_gone(tmp_path / "pid")


def test_no_process_outlives_a_killed_supervisor(workspace, tmp_path):
    line = f"sleep 600 & echo $! >{tmp_path}/draft; mv {tmp_path}/draft {tmp_path}/pid; wait"
    supervisor = workspace.start(
        *workspace.options(), "--agent", "command", "--agent-command", line, "--allow-unsandboxed"
    )
    wait_for((tmp_path / "pid").exists)
    assert not is_gone(tmp_path / "pid")
    supervisor.kill()
    wait_for(lambda: is_gone(tmp_path / "pid"))


def test_it_needs_a_command(workspace):
    with pytest.raises(UsageError, match="--agent-command"):
        agent(workspace, " ").agent.check()
