"""The nights' gains, as Markdown and as a chart. A curve is one night's gains at evenly spaced times."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from xml.sax.saxutils import escape

from autoresearch_tui.axes import tick_format, tick_step, ticks
from autoresearch_tui.judge.noise import student

Curve = list[float]  # from the start, where the gain is 0, to the end of the night
COLOURS = ("#c9710d", "#2f81f7", "#2da44e", "#a371f7", "#db61a2", "#1b9aaa")  # all legible on white and black
GREY = "#7d8590"


@dataclass(frozen=True)
class Result:
    label: str
    curves: list[Curve]  # by night
    ideas: list[int]

    @property
    def mean(self) -> Curve:
        return [fmean(gains) for gains in zip(*self.curves, strict=True)]

    @property
    def finals(self) -> list[float]:
        return [curve[-1] for curve in self.curves]


def interval(values: Sequence[float]) -> str:
    """The mean, and how far its 90% interval reaches."""
    if len(values) < 2:
        return f"{values[0]:+.3f}"
    reach = student(0.95, len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return f"{fmean(values):+.3f} ± {reach:.3f}"


def reaches(curve: Curve, gain: float) -> str:
    """The first measured time with that gain, as a share of the night. Nothing is interpolated."""
    point = next((point for point, each in enumerate(curve) if each >= gain), None)
    return "never" if point is None else f"{point / (len(curve) - 1):.0%}"


def tables(results: list[Result]) -> Iterator[str]:
    """Each of the others is compared with the first, night by night."""
    first, *others = results
    points = range(1, len(first.mean))
    times = [f"{point / len(points):.0%}" for point in points]
    yield from header("Contender", "Ideas a night", *(f"Gain at {time}" for time in times), "Each night")
    for each in results:
        gains = (interval([curve[point] for curve in each.curves]) for point in points)
        nights = ", ".join(f"{gain:.3f}" for gain in each.finals)
        yield row(each.label, f"{fmean(each.ideas):.0f}", *gains, nights)
    yield f"\nAgainst the final gain of: {first.label}\n"
    yield from header("Contender", "Reaches it by", "Each night", *(f"Ahead at {time}" for time in times))
    for each in others:
        pairs = list(zip(each.curves, first.finals, strict=True))
        leads = (interval([curve[point] - final for curve, final in pairs]) for point in points)
        nights = ", ".join(reaches(curve, final) for curve, final in pairs)
        yield row(each.label, reaches(each.mean, first.mean[-1]), nights, *leads)


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def header(*cells: str) -> list[str]:
    return [row(*cells), "|---" * len(cells) + "|"]


def chart(results: list[Result], baseline: float, minutes: float) -> str:
    """Score against time: a line for each contender's mean, in a band from its best night to its worst."""
    left, right, top, bottom = 60, 700, 40, 320
    scores = [baseline - gain for each in results for curve in each.curves for gain in curve]
    low, high = min(scores) - 0.01, max(scores) + 0.01

    def x(minute: float) -> float:
        return round(left + (right - left) * minute / minutes, 1)

    def y(score: float) -> float:
        return round(top + (bottom - top) * (high - score) / (high - low), 1)

    def points(curve: Curve) -> list[str]:
        return [f"{x(minutes * n / (len(curve) - 1))},{y(baseline - gain)}" for n, gain in enumerate(curve)]

    def text(across: float, down: float, words: str, anchor: str = "middle", colour: str = GREY) -> str:
        return f'<text x="{across}" y="{down}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'

    def level(score: float, style: str) -> str:
        return f'<path d="M{left} {y(score)}H{right}" {style}/>'

    nights = len(results[0].curves)
    parts = [
        text(
            left, 22, f"val_bpb of the best script with new seeds; mean and range of {nights} nights", "start"
        ),
        text((left + right) / 2, bottom + 42, "minutes"),
        level(baseline - results[0].mean[-1], f'stroke="{COLOURS[0]}" stroke-dasharray="4 4"'),
    ]
    step = tick_step(high - low, 6)
    for score in ticks(low, high, step):
        parts.append(level(score, f'stroke="{GREY}" opacity="0.25"'))
        parts.append(text(left - 8, y(score) + 5, format(score, tick_format(low, high, step)), "end"))
    parts += (text(x(at), bottom + 20, f"{at:g}") for at in ticks(0, minutes, tick_step(minutes, 8)))
    for index, (each, colour) in enumerate(zip(results, COLOURS, strict=False)):
        columns = list(zip(*each.curves, strict=True))
        band = [*points([*map(min, columns)]), *reversed(points([*map(max, columns)]))]
        line = " ".join(points(each.mean))
        parts.append(f'<polygon points="{" ".join(band)}" fill="{colour}" opacity="0.15"/>')
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts.append(text(left + 10, bottom - 20 * (len(results) - index), each.label, "start", colour))
    size = 'width="720" height="372" viewBox="0 0 720 372" font-family="sans-serif" font-size="14"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
