"""The files of the folder that is being set up. They are only read; nothing of them is imported or run."""

import json
import posixpath
import re
import tomllib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ..campaign.commands import SCRIPT_LIMIT
from ..campaign.repository.git import Git, strict_text
from ..redact import is_private_path
from ..runner.interpreter import python_for

MOST_FILES = 20_000
_NOT_THEIRS = {"node_modules", "site-packages", "venv", ".venv", "third_party", "vendor", "__pycache__"}


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.python = python_for(folder)
        self._texts: dict[str, str] = {}

    @cached_property
    def files(self) -> dict[str, None]:
        """Those that git does not ignore, relative to the folder, the least deep first."""
        listed = Git(self.folder).paths("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        theirs = (path for path in listed if _NOT_THEIRS.isdisjoint(path.split("/")) and path.isprintable())
        nearest = sorted(theirs, key=lambda path: (path.count("/"), path))[:MOST_FILES]
        return dict.fromkeys(path for path in nearest if not is_private_path(path))

    def text(self, path: str) -> str:
        """Empty for a file that is absent, a link, too large to edit or not text."""
        if path not in self._texts:
            self._texts[path], file = "", self.folder / path
            with suppress(OSError):
                if path in self.files and not file.is_symlink() and file.stat().st_size <= SCRIPT_LIMIT:
                    self._texts[path] = strict_text(file.read_bytes()) or ""
        return self._texts[path]

    def table(self, path: str, *keys: str) -> dict[str, Any]:
        """A table in a TOML or JSON file; empty where there is none."""
        try:
            found = (json.loads if path.endswith(".json") else tomllib.loads)(self.text(path))
        except (ValueError, RecursionError):
            return {}
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}

    @cached_property
    def make_targets(self) -> dict[str, str]:
        """Each target's prerequisites and recipe."""
        makefile = self.text("Makefile") or self.text("makefile") or self.text("GNUmakefile")
        return dict(re.findall(r"^(\w[\w-]*) *:(?!=)(.*(?:\n\t.*)*)", makefile, re.MULTILINE))

    @cached_property
    def entry_points(self) -> dict[str, str]:
        """The commands that pyproject.toml installs, each with its `module:function`."""
        scripts = self.table("pyproject.toml", "tool", "poetry", "scripts")
        scripts |= self.table("pyproject.toml", "project", "scripts")
        return {name: to for name, to in scripts.items() if re.fullmatch(r"[\w.]+:\w+", str(to))}

    def module(self, name: str, beside: str = "") -> str | None:
        """The file of a dotted name, for a script in the folder `beside`."""
        stems = (posixpath.join(root, *name.split(".")) for root in (beside, "", "src"))
        paths = (stem + ending for stem in stems for ending in (".py", "/__init__.py"))
        return next((path for path in paths if path in self.files), None)
