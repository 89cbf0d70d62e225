"""The values that events carry. They are stored, so a field may be added, with a default, but not changed."""

from typing import Literal

from msgspec import Struct, field

Status = Literal["pending", "kept", "reverted", "crashed", "other"]  # `other` only in imported campaigns
Kind = Literal["baseline", "idea", "revert", "undo"]
Decider = Literal["judge", "user"]
Evidence = Literal["confirmed", "within noise", "simpler", "noisy"]
RunKind = Literal["trial", "full", "rerun"]
Purpose = Literal[
    "verdict",  # the first trial or full run of an idea, or the rerun of a close or spoiled one
    "audit",  # a full run of an idea that failed its trial, to check the trials
    "noise",  # a repeat of decided code, or its trial, that others are compared with
    "headline",  # a fresh run that no verdict may use
    "check",  # the best code, run to tell a broken machine from broken ideas
]
Cause = Literal[
    "out of memory", "divergence", "exception", "timeout", "launch", "no score", "cheating", "aborted"
]

FIRST_SEED = 42


class Conditions(Struct, frozen=True, kw_only=True):
    """What the scores of a campaign are measured under."""

    budget: float | None  # None where the user's own script keeps its own time
    takes_budget: bool = False  # whether a run can be made shorter, for a trial
    device: str = ""  # "NVIDIA H100 80GB HBM3", "CPU (2 cores)"
    device_kind: str = ""  # cuda, mps or cpu
    attention: str = ""
    compiled: bool = False
    data: str = ""
    fingerprints: dict[str, str] = {}  # of data, tokenizer, harness and device; resuming needs the same
    self_reported: bool = False
    sandbox: str = "none"
    files_protected: bool = False
    network_protected: bool = False
    remarks: tuple[str, ...] = ()  # what the user should know: idle GPUs, no compiler


class Code(Struct, frozen=True, kw_only=True, gc=False):
    """One commit of an experiment."""

    commit: str
    parent: str = ""  # the commit that its diff is taken against
    base: int | None = None  # the experiment that was best when it was made
    fingerprint: str = ""  # equal for scripts that differ only in comments and layout
    structure_hash: str = field(default="", name="outline")  # likewise, and in decimal numbers such as rates
    size: int = 0  # tokens of code, comments apart
    added: int = 0
    removed: int = 0


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """How a run ended: with a finite score, or with a cause."""

    score: float | None = None
    cause: Cause | None = None
    detail: str = ""  # one line on the cause
    excerpt: str = ""  # the bounded end of a crash's output
    device: str = ""  # the kind of device that ran it, where a campaign has several
    spoiled: str = ""  # what disturbed the run, if anything did
    seconds: float = 0.0  # all of the run, by the supervisor's clock
    phases: dict[str, float] = {}  # the same, split: starting, training, scoring
    training_seconds: float | None = None
    steps: int | None = None
    pace: float | None = None  # seconds that a step on the clock took, where the trainer can be given a pace
    tokens: int | None = None
    last_loss: float | None = None
    memory_gb: float | None = None
    mfu: float | None = None  # per cent
    parameters: int | None = None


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
