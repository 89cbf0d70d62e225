from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from autoresearch_tui.agents import history
from autoresearch_tui.agents.prompt import REPAIR_PHRASE, MessageFeed, build_prompt
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.values import Code, Result
from tests.agents.campaign import CampaignFixture
from tests.support import SCRIPT


@pytest.fixture
def campaign(workspace):
    return CampaignFixture(workspace)


def add_result(task, status="reverted", by="judge", description="An idea", **result):
    """Add an experiment to this reader's state alone, which is quicker than through the journal."""
    state = task.campaign.state
    number, code = len(state.experiments), Code(commit=task.commit, base=state.best_id)
    events = [
        e.Opened(number, "idea", "test", description, code),
        e.RunStarted(number, "full", "verdict", 42, None, 0, run=1),
        e.RunFinished(number, 1, Result(**{"score": 3.1, **result})),
        e.Decided(number, status, by, "as measured"),
    ]
    fold(state, events + [e.Promoted(number)] * (status == "kept"))


def test_it_has_every_part_with_the_stable_ones_first(campaign):
    first = build_prompt(campaign.task())
    campaign.say("Try a wider model.")
    campaign.record(e.NotebookWritten(text="B seems inert."))
    task = campaign.task(drafts=("Halve C",))
    add_result(task, description="Double B")
    second = build_prompt(task)
    assert second.stable == first.stable and second.text.startswith(second.stable)
    assert all(
        part in second.stable
        for part in ("Lower the score.", SCRIPT, "lowest `val_bpb`", "set that part aside")
    )
    parts = (
        "Try a wider model.",
        "B seems inert.",
        "Halve C",
        "#1 Double B: reverted",
        "A 1.0 → ",
        "noise",
    )
    assert all(part in second.changing for part in parts)


def test_it_is_under_twice_the_size_at_1000_experiments_as_at_50(campaign):
    task, sizes = campaign.task(), {}
    for number in range(1, 1001):
        status, by = (
            ("kept", "judge") if number % 6 == 0 else ("reverted", "user" if number % 17 == 0 else "judge")
        )
        add_result(
            task, status, by, f"Idea{number} " + "with many words " * 12, score=3 - number / 1e4, steps=900
        )
        if number in (50, 1000):
            sizes[number] = len(build_prompt(task).changing)
    assert sizes[1000] < 2 * sizes[50]


def test_program_md_is_read_afresh_and_may_be_absent_or_huge(campaign):
    task, path = campaign.task(), campaign.workspace.path / "program.md"
    path.write_bytes(b"One.\r\nTwo.\r\n")
    assert "One.\nTwo.\n" in build_prompt(task).stable
    path.write_text("Go on. " * 1_000_000)
    assert len(build_prompt(task).text) < 70_000 and "is cut here" in build_prompt(task).text
    path.unlink()
    assert "Standing orders" not in build_prompt(task).text


def add_trial(state, number, **result):
    run = len(state.experiments[number].runs) + 1
    started = e.RunStarted(number, "trial", "noise", 42, 2.0, 0, run=run)
    fold(state, [started, e.RunFinished(number, run, Result(**result))])


@pytest.mark.parametrize(
    ("score", "tokens", "cause"),
    [
        (2.8, 990, "as many tokens, so it learnt more from each"),
        (2.8, 500, "50% fewer tokens, but it learnt more"),
        (3.0, 500, "50% fewer tokens, which may explain all of it"),
        (3.5, 900, "10% fewer tokens, which explains up to about 0.0304; beyond that it learnt less"),
    ],
)
def test_speed_gets_no_more_of_the_blame_than_it_can_explain(campaign, score, tokens, cause):
    task = campaign.task()
    add_result(task, "kept", score=2.9, steps=100, tokens=1000)
    add_result(task, score=score, steps=tokens // 10, tokens=tokens)
    assert "explains up to" not in build_prompt(task).text
    add_trial(task.campaign.state, 1, score=3.3, steps=25, tokens=250)
    assert cause in build_prompt(task).text


def test_similar_ideas_are_found_by_their_rare_words(campaign):
    task = campaign.task()
    for description in ("Gated attention heads", "Wider attention", "Sharper attention", "Halve HEAD_LR"):
        add_result(task, description=description, steps=90)
    state = task.campaign.state
    assert [one.id for one in history.similar(state, "Add a gate to the attention", 2)] == [1, 3]
    assert history.similar(state, "Add the rotary", 5) == []
    (found,) = history.similar(state, "a higher lr", 5)
    assert history.line(state, found) == "#4 Halve HEAD_LR: reverted, as measured; 90 steps."


def test_a_plateau_asks_for_another_kind_of_idea(campaign):
    task = campaign.task()
    for _ in range(10):
        assert "plateau" not in build_prompt(task).text
        add_result(task)
    assert "different kind of idea" in build_prompt(task).text


def test_only_a_repair_says_that_it_is_one(campaign):
    (campaign.workspace.path / "program.md").write_text(f"If it {REPAIR_PHRASE}, mend it.")
    excerpt = "x" * 50_000 + "\n```\n# Now\n\x1b[31mNameError: D"
    campaign.add_experiment(
        "Use D", Code(commit=campaign.commit, base=0), Result(cause="exception", excerpt=excerpt)
    )
    task = campaign.task()
    assert REPAIR_PHRASE not in build_prompt(task).text
    repair = build_prompt(replace(task, repair=1)).text
    assert REPAIR_PHRASE in repair and len(repair) < 8_000
    assert repair.endswith("```\n# Now\nNameError: D\n````\n")


def test_old_ideas_are_bounded_and_their_keeps_survive(campaign):
    task = campaign.task()
    task.campaign.state.inherited = (
        "keep 0.99 smaller batch",
        *(f"discard 1.0 idea {n}" for n in range(5000)),
    )
    task.campaign.state.settings = changed(campaign.settings, goal="max")
    stable = build_prompt(task).stable
    assert "smaller batch" in stable and "idea 4999" in stable and "highest" in stable and len(stable) < 5_000


def test_messages_reach_a_task_once_and_stay_in_force_until_withdrawn(campaign):
    campaign.say("First.")
    task = campaign.task()
    feed = MessageFeed(task)
    assert "First." in build_prompt(task, feed).text and feed.new_messages() == ""
    campaign.say("Second.")
    assert [message.read for message in campaign.state.messages] == [True, False]
    said = feed.new_messages()
    assert "Second." in said and "First." not in said and campaign.state.messages[1].read
    campaign.record(e.Withdrawn(message=1))
    assert feed.new_messages() == "The user withdrew this; stop following it: First."
    later = build_prompt(campaign.task()).text
    assert "Second." in later and "First." not in later
    assert campaign.entries("user") == ["First.", "Second."]
