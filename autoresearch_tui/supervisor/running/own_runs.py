"""Runs of the user's own script: on the workspace as it is now, and without the outputs of earlier runs."""

import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...campaign.inputs import Inputs, found_in, is_unlikely_input, numberless
from ...campaign.repository.checkout import has_stamp
from ...campaign.state import Run
from ...campaign.storage.reader import CampaignReader
from ...campaign.values import Result
from ...errors import Cancelled, UserError
from ...runner.base import Job
from ...runner.own_script.worker_copy import Usage, WorkerCopy, records_reads, room, too_large, with_paths
from ...runner.own_script.workspace_files import Listing, WorkspaceFiles
from .. import scratch
from ..storage.writer import log
from .recorder import Recorder

SENT = 4 * 2**20  # bytes of untracked files that are copied with Ray, where the copy travels with each run
SETTLING = 0.3  # seconds for which changed files must stay as they are
MOST_WAITS = 100
MOST_SUSPECTS = 3  # files that are left out one by one, to see whether the command makes them itself
_SAVED = {"pt", "pth", "ckpt", "safetensors", "pkl", "pickle", "joblib", "h5", "keras", "onnx", "npy", "npz"}


class InputsChanged(Exception):
    def __init__(self, paths: list[str], inputs: Inputs) -> None:
        self.paths, self.inputs = paths, inputs


class _Attempt(NamedTuple):
    result: Result
    usage: Usage
    linked: set[str]  # the files that were too large to copy


class FilesOnDisk:
    """What a campaign's runs take from the workspace.

    An editable file comes from the run's commit alone. That holds too for one that a keep or the user's own
    idea added, which is on disk once the branch is merged, and which the baseline must not find there.
    """

    def __init__(self, campaign: CampaignReader) -> None:
        self._state = state = campaign.state
        self.tracked = set(campaign.git.files(state.start))
        self._files = WorkspaceFiles(state.settings, campaign.folder.workspace, self.tracked)
        self._editable_at = cache(lambda commit: [*campaign.files_at(commit)])

    def listing(self, outputs: set[str]) -> Listing:
        listing = _without_outputs(self._files.listing(), outputs)
        adding = (one for one in self._state.experiments if one.promoted or one.author == "user")
        for commit in (self._state.start, *(one.code.commit for one in adding)):
            for path in self._editable_at(commit):
                listing.files.pop(path, None)
        return listing


