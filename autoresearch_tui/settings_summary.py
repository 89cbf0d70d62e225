"""Each setting's tried values against the score, and which settings mattered. For the screen and the report.

A value is judged by what it changed against the best of its time, since later bests score better anyway.
"""

import math
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

from .campaign.metrics import broke_a_rule
from .campaign.state import Experiment, State
from .campaign.values import Change
from .gain_summary import ONE_SEED
from .judge.compare import SURE
from .judge.noise import Noise, Repeats, noise, student
from .judge.runs import scored
from .script.literals import is_number, literal
from .text import figure, one_line, plural

RECENT = 1_000  # experiments that are looked at, beside the keeps
MOST_VALUES = 12  # shown of one setting

Effect = Literal["better", "worse", "none", "within noise", "unknown"]


class TriedValue(NamedTuple):
    value: str
    before: str
    experiment: Experiment
    change: float | None  # of the score, against its base; by its trial if it had no full run
    gain: float  # the same, positive where it is better; 0 where the effect is unknown
    effect: Effect  # unknown where it crashed, or was changed along with something else
    note: str

    @property
    def amount(self) -> str:
        return figure(self.change, signed=True)

    @property
    def score(self) -> str:
        return figure(self.experiment.score)

    @property
    def origin(self) -> str:
        return f"#{self.experiment.id}, from {self.before} in #{self.experiment.code.base}"


class Setting(NamedTuple):
    name: str
    now: str  # in the best
    finding: str
    effect: float  # its largest gain beyond noise or, with none, its largest loss, below zero
    tries: int
    values: list[TriedValue]  # in order of value
    scale: float  # of its bars; noise does not fill them

    def bar(self, tried: TriedValue) -> float:
        """From -1 to 1, and positive for a gain."""
        return tried.gain / self.scale if self.scale else 0.0

    @property
    def extent(self) -> str:
        shown = f", {len(self.values)} shown" * (len(self.values) < self.tries)
        return f"now {self.now}; {plural(self.tries, 'idea')}{shown}"


def tried_settings(state: State) -> list[Setting]:
    """Those that helped come first, then those that only did harm, the largest effect first."""
    start = max(0, len(state.experiments) - RECENT)
    older = sorted({number for number in state.best_history if number < start})
    tried: dict[str, list[TriedValue]] = defaultdict(list)
    now: dict[str, str] = {}
    judge = _Judge(state)
    for idea in [*(state.experiments[number] for number in older), *state.experiments[start:]]:
        for change in idea.code.changes if idea.kind == "idea" and idea.status != "pending" else ():
            now.setdefault(change.name, change.before)
            tried[change.name] += judge.tried(idea, change)
    for number in state.best_history:
        now |= {change.name: change.after for change in state.experiments[number].code.changes}
    found = (_setting(name, now[name], values, judge.threshold) for name, values in tried.items() if values)
    return sorted(found, key=lambda setting: (setting.effect <= 0, -abs(setting.effect), -setting.tries))


def basis(state: State) -> str:
    """How to read the figures."""
    usual = noise(state)
    if Repeats(state).seeds_are_fixed(usual):
        doubt = f"Noise is unknown: {ONE_SEED}."
    elif usual.is_zero:
        doubt = "Repeats score exactly alike, so any change counts."
    elif usual.sigma:
        doubt = f"A change under {figure(_threshold(usual))} may be noise, unless more runs confirmed it."
    else:
        doubt = "Noise is not measured yet, so no change counts."
    window = f" Of ideas that were not kept, only the last {RECENT:,} count." * (
        len(state.experiments) > RECENT
    )
    return (
        "Each change of the score is against the best that the value was tried on. Scores from different "
        f"bests do not compare, and a value may fare otherwise on today's. {doubt}{window}"
    )


def _threshold(usual: Noise) -> float:
    """What the difference of two runs very rarely exceeds by luck."""
    if usual.is_zero:
        return 0.0
    return student(SURE, usual.repeats) * usual.sigma * math.sqrt(2) if usual.sigma else math.inf


class _Judge:
    def __init__(self, state: State) -> None:
        self.state, self.threshold = state, _threshold(noise(state))
        self._trial_threshold = cache(self._measure_trial_threshold)

    def tried(self, idea: Experiment, change: Change) -> list[TriedValue]:
        """Empty if it never ran."""
        state, gain = self.state, idea.gain
        if gain is None and idea.status != "crashed":
            return []
        others = [each.name for each in idea.code.changes if each is not change]
        along = ", ".join(others[:2] + ["more"] * (len(others) > 2) + ["code"] * idea.code.changes_code)
        effect = "unknown" if along else self._effect(idea)
        notes = (
            idea.status if idea.status in ("kept", "crashed") else "",
            "broke a rule"
            * bool((state.settings.limit or state.settings.check) and broke_a_rule(state, idea)),
            "short trial" * (gain is not None and idea.score is None),
            "within noise" * (effect == "within noise"),
            along and f"along with {one_line(along, 60)}",
        )
        moved = None if gain is None else state.gain(0.0, gain) + 0.0
        own = 0.0 if effect == "unknown" else gain or 0.0
        after, before = one_line(change.after, 24), one_line(change.before, 24)
        return [TriedValue(after, before, idea, moved, own, effect, ", ".join(filter(None, notes)))]

    def _effect(self, idea: Experiment) -> Effect:
        if idea.gain is None or idea.evidence == "noisy":
            return "unknown"
        if idea.gain == 0:
            return "none"
        is_trial = idea.score is None and idea.runs
        threshold = self._trial_threshold(idea.runs[-1].budget) if is_trial else self.threshold
        if idea.evidence == "confirmed" or abs(idea.gain) > threshold:
            return "better" if idea.gain > 0 else "worse"
        return "within noise"

    def _measure_trial_threshold(self, seconds: float | None) -> float:
        """Trials have a noise of their own."""
        bests = (self.state.experiments[number] for number in reversed(self.state.best_history))
        runs = (run for best in bests for run in scored(best.runs) if run.budget == seconds)
        return (
            _threshold(Repeats(self.state, seconds).noise_near(run))
            if (run := next(runs, None))
            else math.inf
        )


def _setting(name: str, now: str, tried: list[TriedValue], threshold: float) -> Setting:
    clear = [each.gain for each in tried if each.effect in ("better", "worse")]
    effects = {each.effect for each in tried} - {"unknown"}
    if "better" in effects:
        finding = f"mattered: up to {figure(max(clear))} better"
    elif clear:
        finding = f"mattered, only for the worse: by up to {figure(-min(clear))}"
    elif effects:
        finding = "no effect" if effects == {"none"} else "nothing beyond noise"
    else:
        finding = "never scored with only this changed"
    latest = {
        each.value: each for each in sorted(tried, key=lambda it: (it.experiment.promoted, bool(it.gain)))
    }
    telling = sorted(latest.values(), key=lambda each: (each.experiment.promoted, each.experiment.id))
    shown = sorted(telling[-MOST_VALUES:], key=lambda each: _order(each.value))
    scale = max(*(abs(each.gain) for each in shown), 3 * threshold if threshold < math.inf else 0.0)
    effect = max(clear) if "better" in effects else min(clear, default=0.0)
    return Setting(one_line(name, 60), one_line(now, 24), finding, effect, len(tried), shown, scale)


def _order(value: str) -> tuple[float, str]:
    with suppress(ValueError):
        if is_number(number := literal(value)):
            return number, value
    return math.inf, value
