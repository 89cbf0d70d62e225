"""A worker's copy of the workspace. It serves one run after another, and tells what each did with it."""

import os
import shutil
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...campaign.repository.checkout import Stamp, has_stamp, stamp_of
from ...campaign.repository.git import Git
from ...files import remove
from ..base import Job
from .workspace_files import Listing

COPIED = 2**30  # bytes of untracked files in a copy; the rest are links, which the sandbox guards
_NEVER = 0  # the access time of a file that no run has read


@dataclass
class Usage:
    """What runs have read and listed since it was put in the copy, and what the last one wrote."""

    read: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)  # folders
    read_editable: set[str] = field(default_factory=set)  # by the last run
    written: set[str] = field(default_factory=set)  # files, and new folders without their contents
    changed: set[str] = field(default_factory=set)  # no longer as listed when copied for the last run
    missing: set[str] = field(default_factory=set)  # listed, but gone by then


def too_large(listing: Listing, tracked: Collection[str], limit: int) -> set[str]:
    """The untracked files that are linked, not copied.

    Files are grouped by top folder and suffix, and the smallest groups are copied while they fit the limit.
    """
    sizes = {path: stamp[0] for path, stamp in listing.files.items() if path not in tracked}
    if sum(sizes.values()) <= limit:
        return set()
    kinds = {path: (path[: path.find("/") + 1], path.rpartition(".")[2] * ("." in path)) for path in sizes}
    totals, copied = Counter[tuple[str, str]](), set()
    for path, size in sizes.items():
        totals[kinds[path]] += size
    for kind, total in reversed(totals.most_common()):
        if (limit := limit - total) >= 0:
            copied.add(kind)
    return {path for path in sizes if kinds[path] not in copied}


def room(folder: Path, workers: int, *, sandboxed: bool) -> int:
    """Bytes to copy. With no sandbox only a copy protects the original, so the disk is the limit."""
    return COPIED if sandboxed else shutil.disk_usage(folder).free // (2 * workers)


def with_paths(job: Job, listing: Listing) -> Job:
    return replace(job, private=(*listing.private,), elsewhere=(*listing.elsewhere,))


@contextmanager
def on_own_copy(
    job: Job,
    git: Git,
    listing: Listing,
    tracked: Collection[str],
    *,
    sandboxed: bool,
    commit: str = "",
    editable: Collection[str] = (),
) -> Iterator[Job]:
    """For a run outside a campaign: the job, with a copy as `WorkerCopy.at` makes it in its `code` folder."""
    linked = too_large(listing, tracked, room(job.folder, 1, sandboxed=sandboxed))
    with WorkerCopy(git, job.code).at(commit, editable, listing, linked):
        yield with_paths(job, listing)


def records_reads(folder: Path) -> bool:
    """Whether this file system keeps access times."""
    (probe := folder / "probe").write_text("probe")
    os.utime(probe, ns=(_NEVER, time.time_ns()))
    probe.read_text()
    return probe.stat().st_atime_ns != _NEVER


class WorkerCopy:
    """Every folder is a real one, so that any way of listing files finds them all."""

    def __init__(self, git: Git, folder: Path) -> None:
        self.git, self.folder = git, folder
        self._sources: dict[str, Stamp | str] = {}  # of each file: the original's stamp, or a link's target
        self._stamps: dict[str, Stamp] = {}  # of each file as it was put here
        self._folders: set[str] = set()

    @contextmanager
    def at(
        self, commit: str, editable: Collection[str], listing: Listing, linked: Collection[str]
    ) -> Iterator[Usage]:
        """The listed files, and the commit's editable ones. The usage is filled in afterwards."""
        usage, workspace = Usage(), self.git.workspace.resolve()
        try:
            files = {path: stamp for path, stamp in listing.files.items() if path not in editable}
            links = {path: f"{workspace}/{path}" for path in linked if path in files}
            self._fill({**files, **links, **listing.links}, listing.folders, usage)
            if editable:  # written afresh, they are newer than anything that a build tool made from them
                self.git.write_files(commit, [*editable], self.folder, lfs=False)
            for path in editable:
                os.utime(self.folder / path, ns=(_NEVER, time.time_ns()))
            yield usage
            with suppress(OSError):  # it deleted one
                usage.read_editable = {p for p in editable if (self.folder / p).stat().st_atime_ns != _NEVER}
        finally:
            folders, self._folders = self._folders, set()
            self._stamps = {path: self._stamps[path] for path in self._clean("", folders, usage)}
            lost = self._sources.keys() - self._stamps
            usage.read |= lost - usage.written  # a file that was deleted may have been read first
            usage.written -= {str(up) for path in editable for up in (path, *Path(path).parents)}
            for path in lost:
                del self._sources[path]

    def _fill(self, wanted: dict[str, Stamp | str], folders: set[str], usage: Usage) -> None:
        if not self.folder.is_dir():
            self._sources, self._stamps, self._folders = {}, {}, set()
            self.folder.mkdir(parents=True)
        for path in [path for path, source in self._sources.items() if wanted.get(path) != source]:
            (self.folder / path).unlink(missing_ok=True)
            del self._sources[path], self._stamps[path]
        for path in self._folders - folders:
            shutil.rmtree(self.folder / path, ignore_errors=True)
        self._folders &= folders
        for path in sorted(folders - self._folders):
            (self.folder / path).mkdir(exist_ok=True)
            os.utime(self.folder / path, ns=(_NEVER, time.time_ns()))
            self._folders.add(path)
        for path in wanted.keys() - self._sources:
            try:
                self._place(path, source := wanted[path])
            except FileNotFoundError:
                usage.missing.add(path)
                continue
            if not isinstance(source, str) and not has_stamp(f"{self.git.workspace}/{path}", source):
                usage.changed.add(path)

    def _place(self, path: str, source: Stamp | str) -> None:
        original, place = f"{self.git.workspace}/{path}", f"{self.folder}/{path}"
        if isinstance(source, str) or not os.access(original, os.R_OK):
            os.symlink(source if isinstance(source, str) else original, place)  # noqa: PTH211
        else:
            shutil.copy(original, place)
        # A copy keeps the original's date, for build tools.
        os.utime(place, ns=(_NEVER, 0 if isinstance(source, str) else source[1]), follow_symlinks=False)
        self._sources[path], self._stamps[path] = source, stamp_of(os.lstat(place))

    def _clean(self, prefix: str, folders: set[str], usage: Usage) -> list[str]:
        """Removes all but the files that are as they were put here, and returns those."""
        kept, folder = [], f"{self.folder}/{prefix}"
        with suppress(FileNotFoundError):
            os.chmod(folder, 0o700)  # noqa: PTH101
            for entry in list(os.scandir(folder)):
                path, found = prefix + entry.name, entry.stat(follow_symlinks=False)
                is_folder = entry.is_dir(follow_symlinks=False)
                if found.st_atime_ns != _NEVER and path in (folders if is_folder else self._stamps):
                    (usage.listed if is_folder else usage.read).add(path)
                if is_folder and path in folders:
                    self._folders.add(path)
                    kept += self._clean(f"{path}/", folders, usage)
                    os.utime(entry.path, ns=(_NEVER, found.st_mtime_ns))
                elif self._stamps.get(path) == stamp_of(found):
                    kept.append(path)
                else:
                    usage.written.add(path)
                    _discard(Path(entry.path))
        return kept


def _discard(path: Path) -> None:
    try:
        remove(path)
    except PermissionError:  # the run made a folder read-only
        path.chmod(0o700)
        for entry in path.iterdir():
            _discard(entry)
        path.rmdir()
