"""Charts in braille dots, two across and four down in each cell."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...axes import depth, log_ticks, tick_format, tick_step, ticks
from ...text import compact
from .lines import Line

Point = tuple[float, float]
Cell = tuple[int, int]  # row, column
Layer = dict[Cell, tuple[str, str]]  # a character and its role

_BITS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
_LEVELS = "▁▂▃▄▅▆▇"
_LARGEST = 1e100  # beyond this, differences and their scales overflow


def is_drawable(value: float | None) -> bool:
    return value is not None and -_LARGEST < value < _LARGEST


def rounded_range(low: float, high: float) -> tuple[float, float]:
    """A little wider, to round numbers, so that the axis holds still while a curve grows."""
    if high - low <= max(abs(high), 1e-3) * 1e-7:
        margin = max(abs(high), 1e-3) * 0.01
        low, high = low - margin, high + margin
    step = tick_step(high - low, 25)
    return math.floor(low / step) * step, math.ceil(high / step) * step


@dataclass(frozen=True)
class Plot:
    """The area inside the axes. x runs from 0 to `right`."""

    width: int
    height: int
    right: float
    low: float
    high: float
    log: bool = False

    def dot(self, point: Point) -> tuple[int, int]:
        """Across and down; anything outside the range lands one dot beyond the edge."""
        across = min(max(point[0] / self.right, 0.0), 1.0) * (self.width * 2 - 1)
        down = depth(point[1], self.low, self.high, log=self.log) * (self.height * 4 - 1)
        return round(across), round(min(max(down, -1), self.height * 4))

    def cell(self, point: Point) -> Cell:
        across, down = self.dot(point)
        return min(max(down // 4, 0), self.height - 1), across // 2

    def scatter(self, points: Iterable[Point], role: str) -> Layer:
        return self._layer(map(self.dot, points), role)

    def curve(self, points: Iterable[Point], role: str, *, dotted: bool = False) -> Layer:
        dots = _connected([self.dot(point) for point in points])
        return self._layer([dot for dot in dots if not dot[0] % 2] if dotted else dots, role)

    def _layer(self, dots: Iterable[tuple[int, int]], role: str) -> Layer:
        bits: dict[Cell, int] = {}
        bottom = self.height * 4
        for across, down in dots:
            if 0 <= down < bottom:
                cell = down >> 2, across >> 1
                bits[cell] = bits.get(cell, 0) | _BITS[down & 3][across & 1]
        return {cell: (chr(0x2800 + value), role) for cell, value in bits.items()}

    def rows(self, layer: Layer) -> list[Line]:
        rows: list[Line] = [[] for _ in range(self.height)]
        ends = [0] * self.height
        for (y, x), (character, role) in sorted(layer.items()):
            row, text = rows[y], " " * (x - ends[y]) + character
            if row and row[-1][1] == role:
                text = row.pop()[0] + text
            row.append((text, role))
            ends[y] = x + 1
        return rows

    def x_axis(self, label: Callable[[float], str]) -> Line:
        step = tick_step(self.right, max(2, self.width // 11))
        line: Line = []
        used = 0
        for tick in ticks(0, self.right, step):
            text = label(tick)
            start = min(max(self.cell((tick, 0))[1] - len(text) // 2, 0), self.width - len(text))
            if text and (start > used or not tick):
                line += [("─" * (start - used), "faint"), (text, "dim")]
                used = start + len(text)
        return [*line, ("─" * (self.width - used), "faint")]


def _connected(dots: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    path = list(dots[:1])
    for x, y in dots[1:]:
        last_x, last_y = path[-1]
        steps = max(abs(x - last_x), abs(y - last_y))
        for step in range(1, steps):
            path.append(
                (last_x + round((x - last_x) * step / steps), last_y + round((y - last_y) * step / steps))
            )
        if steps:
            path.append((x, y))
    return path


class Chart:
    """A plot with its axes, `width` by `height` in all."""

    def __init__(
        self,
        width: int,
        height: int,
        right: float,
        values: tuple[float, float],
        *,
        y_label: Callable[[float], str] | None = None,
        gutter: int = 0,
        log: bool = False,
    ) -> None:
        low, high = values if log else rounded_range(*values)
        rows = max(height - 1, 1)
        self._labels = _log_labels(low, high, rows) if log else _y_labels(low, high, rows, y_label)
        self.gutter = max(gutter, *map(len, self._labels.values()))
        self.plot = Plot(max(width - self.gutter - 1, 1), rows, max(right, 1e-9), low, high, log)

    def lines(self, layer: Layer, x_label: Callable[[float], str]) -> list[Line]:
        rows = [
            [
                (self._labels.get(y, "").rjust(self.gutter), "dim"),
                ("┤" if y in self._labels else "│", "faint"),
                *row,
            ]
            for y, row in enumerate(self.plot.rows(layer))
        ]
        return [*rows, [(" " * self.gutter + "└", "faint"), *self.plot.x_axis(x_label)]]


def _y_labels(low: float, high: float, rows: int, label: Callable[[float], str] | None) -> dict[int, str]:
    """Round values at the rows that they fall in; a low chart has its two ends instead."""
    step = tick_step(high - low, max(rows / 2.2, 1) if rows > 5 else 25)
    values = ticks(low, high, step)
    if rows <= 5 or len(values) < 2:
        values, step = [high, low], tick_step(high - low, 25)
    plot, spec = Plot(1, rows, 1, low, high), tick_format(low, high, step)
    return {plot.cell((0, value))[0]: label(value) if label else format(value, spec) for value in values}


def _log_labels(low: float, high: float, rows: int) -> dict[int, str]:
    values, plot = log_ticks(low, high, rows / 1.5), Plot(1, rows, 1, low, high, log=True)
    values = values if rows > 5 and len(values) > 1 else [high, low]
    return {plot.cell((0, value))[0]: compact(value) for value in values}


def sparkline(values: Sequence[float], top: float = 0.0) -> str:
    """From zero, so that a steady figure looks steady. With no top given, it has room to rise."""
    top = max([top, *(value * 1.6 for value in values if not top)]) or 1.0
    return "".join(_LEVELS[round(min(max(value / top, 0), 1) * (len(_LEVELS) - 1))] for value in values)
