"""One of our own campaigns, read from its folder."""

from functools import cached_property, lru_cache
from pathlib import Path

import msgspec

from .. import files
from ..errors import UserError
from ..files import Tail
from .folder import CampaignFolder
from .git import Git
from .journal import Journal
from .state import Experiment, Run, State
from .streams import Activity, Entry, Step


class CampaignReader:
    """A CampaignSource. Each thread that follows a campaign opens its own."""

    def __init__(self, folder: CampaignFolder) -> None:
        folder.check_format()
        if not folder.journal.is_file():
            raise UserError(f"{folder.path} holds no campaign: it has no {folder.journal.name}.")
        self.folder = folder
        self.journal = Journal(folder.journal)
        self.alive = False
        self.activities: list[Activity] = []
        self._entries = lru_cache(12)(lambda path: Tail(path, Entry))
        self._steps = lru_cache(24)(lambda path: Tail(path, Step))
        self._scripts = lru_cache(64)(lambda commit: self.git.read(commit, self.state.settings.file))
        self._diffs = lru_cache(64)(lambda old, new: self.git.diff(old, new, self.state.settings.file))
        self.refresh()

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def warnings(self) -> list[str]:
        head = self.folder.workspace / ".git" / "HEAD"
        if head.is_file() and head.read_bytes().rstrip().endswith(f"refs/heads/{self.state.branch}".encode()):
            return [f"{self.state.branch} is checked out, so it will not move until you switch away from it."]
        return []

    @cached_property
    def git(self) -> Git:
        return Git(self.folder.workspace)

    def refresh(self) -> bool:
        before = self.alive, self.activities
        held = files.is_locked(
            self.folder.lock
        )  # before the journal, or a clean stop could look like a death
        grew = self.journal.catch_up()
        self.alive = held and self.state.pid is not None
        self.activities = self._read_activities() if self.alive else []
        return grew or before != (self.alive, self.activities)

    def _read_activities(self) -> list[Activity]:
        try:
            return msgspec.json.decode(self.folder.live.read_bytes(), type=list[Activity])
        except (FileNotFoundError, ValueError):
            return []

    def script(self, commit: str) -> str | None:
        if (script := self._scripts(commit)) is None:
            self._scripts.cache_clear()  # the failure may pass
        return script

    def diff(self, experiment: Experiment, against: Experiment | None = None) -> str | None:
        return self._diffs(against.code.commit if against else experiment.code.parent, experiment.code.commit)

    def transcript(self, experiment: Experiment) -> list[Entry]:
        return self._entries(self.folder.transcript(experiment.id)).read()

    def thinking(self, slot: int) -> list[Entry]:
        return self._entries(self.folder.thinking(slot)).read()

    def steps(self, experiment: Experiment, run: Run) -> list[Step]:
        return self._steps(self.folder.steps(experiment.id, run.number)).read()

    def log(self, experiment: Experiment, run: Run) -> Path | None:
        path = self.folder.log(experiment.id, run.number)
        return path if path.is_file() else None
