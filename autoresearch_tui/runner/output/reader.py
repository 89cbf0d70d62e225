"""The reader of a script's output, for runs, `show` and `watch`. It takes UTF-8, in pieces of any size."""

import copy
import math
import re
from collections import deque
from typing import Self

from msgspec.structs import replace

from ...campaign.settings import Aggregate
from ...campaign.streams import Step
from ...redact import redact
from ...text import listed
from .crashes import TAIL, TRACEBACK, ErrorLog
from .figures import Figure, key, read_figures, unboxed
from .scores import Place, Score, Series, choose, score_of
from .steps import Curve, Position, is_record, role

LINE_LIMIT = 16384  # bytes; a longer line is read only this far
SERIES_LIMIT = 500  # past that, the one that was printed longest ago is dropped
VALUE_LIMIT, SCORE_LIMIT = 100, 100_000  # values of one series, and of one that may be the score
METRIC_LIMIT = 40

_ESCAPE = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")
_CLOCKED = re.compile(rb"\| remaining: \d+s {4}")  # the original ends a record only when it starts the next
_LINE_END = re.compile(rb"[\r\n]")
_HEADER = re.compile(r"\s*(?:iter|iteration|epoch|step)(?:\s\s+|\t)\D+", re.IGNORECASE)
_STOPPED = re.compile(
    r"early.?stop|stops? early|stopping|stopped|converge|patience|no improvement|not improve"
)


