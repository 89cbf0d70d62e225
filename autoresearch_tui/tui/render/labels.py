"""How statuses, runs and figures are put on screen. Each has a mark and a word, so none depends on colour."""

from typing import NamedTuple

from ...campaign.state import Experiment, Run, State
from ...campaign.streams import Activity
from ...summaries import summary
from ...summaries.study_summary import variant_run_name
from ...text import duration, figure_within, one_line
from .lines import Line, Span

_MARKS = {  # by stage; any other is waiting its turn
    "running": ("●", "accent"),
    "waiting": ("?", "warn bold"),
    "kept": ("✓", "good"),
    "reverted": ("✗", "dim"),
    "cut early": ("✗", "dim"),
    "rejected": ("✗", "warn"),
    "aborted": ("✗", "warn"),
    "undone": ("✗", "warn"),
    "taken out": ("✗", "warn"),
    "crashed": ("!", "bad"),
}


class StatusLabel(NamedTuple):
    mark: str
    word: str
    role: str

    @property
    def span(self) -> Span:
        return f"{self.mark} {self.word}", self.role


def status_label(state: State, experiment: Experiment) -> StatusLabel:
    """ViewModel.status caches this."""
    word = summary.status_word(state, experiment)
    mark, role = ("·", "other") if experiment.status == "other" else _MARKS.get(word, ("○", "dim"))
    if experiment.status == "kept" and experiment is state.best:
        mark, role = "★", "good bold"
    elif experiment.status == "kept" and experiment.evidence in ("within noise", "noisy", "one seed"):
        mark = "≈"
    elif experiment.status == "pending" and experiment.running and experiment.running.kind == "trial":
        word = "on trial"
    return StatusLabel(mark, word, role)


def signed(state: State, change: float | None, width: int) -> Span:
    if change is None:
        return "", ""
    return figure_within(change + 0.0, width), "good" if state.gain(0, change) > 0 else "dim"


def numbered_run(state: State, experiment: Experiment, run: Run) -> str:
    """`repeat (2 of 3)`."""
    if run.variant is not None:
        return variant_run_name(state, run)
    total = len(experiment.runs)
    return summary.run_name(run) + (f" ({run.number} of {total})" if total > 1 else "")


def doing(state: State, activity: Activity) -> str:
    """`on trial #43`, `thinking`, `preparing data`."""
    if activity.experiment is None:
        return "preparing data" if activity.phase == "preparing" else activity.phase
    run, phase = state.in_flight.get(activity.experiment), str(activity.phase)
    if run and phase == "training" and run.kind == "trial":
        phase = "on trial"
    if run and run.variant is not None:
        return f"{phase}: #{activity.experiment} {variant_run_name(state, run)}"
    again = run and (run.purpose != "verdict" or run.kind == "rerun") and summary.run_name(run)
    return f"{phase} #{activity.experiment}" + (f" ({again})" if again else "")


def verdict(status: StatusLabel, experiment: Experiment) -> Line:
    """`✓ kept by the judge, confirmed: 0.003 better`."""
    by = {"judge": " by the judge", "user": " by you", None: ""}[experiment.by]
    by = "" if experiment.status == "crashed" else by
    evidence = f", {experiment.evidence}" if experiment.evidence and experiment.status == "kept" else ""
    reason = f": {one_line(experiment.reason, 1000)}" if experiment.reason else ""
    return [status.span, (by + evidence, "dim"), (reason, "")]


def named(experiment: Experiment) -> str:
    return f"#{experiment.id} “{one_line(experiment.description, 120)}”"


def has_failed(state: State, alive: bool) -> bool:
    """Whether the campaign stopped on an error, or its supervisor died."""
    return state.stopped.failed if state.stopped else not alive and bool(state.pid)


def countdown(until: float | None, now: float, words: str) -> str:
    """`words` holds {} where the time goes."""
    return "" if until is None else words.format(duration(until - now))
