"""The values that events carry. They are stored, so a field may be added, with a default, but not changed."""

from typing import Any, Literal

from msgspec import Struct

Status = Literal["pending", "kept", "reverted", "crashed", "other"]  # `other` only in imported campaigns
Kind = Literal["baseline", "idea", "revert", "undo"]
Decider = Literal["judge", "user"]
Evidence = Literal["confirmed", "within noise", "simpler", "noisy", "one seed"]
Seeding = Literal[
    "",  # the script takes our seed, or draws no random numbers
    "rewritten",  # it sets its own, which is changed for each repeat
    "fixed",  # it sets its own in a way that cannot be changed
    "unknown",  # it draws random numbers, and no seed was found
]
RunKind = Literal["trial", "full", "rerun"]
Purpose = Literal[
    "verdict",  # the first trial or full run of an idea, or the rerun of a close or spoiled one
    "audit",  # a full run of an idea that failed its trial, to check the trials
    "noise",  # a repeat of decided code, or its trial, that others are compared with
    "headline",  # a verification run, which no verdict may use
    "study",  # of a variant, and stored with it, where nothing that judges looks
    "check",  # the best code, run to tell a broken machine from broken ideas
]
Cause = Literal[
    "out of memory", "divergence", "exception", "timeout", "launch", "no score", "cheating", "aborted",
    "failed check",
]  # fmt: skip

FIRST_SEED = 42


class Conditions(Struct, frozen=True, kw_only=True):
    """What the scores of a campaign are measured under."""

    budget: float | None  # None where the user's own script keeps its own time
    takes_budget: bool = False  # whether a run can be made shorter, for a trial
    device: str = ""  # "NVIDIA H100 80GB HBM3", "CPU (2 cores)"
    device_kind: str = ""  # cuda, mps or cpu
    attention: str = ""
    compiled: bool = False
    tflops: int | None = None  # the speed of a GPU that the free steps and the scored tokens are sized for
    data: str = ""
    vocab_size: int | None = None  # this and the next three are known only of the included trainer
    context: int | None = None
    precision: str = ""  # of matrix products
    train_tokens: int | None = None  # in one pass over the training text
    memory_gb: float | None = None  # of the device
    fingerprints: dict[str, str] = {}  # of data, tokenizer and device; resuming needs the same
    scoring_version: int | None = None  # of the harness; resuming needs the same
    software: dict[str, str] = {}  # versions of what sets a run's speed; after a change the best is run again
    self_reported: bool = False
    seeding: Seeding = ""
    reference_seconds: float | None = None  # a reference step at this machine's usual speed
    wall_clock: bool = True  # or else the budget is seconds at that speed
    sandbox: str = "none"
    files_protected: bool = False
    network_protected: bool = False
    remarks: tuple[str, ...] = ()  # what the user should know: idle GPUs, no compiler


class Change(Struct, frozen=True, array_like=True, gc=False):
    """Of one constant, with its values as written."""

    name: str
    before: str
    after: str


class Code(Struct, frozen=True, kw_only=True, gc=False):
    """One commit of an experiment."""

    commit: str
    parent: str = ""  # the commit that its diff is taken against
    base: int | None = None  # the experiment that was best when it was made
    fingerprint: str = ""  # equal for scripts that differ only in comments and layout
    size: int = 0  # tokens of code, comments apart
    added: int = 0
    removed: int = 0
    changes: tuple[Change, ...] = ()
    changes_code: bool = False  # and not only constants


class Tried(Struct, frozen=True):
    """The code that earlier campaigns ran and did not keep."""

    fingerprints: dict[str, str]  # of their conditions
    outcomes: dict[str, dict[str, str]]  # by the fingerprint of the base's code, and then of the idea's


class RunSpec(Struct):
    """A run of an experiment's present commit, from the judge's asking for it to the runner's making it."""

    experiment: int
    kind: RunKind = "full"
    purpose: Purpose = "verdict"
    seed: int = 0
    budget: float | None = None
    worker: int | None = None  # None while any will do
    pace: float | None = None  # only in format 1, whose trials could be counted in steps
    variant: int | None = None  # of the experiment, which is run in its place

    def fields(self) -> dict[str, Any]:
        """For making a later form of it."""
        return {name: getattr(self, name) for name in RunSpec.__struct_fields__}


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """How a run ended: with a finite score, or with a cause."""

    score: float | None = None
    cause: Cause | None = None
    detail: str = ""  # one line on the cause
    excerpt: str = ""  # the bounded end of a crash's output
    killed: bool = False  # by a signal
    device: str = ""  # the kind of device that ran it, where a campaign has several
    spoiled: str = ""  # what disturbed the run, if anything did
    # The share of its processor time that others took, unless its clock allowed for that; None if unknown.
    load: float | None = 0.0
    slowdown: float | None = None  # real seconds for each second of the budget, where the clock did
    seconds: float = 0.0  # all of the run, by the supervisor's clock
    phases: dict[str, float] = {}  # the same, split: starting, training, scoring
    training_seconds: float | None = None
    steps: int | None = None
    pace: float | None = None  # seconds of the budget that a step took
    scoring_pace: float | None = None  # seconds that scoring took for a token, at the usual speed
    tokens: int | None = None
    last_loss: float | None = None
    memory_gb: float | None = None
    others_gb: float = 0.0  # of its GPU's memory, held by others just before or after it
    mfu: float | None = None  # per cent
    parameters: int | None = None
    holdout: float | None = None  # the score of --holdout-command, which no verdict uses and no agent sees
    holdout_failure: str = ""
    # The rest is known only of the user's own script.
    score_line: str = ""  # the line of output that the score was read from
    question: str = ""  # for the user, over several lines, where the score could be read in several ways
    score_name: str = ""  # what that line calls it
    unit: str = ""  # of the score, such as "ms" or "%"; the baseline's, whatever this run printed
    metrics: dict[str, float] = {}  # the other figures that it printed, by their printed names
    units: dict[str, str] = {}  # of those that have one; the baseline's too
    check: str = ""  # the --check that its commit passed just before it
    check_seconds: float | None = None
    read_edit: bool = False  # it is known to have opened each file that differs from the baseline's
    progress: float | None = None  # how far its last step was through the total that it printed, 0 to 1
    survived: tuple[str, ...] = ()  # the kinds of error that it printed and outlived


class Verdict(Struct, frozen=True):
    status: Literal["kept", "reverted", "crashed"]
    reason: str
    evidence: Evidence | None = None
    gain: float | None = None  # over its base; by its trial, if it had no full run


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a language model used. Tokens with no known price are counted apart, never as $0."""

    input_tokens: int = 0
    cached_tokens: int = 0  # a part of input_tokens
    output_tokens: int = 0
    dollars: float = 0.0  # billed, as far as known
    unpriced_tokens: int = 0
    subscription_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in self.__struct_fields__})

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens
