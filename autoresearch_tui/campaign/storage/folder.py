"""Where a campaign's files are, and which campaigns a workspace has."""

import os
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ... import files
from ...errors import UsageError, UserError
from ..repository import refs
from ..repository.git import Git

FORMAT = 2
_TAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*")
_CREATED = re.compile(rb'\[\{"event":"Created".*?"tag":"([\w.-]+)".*\n')


@dataclass(frozen=True)
class CampaignFolder:
    path: Path  # <workspace>/experiments/<tag>

    @property
    def workspace(self) -> Path:
        return self.path.parent.parent

    @property
    def manifest(self) -> Path:
        return self.path / "campaign.toml"

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @cached_property
    def backup(self) -> Path | None:
        """The journal's second copy, beside the refs that it describes and out of reach of `git clean`."""
        backups = _backups(self.workspace) if self.path.parent.name == "experiments" else None
        return backups and backups / self.path.name / self.journal.name

    @property
    def inbox(self) -> Path:
        return self.path / "inbox"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def locks(self) -> list[Path]:
        """The writer holds both. The one beside the backup stays when the folder is deleted or replaced."""
        return [self.backup.with_name(self.lock.name), self.lock] if self.backup else [self.lock]

    @property
    def branch_notice(self) -> Path:
        return self.path / "branch-notice.txt"

    @property
    def live(self) -> Path:
        return self.path / "live.json"

    @property
    def results(self) -> Path:
        return self.path / "results.tsv"

    @property
    def inputs(self) -> Path:
        return self.path / "inputs.json"

    @property
    def reserve(self) -> Path:
        return self.path / "reserve"

    @property
    def identity(self) -> str:
        """A name for this campaign on this machine."""
        return f"{self.path.name}-{zlib.crc32(bytes(self.path.resolve())):08x}"

    @property
    def supervisor_log(self) -> Path:
        return self.path / "supervisor.log"

    def thinking(self, slot: int) -> Path:
        return self.path / "thinking" / f"{slot}.jsonl"

    def proposal(self, slot: int) -> Path:
        return self.path / "thinking" / f"{slot}.proposal.json"

    def saved_proposals(self) -> dict[int, Path]:
        """By slot."""
        slots = (path.name.partition(".")[0] for path in self.path.glob("thinking/*.proposal.json"))
        return {int(slot): self.proposal(int(slot)) for slot in sorted(slots) if slot.isdecimal()}

    def experiment(self, number: int) -> Path:
        return self.path / f"{number:04}"

    def transcript(self, number: int) -> Path:
        return self.experiment(number) / "transcript.jsonl"

    def log(self, number: int, run: int | str) -> Path:
        return self.experiment(number) / f"run-{run}.log"

    def steps(self, number: int, run: int | str) -> Path:
        return self.experiment(number) / f"run-{run}.steps.jsonl"

    def as_written(self, number: int) -> Path:
        return self.experiment(number) / "as-written.json"

    def weights(self, number: int) -> Path:
        return self.experiment(number) / "weights.safetensors"

    def make(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock.touch()  # first, since it marks the folder as ours
        if not (ignore := self.path / ".gitignore").exists() or not ignore.stat().st_size:
            ignore.write_text("*\n")
        self.journal.open("ab").close()

    def is_locked(self) -> bool:
        return any(map(files.is_locked, self.locks))

    def has_backup(self) -> bool:
        return self.backup is not None and self.backup.is_file()

    def holds_campaign(self) -> bool:
        """False for the empty files that a kill during creation leaves, and for a folder of the user's."""
        if self.has_backup() and (self.manifest.is_file() or self.journal.is_file() or self.is_locked()):
            return True
        return self.journal.is_file() and (self.manifest.is_file() or self._stored_tag() is not None)

    def can_be_restored(self) -> bool:
        """Of a deleted folder. A user who has deleted the refs too wants the campaign gone."""
        tag = self.path.name
        return self.has_backup() and bool(Git(self.workspace).refs(refs.experiment_refs(tag)))

    def is_copy(self) -> bool:
        return self._stored_tag() not in (None, self.path.name)

    def _stored_tag(self) -> str | None:
        if not self.journal.is_file():
            return None
        with self.journal.open("rb") as file:
            found = _CREATED.match(file.readline())
        return found[1].decode() if found else None

    def is_free(self) -> bool:
        names = {path.name for path in self.path.glob("*")}
        is_half_made = self.lock.name in names and names <= {self.lock.name, self.journal.name, ".gitignore"}
        return not self.path.is_file() and (not names or (is_half_made and not self.holds_campaign()))

    def check_format(self) -> None:
        """Refuse a campaign from a later release before reading or writing anything else."""
        text = self.manifest.read_text("utf-8-sig", "replace") if self.manifest.is_file() else ""
        found = re.search(r"^format\s*=\s*(\d+)", text, re.MULTILINE)
        if found and int(found[1]) > FORMAT:
            raise UserError(
                f"Campaign {self.path.name} is stored in format {found[1]}, and this version reads up to "
                f"format {FORMAT}. Upgrade autoresearch-tui to open it."
            )


def folder_for(workspace: Path, tag: str) -> CampaignFolder:
    if len(tag) > 64 or not _TAG.fullmatch(tag) or tag.endswith(".lock"):
        raise UsageError(f"A tag is up to 64 letters, digits, dashes, dots and underscores; {tag!r} is not.")
    return CampaignFolder(workspace / "experiments" / tag)


def campaigns(workspace: Path) -> list[CampaignFolder]:
    """The workspace's campaigns: one that is running, then by when a supervisor last worked, copies last."""
    places = filter(None, (workspace / "experiments", _backups(workspace)))
    names = {path.parent.name for place in places for path in place.glob("*/journal.jsonl")}
    found = (CampaignFolder(workspace / "experiments" / name) for name in sorted(names))
    return sorted(filter(CampaignFolder.holds_campaign, found), key=_recency, reverse=True)


def _recency(folder: CampaignFolder) -> tuple[bool, bool, int]:
    written = (path.stat().st_mtime_ns for path in (folder.live, folder.journal) if path.exists())
    return folder.is_locked(), not folder.is_copy(), next(written, 0)


def _backups(workspace: Path) -> Path | None:
    """In `git rev-parse --git-common-dir`, found without the cost of starting git."""
    git = workspace / ".git"
    if git.is_file():  # a linked worktree or a submodule
        git = workspace / os.fsdecode(git.read_bytes()).removeprefix("gitdir: ").rstrip("\n")
    if (common := git / "commondir").is_file():
        git /= os.fsdecode(common.read_bytes()).rstrip("\n")
    return git / "autoresearch-journals" if git.is_dir() else None
