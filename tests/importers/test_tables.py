"""Each kind of oddity in a table reads like the clean one, or gets a question."""

import csv
import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoresearch_tui.campaign.goal import goal_named
from autoresearch_tui.errors import UsageError, UserError
from autoresearch_tui.importers import decode
from autoresearch_tui.importers.history import state_of
from autoresearch_tui.importers.open import open_path
from autoresearch_tui.importers.table.read import read_table
from autoresearch_tui.importers.vocabulary import status_of

HEADER = ["commit", "val_bpb", "memory_gb", "status", "description"]
ROWS = [
    ["a1b2c3d", "0.997900", "44.0", "keep", "baseline"],
    ["187e419", "0.993200", "44.2", "keep", "raise the rate, a little"],
    ["4368746", "1.005000", "44.0", "discard", "use a café GeLU"],
    ["d4e5f6a", "0.000000", "0.0", "crash", 'double the "width"'],
    ["e5f6a7b", "0.994000", "44.0", "keep", "simplify"],
]
READING = [
    ("a1b2c3d", 0.9979, "kept", "baseline"),
    ("187e419", 0.9932, "kept", "raise the rate, a little"),
    ("4368746", 1.005, "reverted", "use a café GeLU"),
    ("d4e5f6a", None, "crashed", 'double the "width"'),
    ("e5f6a7b", 0.994, "kept", "simplify"),
]


def text(rows, delimiter="\t"):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def quoted(rows, delimiter, quoting=csv.QUOTE_MINIMAL):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, quoting=quoting).writerows(rows)
    return buffer.getvalue()


def commas(rows):
    return [[row[0], row[1].replace(".", ","), row[2].replace(".", ","), *row[3:]] for row in rows]


