"""The named literals of a Python file: constants, options, keyword arguments, fields and entries."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from .literals import Found, Keys, Kind, Span, calculate
from .source import Definition, last_name, parse

_OPTION_MAKERS = {"add_argument", "add_option", "option"}  # argparse, optparse, click
_FIELD_MAKERS = {"field", "Field", "Option"}  # dataclasses and attrs, pydantic, typer


def read_python(text: str) -> list[Found]:
    if not (tree := parse(text)):
        return []
    reader = _Reader(text, tree)
    try:
        return [*reader.within(tree, (), _bindings(tree))]
    except RecursionError:
        return []


class _Reader:
    def __init__(self, text: str, tree: ast.Module) -> None:
        self.text, self.top_level = text, set(tree.body)
        self.starts = [0, 0, *(end.end() for end in re.finditer(r"\r\n?|\n", text))]

    def within(self, parent: ast.AST, scope: tuple[str, ...], bindings: Counter[str]) -> Iterator[Found]:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, Definition):
                inner = (*scope, node.name)
                yield from self._definition(node, inner)
                yield from self.within(node, inner, _bindings(node))
            elif not isinstance(node, ast.Name | ast.Constant | ast.JoinedStr):
                for found in self._of(node, parent, scope, bindings):
                    yield found._replace(scope=" ".join(scope))
                yield from self.within(node, scope, bindings)

    def _definition(self, node: Definition, scope: tuple[str, ...]) -> Iterator[Found]:
        if isinstance(node, ast.ClassDef):
            return
        owner = scope[-2] if node.name == "__init__" and len(scope) > 1 else node.name
        given = node.args
        positional = reversed([*given.posonlyargs, *given.args])
        for parameter, default in (
            *zip(positional, reversed(given.defaults), strict=False),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ):
            for found in self._value("default", (owner, parameter.arg), default) if default else ():
                yield found._replace(scope=" ".join(scope))

    def _of(
        self, node: ast.AST, parent: ast.AST, scope: tuple[str, ...], bindings: Counter[str]
    ) -> Iterator[Found]:
        match node:
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                kind: Kind = "default" if isinstance(parent, ast.ClassDef) else "variable"
                keys = _target_keys(target, scope)
                # A counter such as `step = 0` is no setting.
                if keys and (not isinstance(target, ast.Name) or bindings[target.id] == 1):
                    is_constant = node in self.top_level and isinstance(target, ast.Name)
                    for found in self._value(kind, keys, value):
                        if found.keys == keys:
                            found = found._replace(
                                kind="module" if is_constant else kind, comment_after=(self._span(node)[1],)
                            )
                        yield found
            case ast.Return(value=ast.expr() as value) if _entries(value):
                yield from self._value("variable", scope[-1:], value)
            case ast.Call():
                yield from self._call(node)

    def _call(self, call: ast.Call) -> Iterator[Found]:
        name = last_name(call.func)
        given = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        texts = [one.value for one in call.args if isinstance(one, ast.Constant) and type(one.value) is str]
        if name in _OPTION_MAKERS and texts:
            flag = next((text for text in texts if text.startswith("--")), texts[0])
            for found in self._value("option", (flag,), given["default"]) if "default" in given else ():
                lines = found.span[1], self._span(call)[1], self._span(call.args[0])[1]
                yield found._replace(flags=tuple(texts), comment_after=lines)
        elif name and name not in {"dict", *_FIELD_MAKERS}:
            if name.startswith("Dropout") and call.args:  # the one setting that is seldom given by name
                given = {"p": call.args[0]} | given
            for key, value in given.items():
                yield from self._value("argument", (name, key), value)
            for value in filter(_entries, call.args):
                yield from self._value("argument", (name,), value)

    def _value(self, kind: Kind, keys: Keys, node: ast.expr) -> Iterator[Found]:
        if isinstance(node, ast.Call) and last_name(node.func) in _FIELD_MAKERS:
            node = next((one.value for one in node.keywords if one.arg == "default"), (*node.args, node)[0])
        try:
            value = calculate(node)
        except ValueError:
            for key, entry in _entries(node):
                yield from self._value(kind, (*keys, key), entry)
            items = node.elts if isinstance(node, ast.List | ast.Tuple) else []
            for place, item in enumerate(items):
                for found in self._value(kind, (*keys, place), item) if _entries(item) else ():
                    yield found._replace(lengths=(len(items), *found.lengths))
        else:
            yield Found(
                kind, keys, value, self._span(node), tuple(map(self._span, getattr(node, "elts", ())))
            )

    def _span(self, node: ast.expr | ast.stmt) -> Span:
        return (
            self._offset(node.lineno, node.col_offset),
            self._offset(node.end_lineno or 0, node.end_col_offset or 0),
        )

    def _offset(self, line: int, utf8_bytes: int) -> int:
        start = self.starts[line]
        return start + len(
            self.text[start : start + utf8_bytes].encode()[:utf8_bytes].decode(errors="ignore")
        )


def _target_keys(target: ast.expr, scope: tuple[str, ...]) -> Keys:
    match target:
        case ast.Name(id=name):
            return *scope[-1:], name
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return *scope[-2:-1], name
        case (
            ast.Attribute(value=owner, attr=name)
            | ast.Subscript(value=owner, slice=ast.Constant(value=str(name)))
        ):
            return (last_name(owner), name) if last_name(owner) else ()
    return ()


def _entries(node: ast.expr) -> list[tuple[str, ast.expr]]:
    """Of a dict, written either way."""
    match node:
        case ast.Dict(keys=keys, values=values):
            named = ((getattr(key, "value", None), value) for key, value in zip(keys, values, strict=True))
            return [(key, value) for key, value in named if isinstance(key, str)]
        case ast.Call(func=ast.Name(id="dict"), keywords=keywords):
            return [(keyword.arg, keyword.value) for keyword in keywords if keyword.arg]
    return []


def _bindings(scope: ast.Module | Definition) -> Counter[str]:
    """How often each name is bound in it."""
    names: Counter[str] = Counter()
    stack: list[ast.AST] = [*scope.body]
    while stack:
        match node := stack.pop():
            case ast.Name(id=name, ctx=ast.Store()):
                names[name] += 1
            case ast.FunctionDef(body=body) | ast.AsyncFunctionDef(body=body):
                shared = (line for line in body if isinstance(line, ast.Global | ast.Nonlocal))
                names.update(name for line in shared for name in line.names)
            case ast.ClassDef() | ast.Call() | ast.comprehension():
                pass
            case _:
                stack += ast.iter_child_nodes(node)
    return names
