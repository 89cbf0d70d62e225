"""The table in the history pane: which experiments it lists, in what order, and each one's row."""

import math
import re
import time
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from ...campaign import metrics
from ...campaign.spending import cost_text
from ...campaign.state import Experiment, State
from ...summaries.summary import FOLD_FROM, change, only_tried, other_author, status_word, trial_change
from ...text import one_line, score_figure
from ..render.labels import StatusLabel, signed
from ..render.lines import Line, Span, cut, fit, plain, width_of
from ..view_model import ViewModel

STATUS_FILTERS = ("", "kept", "reverted", "crashed")
ORDERS = ("newest first", "best score first", "biggest gain first")
METRIC_WIDTH = 14  # at most
LEAST_WIDTH = 44  # that a second metric must leave for the rest
LEAST_NAME = 7  # characters of a setting's name
_OLD_VALUE = re.compile(r"(?<=\w) (?:[-\d.]\S*|True|False|\([^()]*\))(?= → )")


class Listing(NamedTuple):
    words: str = ""
    status: str = ""
    order: str = ORDERS[0]
    unfolded: bool = False


class ListedRows(NamedTuple):
    ids: list[int]
    folds: dict[int, list[int]]  # the newest of some crashes in a row, and all of them


def rows_for(view: ViewModel, listing: Listing) -> ListedRows:
    found = view.state.experiments[::-1]
    if listing.status:
        found = [experiment for experiment in found if experiment.status == listing.status]
    for word in listing.words.lower().split():
        found = _matching(view, found, word)
    if listing.order != ORDERS[0]:
        found.sort(key=_rank(view.state, listing.order))
    if listing != Listing():
        return ListedRows([experiment.id for experiment in found], {})
    rows = ListedRows([], {})
    for crashed, group in groupby(found, lambda experiment: experiment.status == "crashed"):
        ids = [experiment.id for experiment in group]
        if crashed and len(ids) >= FOLD_FROM:
            rows.folds[ids[0]], ids = ids, ids[:1]
        rows.ids.extend(ids)
    return rows


def _matching(view: ViewModel, found: list[Experiment], word: str) -> list[Experiment]:
    """`#12` is that experiment alone; any other word may be anywhere, or begin the hash."""
    if re.fullmatch("#[0-9]{1,9}", word):
        return [experiment for experiment in found if experiment.id == int(word[1:])]
    texts, may_be_hash = view.derived(_searched_texts), len(word) >= 4
    return [
        one for one in found if word in texts[one.id] or (may_be_hash and one.code.commit.startswith(word))
    ]


def _searched_texts(state: State) -> list[str]:
    texts = []
    for one in state.experiments:
        trial = only_tried(one)
        is_plain = one.by == "judge" and not trial  # its word is its status, and quicker to come by
        stage = "" if is_plain else f"{status_word(state, one)}{' trial' * trial}"
        kinds = f"{one.status} {stage} {one.status_as_written or ''} {one.evidence or ''}"
        texts.append(f"{kinds} {other_author(state, one)} {one.description} {one.reason}".lower())
    return texts


def _rank(state: State, order: str) -> Callable[[Experiment], float]:
    def rank(experiment: Experiment) -> float:
        value = experiment.score if order == ORDERS[1] else change(state, experiment)
        return math.inf if value is None or math.isnan(value) else state.gain(value, 0)

    return rank


