"""One value that the tuner may change.

A value's position is counted in steps on the parameter's scale. One step is a change that is large enough
to show above the noise, such as doubling a learning rate.
"""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from ...script.config_literals import config_source
from ...script.constants import Constant
from ...script.literals import is_number

Scale = Literal[
    "linear",
    "log",
    "tail",  # the logarithm of 1 − value, for momenta such as 0.99
    "pow2",  # halved or doubled
    "choice",
]
Key = tuple[str, str, int | None]  # a constant's path and name and, within a tuple, the item's index


@dataclass(frozen=True, eq=False)
class Parameter:
    constant: Constant
    item: int | None
    scale: Scale
    step: float = math.log(2)  # on its scale
    low: float = -math.inf
    high: float = math.inf
    multiple_of: int = 0  # for whole numbers; 0 for floats
    options: tuple[tuple[Any, str], ...] = ()  # each choice, and how it is written
    importance: float = 1.0  # how much such a setting tends to matter
    prior_slope: float = 0.0  # from −1, where lower is usually better, to 1
    names_file: bool = False  # another file has a parameter of its name

    @property
    def key(self) -> Key:
        return self.constant.path, self.constant.name, self.item

    @property
    def name(self) -> str:
        file = f"{self.constant.path}:" if self.names_file else ""
        return file + self.constant.name + ("" if self.item is None else f"[{self.item}]")

    @property
    def value(self) -> Any:
        return self.constant.value if self.item is None else self.constant.value[self.item]

    @property
    def source(self) -> str:
        source = self.constant.source
        return source if self.item is None else source[slice(*self.constant.items[self.item])]

    def has_position(self, value: object) -> bool:
        """Whether a value, perhaps one that another author wrote, has a position."""
        if self.scale == "choice":
            return any(value == option for option, _ in self.options)
        if not is_number(value):
            return False
        assert isinstance(value, int | float)
        return self.scale == "linear" or (value < 1 if self.scale == "tail" else value * self.value > 0)

    def position(self, value: Any) -> float:
        match self.scale:
            case "choice":
                return [option for option, _ in self.options].index(value)
            case "linear":
                return float(value / self.step)
            case "tail":
                return -math.log(1 - value) / self.step
        return math.log(abs(value)) / self.step

    def at(self, position: float) -> Any:
        """The nearest value that is in range and easy to read."""
        if self.scale == "choice":
            return self.options[round(position)][0]
        value = min(max(self._rounded(position), self.low), self.high)
        return round(value) if self.multiple_of else float(value)

    def moved(self, steps: float) -> Any:
        """The value so many steps away; a whole number moves at least to the next."""
        value = self.at(self.position(self.value) + steps)
        if value == self.value and self.multiple_of and self.scale != "pow2":
            next_one = value + int(math.copysign(self.multiple_of, steps))
            return next_one if self.low <= next_one <= self.high and self.has_position(next_one) else value
        return value

    def written(self, value: Any) -> str:
        """As source, in the style of the value that it replaces."""
        if self.scale == "choice":
            return self.options[int(self.position(value))][1]
        number = self._as_python(value)
        return config_source(self.constant.path, value, number) if self.constant.kind == "config" else number

    def _as_python(self, value: Any) -> str:
        if not self.multiple_of:
            return _float_source(value, scientific="e" in self.source.lower())
        power = re.fullmatch(r"(2\s*\*\*\s*|1\s*<<\s*)\d+", self.source)
        if power and value > 0 and value.bit_count() == 1:
            return f"{power[1]}{value.bit_length() - 1}"
        return f"{value:_}" if "_" in self.source and abs(value) >= 10_000 else str(value)

    def _rounded(self, position: float) -> float:
        exact = position * self.step
        if self.scale == "pow2":
            value = self.value * 2.0 ** round(position - self.position(self.value))
            return float(self.value if self.multiple_of and value % 1 else value)
        if self.scale == "tail":
            return round(1 - _significant(math.exp(-exact), self._digits), 12)
        if self.scale == "log":
            exact = math.copysign(_significant(math.exp(min(exact, 200)), self._digits), self.value)
        if self.multiple_of:
            return round(exact / self.multiple_of) * self.multiple_of or (
                self.value if self.scale == "log" else 0
            )
        return exact if self.scale == "log" else round(exact, -math.floor(math.log10(self.step / 4))) + 0.0

    @property
    def _digits(self) -> int:
        """Two significant digits, or more where the range is narrow."""
        wanted = max(2, 1 - math.floor(math.log10(self.step)))
        return 16 if self.multiple_of > 1 else wanted


def _significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _float_source(value: float, *, scientific: bool) -> str:
    if value and (abs(value) < 1e-4 or (scientific and not 0.1 <= abs(value) < 1000)):
        return f"{Decimal(repr(value)).normalize():e}".replace("e+", "e")
    return repr(value)
