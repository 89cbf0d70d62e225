"""The one table of actions. Keys, footer, help and command palette all come from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import UserError
from . import handlers
from .handlers import Outcome
from .view_model import ViewModel

if TYPE_CHECKING:
    from .navigation import Navigation

_KEY_NAMES = {
    "slash": "/",
    "question_mark": "?",
    "colon": ":",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "escape": "esc",
    "down": "↓",
    "up": "↑",
    "left": "←",
    "right": "→",
    "pagedown": "pgdn",
    "pageup": "pgup",
}
_PANES = ("agent", "diff", "training", "history")


@dataclass(frozen=True)
class Action:
    keys: tuple[str, ...]
    label: str
    help: str
    intent: Callable[[ViewModel], Outcome] | None = None  # for an action that needs the controls
    effect: Callable[["Navigation"], Outcome] | None = None  # for one that does not
    rank: int = 0  # in the footer, the higher the sooner it gives way; 0 is never there
    panes: tuple[str, ...] = ()  # the footer shows it only in these

    @property
    def shown_keys(self) -> list[str]:
        return [_KEY_NAMES.get(key, key) for key in self.keys]

    def outcome(self, panes: "Navigation") -> Outcome:
        if self.intent:
            panes.view.controls_or_problem()
            return self.intent(panes.view)
        return self.effect(panes) if self.effect else None

    def applies(self, view: ViewModel) -> bool:
        try:
            return not self.intent or self.intent(view) is not None
        except UserError:
            return False


def _control(
    key: str, label: str, help: str, intent: Callable[[ViewModel], Outcome], rank: int = 0
) -> Action:
    return Action((key,), label, help, intent=intent, rank=rank)


def _look(
    keys: str, label: str, help: str, effect: Callable[["Navigation"], Outcome], rank: int = 0, *panes: str
) -> Action:
    return Action(tuple(keys.split()), label, help, effect=effect, rank=rank, panes=panes)


def _focus(number: int) -> Action:
    name = _PANES[number - 1]
    return _look(str(number), f"{name} pane", f"Go to the {name} pane.", lambda p: p.go_to(name))


GROUPS: dict[str, tuple[Action, ...]] = {
    "Steer": (
        _control("p", "pause", "Pause once the run is over, or resume.", handlers.pause, 2),
        _control("x", "abort", "Abort the run in flight.", handlers.abort, 9),
        _control("a", "approve", "Approve what waits, or overrule a revert.", handlers.approve, 3),
        _control("d", "reject", "Reject what waits.", handlers.reject, 3),
        _control("r", "revert", "Revert the selected keep, however old.", handlers.revert, 4),
        _control("u", "undo", "Undo the last revert.", handlers.undo, 15),
        _control("t", "retry", "Try the selected idea again, on top of the best.", handlers.retry, 14),
        _control("e", "edit", "Edit the waiting or best script, and run it.", handlers.edit, 13),
        _control("s", "steer", "Tell the agent something.", handlers.steer, 5),
        _control("w", "withdraw", "Withdraw a message to the agent.", handlers.withdraw),
        _control("m", "asking", "Be asked never, before a keep, or always.", handlers.change_asking, 12),
        _look(
            "A",
            "offer",
            "See what is on offer, such as a stronger agent.",
            lambda p: handlers.consider_offers(p.view),
        ),
    ),
    "Look": (
        _look(
            "enter",
            "details",
            "Details: reason, runs, traceback and log.",
            lambda p: p.show_details(),
            4,
            *_PANES,
        ),
        _look("c", "compare", "Compare: press on one row, then another.", lambda p: p.compare(), 10, *_PANES),
        _look(
            "b",
            "baseline to best",
            "The whole diff from baseline to best.",
            lambda p: p.show_whole_diff(),
            16,
            *_PANES,
        ),
        _look(
            "i",
            "campaign",
            "The campaign: gain, conditions, notebook.",
            lambda p: p.show_campaign(),
            17,
            *_PANES,
        ),
        _look("l", "log", "The run's raw output, or its curves again.", lambda p: p.toggle_log(), 8, *_PANES),
        _look("v", "axis", "Chart by time or by tokens.", lambda p: p.toggle_axis(), 6, "training"),
        _look(
            "left_square_bracket",
            "earlier run",
            "Chart the experiment's run before this one.",
            lambda p: p.step_run(-1),
        ),
        _look("right_square_bracket", "later run", "Chart its next run.", lambda p: p.step_run(1)),
        _look("slash", "filter", "Filter the history, or search a pane.", lambda p: p.search(), 6),
        _look("n", "next match", "Go to the next match.", lambda p: p.active.next_match(1)),
        _look("N", "previous match", "Go to the match before.", lambda p: p.active.next_match(-1)),
        _look(
            "f",
            "status",
            "List only kept, reverted or crashed rows.",
            lambda p: p.history.next_status(),
            18,
            "history",
        ),
        _look("o", "sort", "Sort by time, score or gain.", lambda p: p.history.next_order(), 18, "history"),
        _look(
            "space",
            "unfold",
            "Unfold tool calls, or repeated crashes.",
            lambda p: p.active.unfold(),
            6,
            "agent",
        ),
        _look("y", "copy", "Copy the hash, diff, transcript or log.", lambda p: p.copy(), 19),
    ),
    "Move": (
        _look("j down", "down", "Down a line.", lambda p: p.active.move(1)),
        _look("k up", "up", "Up a line.", lambda p: p.active.move(-1)),
        _look("pagedown ctrl+d", "page down", "Down a page.", lambda p: p.turn_page(1)),
        _look("pageup ctrl+u", "page up", "Up a page.", lambda p: p.turn_page(-1)),
        _look("g home", "top", "To the top.", lambda p: p.active.jump(to_end=False)),
        _look("G end", "end", "To the end, and follow it.", lambda p: p.active.jump(to_end=True)),
        *map(_focus, range(1, 5)),
        _look("tab right", "next pane", "Go to the next pane.", lambda p: p.cycle(1)),
        _look("shift+tab left", "previous pane", "Go to the pane before.", lambda p: p.cycle(-1)),
        _look(
            "z",
            "zoom",
            "Zoom the pane, or unzoom it.",
            lambda p: p.toggle_zoom(),
            11,
            *_PANES,
        ),
        _look("escape", "back", "Close, unzoom, or return to live.", lambda p: p.back(), 1, "sheet"),
    ),
    "Screen": (
        _look("T", "theme", "Switch between dark and light.", lambda p: p.toggle_theme()),
        _look(
            "colon ctrl+p", "commands", "Find any of these by name.", lambda p: p.app.action_command_palette()
        ),
        _look("question_mark", "help", "This list.", lambda p: p.show_help(), 1),
        _look(
            "q ctrl+c", "quit", "Quit. The campaign can keep running.", lambda p: handlers.leave(p.view), 1
        ),
    ),
}
ACTIONS = tuple(action for group in GROUPS.values() for action in group)
BY_KEY = {key: action for action in ACTIONS for key in action.keys}
