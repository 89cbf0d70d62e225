"""Three-way merges of a script. Constants merge by name, since git alone conflicts on neighbouring lines."""

import ast
import re
from difflib import SequenceMatcher
from typing import NamedTuple

from .constants import read_constants, rewrite
from .source import parse

MOST = 2 / 3  # of the lines that an edit added; later edits reword some
_SETTING_LINE = re.compile(r"\w+\s*(:[^=]+)?=[^=]|#|\s*$")


class _Change(NamedTuple):
    """Lines `start` to `end` of the base become `lines`."""

    start: int
    end: int
    lines: tuple[str, ...]
    settings_only: bool


def merge(base: str, ours: str, theirs: str) -> str | None:
    """The base with both sides' edits; None where they conflict or the result is broken Python."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    settled = _merge_constants(base, ours, theirs)
    if settled is None:
        return None
    merged = _merge_lines(*(rewrite(script, settled) for script in (base, ours, theirs)))
    return merged if merged is not None and _is_whole(merged, ours, theirs) else None


def has_change(script: str, before: str, after: str) -> bool:
    """Whether the script has most of what an edit added, or all of an edit that only deletes."""
    if added := _code_lines(after) - _code_lines(before):
        return len(added & _code_lines(script)) >= MOST * len(added)
    return before != after and merge(before, script, after) == script


def _code_lines(script: str) -> set[str]:
    lines = (line.partition("  #")[0].strip() for line in script.splitlines())
    return {line for line in lines if line and not line.startswith("#")}


def _merge_constants(base: str, ours: str, theirs: str) -> dict[str, str] | None:
    """The merged value of each constant that both sides have and write differently."""
    original, others, settled = read_constants(base), read_constants(theirs), {}
    for name, one in read_constants(ours).items():
        other, old = others.get(name), original.get(name)
        if other is None or one.source == other.source:
            continue
        if one.value == other.value or (old and other.value == old.value):
            settled[name] = one.source
        elif old and one.value == old.value:
            settled[name] = other.source
        else:
            return None
    return settled


def _merge_lines(base: str, ours: str, theirs: str) -> str | None:
    lines = _lines(base)
    merged: list[str] = []
    last = None
    for change in sorted({*_changes(lines, _lines(ours)), *_changes(lines, _lines(theirs))}):
        if last and _conflict(last, change):
            return None
        merged += [*lines[last.end if last else 0 : change.start], *change.lines]
        last = change
    return "".join(merged + lines[last.end if last else 0 :])


def _lines(script: str) -> list[str]:
    return [line + "\n" for line in script.removesuffix("\n").split("\n")]


def _changes(old: list[str], new: list[str]) -> list[_Change]:
    return [
        _Change(start, end, tuple(new[i:j]), all(map(_SETTING_LINE.match, old[start:end] + new[i:j])))
        for tag, start, end, i, j in SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    ]


def _conflict(first: _Change, second: _Change) -> bool:
    """Edits to code that touch may depend on each other. Edits to different settings do not."""
    if second.start != first.end:
        return second.start < first.end
    return not (first.settings_only and second.settings_only) or bool(_names(first) & _names(second))


def _names(change: _Change) -> set[str]:
    return set(re.findall(r"^\w+", "".join(change.lines), re.MULTILINE))


def _is_whole(merged: str, ours: str, theirs: str) -> bool:
    """False where it no longer parses, sets a constant twice, or uses a name that one side removed."""
    sides = [tree for script in (ours, theirs) if (tree := parse(script))]
    if len(sides) < 2:
        return True
    tree = parse(merged)
    if read_constants(ours).keys() & read_constants(theirs).keys() - read_constants(merged).keys():
        return False  # both added it, in different places
    return tree is not None and _unbound(tree) <= _unbound(sides[0]) | _unbound(sides[1])


def _unbound(tree: ast.Module) -> set[str]:
    used, bound = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                used.add(name)
            case ast.Name(id=name) | ast.arg(arg=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                bound.add(name)
            case ast.alias(name=name, asname=alias):
                bound.add(alias or name.partition(".")[0])
    return used - bound
