"""The harness's records, as docs/harness.md gives them. A script can forge them, so each is checked."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ..campaign.streams import Step

Count = Annotated[int, Meta(ge=0, le=2**62)]


class Record(Struct, tag=str.lower):
    pass


class Device(Struct, frozen=True):
    kind: str
    name: str
    count: int = 1


class Constant(Struct, frozen=True):
    value: str
    template: str


class Error(Record):
    cause: str
    message: str


class Cheat(Record):
    reason: str


class Progress(Record):
    stage: str
    done: int = 0
    total: int | None = None


class Facts(Record):
    device: Device
    torch: str
    compiler: str | None
    attention: str | None
    data: str
    data_ready: bool
    notes: list[str] = []


class Prepared(Record):
    device: Device
    budget: float
    constants: dict[str, Constant]
    data: str
    data_fingerprint: str
    tokenizer_fingerprint: str
    train_paths: list[str]
    referee_paths: list[str]
    compile_cache: str
    attention: str
    compiles: bool
    notes: list[str]
    env: dict[str, str]


class Phase(Record):
    phase: str


class Stepped(Record, tag="step"):
    step: Count
    seconds: float | None = None
    tokens: Count | None = None
    loss: float | None = None
    tokens_per_second: float | None = None
    mfu: float | None = None
    memory_mb: float | None = None
    epoch: Count | None = None
    progress: float | None = None

    def shown(self) -> Step:
        fields = msgspec.structs.asdict(self)
        memory = fields.pop("memory_mb")
        return Step(**fields, memory_gb=memory and memory / 1024)


class Trained(Record):
    seconds: float
    steps: Count
    tokens: Count
    pace: float | None = None
    parameters: Count | None = None
    memory_mb: float | None = None
    mfu: float | None = None


class Score(Record):
    val_bpb: float


class Sample(Record):
    text: str


_DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(
    Error | Cheat | Progress | Facts | Prepared | Phase | Stepped | Trained | Score | Sample
)


def decode(line: bytes) -> Record | None:
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
