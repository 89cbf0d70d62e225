"""The one cleaner that outside text goes through, and how figures are worded."""

import math
import re
import time
from collections.abc import Sequence

from .redact import redact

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
    if not math.isfinite(value) or size >= 1e9 or 0 < size < 10 ** -(places + 1):
        return f"{value:{sign}.2g}"
    if 0 < size < 10**-places:
        places += 1
    return f"{value:{sign}.{places if size < 100 else max(0, places - 3)}f}"


def score_figure(value: float | None, places: int = 4) -> str:
    """With the digits that tell small scores apart."""
    return f"{value:.{places}g}" if value and abs(value) < 0.01 else figure(value, places)


def figure_within(value: float, width: int) -> str:
    """A signed figure, with fewer digits where it would not fit."""
    whole = figure(value, signed=True)
    without_zero = whole[0] + whole[1:].removeprefix("0")
    briefer = (f"{value:+.{digits}g}" for digits in range(5, 0, -1))
    return next((text for text in (whole, without_zero, *briefer) if len(text) <= width), "…")


def with_error(value: float, error: float) -> str:
    """`168.2 ± 12.1`: the error has no more decimals than the value, unless it would then vanish."""
    text = figure(value)
    places = len(text.partition(".")[2])
    is_coarse = abs(value) >= 100 and 10**-places <= error < 1e9
    return f"{text} ± {f'{error:.{places}f}' if is_coarse else figure(error)}"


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


def without_library_frames(output: str) -> str:
    """Tracebacks lose their frames in installed packages and the harness, but for the one that raised."""
    frame = r'^  File "(?:<|.*/(?:site-packages|harness)/).*\n(?:    .*\n)*(?=  File ")'
    return re.sub(frame, "", output, flags=re.MULTILINE)
