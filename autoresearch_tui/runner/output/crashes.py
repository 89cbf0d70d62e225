"""The errors in a script's output: why it crashed, and what it survived."""

import re
from dataclasses import dataclass

from ...campaign.values import Cause
from ...text import clean, one_line
from .steps import is_record

TAIL = 64 * 1024  # bytes at the end of the output that explain a crash
ERROR_LIMIT = 30  # kinds of error that are remembered

TRACEBACK = "Traceback (most recent call last)"
_EXCEPTION = re.compile(
    r"^(?:\[rank\d+\]: )?((?:\w+\.)*\w*(?:Error|Exception|Interrupt|Exit)\b"
    r"(?! *[:=]? *[-+]?[\d.]+(?:e[-+]?\d+)?(?: ?%| *$|,| +[-+|(±]| +\w+ *[:=])).*)",  # not `MeanError: 0.2`
    re.MULTILINE,
)
_MEMORY = re.compile(
    r"out of memory|MemoryError|can't allocate memory|Cannot allocate memory|std::bad_alloc|_ALLOC_FAILED"
    r"|Insufficient Memory|\[metal::malloc\]|RESOURCE_EXHAUSTED"
)
_LAUNCH = re.compile(
    r"command not found|^\S*sh: .*(?:not found|Permission denied|No such file or directory)$|can't open file"
    r"|Failed to spawn|is not recognized as|^bwrap: |^sandbox(?:-exec)?: "
)
_FATAL = re.compile(
    r"Segmentation fault|Bus error|Illegal instruction|\(core dumped\)|^Fatal Python error|' panicked at "
)
_FAIL = re.compile(r"(?:^| {2}|\ds)FAIL(?::.*)?$")

_SUSPECT = re.compile(
    r"Error|Exception|emory|FAIL|alloc|RESOURCE_|fault|Bus error|Illegal|dumped|Fatal|panicked"
)
_AT_EXIT = ("Exception ignored", "Error in atexit")  # Python's words for an error in cleaning up
_VARYING = re.compile(r"\S*[\d/]\S*")


@dataclass(frozen=True)
class Crash:
    cause: Cause
    detail: str


def read_crash(tail: bytes) -> Crash | None:
    """What the end of the output says went wrong, if anything."""
    text = _text(tail[-TAIL:])
    if TRACEBACK in text:
        text = text[text.rindex(TRACEBACK) :] if "ChildFailedError" not in text else text
        raised = _EXCEPTION.search(text)
        detail = one_line(raised[1] if raised else _unindented(text), 300)
        return Crash("out of memory" if _MEMORY.search(detail) else "exception", detail)
    for line in reversed([line.rstrip()[:4096] for line in text.strip().split("\n")[-8:]]):
        if is_record(line) and not _FAIL.search(line):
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
    for line in _text(tail[-TAIL:]).replace(TRACEBACK, "\n" + TRACEBACK).split("\n"):
        if not line.strip():
            continue
        is_step = is_record(line)
        if is_step and after_step:
            kept.pop()
        kept.append(line.rstrip()[:1000])
        after_step = is_step
    return "\n".join(kept[-lines:])[-limit:]


@dataclass(frozen=True)
class PrintedError:
    crash: Crash
    line: int  # the number of the last line that showed it
    certain: bool  # not merely a line that reads like an error


class ErrorLog:
    """The errors that a run printed, by kind: the message without its numbers and paths."""

    def __init__(self) -> None:
        self.kinds: dict[str, PrintedError] = {}
        self._in_traceback = self._at_exit = False

    def add(self, line: str, number: int) -> bool:
        """Whether the line belongs to a traceback."""
        if line.startswith(_AT_EXIT):
            self._at_exit = True
        elif TRACEBACK in line:
            self._in_traceback = True
        elif self._in_traceback:
            said = re.sub(r"^\[rank\d+\]: ", "", line)
            if said[:1].strip():
                if not self._at_exit:
                    cause: Cause = "out of memory" if _MEMORY.search(said) else "exception"
                    self._keep(Crash(cause, one_line(said, 300)), number, certain=True)
                self._in_traceback = self._at_exit = False
        else:
            if _SUSPECT.search(line) and (crash := _crash_in(line.rstrip())) and crash.cause != "launch":
                self._keep(crash, number, certain=crash.cause != "exception")
            return False
        return True

    def _keep(self, crash: Crash, number: int, *, certain: bool) -> None:
        words = " ".join(_VARYING.sub("", crash.detail).split())[:80]
        kind = words if crash.cause == "exception" else crash.cause
        self.kinds.pop(kind, None)
        self.kinds[kind] = PrintedError(crash, number, certain)
        if len(self.kinds) > ERROR_LIMIT:
            del self.kinds[next(iter(self.kinds))]
