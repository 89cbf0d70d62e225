"""Everything that can happen in a campaign. The journal is a list of these; fold.py gives their meaning."""

import time
from typing import Literal

from msgspec import Struct, field

from .settings import Settings
from .values import Code, Conditions, Decider, Evidence, Kind, Result, RunSpec, Status, Tried, Usage


def _now() -> float:
    return round(time.time(), 3)


class _Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True, tag_field="event", gc=False):
    at: float = field(default_factory=_now)


class Created(_Event, frozen=True):
    """Comes again where a campaign that has no baseline yet starts over from the files on disk."""

    tag: str
    settings: Settings
    start: str  # the commit that holds the files that the campaign starts from
    carried: bool = False  # the script is an earlier campaign's best, not the one on disk
    inherited: tuple[str, ...] = ()  # one line for each idea of a campaign that this one continues
    tried: Tried | None = None  # by the campaign that this one continues, if under the same conditions
    remarks: tuple[str, ...] = ()  # for the user: which of their files went into `start`


class Configured(_Event, frozen=True):
    settings: Settings
    names: tuple[str, ...]  # the options that the user gave


class Prepared(_Event, frozen=True):
    conditions: Conditions


class FilesChanged(_Event, frozen=True):
    """Files that runs use and agents do not edit, such as the data. No earlier run compares with a later."""

    paths: str  # the first few, in words


class OutputsFound(_Event, frozen=True):
    """The command makes these files of the workspace itself, so runs start without them."""

    paths: str


class Started(_Event, frozen=True):
    pid: int


class Stopped(_Event, frozen=True):
    reason: str
    failed: bool = False
    by_user: bool = False


class Paused(_Event, frozen=True):
    reason: str
    by_user: bool = False
    disk_full: bool = False  # then it resumes by itself
    streak: Literal["ties", "crashes"] | None = None  # of ideas in a row, if that is why


class Resumed(_Event, frozen=True):
    pass


class Opened(_Event, frozen=True):
    experiment: int
    kind: Kind
    author: str  # the agent's name, or "user"
    description: str
    code: Code
    usage: Usage = Usage()
    thinking_seconds: float = 0.0
    targets: tuple[int, ...] = ()  # the experiments that it reverts, restores or retries
    awaited: bool = False


class Amended(_Event, frozen=True):
    experiment: int
    why: Literal["repair", "merge", "memory"]  # memory: the micro-batch is halved
    code: Code
    description: str = ""  # in place of the experiment's


class RunStarted(RunSpec, kw_only=True, tag=True, tag_field="event", gc=False):
    run: int
    at: float = field(default_factory=_now)


class RunFinished(_Event, frozen=True):
    experiment: int
    run: int
    result: Result
    variant: int | None = None


class RunDropped(_Event, frozen=True):
    """The experiment's last run was cut short, or crashed, through no fault of its code."""

    experiment: int
    run: int


class WorkerFailed(_Event, frozen=True):
    """The best code crashed on this worker, which gets nothing but checks until one passes."""

    worker: int
    reason: str
    failures: int  # in a row
    until: float  # the next check


class WorkerMended(_Event, frozen=True):
    worker: int


class Asked(_Event, frozen=True):
    experiment: int
    about: Literal["run", "keep"]
    evidence: str = ""


class Answered(_Event, frozen=True):
    """The open question is settled in the experiment's favour."""

    experiment: int
    by: Decider


class Decided(_Event, frozen=True):
    experiment: int
    status: Status
    by: Decider
    reason: str
    evidence: Evidence | None = None
    gain: float | None = None
    flag: str = ""  # why a keep's gain is hard to believe
    note: str = ""  # the user's own words on why they rejected it


class Reassessed(_Event, frozen=True):
    """Later runs have changed what is known of a keep."""

    experiment: int
    score: float | None
    gain: float | None
    evidence: Evidence | None
    reason: str
    confirms: bool = False  # it was not confirmed before


class VerificationAsked(_Event, frozen=True):
    """The present best is to have this many pairs of verification runs in all."""

    pairs: int


class StudyAsked(_Event, frozen=True):
    """A new study of the present best begins, or an earlier one goes on to so many seeds in all."""

    study: int
    seeds: int
    budget: float | None = None


class VariantMade(_Event, frozen=True):
    """For the study under way."""

    experiment: int
    code: Code
    without: tuple[int, ...] = ()
    problem: str = ""
    superseded: bool = False
    group: str = ""


class StudyEnded(_Event, frozen=True):
    """Finished, aborted or interrupted. A stop of the campaign interrupts it too."""

    interrupted: bool = False


class Promoted(_Event, frozen=True):
    """The experiment's commit is the best, and the branch moves to it."""

    experiment: int


class Acknowledged(_Event, frozen=True):
    command: str
    ok: bool
    message: str
    conflict: bool = False
    experiment: int | None = None


class Said(_Event, frozen=True):
    message: int
    text: str
    once: bool = False


class Heard(_Event, frozen=True):
    """The agent has read every message up to this one."""

    message: int


class Withdrawn(_Event, frozen=True):
    """By the user or, for an idea that was queued once, because the agent has made its edit."""

    message: int


class Spent(_Event, frozen=True):
    usage: Usage
    experiment: int | None = None  # for a repair; an idea's usage comes with Opened


class DryRunFinished(_Event, frozen=True):
    seconds: float  # for which it had a worker


class NotebookWritten(_Event, frozen=True):
    text: str
    afresh: bool = False  # it was emptied after a long stall, and not by the agent


class AgentAway(_Event, frozen=True):
    """The chosen agent cannot work, until the given time or until the user does something."""

    why: Literal["waiting", "cap", "broken"]
    reason: str
    until: float | None = None
    rate_limited: bool = False
    alert: bool = False  # it calls the user, once for each row of failures


class AgentBack(_Event, frozen=True):
    pass


Event = (
    Created | Configured | Prepared | Started | Stopped | Paused | Resumed
    | Opened | Amended | RunStarted | RunFinished | RunDropped | Asked | Answered | Decided | Promoted
    | Acknowledged | Said | Heard | Withdrawn | Spent | NotebookWritten | AgentAway | AgentBack
    | WorkerFailed | WorkerMended | Reassessed | VerificationAsked | DryRunFinished
    | FilesChanged | OutputsFound
    | StudyAsked | VariantMade | StudyEnded
)  # fmt: skip
