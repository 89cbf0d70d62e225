"""Which of a script's constants the tuner may change, and how far: from `tune:` comments, or by name."""

import ast
import math
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from ...campaign.commands import SCRIPT_LIMIT
from ...campaign.git import as_text
from ...script.constants import Constant, is_number, literal, read_constants, words
from ...script.edits import script_of
from ...script.seeds import is_seed
from ...script.source import parse
from ..base import Task
from .parameter import Parameter, Scale

MAX_PARAMETERS = 48
LONGEST_TUPLE = 4
_WIDEST = math.log(10_000)  # however wide a range is, a step is tenfold at most

_ANNOTATION = re.compile(r"(?:^|[\s;,.(#])tune:\s*(.*)")
_RANGE = re.compile(r"(\S+?)\s*\.\.\s*(\S+)(?:\s+(log|pow2))?")
_CHOICE = re.compile(r"""(?:"[^"]*"|'[^']*'|[^|])+""")


def _set(text: str) -> set[str]:
    return set(text.split())


_MEASURING = _set("eval evals evaluate evaluation val valid validate validation test testing metric estimate")
# Changing one of these would buy a better score with more time or an easier test, or would change nothing.
_OFF_LIMITS = _MEASURING | _set(
    "budget time seconds secs minutes mins hours timeout duration deadline sleep delay patience "
    "log logging print verbose verbosity debug report display plot interval every freq frequency "
    "save checkpoint ckpt workers threads procs gpu gpus rank world port version id ids idx index "
    "vocab classes labels seq sequence context ctx length len split holdout fold folds samples examples "
    "flops peak pi best score bos eos pad shard shards noise"
)
_COUNTS = _set("epoch epochs iter iters iterations step steps tokens rounds episodes trials updates batches")
_OF_A_SCHEDULE = _set("warmup warmdown cooldown warm accum accumulation decay ns newton polar")
_MOMENTA = _set("beta betas momentum ema gamma rho")
_SHARES = _set("dropout drop smoothing warmup prob probability")
_RATIOS = _set("ratio frac fraction share")
_IMPORTANCES = (  # the first that matches a word of the name
    (_set("eps epsilon"), 0.2),
    (_set("resid scalar x final min"), 0.6),
    (_set("lr learning width embd hidden"), 1.2),
    (_set("depth layer layers"), 1.7),
    (_set("batch"), 1.5),
    (_set("warmdown cooldown mlp"), 1.0),
)
# In a short run, whatever buys more steps usually wins, and so do higher rates and a longer decay.
_PRIOR_SLOPES = ((_set("lr learning warmdown"), 0.2), (_set("batch depth layers mlp"), -0.4))
_USUAL_IMPORTANCE = 0.6


class Space(NamedTuple):
    parameters: tuple[Parameter, ...]
    problems: tuple[str, ...]  # a sentence for each annotation that cannot be used


def space_for(task: Task) -> Space:
    """Annotations that the user has changed on disk outrank the best script's, so they can steer by them."""
    state = task.campaign.state
    path = task.campaign.folder.workspace / next(iter(task.files))
    on_disk = _annotations(
        as_text(path.read_bytes()) if path.is_file() and path.stat().st_size <= SCRIPT_LIMIT else ""
    )
    at_first = (
        _annotations(script_of(task.campaign.files(state.experiments[0].code.commit) or task.files))
        if on_disk
        else {}
    )
    return space(
        script_of(task.files), tuple(pair for pair in on_disk.items() if pair not in at_first.items())
    )


@lru_cache(4)
def space(script: str, amended: tuple[tuple[str, str], ...] = ()) -> Space:
    constants = [constant for constant in read_constants(script).values() if not is_seed(constant.name)]
    annotations = _annotations(script) | dict(amended)
    annotated = [one for one in constants if annotations.get(one.name, "no") != "no"]
    found, problems = [], []
    for constant in annotated:
        try:
            found += _annotated(constant, annotations[constant.name])
        except (ValueError, TypeError, ArithmeticError) as error:
            problems.append(
                f"`tune: {annotations[constant.name]}` on {constant.name} cannot be used: {error}."
            )
    if not annotated:
        used = _used_in_training(script) - annotations.keys()
        free = [one for one in constants if one.name in used and _is_safe_to_tune(one.name)]
        found = [parameter for one in free for item in _items(one) if (parameter := _guessed(one, item))]
    parameters = sorted(map(_with_priors, found), key=lambda parameter: -parameter.importance)[
        :MAX_PARAMETERS
    ]
    return Space(tuple(parameters), tuple(problems))


