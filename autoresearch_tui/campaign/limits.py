"""A --limit: a bound on one of a run's metrics."""

import math
import re
from typing import NamedTuple

from ..errors import UsageError


class Limit(NamedTuple):
    name: str
    sign: str  # <= or >=
    bound: float

    def __str__(self) -> str:
        return f"{self.name}{self.sign}{self.bound:.12g}"

    def allows(self, value: float) -> bool:
        return value <= self.bound if self.sign == "<=" else value >= self.bound


def parse_limit(text: str) -> Limit:
    if not (found := re.fullmatch(r"\s*([^<>=\s][^<>=]*?)\s*([<>]=)\s*(\S.*)", text)):
        raise UsageError(f"--limit cannot be {text!r}: write 'NAME<=NUMBER' or 'NAME>=NUMBER', in quotes.")
    try:
        bound = float(found[3])
    except ValueError:
        bound = math.nan
    if not math.isfinite(bound):
        raise UsageError(
            f"--limit cannot be {text!r}: expected a plain number, in the unit that the baseline prints."
        )
    return Limit(found[1], found[2], bound)
