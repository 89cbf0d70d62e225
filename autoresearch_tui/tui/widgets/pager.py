"""A pane that scrolls and searches a document of any length, laying out only what is on screen."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ...errors import UserError
from ...text import clean
from ..render.blocks import Block, rows_of, text_of
from ..render.lines import Line, placeholder
from ..view_model import ViewModel
from .pane import Pane

Position = tuple[int, int]  # a block, and a row within it


class Document(NamedTuple):
    subject: Hashable  # when this changes, the reader starts afresh
    blocks: Sequence[Block]
    follows: bool = False  # whether it opens at its end, and stays there as it grows
    empty: str = ""  # what to say where there are no blocks


class Pager(Pane):
    copied = "text"

    def __init__(self, view: ViewModel, id: str) -> None:
        super().__init__(view, id)
        self.document = Document(None, [])
        self._top: Position | None = (0, 0)  # None follows the end
        self._match = -1
        self._width, self._height = 1, 1

    def visible_rows(self, document: Document, width: int, height: int) -> list[Line]:
        """The visible rows of the document, which becomes the one that the keys move through."""
        if document.subject != self.document.subject:
            self._top, self._match = None if document.follows else (0, 0), -1
        self.document, self._width, self._height = document, width, max(height, 1)
        total = len(document.blocks)
        if not total:
            return placeholder(document.empty, width, height)
        end = self._last_page()
        top = end if self._top is None else min(self._top, end)
        rows, after = self._rows_from(top)
        if end > (0, 0):
            self.thumb = top[0] / total, after / total if top < end else 1.0
        self.footnote = self._footnote(total - after if top < end else 0)
        return rows

    def _footnote(self, below: int) -> Line:
        search = [(f"/{self.search_text}", "warn"), ("  n next  " if below else "  n next", "dim")]
        more = f"↓ {below:,} more" + (" · G follows" if self.document.follows else "")
        return (search if self.search_text else []) + ([(more, "dim")] if below else [])

    def _laid_out(self, index: int) -> list[Line]:
        return rows_of(self.document.blocks[index], self._width, self.search_text)

    def _rows_from(self, top: Position) -> tuple[list[Line], int]:
        index, rows = top[0] + 1, self._laid_out(top[0])[top[1] :]
        while len(rows) < self._height and index < len(self.document.blocks):
            rows += self._laid_out(index)
            index += 1
        return rows[: self._height], index

    def _last_page(self) -> Position:
        return self._shifted((len(self.document.blocks), 0), -self._height)

    def _shifted(self, position: Position, rows: int) -> Position:
        index, row = position[0], position[1] + rows
        while row < 0 and index > 0:
            index -= 1
            row += len(self._laid_out(index))
        while index < len(self.document.blocks) and row >= (size := len(self._laid_out(index))):
            index, row = index + 1, row - size
        return index, max(row, 0)

    def move(self, lines: int) -> None:
        end = self._last_page()
        top = self._shifted(end if self._top is None else min(self._top, end), lines)
        self._top = None if top >= end and self.document.follows else min(top, end)

    def reset(self) -> None:
        super().reset()
        self._top = None if self.document.follows else self._top

    def jump(self, *, to_end: bool) -> None:
        self._top = None if to_end else (0, 0)

    def search(self, text: str) -> None:
        self.search_text, self._match = text, -1
        self._find(1)

    def next_match(self, direction: int) -> None:
        if not self.search_text:
            raise UserError("Search first, with /.")
        if not self._find(direction):
            raise UserError(f"“{self.search_text}” is not in this {self.copied}.")

    def _find(self, direction: int) -> bool:
        blocks, search_text = self.document.blocks, self.search_text.lower()
        for distance in range(1, len(blocks) + 1 if search_text else 0):
            index = (self._match + distance * direction) % len(blocks)
            if search_text in text_of(blocks[index]).lower():
                rows = self._laid_out(index)
                row = next((y for y, line in enumerate(rows) if any("match" in role for _, role in line)), 0)
                self._match, self._top = index, self._shifted((index, row), -min(1, self._height // 4))
                return True
        return False

    def copy(self) -> tuple[str, str]:
        return self.copied, clean("\n".join(map(text_of, self.document.blocks)))
