"""Each control, by subcommand, against a real supervisor or none."""

import pytest

from autoresearch_tui.campaign import commands as c
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.supervisor.client import CampaignClient
from tests.supervisor.agreement import assert_agreement, best_script, statuses
from tests.support import wait_for

A, B, WORSE = ("A = 1.0", "A = 0.5"), ("B = 1.0", "B = 0.5"), ("C = 1.0", "C = 2.0")


def gated(gate):
    return 'C = 1.0\nGATE = ""', f"C = 0.5\nGATE = {str(gate)!r}"


@pytest.fixture
def gate(workspace):
    (workspace.path / "gates").mkdir()
    return workspace.path / "gates/open"


def test_pause_lets_the_run_finish_and_survives_a_restart(workspace, gate):
    child = workspace.start(*workspace.options(gated(gate), A))
    workspace.wait(lambda state: 1 in state.in_flight)
    workspace.cli("pause")
    assert workspace.json("status")["state"] == "running"
    gate.touch()
    assert workspace.wait(lambda state: not state.in_flight).experiments[1].score == 2.5
    workspace.cli("stop")
    assert child.wait() == 0
    child = workspace.start()
    assert workspace.json("status")["state"] == "paused"
    assert len(workspace.state.experiments) == 2
    workspace.cli("resume")
    assert child.wait() == 0
    assert statuses(workspace.state) == ["kept"] * 3


def test_abort_reverts_and_stop_runs_again_under_the_same_id(workspace, gate):
    child = workspace.start(*workspace.options(gated(gate.with_name("never")), gated(gate)))
    workspace.wait(lambda state: 1 in state.in_flight)
    workspace.cli("abort")
    workspace.wait(lambda state: 2 in state.in_flight)
    workspace.cli("abort", 1, status=1)
    workspace.cli("stop")
    assert child.wait() == 0
    assert statuses(workspace.state) == ["kept", "reverted", "pending"]
    gate.touch()
    workspace.cli("run")
    assert statuses(workspace.state) == ["kept", "reverted", "kept"]
    assert workspace.state.experiments[1].by == "user"


def test_approval_is_for_the_experiment_that_was_seen(workspace):
    child = workspace.start(*workspace.options(A, B), "--ask", "always", "--ask-timeout", 0.3)
    workspace.wait(lambda state: state.experiments[1].question)
    workspace.cli("pause")
    assert workspace.json("status")["state"] == "waiting"
    workspace.cli("resume")
    workspace.cli("reject")
    workspace.wait(lambda state: state.experiments[2].question)
    assert not workspace.state.experiments[1].runs  # the time-out never lets unapproved code run
    for late in ("reject", "approve"):
        workspace.cli(late, 1, status=1)
    workspace.cli("approve", 2)
    assert child.wait() == 0  # the unanswered keep fell to the judge
    assert [(row.status, row.by) for row in workspace.state.experiments[1:]] == [
        ("reverted", "user"),
        ("kept", "judge"),
    ]


def test_set_changes_a_running_campaign(workspace):
    child = workspace.start(*workspace.options(A), "--ask", "always")
    workspace.wait(lambda state: state.waiting())
    assert "never" in workspace.cli("set", "ask", "sometimes", status=2).stderr
    workspace.cli("set", "budget", 3, status=1)
    workspace.cli("say", "leave", "B alone")
    workspace.cli("set", "--ask", "never")
    assert child.wait() == 0
    assert [message.text for message in workspace.state.messages] == ["leave B alone"]
    workspace.cli("say", "--withdraw", 1)
    assert workspace.state.messages[0].withdrawn
    assert "limit is 4,000" in workspace.cli("say", "x" * 5000, status=1).stderr


