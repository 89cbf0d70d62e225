"""What the screen and the reports read a campaign through, whether it is ours or another tool's."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..script.edits import Files
from .commands import Command, Reply
from .state import Experiment, Run, State
from .storage.folder import CampaignFolder
from .streams import Activity, Entry, Step

LEFT_OUT = "\\ Left out of this diff: "  # begins the last line of a diff that is not whole


class CampaignSource(Protocol):
    """Read-only. Steps and entries are cached: the same list comes back, grown, so do not change it."""

    @property
    def state(self) -> State: ...

    @property
    def alive(self) -> bool:
        """Whether something is driving the campaign now."""

    @property
    def activities(self) -> list[Activity]: ...

    @property
    def warnings(self) -> list[str]:
        """What the reader should know about the files themselves, such as lines that could not be read."""

    def refresh(self) -> bool:
        """Catch up with the disk, cheaply; true if state, alive or activities changed."""

    def files(self, commit: str) -> Files | None:
        """The editable files at a commit; None where git does not have them."""

    def diff(self, experiment: Experiment, against: Experiment | None = None) -> str | None:
        """A unified diff from `against` (by default its own parent); None where git does not have it."""

    def transcript(self, experiment: Experiment) -> list[Entry]: ...

    def thinking(self, slot: int) -> list[Entry]:
        """The transcript of an idea that has no id yet."""

    def steps(self, experiment: Experiment, run: Run) -> list[Step]: ...

    def log(self, experiment: Experiment, run: Run) -> Path | None:
        """The run's raw output, which may be very large."""


@dataclass(frozen=True)
class Offer:
    """What the screen proposes and the user may accept: a better agent, or taking over a checkout."""

    title: str
    detail: str
    accept: Callable[[], "Attachment"]


class Controls(Protocol):
    """Both calls block, and raise UserError."""

    def send(self, command: Command) -> Reply: ...

    def start(self, *, requests_only: bool = False) -> None:
        """Start a detached supervisor on a campaign that has none, perhaps only for the runs asked for."""


@dataclass(frozen=True)
class Attachment:
    """What the screen is opened on. Without controls it only watches."""

    source: CampaignSource
    controls: Controls | None = None
    offers: Callable[[], tuple[Offer, ...]] = tuple  # ask again when the conditions or settings change
    identity: str = ""  # stable for one campaign, to remember when the user last looked
    open_other: Callable[[CampaignFolder], "Attachment"] | None = None  # another of the workspace's campaigns
