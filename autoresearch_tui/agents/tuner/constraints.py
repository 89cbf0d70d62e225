"""What the tuner must not propose, such as constants that are invalid together, and what it avoids."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import permutations
from typing import Any

from ...campaign.state import MICRO_BATCH
from ...script.constants import Constant, describe, read_constants, words
from ...script.literals import calculate, is_number
from ...script.source import python_tree
from .history import History, Move, Observation
from .parameter import Parameter

SAME_VALUE = 0.2  # steps, within which two values are the same idea
VETO_RADIUS = 0.4  # steps around a value that the user took back
# Exact ties of a parameter that has shown no effect, after which it comes last, and then is dropped.
FEW_TIES, MANY_TIES = 2, 10
_ONLY_GET_WORSE = ("out of memory", "divergence", "timeout")  # further in the direction that caused them
Values = Mapping[str, Any]
Rule = Callable[[Values], object]

_COMPARISONS: dict[type[ast.AST], Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda value, among: value in among,
    ast.NotIn: lambda value, among: value not in among,
}
_WIDTHS = {"embd", "embed", "width", "hidden", "dim", "model"}
_HEADS = {"head", "heads", "nhead"}


class Constraints:
    def __init__(self, history: History) -> None:
        task = history.task
        paths = {path for path, _, _ in history.parameters}
        self.validities = {path: validity(task.files[path], path) for path in paths}
        self.ties = history.ties()
        self.vetoes = history.vetoes
        self.tried: dict[frozenset[Parameter], list[Sequence[Move]]] = {}  # on this best
        for observation in history.observations:
            if observation.experiment.code.base == task.base:
                self.tried.setdefault(_parameters(observation.moves), []).append(observation.moves)
        # A repeat from before the window is known by its description, with no need to read its script.
        on_this_best = history.state.experiments[task.base + 1 :]
        self.repeats = {
            *task.drafts,
            *(
                one.description.partition(f" ({MICRO_BATCH} ")[0]
                for one in on_this_best
                if one.code.base == task.base
            ),
        }
        self.crashes = [one for one in history.observations if one.outcome == "crashed"]
        pending = [one for one in history.observations if one.experiment.status == "pending"]
        self.busy = {move.parameter.constant.key for one in pending for move in one.moves}
        self.busy |= set(re.findall(r"\w+", " ".join(task.drafts).replace("-", "_")))

    def permits(self, moves: Sequence[Move]) -> bool:
        """Valid together, no plain repeat, and nothing that the user took back."""
        if not moves or description(moves) in self.repeats:
            return False
        if any(self.ties[move.parameter] >= MANY_TIES for move in moves):
            return False
        vetoed = any(_near_veto(move, veto) for move in moves for veto in self.vetoes)
        return not vetoed and all(
            self.validities[path].allows(values) for path, values in _new_values(moves).items()
        )

    def prefers(self, moves: Sequence[Move]) -> bool:
        """Also new, clear of past crashes, ties and vetoes, and free to merge with the ideas in flight."""
        return not (
            any(move.parameter.constant.key in self.busy for move in moves)
            or any(self.ties[move.parameter] >= FEW_TIES for move in moves)
            or any(_beyond(move, veto) for move in moves for veto in self.vetoes)
            or any(_alike(moves, earlier) for earlier in self.tried.get(_parameters(moves), ()))
            or any(_would_crash(moves, crash) for crash in self.crashes)
        ) and self.permits(moves)


def description(moves: Sequence[Move]) -> str:
    return describe(
        {parameter.name: (parameter.source, parameter.written(after)) for parameter, _, after in moves}
    )


def _new_values(moves: Sequence[Move]) -> dict[str, dict[str, Any]]:
    """By path and name."""
    files: dict[str, dict[str, Any]] = {}
    for parameter, _, after in moves:
        name, values = parameter.constant.name, files.setdefault(parameter.constant.path, {})
        whole = values.get(name, parameter.constant.value)
        values[name] = (
            after
            if parameter.item is None
            else (*whole[: parameter.item], after, *whole[parameter.item + 1 :])
        )
    return files


def _parameters(moves: Sequence[Move]) -> frozenset[Parameter]:
    return frozenset(move.parameter for move in moves)


def _distance(parameter: Parameter, one: Any, other: Any) -> float:
    return abs(parameter.position(one) - parameter.position(other))


def _near_veto(move: Move, veto: Move) -> bool:
    if move.parameter is not veto.parameter:
        return False
    radius = 0.0 if move.parameter.options else max(VETO_RADIUS, abs(veto.steps) / 3)
    return _distance(move.parameter, move.after, veto.after) <= radius


def _beyond(move: Move, earlier: Move, share: float = 0.05) -> bool:
    """Whether a move crosses the line that lies this share of the way along an earlier one."""
    parameter = move.parameter
    if parameter is not earlier.parameter or parameter.options:
        return parameter is earlier.parameter and bool(move.after == earlier.after)
    start = parameter.position(earlier.before)
    before, after = (
        (parameter.position(value) - start) / earlier.steps for value in (move.before, move.after)
    )
    return before < share <= after


def _alike(moves: Sequence[Move], earlier: Sequence[Move]) -> bool:
    values = {move.parameter: move.after for move in earlier}
    return len(moves) == len(values) and all(
        parameter in values and _distance(parameter, after, values[parameter]) < SAME_VALUE
        for parameter, _, after in moves
    )


def _would_crash(moves: Sequence[Move], crash: Observation) -> bool:
    result = crash.experiment.runs[-1].result if crash.experiment.runs else None
    broke_limit = result and result.score is not None
    if result and (broke_limit or result.cause in _ONLY_GET_WORSE):
        return all(any(_beyond(move, earlier, 0.8) for move in moves) for earlier in crash.moves)
    return all(any(_alike([move], [earlier]) for move in moves) for earlier in crash.moves)


class Validity:
    """The relations between constants that hold in a file now, and so must go on holding."""

    def __init__(self, script: str, path: str) -> None:
        constants = read_constants(script, path)
        self.values = {name: constant.value for name, constant in constants.items()}
        rules = [*_stated_rules(python_tree(path, script)), *_customary_rules(constants)]
        self.rules = [rule for rule in rules if _holds(rule, self.values)]

    def allows(self, changes: Values) -> bool:
        changed = {**self.values, **changes}
        return all(_holds(rule, changed) for rule in self.rules)


@lru_cache(16)
def validity(script: str, path: str) -> Validity:
    return Validity(script, path)


def _holds(rule: Rule, values: Values) -> bool:
    try:
        return bool(rule(values))
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
        return False


def _stated_rules(tree: ast.Module | None) -> Iterator[Rule]:
    """The script's own assertions, and its `if ...: raise`, as far as they speak of constants alone."""
    derived: dict[str, ast.expr] = {}
    stack: list[ast.AST] = [*reversed(tree.body)] if tree else []
    while stack:
        match node := stack.pop():
            case ast.Assert(test=test):
                yield from (_rule(part, derived) for part in _conjuncts(test))
            case ast.If(test=test, body=[ast.Raise()]):
                yield _rule(ast.UnaryOp(ast.Not(), test), derived)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.BinOp() as value):
                derived.setdefault(name, value)
        stack += [*getattr(node, "orelse", ()), *reversed(getattr(node, "body", ()))]


