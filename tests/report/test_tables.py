import json
import subprocess
import sys

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.streams import Activity, Entry
from autoresearch_tui.campaign.values import Code, Usage
from autoresearch_tui.cli import output
from tests.report.invented import invented


def test_a_real_campaign(finished):
    campaign = CampaignReader(finished.folder)
    rows, status = output.history_rows(campaign.state), output.status_json(campaign)
    assert [(row["status"], row["score"], row["by"]) for row in rows[2:]] == [
        ("reverted", 3.5, "judge"),
        ("reverted", 2.25, "user"),
        ("crashed", None, "judge"),
        ("kept", 2.125, "judge"),
        ("kept", 2.375, "user"),
    ]
    assert (status["state"], status["pid"], status["branch"]) == ("stopped", None, "autoresearch/test")
    assert status["best"] == {
        "id": 6,
        "score": 2.375,
        "commit": finished.git("rev-parse", "autoresearch/test"),
    }
    crash = campaign.state.experiments[4]
    assert "+GATE = 1 / 0" in output.experiment_json(campaign, crash)["diff"]
    assert "Traceback" in output.experiment_text(campaign, crash)
    assert output.history_text(campaign.state).splitlines()[-1].split()[::2][:3] == [
        "*6",
        "kept",
        "+0.250000",
    ]


def test_status_says_what_the_user_must_know():
    source = invented(10, "Mind the heat")
    unpriced = Usage(input_tokens=5, unpriced_tokens=5)
    opened = e.Opened(11, "idea", "openai", "Widen it", Code(commit="abc"), unpriced)
    fold(source.state, [e.Started(7), opened, e.Asked(11, "keep", "0.01 better")])
    source.alive, source.activities = True, [Activity(phase="training", since=0, experiment=3, fraction=0.5)]
    lines = {line[:12].strip(): line[13:] for line in output.status_text(source).splitlines()}
    assert lines["State"] == "waiting: #11 needs approval to keep (pid 7)"
    assert lines["Now"].startswith("#3 training 50%")
    assert "autoresearch approve 11" in lines["Waiting"] and "90%" in lines["Gain"]
    assert lines["Sandbox"].endswith("files protected, network NOT blocked")
    assert lines["Spend"].startswith("$0.44 of $25") and "self-reported" in lines["Scores"]
    assert (lines["Remark"], lines["Message 1"]) == ("Mind the heat", "Mind the heat (not read yet)")
    assert output.history_rows(source.state)[-1]["dollars"] is None


def test_nothing_printed_can_command_the_terminal():
    words = "a\x1b]0;title\x07\x1b[2J\u202eb\nState  forged"
    source = invented(10, words)
    crash = source.state.experiments[3]
    data = (
        output.history_rows(source.state),
        output.status_json(source),
        output.experiment_json(source, crash),
    )
    lined = output.history_text(source.state) + output.status_text(source)
    rest = output.experiment_text(source, crash) + output.transcript_text([Entry(0, "tool", words, words)])
    assert "\nState  forged" not in lined
    assert "\\u001b" not in json.dumps(data) and "\\u202e" not in json.dumps(data)
    assert not {"\x1b", "\x07", "\u202e"} & {*lined, *rest}


def test_a_transcripts_pieces_are_joined():
    entries = [
        Entry(0, "text", "Hel"),
        Entry(0, "text", "lo."),
        Entry(0, "tool", "edit", "+A"),
        Entry(0, "note", "Kept"),
    ]
    assert output.transcript_text(entries) == "Hello.\n\n[tool] edit\n+A\n\n[note] Kept"


def test_its_imports_are_light():
    code = "import sys, autoresearch_tui.cli.output; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "msgspec" in loaded and not {"rich", "jinja2", "git", "numpy"} & {*loaded}
