"""Pane 4: the progress chart over the table of experiments. Its cursor points the other panes."""

import math
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from ...campaign.spending import cost_text
from ...campaign.state import Experiment, State
from ...errors import UserError
from ...judge.calibration import Calibration
from ...judge.groups import RunGroups
from ...judge.runs import TrialSpec
from ...text import figure, one_line
from ..render.charts import ProgressChart
from ..render.labels import change_of, look_of, only_tried, signed
from ..render.lines import Line, Span, cut, fit, placeholder, tinted
from ..view_model import ViewModel
from ..widgets.pane import Pane

STATUS_FILTERS = ("", "kept", "reverted", "crashed")
ORDERS = ("newest first", "best score first", "biggest gain first")
FOLD_FROM = 3  # crashes in a row


class Listing(NamedTuple):
    words: str = ""
    status: str = ""
    order: str = ORDERS[0]
    unfolded: bool = False


class Rows(NamedTuple):
    ids: list[int]
    folds: dict[int, list[int]]  # the newest of some crashes in a row, and all of them


def rows_for(state: State, listing: Listing) -> Rows:
    found = state.experiments[::-1]
    if listing.status:
        found = [row for row in found if row.status == listing.status]
    if words := listing.words.lower().split():
        found = [row for row in found if _matches(row, words)]
    if listing.order != ORDERS[0]:
        found.sort(key=_rank(state, listing.order))
    if listing != Listing():
        return Rows([row.id for row in found], {})
    rows = Rows([], {})
    for crashed, group in groupby(found, lambda row: row.status == "crashed"):
        ids = [row.id for row in group]
        if crashed and len(ids) >= FOLD_FROM:
            rows.folds[ids[0]], ids = ids, ids[:1]
        rows.ids.extend(ids)
    return rows


def _matches(row: Experiment, words: list[str]) -> bool:
    """`#12` is that experiment alone; any other word may be anywhere, or begin the hash."""
    trial = "trial" if only_tried(row) else ""
    parts = row.status, row.status_as_written, row.evidence, trial, row.description, row.reason
    text = " ".join(filter(None, parts)).lower()
    return all(
        word == f"#{row.id}" or word in text or (len(word) >= 4 and row.code.commit.startswith(word))
        for word in words
    )


def _rank(state: State, order: str) -> Callable[[Experiment], float]:
    def rank(row: Experiment) -> float:
        value = row.score if order == ORDERS[1] else change_of(state, row)
        return math.inf if value is None or math.isnan(value) else state.gain(value, 0)

    return rank


class Table:
    """The columns that a width has room for."""

    def __init__(self, state: State, width: int) -> None:
        self.state, self.width = state, width
        score = max(len(figure(state.best.score)) if state.best else 0, 6)
        self._id = len(str(max(len(state.experiments) - 1, 10)))
        sizes = {  # each column's width, and the least width of table that shows it
            "commit": (7, 60),
            "status": (10, 0) if width >= 38 else (1, 0),
            "score": (max(score, min(len(state.settings.metric), 9 if width >= 46 else 7)), 0),
            "Δ": (7, 54),
            "evidence": (12, 88 if state.created else math.inf),
            "time": (5, 110 if state.created else math.inf),
            "cost": (7, 120 if state.usage.dollars else math.inf),
        }
        self._columns = {name: size for name, (size, least) in sizes.items() if width >= least}
        self._gap = "  " if width >= 76 else " "
        self._calibrations: dict[TrialSpec, Calibration] = {}

    def head(self) -> Line:
        names = {name: (name if size > 1 else "", "dim") for name, size in self._columns.items()}
        names["score"] = one_line(self.state.settings.metric), "dim"
        return self._laid_out(("#", "dim"), names, [("idea", "dim")])

    def row(self, row: Experiment, folded: int = 0) -> Line:
        look = look_of(self.state, row)
        faded = "dim" if row.status in ("reverted", "crashed") else ""
        score = (figure(row.score), "bold" if row.status == "kept" else faded)
        cells = {
            "commit": (one_line(row.code.commit)[:7], "dim"),
            "status": look.span if self._columns["status"] > 1 else (look.mark, look.role),
            "score": ("trial", "dim italic") if only_tried(row) else score,
            "Δ": self._trial_gap(row) if only_tried(row) else signed(self.state, change_of(self.state, row)),
            "evidence": (row.evidence or "", "good" if row.evidence == "confirmed" else "dim"),
            "time": (time.strftime("%H:%M", time.localtime(row.opened)), "dim"),
            "cost": (cost_text(row.usage) if row.usage.dollars else "", "dim"),
        }
        fold = [(f"▸ {folded} crashes ", "bad")] if folded else []
        idea = [*fold, (one_line(row.description, self.width), faded)]
        return self._laid_out((str(row.id), faded), cells, idea)

    def _trial_gap(self, row: Experiment) -> Span:
        """Its trial against that of the best that it started from, as the judge took it."""
        form = TrialSpec.of(row.runs[-1])
        if not form.budget or "Δ" not in self._columns:
            return "", ""
        if form not in self._calibrations:
            self._calibrations[form] = Calibration(self.state, form, RunGroups(self.state))
        trial = self._calibrations[form].trial_of(row)
        return signed(self.state, self.state.gain(0, trial.gain) if trial else None)[0], "dim italic"

    def _laid_out(self, number: tuple[str, str], cells: dict[str, tuple[str, str]], idea: Line) -> Line:
        line = [(number[0].rjust(self._id) + self._gap, number[1])]
        for name, size in self._columns.items():
            text, role = cells[name]
            text = text.rjust(size) if name in ("score", "Δ", "cost") else text
            exact = [(text.ljust(size), role)] if len(text) <= size and text.isascii() else None
            line += [*(exact or fit([(text, role)], size)), (self._gap, "")]
        return cut([*line, *idea], self.width)


