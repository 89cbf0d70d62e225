"""Which of the figures that a script printed is its score, and what to ask where that is unclear."""

import math
import re
import shlex
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ...campaign.settings import Aggregate, flag
from ...text import one_line
from . import units
from .figures import Figure, endings, key
from .steps import role

# A figure leads a line of its own, is in a line that counts steps or epochs, or is inside another.
Place = Literal["own", "progress", "inside"]

_AGGREGATES: dict[str, Callable[[Sequence[float]], float]] = {
    "median": statistics.median,
    "mean": statistics.mean,
    "min": min,
    "max": max,
}
_TIMED = re.compile(r"(?:^|_)(?:[mun]?s|secs?|seconds|\w*time|latency|elapsed|duration|throughput)(?:_|$)")


class Series(Struct):
    """The figures of one name in one kind of place. All but `values` and `first_line` is of the last."""

    figure: Figure
    place: Place
    values: deque[float]  # the latest, in the last one's unit
    first_line: int
    text: str = ""
    line: int = 0
    steps: int = 0  # that came before it, or with it
    counted: int = 0  # lines that count steps or epochs, likewise
    spans_training: bool = False  # whether such a line lies between two of its figures

    def add(self, figure: Figure, text: str, line: int, steps: int, counted: int) -> None:
        if figure.unit != self.figure.unit:
            converted = (units.convert(value, self.figure.unit, figure.unit) for value in self.values)
            self.values = deque((value for value in converted if value is not None), self.values.maxlen)
        self.spans_training = self.spans_training or (bool(self.values) and counted > self.counted)
        self.values.append(figure.amount)
        self.figure, self.text, self.line, self.steps, self.counted = figure, text, line, steps, counted

    @property
    def is_monotonic(self) -> bool:
        return len({after > before for before, after in pairwise(self.values) if after != before}) < 2

    @property
    def is_timing(self) -> bool:
        return units.is_time(self.figure.unit) or bool(_TIMED.search(key(self.figure.name)))

    @property
    def is_sampled(self) -> bool:
        """Whether these look like repeated measurements, as opposed to a value that training moves."""
        if len(self.values) < 3 or len({*self.values}) == 1:
            return False
        if self.is_timing:
            return not (self.spans_training and self.steps)
        return not (self.spans_training or self.is_monotonic or "loss" in role(self.figure.name))


class Choice(Struct, frozen=True):
    """One way to read an ambiguous score."""

    line: str  # the line that it takes, or what it makes of several
    value: float
    options: dict[str, str]  # that settle it, by their names in Settings

    @property
    def flags(self) -> str:
        return " ".join(f"{flag(name)} {shlex.quote(value)}" for name, value in self.options.items())


class Score(Struct, frozen=True):
    """A figure read as the score. If it is `ambiguous`, this is the likeliest of its `choices`."""

    name: str  # as printed; empty for a bare number, which any --metric finds
    value: float
    unit: str
    line: str
    series: Series
    ambiguous: str = ""  # why, as a sentence
    choices: tuple[Choice, ...] = ()

    @property
    def question(self) -> str:
        readings = (f"  {choice.line}\n      {choice.flags}" for choice in self.choices)
        return "\n".join(["Start again with the option under the reading that you mean:", *readings])


