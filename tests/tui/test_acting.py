"""Every control key, against a real supervisor and a real repository."""

import os
import signal

from textual.events import Paste

from autoresearch_tui.agents import outcome
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.tui.alerts import parting_lines
from tests.tui.driver import controlling, opened

LOWER_A, LOWER_B, RAISE_C = ("A = 1.0", "A = 0.5"), ("B = 1.0", "B = 0.5"), ("C = 1.0", "C = 2.0")


def best_script(workspace):
    return workspace.git("show", "autoresearch/test:train.py")


def gated(workspace, name):
    return 'GATE = ""', f'GATE = "{workspace.path / name}"'


async def branch_has(screen, workspace, *lines):
    await screen.until(lambda: all(line in best_script(workspace) for line in lines))


async def test_approving_rejecting_and_editing_what_waits(workspace, monkeypatch, tmp_path):
    editor = tmp_path / "edit.sh"
    editor.write_text('sed "s/C = 0.9/C = 0.25/" "$1" > "$1.new" && mv "$1.new" "$1"\n')
    monkeypatch.setenv("EDITOR", f"sh {editor}")
    workspace.start(*workspace.options(LOWER_A, LOWER_B, ("C = 1.0", "C = 0.9")), "--ask", "keep")
    async with opened(controlling(workspace.folder)) as screen:
        await screen.sees("#1 waiting for you", "Keep #1?", "the judge decides in", "+ A = 0.5", "loss 2.833")
        await screen.sees("Thinking it over.", pane="agent")
        await screen.press("a")
        await screen.sees("It becomes the best")
        await screen.press("n")
        assert "A = 1.0" in best_script(workspace)
        await screen.press("a", "y")
        await branch_has(screen, workspace, "A = 0.5")

        await screen.sees("Keep #2?", "+ B = 0.5")
        await screen.select(0)
        await screen.press("d")
        await screen.sees("#2 is the one waiting")
        await screen.press("escape", "X")
        await screen.type("too slow")
        await screen.press("enter")
        await screen.sees("Rejected #2.", "Keep #3?")
        assert workspace.state.experiments[2].reason == "rejected by you: too slow"
        assert "“too slow”" in outcome.line(workspace.state, workspace.state.experiments[2])
        assert "B = 1.0" in best_script(workspace)

        await screen.press("e")
        await screen.sees("Run your edit of #3?")
        await screen.press("enter")
        await screen.until(lambda: "Keep #4?" in screen.text or "C = 0.25" in best_script(workspace))
        if "Keep #4?" in screen.text:
            await screen.press("a", "enter")
        await branch_has(screen, workspace, "A = 0.5", "C = 0.25")
    assert [each.status for each in workspace.state.experiments[:4]] == [
        "kept",
        "kept",
        "reverted",
        "reverted",
    ]
    assert workspace.git("status", "--porcelain") == ""


async def test_reverting_undoing_retrying_overruling_and_rewinding(workspace):
    lower_again = "B = 0.5", "B = 0.2"
    workspace.start(*workspace.options(LOWER_A, LOWER_B, lower_again, RAISE_C), "--experiments", "99")
    workspace.wait(lambda state: state.experiments[4].status == "reverted")
    workspace.cli("pause")
    async with opened(controlling(workspace.folder)) as screen:
        await screen.sees("‖ paused")
        await screen.press("u")
        await screen.sees("There is no revert to undo.")
        await screen.select(0)
        await screen.press("r")
        await screen.sees("The baseline cannot be reverted")

        await screen.select(1)
        await screen.press("r")
        await screen.sees("Revert #1?", "#1 “A = 0.5”")
        await screen.press("y")
        await branch_has(screen, workspace, "A = 1.0", "B = 0.2")
        await screen.sees("Revert #1", pane="history")

        await screen.press("u", "enter")
        await branch_has(screen, workspace, "A = 0.5", "B = 0.2")

        await screen.select(2)
        await screen.press("r", "y")
        await screen.sees("Go back to just before #2?", "This also drops #3")
        assert "B = 0.2" in best_script(workspace)
        await screen.press("y")
        await branch_has(screen, workspace, "B = 1.0")

        await screen.select(4)
        await screen.press("t")
        await screen.sees("Retry #4", pane="history")
        await screen.press("a")
        await screen.sees("Overrule the judge and keep #4?")
        await screen.press("y", "p")
        await branch_has(screen, workspace, "C = 2.0")


