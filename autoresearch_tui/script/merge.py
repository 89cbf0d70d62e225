"""Three-way merges of a file. Constants merge by name, since git alone conflicts on neighbouring lines."""

import ast
import re
from difflib import SequenceMatcher
from typing import NamedTuple

from .config_literals import config_error, format_of
from .constants import counterpart, read_constants, rewrite
from .source import parse

PRESENT_SHARE = 2 / 3  # of the lines that an edit added, for a file to have it; later edits reword some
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
    """One place in a file, as each side has it. None is a file that is not there."""

    path: str
    ours: str | None
    theirs: str | None


class Merge(NamedTuple):
    text: str  # ours, with those of their edits that fit
    conflicts: list[Conflict]  # those that do not
    is_valid: bool  # it still parses, sets no constant twice, and uses no name that one side removed


def merge(base: str, ours: str, theirs: str, path: str = "", *, lenient: bool = False) -> Merge:
    """Edits to neighbouring lines of code conflict, unless `lenient`, for an author who checks the result."""
    if base in (ours, theirs) or ours == theirs:
        return Merge(theirs if ours == base else ours, [], True)
    settled, conflicts = _merge_constants(base, ours, theirs, path)
    lines, *sides = (_lines(rewrite(script, settled, path)) for script in (base, ours, theirs))
    made, wanted = (_changes(lines, side, path) for side in sides)
    fitting = []
    for change in (change for change in wanted if change not in made):
        if rivals := [other for other in made if _conflict(other, change, lenient)]:
            span = min(change.start, rivals[0].start), max(change.end, rivals[-1].end)
            conflicts.append(Conflict(path, _edited(lines, rivals, *span), _edited(lines, [change], *span)))
        else:
            fitting.append(change)
    changes = sorted([*made, *fitting], key=lambda change: (change.start, change.end))  # on a tie, ours first
    text = _edited(lines, changes, 0, len(lines))
    if not (ours.endswith("\n") or theirs.endswith("\n")):
        text = text.removesuffix("\n")
    return Merge(text, conflicts, _is_valid(text, ours, theirs, path))


def has_change(script: str, before: str, after: str, path: str = "") -> bool:
    """Whether the script has most of what an edit added, or all of an edit that only deletes."""
    if added := _code_lines(after) - _code_lines(before):
        return len(added & _code_lines(script)) >= PRESENT_SHARE * len(added)
    return before != after and merge(before, script, after, path) == Merge(script, [], True)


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


def _merge_constants(base: str, ours: str, theirs: str, path: str) -> tuple[dict[str, str], list[Conflict]]:
    """A value for each constant that the sides write differently. Where they conflict, it is ours."""
    original, others, settled, conflicts = read_constants(base, path), read_constants(theirs, path), {}, []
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
            settled[name] = one.source
            conflicts.append(Conflict(path, f"{name} = {one.source}\n", f"{name} = {other.source}\n"))
    return settled, conflicts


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


def _conflict(one: _Change, other: _Change, lenient: bool) -> bool:
    if one.start < other.end and other.start < one.end:
        return True
    if one.start != other.end and other.start != one.end:
        return False
    if lenient:  # only what may be two versions of one edit
        return bool(_assigned(one) & _assigned(other))
    # Neighbouring edits to code may depend on each other. Edits to different settings do not.
    return not (one.settings_only and other.settings_only) or bool(_names(one) & _names(other))


def _assigned(change: _Change) -> set[str]:
    """Each line of some substance, up to the value that it assigns."""
    lines = (line.strip() for line in change.lines)
    return {line.partition(" = ")[0] for line in lines if len(line) > 12 or " = " in line}


def _names(change: _Change) -> set[str]:
    return set(re.findall(r"""^[ \t"']*([\w.-]+)""", "".join(change.lines), re.MULTILINE))


def _is_valid(merged: str, ours: str, theirs: str, path: str) -> bool:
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
