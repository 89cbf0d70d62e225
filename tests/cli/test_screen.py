"""What `autoresearch` with no command does to a running campaign. Only the screen itself is left out."""

import sys

import pytest

from autoresearch_tui.campaign.storage.folder import campaigns
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.cli.main import main
from autoresearch_tui.cli.subcommands.screen import _switch_agent
from autoresearch_tui.errors import UserError
from tests.agents.scripted_model import Refusal, ScriptedModel, Turn
from tests.support import SCRIPT

BLOCK = ('GATE = ""', 'GATE = "never"')  # with this edit a run never ends


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel(Turn(ending="hang")) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
        yield model


@pytest.fixture
def running(workspace, model):
    """A campaign of the tuner's, held in its baseline's run."""
    (workspace.path / "train.py").write_text(SCRIPT.replace(*BLOCK))
    workspace.start(*workspace.options(), "--hours", 5, "--allow-unsandboxed")
    workspace.wait(lambda state: state.in_flight)
    return workspace


@pytest.fixture
def autoresearch(workspace, monkeypatch, capsys):
    """Returns what the screen would be opened on or, where a status is expected, the error."""
    opened = []
    monkeypatch.setattr("autoresearch_tui.tui.app.open_screen", opened.append)
    monkeypatch.chdir(workspace.path)

    def autoresearch(*arguments, status=0):
        for stream in (sys.stdin, sys.stdout):
            monkeypatch.setattr(stream, "isatty", lambda: True)
        assert (main([*arguments]), len(opened)) == (status, 0 if status else 1)
        return capsys.readouterr().err if status else opened.pop()

    return autoresearch


def test_options_that_can_change_are_applied(running, autoresearch):
    pid = running.state.pid
    autoresearch("--max-cost", "3.5", "--ask", "keep", "--no-trials", "--experiments", "7")
    settings = running.state.settings
    assert (settings.max_cost, settings.ask, settings.trials, settings.experiments) == (3.5, "keep", False, 7)
    assert (settings.hours, running.state.pid) == (5, pid)


def test_repeated_options_and_the_settings_file_change_nothing(running, autoresearch):
    (running.path / "autoresearch.toml").write_text("max_cost = 1\nworkers = 2\n")
    before = running.state.settings
    autoresearch(*running.options(), "--hours", "5", "--allow-unsandboxed")
    assert running.state.settings == before and not running.state.replies


def test_one_option_that_cannot_change_refuses_them_all(running, autoresearch):
    before = running.state.settings
    for options, words in [
        (["--workers", "2"], "autoresearch stop"),
        (["--metric", "loss"], "--from test"),
        (["--agent", "command"], "--agent-command"),
    ]:
        assert words in autoresearch("--max-cost", "3", *options, status=1)
    assert running.state.settings == before and not running.state.stopped


def openai_offer(attachment):
    return next(offer for offer in attachment.offers() if "OpenAI" in offer.title)


def test_an_accepted_offer_switches_the_agent_of_the_same_campaign(running, autoresearch):
    before, pid = autoresearch(), running.state.pid
    after = openai_offer(before).accept()
    assert (running.state.settings.agent, running.state.pid) == ("openai", pid)
    assert after.identity == before.identity and after.offers() == ()


def test_an_agent_that_fails_its_check_leaves_the_campaign_running(running, model):
    model.models = Refusal(401, {"message": "Incorrect API key"})
    model.turns = [model.models]
    for options in ({"agent": "openai"}, {"agent": "openai", "budget": "300"}):
        with pytest.raises(UserError, match="refused the key"):
            _switch_agent(running.folder, options)
    assert running.state.settings.agent == "tuner" and not running.state.stopped


def test_an_offer_with_other_conditions_starts_a_new_campaign_from_the_best_code(workspace, model):
    supervisor = workspace.start(*workspace.options(("A = 1.0", "A = 0.5"), BLOCK), "--allow-unsandboxed")
    workspace.wait(lambda state: state.best_id == 1)
    attachment = _switch_agent(workspace.folder, {"agent": "openai", "budget": "300"})
    assert supervisor.wait() == 0 and workspace.state.settings.agent == "command"
    (folder,) = (folder for folder in campaigns(workspace.path) if folder != workspace.folder)
    new = CampaignReader(folder)
    assert new.alive and attachment.identity == folder.identity
    assert (new.state.settings.agent, new.state.settings.budget) == ("openai", 300)
    assert new.files(new.state.start)["train.py"] == SCRIPT.replace("A = 1.0", "A = 0.5")
