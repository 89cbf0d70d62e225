"""The curves of runs laid over each other, and the progress chart of every experiment's score."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ...axes import wants_log_scale
from ...campaign.state import Experiment, State
from ...campaign.streams import Step
from ...text import compact
from .lines import Line, joined
from .plot import Chart, Layer, Plot, Point, is_drawable

Axis = Literal["seconds", "tokens", "step"]
STEEP_PART = 0.15  # of a run; its losses are left off the top of the chart

X_LABELS: dict[Axis, Callable[[float], str]] = {
    "seconds": lambda seconds: f"{seconds:g}s",
    "tokens": compact,
    "step": lambda step: f"{step:,.0f}" if step == int(step) else "",
}
OUTLIER = 3  # interquartile ranges; a score further out is pinned to the chart's edge
OUTLIER_BEST = 30  # the same for a score that was once the best
MOST_DOTS = 2_500  # more would only fall on each other; the running best is always whole


class Curve(NamedTuple):
    name: str
    steps: Sequence[Step]
    role: str
    dotted: bool = False


def usable_axis(wanted: Axis, curves: Sequence[Curve]) -> Axis:
    """Another tool's log may have no clock, or no count of tokens."""
    ends = [curve.steps[-1] for curve in curves if curve.steps]
    return wanted if all(is_drawable(getattr(step, wanted)) for step in ends) else "step"


def legend(curves: Sequence[Curve]) -> Line:
    return joined([("┄ " if curve.dotted else "━ ", curve.role), (curve.name, "dim")] for curve in curves)


