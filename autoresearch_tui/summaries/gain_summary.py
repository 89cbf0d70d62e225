"""The best's gain over the baseline, and who gave it, worded once for the screen, CLI and report."""

from collections import Counter
from typing import NamedTuple

from ..campaign.state import Experiment, State
from ..judge.headline import Headline, headline
from ..judge.holdout import failure, holdout
from ..registry import DEFAULT_AGENT
from ..runner.output.units import convert
from ..text import better_or_worse, figure, one_line, score_figure, with_unit
from .summary import baseline, gain_of, unit

ONE_SEED = "the script's seed cannot be varied, so a gain may be that seed's luck"
VERIFY = "autoresearch verify"
RECIPES, UNATTRIBUTED = "recipes", "not attributed"
LARGE_RATIO = 2  # from here a gain is given as a ratio, and not in per cent
PLACES = 4  # of a part of the gain, so that the figures shown add up


class OverallGain(NamedTuple):
    """The best against the baseline: by verification runs if there are any, or else by their scores."""

    before: float
    after: float
    amount: float  # positive is better, whatever the goal
    verified: Headline | None
    unit: str = ""

    @property
    def ratio(self) -> float:
        """The larger score over the smaller; 1 unless both are positive."""
        low, high = sorted((self.before, self.after))
        return high / low if low > 0 else 1.0

    @property
    def relative(self) -> str:
        """`2.4% lower`, `191× faster`; empty where the baseline is no measure of it."""
        fell = self.after < self.before
        way = "lower" if fell else "higher"
        if self.ratio >= LARGE_RATIO:
            way = way if convert(1, self.unit, "s") is None else "faster" if fell else "slower"
            return f"{self.ratio:,.{int(self.ratio < 10)}f}× {way}"
        if self.before <= 0 or self.after < 0 or not self.amount or self.unit == "%":
            return ""
        return f"{figure(abs(self.amount / self.before) * 100, 1)}% {way}"

    @property
    def may_be_noise(self) -> bool:
        """Whether its interval includes zero."""
        found = self.verified
        return bool(
            found and found.low is not None and found.high is not None and found.low <= 0 < found.high
        )

    @property
    def size(self) -> str:
        return better_or_worse(self.amount, self.unit)

    @property
    def scores(self) -> str:
        return f"{score_figure(self.before)} → {with_unit(score_figure(self.after), self.unit)}"

    @property
    def text(self) -> str:
        """One line that claims no more than has been measured."""
        ratio = f" ({self.relative})" * (self.ratio >= LARGE_RATIO)
        size = f"{self.size}{ratio} than" if self.amount else "level with"
        if not (found := self.verified):
            return f"{size} the baseline, unverified"
        drift = f"; the machine has drifted by {figure(found.drift, signed=True)}" if found.drift else ""
        runs = f"{found.baseline_runs + found.best_runs} verification runs"
        runs += f", and {found.crashes} more of the best that crashed" * bool(found.crashes)
        if found.low is None or found.high is None:
            return f"{size} the baseline, with no interval: {ONE_SEED}"
        interval = f"90%: {figure(found.low)} to {figure(found.high)}; " if found.low < found.high else ""
        return f"{size} the baseline ({interval}{runs}){', which may be noise' * self.may_be_noise}{drift}"


def overall_gain(state: State) -> OverallGain | None:
    first, best = baseline(state), state.best
    if first is None or best is None or best is first:
        return None
    if found := headline(state):
        return OverallGain(found.baseline, found.best, found.gain, found, unit(state))
    if first.score is None or best.score is None:
        return None
    if state.same_files_since and not (state.on_present_files(first) and state.on_present_files(best)):
        return None
    return OverallGain(first.score, best.score, state.gain(first.score, best.score), None, unit(state))


def describe_gain(state: State) -> str:
    """The overall gain in a line, or why there is none."""
    if gain := overall_gain(state):
        return gain.text + ("" if gain.verified or state.imported else f": `{VERIFY}` measures it")
    if state.best is None:
        return "no score yet"
    if state.best is baseline(state):
        return "no gain yet"
    return (
        f"not measured on the present files: `{VERIFY}` does that"
        if state.same_files_since
        else "not measured yet"
    )


def describe_holdout(state: State) -> str:
    """Whether the gain carries over to held-out data. Empty without --holdout-command."""
    if not state.settings.holdout_command:
        return ""
    exposed = state.conditions and not state.conditions.files_protected and holdout(state)
    return _holdout_outcome(state) + (" (no sandbox kept training from reading that data)" if exposed else "")


def _holdout_outcome(state: State) -> str:
    if not (found := holdout(state)):
        why = one_line(failure(state), 500)
        return f"--holdout-command failed for {why}" if why else f"not measured yet: `{VERIFY}` measures it"
    if not state.best_id:
        return f"{figure(found.baseline)} for the baseline"
    scores, verified = f"{figure(found.baseline)} → {figure(found.best)}", headline(state)
    change = f"{scores}, {better_or_worse(found.gain, unit(state)) if found.gain else 'no better'}"
    if found.low is not None and found.high is not None and found.low < found.high:
        change += f" (90%: {figure(found.low)} to {figure(found.high)})"
    if found.gain <= 0:
        return f"{change}: the gain does not carry over"
    if found.low is not None and found.low <= 0:
        return f"{change}: too little to tell whether the gain carries over"
    if verified and found.gain < verified.gain / 2:
        return f"{change}: only {found.gain / verified.gain:.0%} of the gain carries over"
    return f"{change}: the gain carries over"


class GainPart(NamedTuple):
    source: str
    amount: float  # positive is better
    keeps: int  # 0 also for what is not attributed


def gain_parts(state: State) -> list[GainPart]:
    """The overall gain by who gave it, as parts that add up to it. Empty unless the best has a recipe.

    A part is the sum of its keeps' gains, each measured against its own base. Those were picked for winning,
    and the overall gain is measured apart from them, so what is left over is shown and not shared out.
    """
    keeps = [one for one in state.experiments if one.kind == "idea" and one.status == "kept"]
    amounts, counts = {RECIPES: 0.0}, Counter[str]()
    for keep in keeps:
        source = _source(state, keep)
        amounts[source] = amounts.get(source, 0.0) + (gain_of(state, keep) or 0.0)
        counts[source] += 1
    if not counts[RECIPES] or not (overall := overall_gain(state)):
        return []
    if not state.imported:
        amounts.setdefault(_agent_source(state.settings.agent), 0.0)
    parts = [GainPart(source, round(amount, PLACES), counts[source]) for source, amount in amounts.items()]
    rest = round(round(overall.amount, PLACES) - sum(part.amount for part in parts), PLACES)
    return [*parts, GainPart(UNATTRIBUTED, rest, 0)] if rest else parts


def _source(state: State, idea: Experiment) -> str:
    while idea.author == "user" and idea.targets:  # a retry is still its first author's idea
        idea = state.experiments[idea.targets[0]]
    return RECIPES if idea.is_recipe else "you" if idea.author == "user" else _agent_source(idea.author)


def _agent_source(name: str) -> str:
    return "the tuner" if name == DEFAULT_AGENT else "the agent"


def describe_gain_parts(state: State) -> str:
    """`recipes 0.2810, the agent 0.0420, not attributed -0.0060`."""
    return ", ".join(f"{part.source} {figure(part.amount)}" for part in gain_parts(state))
