"""Lining rows up with their header, where a cell was left out or slipped in."""

from dataclasses import dataclass, field
from statistics import median

from ..vocabulary import is_hash, is_status, status_of
from .columns import Columns
from .numbers import FAR, is_nothing, is_number, read_numbers
from .split import Cells, Grid


@dataclass
class Aligned:
    rows: list[Cells] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # of those rows
    moved: list[int] = field(default_factory=list)  # lines whose cells had to be moved
    unreadable: list[int] = field(default_factory=list)


def align(grid: Grid, columns: Columns, metric: int) -> Aligned:
    straight = [row for row in columns.sample if metric < len(row) and not _shift(row, columns)]
    known = [value for value in read_numbers([row[metric] for row in straight]) if value]
    typical, aligned = median(known) if known else None, Aligned()
    for number, row in zip(grid.lines, grid.rows, strict=True):
        if shift := _shift(row, columns):
            row = _moved(row, columns, shift, metric, typical)
            aligned.moved.append(number)
        if _is_experiment(row, columns, metric):
            aligned.rows.append(row)
            aligned.lines.append(number)
        else:
            aligned.unreadable.append(number)
    return aligned


def _shift(row: Cells, columns: Columns) -> int:
    """How far a row's status stands from its column."""
    at = columns.status
    if at is None or (at < len(row) and is_status(row[at])):
        return 0
    if len(row) == len(columns.header) and " " not in row[at] and status_of(row[at]) != "other":
        return 0
    return next((index - at for index, cell in enumerate(row) if is_status(cell)), 0)


def _moved(row: Cells, columns: Columns, shift: int, metric: int, typical: float | None) -> Cells:
    """What follows the status moves with it. What comes before is known by its looks."""
    assert columns.status is not None
    before = row[: columns.status + shift]
    fixed = [""] * columns.status + row[len(before) :]
    fixed += [""] * (len(columns.header) - len(fixed))
    if metric < columns.status:
        fixed[metric] = _score_among(
            before[max(0, metric + min(0, shift)) : metric + max(0, shift) + 1], typical
        )
    words = [cell for cell in before if is_hash(cell) or not is_number(cell)]
    if columns.commit is not None and columns.commit < columns.status:
        fixed[columns.commit] = next(filter(is_hash, words), words[0] if words else "")
    if columns.description is not None and not fixed[columns.description]:
        fixed[columns.description] = max((cell for cell in words if " " in cell), key=len, default="")
    return fixed


def _score_among(cells: Cells, typical: float | None) -> str:
    """The number most like the other rows' scores or, with none to go by, the first with decimals."""
    numbers = {cell: value for cell, value in zip(cells, read_numbers(cells), strict=True) if value}
    if not typical:
        return next((cell for cell in numbers if "." in cell or "," in cell), "")
    like = (cell for cell in numbers if 1 / FAR < numbers[cell] / typical < FAR)
    return min(like, key=lambda cell: ("." not in cell, abs(numbers[cell] - typical)), default="")


def _is_experiment(row: Cells, columns: Columns, metric: int) -> bool:
    """A status that we know is proof enough. Any other row must have a score, or a gap, in its place."""
    at = columns.status
    if at is not None and (at >= len(row) or status_of(row[at]) != "other"):
        return at < len(row)
    if metric >= len(row) or not (is_number(row[metric]) or is_nothing(row[metric])):
        return False
    if at is None:
        return is_number(row[metric]) or len(row) == len(columns.header)
    is_described = columns.description is not None and any(row[columns.description :])
    return not is_number(row[at]) and bool(row[at] or is_described)
