"""The lines under the panes: what needs the user, the answer to the last key, and the main keys."""

import time
from collections.abc import Hashable, Iterator

from textual import events

from ...summary import describe_gain
from ...text import one_line
from ..keymap import ACTIONS, Action
from ..render.labels import countdown, verdict
from ..render.lines import Line, cut, fit, joined, plain, spread, those_that_fit, tinted, wrapped
from ..view_model import ViewModel
from ..widgets.pane import Canvas

MOST_ROWS = 5


class Notices(Canvas):
    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "notices")
        self._laid_out: tuple[Hashable, list[Line]] = None, []

    def signature(self) -> Hashable:
        state = self.view.state
        return self.view.stamp, bool(state.away or state.waiting()) and int(time.time())

    def rows(self, width: int) -> list[Line]:
        if self._laid_out[0] != (wanted := (self.signature(), width)):
            answer = _answer(self.view, width - 2)
            standing = [*_approval(self.view, width - 2), *_standing(self.view, width - 2)]
            rows = [
                tinted(fit([(" ", ""), *row], width), "band") for row in standing[: MOST_ROWS - len(answer)]
            ]
            self._laid_out = wanted, [*rows, *([(" ", ""), *row] for row in answer)]
        return self._laid_out[1]

    def draw(self, width: int, height: int) -> list[Line]:
        return self.rows(width)


def keys(*pairs: tuple[str, str]) -> Line:
    return joined([(key, "accent bold"), (f" {label}", "")] for key, label in pairs)


def _paragraph(mark: str, text: str, role: str, width: int, most: int = 2) -> list[Line]:
    rows = wrapped([(one_line(text, 1000), role)], width - 2)
    rest = cut([span for row in rows[most - 1 :] for span in (*row, (" ", ""))][:-1], width - 2)
    rows = [*rows[: most - 1], rest] if rest else rows
    return [[("  " if index else f"{mark} ", f"{role} bold"), *row] for index, row in enumerate(rows)]


def _approval(view: ViewModel, width: int) -> list[Line]:
    waiting = view.state.waiting()
    if not waiting:
        return []
    asking = view.shown if view.shown and view.shown.question else waiting[0]
    assert asking.question
    hints = (
        keys(("a", "approve"), ("d", "reject"), ("e", "edit"))
        if asking is view.shown
        else keys(("esc", "show"))
    )
    others = f" (+{len(waiting) - 1} more)" if len(waiting) > 1 else ""
    due = view.state.answer_due(asking.question) if view.record.alive else None
    title = [
        (f"? {asking.question.about.capitalize()} #{asking.id}?{others}", "warn bold"),
        (countdown(due, time.time(), "  the judge decides in {}"), "dim"),
    ]
    evidence = asking.question.evidence or asking.description
    return [
        spread(title, hints if view.attachment.controls else [], width),
        *_paragraph(" ", evidence, "", width),
    ]


def _standing(view: ViewModel, width: int) -> Iterator[Line]:
    state, record = view.state, view.record
    if view.fault:
        yield from _paragraph("!", view.fault, "bad", width)
    condition, why = state.running_state(record.alive)
    failed = state.stopped.failed if state.stopped else not record.alive and bool(state.pid)
    if condition in ("stopped", "paused") and (view.attachment.controls or failed):
        way_on = " Press p to resume." if view.attachment.controls else ""
        reason = why.removeprefix(condition) if why.startswith(f"{condition} by ") else f": {why}"
        text = f"{condition.capitalize()}{reason.rstrip('. ')}.{way_on}"
        yield from _paragraph(
            "■" if condition == "stopped" else "‖", text, "bad" if failed else "warn", width, 3
        )
    if held := view.activity("held"):
        yield from _paragraph("‖", held.detail, "warn", width)
    if state.away and record.alive:
        again = countdown(state.away.until, time.time(), " Trying again in {}.")
        yield from _paragraph("!", f"{state.away.reason.rstrip('. ')}.{again}", "warn", width)
    if state.faults and record.alive and not held:
        yield from _paragraph("!", " ".join(fault.reason for fault in state.faults.values()), "bad", width)
    if record.warnings:
        warning = [("! ", "warn bold"), (one_line(record.warnings[0]).rstrip(":"), "warn")]
        yield spread(warning, keys(("i", "more")), width)
    if view.news:
        yield from _paragraph("»", view.news, "other", width)
    if view.offers:
        others = f", or {len(view.offers) - 1} more" if len(view.offers) > 1 else ""
        yield spread(
            [("+ ", "extra bold"), (one_line(view.offers[0].title) + others, "extra")],
            keys(("A", "see")),
            width,
        )


def _answer(view: ViewModel, width: int) -> list[Line]:
    """Always at least a line, so that the panes do not jump when there is something to say."""
    if view.flash:
        text, role = view.flash
        return _paragraph({"good": "✓", "bad": "✗"}.get(role, "›"), text, role, width, 3) or [[]]
    if view.to_compare is not None:
        words = f"Select what to compare #{view.to_compare} with, and press c. Staying here takes the best."
        return [[("› ", "other bold"), (words, "other")]]
    if not view.is_live and view.shown:
        return [[(f"#{view.shown.id} ", "bold"), *verdict(view.state, view.shown)]]
    return [_best(view, brief=width < 100)]


def _best(view: ViewModel, *, brief: bool) -> Line:
    state = view.state
    if not state.best or len(state.best_history) < 2:
        return [(one_line(" ".join(state.conditions.remarks), 400), "dim")] if state.conditions else []
    if not state.created:  # another tool's campaign has no fresh runs to speak of
        return [
            ("★ ", "good"),
            (f"#{state.best_id} is the best: ", ""),
            (one_line(state.best.description), "dim"),
        ]
    # The keep's own evidence stays in its row: here it would read as a verdict on the whole gain.
    gain = view.derived(describe_gain).removeprefix(f"#{state.best_id} is ")
    return [("★ ", "good"), (f"#{state.best_id}{'' if brief else ' is the best'}", ""), (f": {gain}", "dim")]


class Footer(Canvas):
    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "footer")
        self._hints: dict[str, Line] = {}
        self._text = ""

    def draw(self, width: int, height: int) -> list[Line]:
        view = self.view
        offered = [
            action for action in ACTIONS if action.rank and (view.attachment.controls or not action.intent)
        ]
        offered = [action for action in offered if view.pane in action.panes or not action.panes]
        self._hints = {action.keys[0]: self._hint(action) for action in offered}
        line = those_that_fit([(action.rank, self._hints[action.keys[0]]) for action in offered], width - 1)
        self._text = f" {plain(line)}  "
        return [[(" ", ""), *line]]

    def _hint(self, action: Action) -> Line:
        view, label = self.view, action.label
        if label == "pause" and (view.state.pause is not None or not view.record.alive):
            label = "resume"
        if label == "filter" and view.pane != "history":
            label = "search"
        key, rest = ("accent bold", "") if action.applies(view) else ("dim", "dim")
        return [(action.shown_keys[0], key), (f" {label}", rest)]

    def on_click(self, event: events.Click) -> None:
        for key, hint in self._hints.items():
            start = self._text.find(f" {plain(hint)}  ")
            if 0 <= start < event.x <= start + len(plain(hint)):
                self.post_message(self.Pressed(key))
