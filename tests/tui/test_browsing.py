"""The keys and the mouse that only look."""

import re

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.source import Offer
from autoresearch_tui.campaign.streams import Transcript
from autoresearch_tui.tui.keymap import ACTIONS, BY_KEY, Control
from autoresearch_tui.tui.theme import LIGHT, preferred_theme
from tests.tui.driver import controlling, opened, watching


def listed(screen):
    return [int(number) for number in re.findall(r"│ +(\d+) +[0-9a-f]{7} ", screen.pane("history"))]


async def test_the_cursor_points_the_other_panes_and_escape_returns_to_live(campaign):
    campaign.play(20).doing(campaign.in_flight())
    async with opened(watching(campaign.folder)) as screen:
        await screen.sees("training #20", "train.py · #20", "Training · #20", "+ MATRIX_LR = 0.048", "live")
        await screen.press("j", "down", "j", "k")
        await screen.sees("train.py · #18", "Training · #18", "+ MATRIX_LR = 0.046", "3 of 21")
        await screen.sees("#18 ", pane="agent")
        await screen.press("y")
        assert screen.app.clipboard == campaign.state.experiments[18].code.commit
        await screen.press("2", "y")
        assert "+MATRIX_LR = 0.046" in screen.app.clipboard
        await screen.press("4", "G")
        await screen.sees("#0 baseline", "21 of 21")
        await screen.press("pageup", "up", "pagedown")
        await screen.sees("20 of 21")
        await screen.press("escape")
        await screen.sees("train.py · #20", "Training · #20")


async def test_the_history_marks_ideas_that_are_not_the_agents(campaign):
    campaign.play(3)
    recipe = campaign.open("Tables", author="recipe")
    campaign.open("Half the rate", author="tuner")
    async with opened(watching(campaign.folder), size=(160, 80)) as screen:
        await screen.sees("recipe: Tables", "tuner: Half the rate", pane="history")
        await screen.press("slash")
        await screen.type("recipe")
        await screen.until(lambda: listed(screen) == [recipe])


async def test_filtering_sorting_and_folding(campaign):
    experiments = campaign.play(36).state.experiments
    async with opened(watching(campaign.folder), size=(160, 80)) as screen:
        await screen.sees("▸ 3 crashes")
        assert 32 in listed(screen) and 31 not in listed(screen), screen.text
        await screen.press("space")
        await screen.until(lambda: 31 in listed(screen))
        await screen.press("f")
        await screen.until(
            lambda: (
                listed(screen)
                == [experiment.id for experiment in experiments[::-1] if experiment.status == "kept"]
            )
        )
        await screen.press("escape", "slash")
        await screen.type("gelu reverted")
        await screen.click("3 Training")  # the field keeps the keys
        await screen.press("enter")
        wanted = [
            experiment.id
            for experiment in experiments[::-1]
            if "GELU" in experiment.description and experiment.status == "reverted"
        ]
        await screen.until(lambda: listed(screen) == wanted)
        await screen.press("slash", "z")
        await screen.sees("Nothing matches")
        await screen.press("escape", "o")
        scored = sorted(
            (experiment for experiment in experiments if experiment.score),
            key=lambda experiment: experiment.score,
        )
        await screen.until(lambda: listed(screen)[:5] == [experiment.id for experiment in scored[:5]])


async def test_details_comparison_and_the_other_pages(campaign):
    campaign.play(33)
    async with opened(watching(campaign.folder), size=(120, 60)) as screen:
        await screen.press("enter")
        await screen.sees("Experiment #32", "Traceback (most recent call last)", "+ MATRIX_LR")
        await screen.press("escape")
        await screen.select(2)
        await screen.press("c", "k", "k", "k", "c")
        await screen.sees("#2 against #5", "MATRIX_LR  0.042  0.045", "- MATRIX_LR = 0.042", "━ #5 full run")
        await screen.press("b")
        await screen.sees(f"From the baseline to the best, #{campaign.state.best_id}", "- MATRIX_LR = 0.04 ")
        await screen.press("i")
        await screen.sees("autoresearch/jan2", "landlock: files protected, network blocked")
        await screen.press("question_mark")
        await screen.sees(*(action.help for action in ACTIONS))
        await screen.press("question_mark")
        await screen.sees("4 History")


