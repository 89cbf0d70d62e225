"""Which lines of output are steps of training, and the curve that they draw."""

import math
import re
from functools import lru_cache
from typing import Literal

from ...campaign.streams import Step
from .figures import Figure, key

Role = Literal["step", "epoch", "loss", "other loss", "rate", "mfu", ""]

_STEP_WORDS = {"step", "iter", "iteration", "it", "batch", "update", "round", "global_step", "iter_num"}
_NOT_COUNTING = {"best", "max", "per", "total", "warmup", "next", "each", "every"}
_LOSS = re.compile(r"(?:^|_)(?:\w*loss|r?mse|mae|l[12]|m?error|nll|bpb|cost|learn)(?:_|$)")
_NOT_TRAINING = re.compile(r"(?:^|_)(?:val|valid|validation|eval|test|dev)(?:_|$)")
_NO_LOSS = re.compile(r"(?:^|_)(?:best|scale|weight|coef|from|to)(?:_|$)")
_RECORD = re.compile(r"step[ :] *\d[\d/]*(?: \( *[\d.]+%\))?:? *[|,]")  # a step, even with no loss
_NUMBERED = re.compile(r"\[\d+\]\s|\d+:\t")  # XGBoost and LightGBM; CatBoost


@lru_cache(4096)
def role(name: str) -> Role:
    words, spelled = name.lower().split() or [""], key(name)
    last = words[-1].removeprefix("train/").removeprefix("_")
    if last == "epoch" or last in _STEP_WORDS:
        return "" if _NOT_COUNTING & {*words} else "epoch" if last == "epoch" else "step"
    if _LOSS.search(spelled) and not _NO_LOSS.search(spelled):
        return "other loss" if is_evaluation(name) else "loss"
    rates = ("tok_sec", "tok_s", "tokens_s", "tokens_sec", "tokens_per_second", "tokens_per_sec")
    return "rate" if spelled in rates else "mfu" if spelled == "mfu" else ""


class Position:
    """The figures of a line that say how far training is, and how it goes."""

    def __init__(self, line: str, figures: list[Figure]) -> None:
        self.roles: dict[str, Figure] = {}
        # The first of a role counts, and a `loss` before an `l2` or an `error`.
        for figure in sorted(figures, key=lambda figure: ("loss" in figure.name.lower(), -figure.start)):
            part: str = role(figure.name) if figure.name else "bar" if figure.total else ""
            if part not in ("step", "epoch", "bar") or (0 <= figure.value < 1e15 and not figure.unit):
                self.roles[part] = figure
        if figures and _NUMBERED.match(line):
            self.roles.setdefault("step", figures[0])
            if figures[1:] and "\t" in line and not self.roles.keys() & {"loss", "other loss"}:
                self.roles["other loss"] = figures[1]
        self.count = self.roles.get("step") or self.roles.get("bar")
        self.epoch = self.roles.get("epoch")
        self.loss = self.roles.get("loss") or self.roles.get("other loss")

    @property
    def is_counted(self) -> bool:
        return bool(self.count or self.epoch)


def is_evaluation(name: str) -> bool:
    return bool(_NOT_TRAINING.search(key(name)))


def is_record(line: str) -> bool:
    return bool(_RECORD.match(line))


class Curve:
    """One rising series of steps, whether the script counts by epoch, within each, or not at all."""

    def __init__(self) -> None:
        self.count = 0
        self.last: Step | None = None
        self.diverged = 0  # steps in a row whose loss is NaN or infinite
        self.most_diverged = 0
        self.marker = b""  # text that each step's line has once
        self._epoch: Figure | None = None  # the last that was announced
        self._first_epoch = 1.0
        self._at: tuple[float | None, float | None] = None, None  # the last step's epoch and count
        self._offset = 0
        self._detail = False, False, False  # whether steps have had a loss, a training loss and a count

    def add(self, line: str, figures: list[Figure], position: Position) -> Step | None:
        if position.epoch:
            self._epoch, self._first_epoch = position.epoch, min(self._first_epoch, position.epoch.value)
        count, loss = position.count, position.loss
        epoch = self._epoch.value if self._epoch else None
        at = epoch, count.value if count else None
        listed = not count and line.startswith(("{", "[")) and "loss" in position.roles
        marked = count if count and count.name and (loss or is_record(line)) else loss
        if marked is None or "train_runtime" in line:  # Hugging Face's closing average
            return None
        if not listed and (at == self._at or (not count and epoch == self._at[0])):
            return None
        if count and not count.name and epoch is not None and epoch == self._at[0] and self._goes_back(count):
            return None  # the bar of an evaluation
        # Once the training loss of single steps is printed, lines that sum up or evaluate are no steps.
        detail = bool(loss), "loss" in position.roles, bool(count) or line.startswith("{")
        if detail < self._detail:
            return None
        self._detail = detail
        step = Step(
            step=self._number(count, None if listed else epoch),
            progress=self._progress(line, figures, count),
            loss=_finite(loss),
            tokens_per_second=_finite(position.roles.get("rate")),
            mfu=_finite(position.roles.get("mfu")),
            epoch=None if epoch is None else int(epoch),
        )
        self._at, self.last, self.count = at, step, self.count + 1
        self.marker = line[max(0, line.rfind(marked.name, 0, marked.start) - 1) : marked.start].encode()
        self.diverged = self.diverged + 1 if loss and step.loss is None and not loss.is_missing else 0
        self.most_diverged = max(self.most_diverged, self.diverged)
        return step

    def _goes_back(self, count: Figure) -> bool:
        return self._at[1] is not None and count.value <= self._at[1]

    def _number(self, count: Figure | None, epoch: float | None) -> int:
        following = self.last.step + 1 if self.last else 0
        if count is None:
            return max(following, 1 if epoch is None else int(epoch))
        if self._offset + count.value < following:  # it counts anew
            self._offset = following - min(1, int(count.value))
        return self._offset + int(count.value)

    def _progress(self, line: str, figures: list[Figure], count: Figure | None) -> float | None:
        share = count.amount if count and count.total else None
        if self._epoch and self._epoch.total:
            done = self._epoch.value - self._first_epoch + (1 if share is None else share)
            return min(done / self._epoch.total, 1.0)
        if count is None or self._offset or (self._epoch and not count.name):
            return None
        stated = figures[1] if figures[1:] and figures[0] is count else None
        if stated and stated.unit == "%" and not stated.name and f"{stated.text}%)" in line:
            share = stated.value / 100
        return None if share is None else min(max(share, 0.0), 1.0)


def _finite(figure: Figure | None) -> float | None:
    return figure.value if figure and math.isfinite(figure.value) else None
