"""Everything that can happen in a campaign. The journal is a list of these; fold.py gives their meaning."""

import time
from typing import Literal

from msgspec import Struct, field

from .settings import Settings
from .values import Code, Conditions, Decider, Evidence, Kind, Purpose, Result, RunKind, Status, Usage


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True, tag_field="event", gc=False):
    at: float = field(default_factory=lambda: round(time.time(), 3))


class Created(Event, frozen=True):
    """Comes again where a campaign that has no baseline yet starts over from the files on disk."""

    tag: str
    settings: Settings
    start: str  # the commit that holds the files that the campaign starts from
    carried: bool = False  # the script is an earlier campaign's best, not the one on disk
    inherited: tuple[str, ...] = ()  # one line for each idea of a campaign that this one continues


class Configured(Event, frozen=True):
    settings: Settings
    names: tuple[str, ...]  # the options that the user gave


class Prepared(Event, frozen=True):
    conditions: Conditions


class Started(Event, frozen=True):
    pid: int


class Stopped(Event, frozen=True):
    reason: str
    failed: bool = False


class Paused(Event, frozen=True):
    reason: str
    by_user: bool = False


class Resumed(Event, frozen=True):
    pass


class Opened(Event, frozen=True):
    experiment: int
    kind: Kind
    author: str  # the agent's name, or "user"
    description: str
    code: Code
    usage: Usage = Usage()
    thinking_seconds: float = 0.0
    targets: tuple[int, ...] = ()  # the experiments that it reverts, restores or retries


class Amended(Event, frozen=True):
    experiment: int
    why: Literal["repair", "merge"]
    code: Code


class RunStarted(Event, frozen=True):
    experiment: int
    run: int
    kind: RunKind
    purpose: Purpose
    seed: int
    budget: float | None
    worker: int
    pace: float | None = None


class RunFinished(Event, frozen=True):
    experiment: int
    run: int
    result: Result


class RunDropped(Event, frozen=True):
    """The experiment's last run was cut short, or crashed, through no fault of its code."""

    experiment: int
    run: int


class WorkerFailed(Event, frozen=True):
    """The best code crashed on this worker, which gets nothing but checks until one passes."""

    worker: int
    reason: str
    failures: int  # in a row
    until: float  # the next check


class WorkerMended(Event, frozen=True):
    worker: int


class Asked(Event, frozen=True):
    experiment: int
    about: Literal["run", "keep"]
    evidence: str = ""


class Answered(Event, frozen=True):
    """The open question is settled in the experiment's favour."""

    experiment: int
    by: Decider


class Decided(Event, frozen=True):
    experiment: int
    status: Status
    by: Decider
    reason: str
    evidence: Evidence | None = None


class Promoted(Event, frozen=True):
    """The experiment's commit is the best, and the branch moves to it."""

    experiment: int


class Acknowledged(Event, frozen=True):
    command: str
    ok: bool
    message: str


class Said(Event, frozen=True):
    message: int
    text: str


class Heard(Event, frozen=True):
    """The agent has read every message up to this one."""

    message: int


class Withdrawn(Event, frozen=True):
    message: int


class Spent(Event, frozen=True):
    usage: Usage
    experiment: int | None = None  # for a repair; an idea's usage comes with Opened


class NotebookWritten(Event, frozen=True):
    text: str


class AgentAway(Event, frozen=True):
    """The chosen agent cannot work, until the given time or until the user does something."""

    why: Literal["waiting", "cap", "broken"]
    reason: str
    until: float | None = None


class AgentBack(Event, frozen=True):
    pass


AnyEvent = (
    Created | Configured | Prepared | Started | Stopped | Paused | Resumed
    | Opened | Amended | RunStarted | RunFinished | RunDropped | Asked | Answered | Decided | Promoted
    | Acknowledged | Said | Heard | Withdrawn | Spent | NotebookWritten | AgentAway | AgentBack
    | WorkerFailed | WorkerMended
)  # fmt: skip
