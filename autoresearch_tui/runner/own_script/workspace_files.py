"""The files that the user's own run would see: all of the workspace as it is on disk, tracked or not."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from pathlib import Path

from ...campaign.repository.checkout import Stamp, stamp_of
from ...campaign.repository.editable import is_editable
from ...campaign.settings import Settings
from ...redact import is_private
from ..sandbox.policy import base_access, held_out, is_environment, reachable

MOST_FOLLOWED = 200_000  # files behind a link out of the workspace; a link to more stays a link
_CACHES = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".ipynb_checkpoints"}


@dataclass
class Listing:
    """Paths are text, relative to the workspace: pathlib is too slow for a large one."""

    files: dict[str, Stamp] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)  # with their targets; nothing behind them is listed
    private: list[Path] = field(default_factory=list)  # left out, and for the sandbox to hide
    elsewhere: list[Path] = field(default_factory=list)  # the user's links that the sandbox must open


class WorkspaceFiles:
    def __init__(self, settings: Settings, workspace: Path, tracked: set[str]) -> None:
        self.settings, self.workspace, self.tracked = settings, workspace.resolve(), tracked
        # Tracked Python code whose path looks like that of keys, as a package called `credentials` does.
        self.private_packages = {
            "/".join(parts[:end])
            for parts in (path.split("/") for path in tracked if path.endswith(".py"))
            for end in range(1, len(parts) + 1)
            if any(map(is_private, parts[:end]))
        }

    def listing(self) -> Listing:
        return _Walk(self).listing


class _Walk:
    """One pass over the workspace, which fills `listing`."""

    def __init__(self, files: WorkspaceFiles) -> None:
        settings, workspace = files.settings, files.workspace
        self._settings, self._workspace, self._tracked = settings, workspace, files.tracked
        self.listing, self._packages = Listing(), files.private_packages
        self._access = base_access(settings, workspace, [], gpu=False, workspace_mode="read")
        self._rules = {str(path): mode for path, mode in self._access.rules.items()}
        self._held_out = {str(path) for path in held_out(settings, workspace)}
        self._walk(str(workspace), "", ())

    def _walk(self, folder: str, prefix: str, followed: tuple[Path, ...]) -> None:
        in_package = prefix[:-1] in self._packages
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                path = prefix + entry.name
                with suppress(OSError):  # deleted meanwhile
                    if entry.name not in _CACHES and (not in_package or path in self._packages):
                        self._add(entry, path, followed)

    def _add(self, entry: os.DirEntry[str], path: str, followed: tuple[Path, ...]) -> None:
        listing, rule = self.listing, self._rules.get(entry.path)
        if rule == "hide" or entry.path in self._held_out:
            return
        if (rule == "write" and not self._has_editable(path)) or (entry.is_dir() and _is_installed(entry)):
            listing.links[path] = os.path.realpath(entry.path)
            listing.elsewhere.append(Path(entry.path))
        elif is_private(entry.name) and path not in self._packages:
            if rule or self._rules.get(os.path.realpath(entry.path)) == "read":  # granted, but never copied
                listing.links[path] = entry.path
            else:
                listing.private.append(Path(entry.path))
        elif entry.is_symlink():
            self._follow(Path(entry.path), path, followed)
        elif entry.is_dir():
            listing.folders.add(path)
            self._walk(entry.path, f"{path}/", followed)
        elif entry.is_file():
            listing.files[path] = stamp_of(entry.stat())

    def _has_editable(self, folder: str) -> bool:
        """Then it cannot be a link, since each run needs its own commit's files there."""
        inside = (path for path in self._tracked if path.startswith(f"{folder}/"))
        return any(is_editable(self._settings, path) for path in inside)

    def _follow(self, link: Path, path: str, followed: tuple[Path, ...]) -> None:
        """What lies outside the workspace is listed as if it were inside, if a run may read it."""
        listing, real = self.listing, Path(os.path.realpath(link))
        if real.is_relative_to(self._workspace):
            listing.links[path] = os.path.relpath(real, (self._workspace / path).parent)
            return
        listing.elsewhere.append(link)
        is_open = self._access.mode(real) == "read" or (
            self._access.is_unruled(link) and reachable([link], self._workspace)
        )
        if is_open and real.is_file():
            listing.files[path] = stamp_of(real.stat())
        elif is_open and real.is_dir() and real not in followed and not _is_vast(real):
            listing.folders.add(path)
            self._walk(str(real), f"{path}/", (*followed, real))
        else:
            listing.links[path] = str(real)


def _is_installed(folder: os.DirEntry[str]) -> bool:
    return folder.name == "node_modules" or is_environment(Path(folder.path))


@cache
def _is_vast(folder: Path) -> bool:
    counts = accumulate(len(names) for _, _, names in os.walk(folder))
    return any(count > MOST_FOLLOWED for count in counts)
