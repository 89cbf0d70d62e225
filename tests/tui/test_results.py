"""The keys that check a stopped campaign's result, and what the report then says."""

import pytest

from autoresearch_tui.campaign.source import Attachment
from autoresearch_tui.importers.open import open_path
from tests.importers.conftest import Outside
from tests.support import SCRIPT, Workspace
from tests.tui.driver import controlling, opened


@pytest.mark.slow
async def test_ablating_dropping_and_verifying_by_key(tmp_path):
    script = SCRIPT.replace("{A + B + C:", "{min(A, B) + C:") + 'os.environ["AUTORESEARCH_BUDGET"]\n'
    workspace = Workspace.create(tmp_path / "work", script)
    ideas = ("A = 1.0", "A = 0.75"), ("B = 1.0", "B = 0.5")
    workspace.cli("run", *workspace.options(*ideas), "--budget", 1, "--no-trials")
    async with opened(controlling(workspace.folder)) as screen:
        await screen.press("D")
        await screen.sees("No keep of the best is known to be worth nothing")
        await screen.press("S")
        await screen.sees("A  mattered: up to 0.2500 better", "#2, from 1.0 in #1; kept")
        await screen.press("W", "y", "R")
        await screen.sees("worth nothing", "#1 can go", "■ stopped: finished 2 of 2")
        await screen.press("V", "3", *"5", "enter")
        await screen.sees("At 5 s a run the gain lasts: #2 is 0.5000 better", "■ stopped")
        workspace.cli("report")
        for name in ("report.html", "report.md"):
            text = (workspace.folder.path / name).read_text()
            assert all(words in text for words in ("worth nothing", "the gain lasts", "0.2500 better"))
        await screen.press("D", "y")
        await screen.sees("This is of #2, which is no longer the best", "■ stopped")
        await screen.until(lambda: workspace.state.best.score == 1.5 and workspace.state.stopped)
    assert "A = 1.0\nB = 0.5" in workspace.git("show", "autoresearch/test:train.py")
    workspace.close()


async def test_the_settings_of_another_tools_campaign_are_read_from_git(tmp_path):
    outside = Outside(Workspace.create(tmp_path / "theirs"))
    outside.record(3.0, "keep", "baseline")
    outside.experiment("A = 1.0", "A = 0.5", 2.5, "keep")
    outside.experiment("A = 0.5", "A = 2.0", 4.0, "discard")
    async with opened(Attachment(open_path(outside.path, None, None))) as screen:
        await screen.press("S")
        await screen.sees("A  up to 0.5000 better  now 0.5; 2 ideas", "#2, from 0.5 in #1", "may be luck")
