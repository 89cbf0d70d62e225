"""The keys and the mouse that only look."""

import re

from autoresearch_tui.campaign.source import Offer
from autoresearch_tui.campaign.streams import Transcript
from autoresearch_tui.tui.keymap import ACTIONS, BY_KEY
from autoresearch_tui.tui.theme import LIGHT, preferred_theme
from tests.tui.seat import controlling, seated, watching


def listed(seat):
    return [int(number) for number in re.findall(r"│ +(\d+) +[0-9a-f]{7} ", seat.pane("history"))]


async def test_the_cursor_points_the_other_panes_and_escape_returns_to_live(night):
    night.play(20).doing(night.in_flight())
    async with seated(watching(night.folder)) as seat:
        await seat.sees("training #20", "train.py · #20", "Training · #20", "+ MATRIX_LR = 0.048", "live")
        await seat.press("j", "down", "j", "k")
        await seat.sees("train.py · #18", "Training · #18", "+ MATRIX_LR = 0.046", "3 of 21")
        await seat.sees("#18 ", pane="agent")
        await seat.press("y")
        assert seat.app.clipboard == night.state.experiments[18].code.commit
        await seat.press("2", "y")
        assert "+MATRIX_LR = 0.046" in seat.app.clipboard
        await seat.press("4", "G")
        await seat.sees("#0 baseline", "21 of 21")
        await seat.press("pageup", "up", "pagedown")
        await seat.sees("20 of 21")
        await seat.press("escape")
        await seat.sees("train.py · #20", "Training · #20")


async def test_filtering_sorting_and_folding(night):
    rows = night.play(36).state.experiments
    async with seated(watching(night.folder), size=(160, 80)) as seat:
        await seat.sees("▸ 3 crashes")
        assert 32 in listed(seat) and 31 not in listed(seat), seat.text
        await seat.press("space")
        await seat.until(lambda: 31 in listed(seat))
        await seat.press("f")
        await seat.until(lambda: listed(seat) == [row.id for row in rows[::-1] if row.status == "kept"])
        await seat.press("escape", "slash")
        await seat.type("gelu reverted")
        await seat.click("3 Training")  # the field keeps the keys
        await seat.press("enter")
        wanted = [row.id for row in rows[::-1] if "GELU" in row.description and row.status == "reverted"]
        await seat.until(lambda: listed(seat) == wanted)
        await seat.press("slash", "z")
        await seat.sees("Nothing matches")
        await seat.press("escape", "o")
        scored = sorted((row for row in rows if row.score), key=lambda row: row.score)
        await seat.until(lambda: listed(seat)[:5] == [row.id for row in scored[:5]])


async def test_details_comparison_and_the_other_pages(night):
    night.play(33)
    async with seated(watching(night.folder), size=(120, 60)) as seat:
        await seat.press("enter")
        await seat.sees("Experiment #32", "Traceback (most recent call last)", "+ MATRIX_LR")
        await seat.press("escape")
        await seat.select(2)
        await seat.press("c", "k", "k", "k", "c")
        await seat.sees("#2 against #5", "MATRIX_LR  0.042  0.045", "- MATRIX_LR = 0.042", "━ #5 full run")
        await seat.press("b")
        await seat.sees(f"From the baseline to the best, #{night.state.best_id}", "- MATRIX_LR = 0.04 ")
        await seat.press("i")
        await seat.sees("autoresearch/jan2", "landlock: files protected, network blocked")
        await seat.press("question_mark")
        await seat.sees(*(action.help for action in ACTIONS))
        await seat.press("question_mark")
        await seat.sees("4 History")


async def test_the_transcript_follows_until_scrolled_and_can_be_searched_and_copied(night):
    night.play(1).doing(night.in_flight())
    transcript = Transcript(night.folder.transcript(1))
    async with seated(watching(night.folder)) as seat:
        await seat.sees("through extra steps, not", "• 2**11 to 2**12 failed", "▸ edit train.py")
        await seat.press("1", "space")
        await seat.sees("▾ edit train.py", "▏shrink = 16")
        transcript.add("text", "".join(f"thought {number}\n" for number in range(60)))
        await seat.sees("thought 59")
        await seat.press("k")
        transcript.add("text", "the latest")
        await seat.sees("2 more · G follows")
        assert "the latest" not in seat.text
        await seat.press("G")
        await seat.sees("the latest")
        await seat.press("slash", "t", "space", "3", "enter")
        await seat.sees("thought 3 ")
        await seat.press("n")
        await seat.sees("thought 30")
        await seat.press("N", "y")
        await seat.sees("thought 3 ", "Copied the transcript")
        assert "thought 0\nthought 1\n" in seat.app.clipboard


async def test_the_training_pane_streams_and_turns_to_tokens_other_runs_and_the_log(night):
    night.play(1).measure(0, 0.99, "rerun", "noise")
    night.doing(night.in_flight(0.5))
    async with seated(watching(night.folder)) as seat:
        await seat.sees("┄ best #0", "step 19 · by time", "200s", "tok/s", "46% MFU", "21.4 GB", "98% GPU")
        night.train(1, 1, 20, 25)
        await seat.sees("step 24")
        await seat.press("v")
        await seat.sees("by tokens", "10M")
        await seat.press("l", "z")
        await seat.sees("Log · #1", "step 00024 | loss")
        await seat.sees_no("History")
        await seat.press("l", "z", "tab", "j", "right_square_bracket")
        await seat.sees("#0 repeat (2 of 2)")
        await seat.press("left_square_bracket", "shift+tab", "slash")
        await seat.sees("#0 full run (1 of 2)", "Search this pane")


async def test_the_mouse_the_palette_and_the_theme(night):
    night.play(8)
    async with seated(watching(night.folder)) as seat:
        await seat.click(night.commits[5][:7])
        await seat.sees("train.py · #5")
        await seat.click(night.commits[4][:7], times=2)
        await seat.sees("Experiment #4")
        await seat.click("esc back")
        await seat.sees("4 History")
        await seat.press("colon")
        await seat.until(lambda: seat.app.screen is not seat.app.desk)
        await seat.type("theme")
        await seat.until(lambda: "Switch between dark" in seat.text and "Abort the run" not in seat.text)
        await seat.press("enter")
        await seat.until(lambda: seat.app.theme == LIGHT)
        assert preferred_theme("256") == LIGHT
        await seat.press("T")
        assert seat.app.theme != LIGHT


async def test_a_screen_that_only_watches_says_so_for_every_control(night):
    night.play(3).doing(night.in_flight())
    async with seated(watching(night.folder)) as seat:
        await seat.sees("read-only")
        for key in (key for key, action in BY_KEY.items() if action.intent):
            await seat.press("escape")
            await seat.sees_no("only watches")
            await seat.press(key)
            await seat.sees("This screen only watches")
        await seat.press("q")
        await seat.until(lambda: seat.app.return_code == 0)
    assert not night.folder.inbox.exists()


async def test_an_offer_does_not_block_and_accepting_switches_campaign(night):
    night.play(2)
    offer = Offer("Take it over", "It costs [nothing].", lambda: controlling(night.folder))
    async with seated(watching(night.folder, offers=lambda: (offer,))) as seat:
        await seat.press("j")
        await seat.sees("+ Take it over", "read-only", "2 of 2")
        await seat.press("A")
        await seat.sees("It costs [nothing].")
        await seat.click("go ahead")
        await seat.sees("p pause")
        assert "Take it over" not in seat.text
