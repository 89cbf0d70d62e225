"""Lines that a user could misread."""

import time

import pytest

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.tui.panes.diff import parse
from autoresearch_tui.tui.panes.history import Table
from autoresearch_tui.tui.render.lines import plain
from tests.tui.seat import controlling, seated


def test_a_hunk_is_headed_by_its_class_or_function_but_never_by_a_constant():
    contexts = "HEAD_SIZE = 32  # channels", "class Attention(Module):", "import time", "def step(x):"
    hunks = [f"@@ -{n}0 +{n}0 @@ {context}\n-a\n+b" for n, context in enumerate(contexts, 1)]
    heads = [block.text for block in parse("\n".join(hunks)).blocks if not block.syntax]
    assert heads == ["class Attention", "line 30", "def step"]


@pytest.mark.parametrize("goal", ["min", "max"])
def test_a_trial_row_shows_its_gap_to_the_trial_of_its_base(night, goal):
    night.add(e.Configured(Settings(file="train.py", goal=goal), ("goal",)))
    night.play(1).measure(0, 1.2, "trial", "noise")
    night.measure(night.open(), 1.25, "trial")
    assert "trial +0.0500" in plain(Table(night.state, 70).row(night.state.experiments[1]))


async def test_the_whole_gain_does_not_carry_the_evidence_of_the_last_keep(night):
    night.play(1).measure(night.open(), 0.9879)
    night.keep(1, confirmed=False)
    async with seated(controlling(night.folder)) as seat:
        await seat.sees("★ #1 is the best: 0.0100 better than the baseline")


async def test_a_failing_agent_is_not_called_rate_limited_and_a_pause_is_said_once(night):
    night.play(1).add(e.AgentAway("waiting", "The command exited with status 1", time.time() + 3000))
    night.add(e.Paused("paused by you"))
    async with seated(controlling(night.folder)) as seat:
        await seat.sees("agent away", "‖ paused by you", "‖ Paused by you. Press p")


async def test_a_best_that_is_unmeasured_or_level_is_put_plainly(night):
    night.play(1).keep(night.open())
    async with seated(controlling(night.folder)) as seat:
        await seat.sees("★ #1 is the best: not measured yet")
        night.measure(1, 0.9979)
        await seat.sees("no gain", pane="header")
