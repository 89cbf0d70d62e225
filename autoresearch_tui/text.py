"""The one cleaner that outside text goes through, and how figures are worded."""

import math
import re
import time
from collections.abc import Sequence

from .redact import redact

LOG_SPAN = 20  # the largest value over the smallest
_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\x1b[(-+][0-~]|\x1b[78=>c]"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_UNSAFE = re.compile(f"{_ESCAPES}|{_CONTROLS}")


def clean(text: str) -> str:
    """Hide keys, and drop what a terminal would obey: escape sequences, control codes and bidi overrides."""
    return redact(_UNSAFE.sub("", text.replace("\r\n", "\n").replace("\r", "\n")))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    return shorten(" ".join(clean(text[: limit * 20]).split()), limit)


def listed(names: Sequence[str], limit: int = 5) -> str:
    """`a, b, c and 12 more`."""
    return one_line(", ".join(names[:limit])) + (f" and {len(names) - limit:,} more" if names[limit:] else "")


def figure(value: float | None, places: int = 4, *, signed: bool = False) -> str:
    """A score or a difference of scores, whatever its size; empty where there is none."""
    if value is None:
        return ""
    sign, size = "+" if signed else "", abs(value)
    if not math.isfinite(value) or size >= 1e9 or 0 < size < 10**-places:
        return f"{value:{sign}.2g}"
    return f"{value:{sign}.{places if size < 100 else max(0, places - 3)}f}"


def score_figure(value: float | None, places: int = 4) -> str:
    """With the digits that tell small scores apart."""
    return f"{value:.{places}g}" if value and abs(value) < 0.01 else figure(value, places)


def figure_within(value: float, width: int) -> str:
    """A signed figure, with fewer digits where it would not fit."""
    briefer = (f"{value:+.{digits}g}" for digits in range(5, 0, -1))
    return next((text for text in (figure(value, signed=True), *briefer) if len(text) <= width), "…")


def with_unit(text: str, unit: str) -> str:
    return text + ("" if unit in ("", "%") else " ") + unit if text else ""


def better_or_worse(gain: float, unit: str = "") -> str:
    """`0.0031 better`, `4.2000 ms worse`. Percentages differ by points."""
    size = with_unit(figure(abs(gain)), "points" if unit == "%" else unit)
    return f"{size} {'better' if gain > 0 else 'worse'}"


def compact(value: float) -> str:
    """`1.92M`, `20.5k`."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def plural(number: int, noun: str) -> str:
    """`1 run`, `1,200 runs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """As a clock shows it: `3:12`, `1:03:12`."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def rough_duration(seconds: float) -> str:
    """For a sentence: `45 s`, `12 min`, `8.2 h`, `3 days`."""
    units = (48 * 3600, 86400, "days"), (90 * 60, 3600, "h"), (90, 60, "min")
    size, unit = next(((size, unit) for least, size, unit in units if seconds >= least), (1, "s"))
    amount = max(0.0, seconds) / size
    return f"{amount:,.{1 if amount < 10 else 0}f}".removesuffix(".0") + f" {unit}"


def date_and_time(timestamp: float) -> str:
    return time.strftime("%d %b %Y, %H:%M", time.localtime(timestamp))


def tick_step(span: float, count: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that covers a chart's axis in `count` steps."""
    rough = max(span / count, 1e-300)
    power = 10.0 ** math.floor(math.log10(rough))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)


def ticks(low: float, high: float, step: float) -> list[float]:
    """The multiples of `step` in a range."""
    return [step * n for n in range(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)]


def wants_log_scale(values: Sequence[float]) -> bool:
    """Whether they span so much that a linear axis would flatten the smaller ones."""
    return bool(values) and 0 < min(values) * LOG_SPAN <= max(values)


def depth(value: float, low: float, high: float, *, log: bool) -> float:
    """How far down a chart's axis a value lies: 0 at the top, and 1 at the bottom."""
    if log:
        value, low, high = math.log(value) if value > 0 else -math.inf, math.log(low), math.log(high)
    return (high - value) / (high - low)


def log_ticks(low: float, high: float, most: float) -> list[float]:
    """Powers of ten in a range, with 2 and 5 or 3 times each where there is room."""
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    for factors in ((1, 2, 5), (1, 3), (1,)):
        found = [at for power in powers for factor in factors if low <= (at := factor * 10.0**power) <= high]
        if len(found) <= most:
            break
    return found[:: math.ceil(len(found) / max(most, 1)) or 1]


def tick_format(low: float, high: float, step: float) -> str:
    """A format spec with just the decimals that tell such ticks apart."""
    places = max(0, -math.floor(math.log10(step) + 1e-9))
    return f",.{places}f" if places <= 6 and max(abs(low), abs(high)) < 1e6 else ".4g"


def without_library_frames(output: str) -> str:
    """Tracebacks lose their frames in installed packages and the harness, but for the one that raised."""
    frame = r'^  File "(?:<|.*/(?:site-packages|harness)/).*\n(?:    .*\n)*(?=  File ")'
    return re.sub(frame, "", output, flags=re.MULTILINE)
