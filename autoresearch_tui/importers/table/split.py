"""Lines of text, split into a header and rows of cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...campaign.goal import goal_named
from ..vocabulary import columns_for, is_hash, is_status
from .numbers import is_nothing, is_number

Cells = list[str]
SAMPLE = 60  # lines that the delimiter and the header are looked for in
QUOTED_LINES = 20  # that one quoted cell may span
_RULE = re.compile(r"[-=:|+,;\s\"]*")  # blank, an empty row, or a line drawn under the header
_WIDE_SPACE = re.compile(r" {2,}")


@dataclass
class Grid:
    header: Cells = field(default_factory=list)  # empty where there is none
    rows: list[Cells] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # each row's line number, from 1
    comments: list[str] = field(default_factory=list)  # and whatever stands above the header
    delimiter: str = "\t"


def split_cells(lines: list[str]) -> Grid:
    # `echo` without -e writes \t literally; a shell whose echo has no -e writes that too.
    tabbed = [line if "\t" in line else line.removeprefix("-e ").replace("\\t", "\t") for line in lines]
    grid = Grid(delimiter=_delimiter(tabbed))
    lines = tabbed if grid.delimiter == "\t" else lines
    later: Cells = []  # a header further down, with the same columns and perhaps more, in another order
    for number, cells in _split_lines(lines, grid.delimiter):
        line = lines[number - 1].lstrip()
        if _is_better_header(grid, cells):
            _start_at_header(grid, cells)
        elif line.startswith(("#", "//", '"#')) and not _is_numbered_row(cells):
            grid.comments.append(line)
        elif grid.header and grid.header[-1] in cells and {*grid.header} <= {*cells}:
            later = [] if cells == grid.header else cells
        else:
            for row in _separated(cells, len(later or grid.header) or 5):
                grid.rows.append(_reordered(row, later, grid.header))
                grid.lines.append(number)
    if not grid.header and _starts_with_names(grid.rows):
        grid.header, _ = grid.rows.pop(0), grid.lines.pop(0)
    return grid


def _is_better_header(grid: Grid, cells: Cells) -> bool:
    """A title or a comment can look like a header, so one with more names that we know takes its place."""
    if not grid.header:
        return len(grid.rows) < SAMPLE and _is_header(cells)
    if grid.rows or not _is_header(cells):
        return False
    wins_tie = not cells[0].startswith("#")
    return _known(cells) + wins_tie > max(2, _known(grid.header))


def _reordered(row: Cells, written: Cells, header: Cells) -> Cells:
    if not written or len(row) < len(written):
        return row
    return [row[written.index(name)] for name in header] + row[len(written) :]


def _separated(cells: Cells, width: int) -> list[Cells]:
    """A row that is appended to a file with no last line end lands on the line of the row before."""
    if len(cells) == 2 * width - 1 and any(map(is_status, cells[:width])):
        joint, second = cells[width - 1], cells[width:]
        if any(map(is_status, second)) and any(map(is_number, second)):
            cut = len(joint) - len(cells[0]) if is_hash(joint[-len(cells[0]) :]) else len(joint)
            return [[*cells[: width - 1], joint[:cut]], [joint[cut:], *second]]
    return [cells]


def _is_value(cell: str) -> bool:
    """True for what no column is called: a number, a hash, or a mark like `-` or `N/A`."""
    return is_number(cell) or is_hash(cell) or bool(cell and is_nothing(cell) and not cell.isalpha())


def _is_numbered_row(cells: Cells) -> bool:
    """`#12`, or a spreadsheet's `#REF!`, starts a row and not a comment."""
    return len(cells) > 2 and re.fullmatch(r"#(\d+|[A-Z/0]+[!?]|N/A)", cells[0]) is not None


def _starts_with_names(rows: list[Cells]) -> bool:
    """A header in words that we do not know still differs from the rows under it."""
    if len(rows) < 2 or not len(rows[0]) == len(rows[1]) > 1:
        return False
    return any(map(is_number, rows[1])) and not any(_is_value(cell) or is_status(cell) for cell in rows[0])


