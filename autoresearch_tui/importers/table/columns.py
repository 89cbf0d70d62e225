"""Which column of a table is which, by the names in its header and by what stands under them."""

from collections import Counter
from collections.abc import Callable

from ...campaign.goal import parts
from ...errors import UserError
from ..metric import DEFAULT_METRIC, choose_metric, find_named, unclear_metric
from ..vocabulary import columns_for, is_bookkeeping, is_status, status_of
from .numbers import is_ambiguous, is_nothing, is_number
from .split import Cells, Grid

SAMPLE = 500  # rows that a column is judged by


class Columns:
    def __init__(self, grid: Grid, metric: str | None) -> None:
        self.delimiter = grid.delimiter
        self.sample = grid.rows[:: len(grid.rows) // SAMPLE + 1]
        self.header = grid.header or _missing_header(self.sample, metric)
        self._whole = [row for row in self.sample if len(row) == len(self.header)]
        self.status = self._find_status()
        self.commit = next(iter(columns_for("commit", self.header)), None)
        self.description = self._find_description()
        gigabytes = (at for at in columns_for("memory", self.header) if "gb" in parts(self.header[at]))
        self.memory = next(gigabytes, None)

    def filled(self, at: int) -> list[str]:
        """A column's filled cells, in the sampled rows that are as long as the header if any are."""
        rows = self._whole or self.sample
        return [row[at] for row in rows if at < len(row) and not is_nothing(row[at])]

    def _mostly(self, at: int, holds: Callable[[str], bool]) -> bool:
        cells = self.filled(at)
        return 2 * sum(map(holds, cells)) > len(cells)

    def _besides(self, *taken: int | None) -> list[int]:
        return [at for at in range(len(self.header)) if at not in taken]

    def _find_status(self) -> int | None:
        named = columns_for("status", self.header)
        fitting = [at for at in named if self._mostly(at, _is_verdict)]
        if self._whole or not named:  # otherwise every row is shifted, and the header is the guide
            fitting += (at for at in self._besides() if self._mostly(at, is_status))
        fitting += (
            at for at in named if "status" in parts(self.header[at]) or not self._mostly(at, is_number)
        )
        return fitting[0] if fitting else None

    def _find_description(self) -> int | None:
        free = self._besides(self.status, self.commit)
        free = [at for at in free if not (self._whole and self._mostly(at, is_number))]
        named = [at for at in columns_for("description", self.header) if at in free]
        wordy = [at for at in free if any(" " in cell and not is_number(cell) for cell in self.filled(at))]
        return named[0] if named else wordy[-1] if wordy else None

    def find_metric(
        self, metric: str | None, follows_verdicts: Callable[[int], bool]
    ) -> tuple[int, list[str]]:
        """Its column, and a warning where it took reasoning to find."""
        if found := find_named(metric or DEFAULT_METRIC, self.header):
            return self.header.index(found), []
        free = self._besides(self.status, self.commit, self.description)
        free = [at for at in free if not is_bookkeeping(self.header[at])]
        numeric = [at for at in free if self._mostly(at, is_number)]
        names = [self.header[at] for at in numeric or [at for at in free if not self.filled(at)][:1]]
        if metric or not names:
            fault = f"There is no column {metric!r}" if metric else "No column holds scores"
            raise unclear_metric(fault, names or self.header)
        name, warnings = choose_metric(names, lambda name: follows_verdicts(self.header.index(name)))
        return self.header.index(name), warnings

    def has_decimal_comma(self, at: int) -> bool:
        """1,234 is a fraction where semicolons, another column or the metric itself say so."""
        if not is_ambiguous(self.filled(at)):
            return False
        others = (cell for row in self.sample[:20] for cell in row if "," in cell and "." not in cell)
        is_small = bool({*parts(self.header[at])} & {"bpb", "loss"})
        fractions = (cell for cell in others if is_number(cell) and len(cell.rpartition(",")[2]) != 3)
        return is_small or self.delimiter == ";" or any(fractions)


def _is_verdict(cell: str) -> bool:
    return len(cell) < 40 and status_of(cell) != "other"


def _missing_header(rows: list[Cells], metric: str | None) -> Cells:
    """Rows with a status in the fourth place are the original's. Others get numbered columns."""
    places = Counter(index for row in rows for index, cell in enumerate(row) if is_status(cell))
    places = places or Counter(3 for row in rows if len(row) == 5 and is_number(row[1]))
    if not places:
        raise UserError("This is no table of experiments: it has neither a header nor rows with a status.")
    status = places.most_common(1)[0][0]
    if status == 3:
        return ["commit", metric or DEFAULT_METRIC, "memory_gb", "status", "description"]
    between = [metric] if metric and status == 2 else [f"column_{at + 1}" for at in range(1, status)]
    return ["commit", *between, "status", "description"]