TABLE = [HEADER, *ROWS]
CLEAN = text(TABLE)
SAVED = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "crlf and bom": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no bom": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.encode("cp1252"),
    "no header": text(ROWS),
    "title and comments": f"My night, 5 March\n\n# tuned by hand\n{CLEAN}\n# the end\n\t\t\t\t\n",
    "a title like a header": f"Experiment log, March, status notes\n{quoted(TABLE, ',')}",
    "a comment that lists columns": f"# columns: commit, score, status, notes\n{quoted(TABLE, ',')}",
    "a comment like a header": f"# experiment\tnotes\n{CLEAN}",
    "columns reordered halfway": text(TABLE[:3])
    + text([[r[0], r[2], r[1], *r[3:]] for r in [HEADER, *ROWS[2:]]]),
    "a row appended with no line end": text(TABLE[:3]).rstrip() + text(TABLE[3:]),
    "commented header": f"# {CLEAN}",
    "header repeated": text([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "header late": text([ROWS[0], HEADER, *ROWS[1:]]),
    "literal tabs": text(TABLE, "\\t"),
    "literal tabs in the header": "-e " + text([HEADER], "\\t") + text(ROWS),
    "commas": quoted(TABLE, ","),
    "commas with no quotes": text(TABLE, ","),
    "all quoted": quoted(TABLE, "\t", csv.QUOTE_ALL),
    "semicolons and decimal commas": quoted(commas(TABLE), ";"),
    "tabs and decimal commas": text(commas(TABLE)),
    "markdown": "".join(f"| {' | '.join(row)} |\n" for row in [HEADER, ["---"] * 5, *ROWS]),
    "padded with spaces": text([[cell.ljust(12) for cell in row] for row in TABLE], "  "),
    "one row typed with spaces": text(TABLE[:2]) + text(TABLE[2:3], " ") + text(TABLE[3:]),
    "reordered": text([row[::-1] for row in TABLE]),
    "renamed": text([["SHA", "val_bpb", "VRAM", "Decision", "Notes"], *ROWS]),
    "extra columns": text([["n", "final_loss", *HEADER], *([str(n), "3.5", *r] for n, r in enumerate(ROWS))]),
    "upper case": text([HEADER, *([*row[:3], row[3].upper(), row[4]] for row in ROWS)]),
    "one row lacks a cell": text([*TABLE[:2], ROWS[1][:2] + ROWS[1][3:], *TABLE[3:]]),
    "one row has a number first": text([*TABLE[:2], ["1", *ROWS[1]], *TABLE[3:]]),
    "one row has its words swapped": text([*TABLE[:2], [*ROWS[1][:3], *ROWS[1][:2:-1]], *TABLE[3:]]),
    "every row lacks a cell": text([HEADER, *(row[:2] + row[3:] for row in ROWS)]),
    "every row has a number first": text([HEADER, *([str(n), *row] for n, row in enumerate(ROWS))]),
}


@pytest.fixture
def opened(tmp_path):
    def opened(content, metric=None, goal=None, name="results.tsv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_path(tmp_path / name, metric, goal)

    return opened


def reading(state):
    return [
        (experiment.code.commit, experiment.score, experiment.status, experiment.description)
        for experiment in state.experiments
    ]


def table(metric, *rows):
    return text([["commit", metric, "status", "description"], *(["-", *row, "an idea"] for row in rows)])


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(opened, content):
    source = opened(content)
    assert reading(source.state) == READING
    assert (source.state.settings.metric, source.state.best_id, source.state.best_history) == (
        "val_bpb",
        1,
        [0, 1],
    )
    assert not any("could not be read" in warning for warning in source.warnings)


@pytest.mark.parametrize("first", ["HEAD\t-\t-\tFAILED\tinitial commit", "base\tN/A\tN/A\tWIP\tfirst idea"])
def test_a_first_row_with_no_score_is_no_header(opened, first):
    assert reading(opened(f"{first}\n{text(ROWS)}").state)[1:] == READING


def test_a_first_row_of_mere_words_does_not_displace_the_header(opened):
    content = text([HEADER, ["base", "", "", "pending", "initial commit"], *ROWS])
    assert reading(opened(content).state) == [("base", None, "other", "initial commit"), *READING]


def test_other_delimiters_in_descriptions_stay_there(opened):
    words = r"a; b; c | d | \theta"
    state = opened(text([HEADER, *([*row[:4], words] for row in ROWS)], ",")).state
    assert reading(state) == [(*row[:3], words) for row in READING]


def test_a_comment_on_another_figure_does_not_turn_the_goal(opened):
    assert opened(f"# higher is better for mfu\n{CLEAN}").state.settings.goal == "min"
    with pytest.raises(UsageError, match="--goal"):
        opened("# memory: lower is better\n" + table("accuracy", ("0.8", "keep")))
    assert opened("# cost: higher is better\n" + table("cost", ("8", "keep"))).state.settings.goal == "max"


@pytest.mark.parametrize("words", ["斧匪汗防" * 6, "✅ 💥"])
def test_odd_utf_8_is_not_taken_for_another_encoding(opened, words):
    assert opened(CLEAN.replace("simplify", words)).state.experiments[-1].description == words


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")), st.sampled_from(["utf-8", "utf-16"])
)
def test_unicode_is_always_decoded_exactly(words, encoding):
    assert decode.decode(words.encode(encoding)) == words


def test_a_stray_quote_swallows_no_rows_and_a_quoted_cell_may_span_lines(opened):
    stray = opened(CLEAN.replace("baseline", '"baseline')).state
    assert reading(stray)[1:] == READING[1:]
    spanning = opened(CLEAN.replace("baseline", '"base\nline"')).state
    assert reading(spanning) == [("a1b2c3d", 0.9979, "kept", "base\nline"), *READING[1:]]


@pytest.mark.parametrize(
    "nothing", ["0.000000", "0", "999", "999.0", "9.999999", "-1", "-", "N/A", "nan", "inf", ""]
)
@pytest.mark.parametrize("status", ["keep", "discard"])
def test_a_placeholder_is_no_score(opened, nothing, status):
    source = opened(table("val_bpb", ("1.10", "keep"), (nothing, status)))
    assert [experiment.score for experiment in source.state.experiments] == [1.1, None]
    assert (source.state.best_id, source.warnings) == (0, [])


@pytest.mark.parametrize(
    ("metric", "cells", "scores"),
    [
        ("latency_ms", ["1200", "999"], [1200, 999]),
        ("val_bpb", ["1.1", "1.2", "350.5", "999"], [1.1, 1.2, 350.5, None]),
        ("elo", ["-115 [-187, -44]", "12 [3, 20]"], [-115, 12]),
        ("errors", ["3", "0"], [3, 0]),
        ("reward", ["-2.5", "0.0", "-999"], [-2.5, 0, None]),
        ("accuracy", ["54%", "61.5%"], [54, 61.5]),
        ("latency", ["1,200ms", "970 ms", "1.1s", "3 MB"], [1200, 970, 1100, None]),
        ("val_bpb", ["1.05", "1,040"], [1.05, 1.04]),
        ("val_loss", ["1,250", "1,125"], [1.25, 1.125]),
        ("val_loss", ["1.25 ± 0.01", "−0.5"], [1.25, -0.5]),
    ],
)
def test_real_numbers_stay(opened, metric, cells, scores):
    state = opened(table(metric, *((cell, "keep") for cell in cells))).state
    assert [experiment.score for experiment in state.experiments] == scores


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ("kept", ["Keep", "KEPT", "baseline", "keep-opt-in", "✅ keep", "accepted", "1", "true", "new best"]),
        ("reverted", ["discard", "REVERT", "rejected", "not kept", "keep (reverted)", "checks_failed", "0"]),
        ("crashed", ["crash", "FAIL", "oom", "timeout", "baseline-crash"]),
        ("kept", ["keep, no regression", "keep (no change)", "keep (fixed crash)"]),
        ("reverted", ["don't keep", "do not keep", "no improvement", "failed to improve"]),
        ("other", ["near best", "same as baseline", "WIP", "INFO", "ok", "no-op", ""]),
    ],
)
def test_statuses(status, words):
    assert {word: status_of(word) for word in words} == dict.fromkeys(words, status)


