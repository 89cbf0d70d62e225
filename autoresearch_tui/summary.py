"""What the text, JSON and report forms all say about a campaign, worded once."""

from collections import Counter

from .campaign.state import Experiment, Run, State
from .campaign.streams import Activity
from .campaign.values import Conditions
from .text import duration, figure, one_line

LONG = 2_000  # characters of a description or reason, where it is shown in full
SELF_REPORTED = "self-reported by the script, and not checked"


def score_of(experiment: Experiment) -> float | None:
    """The score as recorded. An imported row of an earlier segment has one only in its run."""
    if experiment.score is None and experiment.status_as_written is not None:
        return experiment.full_score()
    return experiment.score


def trial_score(experiment: Experiment) -> float | None:
    return next((run.score for run in experiment.finished() if run.kind == "trial"), None)


def change(state: State, experiment: Experiment) -> float | None:
    """The score less that of the best that it started from."""
    base = state.base_of(experiment)
    if base is None or base.score is None or experiment.score is None:
        return None
    return experiment.score - base.score


def baseline(state: State) -> Experiment | None:
    return state.experiments[state.best_history[0]] if state.best_history else None


def direction(state: State) -> str:
    better = "lower" if state.settings.goal == "min" else "higher"
    return f"{one_line(state.settings.metric, 60)}, {better} is better"


def tally(state: State) -> str:
    """`126: 23 kept, 102 reverted, 1 crashed`."""
    counts: Counter[str] = Counter(experiment.status for experiment in state.experiments)
    order = ("kept", "reverted", "crashed", "other", "pending")
    parts = ", ".join(f"{counts[status]:,} {status}" for status in order if counts[status])
    return f"{len(state.experiments):,}: {parts}" if parts else "none yet"


def agent(state: State) -> str:
    return one_line(" ".join(filter(None, (state.settings.agent, state.settings.model))))


def setting(conditions: Conditions) -> str:
    budget = f"{conditions.budget:g} s a run" if conditions.budget else ""
    parts = conditions.device, conditions.data, budget, conditions.attention
    return one_line(" · ".join(filter(None, parts)), LONG)


def sandbox(conditions: Conditions) -> str:
    files = "protected" if conditions.files_protected else "NOT protected"
    network = "blocked" if conditions.network_protected else "NOT blocked"
    return f"{one_line(conditions.sandbox)}: files {files}, network {network}"


def doing(activity: Activity, now: float) -> str:
    parts = (
        "" if activity.experiment is None else f"#{activity.experiment}",
        activity.phase,
        "" if activity.fraction is None else f"{activity.fraction:.0%}",
        f"for {duration(now - activity.since)}",
        f"({one_line(activity.detail)})" if activity.detail else "",
    )
    return " ".join(filter(None, parts))


def outcome(run: Run) -> str:
    """How a run ended, in a line."""
    result = run.result
    if result is None:
        return "running"
    if result.score is None:
        return one_line(": ".join(filter(None, (result.cause, result.detail)))) or "no score"
    return figure(result.score, 6) + (
        f" (not comparable: {one_line(result.spoiled)})" if result.spoiled else ""
    )
