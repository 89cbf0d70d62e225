"""The copy of the workspace that an outside agent edits, and what comes back from it."""

import hashlib
import os
from pathlib import Path

from ..campaign.commands import SCRIPT_LIMIT
from ..campaign.repository import editable
from ..campaign.repository.git import strict_text
from ..campaign.settings import HARNESS
from ..files import remove
from ..runner.builtin import installed
from ..script.edits import Files, changed_paths
from ..text import listed
from .base import Task
from .prompt import program_path, read_program
from .validate import Refused, refusal

FILE_LIMIT = 5_000_000  # bytes; a larger file is data, which an agent has no use for
_NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1", "ROCR_VISIBLE_DEVICES": "-1"}
_LITTER_NAMES = {"__pycache__", "node_modules", "nohup.out"}
_LITTER_ENDINGS = (".pyc", ".orig", ".bak", ".swp", ".log", "~")


class Workdir:
    """Fills task.scratch on creation. The folder has no link to the repository and no untracked file."""

    def __init__(self, task: Task, left_out: tuple[str, ...] = ()) -> None:
        """`left_out` are files and folders at the top of the workspace that the agent must not find."""
        self.task, self._left_out = task, left_out
        self.folder, self._settings = task.scratch, task.campaign.state.settings
        self._program = read_program(task.campaign)
        self._withheld = {name: text for name, text in task.files.items() if not self.may_edit(name)}
        self._fill()
        self._others = {name: _content(path) for name, path in self._walk().items() if name not in task.files}

    def may_edit(self, name: str) -> bool:
        is_left_out = name.partition("/")[0] in self._left_out and name not in self._settings.patterns
        return editable.is_editable(self._settings, name) and not is_left_out

    def touched(self) -> bool:
        """Whether the agent changed anything at all."""
        return (files := self.read()) != self.task.files or bool(self._changed(files))

    def collect(self) -> Files:
        """The edited files, once they have passed every check. Raises Refused, with others put back."""
        files, names = self.read(), editable.names(self._settings)
        gone = {
            name: self.task.files[name]
            for name in self._settings.patterns
            if name in self.task.files.keys() - files
        }
        if changed := self._changed(files):
            self._restore(changed, files | gone)
            raise Refused(
                f"Only {names} may change, and the edit also touched {listed(changed)}. "
                f"That has been undone; make the idea work within {names}."
            )
        if gone:
            self.write(files | gone)
            raise Refused(
                f"{listed([*gone])} was removed or is no longer a plain text file. It has been put back."
            )
        if reason := refusal(self.task, files):
            raise Refused(reason)
        return files

    def read(self) -> Files:
        present = self._walk()
        new = [
            name
            for name in sorted(present.keys() - self._others - self.task.files.keys())
            if self.may_edit(name)
        ]
        ignored = self.task.campaign.git.ignored(new)
        names = [*self.task.files, *(name for name in new if name not in ignored and not _is_litter(name))]
        texts = {name: _text(present[name]) if name in present else None for name in names} | self._withheld
        return {name: text for name, text in texts.items() if text is not None}

    def write(self, files: Files) -> None:
        for name in changed_paths(self.read(), files):
            if name not in files:
                remove(self.folder / name)
            elif name not in self._withheld:
                self._write(self.folder / name, files[name])

    def _fill(self) -> None:
        git, commit = self.task.campaign.git, self.task.commit
        small = [
            path for path, size in self.task.campaign.shown_to_agents(commit).items() if size <= FILE_LIMIT
        ]
        git.write_files(commit, small, self.folder, lfs=False)
        for name in self._left_out:
            remove(self.folder / name)
        for path in self._walk().values():
            # A tracked link may lead to an untracked file, or let an edit through to the user's own.
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(self.folder.resolve()):
                path.unlink()
        if not self.task.campaign.state.settings.own_script:
            installed.write_to(self.folder / HARNESS)  # for reading
        if self._program:
            self._write(self.folder / program_path(self.task.campaign), self._program)
        for name in self.task.files.keys() - self._withheld:
            self._write(self.folder / name, self.task.files[name])

    def _restore(self, changed: list[str], files: Files) -> None:
        for name in changed:
            remove(self.folder / name)
        self._fill()
        self.write(files)

    def _write(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_file() or path.is_symlink():
            remove(path)
        path.write_text(text, encoding="utf-8")

    def _changed(self, files: Files) -> list[str]:
        """Among the files that it may not edit. A new one is no matter if git ignores it."""
        edited = self.task.files | files
        now = {name: _content(path) for name, path in self._walk().items() if name not in edited}
        differing = changed_paths(self._others, now)
        ignored = self.task.campaign.git.ignored(differing)
        return sorted(
            name for name in differing if name in self._others or not (name in ignored or _is_litter(name))
        )

    def _walk(self) -> dict[str, Path]:
        """Everything but real folders; links are not followed."""
        found = []
        for parent, folders, files in os.walk(self.folder):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            found += [Path(parent, name) for name in files + links]
        return {str(path.relative_to(self.folder)): path for path in found}


def _text(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    if path.stat().st_size > 4 * SCRIPT_LIMIT:  # over the limit in any alphabet, so it is not read
        return " " * SCRIPT_LIMIT + "too long"
    return strict_text(path.read_bytes())


def environment(folder: Path) -> dict[str, str]:
    """For an agent that works in this folder: the user's own, but with no GPU and no way up to their git."""
    kept = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    return kept | _NO_GPU | {"PWD": str(folder), "GIT_CEILING_DIRECTORIES": str(folder.resolve().parent)}


def _content(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if not path.is_file() or not os.access(path, os.R_OK):
        return "unreadable"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def _is_litter(name: str) -> bool:
    """What tools leave behind unasked: caches, backups and their own hidden settings."""
    parts = Path(name).parts
    return name.endswith(_LITTER_ENDINGS) or any(part[0] == "." or part in _LITTER_NAMES for part in parts)