def test_directions_by_name():
    names = {"val_rmse": "min", "p99_ms": "min", "top1_acc": "max", "tok/s": "max", "score": None}
    names |= {"tokens_per_ms": "max", "ms_per_token": "min", "errors_per_second": None}
    names |= {"neg_loss": None, "loss_reduction": None, "accuracy_error": None}
    assert {name: goal_named(name) for name in names} == names


def test_lines_that_cannot_be_read_are_counted_and_shown(opened):
    source = opened(CLEAN + "the agent said \x1b[2Jhello\nf6a7b8c\t0.9\nf6a7b8c\tabout 1\t44\tkeep\tguess\n")
    assert reading(source.state) == [*READING, ("f6a7b8c", None, "kept", "guess")]
    assert source.warnings[:3] == [
        "2 lines could not be read:",
        "line 7: the agent said hello",
        "line 8: f6a7b8c 0.9",
    ]
    assert source.warnings[3] == "1 line had a score that could not be read:"


def test_an_unclear_direction_is_asked_for(opened):
    content = table("widgets", ("5", "keep"), ("7", "keep"))
    with pytest.raises(UsageError, match="--goal"):
        opened(content)
    assert opened(content, goal="max").state.best.score == 7
    for comment in ("higher is better", "metric_direction: higher_is_better", "Goal: maximise widgets"):
        assert opened(f"# {comment}\n{content}").state.best.score == 7
    with pytest.raises(UsageError, match="--goal"):
        opened(f"# goal: higher batch sizes, since larger batches are better\n{content}")


