"""Three-way merges of a file. Constants merge by name, since git alone conflicts on neighbouring lines."""

import ast
import re
from difflib import SequenceMatcher
from itertools import pairwise, starmap
from typing import NamedTuple

from .config_literals import config_error, format_of
from .constants import counterpart, read_constants, rewrite
from .source import parse

MOST = 2 / 3  # of the lines that an edit added; later edits reword some
_DEFINED_ONCE = ("module", "option", "config")  # kinds of constant
_SETTING_LINE = re.compile(r"\w+\s*(:[^=]+)?=[^=]|#|\s*$")
_CONFIG_LINE = re.compile(r"""\s*(["']?[\w.-]+["']?\s*[:=][ \t]*[^\s#&|>{\[]|#|$)""")  # opens no block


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


def merge(base: str, ours: str, theirs: str, path: str = "") -> str | None:
    """The base with both sides' edits; None where they conflict or the result no longer parses."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    settled, disputed = _merge_constants(base, ours, theirs, path)
    if disputed:
        return None
    merged = _merge_lines(path, *(rewrite(script, settled, path) for script in (base, ours, theirs)))
    if merged and not (ours.endswith("\n") or theirs.endswith("\n")):
        merged = merged.removesuffix("\n")
    return merged if merged is not None and is_whole(merged, ours, theirs, path) else None


def has_change(script: str, before: str, after: str, path: str = "") -> bool:
    """Whether the script has most of what an edit added, or all of an edit that only deletes."""
    if added := _code_lines(after) - _code_lines(before):
        return len(added & _code_lines(script)) >= MOST * len(added)
    return before != after and merge(before, script, after, path) == script


def _code_lines(script: str) -> set[str]:
    lines = (line.partition("  #")[0].strip() for line in script.splitlines())
    return {line for line in lines if line and not line.startswith("#")}


def giving_way(base: str, ours: str, theirs: str, path: str = "") -> str:
    """Ours, with the base's value again in each constant that theirs has changed or removed."""
    mine, others = read_constants(ours, path), read_constants(theirs, path)
    restored = {
        name: old.source
        for name, old in read_constants(base, path).items()
        if counterpart(old, mine) and (name not in others or others[name].value != old.value)
    }
    return rewrite(ours, restored, path)


def merge_partly(base: str, ours: str, theirs: str, path: str = "") -> tuple[str, list[Conflict]]:
    """Ours with those of their edits that fit, and those that do not, for an author who checks the result.

    Edits that only touch are both made, ours first.
    """
    settled, disputed = _merge_constants(base, ours, theirs, path)
    mine, others = read_constants(ours, path), read_constants(theirs, path)
    conflicts = [
        Conflict(f"{name} = {mine[name].source}\n", f"{name} = {others[name].source}\n") for name in disputed
    ]
    settled |= {name: mine[name].source for name in disputed}
    lines, *sides = (_lines(rewrite(script, settled, path)) for script in (base, ours, theirs))
    made, wanted = (_changes(lines, side, path) for side in sides)
    fitting = []
    for change in (change for change in wanted if change not in made):
        if rivals := [other for other in made if _overlap(other, change)]:
            span = min(change.start, rivals[0].start), max(change.end, rivals[-1].end)
            conflicts.append(Conflict(_edited(lines, rivals, *span), _edited(lines, [change], *span)))
        else:
            fitting.append(change)
    changes = sorted([*made, *fitting], key=lambda change: (change.start, change.end))
    return _edited(lines, changes, 0, len(lines)), conflicts


def _merge_constants(base: str, ours: str, theirs: str, path: str) -> tuple[dict[str, str], list[str]]:
    """Of the constants that the sides write differently: the merged values, and those that have none."""
    original, others, settled, disputed = read_constants(base, path), read_constants(theirs, path), {}, []
    for name, one in read_constants(ours, path).items():
        other, old = counterpart(one, others), counterpart(one, original)
        if other is None or one.source == other.source:
            continue
        if not old and (name in original or one.kind not in _DEFINED_ONCE):
            continue  # two new calls of one function, say, which the lines will settle
        if one.value == other.value or (old and other.value == old.value):
            settled[name] = one.source
        elif old and one.value == old.value:
            settled[name] = other.source
        else:
            disputed.append(name)
    return settled, disputed


def _merge_lines(path: str, base: str, ours: str, theirs: str) -> str | None:
    lines = _lines(base)
    changes = sorted({*_changes(lines, _lines(ours), path), *_changes(lines, _lines(theirs), path)})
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


def _changes(old: list[str], new: list[str], path: str) -> list[_Change]:
    is_setting = (_CONFIG_LINE if format_of(path) else _SETTING_LINE).match
    return [
        _Change(start, end, tuple(new[i:j]), all(map(is_setting, old[start:end] + new[i:j])))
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
    return set(re.findall(r"""^[ \t"']*([\w.-]+)""", "".join(change.lines), re.MULTILINE))


def is_whole(merged: str, ours: str, theirs: str, path: str = "") -> bool:
    """False where it no longer parses, sets a constant twice, or uses a name that one side removed."""
    others, result = read_constants(theirs, path), read_constants(merged, path)
    for one in read_constants(ours, path).values():
        if one.kind in _DEFINED_ONCE and counterpart(one, others) and not counterpart(one, result):
            return False  # both added it, in different places
    if format_of(path):
        return not config_error(path, merged) or any(config_error(path, side) for side in (ours, theirs))
    sides = [tree for script in (ours, theirs) if (tree := parse(script))]
    if len(sides) < 2:
        return True
    tree = parse(merged)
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
