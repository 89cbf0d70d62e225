import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.storage.journal import Journal
from autoresearch_tui.campaign.streams import TRANSCRIPT_LIMIT, Entry, Transcript
from autoresearch_tui.campaign.values import Usage
from autoresearch_tui.files import Tail


def opened(path):
    path.touch()
    journal = Journal(path)
    journal.catch_up()
    return journal


def said(number, text="hello"):
    return e.Said(message=number, text=text)


@given(st.lists(st.text(max_size=20), min_size=1, max_size=4), st.floats(0, 1))
def test_a_journal_cut_anywhere_keeps_whole_transactions_and_takes_more(tmp_path_factory, texts, share):
    path = tmp_path_factory.mktemp("journal") / "journal.jsonl"
    journal, ends = opened(path), []
    for number, text in enumerate(texts, 1):
        journal.append([said(number, text), e.Heard(message=number)])
        ends.append(path.stat().st_size)
    cut = round(share * ends[-1])
    path.write_bytes(path.read_bytes()[:cut])
    whole = sum(end <= cut for end in ends)
    opened(path).append([said(whole + 1)])
    messages = [(message.text, message.read) for message in opened(path).state.messages]
    assert messages == [*((text, True) for text in texts[:whole]), ("hello", False)]


def test_damage_in_the_middle_is_reported_with_its_line(tmp_path):
    journal = opened(tmp_path / "journal.jsonl")
    for number in (1, 2, 3):
        journal.append([said(number)])
    journal.path.write_bytes(journal.path.read_bytes().replace(b'"message":2', b'"mess'))
    damaged = opened(journal.path)
    assert damaged.damage.startswith("Line 2 ") and len(damaged.state.messages) == 1


def test_what_could_not_be_read_back_is_not_written(tmp_path):
    journal = opened(tmp_path / "journal.jsonl")
    with pytest.raises(ValueError, match="dollars"):
        journal.append([e.Spent(usage=Usage(dollars=math.nan))])
    assert journal.path.read_bytes() == b""


def test_a_tail_follows_growth_and_replacement(tmp_path):
    transcript = Transcript(tmp_path / "transcript.jsonl")
    tail = Tail(transcript.path, Entry)
    assert tail.read() == []
    transcript.add("text", "one")
    with transcript.path.open("ab") as file:
        file.write(b'{"at": 1, "kind": "text", ')
    assert [entry.text for entry in tail.read()] == ["one"]
    with transcript.path.open("ab") as file:
        file.write(b'"text": "two"}\n')
    assert [entry.text for entry in tail.read()] == ["one", "two"]
    transcript.path.unlink()
    transcript.add("text", "a new and much longer beginning " * 9)
    assert [entry.text[:5] for entry in tail.read()] == ["a new"]


def test_a_transcript_stops_at_its_limit_and_says_so(tmp_path):
    transcript = Transcript(tmp_path / "transcript.jsonl")
    for _ in range(400):
        transcript.add("text", "x" * 100_000)
    assert transcript.path.stat().st_size < TRANSCRIPT_LIMIT * 1.01
    assert "cut here" in Tail(transcript.path, Entry).read()[-1].text
