"""A results.tsv, or anything that once was one, as an ImportedHistory."""

from ...campaign.goal import goal_named
from ...campaign.settings import Goal
from ...campaign.values import Status
from ..history import ImportedHistory, Row, quote_lines
from ..metric import DEFAULT_METRIC, choose_goal, goal_shown
from ..vocabulary import status_of
from .align import Aligned, align
from .columns import Columns
from .numbers import is_ambiguous, is_nothing, read_numbers, without_placeholders
from .split import Cells, Grid, split_cells


def read_table(lines: list[str], metric: str | None, goal: Goal | None) -> ImportedHistory:
    return history_of(split_cells(lines), lines, metric, goal)


def history_of(grid: Grid, lines: list[str], metric: str | None, goal: Goal | None) -> ImportedHistory:
    if not grid.header and not grid.rows:
        return empty_history(metric, goal)
    columns = Columns(grid, metric)
    at, warnings = columns.find_metric(
        metric, lambda at: bool(goal_shown(*_outcomes(grid.rows, columns, at)))
    )
    aligned = align(grid, columns, at)
    scores, statuses = _outcomes(aligned.rows, columns, at)
    if goal is None:
        goal, doubts = choose_goal(columns.header[at], grid.comments, scores, statuses)
        warnings += doubts
    rows = _rows(aligned.rows, columns, scores, statuses)
    return ImportedHistory(columns.header[at], goal, rows, warnings + _warnings(aligned, columns, at, lines))


def empty_history(metric: str | None, goal: Goal | None) -> ImportedHistory:
    metric = metric or DEFAULT_METRIC
    return ImportedHistory(metric, goal or goal_named(metric))


def _column(rows: list[Cells], at: int | None) -> list[str]:
    return [row[at] if at is not None and at < len(row) else "" for row in rows]


def _outcomes(rows: list[Cells], columns: Columns, at: int) -> tuple[list[float | None], list[Status]]:
    cells, statuses = _column(rows, at), [status_of(word) for word in _column(rows, columns.status)]
    return without_placeholders(cells, read_numbers(cells, columns.has_decimal_comma(at)), statuses), statuses


def _rows(
    rows: list[Cells], columns: Columns, scores: list[float | None], statuses: list[Status]
) -> list[Row]:
    texts = _column(rows, columns.commit), _column(rows, columns.status), _descriptions(rows, columns)
    memory = read_numbers(_column(rows, columns.memory))
    return [
        Row(
            commit=commit,
            status_as_written=word,
            description=text,
            score=score,
            status=status,
            memory_gb=size or None,
        )
        for commit, word, text, score, status, size in zip(*texts, scores, statuses, memory, strict=True)
    ]


def _descriptions(rows: list[Cells], columns: Columns) -> list[str]:
    """In the last column, a description may have the delimiter in it."""
    at = columns.description
    if at is None or any(columns.header[at + 1 :]):
        return _column(rows, at)
    joint = f"{columns.delimiter} " if columns.delimiter in ",;" else " "
    return [joint.join(filter(None, row[at:])) for row in rows]


def _warnings(aligned: Aligned, columns: Columns, at: int, lines: list[str]) -> list[str]:
    cells = _column(aligned.rows, at)
    scores = zip(aligned.lines, cells, read_numbers(cells), strict=True)
    unscored = [number for number, cell, value in scores if value is None and not is_nothing(cell)]
    warnings = []
    if columns.status is None:
        warnings.append("The table has no status column, so no row counts as kept.")
    if is_ambiguous(columns.filled(at)) and not columns.has_decimal_comma(at):
        warnings.append("The commas in the scores are read as marks of thousands.")
    return [
        *warnings,
        *quote_lines("could not be read", aligned.unreadable, lines),
        *quote_lines("had a score that could not be read", unscored, lines),
        *quote_lines("did not line up with the header, and had cells moved", aligned.moved, lines),
    ]
