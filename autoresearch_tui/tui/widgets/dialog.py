"""Asking the user: a question in a box over the panes, and the line that they type on."""

from rich.text import Text
from textual import events
from textual.widgets import Input, Static

from ...campaign.commands import MESSAGE_LIMIT
from ...text import clean, one_line
from ..effects import CANCEL, Choice, Question
from ..render.blocks import rows_of
from ..theme import clickable, style

WIDTH = 80
AROUND = 16  # rows of the screen that an excerpt leaves to the rest


class Dialog(Static):
    """It sits low, so that the diff can still be read, and is not modal, so that the panes stay live."""

    ALLOW_SELECT = False
    DEFAULT_CSS = f"""
    Dialog {{
        display: none; layer: dialog; width: {WIDTH}; max-width: 100%; margin-bottom: 6; padding: 1;
        color: $foreground; background: $background;
        border: round $primary; border-title-style: bold;
    }}
    """

    def __init__(self) -> None:
        super().__init__(id="dialog")
        self.auto_links = False
        self.question: Question | None = None

    def ask(self, question: Question, theme: str) -> None:
        buttons = [_button(choice, theme) for choice in (*question.choices, CANCEL)]
        choices = Text("   ").join(buttons)
        width = min(WIDTH, self.app.size.width) - self.gutter.width
        if choices.cell_len > width:
            choices = Text("\n").join(buttons)
        self.border_title = Text(one_line(question.title))
        parts = self._excerpt(question, theme, width), Text(clean(question.detail)), choices
        self.update(Text("\n\n").join(part for part in parts if part))
        self.question, self.display = question, True

    def _excerpt(self, question: Question, theme: str, width: int) -> Text:
        room = max(2, self.app.size.height - AROUND)
        rows = [row for block in question.excerpt[:room] for row in rows_of(block, width)]
        if len(rows) > room or question.excerpt[room:]:
            rows[room - 1 :] = [[(f"… of {len(question.excerpt):,} lines in all", "dim")]]
        return Text("\n").join(
            Text.assemble(*((text, style(theme, role)) for text, role in row)) for row in rows
        )

    def close(self) -> None:
        self.question, self.display = None, False


def _button(choice: Choice, theme: str) -> Text:
    key = f" {choice.key} ", style(theme, clickable("cursor bold", choice.key))
    label = f" {one_line(choice.label)}", style(theme, clickable("", choice.key))
    return Text.assemble(key, label)


class TextField(Input):
    def __init__(self) -> None:
        super().__init__(id="field", compact=True, max_length=MESSAGE_LIMIT, select_on_focus=False)
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        """Input itself would take only the first line, escape codes and all."""
        event.text = " ".join(clean(event.text).splitlines()).replace("\t", " ")
