"""The real SDK, over HTTP, against a scripted server. Most tests run once for each API."""

import socket
import threading
import time

import pytest

from autoresearch_tui.agents.base import Broken, CapReached, NoProposal, Unavailable
from autoresearch_tui.agents.openai import agent
from autoresearch_tui.agents.openai.endpoint import Endpoint
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.values import Code, Result
from autoresearch_tui.errors import Cancelled, UsageError, UserError
from tests.agents.campaign import CampaignFixture
from tests.agents.scripted_model import CACHED, INPUT, OUTPUT, Refusal, ScriptedModel, Turn
from tests.support import SCRIPT, wait_for

KEY = "sk-test-0123456789"
EDIT = ("edit", {"old": "A = 1.0", "new": "A = 0.5"})
SUBMIT = ("submit", {"description": "Halve A", "hypothesis": "A is too large."})
IDEA = Turn("I will halve A.", [EDIT, SUBMIT])
EDITED = SCRIPT.replace("A = 1.0", "A = 0.5")
OVERFLOW = Refusal(400, {"code": "context_length_exceeded", "message": "Too long."})
only_chat = pytest.mark.parametrize("api", ["chat"])
mostly_chat = pytest.mark.parametrize("api", ["chat", pytest.param("responses", marks=pytest.mark.slow)])
only_responses = pytest.mark.parametrize("api", ["responses"])


@pytest.fixture(params=["responses", "chat"])
def api(request):
    return request.param


@pytest.fixture
def server(monkeypatch):
    with ScriptedModel(IDEA) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setattr(agent, "FIRST_PAUSE", 0.001)
        yield server


@pytest.fixture
def scripted(api, server, workspace):
    def scripted(*turns, model="gpt-6.2-sol", **options):
        server.turns = list(turns)
        base_url = server.url if api == "chat" else None
        return CampaignFixture(workspace, agent="openai", base_url=base_url, model=model, **options)

    return scripted


def test_an_idea_streams_uses_the_tools_and_is_priced(scripted, server):
    looking = [
        ("read_file", {"path": "."}),
        ("show_experiment", {"id": 0}),
        ("write_notebook", {"text": "A?"}),
    ]
    campaign = scripted(Turn(calls=looking, reasoning="Let me look around first."), IDEA)
    proposal = campaign.propose()
    assert (proposal.files["train.py"], proposal.description, proposal.hypothesis) == (
        EDITED,
        *SUBMIT[1].values(),
    )
    assert "".join(campaign.entries("reasoning")) == "Let me look around first."
    assert "".join(campaign.entries("text")) == "I will halve A."
    tools = ["read .", "look at #0", "write the notebook", "edit train.py", "submit: Halve A"]
    assert campaign.entries("tool") == tools
    assert "Lower the score." in server.request_text(0)
    assert "program.md\\ntrain.py" in server.request_text(1)
    assert "Run 1 (full): 3.0000" in server.request_text(1)
    assert campaign.state.notebook == "A?"
    usage = campaign.state.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (
        2 * INPUT,
        2 * CACHED,
        2 * OUTPUT,
    )
    assert 0.01 < usage.dollars < 0.1
    assert not usage.unpriced_tokens


@only_responses
def test_responses_stores_nothing_and_replays_reasoning(scripted, server):
    scripted(Turn("Editing.", [EDIT], reasoning="Hm."), Turn(calls=[SUBMIT])).propose()
    request = server.requests[1]
    assert request["store"] is False
    assert request["reasoning"]["effort"]
    assert request["prompt_cache_key"] == server.requests[0]["prompt_cache_key"]
    reasoning, message, call, output = request["input"][2:]
    assert (reasoning["encrypted_content"], message["phase"]) == ("sealed", "commentary")
    assert call["call_id"] == output["call_id"]


@only_responses
def test_a_parameter_that_the_model_refuses_is_left_out(scripted, server):
    refusals = [
        Refusal(400, {"param": f"reasoning.{name}", "message": "No."}) for name in ("summary", "effort")
    ]
    assert scripted(*refusals, IDEA).propose().files["train.py"] == EDITED
    assert [request.get("reasoning") for request in server.requests[1:]] == [{"effort": "medium"}, None]


