"""Reading what a training script prints: step records, `name: value` lines and why it crashed.

`Reader` follows output as it arrives. For a finished log, `count_steps`, `read_steps`, `read_values` and
`read_crash` each work on any piece of it. All take UTF-8 bytes.
"""

import math
import re
from dataclasses import dataclass

from ..campaign.streams import Step
from ..campaign.values import Cause
from ..text import clean, one_line

TAIL = 64 * 1024  # bytes at the end of the output that explain a crash
LINE_LIMIT = 4096  # a longer line is read only this far
VALUE_LIMIT = 500  # distinct names

_NUMBER = rb"[-+]?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf)\b"
_WRAPPING = rb"(?:[\"']|tensor\(|np\.float\d\d\()?"  # what printing a dict or a tensor puts before a number
_STEP = re.compile(rb"step[ :] *(\d{1,15})(?:/(\d{1,15}))?(?: \( *([\d.]{1,9})%\))?:? *(?:[|,]|(?=loss\b))")
_STEP_LINE = re.compile(_STEP.pattern + rb"([^\r\n]{0,400})")
_STEP_START = re.compile(rb"step[ :] *\d[\d/]*(?: \( *[\d.]+%\))?:? *(?:[|,]|loss\b)")
_FIELD = re.compile(rb"(loss|tok/sec|tok/s|mfu|epoch)[:= ] *(" + _NUMBER + rb")")
_VALUE = re.compile(
    rb"^[ \t]{0,40}([A-Za-z_][\w./@ -]{0,63}?)[ \t]{0,40}[:=][ \t]*("
    + _NUMBER
    + rb")[ \t]*[A-Za-z%/]{0,8}[ \t]*$",
    re.MULTILINE,
)
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,30}[A-Za-z]")
_TRACEBACK = "Traceback (most recent call last)"
_EXCEPTION = re.compile(
    r"^(?:\[rank\d+\]: )?((?:\w+\.)*\w*(?:Error|Exception|Interrupt|Exit)\b.*)", re.MULTILINE
)
_MEMORY = re.compile(
    r"out of memory|MemoryError|can't allocate memory|Cannot allocate memory|std::bad_alloc|_ALLOC_FAILED"
    r"|Insufficient Memory|\[metal::malloc\]|RESOURCE_EXHAUSTED"
)
_LAUNCH = re.compile(
    r"command not found|^\S*sh: .*(?:not found|Permission denied|No such file or directory)$|can't open file"
    r"|Failed to spawn|is not recognized as|^bwrap: |^sandbox(?:-exec)?: "
)
_FATAL = re.compile(r"Segmentation fault|Bus error|Illegal instruction|\(core dumped\)|^Fatal Python error")
_FAIL = re.compile(r"(?:^| {2}|\ds)FAIL(?::.*)?$")


@dataclass(frozen=True)
class Crash:
    cause: Cause
    detail: str


def _number(text: bytes) -> float:
    return float(text.replace(b",", b""))


def _finite(text: bytes | None) -> float | None:
    try:
        value = _number(text or b"")
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _step(found: re.Match[bytes]) -> Step:
    number, total, percent, rest = found.groups()
    fields = dict(reversed(_FIELD.findall(rest)))  # the first of a name counts
    progress, epoch = _finite(percent), _finite(fields.get(b"epoch"))
    if progress is None and total and int(total):
        progress = 100 * int(number) / int(total)
    return Step(
        step=int(number),
        progress=None if progress is None else min(progress / 100, 1.0),
        loss=_finite(fields.get(b"loss")),
        tokens_per_second=_finite(fields.get(b"tok/sec") or fields.get(b"tok/s")),
        mfu=_finite(fields.get(b"mfu")),
        epoch=int(epoch) if epoch is not None and abs(epoch) < 1e9 else None,
    )


def read_step(record: bytes) -> Step | None:
    """The first step record in these bytes."""
    found = _STEP_LINE.search(record)
    return _step(found) if found else None


def read_steps(data: bytes) -> list[Step]:
    return [_step(found) for found in _STEP_LINE.finditer(data)]


def count_steps(data: bytes) -> int:
    return len(_STEP_START.findall(data))


def is_whole(record: bytes) -> bool:
    """Whether a step record with no line end after it was written to its end."""
    return record.endswith(b"    ") or _TRACEBACK.encode() in record


def read_values(data: bytes) -> dict[str, float]:
    """The `name: value` lines; the last of a name counts. A value may be NaN or infinite."""
    lines = _COLOUR.sub(b"", data).replace(b"\r", b"\n")
    return {name.decode(): _number(value) for name, value in _VALUE.findall(lines)}


