"""What the user is looking at: the campaign, and where they are in it. Every part draws from this."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ..campaign.source import Attachment, Controls, Offer
from ..campaign.state import Experiment, Run, State
from ..campaign.streams import Activity, Step
from ..errors import UserError
from .render.lines import Span

T = TypeVar("T")
InBackground = Callable[
    [Callable[[], Any], Callable[[Any], None]], None
]  # the work, and what takes its result

FETCHED_LIMIT = 16


class ViewModel:
    def __init__(self, attachment: Attachment, theme: str, in_background: InBackground) -> None:
        self.theme = theme
        self.stamp = 0  # grows whenever anything that is drawn from here may have changed
        self.pane = "history"  # the one that takes the keys
        self._in_background = in_background
        self._last_state, self._replacements = attachment.record.state, 0
        self.attach(attachment)

    def attach(self, attachment: Attachment) -> None:
        self.attachment, self.record = attachment, attachment.record
        self._offers: tuple[Hashable, tuple[Offer, ...]] = None, ()
        self.selected: int | None = None  # None follows whatever is live
        self.chosen_run: tuple[int, int] | None = None  # an experiment's id, and one of its runs' numbers
        self.to_compare: int | None = None
        self.flash: Span | None = None  # the answer to the last key
        self.news = ""  # what happened while the user was away
        self.fault = ""  # why the record cannot be read just now
        self._fetched: dict[Hashable, Any] = {}
        self._derived: dict[Callable[[State], Any], tuple[Hashable, Any]] = {}
        self.touch()

    def touch(self) -> None:
        self.stamp += 1

    @property
    def state(self) -> State:
        return self.record.state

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
        running = [experiments[number] for number in state.in_flight]
        ideas = [experiment for experiment in running if experiment.status == "pending"]
        return next(iter(state.waiting() or ideas or running or state.undecided() or experiments[-1:]), None)

    def shown_or_problem(self) -> Experiment:
        if not self.shown:
            raise UserError("There is no experiment yet.")
        return self.shown

    def controls_or_problem(self) -> Controls:
        if not self.attachment.controls:
            raise UserError("This screen only watches: nothing can be changed from here.")
        return self.attachment.controls

    def run_of(self, experiment: Experiment) -> Run | None:
        """The run to chart: the one chosen, else the one in flight, else the last that the verdict used."""
        chosen = [run for run in experiment.runs if (experiment.id, run.number) == self.chosen_run]
        judged = [run for run in experiment.runs if run.purpose == "verdict"]
        return (
            next(iter(chosen), None) or experiment.running or next(reversed(judged or experiment.runs), None)
        )

    def steps(self, experiment: Experiment, run: Run | None) -> list[Step]:
        return self.record.steps(experiment, run) if run else []

    def activity_of(self, experiment: Experiment) -> Activity | None:
        return next((doing for doing in self.record.activities if doing.experiment == experiment.id), None)

    def activity(self, phase: str) -> Activity | None:
        return next((doing for doing in self.record.activities if doing.phase == phase), None)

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