@only_chat
def test_only_tracked_files_of_the_workspace_can_be_read(scripted, server, workspace):
    (workspace.path / ".env").write_text("untracked words")
    paths = [".env", "../work/.env", str(workspace.path / ".env"), ".git/config", "a\0b"]
    campaign = scripted(Turn(calls=[("read_file", {"path": path}) for path in paths]), IDEA)
    campaign.propose()
    assert server.request_text().count("The workspace has no") == len(paths)
    assert "untracked words" not in server.request_text()


@pytest.mark.parametrize("ending", ["cut", "dropped", "failed", "error", "length", "garbage"])
def test_a_broken_stream_is_asked_for_again_and_its_calls_never_run(scripted, server, ending):
    broken = Turn("Half a thought", [("edit", {"old": "B = 1.0", "new": "B = 9.0"})], ending=ending)
    campaign = scripted(broken, IDEA)
    assert campaign.propose().files["train.py"] == EDITED
    assert server.requests[0] == server.requests[1]
    assert len(campaign.entries("fault")) == 1
    assert campaign.state.usage.input_tokens > INPUT  # the broken reply is billed too


@pytest.mark.parametrize(
    ("turn", "requests", "words"),
    [
        (Turn("Half", ending="cut"), 3, "ended early"),
        (Turn("Shall I go on?"), 3, "called no tool"),
        (Turn("La " * 70_000), 3, "past the limit"),
        (Turn(calls=[("edit", '{"old": ')]), 7, "invalid tool calls"),
        (Turn(calls=[SUBMIT]), 3, "unchanged"),
        (Turn(calls=[("show_experiment", {"id": 0})]), 8, "submitted nothing"),
        (Refusal(500, {"message": "Failed to parse input at pos 22: <tool_call>"}), 3, "cannot parse"),
        (OVERFLOW, 3, "context is too small"),
    ],
)
@mostly_chat
def test_retries_are_bounded(scripted, server, turn, requests, words, monkeypatch):
    monkeypatch.setattr(agent, "MAX_REPLIES", 8)
    with pytest.raises(NoProposal, match=words):
        scripted(turn).propose()
    assert len(server.requests) == requests


def test_malformed_calls_are_explained_to_the_model(scripted, server):
    calls = [("edit", '{"old": '), ("shell", {}), ("edit", {"old": "= 1.0", "new": ""}), ("submit", "[]")]
    assert scripted(Turn(calls=calls), IDEA).propose().files["train.py"] == EDITED
    for words in ("cannot be used", "no such tool", "occurs 3 times"):
        assert words in server.request_text()


@only_chat
def test_a_half_made_idea_is_not_submitted(scripted, server):
    missed, mended = (("edit", {"old": old, "new": "B = 0.5"}) for old in ("B = 7", "B = 1.0"))
    campaign = scripted(Turn(calls=[EDIT, missed, SUBMIT]), Turn(calls=[mended, SUBMIT]))
    assert campaign.propose().files["train.py"] == EDITED.replace("B = 1.0", "B = 0.5")


@only_chat
def test_a_refused_edit_is_explained_and_can_be_mended(scripted, server):
    break_it, mend_it = (
        ("edit", {"old": "A = 1.0", "new": "A = ("}),
        ("edit", {"old": "A = (", "new": "A = 0.5"}),
    )
    assert (
        scripted(Turn(calls=[break_it, SUBMIT]), Turn(calls=[mend_it, SUBMIT])).propose().files["train.py"]
        == EDITED
    )
    assert "does not parse" in server.request_text()


@pytest.mark.parametrize("overflow", [OVERFLOW, Refusal(400, {"type": "exceed_context_size_error"})])
@mostly_chat
def test_an_overflow_starts_again_with_a_shorter_prompt(scripted, server, overflow):
    campaign = scripted(Turn(calls=[EDIT]), overflow, IDEA)
    for number in range(1, 25):
        campaign.add_experiment(f"Idea {number}", Code(commit=campaign.commit, base=0), Result(score=4.0))
        campaign.record(e.Decided(experiment=number, status="reverted", by="judge", reason="worse"))
    campaign.say("Keep it small.")
    assert campaign.propose().files["train.py"] == EDITED
    assert len(server.request_text(2)) < len(server.request_text(0))
    assert "Keep it small." in server.request_text(2)


