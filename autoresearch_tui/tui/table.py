"""The rows of the history: which are listed, in what order, and how each is laid out."""

import math
import time
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from ..agents.money import cost_text
from ..campaign.state import Experiment, State
from ..campaign.text import figure, one_line
from ..judge.calibration import Calibration
from ..judge.runs import Form
from ..judge.yardsticks import Yardsticks
from .lines import Line, Span, cut, fit
from .wording import change_of, look_of, only_tried, signed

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
        self._calibrations: dict[Form, Calibration] = {}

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
        form = Form.of(row.runs[-1])
        if not form.budget or "Δ" not in self._columns:
            return "", ""
        if form not in self._calibrations:
            self._calibrations[form] = Calibration(self.state, form, Yardsticks(self.state))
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
