"""The files that agents may edit, which --file names one by one, by folder or by glob."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from sys import intern

from ...errors import UserError
from ...redact import is_private_path
from ...script import source
from ...script.edits import Files
from ...script.locks import locked_spans
from ...text import listed
from ..commands import SCRIPT_LIMIT
from ..settings import PROGRAM, SETTINGS_FILE, Settings
from .git import Git, as_text, strict_text

MOST_FILES = 500
MOST_CHARACTERS = 5_000_000  # in all of them

_GLOB = re.compile(r"[*?[]")
# Whoever can edit these can change what a score means. A folder or a glob has one only if it is of that kind.
_KINDS_LEFT_OUT = tuple(
    map(
        re.compile,
        (
            r"(^|/)(tests?|__tests__|specs?)(/|$)|(^|/)(test_[^/]*|conftest\.py|[^/]*[._](test|spec)s?\.\w+)$",
            r"(^|/)(data|datasets?)(/|$)(?!.*\.py$)|\.(csv|tsv|jsonl|ndjson|arff|ipynb|log|lock)$",
            r"(^|/)\.[^/]",
            rf"(^|/)({re.escape(PROGRAM)}|{re.escape(SETTINGS_FILE)})$|^experiments/",
        ),
    )
)


def is_editable(settings: Settings, path: str) -> bool:
    return _pattern_index(settings, path) is not None


def _pattern_index(settings: Settings, path: str) -> int | None:
    """The index of the first pattern that matches the path."""
    if settings.is_held_out(path):
        return None
    return next((n for n, pattern in enumerate(settings.patterns) if _matches(pattern, path)), None)


def _matches(pattern: str, path: str) -> bool:
    if path == pattern:
        return True
    is_inside = path.startswith(f"{pattern}/") or _fits(Path(pattern).parts, path.split("/"))
    if not is_inside or is_private_path(path) or ".." in path.split("/") or path.startswith("/"):
        return False
    return all(kind.search(pattern) or not kind.search(path) for kind in _KINDS_LEFT_OUT)


def _fits(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """As in a shell, where `**` is any number of folders. A folder that fits has all that is in it."""
    if not pattern or not path:
        return not pattern
    if pattern[0] == "**":
        return any(_fits(pattern[1:], path[skipped:]) for skipped in range(len(path)))
    return fnmatchcase(path[0], pattern[0]) and _fits(pattern[1:], path[1:])


def roots(settings: Settings) -> list[str]:
    """The files and folders that hold them all."""
    plain = (takewhile(lambda part: not _GLOB.search(part), Path(one).parts) for one in settings.patterns)
    return ["/".join(parts) or "." for parts in plain]


def read(git: Git, settings: Settings, commit: str) -> Files | None:
    """The plain UTF-8 files among them, in the order of --file; None where git has none."""
    saved = read_saved(git, settings, commit)
    return {path: intern(as_text(data)) for path, data in saved.items()} or None  # commits share equal texts


def read_saved(git: Git, settings: Settings, commit: str) -> dict[str, bytes]:
    """The same files, with their own line ends and byte-order marks."""
    blobs = git.blobs(commit, roots(settings))
    places = {path: place for path in blobs if (place := _pattern_index(settings, path)) is not None}
    small = [path for path in sorted(places, key=places.__getitem__) if blobs[path].size <= 4 * SCRIPT_LIMIT]
    if len(small) > MOST_FILES or sum(blobs[path].size for path in small) > 4 * MOST_CHARACTERS:
        raise UserError(too_much(settings))
    saved = dict(zip(small, git.contents([blobs[path] for path in small]), strict=True))
    texts = {path: (as_text if path in settings.patterns else strict_text)(saved[path]) for path in small}
    return {
        path: saved[path] for path, text in texts.items() if text is not None and len(text) <= SCRIPT_LIMIT
    }


def in_folder(settings: Settings, folder: Path) -> list[Path]:
    """In the workspace, or a copy of it."""
    found = (path for root in roots(settings) for path in (folder / root, *(folder / root).rglob("*")))
    matching = (path for path in dict.fromkeys(found) if is_editable(settings, str(path.relative_to(folder))))
    return [path for path in matching if path.is_file()]


def too_much(settings: Settings) -> str:
    return (
        f"{names(settings)} is over the limit of {MOST_FILES} editable files and {MOST_CHARACTERS:,} "
        "characters. Name less with --file."
    )


def names(settings: Settings) -> str:
    return listed(["./" if pattern == "." else pattern for pattern in settings.patterns])


def is_one_file(settings: Settings, paths: Iterable[str]) -> bool:
    return [settings.file] == [*paths]


def fingerprint(settings: Settings, files: Files) -> str:
    """Equal for code that differs only in comments or layout. Only an own script may read its docstrings."""
    prints = {path: source.fingerprint(path, text, settings.own_script) for path, text in files.items()}
    if is_one_file(settings, files):
        return next(iter(prints.values()))
    return hashlib.sha256(ascii(sorted(prints.items())).encode()).hexdigest()[:20]


def is_same_code(settings: Settings, one: Files, other: Files) -> bool:
    return fingerprint(settings, one) == fingerprint(settings, other)


def size(files: Files) -> int:
    return sum(source.size(path, text) for path, text in files.items())


def check_on_disk(workspace: Path, settings: Settings) -> None:
    for pattern, root in zip(settings.patterns, roots(settings), strict=True):
        path = workspace / pattern
        if not (path.exists() or _GLOB.search(pattern)):
            raise UserError(f"There is no {pattern} in {workspace}. Name the script with --file.")
        if Path(pattern).is_absolute() or path.resolve() != workspace.resolve() / pattern:
            raise UserError(f"{pattern} is a link, or lies outside the workspace. Give --file the real file.")
        above = (up for up in (Path(root), *Path(root).parents) if up.parts)
        if inner := next((up for up in above if (workspace / up / ".git").exists()), None):
            raise UserError(
                f"{pattern} is in {inner}, a submodule or a repository of its own. Start inside it."
            )
        if not path.is_file():
            continue
        if is_private_path(pattern):
            raise UserError(
                f"{pattern} is named like a file of keys, which agents and runs do not get. Rename it."
            )
        if path.stat().st_size > SCRIPT_LIMIT:
            raise UserError(f"{pattern} is over the limit of {SCRIPT_LIMIT:,} bytes for an editable file.")
        if strict_text(path.read_bytes()) is None:
            raise UserError(f"{pattern} is not UTF-8 text. Save it as UTF-8.")


def check_commit(git: Git, settings: Settings, commit: str) -> None:
    """For the commit that a campaign starts from."""
    files = read(git, settings, commit) or {}
    for pattern in settings.patterns:
        if not any(_matches(pattern, path) for path in files):
            raise UserError(
                f"--file {pattern} has no text file that git tracks, tests and data apart. "
                "Name the files one by one, or `git add` them."
            )
    if sum(map(len, files.values())) > MOST_CHARACTERS:
        raise UserError(too_much(settings))
    for path, text in files.items():
        try:
            locked_spans(text)
        except ValueError as error:
            raise UserError(f"In {path}, {error}.") from None