def points(steps: Sequence[Step], axis: Axis, field: str, most: int) -> list[Point]:
    """No more than about `most`. The stride is a power of two, so a growing curve keeps its shape."""
    stride = 1 << (len(steps) // max(most, 1)).bit_length()
    pairs = [(getattr(step, axis), getattr(step, field)) for step in (*steps[::stride], *steps[-1:])]
    return [(x, y) for x, y in pairs if is_drawable(x) and is_drawable(y)]


def loss_chart(curves: Sequence[Curve], axis: Axis, right: float, width: int, height: int) -> list[Line]:
    """The first curve lies on top, and sets the scale with any dotted one. Empty where there is no point."""
    series = [points(curve.steps, axis, "loss", width * 2) for curve in curves]
    if not any(series):
        return []
    right = _extent(series, right)
    leading = [
        line
        for curve, line in zip(curves, series, strict=True)
        if line and (curve.dotted or curve is curves[0])
    ]
    values = _loss_range(leading or series)
    chart = Chart(width, height, right, values, gutter=5 if width > 30 else 0, log=wants_log_scale(values))
    return _drawn(chart, curves, series, axis)


def throughput_chart(
    curves: Sequence[Curve], axis: Axis, right: float, width: int, height: int
) -> list[Line]:
    series = [points(curve.steps, axis, "tokens_per_second", width * 2) for curve in curves]
    rates = sorted(y for line in series for _, y in line)
    if not rates:
        return []
    values = 0.0, max(rates[len(rates) * 9 // 10] * 1.15, 1.0)
    chart = Chart(width, height, _extent(series, right), values, y_label=compact, gutter=5)
    return _drawn(chart, curves, series, axis)


def _extent(series: Sequence[list[Point]], planned: float) -> float:
    """The budget, unless a run went well past it."""
    reached = max(line[-1][0] for line in series if line)
    return planned if reached <= planned * 1.05 and planned else reached or 1.0


def _drawn(chart: Chart, curves: Sequence[Curve], series: Sequence[list[Point]], axis: Axis) -> list[Line]:
    layer: Layer = {}
    for curve, line in reversed(list(zip(curves, series, strict=True))):
        layer |= chart.plot.curve(line, curve.role, dotted=curve.dotted)
    return chart.lines(layer, X_LABELS[axis])


def _loss_range(series: Sequence[list[Point]]) -> tuple[float, float]:
    """Past the first steep drop, and never stretched by a loss that blew up."""
    settled = [y for line in series for x, y in line if x >= line[-1][0] * STEEP_PART or len(line) < 8]
    settled = settled or [line[-1][1] for line in series if line]
    low, start = min(settled), max(line[0][1] for line in series if line)
    return low, min(max(settled), start + abs(start) * 0.5) if start >= low else max(settled)


def gap(steps: Sequence[Step], reference: Sequence[Step], axis: Axis) -> float | None:
    """How far the last loss is above the reference's at the same point."""
    if not steps or not reference:
        return None
    here = getattr(steps[-1], axis) or 0
    index = bisect_left(reference, here, key=lambda step: getattr(step, axis) or 0)
    if not here or here > (getattr(reference[-1], axis) or 0) * 1.05:
        return None
    ours, theirs = steps[-1].loss, reference[min(index, len(reference) - 1)].loss
    return None if ours is None or theirs is None else ours - theirs


class ProgressChart:
    """Worked out once for each change to the campaign; only the cursor is added at each key."""

    def __init__(self, state: State, width: int, height: int) -> None:
        stride = len(state.experiments) // MOST_DOTS + 1
        scored = [
            (experiment.id, experiment.score)
            for experiment in state.experiments[::stride]
            if experiment.score is not None
        ]
        points: list[Point] = [point for point in scored if is_drawable(point[1])]
        bests = [(number, state.experiments[number].score) for number in state.best_history]
        line: list[Point] = [(x, y) for x, y in bests if y is not None and is_drawable(y)]
        self.chart: Chart | None = None
        self.is_log = wants_log_scale([y for _, y in line])
        if points := points or line:
            last = len(state.experiments) - 1
            values = _log_range(points, line) if self.is_log else _range(points, line)
            self.chart = Chart(width, height, max(last, 10), values, log=self.is_log)
            self._layer = _layer(self.chart, points, line, last)

    def lines(self, cursor: Experiment | None) -> list[Line]:
        if not self.chart:
            return []
        plot, layer = self.chart.plot, self._layer
        if cursor:
            column = plot.cell((cursor.id, 0))[1]
            layer = {(y, column): ("┊", "faint") for y in range(plot.height)} | layer
            if cursor.score is not None and is_drawable(cursor.score):
                layer[plot.cell((cursor.id, cursor.score))] = "◆", "accent bold"
        return self.chart.lines(layer, experiment_label)


def experiment_label(tick: float) -> str:
    return f"#{tick:.0f}" if tick == int(tick) else ""


def _range(points: list[Point], bests: list[Point]) -> tuple[float, float]:
    scores = sorted(y for _, y in points)
    first, third = scores[(len(scores) - 1) // 4], scores[(len(scores) - 1) * 3 // 4]
    spread = max(third - first, abs(third) * 0.002)
    if len(scores) < 4:
        spread = max(spread, abs(third) * 0.1)
    usual = [y for y in scores if first - OUTLIER * spread <= y <= third + OUTLIER * spread]
    shown = [y for _, y in bests if first - OUTLIER_BEST * spread <= y <= third + OUTLIER_BEST * spread]
    shown += [usual[0], usual[-1], *(y for _, y in bests[-1:])]
    return min(shown), max(shown)


def _log_range(points: list[Point], bests: list[Point]) -> tuple[float, float]:
    low, high = min(y for _, y in bests), max(y for _, y in bests)
    near = [low, high, *(y for _, y in points if low / OUTLIER <= y <= high * OUTLIER)]
    return min(near), max(near)


def stairs(plot: Plot, points: Sequence[Point], role: str) -> Layer:
    """Each value holds until the next. Of those in one column of dots, only the last makes a corner."""
    scale = plot.width * 2 / plot.right
    corners = list(points[:1])
    for x, y in {int(point[0] * scale): point for point in points}.values():
        corners += [(x, corners[-1][1]), (x, y)]
    return plot.curve(corners, role)


def _layer(chart: Chart, points: list[Point], bests: list[Point], last: int) -> Layer:
    plot = chart.plot
    line = stairs(plot, [*bests, *((last, y) for _, y in bests[-1:])], "good")
    outliers = {
        plot.cell(point): ("▴" if point[1] > plot.high else "▾", "dim")
        for point in points
        if not plot.low <= point[1] <= plot.high
    }
    were_best = set(bests)
    others = [point for point in points if point not in were_best and plot.low <= point[1] <= plot.high]
    if len(others) <= plot.width * 2:
        lost = {plot.cell(point): ("×", "dim") for point in others}
    else:
        lost = plot.scatter(others, "")
    few = len(bests) <= plot.width // 3
    marks = {
        plot.cell(point): ("•", "good bold") for point in bests if few and plot.low <= point[1] <= plot.high
    }
    return lost | outliers | line | marks
