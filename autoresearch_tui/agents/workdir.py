"""The copy of the workspace that an outside agent edits, and what comes back from it."""

import hashlib
import os
import shutil
from pathlib import Path

from ..campaign.commands import SCRIPT_LIMIT
from ..campaign.git import as_text
from ..campaign.settings import HARNESS
from ..runner.builtin import installed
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
        self.folder = task.scratch
        self.file = task.campaign.state.settings.file
        self.path = self.folder / self.file
        self._program = read_program(task.campaign)
        self._fill()
        self._before = self._others()

    def touched(self) -> bool:
        """Whether the agent changed anything at all."""
        return self._script() != self.task.script or bool(self._changed())

    def collect(self) -> str:
        """The edited script, once it has passed every check. Raises Refused, with other files put back."""
        script = self._script()
        if changed := self._changed():
            self._restore(changed, script)
            names = listed(changed)
            raise Refused(
                f"Only {self.file} may change, and the edit also touched {names}. That has been undone; "
                f"make the idea work within {self.file}."
            )
        if script is None:
            self._write(self.path, self.task.script)
            raise Refused(f"{self.file} was removed or is no longer a plain file. It has been put back.")
        if reason := refusal(self.task, script):
            raise Refused(reason)
        return script

    def start_over(self) -> str:
        """Put the task's script back, and return the one that was there."""
        script = self.read()
        self.write(self.task.script)
        return script

    def read(self) -> str:
        script = self._script()
        return self.task.script if script is None else script

    def write(self, script: str) -> None:
        self._write(self.path, script)

    def _fill(self) -> None:
        git, commit = self.task.campaign.git, self.task.commit
        small = [path for path, size in git.sizes(commit).items() if size <= FILE_LIMIT]
        git.write_files(commit, small, self.folder, lfs=False)
        for name in self._left_out:
            _remove(self.folder / name)
        for path in self._walk():
            # A tracked link may lead to an untracked file, or let an edit through to the user's own.
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(self.folder.resolve()):
                path.unlink()
        if not self.task.campaign.state.settings.own_script:
            installed.write_to(self.folder / HARNESS)  # for reading
        if self._program:
            self._write(self.folder / program_path(self.task.campaign), self._program)
        self._write(self.path, self.task.script)

    def _restore(self, changed: list[str], script: str | None) -> None:
        for name in changed:
            _remove(self.folder / name)
        self._fill()
        self._write(self.path, self.task.script if script is None else script)

    def _write(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_file() or path.is_symlink():
            _remove(path)
        path.write_text(text, encoding="utf-8")

    def _script(self) -> str | None:
        if self.path.is_symlink() or not self.path.is_file():
            return None
        with self.path.open("rb") as file:
            return as_text(file.read(4 * SCRIPT_LIMIT + 4))  # enough to be over the limit in any alphabet

    def _changed(self) -> list[str]:
        before, now = self._before, self._others()
        differing = (name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
        return sorted(name for name in differing if name in before or not _is_litter(name))

    def _others(self) -> dict[str, str]:
        return {
            str(path.relative_to(self.folder)): _content(path) for path in self._walk() if path != self.path
        }

    def _walk(self) -> list[Path]:
        """Everything but real folders; links are not followed."""
        found = []
        for parent, folders, files in os.walk(self.folder):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            found += [Path(parent, name) for name in files + links]
        return found


def environment(folder: Path) -> dict[str, str]:
    """For an agent that works in this folder: the user's own, but with no GPU and no way up to their git."""
    kept = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    return kept | _NO_GPU | {"PWD": str(folder), "GIT_CEILING_DIRECTORIES": str(folder.resolve().parent)}


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif path.parent.is_dir():
        path.unlink(missing_ok=True)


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
