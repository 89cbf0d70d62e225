"""Someone else's repository. Only its objects and refs are read: git never opens the working tree."""

import difflib
import zlib
from functools import cached_property, lru_cache
from pathlib import Path

from ..campaign.commands import SCRIPT_LIMIT
from ..campaign.repository.git import Git, GitFailed, as_text
from ..campaign.source import LEFT_OUT
from ..campaign.state import Experiment, State
from ..text import plural
from .decode import stamp
from .vocabulary import hash_in, is_hash

RECENT = 5_000  # commits that are searched for a row that names none
MOST_FILES = 200  # in a diff
_RESULT_SUFFIXES = (".tsv", ".log", ".jsonl")
ON_DISK = "on disk"  # in place of the commit of an uncommitted edit


class Repository:
    """Where there is no repository, or git refuses it, every answer is empty."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.git = Git(folder)
        self.find = lru_cache(256)(self._find)
        self.read = lru_cache(64)(self._read)
        self.diff = lru_cache(64)(self._diff)
        self.changes_code = lru_cache(8)(self._changes_code)
        self.message = lru_cache(64)(self._message)

    def ask(self, *arguments: str) -> str:
        try:
            return self.git.run(*arguments).decode(errors="replace").removesuffix("\n")
        except GitFailed:
            return ""

    @cached_property
    def head_files(self) -> dict[str, Path]:
        """A commit or a reset writes at least one of these."""
        names = ("HEAD", "logs/HEAD", "index", "reftable/tables.list")
        paths = self.ask("rev-parse", *(part for name in names for part in ("--git-path", name)))
        return {name: self.folder / path for name, path in zip(names, paths.splitlines(), strict=False)}

    def _find(self, cell: str, description: str) -> str | None:
        """The commit that a row names or, where it names none, the only one with its description."""
        if named := hash_in(cell):
            return self.git.resolve(f"{named}^{{commit}}")
        lines = self.ask("rev-list", "--reflog", "HEAD", f"--max-count={RECENT}", "--format=%H %s", "--")
        commits = (line.partition(" ") for line in lines.split("\n")[1::2])
        found = [commit for commit, _, subject in commits if subject == description]
        return found[0] if len(found) == 1 else None

    def read_bytes(self, commit: str, file: str) -> bytes | None:
        return self.git.read_bytes(commit, f"./{file}")

    def _read(self, commit: str, file: str) -> str | None:
        return self.git.read(commit, f"./{file}")

    def _diff(self, old: str, new: str) -> str | None:
        """Of the code: some loops commit their table and log too."""
        changed = self.ask("diff-tree", "-r", "-z", "--name-only", "--relative", old, new).split("\0")[:-1]
        code = [name for name in changed if not name.endswith(_RESULT_SUFFIXES)]
        diff = self.git.diff(old, new, *code[:MOST_FILES]) if code else ""
        if diff and (more := code[MOST_FILES:]):
            diff += f"{LEFT_OUT}{plural(len(more), 'more file')}\n"
        return diff

    def _changes_code(self, commit: str) -> bool:
        parent = self.git.resolve(f"{commit}^")
        return bool(parent and self.diff(parent, commit))

    def _message(self, commit: str) -> tuple[float, str]:
        """When a commit was made, and what it says."""
        lines = self.ask("rev-list", "--max-count=1", "--format=%ct%n%B", commit, "--").split("\n", 2)
        return (float(lines[1] or 0), lines[2].strip()) if len(lines) == 3 else (0.0, "")


class ImportedCode:
    """The script and the diff of each row of a table, and of an edit that is not committed."""

    def __init__(self, repository: Repository, file: str) -> None:
        self.repository = repository
        self.file = file
        self.commits_keeps_only = False
        self.head: str | None = None
        self.edit: str | None = None  # the script on disk, where it differs from HEAD's

    def catch_up(self) -> None:
        """The comparison is ours, since git would pass the working file through the checkout's filters."""
        self.head, self.edit = self.repository.git.resolve("HEAD^{commit}"), None
        committed = self.repository.read(self.head, self.file) if self.head else None
        path = self.repository.folder / self.file
        if committed is not None and (found := stamp(path)) and found.size <= SCRIPT_LIMIT:
            try:
                on_disk = as_text(path.read_bytes())
            except FileNotFoundError:  # git replaces a file by removing it first
                return
            self.edit = None if on_disk == committed else on_disk

    @property
    def edit_name(self) -> str:
        """Like a commit's, it changes with the content."""
        return f"{ON_DISK} {zlib.crc32((self.edit or '').encode()):08x}"

    def commit_of(self, state: State, experiment: Experiment) -> str | None:
        """For a discard, some loops note the commit that they stayed on. That one is the keep's."""
        cell, base = experiment.code.commit, state.base_of(experiment)
        repeated = base and base.code.commit == cell and is_hash(cell)
        stayed = (self.commits_keeps_only or repeated) and experiment.status in ("reverted", "crashed")
        if stayed or cell.startswith(ON_DISK):
            return None
        return self.repository.find(cell, experiment.description)

    def script(self, commit: str) -> str | None:
        if commit.startswith(ON_DISK):
            return self.edit
        found = self.repository.find(commit, "") if is_hash(commit) else None
        return self.repository.read(found, self.file) if found else None

    def diff(self, state: State, experiment: Experiment, against: Experiment | None) -> str | None:
        if any(each and each.code.commit.startswith(ON_DISK) for each in (experiment, against)):
            old = self.script(against.code.commit if against else self.head or "")
            return _unified(self.file, old, self.script(experiment.code.commit))
        if (commit := self.commit_of(state, experiment)) is None:
            return None
        if against is None and experiment.kind == "baseline":
            return ""
        before = self.commit_of(state, against) if against else self._parent(state, experiment, commit)
        if against and not before and against.kind == "baseline":
            before = self._before_first_keep(state)
        return self.repository.diff(before, commit) if before else None

    def _before_first_keep(self, state: State) -> str | None:
        """The baseline's code, where its row names no commit."""
        first = (self.commit_of(state, state.experiments[number]) for number in state.best_history[1:2])
        return next((self.repository.git.resolve(f"{commit}^") for commit in first if commit), None)

    def _parent(self, state: State, experiment: Experiment, commit: str) -> str | None:
        """The last keep, so that an idea and its fix-ups show as one; failing that, the commit before."""
        base, git = state.base_of(experiment), self.repository.git
        kept = self.commit_of(state, base) if base else None
        return kept if kept and git.is_ancestor(kept, commit) else git.resolve(f"{commit}^")


def _unified(file: str, old: str | None, new: str | None) -> str | None:
    if old is None or new is None:
        return None
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), f"a/{file}", f"b/{file}", lineterm="")
    return "".join(f"{line}\n" for line in lines)
