from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from autoresearch_tui.agents.prompt import REPAIR_PHRASE, MessageFeed, build_prompt
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.values import Code, Result
from tests.agents.desk import Desk
from tests.agents.tasks import task_for
from tests.support import SCRIPT


@pytest.fixture
def desk(workspace):
    return Desk(workspace)


def grow(task, status="reverted", by="judge", description="An idea", **result):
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


def test_it_has_every_part_with_the_stable_ones_first(desk):
    first = build_prompt(task_for(desk))
    desk.say("Try a wider model.")
    desk.record(e.NotebookWritten(text="B seems inert."))
    task = task_for(desk, drafts=("Halve C",))
    grow(task, description="Double B")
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
        "#1 Double B: reverted, 3.1000",
        "A 1.0 → ",
        "noise",
    )
    assert all(part in second.changing for part in parts)


def test_it_is_under_twice_the_size_at_1000_experiments_as_at_50(desk):
    task, sizes = task_for(desk), {}
    for number in range(1, 1001):
        status, by = (
            ("kept", "judge") if number % 6 == 0 else ("reverted", "user" if number % 17 == 0 else "judge")
        )
        grow(task, status, by, f"Idea{number} " + "with many words " * 12, score=3 - number / 1e4, steps=900)
        if number in (50, 1000):
            sizes[number] = len(build_prompt(task).changing)
    assert sizes[1000] < 2 * sizes[50]


def test_program_md_is_read_afresh_and_may_be_absent_or_huge(desk):
    task, path = task_for(desk), desk.workspace.path / "program.md"
    path.write_bytes(b"One.\r\nTwo.\r\n")
    assert "One.\nTwo.\n" in build_prompt(task).stable
    path.write_text("Go on. " * 1_000_000)
    assert len(build_prompt(task).text) < 70_000 and "is cut here" in build_prompt(task).text
    path.unlink()
    assert "Standing orders" not in build_prompt(task).text


def test_it_tells_more_steps_from_better_learning(desk):
    task = task_for(desk)
    grow(task, "kept", score=2.9, steps=100, tokens=1000)
    grow(task, score=2.8, steps=120, tokens=1200)
    grow(task, score=2.8, steps=200, tokens=1000)
    grow(task, score=2.8, steps=99, tokens=990)
    grow(task, score=3.0, steps=50, tokens=500)
    lines = [line for line in build_prompt(task).changing.splitlines() if "Steps" in line]
    causes = [
        "more training in the time",
        "more steps, not from speed",
        "better learning per token",
        "less training",
    ]
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * 4


def test_a_plateau_asks_for_another_kind_of_idea(desk):
    task = task_for(desk)
    for _ in range(10):
        assert "plateau" not in build_prompt(task).text
        grow(task)
    assert "different kind of idea" in build_prompt(task).text


def test_only_a_repair_says_that_it_is_one(desk):
    (desk.workspace.path / "program.md").write_text(f"If it {REPAIR_PHRASE}, mend it.")
    excerpt = "x" * 50_000 + "\n```\n# Now\n\x1b[31mNameError: D"
    desk.add_experiment("Use D", Code(commit=desk.commit, base=0), Result(cause="exception", excerpt=excerpt))
    task = task_for(desk)
    assert REPAIR_PHRASE not in build_prompt(task).text
    repair = build_prompt(replace(task, repair=1)).text
    assert REPAIR_PHRASE in repair and len(repair) < 8_000
    assert repair.endswith("```\n# Now\nNameError: D\n````\n")


def test_old_ideas_are_bounded_and_their_keeps_survive(desk):
    task = task_for(desk)
    task.campaign.state.inherited = (
        "keep 0.99 smaller batch",
        *(f"discard 1.0 idea {n}" for n in range(5000)),
    )
    task.campaign.state.settings = changed(desk.settings, goal="max")
    stable = build_prompt(task).stable
    assert "smaller batch" in stable and "idea 4999" in stable and "highest" in stable and len(stable) < 5_000


def test_messages_reach_a_task_once_and_stay_in_force_until_withdrawn(desk):
    desk.say("First.")
    task = task_for(desk)
    listener = MessageFeed(task)
    assert "First." in build_prompt(task, listener).text and listener.new_messages() == ""
    desk.say("Second.")
    assert [message.read for message in desk.state.messages] == [True, False]
    said = listener.new_messages()
    assert "Second." in said and "First." not in said and desk.state.messages[1].read
    desk.record(e.Withdrawn(message=1))
    assert listener.new_messages() == "The user withdrew this; stop following it: First."
    later = build_prompt(task_for(desk)).text
    assert "Second." in later and "First." not in later
    assert desk.entries("user") == ["First.", "Second."]
