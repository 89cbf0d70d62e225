"""Each setting's tried values against the score, and which settings mattered. For the screen and the report.

A value is judged by what it changed against the best of its time, since later bests score better anyway.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

from ..campaign.metrics import broke_a_rule
from ..campaign.state import Experiment, State
from ..campaign.values import Change, Code
from ..judge.compare import SURE
from ..judge.noise import Noise, Repeats, noise, student
from ..judge.runs import scored
from ..script.literals import is_number, literal
from ..text import figure, one_line, plural
from .gain_summary import ONE_SEED
from .summary import gain_of, only_tried, trial_change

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


def tried_settings(state: State, read: Mapping[int, Code]) -> list[Setting]:
    """Those that helped come first, then those that only did harm, the largest effect first.

    `read` is what `read_changes` gave.
    """
    start = max(0, len(state.experiments) - RECENT)
    older = sorted({number for number in state.best_history if number < start})
    tried: dict[str, list[TriedValue]] = defaultdict(list)
    now: dict[str, str] = {}
    effects = _Effects(state)
    for idea in [*(state.experiments[number] for number in older), *state.experiments[start:]]:
        code = read.get(idea.id, idea.code)
        for change in code.changes if idea.kind == "idea" and idea.status != "pending" else ():
            now.setdefault(change.name, change.before)
            if value := effects.of(idea, code, change):
                tried[change.name].append(value)
    for keep in _keeps_up_to_the_best(state):
        now |= {change.name: change.after for change in read.get(keep.id, keep.code).changes}
    found = (_setting(name, now[name], values, effects) for name, values in tried.items())
    return sorted(found, key=lambda setting: (setting.effect <= 0, -abs(setting.effect), -setting.tries))


def _keeps_up_to_the_best(state: State) -> list[Experiment]:
    if state.imported:  # other tools also keep what scores worse, which was never the best
        return [each for each in state.experiments[: (state.best_id or 0) + 1] if each.promoted]
    return [state.experiments[number] for number in state.best_history]


def why_none(state: State) -> str:
    """For a campaign with no tried setting."""
    if state.imported:
        return "No idea whose commit is in git has changed the value of a setting."
    return "No idea has changed the value of a setting."


def basis(state: State) -> str:
    """How to read the figures."""
    usual = noise(state)
    if state.imported:
        doubt = "The record has no repeats to show the noise, so a small change may be luck."
    elif Repeats(state).seeds_are_fixed(usual):
        doubt = f"Noise is unknown: {ONE_SEED}."
    elif usual.is_zero:
        doubt = "Repeats score exactly alike, so any change counts."
    elif usual.sigma:
        doubt = f"A change under {figure(_threshold(usual))} may be noise, unless more runs confirmed it."
    else:
        doubt = "Noise is not measured yet, so only a confirmed keep counts."
    if len(state.experiments) > RECENT:
        doubt += f" Of ideas that were not kept, only the last {RECENT:,} count."
    return (
        "Each change of the score is against the best that the value was tried on. Scores from different "
        f"bests do not compare, and a value may fare otherwise on today's. {doubt}"
    )


def _threshold(usual: Noise) -> float:
    """What the difference of two runs very rarely exceeds by luck."""
    if usual.is_zero:
        return 0.0
    return student(SURE, usual.repeats) * usual.sigma * math.sqrt(2) if usual.sigma else math.inf


class _Effects:
    def __init__(self, state: State) -> None:
        self.state, self.threshold = state, 0.0 if state.imported else _threshold(noise(state))
        self._trial_threshold = cache(self._measure_trial_threshold)

    def of(self, idea: Experiment, code: Code, change: Change) -> TriedValue | None:
        """None if it never ran."""
        state, gain = self.state, self._gain(idea)
        if gain is None and idea.status != "crashed":
            return None
        others = [each.name for each in code.changes if each is not change]
        along = ", ".join(others[:2] + ["more"] * (len(others) > 2) + ["code"] * code.changes_code)
        along = one_line(along, 60) if others else along
        effect = "unknown" if along or gain is None else self._effect(idea, gain)
        notes = {
            idea.status: idea.status in ("kept", "crashed"),
            "broke a rule": (state.settings.limit or state.settings.check) and broke_a_rule(state, idea),
            "short trial": gain is not None and idea.score is None,
            "within noise": effect == "within noise",
            f"along with {along}": along,
        }
        return TriedValue(
            value=change.after,
            before=change.before,
            experiment=idea,
            change=None if gain is None else state.gain(0.0, gain) + 0.0,
            gain=0.0 if effect == "unknown" else gain or 0.0,
            effect=effect,
            note=", ".join(note for note, applies in notes.items() if applies),
        )

    def _gain(self, idea: Experiment) -> float | None:
        """Format 1 and other tools store scores, and no gain."""
        if idea.gain is not None or idea.status == "crashed":
            return idea.gain
        if only_tried(idea) and (change := trial_change(self.state, idea)) is not None:
            return self.state.gain(0.0, change)
        return gain_of(self.state, idea)

    def _effect(self, idea: Experiment, gain: float) -> Effect:
        if idea.evidence == "noisy":
            return "unknown"
        if gain == 0:
            return "none"
        if idea.evidence == "within noise":
            return "within noise"
        threshold = self._trial_threshold(idea.runs[-1].budget) if only_tried(idea) else self.threshold
        if idea.evidence == "confirmed" or abs(gain) > threshold:
            return "better" if gain > 0 else "worse"
        return "within noise"

    def _measure_trial_threshold(self, seconds: float | None) -> float:
        """Trials have a noise of their own."""
        bests = (self.state.experiments[number] for number in reversed(self.state.best_history))
        runs = (run for best in bests for run in scored(best.runs) if run.budget == seconds)
        run = next(runs, None)
        return _threshold(Repeats(self.state, seconds).noise_near(run)) if run else math.inf


def _setting(name: str, now: str, tried: list[TriedValue], effects: _Effects) -> Setting:
    clear = [each.gain for each in tried if each.effect in ("better", "worse")]
    seen, threshold = {each.effect for each in tried} - {"unknown"}, effects.threshold
    knows_noise = not effects.state.imported
    if "better" in seen:
        finding = "mattered: " * knows_noise + f"up to {figure(max(clear))} better"
    elif clear:
        finding = "mattered, " * knows_noise + f"only for the worse: by up to {figure(-min(clear))}"
    elif seen:
        finding = "no effect" if seen == {"none"} else "nothing beyond noise"
    else:
        finding = "never scored with only this changed"
    latest = {
        each.value: each for each in sorted(tried, key=lambda it: (it.experiment.promoted, bool(it.gain)))
    }
    telling = sorted(latest.values(), key=lambda each: (each.experiment.promoted, each.experiment.id))
    shown = sorted(telling[-MOST_VALUES:], key=lambda each: _order(each.value))
    shown = [
        each._replace(value=one_line(each.value, 24), before=one_line(each.before, 24)) for each in shown
    ]
    scale = max(*(abs(each.gain) for each in shown), 3 * threshold if threshold < math.inf else 0.0)
    effect = max(clear) if "better" in seen else min(clear, default=0.0)
    return Setting(one_line(name, 60), one_line(now, 24), finding, effect, len(tried), shown, scale)


def _order(value: str) -> tuple[float, str]:
    with suppress(ValueError):
        if is_number(number := literal(value)):
            return number, value
    return math.inf, value
