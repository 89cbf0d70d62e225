"""Where a campaign's files are, and which campaigns a workspace has."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from .. import files
from ..errors import UsageError, UserError

FORMAT = 2
_TAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*")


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

    @property
    def inbox(self) -> Path:
        return self.path / "inbox"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def live(self) -> Path:
        return self.path / "live.json"

    @property
    def results(self) -> Path:
        return self.path / "results.tsv"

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

    def experiment(self, number: int) -> Path:
        return self.path / f"{number:04}"

    def transcript(self, number: int) -> Path:
        return self.experiment(number) / "transcript.jsonl"

    def log(self, number: int, run: int) -> Path:
        return self.experiment(number) / f"run-{run}.log"

    def steps(self, number: int, run: int) -> Path:
        return self.experiment(number) / f"run-{run}.steps.jsonl"

    def weights(self, number: int) -> Path:
        return self.experiment(number) / "weights.safetensors"

    def holds_campaign(self) -> bool:
        """False for the shell that a kill during creation leaves, and for a folder of the user's."""
        if not self.journal.is_file():
            return False
        with self.journal.open("rb") as file:
            first = file.readline()
        return self.manifest.is_file() or (first.startswith(b'[{"event":"Created"') and first.endswith(b"\n"))

    def is_free(self) -> bool:
        names = {path.name for path in self.path.glob("*")}
        is_shell = self.lock.name in names and names <= {self.lock.name, self.journal.name, ".gitignore"}
        return not self.path.is_file() and (not names or (is_shell and not self.holds_campaign()))

    def check_format(self) -> None:
        """Refuse a campaign from a later release before reading or writing anything else."""
        text = self.manifest.read_text(encoding="utf-8-sig") if self.manifest.is_file() else ""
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
    """The workspace's campaigns: one that is running first, then the one whose supervisor worked last."""
    found = (CampaignFolder(path.parent) for path in workspace.glob("experiments/*/journal.jsonl"))
    return sorted(filter(CampaignFolder.holds_campaign, found), key=_recency, reverse=True)


def _recency(folder: CampaignFolder) -> tuple[bool, int]:
    return files.is_locked(folder.lock), (
        folder.live if folder.live.exists() else folder.journal
    ).stat().st_mtime_ns
