"""Facts about a campaign and its experiments, worded once for the screen, the CLI and the report."""

from collections import Counter
from itertools import takewhile

from ..campaign.state import RECIPE_AUTHOR, Experiment, Message, Run, RunningState, State
from ..campaign.streams import Activity
from ..campaign.values import Conditions
from ..judge.groups import SAME_LOAD
from ..judge.runs import mean, runs_of, scored
from ..judge.trials import trial_length
from ..lifecycle import stage
from ..registry import DEFAULT_AGENT
from ..text import date_and_time, duration, figure, one_line, score_figure, with_unit

LONG = 2_000  # characters of a description or reason, where it is shown in full
SELF_REPORTED = "self-reported: read from what the script prints"
FOLD_FROM = 3  # crashes in a row, which a history shows as one
LONG_STREAK = 20  # ideas in a row with no keep, which earn a remark
_PURPOSES = {"audit": "audit", "noise": "repeat", "headline": "verification run", "check": "machine check"}


def unit(state: State) -> str:
    """Of the score, as the baseline printed it; usually empty."""
    result = first.full_result() if (first := baseline(state)) else None
    return one_line(result.unit, 12) if result else ""


def describe_changed_files(state: State) -> str:
    if not (change := state.files_changed):
        return ""
    when = date_and_time(change.at)
    return f"{one_line(change.paths, 500)}, noticed {when}; earlier scores do not compare with later ones"


def describe_old_outputs(state: State) -> str:
    if not state.old_outputs:
        return ""
    return f"runs start without {one_line(state.old_outputs, 500)}, which the command makes itself"


def other_author(state: State, experiment: Experiment) -> str:
    """`recipe`, or `tuner` where it filled in for another agent; otherwise empty."""
    if experiment.is_recipe:
        return RECIPE_AUTHOR
    filled_in = experiment.author == DEFAULT_AGENT != state.settings.agent
    return DEFAULT_AGENT if filled_in else ""


def baseline(state: State) -> Experiment | None:
    """The first best. That is not always #0: an imported campaign may begin with a crash."""
    return state.experiments[state.best_history[0]] if state.best_history else None


def tally(state: State) -> Counter[str]:
    """How many ideas have each status. The baseline and the user's reverts are not ideas."""
    return Counter(experiment.status for experiment in state.experiments if experiment.kind == "idea")


def tally_text(counts: Counter[str]) -> str:
    """`23 kept, 102 reverted, 1 crashed`."""
    order = ("kept", "reverted", "crashed", "other", "pending")
    return ", ".join(f"{counts[status]:,} {status}" for status in order if counts[status])


def describe_streak(state: State) -> str:
    """`none kept in the last 21`, once that is many."""
    decided = (one for one in reversed(state.experiments) if one.kind == "idea" and one.status != "pending")
    losses = sum(1 for _ in takewhile(lambda one: one.status in ("reverted", "crashed"), decided))
    return f"none kept in the last {losses:,}" * (losses >= LONG_STREAK)


def describe_counts(state: State) -> str:
    """`126: 23 kept, 102 reverted, 1 crashed`."""
    counts, streak = tally(state), describe_streak(state)
    return (
        f"{counts.total():,}: {tally_text(counts)}" + f"; {streak}" * bool(streak) if counts else "none yet"
    )


def running_state(state: State, alive: bool) -> tuple[RunningState, str]:
    """The campaign's state in a word, and the rest of the phrase: ` by you`, `: the supervisor died`."""
    word, reason = state.running_state(alive)
    reason = one_line(reason, LONG)
    if reason.startswith(f"{word} "):
        return word, reason.removeprefix(word)
    return word, reason and f": {reason}"


def messages_in_force(state: State) -> list[Message]:
    return [message for message in state.messages if not message.withdrawn]


def merge_command(state: State) -> str:
    """Once there is something to merge."""
    return f"git merge {one_line(state.branch)}" if branch(state) and state.best_id else ""


def branch(state: State) -> str | None:
    """None for another tool's campaign, which has no branch of ours. A clone of one of ours has."""
    return state.branch if state.start else None


def direction(state: State) -> str:
    better = "lower" if state.settings.goal == "min" else "higher"
    return f"{one_line(state.settings.metric, 60)}, {better} is better"


