"""The widgets that everything is drawn on. They work out only visible lines, and repaint what differs."""

from collections.abc import Hashable

from rich.segment import Segment
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from ...errors import UserError
from ..render.lines import Line, fit, framed, placeholder
from ..theme import PLAIN, style
from ..view_model import ViewModel

WHEEL_LINES = 3


class LineWidget(Widget):
    ALLOW_SELECT = False

    def __init__(self, view: ViewModel, id: str) -> None:
        super().__init__(id=id)
        self.view = view
        self.auto_links = False
        self._drawn: tuple[Size, str, Hashable] = (Size(), "", None)
        self._rows: list[Line] = []
        self._strips: list[Strip] = []

    def signature(self) -> Hashable:
        """Cheap, and different whenever `draw` would be."""
        return self.view.stamp

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def sync(self) -> None:
        width = self.outer_size.width
        if changed := self._redraw():
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        if self._drawn[0] != self.outer_size:
            self._redraw()
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.outer_size.width)

    def _redraw(self) -> list[int]:
        size, theme = self.outer_size, self.view.theme
        if self._drawn[:2] != (size, theme):
            self._rows, self._strips = [], [Strip.blank(size.width)] * size.height
        rows = self._current_rows(size, theme)
        changed = [y for y, row in enumerate(rows) if y >= len(self._rows) or row != self._rows[y]]
        for y in changed:
            segments = [Segment(text, style(theme, role)) for text, role in fit(rows[y], size.width)]
            self._strips[y] = Strip(segments, size.width)
        self._rows = rows
        return changed

    def _current_rows(self, size: Size, theme: str) -> list[Line]:
        try:
            wanted = size, theme, self.signature()
            if wanted == self._drawn or not size:
                return self._rows
            self._drawn = wanted
            rows = self.draw(*size)
        except (UserError, OSError) as error:  # one unreadable file must not take the screen down
            self._drawn = size, theme, None
            rows = placeholder(str(error), *size)
        return rows[: size.height] + [[] for _ in range(size.height - len(rows))]


class Pane(LineWidget):
    """A framed widget that takes keys. `body` draws the inside, and sets what goes on the frame.

    The frame is drawn here because Textual repaints a whole widget whenever a title on its border changes.
    """

    class Pressed(Message):
        """A double click that stands for a key."""

        def __init__(self, key: str) -> None:
            super().__init__()
            self.key = key

    class Touched(Message):
        """The mouse did something in a pane."""

        def __init__(self, pane: "Pane | None") -> None:
            super().__init__()
            self.pane = pane

    def __init__(self, view: ViewModel, id: str) -> None:
        super().__init__(view, id)
        self.heading: Line = []
        self.footnote: Line = []
        self.thumb: tuple[float, float] | None = None  # the visible part, from 0 to 1
        self.search_text = ""

    @property
    def inside(self) -> Size:
        return Size(max(self.outer_size.width - 4, 1), max(self.outer_size.height - 2, 1))

    @property
    def page_size(self) -> int:
        return max(self.inside.height - 1, 1)

    def reset(self) -> None:
        """Forget the search, and anything else that keeps the pane from showing what is live."""
        self.search_text = ""

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def move(self, lines: int) -> None:
        raise NotImplementedError

    def jump(self, *, to_end: bool) -> None:
        raise NotImplementedError

    def search(self, text: str) -> None:
        raise NotImplementedError

    def copy(self) -> tuple[str, str]:
        """What `y` takes from here: its name, and the text."""
        raise NotImplementedError

    def next_match(self, direction: int) -> None:
        raise UserError("Search in the transcript, diff or log first, with /.")

    def unfold(self) -> None:
        raise UserError("Nothing folds here. Tool calls and repeated crashes do.")

    def clicked(self, row: int, times: int) -> None:
        """A click on a row of the inside."""

    def is_active(self) -> bool:
        return self.view.pane == self.id

    def draw(self, width: int, height: int) -> list[Line]:
        inner, tall = self.inside
        self.footnote, self.thumb = [], None
        rows = self.body(inner, tall)
        edge = "accent" if self.is_active() else "faint"
        strokes = "╔╗╚╝═║" if self.is_active() and self.view.theme == PLAIN else "╭╮╰╯─│"
        grip = " ┃", "accent" if self.is_active() else "dim"
        thumb = {y: grip for y in range(tall) if self._thumb_covers(y, tall)}
        rows = [rows[y] if y < len(rows) else [] for y in range(tall)]
        return framed(rows, width, self.heading, self.footnote, edge, strokes, thumb)

    def titled(self, key: str, name: str, *rest: str) -> Line:
        role = "accent bold" if self.is_active() else "bold"
        return [(key and f"{key} ", "dim"), (name, role), *((f" · {part}", "dim") for part in rest if part)]

    def _thumb_covers(self, y: int, tall: int) -> bool:
        if not self.thumb:
            return False
        length = max(1, round((self.thumb[1] - self.thumb[0]) * tall))
        first = tall - length if self.thumb[1] >= 1 else min(int(self.thumb[0] * tall), tall - length)
        return first <= y < first + length

    def on_click(self, event: events.Click) -> None:
        self.post_message(self.Touched(self))
        if 0 < event.y <= self.inside.height:
            self.clicked(event.y - 1, event.chain)

    def on_mouse_scroll_down(self) -> None:
        self._wheel(WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self._wheel(-WHEEL_LINES)

    def _wheel(self, lines: int) -> None:
        self.move(lines)
        self.post_message(self.Touched(self))
