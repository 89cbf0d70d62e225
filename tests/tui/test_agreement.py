"""The screen agrees with the scheduler, the supervisor, `status` and the report."""

import re

import pytest

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.commands import Retry
from autoresearch_tui.campaign.preconditions import check
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.values import Code, Result
from autoresearch_tui.cli.output import history_rows, status_text
from autoresearch_tui.errors import UserError
from autoresearch_tui.lifecycle import stage
from autoresearch_tui.report.page import page_of
from autoresearch_tui.tui.keymap import BY_KEY
from tests.tui.driver import controlling, opened


def keep_and_revert(campaign):
    """#1 is kept, and then taken out by #2."""
    campaign.play(1).measure(campaign.open(), 0.9)
    campaign.keep(1)
    code = Code(commit=campaign.commits[2], parent=campaign.commits[1], base=1)
    campaign.add(e.Opened(2, "revert", "user", "Revert #1", code, targets=(1,)))
    campaign.add(e.Decided(1, "reverted", "user", ""), e.Decided(2, "kept", "user", ""), e.Promoted(2))


async def test_the_status_of_an_experiment_is_its_stage(campaign):
    async def shows(number, word):
        assert stage(campaign.state, campaign.state.experiments[number]).name == word
        await screen.until(lambda: re.search(rf" {number} \w{{7}} . {word} ", screen.pane("history")))

    campaign.play(1)
    async with opened(controlling(campaign.folder)) as screen:
        await shows(campaign.open(), "queued")
        campaign.start(1)
        await shows(1, "running")
        campaign.add(e.RunFinished(1, 1, Result(cause="exception")))
        await shows(1, "repairing")
        campaign.add(e.Decided(1, "crashed", "judge", ""))
        await shows(1, "crashed")
        campaign.measure(campaign.open(), 0.9)
        campaign.add(e.Asked(2, "keep"))
        await shows(2, "waiting")
        campaign.open()
        campaign.keep(2)
        await shows(2, "kept")
        await shows(3, "merging")
        campaign.add(e.Decided(3, "reverted", "judge", ""), e.Decided(2, "reverted", "user", ""))
        await shows(3, "reverted")
        await shows(2, "taken out")
    assert [row["status"] for row in history_rows(campaign.state)][2:] == ["reverted", "reverted"]


async def test_a_pending_stage_is_worked_out_once_for_each_change(campaign, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "autoresearch_tui.summaries.summary.stage",
        lambda state, each: asked.append(each.id) or stage(state, each),
    )
    number = campaign.play(1).open()
    async with opened(controlling(campaign.folder)) as screen:
        await screen.sees("○ queued")
        await screen.press("z", "enter")
        await screen.sees(f"Experiment #{number}", "○ queued")
    assert asked.count(number) == 1


async def test_retrying_a_revert_is_refused_and_dimmed_by_the_supervisors_rule(campaign):
    keep_and_revert(campaign)
    campaign.add(e.Decided(2, "reverted", "user", "undone"))
    with pytest.raises(UserError) as refusal:
        check(campaign.state, Retry(2))
    async with opened(controlling(campaign.folder)) as screen:
        view = screen.app.main_screen.view
        await screen.select(1)
        assert BY_KEY["t"].applies(view)
        await screen.select(2)
        assert not BY_KEY["t"].applies(view)
        await screen.press("t")
        await screen.sees(str(refusal.value))
    assert not campaign.folder.inbox.exists()


async def test_the_header_status_and_the_report_count_the_same_keeps(campaign):
    keep_and_revert(campaign)
    campaign.measure(campaign.open(), 0.8)
    campaign.keep(3)
    source = CampaignReader(campaign.folder)
    assert "2: 1 kept, 1 reverted" in status_text(source)
    assert page_of(source, None).figures.items() >= {"Experiments": "2", "Changes kept": "1"}.items()
    async with opened(controlling(campaign.folder)) as screen:
        await screen.sees("1 kept of 2", pane="header")
