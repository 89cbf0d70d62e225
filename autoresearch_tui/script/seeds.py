"""Whether an edit tampers with the seed. A new private generator, say for a hash table, does not."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .constants import read_constants, words
from .source import is_python, parse

_SETTERS = {"seed", "manual_seed", "manual_seed_all", "seed_everything", "set_seed", "set_random_seed"}
_STATE_SETTERS = {"set_rng_state", "set_rng_state_all", "set_state", "setstate"}
_GENERATORS = {"default_rng", "RandomState", "Random", "PRNGKey", "SeedSequence"}
_SHARED_PLACE = re.compile(r"os\.environ|(?!self\.).*\.seed$")
_IN_TEXT = re.compile(r"""\b(?=\w*seed)(\w++)["']?[ \t]*(?:[:=(]|<-)?[ \t]*(\d+)""", re.IGNORECASE)


class Seed(NamedTuple):
    place: str  # the function, variable or argument that is given it
    value: str
    shared: bool = False  # it seeds a generator that the whole run draws from


def changed_seed(file: str, old: str, new: str) -> str | None:
    """The place where the seed was changed, if any."""
    before, after = _seeds(file, old), _seeds(file, new)
    gone, added = before - after, after - before
    replaced = {seed.place for seed in gone} & {seed.place for seed in added}
    return next((seed.place for seed in (*added, *gone) if seed.shared or seed.place in replaced), None)


def is_seed(name: str) -> bool:
    return bool(words(name) & {"seed", "seeds"}) or words(name) == {"random", "state"}


def _seeds(file: str, script: str) -> Counter[Seed]:
    tree = parse(script) if is_python(file, script) else None
    if not tree:
        return Counter(Seed(*found) for found in _IN_TEXT.findall(script))
    return Counter(_Finder(script, tree).seeds())


class _Finder:
    def __init__(self, script: str, tree: ast.Module) -> None:
        self.constants = read_constants(script)
        self.nodes = list(ast.walk(tree))
        aliases = [node for node in self.nodes if isinstance(node, ast.alias)]
        self.imported = {alias.asname or alias.name.partition(".")[0]: alias.name for alias in aliases}
        forks = [node for node in self.nodes if isinstance(node, ast.With) and _forks_generator(node)]
        self.forked = {node for fork in forks for node in ast.walk(fork)}

    def seeds(self) -> Iterator[Seed]:
        for node in self.nodes:
            if isinstance(node, ast.Call):
                yield from self._of_call(node)
            for place, value in _named_values(node):
                if is_seed(place) and (written := self._written(value)):
                    yield Seed(place, written, shared=bool(_SHARED_PLACE.match(place)))

    def _of_call(self, call: ast.Call) -> Iterator[Seed]:
        path = _path(call.func)
        name = self.imported.get(path[-1], path[-1]) if len(path) == 1 else path[-1]
        on_module = path[0] in self.imported or (len(path) == 1 and name != "seed")
        if name in _SETTERS | _STATE_SETTERS and on_module and call not in self.forked:
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            yield Seed(".".join(path), f"{[*map(ast.dump, arguments)]} {self._written(call)}", shared=True)
        elif name in _SETTERS | _GENERATORS or (call.args and is_seed(_label(call.args[0]))):
            arguments = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg != "help")]
            yield Seed(name, " ".join(map(self._written, arguments)))

    def _written(self, value: ast.AST) -> str:
        """The whole numbers in an expression, those that it takes from constants included."""
        numbers = [
            self.constants[node.id].value if isinstance(node, ast.Name) else node.value
            for node in ast.walk(value)
            if isinstance(node, ast.Constant) or (isinstance(node, ast.Name) and node.id in self.constants)
        ]
        return " ".join(
            str(number) for number in numbers if isinstance(number, int | tuple) or _digits(number)
        )


def _digits(value: object) -> bool:
    return isinstance(value, str) and value.isdigit()


def _named_values(node: ast.AST) -> list[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets=targets, value=value):
            return [(_target(target), value) for target in targets]
        case (
            ast.AnnAssign(target=target, value=ast.expr() as value)
            | ast.AugAssign(target=target, value=value)
        ):
            return [(_target(target), value)]
        case ast.keyword(arg=str(name), value=value):
            return [(name, value)]
        case ast.Dict(keys=keys, values=values):
            return [(_label(key), value) for key, value in zip(keys, values, strict=True)]
        case ast.arguments(args=arguments, defaults=defaults):
            return [(one.arg, value) for one, value in zip(arguments[::-1], defaults[::-1], strict=False)]
    return []


def _target(node: ast.expr) -> str:
    if isinstance(node, ast.Subscript):
        return f"{'.'.join(_path(node.value))}[{_label(node.slice)}]"
    return ".".join(_path(node))


def _label(node: ast.expr | None) -> str:
    """The text of a key or an option's name, such as "--seed"; sentences are neither."""
    text = node.value if isinstance(node, ast.Constant) else None
    return text if isinstance(text, str) and re.fullmatch(r"[\w-]+", text) else ""


def _path(node: ast.expr) -> list[str]:
    """`a.b.c` as its names. The first is empty where the chain starts from something else, such as a call."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return [node.id if isinstance(node, ast.Name) else "", *reversed(names)]


def _forks_generator(block: ast.With) -> bool:
    calls = [item.context_expr for item in block.items if isinstance(item.context_expr, ast.Call)]
    return any(_path(call.func)[-1] == "fork_rng" for call in calls)
