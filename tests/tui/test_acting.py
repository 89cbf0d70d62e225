"""Every control key, against a real supervisor and a real repository."""

import os
import signal

from textual.events import Paste

from autoresearch_tui.campaign.reader import CampaignReader
from autoresearch_tui.tui.alerts import parting_lines
from tests.tui.seat import controlling, seated

LOWER_A, LOWER_B, RAISE_C = ("A = 1.0", "A = 0.5"), ("B = 1.0", "B = 0.5"), ("C = 1.0", "C = 2.0")


def best_script(workspace):
    return workspace.git("show", "autoresearch/test:train.py")


def gated(workspace, name):
    return 'GATE = ""', f'GATE = "{workspace.path / name}"'


async def branch_has(seat, workspace, *lines):
    await seat.until(lambda: all(line in best_script(workspace) for line in lines))


async def test_approving_rejecting_and_editing_what_waits(workspace, monkeypatch, tmp_path):
    editor = tmp_path / "edit.sh"
    editor.write_text('sed "s/C = 0.9/C = 0.25/" "$1" > "$1.new" && mv "$1.new" "$1"\n')
    monkeypatch.setenv("EDITOR", f"sh {editor}")
    workspace.start(*workspace.options(LOWER_A, LOWER_B, ("C = 1.0", "C = 0.9")), "--ask", "keep")
    async with seated(controlling(workspace.folder)) as seat:
        await seat.sees("#1 waiting for you", "Keep #1?", "the judge decides in", "+ A = 0.5", "loss 2.833")
        await seat.sees("Thinking it over.", pane="agent")
        await seat.press("a")
        await seat.sees("It becomes the best")
        await seat.press("n")
        assert "A = 1.0" in best_script(workspace)
        await seat.press("a", "y")
        await branch_has(seat, workspace, "A = 0.5")

        await seat.sees("Keep #2?", "+ B = 0.5")
        await seat.select(0)
        await seat.press("d")
        await seat.sees("#2 is the one waiting")
        await seat.press("escape", "d")
        await seat.sees("Rejected #2.", "Keep #3?")
        assert "B = 1.0" in best_script(workspace)

        await seat.press("e")
        await seat.sees("Run your edit of #3?")
        await seat.press("enter")
        await seat.until(lambda: "Keep #4?" in seat.text or "C = 0.25" in best_script(workspace))
        if "Keep #4?" in seat.text:
            await seat.press("a", "enter")
        await branch_has(seat, workspace, "A = 0.5", "C = 0.25")
    assert [row.status for row in workspace.state.experiments[:4]] == ["kept", "kept", "reverted", "reverted"]
    assert workspace.git("status", "--porcelain") == ""


async def test_reverting_undoing_retrying_overruling_and_rewinding(workspace):
    lower_again = "B = 0.5", "B = 0.2"
    workspace.start(*workspace.options(LOWER_A, LOWER_B, lower_again, RAISE_C), "--experiments", "99")
    workspace.wait(lambda state: state.experiments[4].status == "reverted")
    workspace.cli("pause")
    async with seated(controlling(workspace.folder)) as seat:
        await seat.sees("‖ paused")
        await seat.press("u")
        await seat.sees("There is no revert to undo.")
        await seat.select(0)
        await seat.press("r")
        await seat.sees("The baseline cannot be reverted.")

        await seat.select(1)
        await seat.press("r")
        await seat.sees("Revert #1?", "#1 “A = 0.5”")
        await seat.press("y")
        await branch_has(seat, workspace, "A = 1.0", "B = 0.2")
        await seat.sees("Revert #1", pane="history")

        await seat.press("u", "enter")
        await branch_has(seat, workspace, "A = 0.5", "B = 0.2")

        await seat.select(2)
        await seat.press("r", "y")
        await seat.sees("Go back to just before #2?", "This also drops #3")
        assert "B = 0.2" in best_script(workspace)
        await seat.press("y")
        await branch_has(seat, workspace, "B = 1.0")

        await seat.select(4)
        await seat.press("t")
        await seat.sees("Retry #4", pane="history")
        await seat.press("a")
        await seat.sees("Overrule the judge and keep #4?")
        await seat.press("y", "p")
        await branch_has(seat, workspace, "C = 2.0")


async def test_pausing_steering_aborting_and_two_screens_agree(workspace):
    workspace.start(*workspace.options(gated(workspace, "never"), LOWER_A))
    async with seated(controlling(workspace.folder)) as seat, seated(controlling(workspace.folder)) as other:
        await seat.sees("● training #1", "● running")
        await seat.press("s")
        await seat.type("quiet ")
        seat.app.post_message(Paste("[/b]\n\x1b[31mplease"))
        await seat.sees("quiet [/b] please")
        await seat.press("enter")
        for screen in (seat, other):
            await screen.sees("you quiet [/b] please", "○ queued", pane="agent")
        await seat.press("w", "y")
        await other.sees_no("quiet [/b] please", pane="agent")

        await seat.press("p")
        await other.sees("then pausing")
        await seat.press("x")
        await seat.sees("Abort #1?")
        await seat.press("y")
        await other.sees("‖ paused", "✗ reverted")
        assert workspace.state.experiments[1].reason == "aborted by you"

        for wording in ("asks to keep", "always asks"):
            await seat.press("m")
            await seat.sees(wording)
        await seat.press("p")
        await seat.sees("Run #2?")
        assert not workspace.state.experiments[2].runs
        await seat.press("a")
        await other.sees("Keep #2?")
        await other.press("a", "y")
        await branch_has(seat, workspace, "A = 0.5")


async def test_a_dead_supervisor_is_noticed_and_restarted_and_quitting_asks(workspace):
    child = workspace.start(*workspace.options(gated(workspace, "never")))
    async with seated(controlling(workspace.folder)) as seat:
        await seat.sees("● training #1")
        os.kill(child.pid, signal.SIGKILL)
        await seat.sees("■ stopped", "the supervisor died", "p resume")
        await seat.press("p")
        await seat.sees("The supervisor has started.")
        await seat.sees("● training #1")
        await seat.press("q")
        await seat.sees("Leave the campaign running?")
        await seat.press("y")
        await seat.until(lambda: seat.app.return_code == 0)
    assert CampaignReader(workspace.folder).alive
    parting = " ".join(parting_lines(controlling(workspace.folder)))
    assert all(part in parting for part in ("keeps running", "train.py on disk is unchanged", "export"))

    async with seated(controlling(workspace.folder)) as seat:
        await seat.press("q", "s")
        await seat.until(lambda: seat.app.return_code == 0)
    assert workspace.state.stopped.reason == "stopped by you"


async def test_an_edit_that_is_refused_is_not_lost(workspace, monkeypatch, tmp_path):
    editor = tmp_path / "edit.sh"
    editor.write_text(f'cp "$1" {tmp_path}/opened; echo "def broken(" >> "$1"\n')
    workspace.cli("run", *workspace.options(LOWER_A))
    async with seated(controlling(workspace.folder)) as seat:
        monkeypatch.setenv("EDITOR", "no-such-editor")
        await seat.press("e")
        await seat.sees("'no-such-editor' was not found")
        monkeypatch.setenv("EDITOR", f"sh {editor}")
        await seat.press("e", "y")
        await seat.sees("✗ ", pane="notices")
        await seat.press("e")
        await seat.sees("Run your edit of #1?")
    assert "def broken(" in (tmp_path / "opened").read_text()
    assert len(workspace.state.experiments) == 2
