"""Documents as lists of blocks, each one line of text. One is coloured and wrapped only when seen."""

import re
from collections.abc import Hashable
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from .lines import Line, Span, cut, fit, harmless, marked, plain, tinted, width_of, wrapped

WINDOW = 1_000_000  # bytes read from the end when a log is opened


if TYPE_CHECKING:
    from pygments.lexer import Lexer

LINE_LIMIT = 4_000  # characters shown of one line


class Block(NamedTuple):
    text: str = ""
    role: str = ""
    lead: tuple[Span, ...] = ()  # goes before the text, which wraps beside it
    syntax: Literal["", "markdown", "python"] = ""
    fill: str = ""  # a background for the whole row
    stress: tuple[int, int] = (0, 0)  # the characters that a diff changed
    needed: int | None = None  # the characters that must be seen; the rest is cut rather than wrapped


def drawn(line: Line) -> Block:
    """A row that is already laid out, such as one of a chart."""
    return Block(lead=tuple(line))


def text_of(block: Block) -> str:
    return plain(block.lead) + block.text


@lru_cache(512)
def rows_of(block: Block, width: int, sought: str = "") -> list[Line]:
    lead, line = _coloured(block)
    if block.stress[1] > block.stress[0]:
        line = marked(line, *block.stress, f"{block.fill}-word")
    indent = width_of(lead)
    if block.needed is not None and block.needed < width - indent and not sought:
        line = cut(line, width - indent)
    pieces = wrapped(highlighted(line, sought), width - indent) if line else [line]
    rows = [[*highlighted(lead, sought), *pieces[0]], *([(" " * indent, ""), *piece] for piece in pieces[1:])]
    return [tinted(fit(row, width), block.fill) for row in rows] if block.fill else rows


def highlighted(line: Line, sought: str) -> Line:
    for found in list(re.finditer(re.escape(sought), plain(line), re.IGNORECASE))[:50] if sought else ():
        line = marked(line, *found.span(), "warn match")
    return line


def _coloured(block: Block) -> tuple[Line, Line]:
    text, lead = harmless(block.text[:LINE_LIMIT]), list(block.lead)
    if block.syntax == "markdown":
        bullet, line = _markdown(text)
        lead += bullet
    else:
        line = _python(text) if block.syntax else [(text, "")] if text else []
    if len(block.text) > LINE_LIMIT:
        line.append((f" … {len(block.text) - LINE_LIMIT:,} more characters", "dim italic"))
    return lead, tinted(line, block.role) if block.role else line


_OPENING = re.compile(r"( {0,12})(#{1,6}|[-*+]|\d{1,3}[.)]|>) +")
# Stricter than CommonMark, which would turn `2**11 to 2**12` into a bold "211 to 212".
_INLINE = re.compile(
    r"`(?P<extra>[^`]+)`"
    r"|(?<![\w*)\]])\*\*(?P<bold>[^*\s](?:(?:[^*]|\d\*\*\d){0,300}?[^*\s])?)\*\*(?![\w*])"
    r"|(?<![\w*)\]])\*(?P<italic>[^*\s](?:[^*]{0,300}[^*\s])?)\*(?![\w*])"
)


def _markdown(text: str) -> tuple[Line, Line]:
    """The bullet, if there is one, and the rest."""
    opening = _OPENING.match(text)
    if not opening:
        return [], _inline(text)
    indent, mark, rest = opening[1], opening[2], _inline(text[opening.end() :])
    if mark.startswith("#"):
        return [], tinted(rest, "accent bold")
    if mark == ">":
        return [(f"{indent}▏ ", "faint")], tinted(rest, "dim")
    return [(f"{indent}{mark if mark[0].isdigit() else '•'} ", "accent")], rest


def _inline(text: str) -> Line:
    line: Line = []
    at = 0
    for found in _INLINE.finditer(text):
        role = found.lastgroup or ""
        inner = tinted(_inline(found[role]), role) if role == "bold" else [(found[role], role)]
        line += [(text[at : found.start()], ""), *inner]
        at = found.end()
    return [*line, (text[at:], "")]


_TOKEN_ROLES = {
    "Keyword": "other",
    "Word": "other",
    "String": "good",
    "Number": "warn",
    "Comment": "dim italic",
    "Function": "accent",
    "Class": "accent",
    "Builtin": "extra",
    "Decorator": "extra",
}


@cache
def python_lexer() -> "Lexer":
    from pygments.lexers.python import PythonLexer

    return PythonLexer()


def _python(text: str) -> Line:
    line: Line = []
    for _, token, piece in python_lexer().get_tokens_unprocessed(text):
        role = next((_TOKEN_ROLES[name] for name in token if name in _TOKEN_ROLES), "")
        if line and line[-1][1] == role:
            piece = line.pop()[0] + piece
        line.append((piece, role))
    return line


def log_signature(path: Path | None) -> Hashable:
    if not path or not path.is_file():
        return None
    status = path.stat()
    return path, status.st_size, status.st_mtime_ns


class LogBlocks:
    def __init__(self, window: int = WINDOW) -> None:
        self._window = window
        self._signature: Hashable = None
        self._path: Path | None = None
        self._start = 0
        self._data = b""  # the whole lines that are in _blocks
        self._blocks: list[Block] = []
        self._last: list[Block] = []

    def of(self, path: Path | None) -> list[Block]:
        signature = log_signature(path)
        if not path or not signature:
            return []
        if signature != self._signature:
            self._signature = signature
            self._read(path)
        return self._blocks + self._last

    def _read(self, path: Path) -> None:
        size = path.stat().st_size
        if path != self._path or not self._start + len(self._data) <= size <= self._start + 2 * self._window:
            self._start_over(path, max(0, size - self._window))
        with path.open("rb") as file:
            file.seek(self._start)
            data = file.read(2 * self._window)
        if not data.startswith(self._data):
            self._start_over(path, self._start)
        whole = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        self._blocks += _lines(data[len(self._data) : whole])
        self._data, self._last = data[:whole], _lines(data[whole:])

    def _start_over(self, path: Path, start: int) -> None:
        self._path, self._start, self._data = path, start, b""
        self._blocks = (
            [Block(f"The first {start:,} bytes are only in {path}.", "dim italic")] if start else []
        )


def _lines(data: bytes) -> list[Block]:
    return [Block(line.decode(errors="replace")) for line in data.splitlines()]