class OwnRuns:
    """Workers' threads measure. The loop's thread accepts a change, once the journal has it."""

    def __init__(
        self,
        campaign: CampaignReader,
        make: Callable[[str, Job, Recorder, threading.Event], Result],
        report_old_outputs: Callable[[list[str]], None],
    ) -> None:
        self.state, self.folder, self.git = campaign.state, campaign.folder, campaign.git
        self._campaign, self.workspace = campaign, self.folder.workspace.resolve()
        self._make, self._report_old_outputs = make, report_old_outputs
        stored = Inputs.load(self.folder.inputs) if self.state.best else None
        self._inputs, self._has_listed = stored or Inputs(), stored is not None
        self._copies: dict[int, WorkerCopy] = {}
        self._lock = threading.Lock()
        self.old_outputs: list[str] = []  # in the workspace, as the last reference run found them

    def measure(self, run: Run, job: Job, recorder: Recorder, cancel: threading.Event) -> Result:
        """Raises InputsChanged where the result would not compare with earlier ones."""
        listing = self.unchanged_files(cancel)
        attempt = partial(self._attempt, run.commit, job, cancel)
        if not (job.baseline or job.check) and self.state.best_id in (None, run.experiment):
            return self._measure_reference(attempt, listing, recorder)
        made = attempt(listing, recorder)
        if new := (made.usage.read & listing.files.keys()) - self._inputs.present:
            self.unchanged_files(cancel, known_changes=new)
        self._remember(listing, made)
        return made.result

    def _measure_reference(
        self, attempt: Callable[[Listing, Recorder], _Attempt], listing: Listing, recorder: Recorder
    ) -> Result:
        """The run that others will be compared with.

        What it writes is an output. If it may have read an old one, it is tried again without. That try
        takes its place if it scores and makes the file itself; otherwise the file is an input.
        """
        made = attempt(listing, recorder)
        outputs, needed = set(self._inputs.outputs), set[str]()
        groups = self._suspects(listing, made)
        while groups:
            suspects = groups.pop(0)
            log.info("#%d runs again without a file that an earlier run may have left", recorder.experiment)
            with recorder.second_try() as second:
                other = attempt(_without_outputs(listing, outputs | suspects), second)
                if other.result.score is not None and suspects & set(map(numberless, other.usage.written)):
                    recorder.adopt(second)
                    made, outputs = other._replace(linked=made.linked), outputs | suspects
                elif 1 < len(suspects) <= MOST_SUSPECTS:
                    groups += [{one} for one in sorted(suspects)]
                else:
                    needed |= suspects
        if made.result.score is not None:
            outputs |= self._as_outputs(made.usage.written) - needed
        visible = _without_outputs(listing, outputs)
        with self._lock:
            self._inputs.outputs, self._inputs.present = outputs, set(visible.files)
            self._inputs.read = {path: it for path, it in self._inputs.read.items() if path in visible.files}
        self._remember(visible, made, save=True)
        self.old_outputs = sorted(listing.files.keys() - visible.files.keys())
        if self.old_outputs:
            self._report_old_outputs(self.old_outputs)
        return made.result

    def unchanged_files(self, cancel: threading.Event, known_changes: Collection[str] = ()) -> Listing:
        """Raises InputsChanged, once the user seems to have finished changing them."""
        before = None
        for _ in range(MOST_WAITS):
            listing = self._files.listing(self._inputs.outputs)
            with self._lock:
                if not self._has_listed:
                    self._inputs.present, self._has_listed = set(listing.files), True
                changed = self._inputs.changes(self.workspace, listing.files).union(known_changes)
            if not changed:
                return listing
            stamps = {path: listing.files.get(path) for path in changed}
            if stamps == before:
                break
            before = stamps
            if cancel.wait(SETTLING):
                raise Cancelled
        with self._lock:
            inputs = self._inputs.after_change(self.workspace, listing.files, self._linked(listing))
        raise InputsChanged(sorted(changed), inputs)

    def accept(self, change: InputsChanged) -> None:
        with self._lock:
            self._inputs = change.inputs
            self._inputs.save(self.folder.inputs)

    def _attempt(
        self, commit: str, job: Job, cancel: threading.Event, listing: Listing, recorder: Recorder
    ) -> _Attempt:
        editable, first = self._campaign.files_at(commit), self._campaign.files_at(self.state.start)
        place = scratch.worker_folder(self.folder, job.worker)
        copy = self._copies.setdefault(job.worker, WorkerCopy(self.git, place))
        linked = self._linked(listing)
        with copy.at(commit, editable, listing, linked) as usage, scratch.fresh(self.folder) as folder:
            job = with_paths(replace(job, code=place, folder=folder), listing)
            result = self._make(commit, job, recorder, cancel)
        edited = {path for path, text in editable.items() if text != first.get(path)}
        if not self._knows_reads:
            usage.read = {
                path for path in listing.files.keys() - editable.keys() if not is_unlikely_input(path)
            }
            usage.listed = {".", *listing.folders}
        elif edited and edited <= usage.read_editable:
            result = msgspec.structs.replace(result, read_edit=True)
        if changed := self._changed_under(usage, listing, linked):
            self.unchanged_files(cancel, known_changes=changed)
        return _Attempt(result, usage, linked)

    def _changed_under(self, usage: Usage, listing: Listing, linked: set[str]) -> set[str]:
        """The files that a run used, and did not get as they were listed: it may have met one half saved."""
        links = usage.read & linked  # a link shows a change at once, even in mid-run
        changed = {path for path in links if not has_stamp(f"{self.workspace}/{path}", listing.files[path])}
        with self._lock:
            missed = (usage.missing & self._inputs.read.keys()) | found_in(usage.listed, usage.missing)
        return changed | missed | (usage.read & usage.changed)

    def _remember(self, listing: Listing, made: _Attempt, *, save: bool = False) -> None:
        with self._lock:
            inputs = self._inputs
            read, listed = made.usage.read - inputs.read.keys(), made.usage.listed - inputs.listed
            inputs.remember(self.workspace, listing.files, read, made.linked)
            inputs.listed |= listed
            if save or listed or not read.isdisjoint(listing.files):
                inputs.save(self.folder.inputs)

    def _as_outputs(self, paths: Collection[str]) -> set[str]:
        """The user's grant keeps a file in sight."""
        settings = self.state.settings
        granted = tuple(f"{name}/" for name in settings.allow_read + settings.held_out)
        return {numberless(path) for path in paths if not f"{path}/".startswith(granted)}

    def _suspects(self, listing: Listing, made: _Attempt) -> list[set[str]]:
        """Groups of files that it read and that may be old outputs.

        They are like those that it wrote, or it failed on them, or they look like a model or a program.
        """
        result, usage, linked = made
        read, written = usage.read & listing.files.keys(), self._as_outputs(usage.written)
        old = read - _without_outputs(listing, written).files.keys()
        groups = [written & {numberless(str(up)) for path in old for up in (path, *Path(path).parents)}]
        if result.score is None:
            groups.append(self._as_outputs([path for path in linked & read if path in result.excerpt]))
        elif self._knows_reads:
            untracked = read - self._files.tracked - old
            saved = self._as_outputs([*filter(self._looks_made, untracked)])
            groups += [{one} for one in sorted(saved) if len(saved) <= MOST_SUSPECTS]
        return [group for group in groups if group]

    def _looks_made(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        return name.rpartition(".")[2] in _SAVED if "." in name else os.access(self.workspace / path, os.X_OK)

    def _linked(self, listing: Listing) -> set[str]:
        return too_large(listing, self._files.tracked, self._room)

    @cached_property
    def _room(self) -> int:
        settings, here = self.state.settings, self.state.conditions
        if settings.ray:
            return SENT
        return room(
            scratch.root(self.folder), settings.workers, sandboxed=bool(here and here.files_protected)
        )

    @cached_property
    def _files(self) -> FilesOnDisk:
        return FilesOnDisk(self._campaign)

    @cached_property
    def _knows_reads(self) -> bool:
        with scratch.fresh(self.folder) as folder:
            return not self.state.settings.ray and records_reads(folder)


def has_same_files(campaign: CampaignReader) -> bool:
    """Whether the workspace is known to hold what the campaign's last runs used."""
    if not (inputs := Inputs.load(campaign.folder.inputs)):
        return False
    with suppress(UserError):  # a grant that is gone
        return not inputs.changes(campaign.folder.workspace, visible_files(campaign).files)
    return False


def visible_files(campaign: CampaignReader) -> Listing:
    inputs = Inputs.load(campaign.folder.inputs)
    return FilesOnDisk(campaign).listing(inputs.outputs if inputs else set())


def _without_outputs(listing: Listing, outputs: set[str]) -> Listing:
    """An output that is a folder takes all that is in it along."""
    if not outputs:
        return listing
    gone = {path for path in listing.folders if numberless(path) in outputs}
    inside = tuple(f"{path}/" for path in gone)
    # Most files begin like no output, which is quicker to tell.
    starts = tuple({output.partition("#")[0] for output in outputs})

    def stays(path: str) -> bool:
        return not path.startswith(starts) or not (numberless(path) in outputs or path.startswith(inside))

    return replace(
        listing,
        files={path: stamp for path, stamp in listing.files.items() if stays(path)},
        folders=set(filter(stays, listing.folders)),
        links={path: target for path, target in listing.links.items() if not path.startswith(inside)},
    )
