from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from autoresearch_tui.agents import history, outcome, recipes
from autoresearch_tui.agents.prompt import LONG_STALL, REPAIR_PHRASE, MessageFeed, ResultFeed, build_prompt
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.state import RECIPE_AUTHOR
from autoresearch_tui.campaign.values import Code, Conditions, Result
from autoresearch_tui.script.constants import rewrite
from autoresearch_tui.supervisor.commands import reverts
from autoresearch_tui.supervisor.storage import commits
from tests.agents.campaign import CampaignFixture
from tests.support import SCRIPT


@pytest.fixture
def campaign(workspace):
    return CampaignFixture(workspace)


def add_result(task, status="reverted", by="judge", description="An idea", author="test", **result):
    """Add an experiment to this reader's state alone, which is quicker than through the journal."""
    state = task.campaign.state
    number, code = len(state.experiments), Code(commit=task.commit, base=state.best_id)
    events = [
        e.Opened(number, "idea", author, description, code),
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


def test_it_is_as_long_at_1000_experiments_as_at_200(campaign):
    task, sizes = campaign.task(), {}
    for number in range(1, 1001):
        status, by = (
            ("kept", "judge") if number % 6 == 0 else ("reverted", "user" if number % 17 == 0 else "judge")
        )
        add_result(
            task, status, by, f"Idea{number} " + "with many words " * 12, score=3 - number / 1e4, steps=900
        )
        if number in (200, 1000):
            sizes[number] = len(build_prompt(task).changing)
    assert sizes[1000] < 1.1 * sizes[200] < 17_000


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
    assert outcome.line(state, found) == "#4 Halve HEAD_LR: reverted, as measured; 90 steps."


def test_a_plateau_asks_for_another_kind_of_idea(campaign):
    task = campaign.task()
    for _ in range(10):
        assert "plateau" not in build_prompt(task).text
        add_result(task)
    assert "different kind of idea" in build_prompt(task).text


def test_it_gives_the_facts_of_the_task(campaign):
    sizes = {"vocab_size": 2048, "context": 256, "precision": "bfloat16", "train_tokens": 2_000_000}
    here = Conditions(budget=20, takes_budget=True, device="CPU (2 cores)", data="starter", **sizes)
    campaign.record(e.Prepared(here))
    task = campaign.task()
    add_result(task, "kept", score=2.9, steps=250, pace=0.08, tokens=500_000, seconds=24)
    prompt = build_prompt(replace(task, base=1))
    stable = "2,048 BPE tokens", "256 tokens a row", "bfloat16", "2 cores", "Python source", "2M tokens"
    assert all(fact in prompt.stable for fact in stable)
    assert all(fact in prompt.changing for fact in ("250 steps of 80 ms", "0.25 epochs", "24 s", "5 s trial"))


def test_it_says_how_each_recipe_did(campaign):
    campaign.record(e.Prepared(Conditions(budget=20, device_kind="cpu")))
    task = campaign.task()
    assert "# Recipes" not in build_prompt(task).text  # the script is the user's own
    state = task.campaign.state
    state.settings = changed(state.settings, train_command=None)
    first, second = recipes.library(state)[:2]
    add_result(task, description=first.description, author=RECIPE_AUTHOR)
    listed = paragraph(task, "Known improvements")
    assert f"{first.name}: #1 recipe: {first.description}: reverted" in listed
    assert f"{second.name}: {second.description}: not tried" in listed


def decide(campaign, description, script, status, score):
    """An idea with a real commit on the best."""
    reader = campaign.task().campaign
    number, code = (
        len(reader.state.experiments),
        commits.commit(reader, {reader.state.settings.file: script}, "An idea", reader.state.best),
    )
    campaign.add_experiment(description, code, Result(score=score, steps=100))
    campaign.record(
        e.Decided(number, status, "judge", "as measured"), *[e.Promoted(number)] * (status == "kept")
    )


def paragraph(task, title):
    return next(part for part in build_prompt(task).changing.split("\n\n") if part.startswith(title))


def test_an_idea_that_a_later_keep_took_in_is_not_listed_as_failed(campaign):
    gate, skip, wide = "gate = 1\ngated = gate\n", "skip = 1\n", "wide = 1\n"
    decide(campaign, "A gate", SCRIPT + gate, "reverted", 2.99)
    decide(campaign, "A skip", SCRIPT + skip, "reverted", 2.98)
    decide(campaign, "Wider", SCRIPT + wide, "reverted", 3.5)
    decide(campaign, "Two together", SCRIPT + "more = 1\n" + gate, "kept", 2.5)
    task = campaign.task()
    assert paragraph(task, "The latest").count("The best now has") == 1
    for _ in range(history.MAX_RECENT):
        add_result(task)
    assert paragraph(task, "Not kept alone").endswith(": #1 A gate.")
    assert paragraph(task, "Near misses").splitlines()[1:] == ["- #2 A skip (0.0200 better)"]
    assert paragraph(task, "Earlier ideas").splitlines()[1:] == [
        "- #3 Wider: reverted, as measured; 100 steps."
    ]


def test_what_the_user_did_is_not_worded_as_the_models_doing(campaign):
    decide(campaign, "A gate", SCRIPT + "gate = 1\n", "kept", 2.5)
    reader = campaign.task().campaign
    campaign.record(*reverts.revert(reader, reader.state.experiments[1])[1])
    task = replace(campaign.task(), base=2)
    add_result(task, by="user", description="Your edit: A 1.0 → 2.0", author="user")
    latest = paragraph(task, "The latest")
    assert "#1 A gate: taken out by the user" in latest and "#2 The user took #1 out of the best" in latest
    assert "you" not in latest.lower()
    assert "The best has moved since you wrote #1 on #0" in build_prompt(task).changing


def test_a_task_hears_once_of_results_that_come_while_it_works(campaign):
    task = campaign.task()
    feed = ResultFeed(task)
    assert feed.news() == ""
    add_result(task, description="Wider")
    assert feed.news().endswith("- #1 Wider: reverted, as measured.")
    add_result(task, "kept", description="A gate")
    news = feed.news()
    assert "the best became #2 A gate" in news and "Wider" not in news and feed.news() == ""


def test_the_tuners_suggestions_wait_for_evidence(campaign):
    for value, score in ((2.0, 2.9), (0.5, 3.4)):
        decide(campaign, "Another A", rewrite(SCRIPT, {"A": repr(value)}), "reverted", score)
    task, seen = campaign.task(), set()
    for _ in range(8):
        add_result(task)  # no constant changes, so it says nothing of them
        seen.add(paragraph(task, "A statistical model"))
    assert len(seen) == 1


def test_after_a_long_stall_it_starts_afresh_once_and_the_notebook_stays_on_record(campaign):
    def fail(count):
        for _ in range(count):
            campaign.add_experiment("An idea", Code(commit=campaign.commit, base=0), Result(score=3.1))
            campaign.record(e.Decided(len(campaign.state.experiments) - 1, "reverted", "judge", ""))

    campaign.record(e.NotebookWritten(text="Only gates help."))
    fail(LONG_STALL - 1)
    task = campaign.task()
    add_result(task, author="tuner")
    assert "Only gates help." in build_prompt(task).text
    fail(1)
    task = campaign.task()
    first, again = build_prompt(task).text, build_prompt(task).text
    assert first == again and "start afresh" in first and "Only gates help." not in first
    assert campaign.state.notebook == "" and "Only gates help." in campaign.folder.journal.read_text()
    assert len(campaign.entries("note")) == 1
    campaign.record(e.NotebookWritten(text="Try tables."))
    fail(1)
    later = build_prompt(campaign.task()).text
    assert "Try tables." in later and "start afresh" not in later


def test_the_tuners_failures_do_not_crowd_out_the_agents_results(campaign):
    task = campaign.task()
    add_result(task, description="Gate the MLP")
    for number in range(50):
        add_result(task, description=f"Setting {number}", author="tuner", score=9.0)
    assert "Gate the MLP" in paragraph(task, "The latest")
    assert paragraph(task, "The tuner's latest").count("Setting") == history.MAX_TUNED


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
    assert repair.endswith("\n> ```\n> # Now\n> NameError: D\n")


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
