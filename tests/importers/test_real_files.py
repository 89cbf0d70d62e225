"""Public files from other people's campaigns, against their model-labelled readings."""

import json
from collections import Counter

import pytest

from autoresearch_tui.cli.output import history_rows
from autoresearch_tui.errors import UsageError
from autoresearch_tui.importers.logs import is_log, read_log
from autoresearch_tui.importers.open import open_path
from tests.support import SHARED

REAL = SHARED / "data" / "real"
CAUSES = {None: None, "cuda_oom": "out of memory", "mps_oom": "out of memory", "launch_failure": "launch"}


def cases(kind):
    if not (REAL / "expected.json").exists():
        return [pytest.param(None, None, marks=pytest.mark.skip(reason="the real files are not here"))]
    files = json.loads((REAL / "expected.json").read_text(encoding="utf-8"))["files"]
    chosen = (case for case in files if case["file"].startswith(kind))
    return [pytest.param(REAL / case["file"], case["expected"], id=case["file"]) for case in chosen]


@pytest.mark.parametrize(("path", "expected"), cases("results/"))
def test_table(path, expected):
    try:
        source = open_path(path, None, None)
    except UsageError as asked:
        assert expected["may_ask_for_metric"] and "--metric" in str(asked)
        source = open_path(path, expected["metric"], None)
    state, rows = source.state, history_rows(source.state)
    assert len(rows) == expected["rows"]
    assert Counter(row["status_as_written"] for row in rows) == expected["status_counts"]
    assert {row["status_as_written"] for row in rows if row["status"] == "kept"} == {
        *expected["kept_statuses"]
    }
    assert (state.settings.metric, state.settings.goal) == (expected["metric"], expected["goal"])
    assert state.best.score == expected["best_kept"]
    assert all(row["description"] for row in rows)
    assert not any(warning.startswith("line ") for warning in source.warnings)


@pytest.mark.parametrize(("path", "expected"), cases("logs/"))
def test_log(path, expected):
    assert is_log(path)
    summary = read_log(path, None)
    assert summary.cause == CAUSES[expected["cause"]]
    for name in ("steps", "last_loss", "score", "outcome"):
        assert getattr(summary, name) == expected[name]


@pytest.mark.parametrize(("path", "expected"), cases("jsonl/"))
def test_jsonl(path, expected):
    state = open_path(path, None, None).state
    rows = history_rows(state)
    assert len(rows) == expected["rows"]
    assert state.best.score == expected["segments"][-1]["best_kept"]
    for segment in expected["segments"]:
        mine, rows = rows[: segment["rows"]], rows[segment["rows"] :]
        kept = [row["score"] for row in mine if row["status"] == "kept"]
        assert Counter(row["status_as_written"] for row in mine) == segment["status_counts"]
        assert (kept[0], kept[-1]) == (segment["first_kept"], segment["last_kept"])
        chosen = open_path(path, segment["metric"], None).state
        assert (chosen.best.score, chosen.settings.goal) == (segment["best_kept"], "min")
