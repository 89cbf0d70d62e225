"""A file's constants, which are the literals that have a name: reading them, and rewriting them in place."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePath
from typing import Any

from .config_literals import format_of, read_config
from .literals import Found, Keys, Kind, Span
from .python_literals import read_python
from .source import is_python

_COMMENT = re.compile(r"""(?:"(?:\\.|[^"\\\r\n])*+"|'[^'\r\n]*+'|[^#\r\n])*+#([^\r\n]*)""")
_TRAILING_COMMENT = re.compile(r"[ \t]+#.*")
_ALIGNED = re.compile(r" {3,}(?=#)")


@dataclass(frozen=True)
class Constant:
    path: str
    name: str  # one to a file: LR, --lr, Adam.lr, model.layers[0].width, Dropout.p#2
    kind: Kind
    key: str  # the last word or words of its name: lr, width, p
    owner: str  # what comes before the key: Adam, model.layers[0]
    scope: str  # the functions and classes that it is in
    value: Any  # a number, text, truth value or None, or a tuple of those
    source: str  # the value as written
    span: Span  # of `source`
    items: tuple[Span, ...]  # of a tuple's or a list's items, in `source`
    comment: str  # what follows the # on its line
    comment_span: Span  # which constants on one line share
    # The counts behind the numbers in its name. Where they differ, the name may mean another value.
    among: tuple[int, ...]
    flags: tuple[str, ...]  # of an option


@lru_cache(128)
def read_constants(text: str, path: str = "") -> Mapping[str, Constant]:
    """In the file's order. With no path, it is Python. A file that does not parse has none."""
    if format_of(path):
        literals = [*read_config(path, text)]
    else:
        literals = read_python(text) if is_python(path, text) or not PurePath(path).suffix else []
    with_names = [(_name(one.keys), one) for one in sorted(literals, key=lambda one: one.span) if one.keys]
    counts, seen = Counter(name for name, _ in with_names), Counter[str]()
    constants = {}
    for name, found in with_names:
        seen[name] += 1
        numbered = f"{name}#{seen[name]}" if seen[name] > 1 else name
        constants[numbered] = _constant(path, text, numbered, found, counts[name])
    return constants


def _name(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


def _constant(path: str, text: str, name: str, found: Found, namesakes: int) -> Constant:
    start, end = found.span
    last = max((place for place, key in enumerate(found.keys) if isinstance(key, str)), default=0)
    places = () if format_of(path) == "JSON" else found.comment_after or (end,)
    comments = [match for place in places if (match := _COMMENT.match(text, place))]
    comment = min(comments, key=lambda match: "tune:" not in match[1], default=None)
    return Constant(
        path=path,
        name=name,
        kind=found.kind,
        key=str(found.keys[last]).lstrip("-").replace("-", "_"),
        owner=_name(found.keys[:last]),
        scope=found.scope,
        value=found.value,
        source=text[start:end],
        span=found.span,
        items=tuple((first - start, after - start) for first, after in found.items),
        comment=comment[1].strip() if comment else "",
        comment_span=comment.span(1) if comment else (end, end),
        among=(*found.lengths, namesakes),
        flags=found.flags,
    )


def named(name: str, constants: Sequence[Constant]) -> list[Constant]:
    """Those that a user may mean. The name may be its last parts, or begin with FILE:."""
    whole = [one for one in constants if name in (one.name, f"{one.path}:{one.name}")]
    return whole or [one for one in constants if name == one.key or one.name.endswith(f".{name}")]


def counterpart(constant: Constant, others: Mapping[str, Constant]) -> Constant | None:
    """The same constant in another version of its file."""
    other = others.get(constant.name)
    return other if other and other.among == constant.among else None


def rewrite(text: str, sources: Mapping[str, str], path: str = "") -> str:
    """The text with these constants' values replaced. Comments that were lined up stay lined up."""
    if not sources:
        return text
    pieces, done = [], 0
    for name, constant in read_constants(text, path).items():
        if name in sources:
            start, end = constant.span
            pieces += [text[done:start], sources[name]]
            done = end
            if gap := _ALIGNED.match(text, end):
                pieces.append(" " * max(2, len(gap[0]) + len(constant.source) - len(sources[name])))
                done = gap.end()
    return "".join([*pieces, text[done:]])


def with_items(constant: Constant, sources: Mapping[int, str]) -> str:
    """A tuple's source, with the items at these places replaced."""
    source = constant.source
    for place in sorted(sources, reverse=True):
        start, end = constant.items[place]
        source = source[:start] + sources[place] + source[end:]
    return source


def rewritten(old: str, new: str, path: str = "") -> list[tuple[Constant, Constant]]:
    """Each constant that both texts have and write differently, before and after."""
    before = read_constants(old, path)
    pairs = ((counterpart(now, before), now) for now in read_constants(new, path).values())
    return [(was, now) for was, now in pairs if was and was.source != now.source]


def changed_constants(old: str, new: str, path: str = "") -> dict[str, tuple[str, str]]:
    """Each constant that both texts have with different values, as written before and after."""
    pairs = rewritten(old, new, path)
    return {now.name: (was.source, now.source) for was, now in pairs if was.value != now.value}


def differs_only_in_constants(old: str, new: str, path: str = "") -> bool:
    """A constant's comment may change along with it."""
    restored = rewrite(new, {was.name: was.source for was, _ in rewritten(old, new, path)}, path)
    return _TRAILING_COMMENT.sub("", old) == _TRAILING_COMMENT.sub("", restored)


def describe(changes: Mapping[str, tuple[str, str]]) -> str:
    return ", ".join(f"{name} {old} → {new}" for name, (old, new) in changes.items())


def words(name: str) -> set[str]:
    """The lower-case words of a name in any style: MAX_LR, maxLr, beta2."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