class HistoryPane(Pane):
    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "history")
        self.listing = Listing()
        self._listed: tuple[Hashable, Rows] = None, Rows([], {})
        self._charted: tuple[Hashable, ProgressChart] | None = None
        self._lines: tuple[Hashable, dict[int, Line]] = None, {}
        self._top, self._room, self._chart_height = 0, 1, 0
        self._last_index = 0

    @property
    def rows(self) -> Rows:
        if self._listed[0] != (wanted := (self.view.revision, self.listing)):
            self._listed = wanted, rows_for(self.view.state, self.listing)
        return self._listed[1]

    @property
    def page_size(self) -> int:
        return self._room

    def reset(self) -> None:
        super().reset()
        self.listing = Listing()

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

    def clicked(self, row: int, column: int, times: int) -> None:
        index = row - self._chart_height - 1
        if 0 <= index < len(self.rows.ids) - self._top:
            self._select(self._top + index)
            if times == 2:
                self.post_message(self.Pressed("enter"))

    def seek(self, text: str) -> None:
        self.sought = text
        self._list(self.listing._replace(words=text))

    def next_status(self) -> None:
        following = STATUS_FILTERS[(STATUS_FILTERS.index(self.listing.status) + 1) % len(STATUS_FILTERS)]
        self._list(self.listing._replace(status=following))

    def next_order(self) -> None:
        self._list(self.listing._replace(order=ORDERS[(ORDERS.index(self.listing.order) + 1) % len(ORDERS)]))
        self._select(0)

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
        table = Table(self.view.state, width)
        rows = self._visible(table) or placeholder(
            "Nothing matches. Press esc to see all.", width, self._room
        )
        return [*chart, table.head(), *rows]

    def _chart(self, width: int, height: int) -> list[Line]:
        wanted = self.view.revision, width, height
        if not self._charted or self._charted[0] != wanted:
            self._charted = wanted, ProgressChart(self.view.state, width, height)
        return self._charted[1].lines(self.view.shown)

    def _visible(self, table: Table) -> list[Line]:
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
            rows[cursor - self._top] = tinted(fit(rows[cursor - self._top], table.width), "cursor")
        return rows

    def _line(self, table: Table, number: int) -> Line:
        wanted = self.view.revision, self.listing, table.width
        if self._lines[0] != wanted or len(self._lines[1]) > 500:
            self._lines = wanted, {}
        lines = self._lines[1]
        if number not in lines:
            lines[number] = table.row(
                self.view.state.experiments[number], len(self.rows.folds.get(number, ()))
            )
        return lines[number]
