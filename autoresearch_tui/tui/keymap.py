"""The one table of actions. Keys, footer, help and command palette all come from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..campaign.commands import Command, Pause
from ..campaign.preconditions import check
from ..errors import UserError
from . import campaign_handlers, handlers
from .effects import Effect, Question
from .navigation import PANES, Navigation
from .pages.help import help_page
from .view_model import ViewModel

Subject = TypeVar("Subject")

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


@dataclass(frozen=True)
class Action(Generic[Subject]):
    keys: str  # Textual's names, with spaces between them
    label: str
    help: str
    handler: Callable[[Subject], Effect]
    rank: int = 0  # in the footer, the higher the sooner it gives way; 0 is never there
    panes: tuple[str, ...] = ()  # the footer shows it only in these
    relabel: Callable[[ViewModel], str] | None = None  # for the footer, where the key has two meanings

    @property
    def first_key(self) -> str:
        return self.keys.split()[0]

    @property
    def shown_keys(self) -> list[str]:
        return [_KEY_NAMES.get(key, key) for key in self.keys.split()]


class Browse(Action[Navigation]):
    """A key that also works on a screen that only watches."""

    def effect(self, navigation: Navigation) -> Effect:
        return self.handler(navigation)


class Control(Action[ViewModel]):
    """A key that changes the campaign. Its command is checked by the supervisor's own rules."""

    def effect(self, navigation: Navigation) -> Effect:
        navigation.view.require_controls()
        return self._checked(navigation.view)

    def applies(self, view: ViewModel) -> bool:
        try:
            self._checked(view)
        except UserError:
            return False
        return True

    def _checked(self, view: ViewModel) -> Effect:
        effect = self.handler(view)
        command = effect.choices[0].effect if isinstance(effect, Question) else effect
        if isinstance(command, Command):
            check(view.state, command)
        return effect


def _pause_label(view: ViewModel) -> str:
    return "pause" if isinstance(handlers.pause(view), Pause) else "resume"


def _approve_label(view: ViewModel) -> str:
    overrules = view.shown and view.shown.status == "reverted" and not view.state.waiting()
    return "keep it" if overrules else "approve"


def _search_label(view: ViewModel) -> str:
    return "filter" if view.pane == "history" else "search"


def _go_to(number: int, name: str) -> Browse:
    return Browse(str(number), f"{name} pane", f"Go to the {name} pane.", lambda n: n.go_to(name))


def _toggle_help(navigation: Navigation) -> None:
    navigation.toggle_page(HELP)


