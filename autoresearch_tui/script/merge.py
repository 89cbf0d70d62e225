"""Three-way merges of a script. Constants merge by name, since git alone conflicts on neighbouring lines."""

import ast
import re
from difflib import SequenceMatcher
from itertools import pairwise, starmap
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


class Conflict(NamedTuple):
    """One place in the script, as each side has it."""

    ours: str
    theirs: str


def merge(base: str, ours: str, theirs: str) -> str | None:
    """The base with both sides' edits; None where they conflict or the result is broken Python."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    settled, disputed = _merge_constants(base, ours, theirs)
    if disputed:
        return None
    merged = _merge_lines(*(rewrite(script, settled) for script in (base, ours, theirs)))
    return merged if merged is not None and is_whole(merged, ours, theirs) else None


def has_change(script: str, before: str, after: str) -> bool:
    """Whether the script has most of what an edit added, or all of an edit that only deletes."""
    if added := _code_lines(after) - _code_lines(before):
        return len(added & _code_lines(script)) >= MOST * len(added)
    return before != after and merge(before, script, after) == script


def _code_lines(script: str) -> set[str]:
    lines = (line.partition("  #")[0].strip() for line in script.splitlines())
    return {line for line in lines if line and not line.startswith("#")}


def giving_way(base: str, ours: str, theirs: str) -> str:
    """Ours, with the base's value again in each constant that theirs has changed or removed."""
    others = {name: constant.value for name, constant in read_constants(theirs).items()}
    original = read_constants(base).items()
    return rewrite(
        ours, {name: old.source for name, old in original if name not in others or others[name] != old.value}
    )


def merge_partly(base: str, ours: str, theirs: str) -> tuple[str, list[Conflict]]:
    """Ours with those of their edits that fit, and those that do not, for an author who checks the result.

    Edits that only touch are both made, ours first.
    """
    settled, disputed = _merge_constants(base, ours, theirs)
    mine, others = read_constants(ours), read_constants(theirs)
    conflicts = [
        Conflict(f"{name} = {mine[name].source}\n", f"{name} = {others[name].source}\n") for name in disputed
    ]
    settled |= {name: mine[name].source for name in disputed}
    lines, *sides = (_lines(rewrite(script, settled)) for script in (base, ours, theirs))
    made, wanted = (_changes(lines, side) for side in sides)
    fitting = []
    for change in (change for change in wanted if change not in made):
        if rivals := [other for other in made if _overlap(other, change)]:
            span = min(change.start, rivals[0].start), max(change.end, rivals[-1].end)
            conflicts.append(Conflict(_edited(lines, rivals, *span), _edited(lines, [change], *span)))
        else:
            fitting.append(change)
    changes = sorted([*made, *fitting], key=lambda change: (change.start, change.end))
    return _edited(lines, changes, 0, len(lines)), conflicts


def _merge_constants(base: str, ours: str, theirs: str) -> tuple[dict[str, str], list[str]]:
    """Of the constants that the sides write differently: the merged values, and those that have none."""
    original, others, settled, disputed = read_constants(base), read_constants(theirs), {}, []
    for name, one in read_constants(ours).items():
        other, old = others.get(name), original.get(name)
        if other is None or one.source == other.source:
            continue
        if one.value == other.value or (old and other.value == old.value):
            settled[name] = one.source
        elif old and one.value == old.value:
            settled[name] = other.source
        else:
            disputed.append(name)
    return settled, disputed


def _merge_lines(base: str, ours: str, theirs: str) -> str | None:
    lines = _lines(base)
    changes = sorted({*_changes(lines, _lines(ours)), *_changes(lines, _lines(theirs))})
    return None if any(starmap(_conflict, pairwise(changes))) else _edited(lines, changes, 0, len(lines))


def _edited(lines: list[str], changes: list[_Change], start: int, end: int) -> str:
    """Lines `start` to `end`, with the changes made."""
    edited: list[str] = []
    for change in changes:
        edited += [*lines[start : change.start], *change.lines]
        start = change.end
    return "".join(edited + lines[start:end])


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


def _overlap(one: _Change, other: _Change) -> bool:
    """Whether they replace the same lines, or touch and may be two versions of one edit."""
    if one.start < other.end and other.start < one.end:
        return True
    if one.start != other.end and other.start != one.end:
        return False
    return bool(_assigned(one) & _assigned(other))


def _assigned(change: _Change) -> set[str]:
    """Each line of some substance, up to the value that it assigns."""
    lines = (line.strip() for line in change.lines)
    return {line.partition(" = ")[0] for line in lines if len(line) > 12 or " = " in line}


def _names(change: _Change) -> set[str]:
    return set(re.findall(r"^\w+", "".join(change.lines), re.MULTILINE))


def is_whole(merged: str, ours: str, theirs: str) -> bool:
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
