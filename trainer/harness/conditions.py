"""What `prepare` decided, as every run receives it."""

import json
import os
import sys
from dataclasses import asdict, dataclass, field
from functools import cache

from harness.channel import HarnessError

VARIABLE = "AUTORESEARCH_SETUP"
SCORE_TOKENS = "AUTORESEARCH_SCORE_TOKENS"
FREE_STEPS = 11  # steps 0 to 10 are not on the clock, so that compiling is free


@dataclass(frozen=True)
class RunSetup:
    device: str  # "cuda", "mps" or "cpu"
    vocab_size: int
    context: int  # tokens a row; the evaluator scores at this length
    bf16: bool = False  # whether matrix products run in bfloat16
    compiles: bool = False
    attention: str = "sdpa"
    kernel_path: str = ""
    peak_flops: float | None = None
    reference_seconds: float | None = None  # a reference step at usual speed; None for the wall clock
    warmup_tokens: int = 0  # the most that the free steps may draw
    train_folder: str = ""
    validation_folder: str = ""
    off_limits: list[str] = field(default_factory=list)  # folders that the script itself may not open

    def as_environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}


@cache
def conditions() -> RunSetup:
    if VARIABLE not in os.environ:
        raise HarnessError(f"{VARIABLE} is not set: take it from `python -m harness prepare`, or use `run`.")
    return RunSetup(**json.loads(os.environ[VARIABLE]))


def set_conditions(setup: RunSetup) -> None:
    os.environ.update(setup.as_environment())
    conditions.cache_clear()


def score_token_limit() -> int:
    text = os.environ.get(SCORE_TOKENS) or str(sys.maxsize)
    try:
        return int(text)
    except ValueError:
        raise HarnessError(f"{SCORE_TOKENS} is {text!r}, but it must be a whole number.") from None