def purpose(constant: Constant) -> str:
    """Its comment, without the annotation."""
    return _ANNOTATION.sub("", constant.comment).strip(" ;,.")


def _annotations(script: str) -> dict[str, str]:
    """What follows `tune:`, without any further comment."""
    found = {name: _ANNOTATION.search(one.comment) for name, one in read_constants(script).items()}
    return {name: re.sub(r"\s+#[^\"']*$", "", match[1]).strip() for name, match in found.items() if match}


def _items(constant: Constant) -> list[int | None]:
    if not isinstance(constant.value, tuple):
        return [None] if is_number(constant.value) else []
    numbers = [index for index, value in enumerate(constant.value) if is_number(value)]
    return [*numbers] if len(constant.value) <= LONGEST_TUPLE else []


def _annotated(constant: Constant, annotation: str) -> list[Parameter]:
    if "|" in annotation:
        return [_choice(constant, annotation)]
    if not _items(constant):
        raise ValueError("it is not a number, so it needs choices, as in A | B")
    return [_numeric(Parameter(constant, item, "log"), annotation) for item in _items(constant)]


def _choice(constant: Constant, annotation: str) -> Parameter:
    options = {literal(text): text.strip() for text in _CHOICE.findall(annotation)}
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
        raise ValueError("write LOW..HIGH, LOW..HIGH log, log, pow2, A | B, or no")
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
    parameter, name = Parameter(constant, item, "log"), words(constant.name)
    value = parameter.value
    if name & _SHARES and 0 <= value <= 0.5 and (type(value) is float or "dropout" in name):
        return _ranged(parameter, 0.0, 0.5)
    if type(value) is int:
        if value >= 8 and value.bit_count() == 1:
            return replace(parameter, scale="pow2", multiple_of=1, low=2)
        return (
            replace(parameter, step=math.log(1.5), multiple_of=_multiple_of(value), low=1)
            if value > 0
            else None
        )
    if 0.5 <= value < 1 and _is_momentum(parameter):
        return replace(parameter, scale="tail", low=0.0, high=0.99999)
    if name & _RATIOS and 0 <= value <= 1:
        return _ranged(parameter, 0.0, 1.0 if value > 0.1 else 0.4)
    if value == 0:
        return (
            _ranged(parameter, 0.0, 0.2)
            if name & {"decay", "wd"}
            else replace(parameter, scale="linear", step=0.5)
        )
    return replace(parameter, high=1.0) if 0 < value <= 1 and name & (_SHARES | _MOMENTA) else parameter


def _multiple_of(value: Any) -> int:
    """A width of 384 stays a multiple of 32; fractions give 0."""
    if type(value) is not int:
        return 0
    return (
        math.gcd(value, 32) if value >= 96 and value % 16 == 0 else math.gcd(value, 8) if value >= 24 else 1
    )


def _is_momentum(parameter: Parameter) -> bool:
    return bool(words(parameter.constant.name) & _MOMENTA) or bool(parameter.value >= 0.99)


def _is_safe_to_tune(name: str) -> bool:
    named = words(name)
    if named & _OFF_LIMITS or named in ({"block", "size"}, {"n"}, {"device"}, {"max", "t"}):
        return False
    return not named & _COUNTS or bool(named & _OF_A_SCHEDULE) or named == {"step", "size"}


def _used_in_training(script: str) -> set[str]:
    """The names read outside of evaluation; all of them in a file that only holds settings for another."""
    tree, constants = parse(script), read_constants(script)
    stack: list[ast.AST] = [tree] if tree else []
    read: set[str] = set()
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            read.add(node.id)
        elif not (isinstance(node, ast.FunctionDef) and _only_measures(words(node.name))):
            stack += ast.iter_child_nodes(node)
    return read if read & constants.keys() else set(constants)


def _only_measures(name: set[str]) -> bool:
    return bool(name & _MEASURING) and not name & {"train", "fit"}


def _with_priors(parameter: Parameter) -> Parameter:
    name = words(parameter.constant.name)
    importance = next((importance for among, importance in _IMPORTANCES if name & among), _USUAL_IMPORTANCE)
    if name >= {"device", "batch"} or name >= {"micro", "batch"}:
        return replace(parameter, importance=0.3)  # these set the memory used, and little else
    prior_slope = next((prior_slope for among, prior_slope in _PRIOR_SLOPES if name & among), 0.0)
    return replace(parameter, importance=importance, prior_slope=prior_slope)