async def test_pausing_steering_aborting_and_two_screens_agree(workspace):
    workspace.start(*workspace.options(gated(workspace, "never"), LOWER_A))
    async with (
        opened(controlling(workspace.folder)) as screen,
        opened(controlling(workspace.folder)) as other,
    ):
        await screen.sees("● training #1", "● running")
        await screen.press("s")
        await screen.type("quiet ")
        screen.app.post_message(Paste("[/b]\n\x1b[31mplease"))
        await screen.sees("quiet [/b] please")
        await screen.press("enter")
        for each in (screen, other):
            await each.sees("you quiet [/b] please", "○ queued", pane="agent")
        await screen.press("w", "y")
        await other.sees_no("quiet [/b] please", pane="agent")

        await screen.press("p")
        await other.sees("then pausing")
        await screen.press("x")
        await screen.sees("Abort #1?")
        await screen.press("y")
        await other.sees("‖ paused", "✗ aborted")
        assert workspace.state.experiments[1].reason == "aborted by you"

        for key, wording in (("2", "asks to keep"), ("1", "always asks")):
            await screen.press("m", key)
            await screen.sees(wording)
        await screen.press("p")
        await screen.sees("Run #2?")
        await screen.press("m")
        await screen.sees("Waiting for you: #2")
        await screen.press("enter")  # the strictest
        await screen.sees("--ask is now always")
        assert not workspace.state.experiments[2].runs
        await screen.press("a")
        await other.sees("Keep #2?")
        await other.press("a", "y")
        await branch_has(screen, workspace, "A = 0.5")


async def test_a_dead_supervisor_is_noticed_and_restarted_and_quitting_asks(workspace):
    child = workspace.start(*workspace.options(gated(workspace, "never")))
    async with opened(controlling(workspace.folder)) as screen:
        await screen.sees("● training #1")
        os.kill(child.pid, signal.SIGKILL)
        await screen.sees("■ stopped", "the supervisor died", "p resume")
        await screen.press("p")
        await screen.sees("The supervisor has started.")
        await screen.sees("● training #1")
        await screen.press("q")
        await screen.sees("Leave the campaign running?")
        await screen.press("y")
        await screen.until(lambda: screen.app.return_code == 0)
    assert CampaignReader(workspace.folder).alive
    parting = " ".join(parting_lines(controlling(workspace.folder)))
    assert all(part in parting for part in ("keeps running", "train.py on disk is unchanged", "export"))

    async with opened(controlling(workspace.folder)) as screen:
        await screen.press("q", "s")
        await screen.until(lambda: screen.app.return_code == 0)
    assert workspace.state.stopped.reason == "stopped by you"


async def test_an_edit_that_is_refused_is_not_lost(workspace, monkeypatch, tmp_path):
    editor = tmp_path / "edit.sh"
    editor.write_text(f'cp "$1" {tmp_path}/opened; echo "def broken(" >> "$1"\n')
    workspace.cli("run", *workspace.options(LOWER_A))
    async with opened(controlling(workspace.folder)) as screen:
        monkeypatch.setenv("EDITOR", "no-such-editor")
        await screen.press("e")
        await screen.sees("'no-such-editor' was not found")
        monkeypatch.setenv("EDITOR", f"sh {editor}")
        await screen.press("e", "y")
        await screen.sees("✗ ", pane="notices")
        await screen.press("e")
        await screen.sees("Run your edit of #1?")
    assert "def broken(" in (tmp_path / "opened").read_text()
    assert len(workspace.state.experiments) == 2
