"""A script's module-level literal constants: reading them, and rewriting them in place."""

import ast
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

from .source import parse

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
_TRAILING_COMMENT = re.compile(rb"[ \t]*#([^\r\n]*)")
_ALIGNED = re.compile(rb" {3,}(?=#)")


@dataclass(frozen=True)
class Constant:
    name: str
    value: Any  # a number, text, truth value or None, or a tuple of those
    source: str  # the value as written
    comment: str  # what follows the # on its line
    span: tuple[int, int]  # of `source`, in the script's UTF-8 bytes
    items: tuple[str, ...] = ()  # a tuple's or a list's items as written


@lru_cache(16)
def read_constants(script: str) -> Mapping[str, Constant]:
    """Names that the module binds once, to a literal or simple arithmetic, in the script's order."""
    if not (tree := parse(script)):
        return {}
    data = script.encode()
    starts = [0, 0, *accumulate(map(len, data.splitlines(keepends=True)))]
    bindings = Counter(_module_bindings(tree))

    def span(node: ast.expr | ast.stmt) -> tuple[int, int]:
        return starts[node.lineno] + node.col_offset, starts[node.end_lineno or 0] + (
            node.end_col_offset or 0
        )

    def text(node: ast.expr) -> str:
        return data[slice(*span(node))].decode()

    constants = {}
    for name, node, statement in _assignments(tree):
        try:
            value = calculate(node)
        except ValueError:
            continue
        if bindings[name] == 1:
            found = _TRAILING_COMMENT.match(data, span(statement)[1])
            comment = found[1].decode().strip() if found else ""
            items = tuple(map(text, getattr(node, "elts", ())))
            constants[name] = Constant(name, value, text(node), comment, span(node), items)
    return constants


def rewrite(script: str, sources: Mapping[str, str]) -> str:
    """The script with these constants' values replaced. Comments that were lined up stay lined up."""
    if not sources:
        return script
    data, pieces, done = script.encode(), [], 0
    for name, constant in read_constants(script).items():
        if name in sources:
            start, end = constant.span
            pieces += [data[done:start], sources[name].encode()]
            done = end
            if gap := _ALIGNED.match(data, end):
                pieces.append(b" " * max(2, len(gap[0]) + len(constant.source) - len(sources[name])))
                done = gap.end()
    return b"".join([*pieces, data[done:]]).decode()


def apply_sizes(script: str, sizes: Mapping[str, tuple[str, str]]) -> str:
    """Write a device's sizes over those constants that still have the template's value."""
    constants = read_constants(script)
    untouched = {
        name: fitted
        for name, (template, fitted) in sizes.items()
        if name in constants and literal(fitted) != constants[name].value == literal(template)
    }
    return rewrite(script, untouched)


def changed_constants(old: str, new: str) -> dict[str, tuple[str, str]]:
    """Each constant that both scripts have with different values, as written before and after."""
    before, after = read_constants(old), read_constants(new)
    return {
        name: (before[name].source, constant.source)
        for name, constant in after.items()
        if name in before and before[name].value != constant.value
    }


def describe(changes: Mapping[str, tuple[str, str]]) -> str:
    return ", ".join(f"{name} {old} → {new}" for name, (old, new) in changes.items())


def literal(source: str) -> Any:
    """The value of a constant as written. Raises ValueError for anything else."""
    try:
        return calculate(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"{source!r} is not a literal") from None


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def words(name: str) -> set[str]:
    """The lower-case words of a name in any style: MAX_LR, maxLr, beta2."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _assignments(tree: ast.Module) -> Iterator[tuple[str, ast.expr, ast.stmt]]:
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                yield name, value, statement
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                yield name, value, statement


def _module_bindings(tree: ast.Module) -> Iterator[str]:
    """A name each time that it is bound, so that a counter such as `step = 0` is not taken for a setting."""
    stack: list[ast.AST] = [*tree.body]
    while stack:
        match node := stack.pop():
            case ast.Name(id=name, ctx=ast.Store()):
                yield name
            case ast.FunctionDef(body=body) | ast.AsyncFunctionDef(body=body):
                yield from (name for line in body if isinstance(line, ast.Global) for name in line.names)
            case ast.ClassDef() | ast.Call() | ast.comprehension():
                pass
            case _:
                stack += ast.iter_child_nodes(node)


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
    if not is_number(value) or not abs(value) <= _LARGEST:
        raise ValueError("it is not a number of a usual size")
    return value
