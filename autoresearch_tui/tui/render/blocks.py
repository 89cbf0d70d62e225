"""Documents as lists of blocks, each one line of text. One is coloured and wrapped only when seen."""

import re
from functools import cache, lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from .lines import Line, Span, cut, fit, marked, plain, printable, sliced, width_of, with_role, wrapped

if TYPE_CHECKING:
    from pygments.lexer import Lexer

LINE_LIMIT = 4_000  # characters shown of one line


class Block(NamedTuple):
    text: str = ""
    role: str = ""
    lead: tuple[Span, ...] = ()  # goes before the text, which wraps beside it
    syntax: str = ""  # "markdown", which is rendered, or the name of a Pygments lexer
    fill: str = ""  # a background for the whole row
    stress: tuple[int, int] = (0, 0)  # the characters that a diff changed
    needed: int | None = None  # the characters that must be seen; the rest is cut rather than wrapped


def drawn(line: Line) -> Block:
    """A row that is already laid out, such as one of a chart."""
    return Block(lead=tuple(line))


def text_of(block: Block) -> str:
    return plain(block.lead) + block.text


@lru_cache(512)
def rows_of(block: Block, width: int, search_text: str = "") -> list[Line]:
    lead, line = _coloured(block)
    if block.stress[1] > block.stress[0]:
        line = marked(line, *block.stress, f"{block.fill}-word")
    indent = width_of(lead)
    if block.needed is not None and block.needed < width - indent and not search_text:
        line = cut(line, width - indent)
    line, room = highlighted(line, search_text), width - indent
    pieces = _wrapped_code(line, room) if block.syntax not in ("", "markdown") else wrapped(line, room)
    rows = [
        [*highlighted(lead, search_text), *pieces[0]],
        *([(" " * indent, ""), *piece] for piece in pieces[1:]),
    ]
    return [with_role(fit(row, width), block.fill) for row in rows] if block.fill else rows


def _wrapped_code(line: Line, width: int) -> list[Line]:
    """What does not fit goes on further in than the line began."""
    first, *more = wrapped(line, width)
    if not more:
        return [first]
    text, used = plain(line), len(plain(first))
    hang = min(len(text) - len(text.lstrip()) + 2, width // 3)
    rest = sliced(line, len(text) - len(text[used:].lstrip()), len(text))
    return [first, *([(" " * hang, ""), *piece] for piece in wrapped(rest, width - hang))]


def highlighted(line: Line, search_text: str) -> Line:
    for found in (
        list(re.finditer(re.escape(search_text), plain(line), re.IGNORECASE))[:50] if search_text else ()
    ):
        line = marked(line, *found.span(), "warn match")
    return line


def _coloured(block: Block) -> tuple[Line, Line]:
    text, lead = printable(block.text[:LINE_LIMIT]), list(block.lead)
    if block.syntax == "markdown":
        bullet, line = _markdown(text)
        lead += bullet
    else:
        line = _code(text, block.syntax) if block.syntax else [(text, "")] if text else []
    if len(block.text) > LINE_LIMIT:
        line.append((f" … {len(block.text) - LINE_LIMIT:,} more characters", "dim italic"))
    return lead, with_role(line, block.role) if block.role else line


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
        return [], with_role(rest, "accent bold")
    if mark == ">":
        return [(f"{indent}▏ ", "faint")], with_role(rest, "dim")
    return [(f"{indent}{mark if mark[0].isdigit() else '•'} ", "accent")], rest


def _inline(text: str) -> Line:
    line: Line = []
    at = 0
    for found in _INLINE.finditer(text):
        role = found.lastgroup or ""
        inner = with_role(_inline(found[role]), role) if role == "bold" else [(found[role], role)]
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
    "Preproc": "other",
    "Tag": "accent",
}


@cache
def lexer(syntax: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(syntax)


@cache
def syntax_of(path: str) -> str:
    """It also loads the lexer, which is slow, so this is for the background."""
    from pygments.lexers import find_lexer_class_for_filename

    name = PurePath(path).name
    found = None if name.endswith(".py") else find_lexer_class_for_filename(name)
    names = found.aliases if found else ["python" if name.endswith(".py") else "text"]
    lexer(syntax := next((alias for alias in names if alias != "markdown"), "text"))
    return syntax


def _code(text: str, syntax: str) -> Line:
    line: Line = []
    for _, token, piece in lexer(syntax).get_tokens_unprocessed(text + "\n"):
        role = next((_TOKEN_ROLES[name] for name in reversed(token) if name in _TOKEN_ROLES), "")
        if line and line[-1][1] == role:
            piece = line.pop()[0] + piece
        line.append((piece, role))
    line = sliced(line, 0, len(text))
    return line if plain(line) == text else [(text, "")]  # a few lexers drop or add characters
