"""The top lines: is it alive, what is each worker doing, is it getting better, and under what conditions."""

import time
from collections.abc import Hashable

from textual import events

from ...campaign.spending import spend_line, spend_text
from ...campaign.state import State
from ...campaign.streams import Activity
from ...judge.trials import trial_length
from ...summaries import gain_summary, summary
from ...text import duration, figure, one_line, score_figure, with_unit
from ..navigation import NARROW
from ..panes.training import run_role
from ..render.labels import countdown, doing, has_failed
from ..render.lines import Line, bar, fit, joined, spread, those_that_fit, width_of, with_role
from ..view_model import ViewModel
from ..widgets.pane import LineWidget, Pane

STOPPED_WIDTH = 32  # past this, the reason for a stop gives way to the gain
WIDE = 130  # columns; below this, only the first clause of that reason is shown
_DOT = (" · ", "faint")
_ASKING = {"never": "never asks", "keep": "asks to keep", "always": "always asks"}
_AWAY = {"waiting": "agent unavailable", "cap": "cost cap reached", "broken": "agent failed"}
CELL = 19  # the least width of one worker in the strip
MOST_ROWS = 3


class Header(LineWidget):
    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "header")

    def signature(self) -> Hashable:
        return self.view.stamp, self.view.source.alive and int(time.time())

    def draw(self, width: int, height: int) -> list[Line]:
        view, room = self.view, width - 2
        tag = [
            (one_line(view.state.tag, 24 if width >= NARROW else 12) or "autoresearch", "bold"),
            ("  ", ""),
        ]
        status = _status(view, time.time(), width)
        score = list(view.derived(_score))
        needed = width_of(status) if view.source.alive else min(width_of(status), STOPPED_WIDTH)
        while len(score) > 1 and needed + width_of([*tag, *joined(score)]) + 2 > room:
            score.pop()
        top = spread([*tag, *status], joined(score), room)
        return [with_role(fit([(" ", ""), *line], width), "band") for line in (top, _facts(view, room))]


