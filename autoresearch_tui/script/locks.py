"""The regions of an editable file that no agent may change. Comments mark them, in any language."""

import re

LOCK, UNLOCK = "autoresearch: lock", "autoresearch: unlock"
OPEN, CLOSE = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"  # OpenEvolve's, which mark what is not locked

_MARK = re.compile(rf"^[^\w\n]*({LOCK}|{UNLOCK}|{OPEN}|{CLOSE})\b.*\n?", re.MULTILINE)


def locked_spans(text: str) -> list[tuple[int, int]]:
    """Where each starts and ends, its marks included. Raises ValueError where marks do not pair up."""
    marks = list(_MARK.finditer(text)) if "autoresearch:" in text or "EVOLVE-" in text else []
    inverted = any(mark[1] in (OPEN, CLOSE) for mark in marks)
    first, second = (OPEN, CLOSE) if inverted else (LOCK, UNLOCK)
    for index, mark in enumerate(marks):
        if mark[1] != (expected := second if index % 2 else first):
            raise ValueError(f"line {_line(text, mark)} has `{mark[1]}` where `{expected}` should come")
    if len(marks) % 2:
        raise ValueError(f"`{first}` in line {_line(text, marks[-1])} has no `{second}` after it")
    edges = [mark.end() if mark[1] in (UNLOCK, OPEN) else mark.start() for mark in marks]
    edges = [0, *edges, len(text)] if inverted else edges
    return list(zip(edges[::2], edges[1::2], strict=True))


def locked_text(text: str) -> list[str]:
    return [text[start:end].rstrip() for start, end in locked_spans(text)]


def _line(text: str, mark: re.Match[str]) -> int:
    return text.count("\n", 0, mark.start()) + 1
