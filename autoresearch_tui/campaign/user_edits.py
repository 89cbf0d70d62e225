"""Turns what the user offers into an edit of the best: values, a file, a patch, or their working tree."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import product
from pathlib import PurePath
from typing import NamedTuple

import msgspec

from ..errors import UsageError, UserError
from ..script import edits
from ..script.config_literals import config_source, config_value, format_of
from ..script.constants import Constant, named, read_constants, rewrite
from ..script.edits import Files
from ..script.literals import is_number, literal
from ..text import listed, one_line
from .commands import SCRIPT_LIMIT, Edit
from .repository import editable
from .repository.git import GitFailed, as_text, strict_text
from .settings import nearest
from .storage.reader import CampaignReader

MOST_COMPARED = 12  # versions, line by line, with the user's files
ALIKE = 0.5  # the share of its characters that an altered line keeps, or of its lines that a copy does

_PATCH = re.compile(rb"^(diff --git |--- .*\n\+\+\+ .*\n@@ )", re.MULTILINE)


class NoEdit(UserError):
    """The user's files are a version that the campaign has already."""


class _Version(NamedTuple):
    """Code that the user may have started from."""

    name: str
    commit: str
    changes: dict[str, str | None] = {}  # to that commit's files  # noqa: RUF012


def is_patch(name: str, data: bytes) -> bool:
    starts_like_one = data.startswith((b"diff ", b"--- ", b"From ", b"Index: ", b"commit "))
    return PurePath(name).suffix in (".patch", ".diff", ".mbox") or (
        starts_like_one and bool(_PATCH.search(data))
    )


class UserEdits:
    """Each method gives the command that runs the edit, or raises UserError."""

    def __init__(self, campaign: CampaignReader) -> None:
        self.campaign, self.state, self.git = campaign, campaign.state, campaign.git
        self.best = self.state.require_best()
        self.files = campaign.files_at(self.best.code.commit)
        self._start = campaign.files_at(self.state.start)

    def of_values(self, assignments: Sequence[str]) -> Edit:
        """Each is NAME=VALUE."""
        constants = [one for path, text in self.files.items() for one in read_constants(text, path).values()]
        sources: dict[str, dict[str, str]] = {}
        for name, _, value in (assignment.partition("=") for assignment in assignments):
            constant = _only_one(name.strip(), constants)
            if constant.name in sources.setdefault(constant.path, {}):
                raise UsageError(f"{constant.name} is given twice.")
            sources[constant.path][constant.name] = _as_source(constant, value.strip())
        return self._edit(
            self.files | {path: rewrite(self.files[path], new, path) for path, new in sources.items()}
        )

    def of_file(self, path: str, data: bytes) -> Edit:
        """A whole editable file. `path` is where the user has it, relative to the workspace if inside it."""
        text = _text(path, data)
        return self._of_written({self._file_meant(path, text): text}, path)

    def of_patch(self, name: str, patch: bytes) -> Edit:
        """Made on the best or, where it does not apply there, on the files that the campaign started from."""
        if not patch.strip():
            raise UserError(f"{name} is empty.")
        whole = patch.removesuffix(b"\n") + b"\n"
        forms = dict.fromkeys((whole, whole.replace(b"\r\n", b"\n")))  # it may have been saved on Windows
        failures = []
        for version, form in product(dict.fromkeys((self.best.code.commit, self.state.start)), forms):
            try:
                changes = self.git.patched(version, form)
            except GitFailed as failure:
                failures.append(str(failure).removeprefix("git apply failed: ").replace("error: ", ""))
                continue
            if fixed := [path for path in changes if not editable.is_editable(self.state.settings, path)]:
                raise UserError(f"{name} changes {listed(fixed)}; only {self._names} may change.")
            texts = {path: None if data is None else _text(path, data) for path, data in changes.items()}
            return self._edit(self._merged(self.campaign.files_at(version), texts, name))
        raise UserError(f"{name} does not apply to the best, #{self.best.id}: {one_line(failures[0], 400)}")

    def on_disk(self) -> Edit:
        """The editable files in the workspace, but for untracked ones that are older than the campaign."""
        roots, workspace = editable.roots(self.state.settings), self.git.workspace
        known = dict.fromkeys([*self.files, *self._start, *self.git.paths("ls-files", "-z", "--", *roots)])
        untracked = self.git.paths("ls-files", "-z", "--others", "--exclude-standard", "--", *roots)
        found: dict[str, str | None] = dict.fromkeys([*self.files, *self._start])
        for path in (*known, *untracked):
            file = workspace / path
            if not editable.is_editable(self.state.settings, path) or file.is_symlink() or not file.is_file():
                continue
            if path not in known and file.stat().st_mtime < self.state.created:
                continue
            text = strict_text(file.read_bytes()) if file.stat().st_size <= 4 * SCRIPT_LIMIT else None
            if text is not None:
                found[path] = text
            elif path in found:
                raise UserError(f"{path} is too large to edit, or is not UTF-8 text.")
        return self._of_written(found, f"{self._names} on disk")

    @property
    def _names(self) -> str:
        return editable.names(self.state.settings)

    def _edit(self, files: Files) -> Edit:
        return Edit(self.best.id, self.best.code.commit, files)

    def _file_meant(self, path: str, text: str) -> str:
        """The editable file that it replaces, or itself. A copy is known by its name, or by its lines."""
        if path in self.files:
            return path
        name, is_new = PurePath(path).name, editable.is_editable(self.state.settings, path)
        named_alike = [] if is_new else [each for each in self.files if PurePath(each).name == name]
        if len(named_alike) == 1:
            return named_alike[0]
        lines = {*text.split("\n")} - {""}
        shared = {each: len(lines & {*self.files[each].split("\n")}) for each in named_alike or self.files}
        closest = max(shared, key=shared.__getitem__)
        if lines and shared[closest] >= ALIKE * len(lines):
            return closest
        if is_new:
            return path
        is_rewrite = len(self.files) == 1 and PurePath(path).suffix == PurePath(closest).suffix
        if is_rewrite and not self.git.read(self.state.start, path):
            return closest
        raise UsageError(
            f"{path} is not editable, and does not look like a copy of {listed([*shared])}. If it is to "
            "replace one, give it that file's name."
        )

    def _of_written(self, written: dict[str, str | None], what: str) -> Edit:
        """The user's change is what sets their files apart from the version that is most like them."""
        origin = self._closest(written)
        base = edits.with_changes(self.campaign.files_at(origin.commit), origin.changes)
        if edits.with_changes(base, written) == base:
            raise NoEdit(f"{what} is the same as {origin.name}, so there is no edit to try.")
        edit = self._edit(self._merged(base, written, what))
        as_written = {path: text for path, text in written.items() if text != self._start.get(path)}
        return msgspec.structs.replace(edit, as_written=as_written)

    def _merged(self, base: Files, changes: dict[str, str | None], what: str) -> Files:
        files = edits.merged(base, self.files, edits.with_changes(base, changes), give_way=True)
        if files is None:
            raise UserError(
                f"Your edit of {what} conflicts with what was kept since. `autoresearch export -o PATH` "
                f"writes the best, #{self.best.id}; make your edit in that."
            )
        return files

    def _versions(self) -> list[_Version]:
        """Newest first: each best, the user's own files where an edit of theirs was kept, and the start."""
        state, versions = self.state, []
        for number in reversed(state.best_history):
            name = f"the best, #{number}" if number == state.best_id else f"#{number}, an earlier best"
            versions.append(
                _Version(name if number else "the baseline", state.experiments[number].code.commit)
            )
            if state.experiments[number].status == "kept" and (changes := self._as_written(number)):
                versions.append(_Version(f"your edit #{number}, which was kept", state.start, changes))
        before = self.git.resolve(f"{state.start}^") if state.carried else None
        starts = filter(None, (state.start, before))
        return versions + [_Version("when the campaign started", commit) for commit in starts]

    def _as_written(self, number: int) -> dict[str, str | None]:
        with suppress(FileNotFoundError, ValueError):
            stored = self.campaign.folder.as_written(number).read_bytes()
            return msgspec.json.decode(stored, type=dict[str, str | None])
        return {}

    def _closest(self, written: dict[str, str | None]) -> _Version:
        """A quick measure picks the likely ones, and an exact one decides. In a tie, the newer wins."""
        versions = self._versions()
        paths = [
            path
            for path, text in written.items()
            if self.state.carried or not text == self.files.get(path) == self._start.get(path)
        ]
        stored = self.git.versions([version.commit for version in versions], paths)

        def distance(measure: Callable[[str, str], int], version: _Version) -> int:
            theirs = (version.changes.get(path, stored.get((version.commit, path))) for path in paths)
            texts = (as_text(data) if isinstance(data, bytes) else data for data in theirs)
            return sum(
                measure(text or "", written[path] or "") for path, text in zip(paths, texts, strict=True)
            )

        likely = sorted(versions, key=partial(distance, cache(_lines_not_shared)))[:MOST_COMPARED]
        return min(sorted(likely, key=versions.index), key=partial(distance, _lines_edited))


