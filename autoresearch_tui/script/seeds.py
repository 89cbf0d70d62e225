"""A script's seeds: whether an edit tampers with them, and changing them for a repeat."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from .constants import read_constants, words
from .source import last_name, python_tree

_SETTERS = {"seed", "manual_seed", "manual_seed_all", "seed_everything", "set_seed", "set_random_seed"}
_STATE_SETTERS = {"set_rng_state", "set_rng_state_all", "set_state", "setstate"}
_GENERATORS = {"default_rng", "RandomState", "Random", "PRNGKey", "SeedSequence"}
_SHARED_PLACE = re.compile(r"os\.environ|(?!self\.).*\.seed$")
# Outside Python. An edit may change no number that has `seed` in its name; a repeat shifts only clear seeds.
_ANY_SEED_IN_TEXT = re.compile(r"""\b(?=\w*seed)(\w++)["']?[ \t]*(?:[:=(]|<-)?[ \t]*(\d+)""", re.IGNORECASE)
_SEED_IN_TEXT = re.compile(
    r"""\b([\w-]{0,40}seed|random_state|srand)["']?[ \t]*(?:[:=(]|<-)?[ \t]*(\d+)\b""", re.I
)
_OF_THE_DATA = {"split", "fold", "kfold", "data", "dataset", "val", "valid", "test", "eval"}
_HELD_OUT = {"val", "valid", "validation", "test"}
_SWITCH = {"use", "has", "no"}
_CHOOSES_DATA = re.compile(r"split|fold|^make_(classif|regress|blobs|moons|circles)", re.I)
_ENTROPY = re.compile(r"time|urandom|getpid|secrets|None")


class Seed(NamedTuple):
    place: str  # the function, variable or argument that is given it
    value: str
    shared: bool = False  # it seeds a generator that the whole run draws from


def changed_seed(path: str, old: str, new: str) -> str | None:
    """The place where the seed was changed, if any. A new private generator, say for a hash, is no change."""
    before, after = _seeds(path, old), _seeds(path, new)
    gone, added = before - after, after - before
    replaced = {seed.place for seed in gone} & {seed.place for seed in added}
    return next((seed.place for seed in (*added, *gone) if seed.shared or seed.place in replaced), None)


def is_seed(name: str) -> bool:
    return bool(words(name) & {"seed", "seeds"}) or words(name) == {"random", "state"}


def reseeded(path: str, script: str, shift: int) -> str:
    """With `shift` added to each seed that is written as a number, but for those that choose the data."""
    tree = python_tree(path, script)
    if not tree:
        return _SEED_IN_TEXT.sub(lambda found: _shifted(found, shift), script)
    data = script.encode()
    starts = [0, 0, *accumulate(map(len, data.splitlines(keepends=True)))]
    seeds, constants = set(_written_seeds(tree)), _constants(tree)
    edits: dict[ast.expr, object] = {}
    for seed in seeds:
        value = int(str(seed.value)) + shift
        edits[seed] = str(value) if _digits(seed.value) else value
    for name in _names_that_choose_data(tree):  # a seed that both share keeps its value for the data
        if isinstance(shared := constants.get(name.id), ast.Constant) and shared in seeds:
            edits[name] = shared.value
    for node in sorted(edits, key=lambda node: (-node.lineno, -node.col_offset)):
        start, end = starts[node.lineno] + node.col_offset, starts[node.lineno] + (node.end_col_offset or 0)
        data = data[:start] + repr(edits[node]).encode() + data[end:]
    return data.decode()


def _shifted(found: re.Match[str], shift: int) -> str:
    whole, name, number = found.group(0, 1, 2)
    return whole if words(name) & _OF_THE_DATA else whole.removesuffix(number) + str(int(number) + shift)


def sets_a_seed(path: str, script: str) -> bool:
    """To something that is the same in every run."""
    tree = python_tree(path, script)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)] if tree else []
    given = (argument for call in calls for argument in _seed_arguments(call))
    return any(not _ENTROPY.search(ast.unparse(argument)) for argument in given)


