"""The values of YAML, TOML and JSON files: where each stands, and how to write another in its place."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from .literals import Found, Keys, Span, literal

if TYPE_CHECKING:
    import yaml

LONGEST = 200_000  # characters; a longer file holds data

_FORMATS = {".yaml": "YAML", ".yml": "YAML", ".toml": "TOML", ".json": "JSON"}
_SCALARS = (bool, int, float, str, type(None))
_QUOTED = r'"(?:\\.|[^"\\])*+"'
_TOKENS = {
    "JSON": re.compile(rf"{_QUOTED}|[\w.+-]+|\S"),
    "TOML": re.compile(
        r'''#[^\n]*|"""(?:\\.|[^\\])*?"{3,5}|\''''
        rf"''.*?'{{3,5}}|{_QUOTED}|'[^']*'|(?:\d{{4}}-\d\d-\d\d (?=\d))?[\w.:+-]+|\S",
        re.DOTALL,
    ),
}
_LOADERS: dict[str, Callable[[str], Any]] = {"JSON": json.loads, "TOML": tomllib.loads}
_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*(?:\s+#.*)*\s+)*")
_YAML_TYPES = {f"tag:yaml.org,2002:{name}" for name in ("bool", "int", "float", "str", "null")}
# PyYAML takes 1e-3 for text. Hydra and YAML 1.2 take it for the number that its writer meant.
_EXPONENT = re.compile(r"([-+]?[\d.]*\d\.?)[eE]([-+]?\d+)")


def format_of(path: str) -> str | None:
    return _FORMATS.get(PurePath(path).suffix.lower())


def read_config(path: str, text: str) -> tuple[Found, ...]:
    found = _found_or_error(format_of(path) or "", text) if len(text) <= LONGEST else ()
    return () if isinstance(found, str) else found


def config_error(path: str, text: str) -> str | None:
    """Why the parser of its format would refuse the file; None too for a file of another kind."""
    found = _found_or_error(name, text) if (name := format_of(path)) else ()
    return found if isinstance(found, str) else None


def config_value(source: str) -> Any:
    """A value as a user types it: as in Python or YAML, so that a word needs no quotes."""
    with suppress(ValueError):
        return literal(source)
    match _found_or_error("YAML", f"value: {source}"):
        case (Found(keys=("value",), value=value),):
            return value
    raise ValueError(f"{source.strip()!r} is not a value")


def config_source(path: str, value: Any, number: str = "") -> str:
    """What reads back as this value, with its type. `number` is the Python spelling to stay close to."""
    name = format_of(path)
    if isinstance(value, tuple):
        return f"[{', '.join(config_source(path, item) for item in value)}]"
    if value is None and name == "TOML":
        raise ValueError("TOML has no null")
    source = number or json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    if name != "YAML":
        return source
    if isinstance(value, str):
        return value if re.fullmatch(r"\w+", value) and config_value(value) == value else source
    if parts := _EXPONENT.fullmatch(source):
        return f"{parts[1]}{'' if '.' in parts[1] else '.0'}e{int(parts[2]):+}"
    return source


@lru_cache(8)
def _found_or_error(name: str, text: str) -> tuple[Found, ...] | str:
    try:
        return tuple(_read_yaml(text) if name == "YAML" else _read_marked(name, text))
    except ValueError as error:
        return str(error)
    except RecursionError:
        return "it is nested too deeply"


def _read_marked(name: str, text: str) -> Iterator[Found]:
    """These parsers give no places. So each scalar is replaced by its index, and the text is parsed again."""
    text = re.sub("^\ufeff", " ", text)
    values = _LOADERS[name](text)
    scalars, lists = _spans(name, text)
    marked, done = "", 0
    for index, (start, end) in enumerate(scalars):
        marked += f"{text[done:start]}{index}"
        done = end
    marked += text[done:]

    def walk(value: Any, index: Any, keys: Keys, lengths: tuple[int, ...]) -> Iterator[Found]:
        if isinstance(value, dict):
            for key in value:
                yield from walk(value[key], index[key], (*keys, key), lengths)
        elif isinstance(value, _SCALARS):
            yield Found("config", keys, value, scalars[index], lengths=lengths)
        elif isinstance(value, list) and value and all(isinstance(item, _SCALARS) for item in value):
            items = tuple(scalars[each] for each in index)
            yield Found("config", keys, tuple(value), lists[index[0], index[-1]], items, lengths=lengths)
        elif isinstance(value, list):
            for place, item in enumerate(value):
                yield from walk(item, index[place], (*keys, place), (*lengths, len(value)))

    return walk(values, _LOADERS[name](marked), (), ())


def _spans(name: str, text: str) -> tuple[list[Span], dict[tuple[int, int], Span]]:
    """In valid JSON or TOML: of each scalar, and of each list by the indexes of its first and last scalar."""
    scalars: list[Span] = []
    lists: dict[tuple[int, int], Span] = {}
    opened: list[tuple[re.Match[str], int]] = []
    value_is_next = name == "JSON"
    for token in _TOKENS[name].finditer(text):
        match token[0]:
            case "=" | ":":
                value_is_next = True
            case "[" | "{" if value_is_next:
                opened.append((token, len(scalars)))
                value_is_next = token[0] == "["
            case "]" | "}" if opened:
                bracket, first = opened.pop()
                lists.setdefault((first, len(scalars) - 1), (bracket.start(), token.end()))
                value_is_next = False
            case ",":
                value_is_next = opened[-1][0][0] == "["
            case word if value_is_next and not word.startswith("#"):
                scalars.append(token.span())
                value_is_next = False
    return scalars, lists


def _read_yaml(text: str) -> Iterator[Found]:
    import yaml

    seen: set[yaml.Node] = set()  # an alias is its anchor's node again

    def span(node: yaml.Node) -> Span:
        start, end = node.start_mark.index, node.end_mark.index
        before = _ANCHOR_AND_TAG.match(text, start, end)
        return before.end() if before else start, end

    def is_scalar(node: yaml.Node) -> bool:
        is_inline = isinstance(node, yaml.ScalarNode) and node.style not in ("|", ">")
        return is_inline and node.tag in _YAML_TYPES and node not in seen and bool(node.value or node.style)  # type: ignore[attr-defined]

    def walk(node: yaml.Node, keys: Keys, lengths: tuple[int, ...], key_end: int) -> Iterator[Found]:
        if node in seen:
            return
        items = node.value if isinstance(node, yaml.SequenceNode) else []
        is_tuple = getattr(node, "flow_style", False) and items and all(map(is_scalar, items))
        if is_scalar(node) or (is_tuple and len({*items}) == len(items)):
            value = tuple(map(_yaml_value, items)) if items else _yaml_value(node)
            lines = node.end_mark.index, key_end
            yield Found("config", keys, value, span(node), tuple(map(span, items)), lines, lengths)
            seen.update([node, *items])
            return
        seen.add(node)
        for place, item in enumerate(items):
            yield from walk(item, (*keys, place), (*lengths, len(items)), key_end)
        for key, entry in node.value if isinstance(node, yaml.MappingNode) else ():
            seen.add(key)
            if isinstance(key, yaml.ScalarNode):
                yield from walk(entry, (*keys, key.value), lengths, key.end_mark.index)

    try:
        for document in [*yaml.compose_all(text, yaml.SafeLoader)]:
            yield from walk(document, (), (), 0)
    except yaml.MarkedYAMLError as error:
        line = f" (line {error.problem_mark.line + 1})" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{line}") from None
    except (yaml.YAMLError, LookupError) as error:
        raise ValueError(str(error)) from None


def _yaml_value(node: "yaml.Node") -> Any:
    from yaml.constructor import SafeConstructor

    if getattr(node, "style", None) is None and _EXPONENT.fullmatch(node.value):
        with suppress(ValueError):
            return float(node.value)
    return SafeConstructor().construct_object(node)
