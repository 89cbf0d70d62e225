"""What the screen says by itself, in every state and whatever the record holds."""

import math
import os
import random
import sys
import time

import pytest
from rich.cells import cell_len

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.reader import CampaignReader
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.source import Attachment
from autoresearch_tui.campaign.streams import Activity, Transcript
from autoresearch_tui.importers.open import open_path
from autoresearch_tui.tui.alerts import Alerts
from autoresearch_tui.tui.keymap import BY_KEY
from tests.support import AUTORESEARCH
from tests.tui.seat import controlling, seated, watching
from tests.tui.terminal import Terminal

SIZES = (80, 24), (120, 36), (250, 70)
HOSTILE = "open [/a/b] x[i] \x1b[2J\x1b]0;title\x07\x9b\u202e 表 \t end"


async def test_the_header_names_each_phase_at_the_smallest_size(night):
    async with seated(controlling(night.folder), size=SIZES[0]) as seat:
        night.doing(Activity(phase="preparing", since=time.time() - 600, detail="Downloading", fraction=0.5))
        await seat.sees("● preparing data", " 10:0", "no score yet", "starting with the baseline")
        night.play(1).doing(Activity(phase="thinking", since=time.time(), slot=0))
        Transcript(night.folder.thinking(0)).add("reasoning", "What about depth?")
        await seat.sees("● thinking", "What about depth?", "files ✓ net ✓", "best 0.9979")
        night.start(night.open(), "trial")
        for phase, words in {"compiling": "compiling", "training": "on trial", "scoring": "scoring"}.items():
            night.doing(Activity(phase=phase, since=time.time(), experiment=1))
            await seat.sees(f"● {words} #1", pane="header")
        night.add(e.AgentAway("waiting", "Too many requests", time.time() + 3000))
        night.doing(Activity(phase="held", since=time.time(), detail="The disk is full"))
        await seat.sees(
            "rate-limited 4", "Too many requests. Trying again in 4", "‖ held", "The disk is full"
        )
        night.add(e.Stopped("the baseline failed: no module named torch", failed=True))
        await seat.sees("■ stopped", "no module named torch. Press p to resume.")


async def test_the_gain_is_marked_unchecked_until_there_are_fresh_runs(night):
    night.play(1).measure(night.open(), 0.9879)
    night.keep(1, confirmed=False)
    async with seated(watching(night.folder), size=SIZES[2]) as seat:
        await seat.sees("▼0.0100 unchecked", "within noise")
        night.measure(0, 0.9980, "rerun", "headline")
        night.measure(1, 0.9920, "rerun", "headline")
        await seat.sees("▼0.0060 ±", pane="header")


async def test_workers_get_a_strip_and_their_curves_are_overlaid(night):
    night.add(e.Configured(Settings(file="train.py", workers=4), ("workers",)))
    night.play(1).doing(*(night.in_flight(worker=worker) for worker in range(3)))
    async with seated(controlling(night.folder)) as seat:
        await seat.sees("w0 #1", "w1 #2", "w2 #3", "w3 idle", "━ #1  ━ #2  ━ #3")
        night.add(e.WorkerFailed(3, "The best code fails on worker 3.", 1, time.time()))
        await seat.sees("w3 ! failing", "The best code fails on worker 3.")
        await seat.click("w2 #3")
        await seat.press("x")
        await seat.sees("Abort #3?")
        await seat.press("escape", "G", "x")
        await seat.sees("Several runs are in flight")


async def test_hostile_text_and_numbers_are_harmless_on_every_page_at_every_size(night):
    night.play(2).measure(night.open(HOSTILE), 1e308)
    night.add(e.Decided(2, "reverted", "judge", HOSTILE), e.Said(1, HOSTILE), e.NotebookWritten(HOSTILE))
    for kind in ("text", "tool", "fault"):
        Transcript(night.folder.transcript(2)).add(kind, HOSTILE, HOSTILE)
    night.folder.log(2, 1).write_bytes(b"\xff" * 10_000_000 + b"\n" + HOSTILE.encode())
    with night.folder.steps(2, 1).open("a") as file:
        file.write('{"step":41,"seconds":301,"loss":1e308,"mfu":-1e308}\nNaN\n{"step":42,"seconds":302}\n')
    record = CampaignReader(night.folder)
    record.state.experiments[0].score, record.state.experiments[1].score = math.nan, math.inf
    async with seated(Attachment(record), size=SIZES[1]) as seat:
        await seat.sees("open [/a/b] x[i]", "not finite")
        for size in (*SIZES, (30, 9), (3, 2)):
            await seat.pilot.resize_terminal(*size)
            for key in ("l", "l", "enter", "i", "escape"):
                await seat.press(key)
                assert {cell_len(line) for line in seat.lines} == {size[0]}
                assert all(line.isprintable() for line in seat.lines)


