"""Literal values in a file's text: what a format's reader finds, and the value of one in Python."""

import ast
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

Span = tuple[int, int]  # of characters
Keys = tuple[str | int, ...]  # what leads to a value, outermost first; a number is a place in a list
Kind = Literal[
    "module",  # LR = 0.1, at the top level
    "option",  # add_argument("--lr", default=0.1)
    "default",  # of a function's parameter or a class's field
    "argument",  # Adam(lr=0.1)
    "variable",  # a local, an attribute, or an entry of a dict
    "config",  # in YAML, TOML or JSON
]

_ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_LARGEST = 1e100  # with the bound on exponents, this keeps 9**9**9 from being worked out


class Found(NamedTuple):
    """A literal, as a reader gives it."""

    kind: Kind
    keys: Keys
    value: Any
    span: Span
    items: tuple[Span, ...] = ()  # of a tuple or a list
    comment_after: tuple[int, ...] = ()  # places on the lines that may have its comment, if not its own
    lengths: tuple[int, ...] = ()  # of the lists that it is in
    scope: str = ""  # the functions and classes that it is in
    flags: tuple[str, ...] = ()  # of an option


def literal(source: str) -> Any:
    """The value of a constant as written. Raises ValueError for anything else."""
    try:
        return calculate(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"{source!r} is not a literal") from None


def is_number(value: object) -> bool:
    """Of a usual size, so neither NaN nor infinite."""
    return isinstance(value, int | float) and type(value) is not bool and abs(value) <= _LARGEST


def _no_names(name: str) -> Any:
    raise ValueError(f"{name} is not a literal")


def calculate(node: ast.expr, look_up: Callable[[str], Any] = _no_names) -> Any:
    """The value of literals and simple arithmetic. Raises ValueError for anything else."""
    try:
        match node:
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return tuple(calculate(item, look_up) for item in items)
            case ast.Name(id=name):
                return look_up(name)
            case ast.Constant(value=value):
                return value if value is None or isinstance(value, str | bool) else _usual(value)
            case ast.UnaryOp(op=op, operand=operand):
                return _usual(_ARITHMETIC[type(op)](_usual(calculate(operand, look_up))))
            case ast.BinOp(left=left, op=op, right=right):
                first, second = _usual(calculate(left, look_up)), _usual(calculate(right, look_up))
                if abs(second) <= 400 or not isinstance(op, ast.Pow | ast.LShift):
                    return _usual(_ARITHMETIC[type(op)](first, second))
    except (ArithmeticError, TypeError, KeyError, RecursionError):
        pass
    raise ValueError("it is not a literal")


def _usual(value: Any) -> Any:
    if not is_number(value):
        raise ValueError("it is not a number of a usual size")
    return value
