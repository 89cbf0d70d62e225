"""pi-autoresearch's autoresearch.jsonl. A config line opens a segment, with its own metric and baseline."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..campaign.goal import goal_said
from ..campaign.settings import Goal
from ..text import listed
from .history import ImportedHistory, Row, quote_lines
from .metric import choose_goal, find_named, unclear_metric
from .table.numbers import read_numbers, without_placeholders
from .table.read import history_of
from .table.split import Grid
from .vocabulary import status_of

Json = dict[str, Any]
MOST_COLUMNS = 200
UNNAMED = "metric"  # the name of a score that no config line names


@dataclass
class _Segment:
    metric: str = UNNAMED
    goal: Goal | None = None
    runs: list[Json] = field(default_factory=list)


def is_jsonl(lines: list[str]) -> bool:
    return any(line.lstrip().startswith(('{"', '{ "')) for line in lines[:5])


def read_jsonl(lines: list[str], metric: str | None, goal: Goal | None) -> ImportedHistory:
    records, unreadable = _records(lines)
    if any(map(_is_pi_record, records.values())):
        segments = _segments(records, unreadable)
        history = _history(segments, metric, goal)
    else:
        history = history_of(_as_grid(records), lines, metric, goal)
    history.warnings += quote_lines("could not be read", unreadable, lines)
    return history


def _is_pi_record(record: Json) -> bool:
    """In other logs, `metric` holds the score's name."""
    is_run = {"metric", "status"} <= record.keys() and not re.match(r"[^\W\d]", _text(record["metric"]))
    return is_run or "metricName" in record


def _records(lines: list[str]) -> tuple[dict[int, Json], list[int]]:
    records, unreadable = {}, []
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line.rstrip(", "))  # unlike msgspec, it takes the NaN that scripts write
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            records[number] = record
        elif line.strip():
            unreadable.append(number)
    return records, unreadable


def _segments(records: dict[int, Json], unreadable: list[int]) -> list[_Segment]:
    segments = [_Segment()]
    for number, record in records.items():
        if record.get("type") == "config" or "metricName" in record:
            name = _text(record.get("metricName") or record.get("metric_name")) or UNNAMED
            direction = _text(record.get("bestDirection") or record.get("direction"))
            segments.append(_Segment(name, goal_said(f"direction: {direction}")))
        elif "status" in record or "metric" in record:
            segments[-1].runs.append(record)
        elif "type" not in record:  # other types are hooks and notes, not runs
            unreadable.append(number)
    return [segment for segment in segments if segment.runs] or segments[-1:]


def _history(segments: list[_Segment], metric: str | None, goal: Goal | None) -> ImportedHistory:
    chosen, name = _choose(segments, metric)
    history = ImportedHistory(name, commits_keeps_only=True)
    for number, segment in enumerate(segments, 1):
        if segment is chosen:
            rows = _rows(segment, name, "")
            known = goal or (segment.goal if name == segment.metric else None)
            scores, statuses = [row.score for row in rows], [row.status for row in rows]
            history.goal, history.warnings = (known, []) if known else choose_goal(name, [], scores, statuses)
        else:
            rows = _rows(segment, segment.metric, f"segment {number}, measured as {segment.metric}")
        history.rows += rows
    if len(segments) > 1:
        others = listed(list(dict.fromkeys(segment.metric for segment in segments)), 20)
        history.warnings.append(
            f"Each of the {len(segments)} segments has its own baseline, so only the last one on {name} "
            f"counts towards the best. --metric chooses among: {others}."
        )
    return history


def _choose(segments: list[_Segment], metric: str | None) -> tuple[_Segment, str]:
    """The latest segment with that metric as its own or, failing that, as a secondary one."""
    if metric is None:
        return segments[-1], segments[-1].metric
    choices = [(segment, segment.metric) for segment in reversed(segments)]
    for segment in reversed(segments):
        choices += ((segment, name) for name in _keys(map(_secondary, segment.runs)))
    names = list(dict.fromkeys(name for _, name in choices))
    if (found := find_named(metric, names)) is None:
        if segments[-1].metric == UNNAMED:
            segments[-1].metric = metric
            return segments[-1], metric
        raise unclear_metric(f"There is no metric {metric!r}", names)
    return next(choice for choice in choices if choice[1] == found)


def _rows(segment: _Segment, metric: str, incomparable: str) -> list[Row]:
    runs = segment.runs
    cells = [
        _text(run.get("metric") if metric == segment.metric else _secondary(run).get(metric)) for run in runs
    ]
    statuses = [status_of(_text(run.get("status"))) for run in runs]
    scores = without_placeholders(cells, read_numbers(cells), statuses)
    return [
        Row(
            commit=_text(run.get("commit")),
            score=score,
            status=status,
            status_as_written=_text(run.get("status")),
            description=_text(run.get("description")),
            at=_seconds(run.get("timestamp")),
            incomparable=incomparable,
        )
        for run, score, status in zip(runs, scores, statuses, strict=True)
    ]


def _as_grid(records: dict[int, Json]) -> Grid:
    """Other JSON Lines are a table, with a column for each key."""
    flat = [_with_named_value(record) for record in records.values()]
    header = _keys(flat)[:MOST_COLUMNS]
    return Grid(header, [[_text(record.get(name)) for name in header] for record in flat], list(records))


def _keys(records: Iterable[Json]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record))


def _with_named_value(record: Json) -> Json:
    """`"metric": "bleu", "value": 2.9` is `"bleu": 2.9`."""
    if not (isinstance(name := record.get("metric"), str) and "value" in record):
        return record
    others = {key: value for key, value in record.items() if key not in ("metric", "value")}
    return others | {name: record["value"]}


def _secondary(run: Json) -> Json:
    metrics = run.get("metrics")
    return metrics if isinstance(metrics, dict) else {}


def _text(value: object) -> str:
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    return text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair; UTF-8 cannot


def _seconds(timestamp: object) -> float | None:
    if not isinstance(timestamp, int | float) or not 1e9 < timestamp < 1e13:
        return None
    return timestamp / 1000 if timestamp > 1e10 else float(timestamp)
