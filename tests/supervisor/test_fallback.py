"""When an agent that failed is asked again, and when the user is called."""

import time
from types import SimpleNamespace

import pytest

from autoresearch_tui.agents.base import Broken, CapReached, NoProposal
from autoresearch_tui.campaign import events as e
from autoresearch_tui.errors import UserError
from autoresearch_tui.supervisor.ideas import fallback
from autoresearch_tui.supervisor.notify import calls_user, check_notifications
from tests.agents.campaign import CampaignFixture


@pytest.fixture
def campaign(workspace):
    return CampaignFixture(workspace, agent="openai")


@pytest.fixture
def agents(campaign):
    return fallback.AgentFallback(campaign)


@pytest.fixture
def fail(campaign, agents, monkeypatch):
    def fail(fault):
        """Fails the model, lets its wait pass, and returns whether the user was called."""
        agents.record_failure(agents.chosen, fault)
        away = campaign.state.away
        assert agents.filler().name == "tuner"
        assert away.until <= time.time() + 900
        with monkeypatch.context() as patch:
            patch.setattr(fallback, "time", SimpleNamespace(time=lambda: away.until))
            agents.update_absence()
        assert not campaign.state.away
        return calls_user(campaign.state, away)

    return fail


def test_a_refusal_is_asked_again_and_calls_the_user_once(agents, fail):
    assert [fail(Broken("No credit.")) for _ in range(7)] == [True] + [False] * 6
    agents.chosen.failures = 0  # as an idea does
    assert fail(Broken("No credit."))


def test_a_model_that_keeps_failing_calls_the_user(fail):
    assert [fail(NoProposal("No edit.")) for _ in range(6)] == [False] * 4 + [True, False]


def test_a_cap_on_extra_usage_ends_with_the_plans_reset(fail):
    assert fail(CapReached("The cap is reached.", time.time() + 60))


def exhaust_the_tuner(agents):
    while tuner := agents.filler():
        agents.record_failure(tuner, NoProposal("Every setting is in flight."))


def test_the_tuner_that_stands_in_is_asked_again_after_a_result(campaign, agents):
    campaign.add_crash()
    agents.record_failure(agents.chosen, CapReached("The cap is reached."))
    exhaust_the_tuner(agents)
    campaign.record(e.Decided(experiment=1, status="crashed", by="judge", reason=""))
    assert not agents.dead_end()
    assert agents.filler().name == "tuner"


def test_only_a_lasting_refusal_ends_a_campaign_with_nothing_to_tune(campaign, agents):
    endings = []
    for _ in range(fallback.HOPELESS):
        agents.record_failure(agents.chosen, Broken("No credit."))
        exhaust_the_tuner(agents)
        endings.append(agents.dead_end())
        campaign.record(e.AgentBack())
    assert endings == [None] * (fallback.HOPELESS - 1) + ["No credit."]


def test_a_mistyped_notification_url_is_refused_without_being_quoted(monkeypatch):
    monkeypatch.setenv("AUTORESEARCH_NOTIFY", "json://127.0.0.1/ jsno://127.0.0.1/private")
    with pytest.raises(UserError, match="URL 2 in") as caught:
        check_notifications()
    assert "private" not in str(caught.value)