def choose(metric: str, printed: Iterable[Series], aggregate: Aggregate | None = None) -> Score | None:
    """The score by this name, which may be spelled loosely, or be the end of a longer name."""
    wanted = key(metric)
    found = [series for series in printed if wanted in endings(series.figure.name)]
    named = [series for series in found if key(series.figure.name) == wanted]
    named = [series for series in named if series.figure.name == metric] or named
    others = [series for series in found if key(series.figure.name) != wanted]
    if not found:
        return None
    taken = _preferred(named or others)
    final = [series for series in others if key(series.figure.name) == f"final_{wanted}"]
    if final and (taken.place != "own" or not named) and _latest(final).line >= taken.line:
        return score_of(_latest(final), aggregate)
    if not named:
        rivals = [series for series in others if key(series.figure.name) != key(taken.figure.name)]
    elif taken.place == "own":
        rivals = []
    else:
        rivals = [s for s in others if s.line > taken.line and not key(s.figure.name).startswith("train")]
    rivals += [s for s in named or others if s.line > taken.line and s not in rivals]
    if not (rivals := [series for series in rivals if not _agree(series.figure, taken.figure)]):
        return score_of(taken, aggregate)
    readings = sorted([taken, *rivals], key=lambda series: (series.line, series.figure.start))[-5:]
    return replace(
        score_of(taken, aggregate),
        ambiguous=f"Several figures could be {one_line(metric)}, and they disagree.",
        choices=tuple(_choice(series, metric, readings) for series in readings),
    )


def _latest(found: Iterable[Series]) -> Series:
    return max(found, key=lambda series: (series.line, series.figure.start))


def _preferred(found: list[Series]) -> Series:
    """A line of its own outranks a later mention, unless it came before training began."""
    own = [series for series in found if series.place == "own"]
    training = [series for series in found if series.place == "progress"]
    if own and not (training and _latest(training).first_line > _latest(own).line and not _latest(own).steps):
        return _latest(own)
    return _latest([series for series in found if series.figure.labelled] or found)


def _agree(one: Figure, other: Figure) -> bool:
    """Whether they are equal, but for their rounding and units."""
    converted = units.convert(one.amount, one.unit, other.unit)
    places = min(len(figure.text.partition(".")[2]) for figure in (one, other))
    rounding = 0.5001 * 10.0**-places if places and one.unit == other.unit else 0
    return converted is not None and math.isclose(converted, other.amount, abs_tol=rounding)


def _choice(series: Series, metric: str, readings: list[Series]) -> Choice:
    name = series.figure.name
    shared = key(name) == key(metric) or sum(key(name) in endings(s.figure.name) for s in readings) > 1
    options = {"metric_pattern": pattern_for(series)} if shared else {"metric": name}
    return Choice(shown(series), series.figure.amount, options)


def pattern_for(series: Series) -> str:
    """A --metric-pattern for the figure in this place of lines like this one."""
    before = series.text[: series.figure.start]
    whole = len(before) <= 40
    before = before if whole else before[max(0, before.rfind(series.figure.name) - 1) :]
    escaped = re.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", before)
    general = re.sub(r"\s\s+|\t", r"\\s+", re.sub(r"(?<!\w)-?\d(?:\d|\\\.|e-)*", r"\\S+", escaped))
    return "^" * whole + general + r"(\S+)"


def shown(series: Series) -> str:
    """The line, or the part of a long one that has the figure."""
    start = max(0, series.figure.start - 150)
    return "…" * bool(start) + one_line(series.text[start:], 200)


def score_of(series: Series, aggregate: Aggregate | None) -> Score:
    figure, values = series.figure, series.values
    score = Score(figure.name, figure.amount, figure.unit, shown(series), series)
    if aggregate in _AGGREGATES and len(values) > 1:
        value = _AGGREGATES[aggregate](values) if all(map(math.isfinite, values)) else math.nan
        return replace(score, value=value, line=f"the {aggregate} of {len(values)} lines like {score.line}")
    if aggregate or not series.is_sampled or not all(map(math.isfinite, values)):
        return score
    listed = ", ".join(f"{value:g}" for value in list(values)[-8:])
    ways: dict[Aggregate, Score] = {way: score_of(series, way) for way in ("median", "mean", "last")}
    return replace(
        ways["median" if series.is_timing else "last"],
        ambiguous=f"{one_line(figure.name) or 'A number'} was printed {len(values)} times: {listed}.",
        choices=tuple(
            Choice(f"the {way}, {read.value:g}", read.value, {"metric_aggregate": way})
            for way, read in ways.items()
        ),
    )
