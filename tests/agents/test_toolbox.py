"""The tools that every language model gets, called by a scripted one."""

import time

import pytest

from autoresearch_tui.agents import dry_run_report, recipes, transcript
from autoresearch_tui.agents.base import NoProposal
from autoresearch_tui.campaign.values import Result
from tests.agents.campaign import CampaignFixture
from tests.agents.scripted_model import Refusal, ScriptedModel, Turn
from tests.support import SCRIPT

SUBMIT = ("submit", {"description": "The last idea", "hypothesis": ""})
DRY_RUN = ("dry_run", {})


def edit(name, value):
    return "edit", {"old": f"{name} = 1.0", "new": f"{name} = {value}"}


def queue(description):
    return "queue", {"description": description, "hypothesis": ""}


def edited(**values):
    script = SCRIPT
    for name, value in values.items():
        script = script.replace(f"{name} = 1.0", f"{name} = {value}")
    return script


@pytest.fixture
def server():
    with ScriptedModel(Turn()) as server:
        yield server


@pytest.fixture
def campaign(workspace, server):
    return CampaignFixture(workspace, agent="openai", base_url=server.url, model="gpt-6.2-sol")


@pytest.fixture
def play(campaign, server):
    """Each reply is a list of calls, or a turn."""

    def play(*replies, **fields):
        server.turns = [Turn(calls=reply) if isinstance(reply, list) else reply for reply in replies]
        return campaign.propose(**fields)

    return play


def answers(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]


def test_only_the_tools_that_can_work_are_offered(play, server):
    play([edit("A", 2), SUBMIT])
    play([edit("A", 2), SUBMIT], dry_runs=1, may_queue=1)
    few, more = ({tool["function"]["name"] for tool in request["tools"]} for request in server.requests)
    assert more - few == {"dry_run", "queue"}
    assert "apply_recipe" not in more


def test_a_result_that_comes_while_it_works_is_told_with_the_next_answer(campaign, play, server):
    def dry_run(script):
        campaign.add_failure("Less B", edited(B=0.9))
        return "It ran."

    play([edit("A", 2), DRY_RUN, edit("C", 2)], [SUBMIT], dry_runs=1, dry_run=dry_run)
    before, during, after = answers(server)
    assert before == after == "Edited."
    assert during.startswith("It ran.\n\nResults that came in meanwhile:\n- #1 Less B: reverted")


def test_near_misses_combine_in_one_reply(campaign, play):
    campaign.add_failure("Less A", edited(A=0.9))
    campaign.add_failure("Less B", edited(B=0.9))
    applied = [("apply_experiment", {"id": number}) for number in (1, 2, 2)]
    assert play([edit("C", 0.9), *applied, SUBMIT]).files["train.py"] == edited(A=0.9, B=0.9, C=0.9)


def test_a_conflict_is_shown_and_the_rest_is_applied(campaign, play, server):
    campaign.add_failure("Less A and C", edited(A=0.9, C=0.9))
    proposal = play([edit("A", 0.7), ("apply_experiment", {"id": 1}), SUBMIT], [SUBMIT])
    assert proposal.files["train.py"] == edited(A=0.7, C=0.9)
    assert "The script has:\n```\nA = 0.7\n```\nThe change has:\n```\nA = 0.9\n```" in answers(server)[1]
    assert answers(server)[2].startswith("Not done")


def test_reset_goes_to_the_first_script_or_to_an_experiments(campaign, play, server):
    campaign.add_failure("Less A", edited(A=0.9))
    assert play([edit("B", 2), ("reset", {}), edit("C", 2), SUBMIT]).files["train.py"] == edited(C=2)
    assert play([edit("B", 2), ("reset", {"id": 1}), edit("C", 2), SUBMIT]).files["train.py"] == edited(
        A=0.9, C=2
    )
    play([("reset", {"id": 7}), ("apply_experiment", {"id": 0})], [edit("C", 2), SUBMIT])
    assert "numbered 0 to 1" in answers(server)[0]
    assert "baseline" in answers(server)[1]


def test_recipes_are_listed_with_their_fate_read_and_applied(campaign, play, server, monkeypatch):
    def recipe(name, *edits):
        edits = tuple(recipes.Edit(new, replace=old) for old, new in edits)
        return recipes.Recipe(name, f"Use {name}", "It helps.", "A paper.", {"cpu": 0.1}, edits)

    library = [recipe("one", ("A = 1.0", "A = 3")), recipe("two", ("B = 1.0", "B = 3"), ("C = 1.0", "C = 3"))]
    monkeypatch.setattr(recipes, "library", lambda _: library)
    campaign.add_failure("Use one", edited(A=3))
    reading = [("show_recipe", {}), ("show_recipe", {"name": "two"}), ("show_recipe", {"name": "six"})]
    applying = [edit("B", 2), *(("apply_recipe", {"name": name}) for name in ("one", "two"))]
    assert play(reading, applying, [SUBMIT]).files["train.py"] == edited(A=3, B=2, C=3)
    listing, read, unknown, *_, partly = answers(server)
    assert "one: #1 Use one: reverted" in listing and "two: Use two: not tried" in listing
    assert all(words in read for words in ("It helps.", "A paper.", "+C = 3"))
    assert "The recipes are one, two" in unknown
    assert "B = 3" in partly.partition("Not applied")[2]