def test_a_short_rate_limit_is_sat_out_and_a_long_one_is_handed_back(scripted, server):
    limit = {"code": "rate_limit_exceeded", "message": "Slow down."}
    campaign = scripted(
        Refusal(429, limit, {"retry-after-ms": "20"}), IDEA, Refusal(429, limit, {"retry-after": "900"})
    )
    assert campaign.propose().files["train.py"] == EDITED
    before = time.time()
    with pytest.raises(Unavailable, match="rate-limiting") as caught:
        campaign.propose()
    assert before + 900 <= caught.value.until <= time.time() + 900
    assert len(server.requests) == 3


@only_chat
def test_a_repair_is_worth_a_longer_wait(scripted, monkeypatch):
    monkeypatch.setattr(agent, "MAX_WAIT", 0)
    campaign = scripted(Refusal(429, {"message": "Slow down."}, {"retry-after-ms": "50"}), IDEA)
    campaign.add_crash()
    assert campaign.propose(repair=1).files["train.py"] == EDITED


def test_an_outage_is_no_retry_storm(scripted, server):
    with pytest.raises(Unavailable, match="unavailable"):
        scripted(Refusal(503, {"message": "Back soon."})).propose()
    assert len(server.requests) == 3


def test_a_server_that_hangs_is_left(scripted, monkeypatch):
    monkeypatch.setattr(agent, "SILENCE_SECONDS", 0.05)
    with pytest.raises(Unavailable, match="does not answer"):
        scripted(Turn(ending="hang")).propose()


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        (
            Refusal(401, {"message": f"Incorrect API key provided: {KEY}"}),
            "refused the key in OPENAI_API_KEY",
        ),
        (Refusal(429, {"type": "insufficient_quota", "message": f"{KEY} is out."}), "no credit left"),
        (Refusal(402, {"code": 402, "message": "Insufficient credits"}), "no credit left"),
        (Refusal(404, {"code": "model_not_found", "message": "No such model"}), "check --model"),
        (Refusal(400, {"message": "tools param requires --jinja flag"}), "--jinja"),
    ],
)
@mostly_chat
def test_what_cannot_mend_itself_is_said_once(scripted, server, refusal, words):
    with pytest.raises(Broken, match=words) as caught:
        scripted(refusal).propose()
    assert KEY not in str(caught.value)
    assert len(server.requests) == 1


@only_chat
@pytest.mark.parametrize("status", [400, 403, 404])
def test_a_refusal_from_a_server_that_has_answered_does_not_end_the_models_night(scripted, status):
    campaign = scripted(IDEA, Refusal(status, {"message": "The tunnel is offline."}), IDEA)
    campaign.propose()
    with pytest.raises(NoProposal, match="offline"):
        campaign.propose()
    assert campaign.propose().files["train.py"] == EDITED


@only_chat
def test_geminis_signatures_go_back_and_mistrals_parts_are_read(scripted, server):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    signed = {"google": {"thought_signature": "sealed"}}
    deltas = [
        {"content": [thought, {"type": "text", "text": "Editing."}]},
        {
            "tool_calls": [
                {"id": "a", "function": {"name": "edit", "arguments": EDIT[1]}, "extra_content": signed}
            ]
        },
    ]
    campaign = scripted(Turn(deltas=deltas), Turn(calls=[SUBMIT]))
    assert campaign.propose().files["train.py"] == EDITED
    assert (campaign.entries("reasoning"), campaign.entries("text")) == (["Hm."], ["Editing."])
    assert server.requests[1]["messages"][2]["tool_calls"][0]["extra_content"] == signed


@only_chat
def test_a_block_of_reasoning_goes_back_whole(scripted, server):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0}
    pieces = [text | {"text": "Let", "signature": ""}, text | {"text": " me."}, text | {"signature": "s"}]
    encrypted = [sealed | {"data": "a"}, sealed | {"data": "b"}]
    deltas = [{"reasoning": piece.get("text"), "reasoning_details": [piece]} for piece in pieces + encrypted]
    scripted(Turn(calls=[EDIT], deltas=deltas), Turn(calls=[SUBMIT])).propose()
    message = server.requests[1]["messages"][2]
    assert message["reasoning_details"] == [text | {"text": "Let me.", "signature": "s"}, *encrypted]
    assert "reasoning" not in message


