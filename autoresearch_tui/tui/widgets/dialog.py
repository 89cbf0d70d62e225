"""Asking the user: a question in a box over the panes, and the line that they type on."""

from textual import events
from textual.widgets import Input

from ...campaign.commands import MESSAGE_LIMIT
from ...text import clean
from ..handlers import Choice, Question
from ..render.lines import Line, joined, width_of, wrapped
from ..view_model import ViewModel
from .pane import Pane

WIDTH = 72


class Dialog(Pane):
    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "dialog")
        self.question: Question | None = None
        self._options: list[Line] = []
        self._first_option = 0

    def is_active(self) -> bool:
        return True

    def choices(self) -> list[Choice]:
        return [*self.question.choices, Choice("n", "cancel", None)] if self.question else []

    def choice_for(self, key: str) -> Choice | None:
        keyed = {choice.key: choice for choice in self.choices()}
        return keyed.get({"enter": self.choices()[0].key, "escape": "n"}.get(key, key))

    def place(self, width: int, height: int) -> None:
        """Low on the screen, so that the diff can still be read."""
        self.display = self.question is not None
        if self.question:
            wide = min(WIDTH, width - 2)
            tall = min(len(self.body(wide - 4, height)) + 2, height)
            self.styles.width, self.styles.height = wide, tall
            self.styles.offset = (width - wide) // 2, max(0, min(height * 11 // 20, height - tall - 2))

    def body(self, width: int, height: int) -> list[Line]:
        if not self.question:
            return []
        self.heading = [(self.question.title, "accent bold")]
        text = [
            row for line in clean(self.question.detail).splitlines() for row in wrapped([(line, "")], width)
        ]
        options = [
            [(f" {choice.key} ", "cursor bold"), (f" {choice.label}", "")] for choice in self.choices()
        ]
        together = joined(options, ("   ", ""))
        self._options = options if width_of(together) > width else [together]
        self._first_option = len(text) + 1 + bool(text)
        return [[], *text, *([[]] if text else []), *self._options, []]

    def clicked(self, row: int, column: int, times: int) -> None:
        index = row - self._first_option
        if 0 <= index < len(self._options):
            for choice in self.choices()[index:]:
                column -= len(choice.label) + 7
                if column < 0 or len(self._options) > 1:
                    self.post_message(self.Pressed(choice.key))
                    return

    def move(self, lines: int) -> None:
        """The wheel does nothing here."""


class Field(Input):
    def __init__(self) -> None:
        super().__init__(id="field", compact=True, max_length=MESSAGE_LIMIT, select_on_focus=False)
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        """Input itself would take only the first line, escape codes and all."""
        event.text = " ".join(clean(event.text).splitlines()).replace("\t", " ")
