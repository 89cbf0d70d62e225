"""The cap and its wording, the offers, and where keys may go."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.agents import offers
from autoresearch_tui.agents.base import make_agent
from autoresearch_tui.agents.meter import Tokens, price
from autoresearch_tui.agents.openai.endpoint import endpoint_for
from autoresearch_tui.agents.transcript import TranscriptWriter
from autoresearch_tui.campaign import spending
from autoresearch_tui.campaign.settings import Settings, changed
from autoresearch_tui.campaign.state import Experiment, State
from autoresearch_tui.campaign.values import Code, Conditions, Usage
from autoresearch_tui.errors import UsageError

OPENAIS, OTHERS = "sk-proj-0123456789", "sk-or-v1-0123456789"


@pytest.mark.parametrize(
    ("agent", "usage", "line"),
    [
        ("tuner", Usage(), ""),
        ("openai", Usage(), "cap $25"),
        ("openai", Usage(dollars=0.001), "<$0.01 of $25"),
        ("openai", Usage(dollars=25.1), "$25.10 of $25, cap reached"),
        ("openai", Usage(unpriced_tokens=41_000), "41k of 10M tokens, price unknown"),
        ("openai", Usage(unpriced_tokens=10**7), "10M of 10M tokens, price unknown, cap reached"),
        (
            "openai",
            Usage(dollars=20, unpriced_tokens=2 * 10**6),
            "$20.00 + 2M unpriced tokens of $25, cap reached",
        ),
        ("claude", Usage(subscription_tokens=10**9), "1B tokens on a subscription"),
    ],
)
def test_spending_against_the_cap(agent, usage, line):
    assert spending.spend_line(State(settings=Settings(agent=agent), usage=usage)) == line


def test_an_unknown_price_is_never_zero_dollars():
    assert spending.usage_text(Usage(input_tokens=900, unpriced_tokens=900)) == "price unknown · 900 tokens"
    assert spending.usage_text(Usage(input_tokens=41_000, dollars=0.12)) == "$0.12 · 41k tokens"


def test_the_cap_is_forecast_from_the_pace_so_far():
    experiments = [
        Experiment(
            id=n, code=Code(commit=""), description="", usage=Usage(dollars=1), opened=n * 900, decided=1
        )
        for n in range(5)
    ]
    state = State(settings=Settings(agent="openai"), usage=Usage(dollars=5), experiments=experiments)
    assert spending.spend_line(state, now=5 * 900) == "$5.00 of $25, cap in about 5 h"


def test_an_open_model_has_a_price_only_at_a_host_that_sells_it():
    tokens, local = Tokens(10_000, 500), "http://localhost:8080/v1"
    assert price(tokens, "openai/gpt-oss-120b", "https://openrouter.ai/api/v1")
    assert price(tokens, "gpt-oss-120b", local) is None
    assert price(tokens, "models/gemini-2.5-pro", local)
    assert price(tokens, "gpt-6.2-sol", local) > price(
        Tokens(10_000, 500, cached=9_000), "gpt-6.2-sol", local
    )


@pytest.mark.parametrize(
    ("url", "environment", "sent"),
    [
        (None, {"OPENAI_API_KEY": OPENAIS, "AUTORESEARCH_API_KEY": OTHERS}, OPENAIS),
        ("https://api.openai.com/v1", {"OPENAI_API_KEY": OPENAIS}, OPENAIS),
        ("http://localhost:4000/v1", {"OPENAI_API_KEY": OPENAIS}, OPENAIS),
        ("https://api.openai.com.example/v1", {"OPENAI_API_KEY": OPENAIS}, ""),
        ("https://host.example/v1", {"OPENAI_API_KEY": OTHERS}, OTHERS),
        ("https://host.example/v1", {"OPENAI_API_KEY": OPENAIS, "OPENROUTER_API_KEY": OTHERS}, ""),
        ("https://host.example/v1", {"OPENAI_API_KEY": OPENAIS, "AUTORESEARCH_API_KEY": OTHERS}, OTHERS),
        ("https://openrouter.ai/api/v1", {"OPENAI_API_KEY": OPENAIS, "OPENROUTER_API_KEY": OTHERS}, OTHERS),
    ],
)
def test_openais_key_goes_to_no_other_host(monkeypatch, url, environment, sent):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert endpoint_for(Settings(base_url=url)).key == sent


@pytest.mark.parametrize(
    "options",
    [
        {"agent": "acp"},
        {"agent": "command", "agent_command": " "},
        {"agent": "acp", "agent_command": "'unclosed"},
        {"agent": "command", "agent_command": f"my-agent --key {OTHERS}0123456789"},
        {"agent": "openai", "base_url": "localhost:8080"},
        {"agent": "openai", "base_url": "http://localhost:port"},
    ],
)
def test_an_agent_that_cannot_be_made_is_wrong_use(options):
    with pytest.raises(UsageError):
        make_agent(Settings(**options))


class RecordedTranscript:
    text = ""

    def add(self, _kind, text):
        self.text += text


@given(st.lists(st.sampled_from([OTHERS, "s", "sk-or ", " ", "layers\n"]), max_size=8), st.data())
def test_a_key_is_hidden_and_nothing_else_changes_wherever_the_stream_is_split(words, data):
    text, transcript = "".join(words), RecordedTranscript()
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", OTHERS)
        writer = TranscriptWriter(transcript)
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            writer.stream("text", text[start:end])
            writer.tick()
        writer.flush()
    hidden = r"(s|sk|sk-)?\[key\]"  # up to three letters are written before they are known to start a key
    assert re.fullmatch(hidden.join(map(re.escape, text.split(OTHERS))), transcript.text)


def test_offers_come_from_keys_and_installed_agents(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert offers.available_agents(None) == []
    monkeypatch.setenv("OPENAI_API_KEY", OPENAIS)
    (tmp_path / "gemini").touch(0o755)
    first, second = offers.available_agents(Conditions(budget=20, data="starter", device_kind="cpu"))
    assert changed(Settings(), first.options) == Settings(agent="openai", budget=300, data="tinystories")
    assert second.options["agent"] == "gemini"
    assert offers.available_agents(Conditions(budget=None, self_reported=True))[0].options == {
        "agent": "openai"
    }