async def test_the_transcript_follows_until_scrolled_and_can_be_searched_and_copied(campaign):
    campaign.play(1).doing(campaign.in_flight())
    transcript = Transcript(campaign.folder.transcript(1))
    async with opened(watching(campaign.folder)) as screen:
        await screen.sees("through extra steps, not", "• 2**11 to 2**12 failed", "▸ edit train.py")
        await screen.press("1", "space")
        await screen.sees("▾ edit train.py", "▏shrink = 16")
        transcript.add("text", "".join(f"thought {number}\n" for number in range(60)))
        await screen.sees("thought 59")
        await screen.press("k")
        transcript.add("text", "the latest")
        await screen.sees("2 more · G follows")
        assert "the latest" not in screen.text
        await screen.press("G")
        await screen.sees("the latest")
        await screen.press("slash", "t", "space", "3", "enter")
        await screen.sees("thought 3 ")
        await screen.press("n")
        await screen.sees("thought 30")
        await screen.press("N", "y")
        await screen.sees("thought 3 ", "Copied the transcript")
        assert "thought 0\nthought 1\n" in screen.app.clipboard


async def test_the_training_pane_streams_and_turns_to_tokens_other_runs_and_the_log(campaign):
    campaign.play(1).measure(0, 0.99, "rerun", "noise")
    campaign.doing(campaign.in_flight(0.5))
    async with opened(watching(campaign.folder)) as screen:
        await screen.sees("┄ best #0", "step 19 · by time", "200s", "tok/s", "46% MFU", "21.4 GB", "98% GPU")
        campaign.train(1, 1, 20, 25)
        await screen.sees("step 24")
        await screen.press("v")
        await screen.sees("by tokens", "10M")
        await screen.press("l", "z")
        await screen.sees("Log · #1", "step 00024 | loss")
        await screen.sees_no("History")
        await screen.press("l", "z", "tab", "j", "right_square_bracket")
        await screen.sees("#0 repeat (2 of 2)")
        await screen.press("left_square_bracket", "shift+tab", "slash")
        await screen.sees("#0 full run (1 of 2)", "Search this pane")


async def test_the_mouse_the_command_palette_and_the_theme(campaign):
    campaign.play(8)
    async with opened(watching(campaign.folder)) as screen:
        await screen.click(campaign.commits[5][:7])
        await screen.sees("train.py · #5")
        await screen.click(campaign.commits[4][:7], times=2)
        await screen.sees("Experiment #4")
        await screen.click("esc back")
        await screen.sees("4 History")
        await screen.press("colon")
        await screen.until(lambda: screen.app.screen is not screen.app.main_screen)
        await screen.type("theme")
        await screen.until(
            lambda: "Switch between dark" in screen.text and "Abort the run" not in screen.text
        )
        await screen.press("enter")
        await screen.until(lambda: screen.app.theme == LIGHT)
        assert preferred_theme("256") == LIGHT
        await screen.press("T")
        assert screen.app.theme != LIGHT


async def test_a_screen_that_only_watches_says_so_for_every_control(campaign):
    campaign.play(3).doing(campaign.in_flight())
    async with opened(watching(campaign.folder)) as screen:
        await screen.sees("read-only")
        for key in (key for key, action in BY_KEY.items() if isinstance(action, Control)):
            await screen.press("escape")
            await screen.sees_no("only watches")
            await screen.press(key)
            await screen.sees("This screen only watches")
        await screen.press("q")
        await screen.until(lambda: screen.app.return_code == 0)
    assert not campaign.folder.inbox.exists()


async def test_an_offer_does_not_block_and_accepting_switches_campaign(campaign):
    campaign.play(2)
    offer = Offer("Take it over", "It costs [nothing].", lambda: controlling(campaign.folder))
    async with opened(watching(campaign.folder, offers=lambda: (offer,))) as screen:
        await screen.press("j")
        await screen.sees("+ Take it over", "read-only", "2 of 2")
        await screen.press("A")
        await screen.sees("It costs [nothing].")
        await screen.click("go ahead")
        await screen.sees("p pause")
        assert "Take it over" not in screen.text


async def test_the_panes_stay_live_under_a_dialog_whose_text_stays_text(campaign):
    campaign.play(1).doing(campaign.in_flight(0.5))
    campaign.add(e.Said(1, "open [/a/b]"), e.Said(2, "x[i] \x1b[2J= y[j] " * 9))
    async with opened(controlling(campaign.folder)) as screen:
        await screen.press("w")
        await screen.sees(" 1  x[i] = y[j]", " 2  open [/a/b]", pane="dialog")
        campaign.train(1, 1, 20, 25)
        await screen.sees("step 24")
        await screen.click("cancel")
        await screen.sees_no("Withdraw which message?")