@only_chat
@pytest.mark.parametrize(
    ("name", "sent", "replayed"), [("reasoning_content", "", ["", ""]), ("reasoning", "Hm.", ["Hm.", None])]
)
def test_reasoning_goes_back_under_its_own_name(scripted, server, name, sent, replayed):
    look = ("read_file", {"path": "."})
    scripted(Turn(calls=[look], deltas=[{name: sent}]), Turn(calls=[look]), IDEA).propose()
    assert [message.get(name) for message in server.requests[2]["messages"][2::2]] == replayed


@only_chat
def test_a_model_that_takes_tools_only_in_responses_is_asked_there(scripted, server):
    refusal = Refusal(400, {"param": "reasoning_effort", "message": "For function tools, use /v1/responses."})
    campaign = scripted(lambda request: refusal if "messages" in request else IDEA)
    assert campaign.propose().files["train.py"] == campaign.propose().files["train.py"] == EDITED
    assert ["input" in request for request in server.requests] == [False, True, True]


@only_chat
def test_a_server_that_cuts_the_prompt_in_silence_is_named(scripted):
    with pytest.raises(Broken, match=r"read only 300 tokens.*OLLAMA_CONTEXT_LENGTH"):
        scripted(Turn("What a nice script.", usage={"prompt_tokens": 300})).propose()


@only_chat
def test_claude_is_asked_to_cache_unless_the_server_refuses(scripted, server):
    refusal = Refusal(400, {"message": "Unknown field: cache_control"})
    scripted(Turn(calls=[EDIT]), refusal, Turn(calls=[SUBMIT]), model="anthropic/claude-opus-5.5").propose()
    marked = [["cache_control" in str(each) for each in request["messages"]] for request in server.requests]
    assert marked == [[True, True], [True, False, False, True], [False] * 4]


@only_chat
@pytest.mark.parametrize(
    ("usage", "output", "dollars"),
    [
        ({"total_tokens": INPUT + 6_000, "cost": 0.5}, 6_000, 0.5),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 10}}, OUTPUT, 10.5),
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, OUTPUT, 0.5),
    ],
)
def test_thinking_and_the_users_own_provider_key_are_charged(scripted, usage, output, dollars):
    campaign = scripted(Turn(calls=[EDIT, SUBMIT], usage=usage))
    campaign.propose()
    assert (campaign.state.usage.output_tokens, campaign.state.usage.dollars) == (output, dollars)


@only_chat
@pytest.mark.parametrize(
    "refusal",
    [
        Refusal(402, {"code": 402, "message": "in_flight_budget_exhausted"}, {"Retry-After": "21.4"}),
        Refusal(429, {"message": "Please retry in 21.4s."}),
        Refusal(429, {"message": "Slow down.", "details": [{"retryDelay": "21.4s"}]}),
    ],
)
def test_a_refusal_that_names_a_wait_is_a_rate_limit(scripted, refusal):
    campaign, before = scripted(refusal), time.time()
    with pytest.raises(Unavailable) as caught:
        campaign.propose()
    assert before + 21.4 <= caught.value.until <= time.time() + 21.4


@only_chat
def test_half_an_emoji_spoils_nothing(scripted):
    campaign = scripted(Turn("Smile \ud83d", [EDIT]), Turn(calls=[SUBMIT]))
    assert campaign.propose().files["train.py"] == EDITED


def test_an_echoed_key_is_never_stored(scripted):
    echoes = [("write_notebook", {"text": KEY}), (KEY, {}), ("read_file", {"path": KEY}), EDIT]
    leak = ("edit", {"old": "B = 1.0", "new": f"B = {KEY!r}"})
    submit = ("submit", {"description": KEY, "hypothesis": KEY})
    campaign = scripted(
        Refusal(500, {"message": KEY}),
        Turn(calls=[leak, submit]),
        Turn(f"It is {KEY}.", [("edit", {"old": repr(KEY), "new": "1.0"}), *echoes, submit], reasoning=KEY),
    )
    assert KEY not in repr(campaign.propose()) + campaign.stored()
    assert "".join(campaign.entries("text")) == "It is [key]."


def test_words_show_while_the_reply_is_open_and_cancelling_ends_it(scripted):
    campaign = scripted(Turn("Thinking about layers", ending="hang"))

    def cancel_once_shown():
        try:
            wait_for(lambda: "".join(campaign.entries("text")) == "Thinking about ")
        finally:
            campaign.cancel.set()

    threading.Thread(target=cancel_once_shown).start()
    with pytest.raises(Cancelled):
        campaign.propose()
    assert campaign.state.usage.dollars


