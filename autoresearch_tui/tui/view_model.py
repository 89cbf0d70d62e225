"""What the user is looking at: the campaign, and where they are in it. Every part draws from this."""

import math
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from ..campaign.source import Attachment, Controls, Offer
from ..campaign.state import Experiment, Run, State
from ..campaign.storage.reader import CampaignReader
from ..campaign.streams import Activity, Step
from ..errors import UserError
from ..script.edits import Files
from .render.labels import StatusLabel, status_label

T = TypeVar("T")
# It is given the work, and what takes its result.
InBackground = Callable[[Callable[[], Any], Callable[[Any], None]], None]

FETCHED_LIMIT = 16
FLASH_SECONDS = 8


class Flash(NamedTuple):
    """The answer to the last key."""

    text: str
    role: str
    until: float


class ViewModel:
    def __init__(self, attachment: Attachment, theme: str, in_background: InBackground) -> None:
        self.theme = theme
        self.stamp = 0  # grows whenever anything that is drawn from here may have changed
        self.pane = "history"  # the one that takes the keys
        self.drafts: dict[str, Files] = {}  # the user's edits that have not been accepted, by commit
        self._in_background = in_background
        self._last_state, self._replacements = attachment.source.state, 0
        self.attach(attachment)

    def attach(self, attachment: Attachment) -> None:
        self.attachment, self.source = attachment, attachment.source
        self._offers: tuple[Hashable, tuple[Offer, ...]] = None, ()
        self.selected: int | None = None  # None follows whatever is live
        self.without_code: int | None = None  # an imported last row, in place of which the best is shown
        self.chosen_run: tuple[int, int] | None = None  # an experiment's id, and one of its runs' numbers
        self.to_compare: int | None = None
        self.flash: Flash | None = None
        self.since_last_visit = ""  # what has happened, in a sentence
        self.edited_on_disk: list[str] = []  # the editable files that hold an edit to offer
        self.read_error = ""  # why the campaign cannot be read just now
        self._fetched: dict[Hashable, Any] = {}
        self._derived: dict[Callable[[State], Any], tuple[Hashable, Any]] = {}
        self.touch()

    def touch(self) -> None:
        self.stamp += 1

    def tell(self, text: str, role: str, *, lasting: bool = False) -> None:
        self.flash = Flash(text, role, math.inf if lasting else time.monotonic() + FLASH_SECONDS)

    @property
    def state(self) -> State:
        return self.source.state

    @property
    def revision(self) -> Hashable:
        """Different for each change to the state, even where an importer replaces it with a new one."""
        if self.state is not self._last_state:
            self._last_state, self._replacements = self.state, self._replacements + 1
        return self._replacements, self.state.version

    @property
    def offers(self) -> tuple[Offer, ...]:
        if self._offers[0] != (basis := (self.state.settings, bool(self.state.conditions))):
            self._offers = basis, self.attachment.offers()
        return self._offers[1]

    @property
    def is_live(self) -> bool:
        return self.selected is None

    @property
    def shown(self) -> Experiment | None:
        """The experiment that the panes point at, and that keys act on."""
        experiments = self.state.experiments
        if self.selected is not None and self.selected < len(experiments):
            return experiments[self.selected]
        state = self.state
        if self.without_code == len(experiments) - 1 and not state.pending:
            return state.best
        running = [experiments[number] for number in state.in_flight]
        ideas = [experiment for experiment in running if experiment.status == "pending"]
        return next(iter(state.waiting() or ideas or running or state.undecided() or experiments[-1:]), None)

    def require_shown(self) -> Experiment:
        if not self.shown:
            raise UserError("There is no experiment yet.")
        return self.shown

    def require_controls(self) -> Controls:
        if not self.attachment.controls:
            raise UserError("This screen only watches: nothing can be changed from here.")
        return self.attachment.controls

    def require_own(self) -> CampaignReader:
        if not isinstance(self.source, CampaignReader):
            raise UserError("This is not one of the workspace's own campaigns.")
        return self.source

    def status(self, experiment: Experiment) -> StatusLabel:
        """The stage of a pending experiment takes the judge, so it is not worked out for each frame."""
        return self.derived(_pending_labels).get(experiment.id) or status_label(self.state, experiment)

    def run_of(self, experiment: Experiment) -> Run | None:
        """The run to chart: the chosen one, else the running one, else the last that the verdict used."""
        chosen = [run for run in experiment.runs if (experiment.id, run.number) == self.chosen_run]
        judged = [run for run in experiment.runs if run.purpose == "verdict"]
        running = self.state.in_flight.get(experiment.id) or experiment.running
        return next(iter(chosen), None) or running or next(reversed(judged or experiment.runs), None)

    def steps(self, experiment: Experiment, run: Run | None) -> list[Step]:
        return self.source.steps(experiment, run) if run else []

    def activity_of(self, experiment: Experiment) -> Activity | None:
        return next((doing for doing in self.source.activities if doing.experiment == experiment.id), None)

    def activity(self, phase: str) -> Activity | None:
        return next((doing for doing in self.source.activities if doing.phase == phase), None)

    def derived(self, compute: Callable[[State], T]) -> T:
        """Something that takes a pass over the whole campaign, worked out once for each change."""
        if compute not in self._derived or self._derived[compute][0] != self.revision:
            self._derived[compute] = self.revision, compute(self.state)
        value: T = self._derived[compute][1]
        return value

    def fetched(self, key: Hashable, work: Callable[[], T]) -> T | UserError | None:
        """Something that takes git, worked out in the background; None until it is there."""
        cache = self._fetched
        if key not in cache:
            if len(cache) >= FETCHED_LIMIT:
                del cache[next(iter(cache))]
            cache[key] = None
            self._in_background(work, lambda value: cache.update({key: value} if key in cache else {}))
        value: T | UserError | None = cache[key]
        return value

    def forget_fetched(self) -> None:
        self._fetched = {}


def _pending_labels(state: State) -> dict[int, StatusLabel]:
    return {experiment.id: status_label(state, experiment) for experiment in state.undecided()}
