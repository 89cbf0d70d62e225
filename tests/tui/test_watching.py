"""What the screen says by itself, in every state and whatever the campaign holds."""

import math
import os
import random
import sys
import time

import pytest
from rich.cells import cell_len

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.source import Attachment
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.streams import Activity, Transcript
from autoresearch_tui.importers.open import open_path
from autoresearch_tui.tui.alerts import Alerts
from autoresearch_tui.tui.keymap import BY_KEY
from tests.support import AUTORESEARCH
from tests.tui.driver import controlling, opened, watching
from tests.tui.terminal import Terminal

SIZES = (80, 24), (120, 36), (250, 70)
HOSTILE = "open [/a/b] x[i] \x1b[2J\x1b]0;title\x07\x9b\u202e 表 \t end"


async def test_the_header_names_each_phase_at_the_smallest_size(campaign):
    async with opened(controlling(campaign.folder), size=SIZES[0]) as screen:
        campaign.doing(
            Activity(phase="preparing", since=time.time() - 600, detail="Downloading", fraction=0.5)
        )
        await screen.sees("● preparing data", " 10:0", "no score yet", "Every experiment gets a row")
        campaign.play(1).doing(Activity(phase="thinking", since=time.time(), slot=0))
        Transcript(campaign.folder.thinking(0)).add("reasoning", "What about depth?")
        await screen.sees("● thinking", "What about depth?", "files ✓ net ✓", "best 0.9979")
        campaign.doing(*(Activity(phase=phase, since=time.time()) for phase in ("thinking", "dry run")))
        await screen.sees("● dry run", pane="header")
        campaign.start(campaign.open(), "trial")
        for phase, words in {"compiling": "compiling", "training": "on trial", "scoring": "scoring"}.items():
            campaign.doing(Activity(phase=phase, since=time.time(), experiment=1))
            await screen.sees(f"● {words} #1", pane="header")
        campaign.add(e.AgentAway("waiting", "Too many requests", time.time() + 3000, rate_limited=True))
        campaign.doing(Activity(phase="held", since=time.time(), detail="The disk is full"))
        await screen.sees(
            "rate-limited 4", "Too many requests. Trying again in 4", "‖ held", "The disk is full"
        )
        campaign.add(e.Stopped("the baseline failed: no module named torch", failed=True))
        await screen.sees("■ stopped", "no module named torch. Press p to resume.")


async def test_the_gain_is_marked_unverified_until_there_are_verification_runs(campaign):
    campaign.play(1).measure(campaign.open(), 0.9879)
    campaign.keep(1, confirmed=False)
    async with opened(watching(campaign.folder), size=SIZES[2]) as screen:
        await screen.sees("▼0.0100 unverified", "within noise")
        campaign.measure(0, 0.9980, "rerun", "headline")
        campaign.measure(1, 0.9920, "rerun", "headline")
        await screen.sees("▼0.0060 ±", pane="header")


async def test_workers_get_a_strip_and_their_curves_are_overlaid(campaign):
    campaign.add(e.Configured(Settings(file="train.py", workers=4), ("workers",)))
    campaign.play(1).doing(*(campaign.in_flight(worker=worker) for worker in range(3)))
    async with opened(controlling(campaign.folder)) as screen:
        await screen.sees("w0 #1", "w1 #2", "w2 #3", "w3 idle", "━ #1  ━ #2  ━ #3")
        campaign.add(e.WorkerFailed(3, "The best code fails on worker 3.", 1, time.time()))
        await screen.sees("w3 ! failing", "The best code fails on worker 3.")
        await screen.click("w2 #3")
        await screen.press("x")
        await screen.sees("Abort #3?")
        await screen.press("escape", "G", "x")
        await screen.sees("Several experiments are running")


async def test_hostile_text_and_numbers_are_harmless_on_every_page_at_every_size(campaign):
    campaign.play(2).measure(campaign.open(HOSTILE), 1e308)
    campaign.add(e.Decided(2, "reverted", "judge", HOSTILE), e.Said(1, HOSTILE), e.NotebookWritten(HOSTILE))
    for kind in ("text", "tool", "fault"):
        Transcript(campaign.folder.transcript(2)).add(kind, HOSTILE, HOSTILE)
    campaign.folder.log(2, 1).write_bytes(b"\xff" * 10_000_000 + b"\n" + HOSTILE.encode())
    with campaign.folder.steps(2, 1).open("a") as file:
        file.write('{"step":41,"seconds":301,"loss":1e308,"mfu":-1e308}\nNaN\n{"step":42,"seconds":302}\n')
    source = CampaignReader(campaign.folder)
    source.state.experiments[0].score, source.state.experiments[1].score = math.nan, math.inf
    async with opened(Attachment(source), size=SIZES[1]) as screen:
        await screen.sees("open [/a/b] x[i]", "not finite")
        for size in (*SIZES, (30, 9), (3, 2)):
            await screen.pilot.resize_terminal(*size)
            for key in ("l", "l", "enter", "i", "escape"):
                await screen.press(key)
                assert {cell_len(line) for line in screen.lines} == {size[0]}
                assert all(line.isprintable() for line in screen.lines)