GROUPS: dict[str, tuple[Browse | Control, ...]] = {
    "Steer": (
        Control(
            "p", "pause", "Pause once the run is over, or resume.", handlers.pause, 2, relabel=_pause_label
        ),
        Control("x", "abort", "Abort the current run.", handlers.abort, 9),
        Control(
            "a",
            "approve",
            "Approve what waits, or keep a reverted idea.",
            handlers.approve,
            3,
            relabel=_approve_label,
        ),
        Control("d", "reject", "Reject what waits.", handlers.reject, 3),
        Control(
            "X", "reject and say why", "Reject what waits, and tell the agent why.", handlers.reject_with_note
        ),
        Control("r", "revert", "Revert the selected keep, however old.", handlers.revert, 4),
        Control("u", "undo", "Undo the last revert.", handlers.undo, 15),
        Control("t", "retry", "Try the selected idea again, on top of the best.", handlers.retry, 14),
        Control("e", "edit", "Edit the waiting or best script, and run it.", handlers.edit, 13),
        Control("E", "try from disk", "Try the edit that you made on disk.", handlers.edit_on_disk),
        Control("I", "queue an idea", "Queue an idea in words, for one edit.", handlers.queue_idea),
        Control("s", "steer", "Tell the agent something.", handlers.steer, 5),
        Control("w", "withdraw", "Withdraw a message to the agent.", handlers.withdraw),
        Control("m", "asking", "Be asked never, before a keep, or always.", handlers.change_asking, 12),
        Browse(
            "A",
            "offer",
            "See what is on offer, such as a stronger agent.",
            lambda n: handlers.consider_offers(n.view),
        ),
    ),
    "Check the result": (
        Control("V", "verify", "Verify the gain, also at a longer budget.", handlers.verify),
        Control("W", "ablate", "Measure what each keep is worth.", handlers.ablate),
        Control("D", "drop", "Drop the keeps that are worth nothing.", handlers.drop),
        Browse("R", "results", "Is the gain real, what made it, does it last.", Navigation.results, 5, PANES),
        Browse("S", "settings", "Each setting's tried values against the score.", Navigation.settings),
    ),
    "Use the result": (
        Control(
            "B", "train best", "Train the best code again, and keep its files.", campaign_handlers.train_best
        ),
        Control(
            "O",
            "export weights",
            "Write the best model's weights to a file.",
            campaign_handlers.export_weights,
        ),
        Control("P", "report", "Write the report, as HTML and Markdown.", campaign_handlers.report),
    ),
    "Campaigns": (
        Browse("L", "campaigns", "List all campaigns, with their progress together.", Navigation.campaigns),
        Browse(
            "C", "switch campaign", "Switch to another campaign.", lambda n: campaign_handlers.switch(n.view)
        ),
        Control("K", "delete campaign", "Delete another campaign.", campaign_handlers.delete),
    ),
    "Look": (
        Browse("enter", "details", "Details: reason, runs, traceback and log.", Navigation.details, 4, PANES),
        Browse("c", "compare", "Compare: press on one row, then another.", Navigation.compare, 10, PANES),
        Browse(
            "b", "baseline to best", "The whole diff from baseline to best.", Navigation.whole_diff, 16, PANES
        ),
        Browse("i", "campaign", "The campaign: gain, conditions, notebook.", Navigation.campaign, 17, PANES),
        Browse("l", "log", "The run's raw output, or its curves again.", Navigation.toggle_log, 6, PANES),
        Browse("v", "axis", "Chart by time or by tokens.", Navigation.toggle_axis, 8, ("training",)),
        Browse(
            "left_square_bracket",
            "earlier run",
            "Chart the experiment's run before this one.",
            lambda n: n.step_run(-1),
        ),
        Browse("right_square_bracket", "later run", "Chart its next run.", lambda n: n.step_run(1)),
        Browse(
            "slash",
            "filter",
            "Filter the history, or search a pane.",
            Navigation.search,
            6,
            relabel=_search_label,
        ),
        Browse("n", "next match", "Go to the next match.", lambda n: n.active.next_match(1)),
        Browse("N", "previous match", "Go to the match before.", lambda n: n.active.next_match(-1)),
        Browse(
            "f",
            "status",
            "List only kept, reverted or crashed rows.",
            lambda n: n.history.next_status(),
            18,
            ("history",),
        ),
        Browse(
            "o", "sort", "Sort by time, score or gain.", lambda n: n.history.next_order(), 18, ("history",)
        ),
        Browse(
            "M",
            "metric",
            "Show the next metric as a column.",
            lambda n: n.history.next_column(),
            17,
            ("history",),
        ),
        Browse(
            "space",
            "unfold",
            "Unfold tool calls, or repeated crashes.",
            lambda n: n.active.unfold(),
            6,
            ("agent",),
        ),
        Browse("y", "copy", "Copy the hash, diff, transcript or log.", Navigation.copy, 19),
    ),
    "Move": (
        Browse("j down", "down", "Down a line.", lambda n: n.active.move(1)),
        Browse("k up", "up", "Up a line.", lambda n: n.active.move(-1)),
        Browse("pagedown ctrl+d", "page down", "Down a page.", lambda n: n.turn_page(1)),
        Browse("pageup ctrl+u", "page up", "Up a page.", lambda n: n.turn_page(-1)),
        Browse("g home", "top", "To the top.", lambda n: n.active.jump(to_end=False)),
        Browse("G end", "end", "To the end, and follow it.", lambda n: n.active.jump(to_end=True)),
        *(_go_to(number, name) for number, name in enumerate(PANES, 1)),
        Browse("tab right", "next pane", "Go to the next pane.", lambda n: n.cycle(1)),
        Browse("shift+tab left", "previous pane", "Go to the pane before.", lambda n: n.cycle(-1)),
        Browse("z", "zoom", "Zoom the pane, or unzoom it.", Navigation.toggle_zoom, 11, PANES),
        Browse("escape", "back", "Close, unzoom, or return to live.", Navigation.back, 1, ("page",)),
    ),
    "Screen": (
        Browse("T", "theme", "Switch between dark and light.", Navigation.toggle_theme),
        Browse(
            "colon ctrl+p", "commands", "Find any of these by name.", lambda n: n.app.action_command_palette()
        ),
        Browse("question_mark", "help", "This list.", _toggle_help, 1),
        Browse(
            "q ctrl+c", "quit", "Quit. The campaign can keep running.", lambda n: handlers.leave(n.view), 1
        ),
    ),
}
ACTIONS = tuple(action for group in GROUPS.values() for action in group)
BY_KEY = {key: action for action in ACTIONS for key in action.keys.split()}
HELP = help_page(
    {
        title: [(" ".join(action.shown_keys), action.help) for action in group]
        for title, group in GROUPS.items()
    }
)