def _text(path: str, data: bytes) -> str:
    if (text := strict_text(data)) is None:
        raise UserError(f"{path} is not UTF-8 text.")
    return text


def _lines_not_shared(old: str, new: str) -> int:
    return len({*old.split("\n")} ^ {*new.split("\n")})


def _lines_edited(old: str, new: str) -> int:
    """Those added and those removed, where a line that is only altered counts once."""
    before, after, count = old.split("\n"), new.split("\n"), 0
    for tag, start, end, i, j in SequenceMatcher(None, before, after).get_opcodes() if old != new else ():
        if tag != "equal":
            pairs = zip(before[start:end], after[i:j], strict=False)
            altered = sum(SequenceMatcher(None, *pair).quick_ratio() >= ALIKE for pair in pairs)
            count += end - start + j - i - altered
    return count


def _only_one(name: str, constants: Sequence[Constant]) -> Constant:
    match named(name, constants):
        case [constant]:
            return constant
        case []:
            hint = nearest(name, [one.name for one in constants]) if constants else ""
            raise UsageError(f"No editable file of the best has a value named {name!r}. {hint}".strip())
        case several:
            raise UsageError(f"{name} may mean {listed([f'{one.path}:{one.name}' for one in several])}.")


def _as_source(constant: Constant, typed: str) -> str:
    """As its file spells such a value. A word needs no quotes where the value is text already."""
    was_text = isinstance(constant.value, str)
    try:
        value = config_value(typed)
    except ValueError:
        value = typed
    if was_text and not isinstance(value, str) and value is not None:
        value = typed
    if not typed or (
        isinstance(value, str) and not was_text and constant.value is not None and not _is_literal(typed)
    ):
        raise UsageError(f"{constant.name} is {constant.source} now, and {typed!r} is no such value.")
    as_typed = _is_literal(typed) and literal(typed) == value
    if not format_of(constant.path):
        return typed if as_typed else repr(value)
    try:
        return config_source(constant.path, value, repr(value) if is_number(value) else "")
    except ValueError as error:
        raise UsageError(f"{constant.name} cannot be {typed}: {error}.") from None


def _is_literal(source: str) -> bool:
    try:
        literal(source)
    except ValueError:
        return False
    return True
