"""Finds the plain ways in which one Python file changes code that is not its own, such as the scorer."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from .locks import locked_spans
from .source import Definition, parse

# Nothing in these is a setting, so no assignment to them is innocent.
_INTERPRETER = ("builtins", "__main__", "time", "timeit", "sys.modules")
_MUTATORS = ("update", "setdefault", "pop", "clear", "__setitem__", "__setattr__")


def module_names(paths: Iterable[str]) -> set[str]:
    """Every dotted name that one of these files may be imported by."""
    modules = (path.removesuffix(".py").removesuffix("/__init__") for path in paths if path.endswith(".py"))
    return {
        ".".join(module.split("/")[start:]) for module in modules for start in range(module.count("/") + 1)
    }


def new_patch(old: str, new: str, editable: set[str], fixed: set[str]) -> str | None:
    """A name that the new text patches more often than the old. The sets are the repository's modules."""
    before, after = (Counter(_patches(text, editable, fixed)) for text in (old, new))
    # Where the file already sets `config.options.rate`, it may set `config.options.depth` too.
    settable = {name.rpartition(".")[0] for name, is_setting in before if is_setting}
    added = (
        name
        for name, is_setting in after - before
        if not is_setting or name.rpartition(".")[0] not in settable
    )
    return next(added, None)


def _patches(text: str, editable: set[str], fixed: set[str]) -> Iterator[tuple[str, bool]]:
    """Each name that is written, and whether it may be a mere setting."""
    if not (tree := parse(text)):
        return
    nodes = list(ast.walk(tree))
    variables = {node.arg for node in nodes if isinstance(node, ast.arg)}
    variables |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    imported = {name: source for node in nodes for name, source in _imports(node) if name not in variables}
    imported["__builtins__"] = "builtins"
    functions = {node.name for node in nodes if isinstance(node, Definition)}
    for target, value in (pair for node in nodes for pair in _writes(node)):
        if not (parts := _dotted(target, imported)):
            continue
        owners = [".".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)]
        own = next((owner for owner in owners if owner in editable or owner in fixed), None)
        # A library's flags may be set, as in `torch.backends.cudnn.benchmark = True`; its functions stay.
        is_code = isinstance(value, ast.Lambda) or (isinstance(value, ast.Name) and value.id in functions)
        replaces_code = is_code and not isinstance(target, ast.Subscript)
        of_interpreter = any(owner in _INTERPRETER for owner in owners)
        is_patch = (own not in editable) if own else (replaces_code or of_interpreter)
        if is_patch:
            yield ".".join(filter(None, parts)), bool(own) and not is_code


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that it binds, and what that stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield alias.asname or alias.name, ".".join(filter(None, (node.module, alias.name)))


def _writes(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    """Each attribute or item that it writes, and the value where that is plain to see."""
    match node:
        case ast.Assign(targets, value):
            yield from ((target, value) for target in targets if not isinstance(target, ast.Name))
        case ast.AugAssign(target) | ast.AnnAssign(target) if not isinstance(target, ast.Name):
            yield target, node.value
        case ast.Tuple(items, ast.Store()) | ast.List(items, ast.Store()) | ast.Delete(items):
            yield from ((item, None) for item in items if not isinstance(item, ast.Name))
        case ast.Call(ast.Name("setattr" | "delattr"), [owner, name, *values]):
            attribute = str(name.value) if isinstance(name, ast.Constant) else ""
            yield ast.Attribute(owner, attribute), next(iter(values), None)
        case ast.Call(ast.Attribute(owner, method)) if method in _MUTATORS and _is_namespace(owner):
            yield ast.Attribute(owner, ""), None


def _is_namespace(node: ast.expr) -> bool:
    return ast.unparse(node).endswith(("sys.modules", ".__dict__", ".__globals__"))


def _dotted(node: ast.expr, imported: Mapping[str, str]) -> list[str]:
    """The parts of its name, with "" for an item; empty unless it begins with something imported."""
    match node:
        case ast.Name(name) if name in imported:
            return imported[name].split(".")
        case ast.Call(
            ast.Name("__import__") | ast.Attribute(attr="import_module"), [ast.Constant(str(name)), *_]
        ):
            return name.split(".")
        case ast.Call(ast.Name("vars"), [owner]):
            return _dotted(owner, imported)
        case ast.Attribute(owner) | ast.Subscript(owner) if parts := _dotted(owner, imported):
            return [*parts, getattr(node, "attr", "")]
    return []


def new_redefinition(old: str, new: str) -> str | None:
    """A name that a locked region defines, and that the new text binds outside it more often than the old."""
    return next(iter(_redefinitions(new) - _redefinitions(old)), None)


def _redefinitions(text: str) -> Counter[str]:
    if not (spans := locked_spans(text)) or not (tree := parse(text)):
        return Counter()
    lines = [range(text.count("\n", 0, start) + 1, text.count("\n", 0, end - 1) + 2) for start, end in spans]
    locked, outside = set[tuple[str, str]](), list[tuple[str, str]]()
    for line, name, source in _bindings(tree, at_top=True):
        if any(line in each for each in lines):
            locked.add((name, source))
        else:
            outside.append((name, source))
    names = {name for name, _ in locked}
    return Counter(
        name for name, source in outside if name in names and not (source and (name, source) in locked)
    )


def _bindings(node: ast.AST, *, at_top: bool) -> Iterator[tuple[int, str, str]]:
    """The line and name of each binding in the module's scope, and for an import what it stands for."""
    match node:
        case ast.Global(names):
            yield from ((node.lineno, name, "") for name in names)
        case ast.Subscript(ast.Call(ast.Name("globals")), ast.Constant(str(name)), ast.Store()):
            yield node.lineno, name, ""
        case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name(name), "__code__", ast.Store()) if at_top:
            yield node.lineno, name, ""
        case ast.Import() | ast.ImportFrom() if at_top:
            yield from ((node.lineno, name, source) for name, source in _imports(node))
    if at_top and isinstance(node, Definition):
        yield node.lineno, node.name, ""
    at_top = at_top and not isinstance(node, Definition | ast.Lambda | ast.comprehension)
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.For) and child is node.target):  # `i` is used again and again
            yield from _bindings(child, at_top=at_top)
