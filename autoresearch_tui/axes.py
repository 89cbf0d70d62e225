"""The scales and ticks of charts, for the screen and the report."""

import math
from collections.abc import Sequence

LOG_SPAN = 20  # the largest value over the smallest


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