def test_an_idea_like_a_failure_is_held_once_unless_the_model_knows_of_it(campaign, play, server):
    campaign.add_failure("Raise the matrix rate to 2", edited(A=2))
    submit = ("submit", {"description": "Raise the matrix rate to 3", "hypothesis": ""})
    assert play([edit("A", 3), submit], [submit]).files["train.py"] == edited(A=3)
    assert "#1 Raise the matrix rate to 2" in answers(server)[1]
    play([("find_similar", {"description": "matrix rate"})], [edit("A", 3), submit])
    assert "#1 Raise" in answers(server)[0]
    play([edit("A", 3), SUBMIT])
    assert len(server.requests) == 5


def test_a_dry_run_gets_the_edits_so_far_and_its_wait_is_not_the_models_time(play, server, monkeypatch):
    scripts = []

    def dry_run(script):
        scripts.append(script)
        monkeypatch.setattr(
            time, "monotonic", lambda now=time.monotonic: now() + 120 * transcript.TASK_MINUTES
        )
        time.sleep(2 * transcript.TICK)
        return "No errors."

    play([edit("A", 2), DRY_RUN, DRY_RUN], [SUBMIT], dry_run=dry_run, dry_runs=3)
    assert (scripts, answers(server)[1:]) == ([edited(A=2)], ["No errors."] * 2)


def test_queued_ideas_are_separate_distinct_and_bounded(play, server):
    queued = []
    last = play(
        [edit("A", 2), queue("One"), edit("A", 2), queue("The same"), edit("B", 2), SUBMIT],
        [("reset", {}), edit("B", 2), queue("Two"), edit("C", 2), queue("Three")],
        [SUBMIT],
        queue=queued.append,
        may_queue=2,
    )
    assert [idea.files["train.py"] for idea in (*queued, last)] == [edited(A=2), edited(B=2), edited(C=2)]
    assert "queued this code already" in answers(server)[3]
    assert "No more can be queued" in answers(server)[-1]


def test_a_model_may_stop_at_what_it_has_queued(play):
    queued = []
    with pytest.raises(NoProposal, match="beyond those"):
        play([edit("A", 2), queue("One")], Turn("That is all."), queue=queued.append, may_queue=2)
    assert len(queued) == 1


def test_a_message_comes_before_an_idea_is_queued(campaign, play, server):
    queued = []
    first = Turn(calls=[edit("A", 2), queue("One")], meanwhile=lambda: campaign.say("Leave A alone."))
    play(first, [("reset", {}), edit("B", 2), SUBMIT], queue=queued.append, may_queue=1)
    assert not queued
    assert "Leave A alone." in server.request_text()


def test_after_an_overflow_the_model_is_told_what_it_queued(play, server):
    overflow = Refusal(400, {"code": "context_length_exceeded", "message": "Too long."})
    play([edit("A", 2), queue("Double A")], overflow, [edit("B", 2), SUBMIT], queue=[].append, may_queue=1)
    assert "Double A" in server.requests[-1]["messages"][1]["content"]


def test_a_learning_rate_is_found_under_its_constants_name(campaign, play, server):
    campaign.add_failure("OTHER_LR 0.005 → 0.012", edited(A=2))
    campaign.add_failure("A learnt pointer", edited(B=2))
    play([("find_similar", {"description": "A higher learning rate"})], [edit("C", 3), SUBMIT])
    assert "OTHER_LR" in answers(server)[0] and "pointer" not in answers(server)[0]


def test_a_script_that_failed_its_dry_run_is_held_once(play, server):
    queued = []
    failure = dry_run_report.failure(Result(cause="exception", detail="No D.", excerpt="No D.\n"))
    last = play(
        [edit("A", 2), DRY_RUN, queue("One")],
        [edit("B", 2), queue("Mended"), edit("C", 2), DRY_RUN, SUBMIT],
        [SUBMIT],
        dry_run=lambda _: failure,
        dry_runs=2,
        queue=queued.append,
        may_queue=1,
    )
    assert [idea.files["train.py"] for idea in (*queued, last)] == [edited(A=2, B=2), edited(C=2)]
    assert answers(server)[1] == "The dry run failed (exception): No D."
    assert all("failed its dry run" in answers(server)[call] for call in (2, 7))
    assert "The queue is full" in answers(server)[4]


def test_a_traceback_keeps_the_scripts_frames_and_the_one_that_raised():
    paths = ["harness/cli.py", "train.py", "site-packages/a.py", "site-packages/b.py", "site-packages/c.py"]
    frames = "".join(f'  File "/x/{path}", line 1, in f\n    call()\n    ^^^^^^\n' for path in paths)
    report = dry_run_report.failure(Result(cause="exception", excerpt=f"{frames}TypeError: Bad"))
    assert [path for path in paths if path in report] == ["train.py", "site-packages/c.py"]
    assert report.count("call()") == 2 and report.endswith("> TypeError: Bad")
