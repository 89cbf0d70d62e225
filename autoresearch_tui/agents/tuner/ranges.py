"""How far the tuner may move a constant: as the user's annotation says, or as its name and value suggest."""

import math
import re
from dataclasses import replace
from typing import Any

from ...campaign.goal import word_set
from ...script.config_literals import config_source, config_value
from ...script.constants import Constant
from ...script.literals import is_number, literal
from .names import is_fractional, words_of
from .parameter import Parameter, Scale

LONGEST_TUPLE = 4
_WIDEST = math.log(10_000)  # however wide a range is, a step is tenfold at most

_RANGE = re.compile(r"(\S+?)\s*\.\.\s*(\S+)(?:\s+(log|pow2))?")
_CHOICE = re.compile(r"""(?:"[^"]*"|'[^']*'|[^|])+""")

_MOMENTA = word_set("beta betas momentum ema gamma rho")
_SHARES = word_set("dropout drop pdrop smoothing warmup prob probability")
_RATIOS = word_set("ratio frac fraction share")
_SAMPLED = word_set("subsample colsample features feature bagging")  # shares that must stay above zero
_IMPORTANCES = (  # the first that matches a word of the name
    (word_set("eps epsilon"), 0.2),
    (word_set("resid scalar x final min"), 0.6),
    (word_set("lr learning eta width embd hidden"), 1.2),
    (word_set("depth layer layers"), 1.7),
    (word_set("batch"), 1.5),
    (word_set("warmdown cooldown mlp"), 1.0),
)
# In a short run, whatever buys more steps usually wins, and so do higher rates and a longer decay.
_PRIOR_SLOPES = ((word_set("lr learning warmdown"), 0.2), (word_set("batch depth layers mlp"), -0.4))
_USUAL_IMPORTANCE = 0.6


def guessed(constant: Constant) -> list[Parameter]:
    return [_with_priors(one) for item in numbers_in(constant) if (one := _guessed(constant, item))]


def annotated(constant: Constant, annotation: str) -> list[Parameter]:
    """Raises ValueError, with the reason, where the annotation cannot be used."""
    if "|" in annotation:
        return [_with_priors(_choice(constant, annotation))]
    if not numbers_in(constant):
        raise ValueError("it is not a number, so it needs choices, as in A | B")
    if annotation != "yes":
        return [
            _with_priors(_numeric(Parameter(constant, item, "log"), annotation))
            for item in numbers_in(constant)
        ]
    if found := guessed(constant):
        return found
    raise ValueError("its value suggests no range, so it needs one")


def numbers_in(constant: Constant) -> list[int | None]:
    if not isinstance(constant.value, tuple):
        return [None] if is_number(constant.value) else []
    numbers = [index for index, value in enumerate(constant.value) if is_number(value)]
    return [*numbers] if len(constant.value) <= LONGEST_TUPLE else []


def _choice(constant: Constant, annotation: str) -> Parameter:
    texts = [text.strip() for text in _CHOICE.findall(annotation)]
    if constant.kind == "config":
        options = {value: config_source(constant.path, value) for value in map(config_value, texts)}
    else:
        options = {literal(text): text for text in texts}
    options.setdefault(constant.value, constant.source)
    return Parameter(constant, None, "choice", options=tuple(options.items()))


def _numeric(parameter: Parameter, annotation: str) -> Parameter:
    if annotation in ("log", "pow2"):
        if not parameter.value:
            raise ValueError("zero cannot be scaled, so it needs a range")
        return replace(
            parameter,
            scale="log" if annotation == "log" else "pow2",
            multiple_of=_multiple_of(parameter.value),
        )
    if not (found := _RANGE.fullmatch(annotation)):
        raise ValueError("write LOW..HIGH, LOW..HIGH log, log, pow2, A | B, yes or no")
    low, high = literal(found[1]), literal(found[2])
    if not (is_number(low) and is_number(high) and high - low > 1e-30) or (found[3] and low <= 0):
        raise ValueError("a range runs from a lower number to a higher, both above zero for log and pow2")
    whole = all(type(number) is int for number in (low, high, parameter.value))
    low, high = min(low, parameter.value), max(high, parameter.value)  # a device's size may lie outside
    if found[3] == "pow2" and low > 0:
        return replace(parameter, scale="pow2", low=low, high=high, multiple_of=int(whole))
    return _ranged(replace(parameter, multiple_of=int(whole)), low, high, log=bool(found[3]))


