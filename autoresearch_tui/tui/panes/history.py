"""Pane 4: the progress chart over the table of experiments. Its cursor points the other panes."""

from collections.abc import Hashable
from contextlib import suppress

from ...campaign import metrics
from ...errors import UserError
from ...text import one_line
from ..render.charts import ProgressChart
from ..render.lines import Line, fit, placeholder, with_role
from ..view_model import ViewModel
from ..widgets.pane import Pane
from .history_table import ORDERS, STATUS_FILTERS, HistoryTable, ListedRows, Listing, rows_for

LATEST = 1_000  # experiments whose metrics are offered as columns


class HistoryPane(Pane):
    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "history")
        self.listing = Listing()
        self.column = ""  # a metric that is shown beside those that have limits
        self._listed: tuple[Hashable, ListedRows] = None, ListedRows([], {})
        self._charted: tuple[Hashable, ProgressChart] | None = None
        self._lines: tuple[Hashable, dict[int, Line]] = None, {}
        self._top, self._room, self._chart_height = 0, 1, 0
        self._last_index = 0

    @property
    def rows(self) -> ListedRows:
        if self._listed[0] != (wanted := (self.view.revision, self.listing)):
            self._listed = wanted, rows_for(self.view, self.listing)
        return self._listed[1]

    @property
    def page_size(self) -> int:
        return self._room

    def reset(self) -> None:
        super().reset()
        self.listing, self.column = Listing(), ""

    def _cursor(self) -> int | None:
        """The index of the row that holds the shown experiment."""
        shown, (ids, folds) = self.view.shown, self.rows
        if not shown:
            return None
        number = next((head for head, group in folds.items() if group[-1] <= shown.id <= head), shown.id)
        for start in (max(self._last_index - 100, 0), 0):  # it is usually near where it was
            with suppress(ValueError):
                self._last_index = ids.index(number, start)
                return self._last_index
        return None

    def move(self, lines: int) -> None:
        cursor = self._cursor()
        out_of_sight = cursor is None or (self.view.is_live and cursor >= self._room)
        self._select(0 if cursor is None or out_of_sight else cursor + lines)

    def jump(self, *, to_end: bool) -> None:
        self._select(len(self.rows.ids) if to_end else 0)

    def _select(self, index: int) -> None:
        if ids := self.rows.ids:
            self.view.selected = ids[min(max(index, 0), len(ids) - 1)]

    def clicked(self, row: int, times: int) -> None:
        index = row - self._chart_height - 1
        if 0 <= index < len(self.rows.ids) - self._top:
            self._select(self._top + index)
            if times == 2:
                self.post_message(self.Pressed("enter"))

    def search(self, text: str) -> None:
        self.search_text = text
        self._list(self.listing._replace(words=text))

    def next_status(self) -> None:
        following = STATUS_FILTERS[(STATUS_FILTERS.index(self.listing.status) + 1) % len(STATUS_FILTERS)]
        self._list(self.listing._replace(status=following))

    def next_order(self) -> None:
        self._list(self.listing._replace(order=ORDERS[(ORDERS.index(self.listing.order) + 1) % len(ORDERS)]))
        self._select(0)

    def next_column(self) -> None:
        limited = metrics.limited_names(self.view.state)
        names = ["", *(name for name in metrics.names_in(self.view.state, LATEST) if name not in limited)]
        if len(names) == 1:
            raise UserError("No run has given another metric yet.")
        self.column = names[(names.index(self.column) + 1) % len(names) if self.column in names else 0]

    def unfold(self) -> None:
        if not self.rows.folds and not self.listing.unfolded:
            raise UserError("There are no repeated crashes to unfold.")
        self._list(self.listing._replace(unfolded=not self.listing.unfolded))

    def _list(self, listing: Listing) -> None:
        self.listing = listing
        if self._cursor() is None:
            self._select(0)

    def copy(self) -> tuple[str, str]:
        shown = self.view.shown
        return (f"hash of #{shown.id}", one_line(shown.code.commit)) if shown else ("hash", "")

    def body(self, width: int, height: int) -> list[Line]:
        listing = self.listing
        words, order = (
            listing.words and f"/{listing.words}",
            listing.order if listing.order != ORDERS[0] else "",
        )
        self.heading = self.titled("4", "History", listing.status, words, order)
        if not self.view.state.experiments:
            return placeholder("Every experiment gets a row here, starting with the baseline.", width, height)
        chart = self._chart(width, min(height * 2 // 5, 18)) if height >= 8 else []
        self._chart_height, self._room = len(chart), max(height - len(chart) - 1, 1)
        extra = [*filter(None, [self.column]), *metrics.limited_names(self.view.state)]
        table = HistoryTable(self.view.state, width, extra)
        rows = self._visible(table) or placeholder(
            "Nothing matches. Press esc to see all.", width, self._room
        )
        if chart and self._charted and self._charted[1].is_log:
            self.heading.append((" · log scale", "dim"))
        return [*chart, table.head(), *rows]

    def _chart(self, width: int, height: int) -> list[Line]:
        wanted = self.view.revision, width, height
        if not self._charted or self._charted[0] != wanted:
            self._charted = wanted, ProgressChart(self.view.state, width, height)
        return self._charted[1].lines(self.view.shown)

    def _visible(self, table: HistoryTable) -> list[Line]:
        ids, cursor, room = self.rows.ids, self._cursor(), self._room
        if self.view.is_live or cursor is None:
            self._top = 0
        else:
            self._top = max(0, min(max(self._top, cursor - room + 1), cursor, len(ids) - room))
        if len(ids) > room:
            self.thumb = self._top / len(ids), (self._top + room) / len(ids)
        place = f"{cursor + 1:,} of {len(ids):,} · " if cursor is not None else ""
        self.footnote = [("live", "dim")] if self.view.is_live else [(place, "dim"), ("esc for live", "warn")]
        rows = [self._line(table, number) for number in ids[self._top : self._top + room]]
        if cursor is not None and cursor - self._top < len(rows):
            rows[cursor - self._top] = with_role(fit(rows[cursor - self._top], table.width), "cursor")
        return rows

    def _line(self, table: HistoryTable, number: int) -> Line:
        wanted = self.view.revision, self.listing, self.column, table.width
        if self._lines[0] != wanted or len(self._lines[1]) > 500:
            self._lines = wanted, {}
        lines = self._lines[1]
        if number not in lines:
            experiment, folded = self.view.state.experiments[number], self.rows.folds.get(number, ())
            lines[number] = table.row(experiment, self.view.status(experiment), len(folded))
        return lines[number]
