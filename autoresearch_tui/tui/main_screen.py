"""The one screen: it lays out the parts, keeps them up with the campaign, and carries out what keys ask."""

import asyncio
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, cast

from textual.app import ComposeResult
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import Input

from ..campaign.commands import Command
from ..campaign.source import Attachment, Offer
from ..errors import UserError
from .alerts import Alerts, LastVisit
from .bars.footer import Footer
from .bars.header import Header, WorkerStrip
from .bars.notices import Notices
from .editor import edit_script
from .effects import Deferred, Effect, Leave, OpenEditor, Question, Restart, Subcommand, TextPrompt
from .keymap import BY_KEY
from .navigation import Navigation
from .sender import Sender
from .subcommand import run_subcommand
from .view_model import ViewModel
from .widgets.dialog import Dialog, TextField
from .widgets.pane import LineWidget, Pane
from .working_tree import WorkingTree

POLL_SECONDS = 0.2
FRAME_SECONDS = 0.02
REPEAT_SECONDS = 0.06  # longer than the repeat of a held key


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""

    def __init__(self, attachment: Attachment, theme: str, alert: Callable[[str], None]) -> None:
        super().__init__()
        self.view = view = ViewModel(attachment, theme, self.in_background)
        self.header, self.strip, self.panes = Header(view), WorkerStrip(view), Navigation(view)
        self.notices, self.footer, self.dialog = Notices(view), Footer(view), Dialog()
        self.field = TextField()
        self.prompt: TextPrompt | None = None
        self._sender = Sender(view, partial(self.in_background, in_turn=True), self.perform)
        self._alert = alert
        self._turn = asyncio.Lock()
        self._pane_delay: Timer | None = None
        self._moved = 0.0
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
        self._alerts, self.last_visit = Alerts(attachment.source), LastVisit(attachment)
        self._working_tree = WorkingTree(self.view, self.in_background)
        self.view.since_last_visit = self.last_visit.since()
        self.last_visit.save()

    def _poll(self) -> None:
        self.catch_up()
        self._working_tree.poll()
        if self.view.flash and time.monotonic() > self.view.flash.until:
            self.view.flash = None
            self.view.touch()
        self.sync()

    def catch_up(self) -> None:
        view, before = self.view, self.view.revision
        try:
            changed, read_error = view.source.refresh(), ""
        except (UserError, OSError) as error:
            changed, read_error = False, str(error)
        if changed or read_error != view.read_error:
            view.read_error = read_error
            view.touch()
            for text in self._alerts.new():
                self._alert(text)
        if view.revision != before:
            self.last_visit.save()  # not only on leaving: a dropped connection gives no such chance

    def sync(self) -> None:
        """Repaint whatever has changed."""
        width = self.app.size.width
        panes = self.panes.arranged()
        _give_height(self.strip, self.strip.rows_needed(width))
        _give_height(self.notices, len(self.notices.rows(width)))
        if self._pane_delay:
            panes = [pane for pane in panes if pane is self.panes.history]
        for widget in (self.header, self.strip, *panes, self.notices, self.footer):
            if widget.display:
                widget.sync()

    def press(self, key: str) -> None:
        if self.prompt:
            self._finish_prompt(self.field.value if key == "enter" else "")
        elif self.dialog.question:
            self._answer(self.dialog.question, key)
        elif action := BY_KEY.get(key):
            self.view.flash = None
            self._attempt(lambda: action.effect(self.panes))

    def _answer(self, question: Question, key: str) -> None:
        if BY_KEY.get(key) is BY_KEY["q"] and isinstance(question.choices[0].effect, Leave):
            key = "enter"  # quitting twice quits
        if choice := question.choice_for(key):
            self.dialog.close()
            self._attempt(lambda: choice.effect)

    def _attempt(self, decide: Callable[[], Effect]) -> None:
        before = self.view.selected
        try:
            self.perform(decide())
        except UserError as error:
            self.view.tell(str(error), "warn")
        if self.view.selected not in (before, None) and self.panes.history.is_active():
            self._delay_panes()
        self.view.touch()
        self.sync()

    def perform(self, effect: Effect) -> None:
        match effect:
            case Command():
                self._sender.send(effect)
            case Question():
                self.dialog.ask(effect, self.view.theme)
            case TextPrompt():
                self._begin_prompt(effect)
            case OpenEditor():
                self.perform(edit_script(self.app, self.view, effect.experiment))
            case Subcommand():
                run_subcommand(self.app, self.view.require_own().folder.workspace, effect.arguments)
                self.view.forget_fetched()
            case Deferred():
                self._sender.defer(effect)
            case Restart():
                self._sender.restart()
            case Offer():
                self._sender.accept(effect)
            case Attachment():
                self.attach(effect)
            case Leave(stop=True):
                self._sender.stop_and_leave()
            case Leave():
                self.app.exit()

    def in_background(
        self, work: Callable[[], Any], then: Callable[[Any], None], *, in_turn: bool = False
    ) -> None:
        """`then` gets the result, or a UserError. Commands go `in_turn`, so they arrive in order."""

        async def run() -> None:
            try:
                async with self._turn if in_turn else nullcontext():
                    result = await asyncio.to_thread(work)
            except (UserError, OSError) as error:
                result = UserError(str(error))
            if in_turn:
                self.catch_up()  # so that the reply is not ahead of the panes
            then(result)
            self.view.touch()
            self.sync()

        # Not run(): a worker may be cancelled before it starts, which would leave that unawaited.
        self.run_worker(cast(Any, run), description="background")

    def _delay_panes(self) -> None:
        """The cursor is painted first; the other panes follow at once, or when a held key is let go."""
        held, self._moved = time.monotonic() < self._moved + REPEAT_SECONDS * 2, time.monotonic()
        if self._pane_delay:
            self._pane_delay.stop()
        self._pane_delay = self.set_timer(REPEAT_SECONDS if held else FRAME_SECONDS, self._end_delay)

    def _end_delay(self) -> None:
        self._pane_delay = None
        self.sync()

    def _begin_prompt(self, prompt: TextPrompt) -> None:
        self.prompt, self.field.value, self.field.cursor_position = prompt, prompt.text, len(prompt.text)
        self.footer.display, self.field.display = False, True
        self.set_focus(self.field, scroll_visible=False)
        self.view.tell(f"{prompt.title} Then enter, or esc to cancel.", "dim", lasting=True)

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

    def on_pane_pressed(self, event: Pane.Pressed) -> None:
        self.press(event.key)

    def on_pane_touched(self, event: Pane.Touched) -> None:
        if event.pane in self.panes.main_panes and not self.prompt:
            self.panes.go_to(event.pane.id or "")
        self._attempt(lambda: None)


def _give_height(widget: LineWidget, rows: int) -> None:
    if not widget.styles.height or widget.styles.height.value != rows:
        widget.styles.height = rows