def test_revert_an_old_keep_undo_overrule_and_retry_with_no_supervisor(workspace):
    workspace.cli("run", *workspace.options(A, B, WORSE))
    for refused in (0, 3, 99):
        workspace.cli("revert", refused, status=1)
    workspace.cli("revert", 1)
    assert "A = 1.0\nB = 0.5" in best_script(workspace)
    workspace.cli("run")
    rows = workspace.json("history")
    assert [(row["status"], row["score"]) for row in (rows[1], rows[4])] == [("reverted", 2.5), ("kept", 2.5)]
    assert rows[4]["description"].startswith("Revert #1")
    workspace.cli("undo")
    workspace.cli("undo", status=1)
    assert "A = 0.5\nB = 0.5" in best_script(workspace)
    workspace.cli("retry", 3)
    workspace.cli("run")
    workspace.cli("approve", 3)
    workspace.cli("run")
    state = workspace.state
    assert statuses(state) == ["kept", "kept", "kept", "kept", "reverted", "kept", "reverted"]
    assert (state.best_id, state.best.score, state.best.by) == (3, 3.0, "user")
    assert_agreement(workspace)


def test_a_conflicting_revert_changes_nothing_and_rewind_goes_back(workspace):
    workspace.cli("run", *workspace.options(B, A, ("A = 0.5", "A = 0.25")))
    tip = workspace.git("rev-parse", "autoresearch/test")
    assert CampaignClient(workspace.folder).send(c.Revert(2)).conflict
    assert workspace.git("rev-parse", "autoresearch/test") == tip
    workspace.cli("revert", 2, "--rewind")
    assert "A = 1.0\nB = 0.5" in best_script(workspace)
    assert statuses(workspace.state) == ["kept", "kept", "reverted", "reverted", "kept"]
    assert_agreement(workspace)


@pytest.mark.slow
def test_a_revert_that_breaks_the_script_pauses_until_it_is_undone(workspace):
    ideas = ("A = 1.0", "A = 0.5"), ("for step", "assert A < 1\nC -= A\nfor step")
    workspace.cli("run", *workspace.options(*ideas))
    workspace.cli("revert", 1)
    child = workspace.start()
    assert "AssertionError" in workspace.wait(lambda state: state.pause).pause.reason
    workspace.cli("undo")
    workspace.cli("resume")
    assert child.wait() == 0
    assert workspace.state.best.score == 2.0


def test_the_users_edit_replaces_the_waiting_one(workspace):
    workspace.start(*workspace.options(A), "--ask", "always")
    row = workspace.wait(lambda state: state.waiting()).experiments[1]
    script, controls = (
        workspace.git("show", f"{row.code.commit}:train.py"),
        CampaignClient(workspace.folder),
    )
    assert not controls.send(c.Edit(1, row.code.commit, {"train.py": "def ("})).ok
    assert controls.send(c.Edit(1, row.code.commit, {"train.py": script.replace("A = 0.5", "A = 0.25")})).ok
    state = workspace.wait(lambda state: state.experiments[2].question)
    assert [(row.status, row.score) for row in state.experiments[1:]] == [
        ("reverted", None),
        ("pending", 2.25),
    ]


def test_a_stray_file_in_the_inbox_is_answered_and_removed(workspace):
    workspace.start(*workspace.options(A), "--ask", "always")
    workspace.cli("pause")
    (workspace.folder.inbox / "1.json").write_bytes(b"\xff{")
    wait_for(lambda: not any(workspace.folder.inbox.iterdir()))
    assert workspace.state.replies["1"].ok is False
    assert workspace.json("status")["pid"]


@pytest.mark.slow
def test_an_agent_that_hangs_at_its_start_holds_nothing_once_it_is_replaced(workspace):
    workspace.start(*workspace.options(), "--allow-unsandboxed")
    workspace.wait(lambda state: state.ideas)
    workspace.cli("set", "agent", "acp", "agent-command", "sleep 1000")
    wait_for(lambda: "acp" in [each.detail for each in CampaignReader(workspace.folder).activities])
    ideas = workspace.state.ideas
    workspace.cli("set", "agent", "tuner", "agent-command", "none")
    workspace.wait(lambda state: state.ideas > ideas)
    assert not [row for row in workspace.state.experiments if row.author == "acp"]
