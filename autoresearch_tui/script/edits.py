"""Edits of several files at once: what they change, their diff, and their merges."""

import difflib
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from ..redact import line_with_new_key
from . import constants, merge

Files = dict[str, str]  # the text of each editable file, by its path in the workspace; never changed in place
Content = TypeVar("Content", str, bytes)


def script_of(files: Files) -> str:
    """The first file, which with the included trainer is the only one."""
    return next(iter(files.values()))


def with_script(files: Files, script: str) -> Files:
    return files | {next(iter(files)): script}


def with_changes(files: Files, changes: Mapping[str, str | None]) -> Files:
    """None deletes a file."""
    return {path: text for path, text in {**files, **changes}.items() if text is not None}


def changed_paths(old: Mapping[str, Content], new: Mapping[str, Content]) -> list[str]:
    return [path for path in {**old, **new} if old.get(path) != new.get(path)]


def diff(old: Files, new: Files) -> str:
    """Unified, for a reader. It names the files only where there are several."""
    lines = []
    for path in changed_paths(old, new):
        if len(old | new) > 1:
            before, after = (path if path in files else "/dev/null" for files in (old, new))
            lines += [f"--- {before}", f"+++ {after}"]
        lines += hunks(old.get(path, ""), new.get(path, ""))
    return "\n".join(lines)


def hunks(old: str, new: str) -> list[str]:
    return list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))[2:]


def count_lines(old: Files, new: Files) -> tuple[int, int]:
    """Those added, and those removed."""
    signs = [
        line[0] for path in changed_paths(old, new) for line in hunks(old.get(path, ""), new.get(path, ""))
    ]
    return signs.count("+"), signs.count("-")


def place_of_new_key(files: Files, *earlier: Files) -> str | None:
    """The first line that holds a key, and that no earlier version of its file has."""
    for path in changed_paths(earlier[0], files):
        if line := line_with_new_key(files.get(path, ""), *(each.get(path, "") for each in earlier)):
            return f"line {line} of {path}"
    return None


def changed_constants(old: Files, new: Files) -> dict[str, tuple[str, str]]:
    """A name that changed in more than one file has the file before it, from the second on."""
    found: dict[str, tuple[str, str]] = {}
    for path in changed_paths(old, new):
        for name, values in constants.changed_constants(old.get(path, ""), new.get(path, ""), path).items():
            found[f"{path}: {name}" if name in found else name] = values
    return found


class Merge(NamedTuple):
    """As merge.Merge, of all the files."""

    files: Files
    conflicts: list[merge.Conflict]
    is_valid: bool


def merge_files(
    base: Files, ours: Files, theirs: Files, *, give_way: bool = False, lenient: bool = False
) -> Merge:
    """Ours with those of their edits that fit. With `give_way`, theirs wins a constant that both set."""
    changes: dict[str, str | None] = {}
    conflicts, is_valid = [], True
    for path in changed_paths(base, theirs):
        old, mine, other = base.get(path), ours.get(path), theirs.get(path)
        if mine in (old, other):
            changes[path] = other
        elif old is None or mine is None or other is None:
            conflicts.append(merge.Conflict(path, mine, other))
        else:
            mine = merge.giving_way(old, mine, other, path) if give_way else mine
            result = merge.merge(old, mine, other, path, lenient=lenient)
            changes[path] = result.text
            conflicts += result.conflicts
            is_valid &= result.is_valid
    return Merge(with_changes(ours, changes), conflicts, is_valid)


def merged(base: Files, ours: Files, theirs: Files, *, give_way: bool = False) -> Files | None:
    """Ours with all of their edits; None on a conflict."""
    result = merge_files(base, ours, theirs, give_way=give_way)
    return result.files if result.is_valid and not result.conflicts else None


def has_change(files: Files, before: Files, after: Files) -> bool:
    paths = changed_paths(before, after)
    return bool(paths) and all(
        merge.has_change(files.get(path, ""), before.get(path, ""), after.get(path, ""), path)
        for path in paths
    )
