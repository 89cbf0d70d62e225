import json

import pytest

from autoresearch_tui.cli.output import history_rows
from autoresearch_tui.errors import UsageError
from autoresearch_tui.importers.open import open_path


def config(name, direction):
    return {"type": "config", "metricName": name, "bestDirection": direction}


def run(score, status="keep", **more):
    return {"commit": "a1b2c3d", "metric": score, "status": status, "description": "an idea"} | more


@pytest.fixture
def opened(tmp_path):
    def opened(records, metric=None, goal=None, tail=""):
        (tmp_path / "autoresearch.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records) + tail)
        return open_path(tmp_path, metric, goal)

    return opened


SEGMENTS = [
    *(config("seconds", "lower"), run(9), run(4), run(0, "crash")),
    *(config("hits", "higher"), run(2, metrics={"p99_ms": 7}), run(3, metrics={"p99_ms": 8})),
]


def test_segments_are_never_mixed_in_one_best(opened):
    source = opened(SEGMENTS)
    assert (source.state.settings.metric, source.state.best_history) == ("hits", [3, 4])
    assert [experiment.score for experiment in source.state.experiments] == [None, None, None, 2, 3]
    assert [row["score"] for row in history_rows(source.state)] == [9, 4, None, 2, 3]
    assert "seconds, hits" in source.warnings[0]


def test_metric_chooses_a_segment_or_a_secondary_figure(opened):
    assert opened(SEGMENTS, "seconds").state.best.score == 4
    assert opened(SEGMENTS, "p99_ms").state.best.score == 7
    with pytest.raises(UsageError, match="hits, seconds, p99_ms"):
        opened(SEGMENTS, "misses")


def test_odd_values_and_a_torn_line_lose_nothing_else(opened):
    odd = [run(float("nan")), run([1], description={"a": 1}, timestamp="noon"), {"type": "hook"}]
    source = opened([config("seconds", "lower"), run(9), *odd], tail='{"run": 4, "met')
    assert [experiment.score for experiment in source.state.experiments] == [9, None, None]
    assert source.warnings == ["1 line could not be read:", 'line 6: {"run": 4, "met']


def test_runs_with_no_config_line_need_a_goal(opened):
    with pytest.raises(UsageError, match="--goal"):
        opened([run(9), run(4)])
    assert opened([run(9), run(4)], goal="max").state.best_id == 0


def test_other_json_lines_are_read_as_a_table(opened):
    scores = [(2.3, True), (2.1, False), (2.8, True)]
    records = [{"iter": n, "change": "an idea", "bleu": s, "keep": k} for n, (s, k) in enumerate(scores)]
    state = opened(records).state
    assert [experiment.status for experiment in state.experiments] == ["kept", "reverted", "kept"]
    assert (state.settings.metric, state.best.score) == ("bleu", 2.8)


def test_only_a_keep_has_a_commit_of_its_own(outside):
    records = [config("seconds", "lower"), run(9)]
    for status, old in (("keep", "A = 1.0"), ("discard", "B = 1.0")):
        outside.edit(old, old + "5")
        outside.commit(status)
        records.append(run(8, status, commit=outside.git("rev-parse", "--short", "HEAD")))
    outside.write("autoresearch.jsonl", "\n".join(map(json.dumps, records)))
    source = open_path(outside.path, None, None)
    keep, discard = map(source.diff, source.state.experiments[1:])
    assert "+A = 1.05" in keep and discard is None


def test_a_discarded_zero_counts_once_zero_was_kept(opened):
    state = opened([config("failures", "lower"), run(3), run(0), run(0, "discard"), run(0, "crash")]).state
    assert [experiment.score for experiment in state.experiments] == [3, 0, 0, None]


def test_a_key_that_names_the_metric_does_not_make_a_log_pis(opened):
    source = opened(
        [
            {"iter": 0, "change": "baseline", "bleu": 2.3, "keep": True},
            {"iter": 1, "change": "longer", "metric": "bleu", "value": 2.9, "keep": True},
            {"iter": 2, "change": "sampling", "metric": "bleu", "value": None, "keep": False, "status": "no"},
        ]
    )
    state = source.state
    assert (state.settings.metric, state.settings.goal, source.warnings) == ("bleu", "max", [])
    assert [experiment.score for experiment in state.experiments] == [2.3, 2.9, None]