def _status(view: ViewModel, now: float, width: int) -> Line:
    state, source = view.state, view.source
    word, why = summary.running_state(state, source.alive)
    if word == "stopped":
        return _stopped(view, why if width >= WIDE else why.partition("; ")[0])
    if word == "waiting":
        waiting = state.waiting()[0]
        since = waiting.question.at if waiting.question else now
        return [(f"? #{waiting.id} waiting for you", "warn bold"), (f" {duration(now - since)}", "dim")]
    if word == "paused":
        return [("‖ paused", "warn bold"), (why, "dim")]
    pausing = [("  then pausing", "warn")] if state.pause is not None else []
    activity = _main_activity(view)
    if not activity:
        return [("● running", "accent bold"), *pausing]
    if activity.phase == "held":
        again = countdown(activity.until, now, "  again in {}") or f"  {duration(now - activity.since)}"
        return [("‖ held", "warn bold"), (again, ""), (f"  {one_line(activity.detail)}", "dim")]
    has_detail = activity.detail and activity.experiment is None
    detail = [(f"  {one_line(activity.detail, 60)}", "dim")] if has_detail else []
    label = (f"● {doing(state, activity)}  ", "accent bold")
    bar_width = min(max((width - 66) // 3, 6), 36)
    return [label, *_progress(view, activity, bar_width), *pausing, *detail]


def _stopped(view: ViewModel, why: str) -> Line:
    state = view.state
    if not state.stopped and not state.pid and not view.attachment.controls:
        return [("○ watching", "bold"), ("  nothing is running", "dim")]
    failed = has_failed(state, view.source.alive)
    return [("■ stopped", "bad bold" if failed else "warn bold"), (why, "")]


def _main_activity(view: ViewModel) -> Activity | None:
    activities = view.source.activities
    running = [activity for activity in activities if activity.experiment is not None]
    shown = [activity for activity in running if view.shown and activity.experiment == view.shown.id]
    working = [activity for activity in activities if activity.phase != "ready"]
    runs = [activity for activity in [*shown, *running] if activity.phase != "repairing"]
    others = [view.activity("dry run"), *shown, *running, view.activity("held"), *working]
    return next(filter(None, [*runs, *others]), None)


def _progress(view: ViewModel, activity: Activity, bar_width: int, role: str = "accent") -> Line:
    """A bar where the end is known, and how long it has been."""
    elapsed, fraction, total = time.time() - activity.since, activity.fraction, ""
    number = activity.experiment
    if number is not None and activity.phase == "training" and (run := view.state.in_flight.get(number)):
        steps = view.steps(view.state.experiments[number], run)
        if run.budget:
            on_its_clock = steps and view.state.conditions and not view.state.conditions.wall_clock
            elapsed = (steps[-1].seconds or 0.0) if on_its_clock else elapsed
            fraction, total = elapsed / run.budget, f" / {duration(run.budget)}"
        elif steps and fraction is None:
            fraction = steps[-1].progress
    drawn = [] if fraction is None else [*bar(fraction, bar_width, role), (" ", "")]
    return [*drawn, (duration(elapsed), ""), (total, "dim")]


def _score(state: State) -> list[Line]:
    """The best score, then as much about the gain as there may be room for."""
    best = state.best
    if not best:
        return [[("no score yet", "dim")]]
    unit = summary.unit(state)
    score = [
        ("best ", "dim"),
        (with_unit(score_figure(best.score), unit) or f"#{best.id} unmeasured", "bold"),
    ]
    if not (gain := gain_summary.overall_gain(state)):
        return [score]
    role, caveat = _certainty(gain)
    if not gain.amount:
        return [score, [("no gain" + caveat, "dim")]]
    if gain.ratio >= gain_summary.LARGE_RATIO:  # the difference would only repeat the larger score
        return [score, [(gain.relative, role), ("" if role == "good bold" else caveat, "dim")]]
    size = f"{'▼' if gain.after < gain.before else '▲'}{figure(abs(gain.amount))}"
    return [score, [(size, role), (caveat, "dim")], [(gain.relative, "dim")] if gain.relative else []]


def _certainty(gain: gain_summary.OverallGain) -> tuple[str, str]:
    """The gain's role, and the words after it. It is green only once it is known to be real."""
    role = "bold" if gain.amount > 0 else "bad"
    if not (found := gain.verified):
        return role, " unverified"
    if found.high is None:
        return role, " one seed"
    if gain.may_be_noise:
        return "warn", " may be noise"
    reach = f" ±{figure(found.high - found.gain)}" * (found.high > found.gain)
    return "good bold" if gain.amount > 0 else role, reach


def _facts(view: ViewModel, width: int) -> Line:
    state, counts = view.state, view.derived(summary.tally)
    decided = counts.total() - counts["pending"]
    tally = [(f"{counts['kept']:,} kept", ""), (f" of {decided:,}", "dim")]
    parts: list[tuple[int, Line]] = [
        (1, tally if decided else []),
        (1, [(view.derived(summary.describe_streak), "warn")]),
    ]
    if not state.imported:
        model = state.settings.model if state.settings.agent_kind.language_model else None
        spend = spend_line(state) if width >= 116 else spend_text(state)
        trials_off = "trials off (i says why)" * view.derived(_trials_are_off)
        parts += [
            (4, [(one_line(model or state.settings.agent, 30), "dim")]),
            (0, _away(state)),
            (2, [(spend, "dim")]),
            (2, [(_ASKING[state.settings.ask], "dim" if state.settings.ask == "never" else "warn")]),
            (3, [(trials_off, "dim")]),
            (8, [(countdown(state.deadline if view.source.alive else None, time.time(), "{} left"), "dim")]),
        ]
    parts.append((3, [] if view.attachment.controls else [("read-only", "other")]))
    return those_that_fit([*parts, *_conditions(state, brief=width < NARROW)], width, _DOT)


def _trials_are_off(state: State) -> bool:
    can_be_on = (
        state.conditions and state.conditions.takes_budget and state.best and state.best.score is not None
    )
    return bool(can_be_on) and isinstance(trial_length(state), str)


def _away(state: State) -> Line:
    if not state.away:
        return []
    words = "rate-limited" if state.away.rate_limited else _AWAY[state.away.why]
    return [(words + countdown(state.away.until, time.time(), " {}"), "warn")]


def _conditions(state: State, *, brief: bool) -> list[tuple[int, Line]]:
    conditions = state.conditions
    if not conditions:
        return []
    protected = {
        "files": conditions.files_protected,
        "net" if brief else "network": conditions.network_protected,
    }
    marks = [(f"{name} ✓", "dim") if safe else (f"{name} ✗", "warn") for name, safe in protected.items()]
    uncompiled = conditions.device_kind == "cuda" and conditions.attention and not conditions.compiled
    return [
        (4, [("not compiled", "warn")] if uncompiled else []),
        (6, [(one_line(conditions.device.removeprefix("NVIDIA "), 28), "dim")]),
        (9, [] if brief else [(one_line(conditions.attention, 12), "dim")]),
        (10, [] if brief else [(one_line(conditions.data.rpartition("/")[2], 24), "dim")]),
        (1, [("" if brief else "sandbox: ", "dim"), *joined(([mark] for mark in marks), (" ", ""))]),
        (5, [("self-reported scores", "dim")] if conditions.self_reported else []),
    ]


def _workers(state: State) -> dict[int, int | None]:
    """Each worker, and the experiment that it runs. A cluster's workers are known once they have work."""
    busy = {run.worker: number for number, run in state.in_flight.items()}
    return {
        worker: busy.get(worker) for worker in sorted({*range(state.settings.workers), *busy, *state.faults})
    }


class WorkerStrip(LineWidget):
    def __init__(self, view: ViewModel) -> None:
        super().__init__(view, "workers")
        self._columns = self._cell_width = 1

    def rows_needed(self, width: int) -> int:
        workers = len(_workers(self.view.state))
        return min(-(-workers // max((width - 1) // CELL, 1)), MOST_ROWS) if workers > 1 else 0

    def signature(self) -> Hashable:
        return self.view.stamp, self.view.source.alive and int(time.time())

    def draw(self, width: int, height: int) -> list[Line]:
        workers = _workers(self.view.state)
        self._columns = columns = max(min(-(-len(workers) // height), (width - 1) // CELL), 1)
        self._cell_width = size = max((width - 1) // columns, 1)
        cells = [self._cell(worker, number, size - 1) for worker, number in workers.items()]
        if len(cells) > columns * height:
            cells[columns * height - 1 :] = [[(f"+{len(cells) - columns * height + 1} more", "dim")]]
        rows = (cells[at : at + columns] for at in range(0, len(cells), columns))
        return [[(" ", ""), *(span for cell in row for span in fit(cell, size))] for row in rows]

    def _cell(self, worker: int, number: int | None, width: int) -> Line:
        view, label = self.view, (f"w{worker} ", "dim")
        if any(activity.worker == worker for activity in view.source.activities):
            return [label, ("dry run", "dim")]
        if number is None or not view.source.alive:
            return [label, ("! failing", "bad") if worker in view.state.faults else ("idle", "dim")]
        experiment = view.state.experiments[number]
        role = "accent" if experiment is view.shown else run_role(number)
        name, activity = f"#{number} ", view.activity_of(experiment)
        if not activity or activity.phase != "training":
            return [label, (name, f"{role} bold"), (activity.phase if activity else "starting", "dim")]
        room = min(width - len(label[0] + name) - 6, 20)
        *so_far, _total = _progress(view, activity, room, role)
        return [label, (name, f"{role} bold"), *so_far]

    def on_click(self, event: events.Click) -> None:
        index = event.y * self._columns + min(max(event.x - 1, 0) // self._cell_width, self._columns - 1)
        for number in list(_workers(self.view.state).values())[index : index + 1]:
            self.view.selected = number
        self.post_message(Pane.Touched(None))
