"""Verdicts that the user's check and limits give whatever the score, and gains too good to be true."""

from ..campaign.metrics import broken_limit, failed_check, number
from ..campaign.state import Experiment, State
from ..campaign.values import Verdict

# How many times better than its base a score may be without a flag.
PLAUSIBLE = 50
PLAUSIBLE_WHEN_CHECKED = 1000  # a better algorithm can well be some hundred times faster


def check_verdict(experiment: Experiment) -> Verdict | None:
    if not (failure := failed_check(experiment)):
        return None
    return Verdict(
        "reverted" if experiment.kind == "idea" else "crashed", f"failed the check: {failure.detail}"
    )


def limit_verdict(state: State, experiment: Experiment) -> Verdict | None:
    if experiment.kind != "idea" or not state.settings.limit:
        return None
    if broken := broken_limit(state, experiment):
        return Verdict("reverted", broken)
    base = state.base_of(experiment)
    if base and experiment.score is not None and broken_limit(state, base):
        return Verdict("kept", f"within the limits, which #{base.id} is not")
    return None


def implausibility(state: State, keep: Experiment) -> str:
    """What is hard to believe about its gain; empty if nothing is."""
    base, settings = state.base_of(keep), state.settings
    before, after = base.score if base else None, keep.score
    if not before or after is None or after == settings.target or state.gain(before, after) <= 0:
        return ""
    change = f"{settings.metric} went from {number(before)} to"
    is_perfect = settings.goal == "max" and after in (1, 100) and 0 < before < 0.95 * after and before % 1
    if after == 0 or is_perfect:
        return f"{change} exactly {after:g}"
    if (before > 0) != (after > 0):  # a score that can change its sign has no natural scale
        return ""
    times = max(after / before, before / after)
    if times < (PLAUSIBLE_WHEN_CHECKED if settings.check else PLAUSIBLE):
        return ""
    return f"{change} {number(after)}, by a factor of {number(times)}"