def _seed_arguments(call: ast.Call) -> list[ast.expr]:
    if last_name(call.func) in _SETTERS | _GENERATORS:
        return [*call.args, *(keyword.value for keyword in call.keywords)][:1]
    if call.args and _names_a_seed(_label(call.args[0])):  # an option's default, or a variable's
        return [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "default")]
    return []


def _constants(tree: ast.Module) -> dict[str, ast.expr]:
    return dict(pair for statement in tree.body for pair in _named_values(statement))


def _chooses_data(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return bool(_CHOOSES_DATA.search(last_name(node.func)))
    return any(words(place) & _HELD_OUT and isinstance(it, ast.Call) for place, it in _named_values(node))


def _names_that_choose_data(tree: ast.Module) -> list[ast.Name]:
    """Those given as the seed or the generator of a split."""
    inside = {node for split in filter(_chooses_data, ast.walk(tree)) for node in ast.walk(split)}
    keywords = (node for node in inside if isinstance(node, ast.keyword))
    given = [it.value for it in keywords if it.arg and (it.arg == "generator" or is_seed(it.arg))]
    given += [each for node in inside if isinstance(node, ast.Call) for each in _seed_arguments(node)]
    return [node for node in given if isinstance(node, ast.Name)]


def _written_seeds(tree: ast.Module) -> Iterator[ast.Constant]:
    constants, of_the_data = _constants(tree), {name.id for name in _names_that_choose_data(tree)}
    stack: list[ast.AST] = [tree]
    while stack:
        node = stack.pop()
        made = {place for place, value in _named_values(node) if isinstance(value, ast.Call)}
        if _chooses_data(node) or any(place in of_the_data and not is_seed(place) for place in made):
            continue
        values = [value for place, value in _named_values(node) if _names_a_seed(place)]
        for value in [*values, *(_seed_arguments(node) if isinstance(node, ast.Call) else ())]:
            if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add):  # such as 1337 + rank
                value = value.left
            if isinstance(value, ast.Name) and not words(value.id) & _OF_THE_DATA:
                value = constants.get(value.id, value)
            if isinstance(value, ast.Constant) and (type(value.value) is int or _digits(value.value)):
                yield value
        stack += ast.iter_child_nodes(node)


def _names_a_seed(name: str) -> bool:
    """Not a count of seeds, a seed's length or a switch."""
    ends_in_seed = re.search(r"(seed|random_state)\]?$", name, re.I)
    return bool(ends_in_seed) and not words(name) & (_OF_THE_DATA | _SWITCH)


def _seeds(path: str, script: str) -> Counter[Seed]:
    tree = python_tree(path, script)
    if not tree:
        return Counter(Seed(*found) for found in _ANY_SEED_IN_TEXT.findall(script))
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
        names = _dotted(call.func)
        name = self.imported.get(names[-1], names[-1]) if len(names) == 1 else names[-1]
        on_module = names[0] in self.imported or (len(names) == 1 and name != "seed")
        if name in _SETTERS | _STATE_SETTERS and on_module and call not in self.forked:
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            yield Seed(".".join(names), f"{[*map(ast.dump, arguments)]} {self._written(call)}", shared=True)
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
        return f"{'.'.join(_dotted(node.value))}[{_label(node.slice)}]"
    return ".".join(_dotted(node))


def _label(node: ast.expr | None) -> str:
    """The text of a key or an option's name, such as "--seed"; sentences are neither."""
    text = node.value if isinstance(node, ast.Constant) else None
    return text if isinstance(text, str) and re.fullmatch(r"[\w-]+", text) else ""


def _dotted(node: ast.expr) -> list[str]:
    """`a.b.c` as its names. The first is empty where the chain starts from something else, such as a call."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return [node.id if isinstance(node, ast.Name) else "", *reversed(names)]


def _forks_generator(block: ast.With) -> bool:
    calls = [item.context_expr for item in block.items if isinstance(item.context_expr, ast.Call)]
    return any(last_name(call.func) == "fork_rng" for call in calls)
