"""What a glance tells: the gain, how each idea ended, and why a pane has no curve."""

import pytest

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.streams import Entry
from autoresearch_tui.campaign.values import Result
from autoresearch_tui.cli.output import status_json, status_text
from autoresearch_tui.judge.headline import Headline
from autoresearch_tui.report.page import page_of
from autoresearch_tui.summaries import gain_summary, summary
from autoresearch_tui.tui.bars.header import _certainty
from autoresearch_tui.tui.panes.agent import TranscriptBlocks
from autoresearch_tui.tui.panes.history_table import HistoryTable
from autoresearch_tui.tui.render.labels import status_label
from autoresearch_tui.tui.render.lines import plain
from tests.tui.driver import controlling, opened


def scored(campaign, score, unit="", description=""):
    number = campaign.open(description)
    run = campaign.start(number)
    campaign.folder.log(number, run).write_text(f"took {score} {unit}\n")
    campaign.add(e.RunFinished(number, run, Result(score=score, unit=unit)))
    return number


async def test_a_large_gain_has_its_unit_its_ratio_and_a_log_scale_everywhere(campaign):
    for score in 70.0, 7.0, 0.35:
        campaign.keep(scored(campaign, score, "ms"))
    source, words = CampaignReader(campaign.folder), "69.6500 ms better (200× faster) than the baseline"
    page = page_of(source, None)
    assert words in status_text(source) and status_json(source)["ideas"] == {"kept": 2}
    assert (page.gain.title, page.gain.scores) == ("200× faster", "70.0000 → 0.3500 ms (69.6500 ms better)")
    assert page.chart.log and {"1", "10"} <= {tick.label for tick in page.chart.y_ticks}
    async with opened(controlling(campaign.folder)) as screen:
        await screen.sees("best 0.3500 ms  200× faster", words, "History · log scale", "-63.0000")
        await screen.sees("No curve: it printed no series of losses.", "took 0.35 ms", pane="training")


@pytest.mark.parametrize(
    ("before", "after", "unit", "relative"),
    [(1, 0.976, "", "2.4% lower"), (2, 5, "MB/s", "2.5× higher"), (-3, -1, "", ""), (80, 90, "%", "")],
)
def test_a_gain_is_put_against_the_baseline_only_where_that_means_something(before, after, unit, relative):
    assert gain_summary.OverallGain(before, after, abs(after - before), None, unit).relative == relative


def test_a_gain_is_green_only_if_its_interval_is_above_zero():
    def certainty(low):
        return _certainty(
            gain_summary.OverallGain(1, 0.9, 0.1, Headline(0.1, low, 0.2 - low, 1, 0.9, 1, 3, 3))
        )

    assert certainty(0.05) == ("good bold", " ±0.0500")
    assert certainty(-0.05) == ("warn", " may be noise")


@pytest.mark.parametrize(
    ("before", "after", "cells"),
    [(30.0, 2.1875, "2.1875 -27.8125"), (3.25e-6, 2.05e-6, "2.05e-06 -1.2e-06"), (0.9, 0.90003, "+.00003")],
)
def test_a_change_of_any_size_is_readable(campaign, before, after, cells):
    campaign.keep(scored(campaign, before))
    state, idea = campaign.state, campaign.state.experiments[scored(campaign, after)]
    assert cells in " ".join(plain(HistoryTable(state, 62).row(idea, status_label(state, idea))).split())


async def test_a_long_run_of_losses_is_remarked_on_and_a_small_screen_keeps_the_change(campaign):
    campaign.keep(scored(campaign, 1.0))
    for _ in range(summary.LONG_STREAK):
        assert not summary.describe_streak(campaign.state)
        number = scored(campaign, 1.002, description="HEAD_LR 0.004 → 0.006")
        campaign.add(e.Decided(number, "reverted", "judge", f"much like #{number - 1}"))
    assert "20 reverted; none kept in the last 20" in status_text(CampaignReader(campaign.folder))
    async with opened(controlling(campaign.folder), size=(80, 24)) as screen:
        await screen.sees("none kept in the last 20", "+0.0020 HEAD_LR → 0.006", "×", "a keep it")
        await screen.type("/#12")
        await screen.press("enter")
        await screen.sees("1 of 1 ·", "#12 ✗ reverted")


def test_each_way_of_being_reverted_has_its_own_word(campaign):
    campaign.play(1).measure(campaign.open(), 1.2, "trial")
    campaign.add(e.Decided(1, "reverted", "judge", "", gain=-0.2))
    campaign.add(e.Decided(scored(campaign, 1.1), "reverted", "judge", ""))
    campaign.add(e.Decided(scored(campaign, 0.9), "reverted", "user", ""))
    campaign.add(e.RunFinished(4, campaign.start(campaign.open()), Result(cause="aborted")))
    campaign.add(e.Decided(4, "reverted", "user", ""))
    words = [summary.status_word(campaign.state, idea) for idea in campaign.state.experiments[1:]]
    assert words == ["cut early", "reverted", "rejected", "aborted"]


def test_the_same_tool_call_again_and_again_takes_one_row():
    entries = [Entry(0, "text", "Why.\n"), *[Entry(0, "tool", "edit train.py", "x = 1")] * 7]
    assert [block.text for block in TranscriptBlocks().of(entries, unfolded=False)][1:] == [
        "edit train.py  ×7"
    ]
    assert len(TranscriptBlocks().of(entries, unfolded=True)) == 15


async def test_a_crash_shows_its_cause_and_a_trial_is_compared_with_a_trial(campaign):
    campaign.play(1).measure(0, 1.2, "trial", "noise")
    campaign.measure(0, 0.998, "rerun")
    campaign.measure(campaign.open(), 1.25, "trial")
    campaign.add(e.Decided(1, "reverted", "judge", ""))
    campaign.crash(campaign.open())
    async with opened(controlling(campaign.folder)) as screen:
        await screen.sees("! out of memory: CUDA", pane="agent")
        await screen.sees('File "train.py", line 9', pane="training")
        await screen.select(1)
        await screen.press("c", "c", "G")
        await screen.sees("#1 trial", "#0 trial to compare with")