def _conjuncts(test: ast.expr) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]


def _rule(test: ast.expr, derived: Mapping[str, ast.expr]) -> Rule:
    return lambda values: _evaluate(test, values, derived)


def _evaluate(node: ast.expr, values: Values, derived: Mapping[str, ast.expr], depth: int = 0) -> Any:
    """Works an expression out without running any of the script."""

    def look_up(name: str) -> Any:
        if name in values or depth > 4:
            return values[name]
        return _evaluate(derived[name], values, derived, depth + 1)

    def of(part: ast.expr) -> Any:
        return _evaluate(part, values, derived, depth)

    match node:
        case ast.BoolOp(op=op, values=parts):
            return (all if isinstance(op, ast.And) else any)(map(of, parts))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not of(operand)
        case ast.Compare(left=left, ops=ops, comparators=rights):
            sides = [of(side) for side in (left, *rights)]
            return all(_COMPARISONS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))
    return calculate(node, look_up)


def _customary_rules(constants: Mapping[str, Constant]) -> Iterator[Rule]:
    """Relations that scripts rely on without stating them, told from the names."""
    named = {name: words(one.key) for name, one in constants.items() if is_number(one.value)}
    related = _WIDTHS | _HEADS | {"batch", "min", "max", "lr", "learning", "warmup", "warmdown", "cooldown"}
    for one, other in permutations([name for name in named if named[name] & related][:64], 2):
        if constants[one].owner == constants[other].owner and (
            rule := _relation(one, named[one], other, named[other])
        ):
            yield rule


def _relation(one: str, first: set[str], other: str, second: set[str]) -> Rule | None:
    is_width = first & _WIDTHS and not first & (_HEADS | {"per", "lr"})
    is_head = second & _HEADS and not second & {"lr", "decay"}
    shares_heads = first & _HEADS and is_head and "kv" in second - first
    if (
        (is_width and is_head)
        or shares_heads
        or (first >= {"total", "batch"} and second >= {"device", "batch"})
    ):
        return lambda values: type(values[other]) is int and values[one] % values[other] == 0
    is_rate = second in ({"lr"}, {"learning", "rate"}) and first == {"min", "lr"}
    if "min" in first and (is_rate or second ^ first == {"min", "max"}):
        return lambda values: values[one] <= values[other]
    if "warmup" in first and second & {"warmdown", "cooldown"}:
        return lambda values: values[one] + values[other] <= 1
    return None
