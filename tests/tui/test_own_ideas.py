"""The user's own ideas, and the workspace's other campaigns, on the screen."""

import pytest

from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.cli.subcommands.screen import _attached
from tests.support import SCRIPT
from tests.tui.driver import controlling, opened

pytestmark = pytest.mark.slow


async def test_an_edit_on_disk_is_offered_shown_and_named(workspace):
    workspace.cli("run", *workspace.options(("A = 1.0", "A = 0.5")))
    async with opened(controlling(workspace.folder), (80, 24)) as screen:
        await screen.press("E")
        await screen.sees("no edit to try")
        workspace.write({"train.py": SCRIPT.replace("C = 1.0", "C = 0.25")})
        await screen.sees("You edited train.py on disk")
        await screen.press("E")
        await screen.sees("Run your edit on disk?", "+ C = 0.25", pane="dialog")
        await screen.press("m", "escape")
        await screen.sees("Run your edit on disk?")
        await screen.press("m")
        await screen.type("small C")
        await screen.press("enter")
        await screen.sees("will run as #2")
        await screen.sees_no("You edited")
        await screen.press("I")
        await screen.type("dropout")
        await screen.press("enter")
        await screen.sees("for one edit")
    state = workspace.wait(lambda state: state.best_id == 2 and state.stopped)
    assert [each.description for each in state.experiments[2:]] == ["small C"]
    assert "A = 0.5\nB = 1.0\nC = 0.25" in workspace.git("show", "refs/autoresearch/test/2:train.py")
    assert [(message.text, message.once) for message in workspace.state.messages] == [("dropout", True)]


async def test_a_campaign_with_no_score_yet_shows_the_progress_of_the_others(workspace):
    workspace.cli("run", *workspace.options(), "--tag", "old", "--experiments", 0)
    workspace.cli("run", *workspace.options(), "--train-command", "false", status=1)
    async with opened(_attached(CampaignReader(workspace.folder))) as screen:
        await screen.press("L")
        await screen.sees("━1 old")
        await screen.sees_no("Left out")


async def test_campaigns_are_compared_where_they_can_be_and_switched(workspace):
    workspace.cli("run", *workspace.options(("A = 1.0", "A = 0.5")))
    workspace.cli("run", *workspace.options(), "--tag", "upside", "--goal", "max", "--experiments", 0)
    workspace.cli("run", *workspace.options(("B = 1.0", "B = 0.25")), "--tag", "second")
    async with opened(_attached(CampaignReader(workspace.folder))) as screen:
        await screen.press("L")
        await screen.sees("━● test", "━1 second", "with another metric or other data: upside")
        await screen.press("C", "1")
        await screen.sees("B = 0.25", pane="history")
        await screen.press("s", "x", "enter")
        await screen.sees("Queued as message 1")
    assert not workspace.state.messages
