import pytest

from tests.tui.fake_campaign import FakeCampaign


@pytest.fixture(autouse=True)
def plain_surroundings(monkeypatch, tmp_path):
    for name in ("NO_COLOR", "COLORFGBG", "VISUAL", "EDITOR", "TMUX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("AUTORESEARCH_CACHE", str(tmp_path / "cache"))
    # Pilot waits for the whole process to go idle after each key. These tests wait for the screen instead.
    monkeypatch.setattr("textual.app.wait_for_idle", _no_wait)
    monkeypatch.setattr("autoresearch_tui.tui.main_screen.POLL_SECONDS", 0.05)


async def _no_wait(*_):
    pass


@pytest.fixture
def campaign(tmp_path):
    (tmp_path / "workspace").mkdir()
    campaign = FakeCampaign(tmp_path / "workspace")
    campaign.steps_a_run = 40
    campaign.come_alive()
    yield campaign
    campaign.die()