@pytest.mark.parametrize(("model", "words"), [("gpt-6.2-sol", r"\$0.03"), ("llama-3.3-70b", "12k tokens")])
@mostly_chat
def test_the_cap_stops_an_idea_midway(scripted, server, model, words):
    campaign = scripted(Turn(calls=[("read_file", {"path": "train.py"})]), model=model, max_cost=0.03)
    for _ in range(2):
        with pytest.raises(CapReached, match=words):
            campaign.propose()
    assert len(server.requests) == 2


def test_a_server_that_reports_no_usage_still_counts(scripted):
    campaign = scripted(Turn(calls=[EDIT, SUBMIT], usage=False), model="mystery")
    campaign.propose()
    assert campaign.state.usage.unpriced_tokens > 500
    assert campaign.state.usage.dollars == 0


def test_a_message_reaches_the_next_step_even_after_a_submission(scripted, server):
    campaign = scripted(
        Turn(calls=[EDIT, SUBMIT], meanwhile=lambda: campaign.say("Mind B.")), Turn(calls=[SUBMIT])
    )
    campaign.propose()
    assert ("Mind B." in server.request_text(0), "Mind B." in server.request_text(1)) == (False, True)
    assert campaign.state.messages[0].read
    assert campaign.entries("user") == ["Mind B."]


@only_chat
def test_a_repair_is_charged_to_its_experiment_and_may_be_declined(scripted, server):
    campaign = scripted(Turn(calls=[("show_experiment", {"id": 1})]), IDEA, Turn("It cannot work."))
    campaign.add_crash()
    assert campaign.propose(repair=1).files["train.py"] == EDITED
    assert "choose something else" not in server.request_text(0)
    assert "> NameError: no such thing as D" in server.request_text(1)
    assert campaign.state.experiments[1].usage.input_tokens == 2 * INPUT
    with pytest.raises(NoProposal, match="no repair"):
        campaign.propose(repair=1)
    assert len(server.requests) == 3


def test_check_asks_the_model_only_where_the_list_leaves_a_doubt(scripted, server):
    campaign = scripted(Turn("OK"))
    campaign.agent.check()
    assert not server.requests
    # Azure lists no deployments, and Anthropic shows its list to no bearer of a key.
    for server.models in (["other"], Refusal(404, {}), Refusal(401, {"message": KEY})):
        campaign.agent.check()
    assert len(server.requests) == 3
    assert len(server.request_text()) < 200


@pytest.mark.parametrize(
    ("model", "refusal", "words"),
    [
        ("gpt-6.2-sol", Refusal(401, {"message": KEY}), "refused the key"),
        ("gpt-6.2-sol", Refusal(400, {"message": "API key not valid."}), "key not valid"),
        ("gpt-6.2-slo", Refusal(400, {"message": "Not a valid model ID"}), "Did you mean gpt-6.2-sol"),
    ],
)
@mostly_chat
def test_check_finds_a_bad_key_or_model_behind_a_public_list(scripted, monkeypatch, model, refusal, words):
    monkeypatch.setattr(Endpoint, "local", False)
    with pytest.raises(UserError, match=words):
        scripted(refusal, model=model).agent.check()


@only_responses
def test_check_names_the_missing_key(scripted, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(UserError, match="needs a key in OPENAI_API_KEY"):
        scripted(IDEA).agent.check()


@only_chat
def test_a_local_server_needs_no_key_and_its_only_model_no_name(scripted, server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    campaign = scripted(IDEA, model=None)
    server.models = ["one", "two"]
    with pytest.raises(UsageError, match="--model, for example one, two"):
        campaign.agent.check()
    server.models = ["one"]
    campaign.propose()
    assert server.requests[0]["model"] == "one"
    assert "org-private" not in str(server.headers[-1])


def test_a_server_that_is_down(workspace):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        campaign = CampaignFixture(
            workspace, agent="openai", base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        )
        with pytest.raises(UserError, match="cannot be reached"):
            campaign.agent.check()
        with pytest.raises(Unavailable, match="cannot be reached"):
            campaign.propose()