class HistoryTable:
    """The columns that a width has room for. Those of the extra metrics go before all that are optional."""

    def __init__(self, state: State, width: int, extra: Sequence[str] = ()) -> None:
        self.state, self.width = state, width
        ends = (state.experiments[number] for number in state.best_history[:1] + state.best_history[-1:])
        score = max([6, *(len(score_figure(end.score)) + (0 < abs(end.score or 0) < 0.01) for end in ends)])
        self._id = len(str(max(len(state.experiments) - 1, 10)))
        self._metrics: dict[str, int] = {}  # each one's width
        for name in extra:
            size = min(max(len(name), 7), METRIC_WIDTH)
            if not self._metrics or width - size > LEAST_WIDTH:
                self._metrics[name], width = size, max(width - size - 1, 0)
        longest_name = METRIC_WIDTH if width >= 76 else 9 if width >= 54 else 7
        sizes = {  # each column's width, and the least width of table that shows it
            "commit": (7, 60),
            "status": (11, 0) if width >= 39 else (1, 0),
            "score": (max(score, min(len(state.settings.metric), longest_name)), 0),
            "Δ": (min(score + 1, 9), 39 + score),
            "evidence": (12, math.inf if state.imported else 88),
            "time": (5, math.inf if state.imported else 110),
            "cost": (7, 120 if state.usage.dollars else math.inf),
        }
        self._columns = {name: size for name, (size, least) in sizes.items() if width >= least}
        self._gap = "  " if width >= 76 else " "

    def head(self) -> Line:
        names = {name: (name if size > 1 else "", "dim") for name, size in self._columns.items()}
        names["score"] = one_line(self.state.settings.metric), "dim"
        return self._laid_out(
            ("#", "dim"), names, [(one_line(name), "dim") for name in self._metrics], [("idea", "dim")]
        )

    def row(self, experiment: Experiment, status: StatusLabel, folded: int = 0) -> Line:
        faded = "dim" if experiment.status in ("reverted", "crashed") else ""
        score = (score_figure(experiment.score), "bold" if experiment.status == "kept" else faded)
        size = self._columns.get("Δ", 0)
        difference = signed(self.state, change(self.state, experiment), size)
        if faded:  # a gain that was not kept is no good news
            difference = difference[0], faded
        if only_tried(experiment):
            gap = signed(self.state, trial_change(self.state, experiment), size)[0]
            score, difference = ("trial", "dim italic"), (gap, "dim italic")
        cells = {
            "commit": (one_line(experiment.code.commit)[:7], "dim"),
            "status": status.span if self._columns["status"] > 1 else (status.mark, status.role),
            "score": score,
            "Δ": difference,
            "evidence": (experiment.evidence or "", "good" if experiment.evidence == "confirmed" else "dim"),
            "time": (time.strftime("%H:%M", time.localtime(experiment.opened)), "dim"),
            "cost": (cost_text(experiment.usage) if experiment.usage.dollars else "", "dim"),
        }
        fold = [(f"▸ {folded} crashes ", "bad")] if folded else []
        author = [(f"{name}: ", "dim")] if (name := other_author(self.state, experiment)) else []
        flag = [("⚑ flagged ", "warn bold")] if experiment.flag else []
        idea = [*fold, *flag, *author, (one_line(experiment.description, 2 * self.width), faded)]
        values = (metrics.value_of(experiment.full_result(), name) for name in self._metrics)
        extra = [(metrics.number(value), faded) for value in values]
        return self._laid_out((str(experiment.id), faded), cells, extra, idea)

    def _laid_out(self, number: Span, cells: dict[str, Span], extra: Line, idea: Line) -> Line:
        line = [(number[0].rjust(self._id) + self._gap, number[1])]
        for name, size in self._columns.items():
            text, role = cells[name]
            text = text.rjust(size) if name in ("score", "Δ", "cost") else text
            exact = [(text.ljust(size), role)] if len(text) <= size and text.isascii() else None
            line += [*(exact or fit([(text, role)], size)), (self._gap, "")]
        for (text, role), size in zip(extra, self._metrics.values(), strict=True):
            line += [*fit([(text.rjust(size), role)], size), (self._gap, "")]
        *labels, (description, role) = idea
        line += labels
        return cut([*line, (_abridged(description, self.width - width_of(line)), role)], self.width)


def _abridged(description: str, room: int) -> str:
    """A setting's new value says more than its old one, or than the end of its name."""
    if len(description) <= room:
        return description
    name, arrow, value = _OLD_VALUE.sub("", description).partition(" → ")
    if arrow and (for_name := room - len(arrow + value)) >= LEAST_NAME:
        name = plain(cut([(name, "")], for_name))
    return name + arrow + value
