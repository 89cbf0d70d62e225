"""The page that lists the keys and the marks."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, zip_longest

from ..render.blocks import Block, drawn
from ..render.lines import Line, fit, wrapped
from .base import Page

Entries = Sequence[tuple[str, str, str]]  # keys or marks, their role, and a sentence

COLUMN_WIDTH = 84  # at most
_MARKS = (
    ("★", "good", "The best, at the tip of the branch."),
    ("✓ ≈", "good", "Kept; kept, but within the noise."),
    ("✗ !", "bad", "Reverted, or taken out by you; crashed."),
    ("● ? ○", "accent", "Running; waiting for you; waiting its turn."),
    ("trial", "dim", "Only a short run; Δ is between short runs."),
    ("⚑", "warn", "A keep whose gain is hard to believe."),
    ("• × ▴", "dim", "In the chart: a keep; a loss; off the scale."),
    ("▼ ±", "good", "The gain, green once verified; its 90% interval."),
    ("files ✓", "dim", "The sandbox protects your files; ✗ if not."),
)


def help_page(keys: Mapping[str, Sequence[tuple[str, str]]]) -> Page:
    """From each group's title, and its keys with their sentences."""
    groups: dict[str, Entries] = {
        title: [(names, "accent bold", sentence) for names, sentence in group]
        for title, group in keys.items()
    }
    return Page("Keys", lambda width: _blocks(groups | {"Marks": _MARKS}, width))


def _blocks(groups: Mapping[str, Entries], width: int) -> list[Block]:
    columns = 2 if width >= 110 else 1
    size = min(width // columns, COLUMN_WIDTH)
    parts = [_group(title, entries, size - 2) for title, entries in groups.items()]
    if columns == 1:
        return [drawn(line) for part in parts for line in part]
    heights = list(accumulate(map(len, parts)))
    split = 1 + heights.index(min(heights, key=lambda height: abs(2 * height - heights[-1])))
    left, right = ([line for part in half for line in part] for half in (parts[:split], parts[split:]))
    return [drawn([*fit(one, size), *other]) for one, other in zip_longest(left, right, fillvalue=Line())]


def _group(title: str, entries: Entries, width: int) -> list[Line]:
    indent = max(len(keys) for keys, _, _ in entries) + 2
    lines = [[(title, "bold")]]
    for keys, role, sentence in entries:
        for index, row in enumerate(wrapped([(sentence, "")], width - indent)):
            lines.append([(("" if index else keys).ljust(indent), role), *row])
    return [*lines, []]