def _start_at_header(grid: Grid, cells: Cells) -> None:
    grid.comments.append(" ".join(grid.header))
    grid.header = [cells[0].lstrip("#/ ") or cells[0], *cells[1:]]
    above = list(zip(grid.lines, grid.rows, strict=True))
    grid.comments += (" ".join(row) for _, row in above if not any(map(is_status, row)))
    grid.lines = [number for number, row in above if any(map(is_status, row))]
    grid.rows = [row for row in grid.rows if any(map(is_status, row))]


def _is_header(cells: Cells) -> bool:
    names = [cell for cell in cells if cell]
    if len(names) < 2 or any(_is_value(name) or len(name) > 60 for name in names):
        return False
    if any(map(is_status, names)) and any(map(is_nothing, cells[:-1])):
        return False  # a row with no score
    known, all_short = _known(names), all(len(name.split()) <= 3 for name in names)
    return known >= 2 or (known == 1 and all_short and len(names) > 2)


def _known(names: Cells) -> int:
    short = [name for name in names if len(name.split()) <= 3]
    known = {*columns_for("status", short), *columns_for("commit", short), *columns_for("description", short)}
    return len(known | {at for at, name in enumerate(short) if goal_named(name) or name.lower() == "score"})


def _delimiter(lines: list[str]) -> str:
    """The first of the usual ones that most lines have."""
    filled = [line for line in lines[: SAMPLE * 10] if line.strip() and not line.lstrip().startswith("#")]
    sample = (filled or lines)[:SAMPLE]
    if any(line.count("\t") > 2 for line in sample):
        return "\t"
    sample = sample[-SAMPLE // 2 :]  # past any title
    for delimiter in ";|,":  # descriptions may have the others in them
        with_status = (any(is_status(cell.strip(' "')) for cell in line.split(delimiter)) for line in sample)
        if 2 * sum(with_status) > len(sample):
            return delimiter
    for least in (2, 1):
        for delimiter in ("\t", ";", "|", ",", "  "):
            if 2 * sum(line.count(delimiter) >= least for line in sample) > len(sample):
                return delimiter
    return next((delimiter for delimiter in "\t;," if any(delimiter in line for line in sample)), " ")


def _split_lines(lines: list[str], delimiter: str) -> Iterator[tuple[int, Cells]]:
    taken = 0
    for index, line in enumerate(lines):
        if index < taken or _RULE.fullmatch(line):
            continue
        cells = None
        if len(delimiter) == 1 and '"' in line:
            cells, count = _quoted(lines[index : index + QUOTED_LINES], delimiter)
            taken = index + count
        yield index + 1, [cell.strip() for cell in cells or _split(line, delimiter)]


def _split(line: str, delimiter: str) -> Cells:
    if delimiter == "|":
        return line.strip().removeprefix("|").removesuffix("|").split("|")
    if delimiter == "  ":
        return _WIDE_SPACE.split(line.strip())
    if delimiter == " ":
        return line.split()
    cells = line.split(delimiter)
    return cells if len(cells) > 1 else _split_by_hand(line)


def _split_by_hand(line: str) -> Cells:
    """A row that was typed with spaces or commas among rows that were not."""
    for cells in (line.split(), line.split(",")):
        at = next((index for index, cell in enumerate(cells) if is_status(cell.strip())), 0)
        if at >= 2 and any(is_number(cell.strip()) for cell in cells[1:at]):
            return [*cells[: at + 1], " ".join(cells[at + 1 :])]
    return [line]


def _quoted(lines: list[str], delimiter: str) -> tuple[Cells | None, int]:
    """A row as a spreadsheet quotes it, and the lines that it takes; None where a quote is only a quote."""
    width = max(2, lines[0].count(delimiter))
    end = next((n for n, line in enumerate(lines) if n and line.count(delimiter) >= width), len(lines))
    reader = csv.reader(
        (f"{line}\n" for line in lines[:end]),
        delimiter=delimiter,
        strict=True,
        skipinitialspace=delimiter != " ",
    )
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, 1
