"""The figures in one line of output: each number, with the name before it and the unit after it."""

import math
import re
from functools import lru_cache

from msgspec import Struct

from . import units

NAME_LIMIT = 64

_KNOWN = "|".join(units.KNOWN)
_RATE = r"[^\W\d]{1,12}/[^\W\d]{1,12}"
_FIGURE = re.compile(
    rf"""
    (?=[-+.\dnNiI])(?<![\w.@^])(?<!\w-)(?:
        (?P<duration>(?:\d{{1,4}}h\ ?)?\d{{1,4}}m(?:in)?\ ?[\d.]{{1,12}}s|\d{{1,4}}h\ ?\d\d?m(?:in)?)(?!\w)
      | (?P<clock>\d{{1,4}}:[0-5]\d(?::[0-5]\d(?:\.\d+)?|\.\d+))(?![\d:]|[.,]\d|\ ?[AaPp][Mm]\b)
      | \d+(?:(?::\d\d)+(?:[.,]\d+)?(?!\d)|,(?!\d{{3}}(?!\d))\d+)  # a time of day or a decimal comma
      | (?<=[:=\s])(?<![^:=]\s)\d{{1,3}}(?:[\ '’\xa0\u202f]\d{{3}})+(?:[.,]\d+)?(?![\d/%])  # 1 234.5, or two
      | (?P<number>(?>[-+]?(?:(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?))
        (?:(?:\ */\ *|\ of\ )(?P<total>\d{{1,15}})(?![.\d]\d))?+
        (?P<unit>{_RATE} | % | [^\W\d_]{{1,12}}
               | \ +(?:{_RATE}(?!\ +[-\d]) | (?!min\ \d)(?:{_KNOWN}))(?![\w/]|\ ?[:=]))?+
        (?!\w|[-.]\d)
      | (?P<missing>[-+]?(?i:nan|inf(?:inity)?|none|null|n/a))(?![\w/-])%?
    )""",
    re.VERBOSE,
)
_WRAPPING = re.compile(r"(?:tensor|Tensor|[aA]rray|np\.float\d\d|np\.int\d\d|Decimal)\(\[?$|[\"'$~]$")
_DELIMITER = re.compile(r"[|│┃,;:=\[\]{}()<>\"\t]|(?<!\w)'|\s[-–—]+\s|\s\s|\.\s")
_ASIDE = re.compile(r" ?\([^()]{1,24}\)$")  # as in `latency (ms)`
_NAME = re.compile(r"[^\W\d].*")
_BOXED = re.compile(r"\s*[|│┃]([^|│┃]+)[|│┃]([^|│┃]+)[|│┃]\s*")
_DURATION_NAME = re.compile(r"elapsed|duration|took|taken|runtime|\bin$", re.IGNORECASE)
_VERBS = ("took", "takes", "is", "was")


class Figure(Struct, gc=False):
    name: str  # as printed; empty where it has none
    value: float  # NaN for `None` too
    unit: str
    total: int | None  # of `3/10`
    text: str  # the number, as printed
    start: int  # in the line
    labelled: bool  # by `:` or `=`
    leads: bool  # whether the line begins with its name

    @property
    def amount(self) -> float:
        return self.value / self.total if self.total else self.value

    @property
    def is_missing(self) -> bool:
        return self.text.lower() in ("none", "null", "n/a")


def unboxed(line: str) -> str:
    """A row of a table with two columns, as a `name: value` line with each character in its place."""
    row = _BOXED.fullmatch(line)
    return f"{'':{row.start(1)}}{row[1]}:{row[2]}".ljust(len(line)) if row else line


def read_figures(line: str) -> list[Figure]:
    figures, end, line = [], 0, line.replace("−", "-")
    for found in _FIGURE.finditer(line):
        duration, clock, number, total, unit, missing = found.groups()
        start, first = found.start(), not end
        before, end = line[max(end, start - 200) : start], found.end()
        name, labelled, whole = _label(before)
        if before.endswith("[") and not total and line[end : end + 1] != "]":
            continue  # the first of a list
        if number:
            value = float(number.replace(",", ""))
        elif duration:
            value, unit = _seconds(duration), "s"
        elif clock and _is_duration(clock, name, labelled=labelled):
            value, unit = _clock_seconds(clock), "s"
        elif missing and (labelled or missing[-1] in "nNf"):
            value = float(missing) if missing[-1] in "nNfFy" else math.nan
        else:
            continue
        figures.append(
            Figure(
                name,
                value,
                unit.lstrip() if unit else "",
                int(total) if total else None,
                number or duration or clock or missing,
                start,
                labelled,
                first and whole,
            )
        )
    return figures


def _seconds(duration: str) -> float:
    parts = re.findall(r"(\d+\.?\d*)([hms])", duration)
    return sum(float(number) * {"h": 3600, "m": 60, "s": 1}[unit] for number, unit in parts)


def _is_duration(clock: str, name: str, *, labelled: bool) -> bool:
    """`12:00:01` may be a time of day, so its name must tell. `0:00:01.5` and `12:01.5` are not."""
    could_be_time_of_day = re.match(r"(?!00)\d\d:\d\d:", clock)
    return (labelled and not could_be_time_of_day) or bool(_DURATION_NAME.search(name))


def _clock_seconds(clock: str) -> float:
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(clock.split(":"))))


@lru_cache(4096)
def _label(before: str) -> tuple[str, bool, bool]:
    """The name that this text ends with, whether `:` or `=` follows it, and whether it is all of the text."""
    text = _WRAPPING.sub("", before).removesuffix("[").rstrip()
    labelled = text.endswith((":", "="))
    text = text[:-1].rstrip().rstrip("\"'") if labelled else text
    aside = found[0] if (found := _ASIDE.search(text)) else ""
    *earlier, last = _DELIMITER.split(text.removesuffix(aside).strip())
    named = _NAME.search(last)
    name = (named[0].removeprefix("METRIC ") + aside)[-NAME_LIMIT:].strip() if named else ""
    return name, labelled, not earlier


@lru_cache(4096)
def key(name: str) -> str:
    """The same for names that differ only in spelling: `CV_AUC`, `CV AUC` and `cvAuc`."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())
    return "_".join(words[:-1] if words[1:] and words[-1] in _VERBS else words)


@lru_cache(4096)
def endings(name: str) -> frozenset[str]:
    """The keys that a name also answers to: `final val_loss (avg)` to `val_loss`, but not to `loss`."""
    spellings = {tuple(text.split()) for text in (name, _ASIDE.sub("", name))}
    return frozenset(key(" ".join(words[at:])) for words in spellings for at in range(len(words)))
