"""The one writer of a campaign: whoever holds its lock."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import msgspec

from ... import files
from ...campaign.events import Event, Opened, RunDropped
from ...campaign.repository import refs
from ...campaign.repository.git import GitFailed
from ...campaign.settings import Settings
from ...campaign.state import State
from ...campaign.storage.folder import CampaignFolder
from ...campaign.storage.reader import CampaignReader
from ...errors import UserError, is_disk_full
from ...redact import redact
from .git_sync import GitSync

log = logging.getLogger("autoresearch")

RETRY_SECONDS = 2.0
PACK_EVERY = 100  # experiments, each of which leaves about seven loose objects in git


class Busy(UserError):
    """Another process holds the campaign's lock."""


class CampaignWriter:
    def __init__(self, folder: CampaignFolder) -> None:
        self.folder = folder
        self.campaign = CampaignReader(folder)
        self.state = self.campaign.state
        self.listeners: list[Callable[[State, Event], None]] = []
        self.disk_was_full = False
        self._sync = GitSync(self.campaign)
        self._tried = 0.0

    def recover(self) -> None:
        """Set right what the last writer left half done. Its runs died with it."""
        self.campaign.require_writable()
        self.folder.make()
        self.campaign.journal.restore()
        if self.state.tag:
            self._sync.find_stale()
            self.record(*self.dropped_runs())

    def dropped_runs(self) -> list[Event]:
        return [RunDropped(experiment=number, run=run.number) for number, run in self.state.in_flight.items()]

    def record(self, *events: Event) -> None:
        """Journal the events as one transaction, then bring git and the derived files up to them."""
        events = _without_keys(events)
        if events:
            self._append(events)
            self._sync.mark(events)
        self._flush(pack=any(isinstance(e, Opened) and (e.experiment + 1) % PACK_EVERY == 0 for e in events))
        for event in events:
            for listener in self.listeners:
                listener(self.state, event)

    def retry_sync(self) -> None:
        if self._sync.behind and time.monotonic() - self._tried > RETRY_SECONDS:
            self._flush()

    def _append(self, events: Sequence[Event]) -> None:
        try:
            self.campaign.journal.append(events)
        except OSError as error:
            self.survive_full_disk(error)
            self.campaign.journal.append(events)

    def _flush(self, *, pack: bool = False) -> None:
        self._tried = time.monotonic()
        try:
            self._sync.flush()
            if pack:
                git, tag = self.campaign.git, self.state.tag
                ours = git.refs(refs.experiment_refs(tag), refs.earlier_refs(tag), refs.notes_ref(tag))
                git.pack(self.state.start, ours.values())
        except GitFailed as error:  # such as a ref that the user's git gc has locked
            log.warning("%s The journal is safe, and git will be tried again.", error)
        except OSError as error:
            self.survive_full_disk(error)

    def survive_full_disk(self, error: OSError) -> None:
        """Give up the reserve, so that the journal has room to say what happened. Other errors pass."""
        if not is_disk_full(error):
            raise error
        self.folder.reserve.unlink(missing_ok=True)
        self.disk_was_full = True


def _without_keys(value: Any) -> Any:
    """Settings stay whole, since runs need them. One that holds a key is refused when it is given."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, tuple):
        return tuple(map(_without_keys, value))
    if isinstance(value, msgspec.Struct) and not isinstance(value, Settings):
        fields = msgspec.structs.asdict(value)
        return msgspec.structs.replace(value, **{name: _without_keys(each) for name, each in fields.items()})
    return value


@contextmanager
def writing(folder: CampaignFolder, timeout: float = 5.0) -> Iterator[CampaignWriter]:
    """Take the lock and recover. The timeout allows for a command that holds it for a moment."""
    folder.check_format()
    with ExitStack() as locks:
        for path in folder.locks:
            path.parent.mkdir(parents=True, exist_ok=True)
            if (held := files.acquire_lock(path, timeout)) is None:
                raise already_running(folder)
            locks.enter_context(held)
        writer = CampaignWriter(folder)
        writer.recover()
        yield writer


def already_running(folder: CampaignFolder) -> Busy:
    return Busy(
        f"Campaign {folder.path.name} is already running. "
        "`autoresearch` opens its screen, and `autoresearch stop` stops it."
    )
