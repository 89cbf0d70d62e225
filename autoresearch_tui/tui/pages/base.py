"""What a page is, the pane that shows one, and the parts that pages are made of."""

import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from ..panes.diff import Diff
from ..render.blocks import Block, drawn
from ..render.lines import Line, fit, width_of
from ..view_model import ViewModel
from ..widgets.pager import Document, Pager


class Page(NamedTuple):
    title: str
    blocks: Callable[[int], list[Block]]  # for a width
    copied: Callable[[], Diff | None] | None = None  # where `y` takes a diff rather than the page


class PageView(Pager):
    copied = "page"

    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "page")
        self.open_page: Page | None = None

    def signature(self) -> Hashable:
        is_running = self.view.state.in_flight and self.view.source.alive
        return self.view.stamp, int(time.time()) if is_running else None

    def body(self, width: int, height: int) -> list[Line]:
        if not self.open_page:
            return []
        self.heading = self.titled("", self.open_page.title)
        return self.visible_rows(Document(self.open_page, self.open_page.blocks(width)), width, height)

    def copy(self) -> tuple[str, str]:
        diff = self.open_page.copied() if self.open_page and self.open_page.copied else None
        return ("diff", diff.text) if diff else super().copy()


def section(title: str, blocks: Iterable[Block], note: str = "") -> list[Block]:
    """Nothing where there is nothing to put under the title."""
    content = list(blocks)
    return [Block(), drawn([(title, "accent bold"), (f"  {note}", "dim")]), *content] if content else []


def facts(pairs: Iterable[tuple[str, str]]) -> list[Block]:
    return [Block(value, lead=((f"{name:<12}", "dim"),)) for name, value in pairs if value]


def grid(rows: Sequence[Sequence[str]], width: int) -> list[Block]:
    """The first row is the head. Empty columns are left out, and the last one wraps."""
    used = [at for at in range(len(rows[0])) if any(row[at] for row in rows[1:])]
    sizes = {at: min(max(width_of([(row[at], "")]) for row in rows), width // 3) for at in used[:-1]}
    blocks = []
    for index, row in enumerate(rows if used else ()):
        role = "" if index else "dim"
        lead = [span for at, size in sizes.items() for span in (*fit([(row[at], role)], size), ("  ", ""))]
        blocks.append(Block(row[used[-1]], role, tuple(lead)))
    return blocks


def diff_section(diff: Diff | None) -> list[Block]:
    return section("Diff", diff.blocks or [Block(diff.absent, "dim")], diff.counts) if diff else []