class OutputReader:
    """Linear in time and bounded in memory. Where the pieces break changes nothing."""

    def __init__(self, metric: str = "val_bpb", pattern: str | None = None) -> None:
        self.metric = metric
        self.has_pattern = bool(pattern)
        read_as = [key(figure.name) for figure in read_figures(f"{metric}: 1")]
        if not pattern and read_as != [key(metric)]:  # a name such as `top 5 accuracy`
            pattern = rf"(?i)(?<!\w){re.escape(metric)}[\"']? *[:=] *(\S+)"
        self._pattern = re.compile(pattern) if pattern else None
        self.curve, self.errors = Curve(), ErrorLog()
        self.tail = b""
        self.clocked = False  # whether the steps count down a time budget, as the original's do
        self.said_it_stopped = False
        self._series: dict[tuple[str, Place], Series] = {}  # in the order of their last figures
        self._matched: Series | None = None  # by the pattern
        self._header: list[str] = []  # of a table with a row for each step
        self._lines = self._counted = self.last_step_line = 0
        self._open = b""  # the line being written

    def feed(self, data: bytes) -> list[Step]:
        """The steps that this piece completes."""
        self.tail = (self.tail + data)[-TAIL:]
        data = _CLOCKED.sub(rb"\g<0>\n", self._open + data)
        *lines, rest = data.replace(b"\r", b"\n").replace(b"\b", b"\n").split(b"\n")
        self._open = rest[:LINE_LIMIT]
        return [step for line in lines if line and (step := self._read(line))]

    def skim(self, data: bytes) -> list[Step]:
        """For the early part of a huge log: read its last step and score, and count the steps like it."""
        data, counted = self._open + data, self.curve.count
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        step_at = data.rfind(self.curve.marker or b"loss", 0, end)
        steps = self._read_up_to(data, *((step_at, 200) if step_at >= 0 else (end - 1, 0)))
        if self.curve.marker:
            self.curve.count = counted + data.count(self.curve.marker, 0, end)
        if (score_at := data.find(self.metric.encode(), max(0, step_at), end)) >= 0:
            self._read_up_to(data, data.rfind(self.metric.encode(), score_at, end), 0)
        self._open = data[end:][:LINE_LIMIT]
        return steps[-1:]

    def _read_up_to(self, data: bytes, at: int, before: int) -> list[Step]:
        """The line at this position, and those within so many bytes before it."""
        near = max(0, at - LINE_LIMIT)
        start = max(near, *(data.rfind(end, near, max(0, at - before)) for end in (b"\n", b"\r")))
        end = _LINE_END.search(data, max(0, at))
        self._open = b""
        return self.feed(data[start : end.end()]) if end else []

    def finished(self) -> Self:
        """A copy that has read a last line with no line end, unless that is half of a step record."""
        if not self._open or (is_record(_decoded(self._open)) and TRACEBACK.encode() not in self._open):
            return self
        reader = copy.copy(self)
        reader.curve, reader.errors = copy.copy(self.curve), copy.deepcopy(self.errors)
        reader._series = {place: _copied(series) for place, series in self._series.items()}
        reader._matched = self._matched and _copied(self._matched)
        reader.feed(b"\n")
        return reader

    def _read(self, data: bytes) -> Step | None:
        line = _decoded(data)
        self._lines += 1
        if self.errors.add(line, self._lines):
            line = line.rpartition(TRACEBACK)[0]  # it can follow a step on the same line
        self.said_it_stopped = self.said_it_stopped or bool(_STOPPED.search(line.lower()))
        text, line = line, self._labelled(line)
        figures = read_figures(line)
        position = Position(line, figures)
        step = self.curve.add(line, figures, position) if figures else None
        if step:
            self.last_step_line = self._lines
            self.clocked = self.clocked or "| remaining: " in line
        self._counted += position.is_counted
        quoted = text if len(text) == len(line) else line
        for figure in figures:
            if figure.leads and (figure.name or _is_bare(line, figure)) and not position.is_counted:
                self._keep(figure, "own", quoted)
            elif figure.name:
                self._keep(figure, "progress" if position.is_counted else "inside", quoted)
        if self._pattern and (figure_found := self._match(self._pattern, (text, line))):
            figure, line = figure_found
            place: Place = "progress" if position.is_counted else "own"
            self._matched = self._matched or Series(figure, place, deque(maxlen=SCORE_LIMIT), self._lines)
            self._matched.place = place
            self._matched.add(figure, line, self._lines, self.curve.count, self._counted)
        return step

    def _labelled(self, line: str) -> str:
        """A row of a table, with each cell after its name."""
        if _HEADER.fullmatch(line):
            self._header = re.split(r"\s\s+|\t", line.strip())
        elif self._header and len(cells := line.split()) == len(self._header) and cells[0].isdigit():
            return " | ".join(f"{name}: {cell}" for name, cell in zip(self._header, cells, strict=True))
        return unboxed(line)

    def _match(self, pattern: re.Pattern[str], spellings: tuple[str, str]) -> tuple[Figure, str] | None:
        for line in dict.fromkeys(spellings):
            for found in reversed(list(pattern.finditer(line))):
                start, end = found.span(min(1, pattern.groups))
                if start < 0 or not (inside := read_figures(f"={line[start:end]}")):
                    continue
                figure, following = inside[0], read_figures(f"={line[start:]}")
                if following and following[0].text == figure.text and not figure.unit:
                    figure = replace(figure, unit=following[0].unit)
                return replace(figure, name=self.metric, start=start), line
        return None

    def _keep(self, figure: Figure, place: Place, line: str) -> None:
        series = self._series.pop((figure.name, place), None)
        if series is None:
            if len(self._series) >= SERIES_LIMIT:
                del self._series[next(old for old in self._series if not self._is_metric(old[0]))]
            may_score = self._is_metric(figure.name) or not figure.name
            limit = SCORE_LIMIT if may_score else VALUE_LIMIT
            series = Series(figure, place, deque(maxlen=limit), self._lines)
        series.add(figure, line, self._lines, self.curve.count, self._counted)
        self._series[figure.name, place] = series

    def _is_metric(self, name: str) -> bool:
        return name in (self.metric, self.metric.lower(), self.metric.title())

    def score(self, aggregate: Aggregate | None = None, name: str | None = None) -> Score | None:
        """The metric, or the figure of another name. A bare number stands in where there is no other."""
        if self._pattern:
            return score_of(self._matched, aggregate) if self._matched else None
        bare = self._series.get(("", "own"))
        if name == "" or (bare and name is None and not self.figures()):
            return score_of(bare, aggregate) if bare else None
        return choose(name or self.metric, self._series.values(), aggregate)

    def figures(self, limit: int = METRIC_LIMIT) -> list[Score]:
        """What could be a metric, as it would be read: results before progress, later before earlier."""
        ranked = sorted(
            (series for series in self._series.values() if _is_measurement(series)),
            key=lambda series: (series.place == "progress", -series.line, series.figure.start),
        )
        names = list(dict.fromkeys(series.figure.name for series in ranked))[:limit]
        return [score for name in names if (score := choose(name, self._series.values()))]

    def missing(self) -> str:
        """That there is no score, and what there is instead."""
        wanted = f"line that `{self._pattern.pattern}` finds a number in" if self._pattern else ""
        others = [score.name for score in self.figures()] + ["a bare number"] * (("", "own") in self._series)
        instead = f" It printed {listed(others, 8)}." if others else ""
        return f"The script printed no {wanted or f'`{self.metric}: NUMBER` line'}.{instead}"

    def candidates(self) -> list[Score]:
        """The figures so far that could be the metric, the likeliest first."""
        reader = self.finished()
        found = reader.figures() or filter(None, [reader.score()])
        return [score for score in found if math.isfinite(score.value)]

    def stated(self, name: str) -> float | None:
        """The value of the last `name: value` line."""
        series = self._series.get((name, "own"))
        return series.figure.value if series and series.figure.labelled else None


def _decoded(line: bytes) -> str:
    """Keys are hidden first, since a part of one in a figure's name or a quoted line would not be known."""
    text = line[:LINE_LIMIT].decode(errors="replace")
    return redact(_ESCAPE.sub("", text) if "\x1b" in text else text)


def _copied(series: Series) -> Series:
    return replace(series, values=series.values.copy())


def _is_bare(line: str, figure: Figure) -> bool:
    return "".join(line.split()) == figure.text + figure.unit or line.strip() == figure.text


def _is_measurement(series: Series) -> bool:
    """Not a counter, a warning's line number, or a whole number in a sentence such as `Loaded 500 rows`."""
    figure = series.figure
    if figure.name.endswith(".py"):
        return False
    ends_line = series.place == "own" and series.text.rstrip().endswith(figure.text)
    measured = figure.labelled or bool(figure.unit) or not figure.text.isdigit() or ends_line
    return bool(key(figure.name)) and measured and role(figure.name) not in ("step", "epoch")
