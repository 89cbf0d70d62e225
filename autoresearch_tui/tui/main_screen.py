"""The one screen: it lays out the parts, keeps them up with the campaign, and gives each key its outcome."""

import asyncio
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, cast

from textual.app import ComposeResult
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import Input

from ..campaign.commands import Command
from ..campaign.source import Attachment, Offer
from ..errors import UserError
from .alerts import Alerts, LastLook
from .bars.header import Header, WorkerStrip
from .bars.status import Footer, Notices
from .handlers import Leave, OpenEditor, Outcome, Prompt, Question, Restart
from .keymap import BY_KEY
from .navigation import Navigation
from .sender import Sender
from .view_model import ViewModel
from .widgets.dialog import Dialog, Field
from .widgets.pane import Canvas, Pane

POLL_SECONDS = 0.2
FRAME_SECONDS = 0.02
REPEAT_SECONDS = 0.06  # longer than the repeat of a held key
FLASH_SECONDS = 8


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""

    def __init__(self, attachment: Attachment, theme: str, call_user: Callable[[str], None]) -> None:
        super().__init__()
        self.view = view = ViewModel(attachment, theme, self.in_background)
        self.header, self.strip, self.panes = Header(view), WorkerStrip(view), Navigation(view)
        self.notices, self.footer, self.dialog = Notices(view), Footer(view), Dialog(view)
        self.field = Field()
        self.prompt: Prompt | None = None
        self._sender, self._call_user = Sender(self), call_user
        self._turn = asyncio.Lock()
        self._settling: Timer | None = None
        self._flashed = self._moved = 0.0
        self.attach(attachment)

    def compose(self) -> ComposeResult:
        yield from (self.header, self.strip, self.panes, self.notices, self.footer, self.field, self.dialog)

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self._poll)
        self.sync()

    def on_resize(self) -> None:
        self.sync()

    def attach(self, attachment: Attachment) -> None:
        self.view.attach(attachment)
        self.panes.start()
        self._alerts, self.last_look = Alerts(attachment.record), LastLook(attachment)
        self.view.news = self.last_look.since()
        self.last_look.save()

    def _poll(self) -> None:
        self.catch_up()
        if (
            self.view.flash
            and self.view.flash[1] != "dim"
            and time.monotonic() > self._flashed + FLASH_SECONDS
        ):
            self.view.flash = None
            self.view.touch()
        self.sync()

    def catch_up(self) -> None:
        view, before = self.view, self.view.revision
        try:
            changed, fault = view.record.refresh(), ""
        except (UserError, OSError) as error:
            changed, fault = False, str(error)
        if changed or fault != view.fault:
            view.fault = fault
            view.touch()
            for text in self._alerts.fresh():
                self._call_user(text)
        if view.revision != before:
            self.last_look.save()  # not only on leaving: a dropped connection gives no such chance

    def sync(self) -> None:
        """Repaint whatever has changed."""
        width, height = self.app.size
        panes = self.panes.arranged()
        _give_height(self.strip, self.strip.rows_needed(width))
        _give_height(self.notices, len(self.notices.rows(width)))
        self.dialog.place(width, height - len(self.notices.rows(width)))
        if self._settling:
            panes = [pane for pane in panes if pane is self.panes.history]
        for canvas in (self.header, self.strip, *panes, self.notices, self.footer, self.dialog):
            if canvas.display:
                canvas.sync()

    def press(self, key: str) -> None:
        if self.prompt:
            self._finish_prompt(self.field.value if key == "enter" else "")
        elif self.dialog.question:
            self._answer(key)
        elif action := BY_KEY.get(key):
            self.view.flash = None
            self._attempt(lambda: action.outcome(self.panes))

    def _answer(self, key: str) -> None:
        question = self.dialog.question
        assert question
        again = key in BY_KEY["q"].keys and isinstance(question.choices[0].outcome, Leave)
        if choice := self.dialog.choice_for("enter" if again else "escape" if key == "ctrl+c" else key):
            self.dialog.question = None
            self._attempt(lambda: choice.outcome)

    def _attempt(self, decide: Callable[[], Outcome]) -> None:
        before = self.view.selected
        try:
            self.perform(decide())
        except UserError as problem:
            self.tell(str(problem), "warn")
        self._flashed = time.monotonic()
        if self.view.selected not in (before, None) and self.panes.history.is_active():
            self._let_settle()
        self.view.touch()
        self.sync()

    def perform(self, outcome: Outcome) -> None:
        match outcome:
            case Command():
                self._sender.send(outcome)
            case Question():
                self.dialog.question = outcome
            case Prompt():
                self._begin_prompt(outcome)
            case OpenEditor():
                self._sender.edit(outcome.experiment)
            case Restart():
                self._sender.restart()
            case Offer():
                self._sender.accept(outcome)
            case Leave(stop=True):
                self._sender.stop_and_leave()
            case Leave():
                self.app.exit()

    def tell(self, text: str, role: str) -> None:
        self.view.flash, self._flashed = (text, role), time.monotonic()

    def in_background(
        self, work: Callable[[], Any], then: Callable[[Any], None], *, in_turn: bool = False
    ) -> None:
        """`then` gets the result, or the Problem. Commands go `in_turn`, so they arrive in order."""

        async def run() -> None:
            try:
                async with self._turn if in_turn else nullcontext():
                    result = await asyncio.to_thread(work)
            except (UserError, OSError) as error:
                result = UserError(str(error))
            then(result)
            self.view.touch()
            self.sync()

        self.run_worker(
            cast(Any, run), description="background"
        )  # not run(): a worker may be cancelled unstarted

    def _let_settle(self) -> None:
        """The cursor is painted first; the other panes follow at once, or when a held key is let go."""
        held, self._moved = time.monotonic() < self._moved + REPEAT_SECONDS * 2, time.monotonic()
        if self._settling:
            self._settling.stop()
        self._settling = self.set_timer(REPEAT_SECONDS if held else FRAME_SECONDS, self._settled)

    def _settled(self) -> None:
        self._settling = None
        self.sync()

    def _begin_prompt(self, prompt: Prompt) -> None:
        self.prompt, self.field.value, self.field.cursor_position = prompt, prompt.text, len(prompt.text)
        self.footer.display, self.field.display = False, True
        self.set_focus(self.field, scroll_visible=False)
        self.tell(f"{prompt.title} Then enter, or esc to cancel.", "dim")

    def _finish_prompt(self, text: str) -> None:
        prompt, self.prompt, self.view.flash = self.prompt, None, None
        self.set_focus(None)
        self.footer.display, self.field.display = True, False
        if prompt:
            self._attempt(lambda: prompt.submit(text))

    def on_input_changed(self, event: Input.Changed) -> None:
        if (prompt := self.prompt) and prompt.as_you_type:
            self._attempt(lambda: prompt.submit(event.value))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._finish_prompt(event.value)

    def on_input_blurred(self) -> None:
        if self.prompt and self.app.app_focus:
            self.set_focus(self.field, scroll_visible=False)

    def on_canvas_pressed(self, event: Canvas.Pressed) -> None:
        self.press(event.key)

    def on_pane_touched(self, event: Pane.Touched) -> None:
        if event.pane in self.panes.four and not self.prompt:
            self.panes.go_to(event.pane.id or "")
        self._attempt(lambda: None)


def _give_height(canvas: Canvas, rows: int) -> None:
    if not canvas.styles.height or canvas.styles.height.value != rows:
        canvas.styles.height = rows
