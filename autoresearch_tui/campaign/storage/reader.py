"""One of our own campaigns, read from its folder."""

from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import msgspec

from ...errors import UserError
from ...files import Tail
from ...script.edits import Files
from .. import metrics
from ..repository import editable, refs
from ..repository.git import Git, GitFailed
from ..state import Experiment, Run, State
from ..streams import Activity, Entry, Step
from .folder import CampaignFolder
from .journal import Journal


class CampaignReader:
    """A CampaignSource. Each thread that follows a campaign opens its own."""

    def __init__(self, folder: CampaignFolder) -> None:
        folder.check_format()
        if not folder.journal.is_file() and not folder.has_backup():
            raise UserError(f"{folder.path} holds no campaign: it has no {folder.journal.name}.")
        self.folder = folder
        self.journal = Journal(folder.journal, folder.backup)
        self.alive = False
        self.activities: list[Activity] = []
        self._entries = lru_cache(12)(lambda path: Tail(path, Entry))
        self._steps = lru_cache(24)(lambda path: Tail(path, Step))
        self._files = lru_cache(64)(lambda commit, _: editable.read(self.git, self.state.settings, commit))
        self._diffs = lru_cache(64)(lambda old, new: self.git.diff(old, new))
        self.refresh()

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def warnings(self) -> list[str]:
        found = [f"{self.journal.damage} Nothing after it is shown."] if self.journal.damage else []
        with suppress(FileNotFoundError):
            found += self.folder.branch_notice.read_text(errors="replace").splitlines()
        return found + metrics.warnings(self.state)

    def disagreement(self) -> str:
        """What the journal lacks of the campaign, if anything: writing from it would then lose commits."""
        tag = self.state.tag or self.folder.path.name
        present = self.git.refs(refs.experiment_refs(tag), refs.branch_ref(tag))
        self.journal.catch_up()  # after git, which a supervisor writes second
        found = refs.unknown_to(self.state, tag, present, backed_up=self.folder.has_backup())
        return self.journal.damage or (found and f"{self.folder.journal} is behind git, which has {found}.")

    def require_writable(self) -> None:
        tag, name = self.state.tag, self.folder.path.name
        if tag not in ("", name):
            raise UserError(
                f"experiments/{name} is a copy of campaign {tag}, so it can only be read. Use --tag {tag}, "
                f"rename the folder to experiments/{tag}, or start a new campaign from it with --from {name}."
            )
        if found := self.disagreement():
            raise UserError(
                f"{found} Nothing was changed. `history` and `export` still work, and "
                f"`autoresearch run --from {name}` carries on from the best code in a new campaign."
            )

    @cached_property
    def git(self) -> Git:
        return Git(self.folder.workspace)

    def refresh(self) -> bool:
        before = self.alive, self.activities
        held = self.folder.is_locked()  # before the journal, or a clean stop could look like a death
        grew = self.journal.catch_up()
        self.alive = held and self.state.pid is not None
        self.activities = self._read_activities() if self.alive else []
        return grew or before != (self.alive, self.activities)

    def _read_activities(self) -> list[Activity]:
        try:
            return msgspec.json.decode(self.folder.live.read_bytes(), type=list[Activity])
        except (FileNotFoundError, ValueError):
            return []

    def files(self, commit: str) -> Files | None:
        if (files := self._files(commit, self.state.settings.file)) is None:
            self._files.cache_clear()  # the failure may pass
        return files

    def files_at(self, commit: str) -> Files:
        """As `files`, for work that cannot go on without them."""
        if (files := self.files(commit)) is None:
            raise GitFailed(
                f"The repository has no {editable.names(self.state.settings)} at commit {commit[:7]}. "
                "A campaign needs the .git folder that it was made with."
            )
        return files

    def shown_to_agents(self, commit: str) -> dict[str, int]:
        """The commit's files that an agent may read, with their bytes."""
        sizes, settings = self.git.sizes(commit), self.state.settings
        return {path: size for path, size in sizes.items() if not settings.is_held_out(path)}

    def diff(self, experiment: Experiment, against: Experiment | None = None) -> str | None:
        return self._diffs(against.code.commit if against else experiment.code.parent, experiment.code.commit)

    def transcript(self, experiment: Experiment) -> list[Entry]:
        return self._entries(self.folder.transcript(experiment.id)).read()

    def thinking(self, slot: int) -> list[Entry]:
        return self._entries(self.folder.thinking(slot)).read()

    def steps(self, experiment: Experiment, run: Run) -> list[Step]:
        return self._steps(self.folder.steps(experiment.id, run.name)).read()

    def log(self, experiment: Experiment, run: Run) -> Path | None:
        path = self.folder.log(experiment.id, run.name)
        return path if path.is_file() else None