def test_a_direction_that_only_the_keeps_show_is_announced(opened):
    rising = [(str(score), "keep") for score in range(10, 17)]
    source = opened(table("widgets", *rising))
    assert source.state.best.score == 16
    assert "--goal" in source.warnings[0]
    with pytest.raises(UsageError, match="--goal"):  # the name says one thing, and the keeps the other
        opened(table("latency", *rising))


def test_an_unclear_metric_is_asked_for(opened):
    content = "commit\tprecision\trecall\tstatus\n-\t0.5\t0.7\tkeep\n-\t0.6\t0.4\tkeep\n"
    with pytest.raises(UsageError, match="--metric: precision, recall"):
        opened(content)
    with pytest.raises(UsageError, match="no column 'f1'"):
        opened(content, metric="f1")
    assert opened(content, metric="Recall").state.best_id == 0


@pytest.mark.parametrize(
    ("columns", "metric"),
    [
        ("tokens_per_sec\tram_gb", "tokens_per_sec"),
        ("accuracy\ttime_s", "accuracy"),
        ("memory_gb\taccuracy", "accuracy"),
        ("val_loss\tfinal_loss", "val_loss"),
    ],
)
def test_figures_recorded_beside_the_metric_are_passed_over(opened, columns, metric):
    assert opened(f"commit\t{columns}\tstatus\n-\t0.5\t0.7\tkeep\n").state.settings.metric == metric


def test_a_header_in_unknown_words_is_not_taken_for_the_originals(opened):
    with pytest.raises(UsageError, match="--metric: Güte, Speicher"):
        opened(text([["Stand", "Güte", "Speicher", "Urteil", "Einfall"], *ROWS]))


def test_a_table_without_verdicts_still_has_a_best(opened):
    source = opened("commit\tval_loss\tnote\n-\t2.5\tone idea\n-\t2.1\tanother idea\n")
    assert (source.state.best_id, source.state.best.status) == (1, "other")
    assert "no status column" in source.warnings[0]


def test_what_is_no_table_is_refused_by_name(opened, tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"notes\.tsv: This is no table"):
        opened("Dear diary\nnothing happened\n", name="notes.tsv")
    os.mkfifo(tmp_path / "pipe.tsv")
    with pytest.raises(UserError, match="not a plain file"):
        open_path(tmp_path / "pipe.tsv", None, None)
    monkeypatch.setattr(decode, "TABLE_LIMIT", 10)
    with pytest.raises(UserError, match="over the limit"):
        opened(CLEAN)


descriptions = st.text(st.characters(categories=("L", "N", "P", "Zs"), exclude_characters="\\"), max_size=30)
experiments = st.tuples(st.integers(500_000, 3_000_000), st.sampled_from(["keep", "discard"]), descriptions)


@given(st.lists(experiments, min_size=1, max_size=8), st.sampled_from("\t;,"))
@settings(max_examples=60)
def test_what_a_spreadsheet_writes_is_read_back(rows, delimiter):
    cells = [["a1b2c3d", f"{score / 1e6:.6f}", "4.0", word, f"x {words}x"] for score, word, words in rows]
    state = state_of(read_table(quoted([HEADER, *cells], delimiter).split("\r\n"), None, None), "train.py")
    assert reading(state) == [(row[0], float(row[1]), status_of(row[3]), row[4]) for row in cells]


pieces = [
    *HEADER,
    "keep",
    "crash",
    "1.5",
    "0",
    "1,234",
    "a1b2c3d",
    "-",
    "a b",
    '"',
    "#",
    "\t",
    "\t",
    ",",
    ";",
    "|",
    "\n",
]


@given(st.lists(st.sampled_from(pieces), max_size=40), st.booleans())
@settings(max_examples=300)
def test_any_text_is_read_or_refused_in_words(chosen, headed):
    lines = (text([HEADER]) * headed + "".join(chosen)).split("\n")
    try:
        history = read_table(lines, None, None)
    except UserError as refusal:
        assert str(refusal).endswith(".")
    else:
        assert len(history.rows) <= len(lines)
