"""Showing a user's script its untracked files, at the same relative paths in the scratch copy."""

import contextlib
import os
import shutil
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ...redact import is_private
from ..sandbox.policy import Access, is_environment

SMALL_FOLDER = 100  # entries
SMALL_FILE = 256 * 1024
COPY_LIMIT = 4 * 2**20
# What an earlier run by hand is likely to have left, and the script to overwrite.
OUTPUTS = (
    ".pt",
    ".pth",
    ".ckpt",
    ".safetensors",
    ".pkl",
    ".joblib",
    ".h5",
    ".keras",
    ".onnx",
    ".log",
    ".png",
)
OUTPUT_LIMIT = 2**29
ENTRY_LIMIT = 500
SKIPPED = ("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")


@dataclass
class Overlay:
    """Small files and old outputs are copied, so that the script can overwrite them. The rest is linked."""

    access: Access
    private: list[Path] = field(default_factory=list)  # found on the way, for the sandbox to hide
    elsewhere: list[Path] = field(default_factory=list)  # where the user's own links lead
    _room: dict[bool, int] = field(default_factory=lambda: {False: COPY_LIMIT, True: OUTPUT_LIMIT})
    _entries: int = 0

    def lay(self, workspace: Path, code: Path) -> None:
        waiting = deque([(workspace, code)])
        while waiting:
            source, target = waiting.popleft()
            tracked = _plain_files(target) & _plain_files(source)
            for name in _names(source):
                if name in tracked and not is_private(name):
                    continue  # most of a large repository
                if self._place(source / name, target / name):
                    waiting.append((source / name, target / name))

    def _place(self, source: Path, target: Path) -> bool:
        """Returns whether to look inside."""
        if source.name in SKIPPED or self.access.rules.get(source) == "hide":
            return False
        if is_private(source.name) and source not in self.access.rules and not is_environment(source):
            self.private.append(source)
            return False
        if source.is_symlink():
            return self._follow(source, target)
        if os.path.lexists(target):  # tracked: the commit's version stands
            return source.is_dir() and target.is_dir() and not target.is_symlink()
        self._entries += 1
        if self._entries < ENTRY_LIMIT and self.access.mode(source) != "write":
            if (
                source.is_dir()
                and not is_environment(source)
                and len(_names(source, SMALL_FOLDER)) < SMALL_FOLDER
            ):
                target.mkdir()
                return True
            if self._copy(source, target):
                return False
        target.symlink_to(source)
        return False

    def _follow(self, link: Path, target: Path) -> bool:
        self.elsewhere.append(link)
        if not os.path.lexists(target):
            target.symlink_to(os.path.realpath(link))
        return False

    def _copy(self, source: Path, target: Path) -> bool:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            size = source.stat().st_size
            is_output = source.suffix in OUTPUTS
            if source.is_file() and size <= self._room[is_output] and (is_output or size <= SMALL_FILE):
                self._room[is_output] -= size
                shutil.copy(source, target)
                return True
        return False


def _plain_files(folder: Path) -> set[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return {entry.name for entry in entries if entry.is_file(follow_symlinks=False)}
    return set()


def _names(folder: Path, limit: int | None = None) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in islice(entries, limit)]
    except OSError:
        return []
