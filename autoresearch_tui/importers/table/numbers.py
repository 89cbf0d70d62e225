"""A column of scores, however its numbers and its gaps are spelled."""

import math
import re
import unicodedata
from collections.abc import Sequence
from statistics import median, mode

from ...campaign.values import Status
from ...runner.output.units import convert

_NUMBER = re.compile(
    r"[~≈$*'`]*\s*(?P<digits>[-+]?(?:\d[\d.,_'’ ]*|[.,]\d+)(?<! )(?:[eE][-+]?\d+)?)"
    r"\s*(?P<unit>%|[a-zA-Zµμ×/]{0,6})\s*(?:±.*|\+/-.*|\(.*\)|\[.*\])?[*`]*"
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_SMALL = re.compile(r"\d(\.\d+)?")
_SPACING = re.compile(r"[_'’ ]")
_NINES = re.compile(r"-?(9{3,}([.,][09]*)?|9{1,2}[.,]9{3,}|1e\+?0?\d+)")
_NOTHING = frozenset(
    {"", "-", "--", "---", "—", "–", "?", "n/a", "na", "#n/a", "nan", "inf", "-inf", "+inf", "infinity"}
    | {"none", "null", "tbd", "crash", "crashed", "fail", "failed", "error", "oom", "timeout", "pending"}
)
FAR = 5  # times the usual score, beyond which 999 is a placeholder


def is_nothing(cell: str) -> bool:
    return cell.lower() in _NOTHING


def is_number(cell: str) -> bool:
    return _match(cell) is not None


def read_numbers(cells: Sequence[str], decimal_comma: bool = False) -> list[float | None]:
    """In the cells' commonest unit. None for what is no finite number, or does not convert to that unit."""
    values = [_float(cell) for cell in cells]
    found = {at: match for at, value in enumerate(values) if value is None and (match := _match(cells[at]))}
    comma = decimal_comma or any(_has_decimal_comma(match["digits"]) for match in found.values())
    usual_unit = mode([match["unit"] for match in found.values() if match["unit"]] or [""])
    for at, match in found.items():
        if (value := _float(_plain(match["digits"], comma))) is not None:
            values[at] = convert(value, match["unit"] or usual_unit, usual_unit)
    return values


def is_ambiguous(cells: Sequence[str]) -> bool:
    """True where every number but a plain 0 or 1.2 looks like 1,234: about one, or about a thousand."""
    numbers = (cell for cell in cells if not is_nothing(cell) and not _SMALL.fullmatch(cell))
    first = next(numbers, "")
    return all(cell.count(",") == 1 and _GROUPED.fullmatch(cell) for cell in (first, *numbers))


def _match(cell: str) -> re.Match[str] | None:
    """Full-width digits, no-break spaces and the true minus sign count as their plain forms."""
    if len(cell) >= 60:
        return None
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-"))


def _has_decimal_comma(digits: str) -> bool:
    return digits.rfind(",") > digits.rfind(".") and not _GROUPED.fullmatch(digits)


def _plain(digits: str, comma: bool) -> str:
    digits = _SPACING.sub("", digits)
    return digits.replace(".", "").replace(",", ".") if comma else digits.replace(",", "")


def _float(cell: str) -> float | None:
    try:
        value = float(cell)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def without_placeholders(
    cells: Sequence[str], values: Sequence[float | None], statuses: Sequence[Status]
) -> list[float | None]:
    """The scores, less the 0, -1 and 999 that stand for "no score", and less those of crashes."""
    suspect = [
        value in (0, -1, None) or bool(_NINES.fullmatch(cell))
        for cell, value in zip(cells, values, strict=True)
    ]
    real = [value for value, odd in zip(values, suspect, strict=True) if value is not None and not odd]
    usual, signed = median(map(abs, real or [0.0])), min(real, default=0.0) < 0
    counts = all(value.is_integer() for value in real)
    reaches_zero = counts and ("0", "kept") in zip(cells, statuses, strict=True)

    def is_real(cell: str, value: float | None, status: Status) -> bool:
        if value in (0, -1):  # a count of failures can truly fall to 0; a loss cannot
            return signed or (cell == "0" and reaches_zero)
        return value is not None and abs(value) <= FAR * usual

    return [
        value if status != "crashed" and (not odd or is_real(cell, value, status)) else None
        for cell, value, status, odd in zip(cells, values, statuses, suspect, strict=True)
    ]
