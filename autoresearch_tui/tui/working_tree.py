"""Notices that the user has edited an editable file on disk, so that the screen can offer to try it."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..campaign.repository import editable
from ..campaign.storage.reader import CampaignReader
from ..campaign.user_edits import NoEdit, UserEdits
from ..errors import UserError
from .view_model import InBackground, ViewModel

LOOK_SECONDS = 1.0

_Dates = dict[str, float | None]  # when each file was last written; None where it is not there


class WorkingTree:
    """One for each attachment. It asks git only when a file's date has changed."""

    def __init__(self, view: ViewModel, in_background: InBackground) -> None:
        self.view, self._in_background, self._source = view, in_background, view.source
        self._dates: _Dates | None = None
        self._next_look, self._is_looking = 0.0, False
        self._seen = len(view.state.experiments)

    def poll(self) -> None:
        campaign = self._source
        if not (
            isinstance(campaign, CampaignReader) and self.view.attachment.controls and campaign.state.best
        ):
            return
        if self._is_looking or time.monotonic() < self._next_look:
            return
        new, self._seen = campaign.state.experiments[self._seen :], len(campaign.state.experiments)
        if self.view.edited_on_disk and any(campaign.folder.as_written(one.id).exists() for one in new):
            self.view.edited_on_disk = []  # it was tried from a shell
            self.view.touch()
        self._next_look, before = time.monotonic() + LOOK_SECONDS, self._dates
        if before is None or before != _dates(campaign.folder.workspace, before):
            self._is_looking = True
            self._in_background(lambda: _look(campaign, before), self._found)

    def _found(self, found: tuple[_Dates, list[str]] | UserError) -> None:
        self._is_looking = False
        if not isinstance(found, UserError) and self.view.source is self._source:
            self._dates, self.view.edited_on_disk = found


def _look(campaign: CampaignReader, before: _Dates | None) -> tuple[_Dates, list[str]]:
    """The files' dates, and those that hold an edit. At first, those written since the user's last idea."""
    state, user = campaign.state, UserEdits(campaign)
    dates = _dates(campaign.folder.workspace, user.files)
    if before is None:
        ideas = (one.opened for one in reversed(state.experiments) if one.author == "user" and one.id)
        since = next(ideas, state.created)
        changed = [path for path, date in dates.items() if date and date > since]
    else:
        changed = [path for path, date in dates.items() if date != before.get(path, date)]
    try:
        is_edit = changed and not editable.is_same_code(state.settings, user.on_disk().files, user.files)
    except UserError as problem:  # where it conflicts, the key says so
        is_edit = not isinstance(problem, NoEdit)
    return dates, changed if is_edit else []


def _dates(workspace: Path, paths: Iterable[str]) -> _Dates:
    dates: _Dates = dict.fromkeys(paths)
    for path in dates:
        with suppress(OSError):
            dates[path] = (workspace / path).stat().st_mtime
    return dates