def read_crash(tail: bytes) -> Crash | None:
    """What the end of the output says went wrong, if anything."""
    text = _text(tail[-TAIL:])
    if _TRACEBACK in text:
        text = text[text.rindex(_TRACEBACK) :] if "ChildFailedError" not in text else text
        raised = _EXCEPTION.search(text)
        detail = one_line(raised[1] if raised else _unindented(text), 300)
        return Crash("out of memory" if _MEMORY.search(detail) else "exception", detail)
    for line in reversed([line.rstrip()[:LINE_LIMIT] for line in text.strip().split("\n")[-8:]]):
        if _STEP.match(line.encode()) and not _FAIL.search(line):
            break  # training went on, so what came before was survived
        if crash := _crash_in(line):
            return crash
    return None


def _crash_in(line: str) -> Crash | None:
    if _FAIL.search(line):
        return Crash("divergence", "The script printed FAIL: its loss diverged.")
    if _MEMORY.search(line):
        return Crash("out of memory", one_line(line, 300))
    if _LAUNCH.search(line):
        return Crash("launch", one_line(line, 300))
    if _FATAL.search(line) or _EXCEPTION.match(line):
        return Crash("exception", one_line(line, 300))
    return None


def _unindented(traceback: str) -> str:
    lines = traceback.split("\n")
    return next((line for line in lines[1:] if line[:1].strip()), lines[0])


def _text(data: bytes) -> str:
    return clean(data.decode(errors="replace"))


def excerpt(tail: bytes, lines: int = 60, limit: int = 6000) -> str:
    """The end of the output, with each stretch of step records cut to its last."""
    kept: list[str] = []
    after_step = False
    for line in _text(tail[-TAIL:]).replace(_TRACEBACK, "\n" + _TRACEBACK).split("\n"):
        if not line.strip():
            continue
        is_step = bool(_STEP.match(line.encode()))
        if is_step and after_step:
            kept.pop()
        kept.append(line.rstrip()[:1000])
        after_step = is_step
    return "\n".join(kept[-lines:])[-limit:]


class OutputReader:
    """Follows output in pieces of any size, in bounded memory."""

    def __init__(self, metric: str = "val_bpb") -> None:
        self.metric = metric
        self.values: dict[str, float] = {}
        self.mentioned: float | None = (
            None  # the metric's last value anywhere, as in `[INFO] acc: 0.9, f1: 0.8`
        )
        name = re.escape(metric.encode())
        self._mention = re.compile(
            rb"(?<![\w./-])%s[\"']? {0,40}[:=] *%s(%s)(?![,.]?\w)" % (name, _WRAPPING, _NUMBER)
        )
        self.steps = 0
        self.last_step: Step | None = None
        self.clocked = False  # whether the steps count down a time budget, as the original's do
        self.tail = b""
        self._open = b""  # the line being written
        self._open_counted = False

    @property
    def score(self) -> float | None:
        return self.values.get(self.metric)

    def feed(self, data: bytes) -> list[Step]:
        """The step records that this piece completes."""
        self.tail = (self.tail + data)[-TAIL:]
        data = self._open + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._open = data[end : end + LINE_LIMIT]
        steps = self._read_lines(data[:end]) if end else []
        # The original ends a record only when it starts the next, which can be minutes later.
        if not self._open_counted and is_whole(self._open) and (step := read_step(self._open)):
            steps.append(step)
            self._open_counted = True
        return self._counted(steps, data)

    def finish(self) -> None:
        """Read a last line that has no line end. A half-written step record is dropped."""
        self._keep_values(self._open)
        self._open = b""

    def _read_lines(self, lines: bytes) -> list[Step]:
        self._keep_values(lines)
        steps = read_steps(lines)[self._open_counted :]
        self._open_counted = False
        return steps

    def _keep_values(self, lines: bytes) -> None:
        if self.metric.encode() in lines and (mentions := self._mention.findall(_COLOUR.sub(b"", lines))):
            self.mentioned = _number(mentions[-1])
        for name, value in read_values(lines).items():
            if len(self.values) < VALUE_LIMIT or name in self.values or name == self.metric:
                self.values[name] = value

    def _counted(self, steps: list[Step], data: bytes) -> list[Step]:
        if steps:
            self.steps += len(steps)
            self.last_step = steps[-1]
            self.clocked = self.clocked or b"| remaining: " in data
        return steps
