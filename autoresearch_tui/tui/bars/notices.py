"""The lines under the panes: what needs the user, and the answer to the last key."""

import time
from collections.abc import Hashable, Iterator

from ...campaign.state import State
from ...summaries import gain_summary, study_summary, summary
from ...text import listed, one_line
from ..render.labels import countdown, has_failed, verdict
from ..render.lines import Line, cut, fit, joined, spread, with_role, wrapped
from ..view_model import ViewModel
from ..widgets.pane import LineWidget

MOST_ROWS = 5


class Notices(LineWidget):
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
                with_role(fit([(" ", ""), *row], width), "band")
                for row in standing[: MOST_ROWS - len(answer)]
            ]
            self._laid_out = wanted, [*rows, *([(" ", ""), *row] for row in answer)]
        return self._laid_out[1]

    def draw(self, width: int, height: int) -> list[Line]:
        return self.rows(width)


def _key_hints(*pairs: tuple[str, str]) -> Line:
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
        _key_hints(("a", "approve"), ("d", "reject"), *[("X", "say why")] * (width > 90), ("e", "edit"))
        if asking is view.shown
        else _key_hints(("esc", "show"))
    )
    others = f" (+{len(waiting) - 1} more)" if len(waiting) > 1 else ""
    due = view.state.answer_due(asking.question) if view.source.alive else None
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
    state, source = view.state, view.source
    if view.read_error:
        yield from _paragraph("!", view.read_error, "bad", width)
    word, why = summary.running_state(state, source.alive)
    failed = has_failed(state, source.alive)
    if word in ("stopped", "paused") and (view.attachment.controls or failed):
        hint = " Press p to resume." if view.attachment.controls else ""
        text = f"{word.capitalize()}{why.rstrip('. ')}.{hint}"
        yield from _paragraph("■" if word == "stopped" else "‖", text, "bad" if failed else "warn", width, 3)
    if held := view.activity("held"):
        yield from _paragraph("‖", held.detail, "warn", width)
    if state.away and source.alive:
        again = countdown(state.away.until, time.time(), " Trying again in {}.")
        yield from _paragraph("!", f"{state.away.reason.rstrip('. ')}.{again}", "warn", width)
    if state.faults and source.alive and not held:
        yield from _paragraph("!", " ".join(fault.reason for fault in state.faults.values()), "bad", width)
    if source.warnings:
        warning = [("! ", "warn bold"), (one_line(source.warnings[0]).rstrip(":"), "warn")]
        yield spread(warning, _key_hints(("i", "more")), width)
    if view.edited_on_disk:
        edited = [("✎ ", "extra bold"), (f"You edited {listed(view.edited_on_disk, 2)} on disk.", "extra")]
        yield spread(edited, _key_hints(("E", "try it")), width)
    if asked := view.derived(_asked_for if source.alive else _last_answer):
        yield spread([("» ", "other bold"), (asked, "other")], _key_hints(("R", "results")), width)
    if view.since_last_visit:
        yield from _paragraph("»", view.since_last_visit, "other", width)
    if view.offers:
        others = f", or {len(view.offers) - 1} more" if len(view.offers) > 1 else ""
        yield spread(
            [("+ ", "extra bold"), (one_line(view.offers[0].title) + others, "extra")],
            _key_hints(("A", "see")),
            width,
        )


def _asked_for(state: State) -> str:
    return study_summary.progress(state) or _last_answer(state)


def _last_answer(state: State) -> str:
    """The result of the study that ran last, until there is another experiment."""
    ran = [
        (run.started, study) for study in state.studies for each in study.variants for run in each.runs[-1:]
    ]
    started, study = max(ran, key=lambda pair: pair[0], default=(0.0, None))
    is_news = study and started > state.experiments[-1].opened
    return study_summary.outcome(state, study) if study and is_news else ""


def _answer(view: ViewModel, width: int) -> list[Line]:
    """Always at least a line, so that the panes do not jump when there is something to say."""
    if view.flash:
        text, role, _ = view.flash
        return _paragraph({"good": "✓", "bad": "✗"}.get(role, "›"), text, role, width, 3) or [[]]
    if view.to_compare is not None:
        words = f"Select a row to compare #{view.to_compare} with and press c, or press c now for the best."
        return [[("› ", "other bold"), (words, "other")]]
    if not view.is_live and view.shown:
        return [[(f"#{view.shown.id} ", "bold"), *verdict(view.status(view.shown), view.shown)]]
    return [_best(view, width)]


def _best(view: ViewModel, width: int) -> Line:
    state = view.state
    if not state.best or len(state.best_history) < 2:
        return [(one_line(" ".join(state.conditions.remarks), 400), "dim")] if state.conditions else []
    if state.imported:  # it has no verification runs to speak of
        return [
            ("★ ", "good"),
            (f"#{state.best_id} is the best: ", ""),
            (one_line(state.best.description), "dim"),
        ]
    # The keep's own evidence stays in its row: here it would read as a verdict on the whole gain.
    gain = view.derived(gain_summary.overall_gain)
    name, text = f"#{state.best_id} is the best", f": {gain.text if gain else 'not measured yet'}"
    if len(f"★ {name}{text}") > width:
        name = f"#{state.best_id}"
    if len(f"★ {name}{text}") > width:
        text = text.replace(" than the baseline", "")
    return [("★ ", "good"), (name, ""), (text, "dim")]