async def test_a_damaged_journal_is_reported_and_the_screen_stays(night):
    night.play(2)
    async with seated(watching(night.folder)) as seat:
        with night.folder.journal.open("a") as file:
            file.write("not json\n")
        await seat.sees("Line 13 of", "4 History")


async def test_another_tools_table_opens_with_its_own_words_and_warnings(tmp_path):
    table = tmp_path / "results.tsv"
    rows = (
        "abc1234\t1.5\t1\tkeep\tbaseline\nabc1235\t1.4\t1\tmaybe\twider\n???\nabc1236\t1.3\t1\tkeep\tdeeper\n"
    )
    table.write_text("commit\tval_bpb\tmemory_gb\tstatus\tdescription\n" + rows)
    async with seated(Attachment(open_path(table, None, None))) as seat:
        await seat.sees("read-only", "best 1.3000", "· maybe", "! 1 line")
        assert "1 Agent" not in seat.text
        await seat.press("z")
        await seat.sees("Git does not have")
        await seat.press("i")
        await seat.sees("line 4: ???")
        await seat.press("b")
        await seat.sees("(-0.200000)")


async def test_attaching_again_says_what_happened_meanwhile(night):
    night.play(1)
    async with seated(watching(night.folder, identity="one")) as seat:
        await seat.sees("4 History")
        assert "Since you last looked" not in seat.text
    night.crash(night.open())
    night.measure(night.open(), 0.9)
    night.keep(2)
    async with seated(watching(night.folder, identity="one")) as seat:
        await seat.sees("Since you last looked", "1 kept, 1 crashed. The best is now 0.9000, from 0.9979.")


def test_the_user_is_called_once_for_each_of_four_things_and_no_other(night):
    record = CampaignReader(night.play(1).folder)
    alerts = Alerts(record)

    def after(*events):
        night.add(*events)
        record.refresh()
        return alerts.fresh()

    night.measure(night.open(), 0.99)
    assert after(e.Asked(1, "keep")) == ["#1 is waiting for your approval"]
    assert after(e.Paused("by you")) == []
    assert after(e.Decided(1, "kept", "user", "", "within noise"), e.Promoted(1)) == []
    night.measure(night.open(), 0.9)
    assert after(e.Decided(2, "kept", "judge", "", "confirmed"), e.Promoted(2)) == [
        "#2 is a confirmed new best: 0.9000"
    ]
    assert after(e.AgentAway("cap", "The cap of $25 is reached.")) == ["The cap of $25 is reached."]
    assert after(e.Stopped("8 hours are up")) == ["The campaign stopped: 8 hours are up"]


@pytest.mark.skipif(sys.platform != "linux", reason="the pty is set up the Linux way")
def test_on_a_real_terminal_without_colour_it_rings_and_says_how_to_come_back(night):
    night.play(3)
    with Terminal(
        AUTORESEARCH, night.folder.workspace, {**os.environ, "NO_COLOR": "1"}, SIZES[0]
    ) as terminal:
        terminal.when(lambda text: "★ kept" in text and "MATRIX_LR" in text)
        night.measure(night.open(HOSTILE), 0.9)
        night.add(e.Asked(3, "keep", HOSTILE))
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
async def test_no_run_of_keys_clicks_resizes_and_events_breaks_the_screen(night, seed):
    chance, keys = random.Random(seed), sorted(BY_KEY.keys() - {"q", "ctrl+c", "colon", "ctrl+p"})
    async with seated(watching(night.folder)) as seat:
        for _ in range(300):
            width, height = seat.app.size
            if chance.random() < 0.04:
                night.idea()
                seat.app.desk.catch_up()
            elif chance.random() < 0.05:
                await seat.pilot.resize_terminal(chance.randint(1, 200), chance.randint(1, 60))
            elif chance.random() < 0.1:
                await seat.pilot.click(offset=(chance.randrange(width), chance.randrange(height - 1 or 1)))
            else:
                await seat.press(
                    "escape" if seat.app.desk.prompt and chance.random() < 0.4 else chance.choice(keys)
                )
            assert len({cell_len(line) for line in seat.lines}) == 1
