"""The one cleaner that outside text goes through, and how figures are worded."""

import math
import re

_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\x1b[(-+][0-~]|\x1b[78=>c]"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_UNSAFE = re.compile(f"{_ESCAPES}|{_CONTROLS}")


def clean(text: str) -> str:
    """Drop what a terminal would obey: escape sequences, control codes and bidi overrides."""
    return _UNSAFE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    return shorten(" ".join(clean(text[: limit * 20]).split()), limit)


def figure(value: float | None, places: int = 4, *, signed: bool = False) -> str:
    """A score or a difference of scores, whatever its size; empty where there is none."""
    if value is None:
        return ""
    sign, size = "+" if signed else "", abs(value)
    if not math.isfinite(value) or size >= 1e9 or 0 < size < 10**-places:
        return f"{value:{sign}.2g}"
    return f"{value:{sign}.{places if size < 100 else max(0, places - 3)}f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
