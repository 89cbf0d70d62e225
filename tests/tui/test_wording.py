"""Lines that a user could misread."""

import time

import pytest

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.values import Conditions
from autoresearch_tui.tui.panes.history_table import HistoryTable
from autoresearch_tui.tui.render.labels import status_label
from autoresearch_tui.tui.render.lines import plain
from tests.tui.driver import controlling, opened


@pytest.mark.parametrize("goal", ["min", "max"])
def test_a_trial_row_shows_its_gap_to_the_trial_of_its_base(campaign, goal):
    campaign.add(e.Configured(Settings(file="train.py", goal=goal), ("goal",)))
    campaign.play(1).measure(0, 1.2, "trial", "noise")
    campaign.measure(campaign.open(), 1.25, "trial")
    campaign.state.experiments[1].runs[0].seed = campaign.state.experiments[0].runs[-1].seed
    state, experiment = campaign.state, campaign.state.experiments[1]
    assert "trial +0.0500" in plain(HistoryTable(state, 70).row(experiment, status_label(state, experiment)))


async def test_the_whole_gain_does_not_carry_the_evidence_of_the_last_keep(campaign):
    campaign.play(1).measure(campaign.open(), 0.9879)
    campaign.keep(1, confirmed=False)
    async with opened(controlling(campaign.folder)) as screen:
        await screen.sees("★ #1 is the best: 0.0100 better than the baseline")


async def test_a_failing_agent_is_not_called_rate_limited_and_a_pause_is_said_once(campaign):
    campaign.play(1).add(
        e.AgentAway("waiting", "The command printed `rate limit` and failed", time.time() + 3000)
    )
    campaign.add(e.Paused("paused by you"))
    async with opened(controlling(campaign.folder)) as screen:
        await screen.sees("agent unavailable", "‖ paused by you", "‖ Paused by you. Press p")


async def test_a_best_that_is_unmeasured_or_level_is_put_plainly(campaign):
    campaign.play(1).keep(campaign.open())
    async with opened(controlling(campaign.folder)) as screen:
        await screen.sees("★ #1 is the best: not measured yet")
        campaign.measure(1, 0.9979)
        await screen.sees("no gain", pane="header")


async def test_the_header_says_when_a_gpu_trains_uncompiled(campaign):
    campaign.add(e.Prepared(Conditions(budget=300, device_kind="cuda", attention="fa3", compiled=False)))
    async with opened(controlling(campaign.folder)) as screen:
        await screen.sees("not compiled")


def test_a_narrow_row_keeps_a_settings_new_value(campaign):
    experiment = campaign.play(1).state.experiments[0]
    experiment.description = "WARMDOWN_RATIO 0.5 → 0.7"
    row = HistoryTable(campaign.state, 47).row(experiment, status_label(campaign.state, experiment))
    assert plain(row).endswith(" WARMDOWN_… → 0.7")


async def test_at_the_smallest_size_the_log_fills_the_screen_and_y_verifies(campaign):
    campaign.play(1).measure(campaign.open(), 0.9879)
    campaign.keep(1)
    async with opened(controlling(campaign.folder), (80, 24)) as screen:
        await screen.sees("R results", pane="footer")
        await screen.press("l")
        await screen.sees_no("4 History")
        await screen.press("escape", "V")
        await screen.sees("1 Agent", " y  verify")