def _ranged(parameter: Parameter, low: float, high: float, *, log: bool = False) -> Parameter:
    """A step is a quarter of the range; a fifth for sizes, where a step costs more."""
    scale: Scale = "linear"
    span = high - low
    if low > 0 and (log or parameter.multiple_of):
        scale, span = "log", min(math.log(high / low), _WIDEST)
    elif low >= 0.5 and high < 1 and _is_momentum(parameter):
        scale, span = "tail", math.log((1 - low) / (1 - high))
    step = span / (5 if parameter.multiple_of and not log else 4)
    if parameter.multiple_of:
        step = max(step, 1 if scale == "linear" else math.log(1 + 1 / math.sqrt(low * high)))
    return replace(parameter, scale=scale, step=step, low=low, high=high)


def _guessed(constant: Constant, item: int | None) -> Parameter | None:
    parameter, name = Parameter(constant, item, "log"), words_of(constant)
    value = parameter.value
    if name & _SHARES and 0 <= value <= 0.5 and (type(value) is float or "dropout" in name):
        return _ranged(parameter, 0.0, 0.5)
    if name & _SAMPLED and 0 < value <= 1 and (type(value) is float or is_fractional(constant)):
        return _ranged(parameter, min(0.2, value), 1.0)
    if type(value) is int and not is_fractional(constant):
        least = 2 if name & {"split", "leaves", "nodes", "bin", "bins"} else 1
        if value >= 8 and value.bit_count() == 1:
            return replace(parameter, scale="pow2", multiple_of=1, low=2)
        return (
            replace(parameter, step=math.log(1.5), multiple_of=_multiple_of(value), low=least)
            if value >= least
            else None
        )
    if 0.5 <= value < 1 and _is_momentum(parameter):
        return replace(parameter, scale="tail", low=0.0, high=0.99999)
    if name & _RATIOS and 0 <= value <= 1:
        return _ranged(parameter, 0.0, 1.0 if value > 0.1 else 0.4)
    if value == 0 and is_fractional(constant):
        highest = 0.2 if name & {"decay", "wd"} else 0.9 if name & {"momentum"} else 2.0
        return None if name & {"lr", "learning"} else _ranged(parameter, 0.0, highest)
    if value == 0:
        return replace(parameter, scale="linear", step=0.5)
    return (
        replace(parameter, high=1.0)
        if 0 < value <= 1 and name & (_SHARES | _MOMENTA | {"eta"})
        else parameter
    )


def _multiple_of(value: Any) -> int:
    """A width of 384 stays a multiple of 32; fractions give 0."""
    if type(value) is not int:
        return 0
    return (
        math.gcd(value, 32) if value >= 96 and value % 16 == 0 else math.gcd(value, 8) if value >= 24 else 1
    )


def _is_momentum(parameter: Parameter) -> bool:
    return bool(words_of(parameter.constant) & _MOMENTA) or bool(parameter.value >= 0.99)


def _with_priors(parameter: Parameter) -> Parameter:
    name = words_of(parameter.constant)
    importance = next((importance for among, importance in _IMPORTANCES if name & among), _USUAL_IMPORTANCE)
    if name >= {"device", "batch"} or name >= {"micro", "batch"}:
        return replace(parameter, importance=0.3)  # these set the memory used, and little else
    prior_slope = next((prior_slope for among, prior_slope in _PRIOR_SLOPES if name & among), 0.0)
    return replace(parameter, importance=importance, prior_slope=prior_slope)
