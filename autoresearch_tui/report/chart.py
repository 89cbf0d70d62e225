"""The progress chart, as positions in per cent of its width and height, so that it fits any page."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..axes import depth, log_ticks, tick_format, tick_step, ticks, wants_log_scale
from ..campaign.state import State
from ..text import compact

TICK_STEPS = 6  # at most, along each axis
PLOT_SIZE = 660, 340  # pixels, about, on a wide page
NAME_SLOPE = math.radians(30)  # as in report.css
NAME_HEIGHT = 13  # pixels
NAME_REACH = 30  # per cent of the height, and of the width, that the longest name spans


class Point(NamedTuple):
    x: float
    y: float  # from the top


class Tick(NamedTuple):
    at: float
    label: str


@dataclass(frozen=True)
class ReportChart:
    others: list[Point]
    beyond: list[Point]  # scores too bad for the scale, on its edge
    crashes: list[Point]
    kept: list[Point]
    marked: dict[int, Point]  # by id: the keeps that link to their place in the report
    named: list[int]  # those of them whose names have room
    rises: bool  # whether better is higher, so that names slope down
    log: bool
    best: list[Point]  # the corners of the best score's staircase
    x_ticks: list[Tick]
    y_ticks: list[Tick]

    @property
    def names_pass_edge(self) -> bool:
        """Whether one may reach past the top or, where they slope down, the bottom."""
        depths = (self.marked[number].y for number in self.named)
        return any((100 - y if self.rises else y) < NAME_REACH for y in depths)

    @property
    def names_pass_end(self) -> bool:
        return any(100 - self.marked[number].x < NAME_REACH for number in self.named)


@dataclass(frozen=True)
class _Scale:
    last: int
    low: float
    high: float
    log: bool = False

    def point(self, number: float, score: float) -> Point:
        """Rounded, so that a long campaign's points fall together."""
        height = depth(score, self.low, self.high, log=self.log)
        return Point(round(1.5 + 97 * number / self.last, 1), round(2 * min(max(100 * height, 0), 100)) / 2)


def chart_of(state: State, linked: list[int]) -> ReportChart | None:
    """Of the `linked` experiments, the earlier get a name first."""
    scored = [
        (experiment, experiment.score) for experiment in state.experiments if experiment.score is not None
    ]
    line = [
        (experiment, experiment.score)
        for number in state.best_history
        if (experiment := state.experiments[number]).score is not None
    ]
    if len(scored) < 2 or not line:
        return None
    scale = _scale(state, [score for _, score in line], [score for _, score in scored])
    if not math.isfinite(scale.high - scale.low) or (scale.log and not scale.low):
        return None
    groups: dict[str, dict[Point, None]] = {"others": {}, "beyond": {}, "kept": {}}
    for experiment, score in scored:
        group = "others" if scale.low <= score <= scale.high else "beyond"
        groups["kept" if experiment.status == "kept" else group][scale.point(experiment.id, score)] = None
    crashed = (experiment for experiment in state.experiments if experiment.status == "crashed")
    scores = {experiment.id: score for experiment, score in scored}
    marked = {number: scale.point(number, scores[number]) for number in linked if number in scores}
    rises = state.settings.goal == "max"
    return ReportChart(
        others=list(groups["others"]),
        beyond=list(groups["beyond"]),
        crashes=list({scale.point(experiment.id, scale.low): None for experiment in crashed}),
        kept=list(groups["kept"]),
        marked=marked,
        named=_with_room(marked, rises=rises),
        rises=rises,
        log=scale.log,
        best=_staircase([scale.point(experiment.id, score) for experiment, score in line]),
        x_ticks=_x_ticks(scale),
        y_ticks=_y_ticks(scale),
    )


def _with_room(points: dict[int, Point], *, rises: bool) -> list[int]:
    """Names are parallel, so two collide only if they are close across their slope."""
    (width, height), taken = PLOT_SIZE, dict[int, float]()
    for number, (x, y) in points.items():
        across = x * width * math.sin(NAME_SLOPE) + (-y if rises else y) * height * math.cos(NAME_SLOPE)
        if all(abs(across - other) / 100 >= NAME_HEIGHT for other in taken.values()):
            taken[number] = across
    return sorted(taken)


def _scale(state: State, line: list[float], scores: list[float]) -> _Scale:
    """Room for every best and for most of the rest: one wild score must not flatten the chart."""
    last = max(1, len(state.experiments) - 1)
    if wants_log_scale(line):
        margin = (max(line) / min(line)) ** 0.12
        return _Scale(last, min(line) / margin, max(line) * margin, log=True)
    ranked = sorted(scores, reverse=state.settings.goal == "max")
    shown = [*line, ranked[0], ranked[len(ranked) // 2]]
    room = (max(shown) - min(shown)) / 2 or abs(shown[0]) / 100 or 1.0
    low, high = min(shown) - room, max(shown) + room
    shown += (score for score in ranked if low <= score <= high)
    margin = (max(shown) - min(shown)) * 0.07 or room
    return _Scale(last, min(shown) - margin, max(shown) + margin)


def _staircase(bests: list[Point]) -> list[Point]:
    corners = [bests[0]]
    for x, y in [*bests[1:], Point(98.5, bests[-1].y)]:
        x = max(x, corners[-1].x)  # with several workers, an earlier id can win later
        corners += Point(x, corners[-1].y), Point(x, y)
    return list(dict.fromkeys(corners))


def _x_ticks(scale: _Scale) -> list[Tick]:
    step = max(tick_step(scale.last, TICK_STEPS), 1)
    return [Tick(scale.point(at, scale.low).x, f"{at:,.0f}") for at in ticks(0, scale.last, step)]


def _y_ticks(scale: _Scale) -> list[Tick]:
    if scale.log:
        return [Tick(scale.point(0, at).y, compact(at)) for at in log_ticks(scale.low, scale.high, 9)]
    step = tick_step(scale.high - scale.low, TICK_STEPS)
    spec = tick_format(scale.low, scale.high, step)
    return [Tick(scale.point(0, at).y, format(at, spec)) for at in ticks(scale.low, scale.high, step)]


def as_text(chart: ReportChart, width: int = 64, height: int = 14) -> str:
    """The same chart in characters, for Markdown."""
    grid = [[" "] * width for _ in range(height)]

    def row_of(y: float) -> int:
        return round(y / 100 * (height - 1))

    for points, mark in ((chart.others, "·"), (chart.beyond, "!"), (chart.crashes, "x"), (chart.kept, "●")):
        for x, y in points:
            grid[row_of(y)][round(x / 100 * (width - 1))] = mark
    labels = {row_of(tick.at): tick.label for tick in chart.y_ticks}
    margin = max(map(len, labels.values()), default=0)
    axis = ""
    for tick in chart.x_ticks:
        axis = axis.ljust(round(tick.at / 100 * (width - 1))) + tick.label
    lines = [f"{labels.get(row, ''):>{margin}} │{''.join(cells)}".rstrip() for row, cells in enumerate(grid)]
    return "\n".join([*lines, f"{'':{margin}} └{'─' * width}", f"{'':{margin}}  {axis}"])
