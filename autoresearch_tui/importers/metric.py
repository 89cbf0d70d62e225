"""Which column is the metric, and which way is better. Where the file leaves doubt, the user is asked."""

from collections.abc import Callable, Sequence

from ..campaign.goal import goal_named, goal_said, parts, unclear_goal
from ..campaign.settings import Goal
from ..campaign.values import Status
from ..errors import UsageError
from ..text import one_line
from .vocabulary import is_incidental

Scores = Sequence[float | None]
DEFAULT_METRIC = "val_bpb"  # the original's
FEWEST_VERDICTS = 5  # that count as evidence of a direction
AGREEMENT = 0.85  # the share of them that must agree


def choose_metric(names: list[str], follows_verdicts: Callable[[str], bool]) -> tuple[str, list[str]]:
    """The metric among a table's numeric columns, and a warning where it took reasoning to find."""
    plausible = [name for name in names if not is_incidental(name, name == names[0])] or names
    if len(plausible) == 1:
        return plausible[0], []
    first, *others = (parts(name)[:1] for name in plausible)
    by_name = first not in others and {*first} & {"metric", "score", "primary", "val"}
    if by_name or follows_verdicts(plausible[0]):
        why = "by its name" if by_name else "which the keeps follow"
        return plausible[0], [f"The metric is taken to be {plausible[0]}, {why}; --metric chooses another."]
    raise unclear_metric("Several columns could be the metric", plausible)


def find_named(metric: str, names: Sequence[str]) -> str | None:
    return metric if metric in names else next((name for name in names if parts(name) == parts(metric)), None)


def unclear_metric(problem: str, names: Sequence[str]) -> UsageError:
    return UsageError(f"{problem}. Choose with --metric: {one_line(', '.join(names), 300)}.")


def choose_goal(
    metric: str, comments: list[str], scores: Scores, statuses: Sequence[Status]
) -> tuple[Goal | None, list[str]]:
    """The direction, and a warning where only the verdicts tell it. With no scores it may stay unknown."""
    named, shown = goal_named(metric), goal_shown(scores, statuses)
    if named and "bpb" in parts(metric):
        return named, []
    if said := _goals_said(metric, named, comments):
        if len(said) > 1:
            raise unclear_goal(metric)
        return said.pop(), []
    if named and shown in (None, named):
        return named, []
    if shown and not named:
        better = "Lower" if shown == "min" else "Higher"
        return shown, [f"{better} {metric} is taken as better, as the keeps show; --goal overrides."]
    if not any(score is not None for score in scores):
        return None, []
    raise unclear_goal(metric)


def _goals_said(metric: str, named: Goal | None, comments: list[str]) -> set[Goal]:
    """A comment that does not name the metric may be about another column, so it cannot outweigh the name."""
    said = {comment: goal for comment in comments if (goal := goal_said(comment))}
    about = {goal for comment, goal in said.items() if {*parts(metric)} <= {*parts(comment)}}
    if about or not said:
        return about
    return {*said.values(), named} if named else {*said.values()}


def goal_shown(scores: Scores, statuses: Sequence[Status]) -> Goal | None:
    """The direction that nearly every verdict agrees with, if there are enough of them."""
    votes, standing = [], None
    for score, status in zip(scores, statuses, strict=True):
        if score is None or status not in ("kept", "reverted"):
            continue
        if standing is not None and score != standing:
            votes.append((score < standing) == (status == "kept"))
        if status == "kept":
            standing = score
    if len(votes) < FEWEST_VERDICTS:
        return None
    lower = sum(votes) / len(votes)
    return "min" if lower >= AGREEMENT else "max" if 1 - lower >= AGREEMENT else None
