"""The keys that run a subcommand on the terminal."""

import os

import pytest

from tests.support import AUTORESEARCH
from tests.tui.driver import controlling, opened
from tests.tui.terminal import Terminal

BACK = "Press enter to return to the screen."


async def test_weights_go_to_a_new_file_only(campaign, monkeypatch):
    ran = []
    monkeypatch.setattr(
        "autoresearch_tui.tui.main_screen.run_subcommand", lambda *given: ran.append(given[2])
    )
    target = campaign.play(1).folder.workspace / "jan2-0.safetensors"
    async with opened(controlling(campaign.folder)) as screen:
        await screen.press("O", "escape", "O", "enter")
        await screen.until(lambda: ran)
        target.touch()
        await screen.press("O", "enter")
        await screen.sees("exists already")
    assert ran == [("export", "--weights", str(target), "--tag", "jan2")]


@pytest.mark.slow
def test_training_reporting_and_deleting_by_key(workspace):
    workspace.cli("run", *workspace.options(), "--tag", "old", "--experiments", 0)
    workspace.cli("run", *workspace.options(("A = 1.0", "A = 0.5")))
    with Terminal([*AUTORESEARCH, "--tag", "test"], workspace.path, os.environ) as terminal:

        def press(keys, *phrases):
            terminal.send(keys)
            terminal.when(lambda text: all(phrase in text for phrase in phrases))

        def comes_back_after(keys, words):
            before = len(terminal.output)
            terminal.send(keys)
            terminal.when(lambda _: BACK.encode() in terminal.output[before:])
            assert words.encode() in terminal.output[before:]
            terminal.send("\r")
            terminal.when(lambda _: b"q\x1b" in terminal.output[before:].rpartition(BACK.encode())[2])

        press("", "4 History")
        press("O", "Your own script's weights are not kept")
        press("B", "Train the best, #1?")
        comes_back_after("y", "#1 scored 2.5")
        comes_back_after("P", "report.html")
        press("L", "K deletes one")
        for answer, words in (("\x03", ""), ("n\r", "Nothing was deleted."), ("y\r", "Deleted old.")):
            press("K", "Delete which campaign?")
            before = terminal.output.count(b"[y/N]")
            terminal.send("1")
            terminal.when(lambda _, before=before: terminal.output.count(b"[y/N]") > before)
            comes_back_after(answer, words)
        terminal.when(lambda text: "Progress" in text and "K deletes one" not in text)
    assert [one["tag"] for one in workspace.json("list")] == ["test"]