def agent(state: State) -> str:
    """Empty for an imported campaign, whose agent is not known."""
    names = () if state.imported else (state.settings.agent, state.settings.model)
    return one_line(" ".join(filter(None, names)))


def run_conditions(conditions: Conditions) -> str:
    speed = "" if conditions.wall_clock else " at usual speed"
    budget = f"{conditions.budget:g} s a run{speed}" if conditions.budget else ""
    parts = conditions.device, conditions.data, budget, conditions.attention
    return one_line(" · ".join(filter(None, parts)), LONG)


def trials(state: State) -> str:
    """How long the next idea's trial is, or why it gets none."""
    if state.imported or not state.best:
        return ""
    length = trial_length(state)
    return f"off: {length}" if isinstance(length, str) else f"{length:.3g} s"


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


def status_word(state: State, experiment: Experiment) -> str:
    """Its stage, how it came to be reverted, or another tool's own word for it. This may run the judge."""
    if experiment.status == "other":
        return one_line(experiment.status_as_written or "", 24) or "other"
    if experiment.status == "reverted" and not state.imported:
        if experiment.kind == "revert" and experiment.promoted:
            return "undone"
        if experiment.by == "user" and not experiment.promoted:
            last = experiment.runs[-1].result if experiment.runs else None
            return "aborted" if last and last.cause == "aborted" else "rejected"
        if only_tried(experiment) and experiment.gain is not None:
            return "cut early"
    return stage(state, experiment).name


def only_tried(experiment: Experiment) -> bool:
    """True where a short trial is all that it got. Its score cannot be compared with full ones."""
    return experiment.score is None and bool(experiment.runs) and experiment.runs[-1].kind == "trial"


def score_of(experiment: Experiment) -> float | None:
    """The score as recorded. An imported experiment of an earlier segment has one only in its run."""
    if experiment.score is None and experiment.status_as_written is not None:
        return experiment.full_score()
    return experiment.score


def trial_score(experiment: Experiment) -> float | None:
    return next((run.score for run in experiment.finished() if run.kind == "trial"), None)


def trial_change(state: State, experiment: Experiment) -> float | None:
    """Its trial's score less its base's: as the judge worked it out or, until then, against the same seed."""
    if experiment.gain is not None:
        return state.gain(0.0, experiment.gain)
    ours, base = experiment.runs[-1], state.base_of(experiment)
    theirs = [run for run in scored(runs_of(base, ours.budget)) if run.seed == ours.seed] if base else []
    return None if ours.score is None or not theirs else ours.score - mean(theirs)


def change(state: State, experiment: Experiment) -> float | None:
    """The score less that of the best that it started from, as the judge worked it out if it did."""
    if experiment.gain is not None and experiment.score is not None:
        return state.gain(0.0, experiment.gain) + 0.0
    base = state.base_of(experiment)
    if base is None or base.score is None or experiment.score is None:
        return None
    return experiment.score - base.score


def gain_of(state: State, experiment: Experiment) -> float | None:
    """The change, made positive where it is for the better."""
    difference = change(state, experiment)
    return None if difference is None else state.gain(0.0, difference)


def score_and_change(state: State, experiment: Experiment) -> str:
    """`0.974100 (-0.003000 against #38)`."""
    difference = figure(change(state, experiment), 6, signed=True)
    against = f" ({difference} against #{experiment.code.base})" if difference else ""
    return with_unit(score_figure(score_of(experiment), 6), unit(state)) + against


def run_name(run: Run) -> str:
    if run.kind == "trial":
        return "trial" if run.purpose == "verdict" else "trial to compare with"
    return _PURPOSES.get(run.purpose, "full run" if run.kind == "full" else run.kind)


def run_result(run: Run) -> str:
    """How a run ended, in a line."""
    result = run.result
    if result is None:
        return "running"
    if result.score is None:
        return one_line(": ".join(filter(None, (result.cause, result.detail)))) or "no score"
    taken = result.load or 0.0
    load = f" (others took {taken:.0%} of its processor time)" if taken > SAME_LOAD else ""
    return (
        figure(result.score, 6)
        + load
        + (f" (not comparable: {one_line(result.spoiled)})" if result.spoiled else "")
    )
