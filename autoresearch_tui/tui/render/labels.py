"""How statuses, runs and figures are put on screen. Each has a mark and a word, so none depends on colour."""

from collections import Counter
from typing import NamedTuple

from ...campaign.state import Experiment, Run, State
from ...campaign.streams import Activity
from ...text import duration, figure, one_line
from .lines import Line, Span

_REPEATS = {"audit": "audit", "noise": "repeat", "headline": "fresh run", "check": "machine check"}


class Look(NamedTuple):
    mark: str
    word: str
    role: str

    @property
    def span(self) -> Span:
        return f"{self.mark} {self.word}", self.role


def look_of(state: State, experiment: Experiment) -> Look:
    if experiment.status == "pending":
        if experiment.question:
            return Look("?", "waiting", "warn bold")
        if run := experiment.running:
            return Look("●", "on trial" if run.kind == "trial" else "running", "accent")
        return Look("○", "pending", "dim")
    if experiment.status == "kept":
        if experiment.id == state.best_id:
            return Look("★", "kept", "good bold")
        return Look("≈" if experiment.evidence in ("within noise", "noisy") else "✓", "kept", "good")
    if experiment.status == "other":
        return Look("·", one_line(experiment.status_as_written or "", 24) or "other", "other")
    return Look("!", "crashed", "bad") if experiment.status == "crashed" else Look("✗", "reverted", "dim")


def change_of(state: State, experiment: Experiment) -> float | None:
    """The score less that of the best that it started from."""
    base = state.base_of(experiment)
    return (
        None if not base or base.score is None or experiment.score is None else experiment.score - base.score
    )


def signed(state: State, change: float | None) -> Span:
    if change is None:
        return "", ""
    text = figure(round(change, 4) + 0.0 if abs(change) < 1 else change, signed=True)
    return text, "good" if state.gain(0, change) > 0 else "dim"


def only_tried(experiment: Experiment) -> bool:
    """True where a short trial is all that it got. Its score cannot be compared with full ones."""
    return experiment.score is None and bool(experiment.runs) and experiment.runs[-1].kind == "trial"


def run_name(experiment: Experiment, run: Run) -> str:
    name = _REPEATS.get(run.purpose, "full run" if run.kind == "full" else run.kind)
    return name + (f" ({run.number} of {len(experiment.runs)})" if len(experiment.runs) > 1 else "")


def doing(state: State, activity: Activity) -> str:
    """`on trial #43`, `thinking`, `preparing data`."""
    if activity.experiment is None:
        return "preparing data" if activity.phase == "preparing" else activity.phase
    run, phase = state.in_flight.get(activity.experiment), str(activity.phase)
    if run and phase == "training" and run.kind == "trial":
        phase = "on trial"
    again = run and (_REPEATS.get(run.purpose) or (run.kind == "rerun" and "rerun"))
    return f"{phase} #{activity.experiment}" + (f" ({again})" if again else "")


def verdict(state: State, experiment: Experiment) -> Line:
    """`✓ kept by the judge, confirmed: 0.003 better`."""
    by = {"judge": " by the judge", "user": " by you", None: ""}[experiment.by]
    by = "" if experiment.status == "crashed" else by
    evidence = f", {experiment.evidence}" if experiment.evidence and experiment.status == "kept" else ""
    reason = f": {one_line(experiment.reason, 1000)}" if experiment.reason else ""
    return [look_of(state, experiment).span, (by + evidence, "dim"), (reason, "")]


def named(experiment: Experiment) -> str:
    return f"#{experiment.id} “{one_line(experiment.description, 120)}”"


def statuses(state: State) -> Counter[str]:
    """How many of each status there are, the baseline apart."""
    return Counter(experiment.status for experiment in state.experiments if experiment.kind != "baseline")


def count(value: float) -> str:
    """`1.92M`, `20.5k`."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def ago(seconds: float) -> str:
    if seconds < 90:
        return f"{max(0, seconds):.0f} s ago"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min ago"
    return f"{seconds / 3600:.0f} h ago" if seconds < 48 * 3600 else f"{seconds / 86400:.0f} days ago"


def countdown(until: float | None, now: float, words: str) -> str:
    """`words` holds {} where the time goes."""
    return "" if until is None else words.format(duration(until - now))