async def test_a_damaged_journal_is_reported_and_the_screen_stays(campaign):
    campaign.play(2)
    async with opened(watching(campaign.folder)) as screen:
        with campaign.folder.journal.open("a") as file:
            file.write("not json\n")
        await screen.sees("Line 13 of", "4 History")


async def test_another_tools_table_opens_with_its_own_words_and_warnings(tmp_path):
    table = tmp_path / "results.tsv"
    rows = (
        "abc1234\t1.5\t1\tkeep\tbaseline\nabc1235\t1.4\t1\tmaybe\twider\n???\nabc1236\t1.3\t1\tkeep\tdeeper\n"
    )
    table.write_text("commit\tval_bpb\tmemory_gb\tstatus\tdescription\n" + rows)
    async with opened(Attachment(open_path(table, None, None))) as screen:
        await screen.sees("read-only", "best 1.3000", "· maybe", "! 1 line")
        assert "1 Agent" not in screen.text
        await screen.press("z")
        await screen.sees("Git does not have")
        await screen.press("i")
        await screen.sees("line 4: ???")
        await screen.press("b")
        await screen.sees("(-0.200000)")


async def test_attaching_again_says_what_happened_meanwhile(campaign):
    campaign.play(1)
    async with opened(watching(campaign.folder, identity="one")) as screen:
        await screen.sees("4 History")
        assert "Since you last looked" not in screen.text
    campaign.crash(campaign.open())
    campaign.measure(campaign.open(), 0.9)
    campaign.keep(2)
    async with opened(watching(campaign.folder, identity="one")) as screen:
        await screen.sees("Since you last looked", "1 kept, 1 crashed. The best is now 0.9000, from 0.9979.")


def test_the_user_is_alerted_once_for_each_thing_that_needs_them_and_no_other(campaign):
    source = CampaignReader(campaign.play(1).folder)
    alerts = Alerts(source)

    def after(*events):
        campaign.add(*events)
        source.refresh()
        return alerts.new()

    campaign.measure(campaign.open(), 0.99)
    assert after(e.Asked(1, "keep")) == ["#1 is waiting for your approval"]
    assert after(e.Paused("by you", by_user=True)) == []
    assert after(e.Paused("6 ideas tied")) == ["The campaign paused: 6 ideas tied"]
    assert after(e.Decided(1, "kept", "user", "", "within noise"), e.Promoted(1)) == []
    campaign.measure(campaign.open(), 0.9)
    assert after(e.Decided(2, "kept", "judge", "", "confirmed"), e.Promoted(2)) == [
        "#2 is a confirmed new best: 0.9000"
    ]
    assert after(e.AgentAway("cap", "The cap of $25 is reached.")) == ["The cap of $25 is reached."]
    assert after(e.Stopped("8 hours are up")) == ["The campaign stopped: 8 hours are up"]


@pytest.mark.skipif(sys.platform != "linux", reason="the pty is set up the Linux way")
def test_on_a_real_terminal_without_colour_it_rings_and_says_how_to_come_back(campaign):
    campaign.play(3)
    with Terminal(
        AUTORESEARCH, campaign.folder.workspace, {**os.environ, "NO_COLOR": "1"}, SIZES[0]
    ) as terminal:
        terminal.when(lambda text: "★ kept" in text and "MATRIX_LR" in text)
        campaign.measure(campaign.open(HOSTILE), 0.9)
        campaign.add(e.Asked(3, "keep", HOSTILE))
        terminal.when(lambda text: "Keep #3?" in text)
        terminal.send("/baselinx\x7fe\r\r")  # all at once, as over a slow connection
        terminal.when(lambda text: "Experiment #0" in text)
        terminal.send("qy")
        terminal.when(lambda text: "autoresearch export" in text)
        assert terminal.process.wait() == 0
    assert b"\x07\x1b]9;autoresearch: #3 is waiting for your approval\x07" in terminal.output
    assert not any(code in terminal.output for code in (b"38;2;", b"38;5;", b"48;2;", b"\x1b]0;title"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
async def test_no_run_of_keys_clicks_resizes_and_events_breaks_the_screen(campaign, seed):
    chance, keys = random.Random(seed), sorted(BY_KEY.keys() - {"q", "ctrl+c", "colon", "ctrl+p"})
    async with opened(watching(campaign.folder)) as screen:
        for _ in range(300):
            width, height = screen.app.size
            if chance.random() < 0.04:
                campaign.idea()
                screen.app.main_screen.catch_up()
            elif chance.random() < 0.05:
                await screen.pilot.resize_terminal(chance.randint(1, 200), chance.randint(1, 60))
            elif chance.random() < 0.1:
                await screen.pilot.click(offset=(chance.randrange(width), chance.randrange(height - 1 or 1)))
            else:
                await screen.press(
                    "escape"
                    if screen.app.main_screen.prompt and chance.random() < 0.4
                    else chance.choice(keys)
                )
            assert len({cell_len(line) for line in screen.lines}) == 1
