"""Lines of the screen as plain data: text with roles, which theme.py later turns into colours.

Nothing here is parsed as markup, and every line passes through `fit`, so outside text stays text.
Rich's Text can do the same, but takes several times as long for each line.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from rich.cells import cell_len, chop_cells, set_cell_size

from ...text import clean

Span = tuple[str, str]  # text, and its roles with spaces between them
Line = list[Span]

_WORDS = re.compile(r"\s*\S+\s*|\s+")


def plain(line: Iterable[Span]) -> str:
    return "".join(text for text, _ in line)


def width_of(line: Iterable[Span]) -> int:
    return sum(_cells(text) for text, _ in line)


def _cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def printable(text: str) -> str:
    return text if text.isprintable() else clean(text).replace("\n", " ").expandtabs(4)


def cut(line: Iterable[Span], width: int) -> Line:
    """At most `width` cells, with an ellipsis where something is left out."""
    spans = [(printable(text), role) for text, role in line if text]
    if width_of(spans) <= width:
        return spans
    kept: Line = []
    for text, role in spans:
        if width <= 0:
            break
        size = _cells(text)
        kept.append((text if size < width else set_cell_size(text, width - 1) + "…", role))
        width -= size
    return kept


def fit(line: Iterable[Span], width: int) -> Line:
    """Exactly `width` cells."""
    kept = cut(line, width)
    gap = width - width_of(kept)
    return [*kept, (" " * gap, "")] if gap > 0 else kept


def spread(left: Line, right: Line, width: int) -> Line:
    """One part at each end; the left one gives way."""
    right = cut(right, width)
    room = width - width_of(right)
    return [*fit(cut(left, room - bool(right)), room), *right]


def centred(line: Line, width: int) -> Line:
    return [(" " * ((width - width_of(line)) // 2), ""), *line]


def with_role(line: Iterable[Span], role: str) -> Line:
    """The line with a role beneath its own, such as a background."""
    return [(text, f"{role} {own}") for text, own in line]


def joined(parts: Iterable[Line], gap: Span = ("  ", "")) -> Line:
    return [span for part in parts if part for span in (gap, *part)][1:]


def those_that_fit(parts: Sequence[tuple[int, Line]], width: int, gap: Span = ("  ", "")) -> Line:
    """The parts in their order, without those of the highest ranks where there is no room for all."""
    chosen: set[int] = set()
    room = width + len(gap[0])
    for index in sorted(range(len(parts)), key=lambda index: parts[index][0]):
        size = width_of(parts[index][1])
        if size and (size + len(gap[0]) <= room or not chosen):
            chosen.add(index)
            room -= size + len(gap[0])
    return joined((parts[index][1] for index in sorted(chosen)), gap)


def sliced(line: Iterable[Span], start: int, end: int) -> Line:
    """The characters from `start` to `end`."""
    part: Line = []
    for text, role in line:
        if piece := text[max(start, 0) : max(end, 0)]:
            part.append((piece, role))
        start, end = start - len(text), end - len(text)
    return part


def marked(line: Line, start: int, end: int, role: str) -> Line:
    """The line with a role on top of those characters' own."""
    middle = [(text, f"{own} {role}") for text, own in sliced(line, start, end)]
    return [*sliced(line, 0, start), *middle, *sliced(line, end, len(plain(line)))]


def wrapped(line: Line, width: int) -> list[Line]:
    """Broken between words, and within those that are longer than a line."""
    text, width = plain(line), max(width, 2)
    if _cells(text) <= width:
        return [line]
    starts, at, used = [0], 0, 0
    for word in _WORDS.findall(text):
        for piece in chop_cells(word, width) if _cells(word.rstrip()) > width else [word]:
            if used and piece.strip() and used + _cells(piece.rstrip()) > width:
                starts.append(at)
                used = 0
            at, used = at + len(piece), used + _cells(piece)
    bounds = pairwise([*starts, len(text)])
    return [sliced(line, start, start + len(text[start:end].rstrip())) for start, end in bounds]


def placeholder(text: str, width: int, height: int) -> list[Line]:
    """A sentence in the middle of an empty area, to say what comes next."""
    rows = [centred(row, width) for row in wrapped([(printable(text), "dim")], min(width - 2, 44))]
    return [*([] for _ in range((height - len(rows)) // 2)), *rows]


def framed(
    rows: Sequence[Line],
    width: int,
    heading: Line,
    footnote: Line,
    edge: str,
    strokes: str = "╭╮╰╯─│",
    thumb: Mapping[int, Span] | None = None,
) -> list[Line]:
    """The rows in a box. `thumb` takes the place of the right edge on some of them."""
    top_left, top_right, bottom_left, bottom_right, across, down = list(strokes)
    title, note = (
        [(" ", ""), *cut(label, width - 5), (" ", "")] if label else [] for label in (heading, footnote)
    )
    return [
        [(top_left, edge), *title, (across * (width - 2 - width_of(title)) + top_right, edge)],
        *(
            [(f"{down} ", edge), *fit(row, max(width - 4, 1)), (thumb or {}).get(y, (f" {down}", edge))]
            for y, row in enumerate(rows)
        ),
        [(bottom_left + across * (width - 2 - width_of(note)), edge), *note, (bottom_right, edge)],
    ]


def bar(fraction: float, width: int, role: str) -> Line:
    done = round(width * min(1.0, max(0.0, fraction)))
    return [("━" * done, role), ("─" * (width - done), "faint")]
