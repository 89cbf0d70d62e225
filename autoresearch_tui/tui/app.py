"""The Textual application: key bindings, themes, the command palette, and what is printed on leaving."""

import gc
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.markup import escape
from textual.screen import Screen

from ..campaign.source import Attachment
from .alerts import notification, parting_lines
from .keymap import ACTIONS, BY_KEY
from .main_screen import MainScreen
from .theme import use_theme


class Autoresearch(App[None], inherit_bindings=False):
    TITLE = "autoresearch"
    COMMAND_PALETTE_BINDING = "colon"
    CSS = """
    MainScreen { layers: panes dialog; align: center bottom; overflow: hidden hidden; }
    #header { height: 2; }
    #panes { height: 1fr; layout: grid; grid-size: 2 2; grid-columns: 9fr 11fr; grid-rows: 2fr 3fr; }
    #panes.narrow { grid-size: 3 2; grid-columns: 14fr 4fr 22fr; }
    #panes.narrow > #agent, #panes.narrow > #history { column-span: 2; }
    #panes.one { grid-size: 1 1; }
    #footer { height: 1; }
    CommandPalette > Vertical { width: 80; max-width: 100%; }
    CommandPalette #--input { border: round $primary; }
    CommandPalette #--input.--list-visible { border-bottom: none; }
    CommandPalette CommandInput { height: 1; border: none; padding: 0 2; }
    CommandPalette CommandList { border: round $primary; border-top: none; }
    CommandPalette > .command-palette--help-text { color: $foreground; text-style: not bold; }
    CommandPalette SearchIcon { display: none; }
    #field { display: none; padding: 0 3; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"press({key!r})", show=False, priority=True) for key in (*BY_KEY, *"56789")
    ]

    def __init__(self, attachment: Attachment) -> None:
        super().__init__(ansi_color=True)  # our colours are exact already, so none needs translating
        theme = use_theme(self)
        self._typed_ahead: list[events.Key] | None = None
        self.main_screen = MainScreen(attachment, theme, self._alert)

    def get_default_screen(self) -> Screen[Any]:
        return self.main_screen

    def on_ready(self) -> None:
        if not self.is_headless:
            gc.freeze()  # or each full collection would walk the whole campaign, and a key would stutter
        gc.enable()

    async def on_event(self, event: events.Event) -> None:
        """The field takes a moment to submit. Keys typed ahead of that wait, or they would land in it."""
        if isinstance(event, events.Key) and not event.is_forwarded:
            if self._typed_ahead is not None:
                self._typed_ahead.append(event)
                return
            if event.key == "enter" and self.focused is self.main_screen.field:
                self._typed_ahead = []
        await super().on_event(event)

    async def on_input_submitted(self) -> None:
        waiting, self._typed_ahead = self._typed_ahead or [], None
        for event in waiting:
            await self.on_event(event)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the user types, or the command palette is open, keys are theirs."""
        if action != "press":
            return True
        return self.screen is self.main_screen and (
            not self.main_screen.prompt or parameters[0] in ("escape", "ctrl+c")
        )

    def action_press(self, key: str) -> None:
        self.main_screen.press(key)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for action in ACTIONS:
            if action is not BY_KEY[self.COMMAND_PALETTE_BINDING]:
                help = escape(f"{action.shown_keys[0]}  {action.help}")
                yield SystemCommand(
                    action.label.capitalize(), help, partial(self.main_screen.press, action.first_key)
                )

    def _alert(self, text: str) -> None:
        if self._driver:
            self._driver.write(notification(text))


def open_screen(attachment: Attachment) -> None:
    """Run the screen until the user quits, then say how to come back."""
    gc.disable()  # until the first frame
    app = Autoresearch(attachment)
    app.run()
    app.main_screen.catch_up()
    app.main_screen.last_visit.save()
    for line in parting_lines(app.main_screen.view.attachment):
        print(line)
    if app.return_code:
        raise SystemExit(app.return_code)
