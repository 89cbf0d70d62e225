"""The units that a figure is printed in, and converting between them."""

_SIZES = {"B": 1, "bytes": 1, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "kb": 1e3, "mb": 1e6}
_BY_QUANTITY: dict[str, dict[str, float]] = {
    "time": {
        **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
        **dict.fromkeys(("us", "µs", "μs", "usec", "microseconds"), 1e-6),
        **dict.fromkeys(("ms", "msec", "milliseconds"), 1e-3),
        **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
        **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
        **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    },
    "size": {**_SIZES, "gb": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40},
    "count": {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9},
    "share": {"%": 1},  # a figure that loses its % may be a fraction or not, so it is not converted
}
_UNITS = {unit: (quantity, size) for quantity, units in _BY_QUANTITY.items() for unit, size in units.items()}
KNOWN = sorted(filter(None, _UNITS), key=len, reverse=True)


def _measure(unit: str) -> tuple[str, float]:
    """What the unit measures, and its size. One that is not known is a quantity of its own."""
    top, slash, bottom = unit.partition("/")
    if not slash:
        return _UNITS.get(unit, (f"'{unit}'", 1))
    (quantity, size), (per, per_size) = _measure(top), _measure(bottom)
    return f"{quantity}/{per}", size / per_size


def is_time(unit: str) -> bool:
    """Also of a rate, such as `it/s`."""
    return "time" in _measure(unit)[0].split("/")


def convert(value: float, unit: str, wanted: str) -> float | None:
    """None where the two measure different things."""
    if unit == wanted:
        return value
    (quantity, size), (wanted_quantity, wanted_size) = _measure(unit), _measure(wanted)
    return float(f"{value * size / wanted_size:.15g}") if quantity == wanted_quantity else None
