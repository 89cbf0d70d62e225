"""What a study's runs show: each variant against the best, and which keeps the best can do without."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from ..campaign.metrics import broken_limit
from ..campaign.state import Experiment, Run, State, Study, Variant
from .headline import EARLIER_REPEATS, margin
from .noise import TIES, Noise, Repeats
from .runs import mean, result_of, score_of, scored, undisturbed, with_restored
from .studies import count_left, crash_of, is_planned, present_runs

# A keep is worth nothing only if its whole interval is under both of these shares.
OF_THE_GAIN = 0.05
OF_ITS_OWN_GAIN = 0.5  # when it was kept

Worth = Literal["helps", "needed", "hurts", "nothing", "unclear", "inseparable", "superseded", "not measured"]


@dataclass(frozen=True)
class Difference:
    """The best against a variant."""

    gain: float  # positive where the best is the better one
    low: float | None  # the 90% interval; None where the noise cannot be known
    high: float | None
    variant: float  # the mean of its runs
    best: float
    pairs: int
    disturbed: bool  # the two sides ran under different loads


class Findings:
    """As the state is now. Make another after it has changed."""

    def __init__(self, state: State, study: Study) -> None:
        self.state, self.study = state, study
        self._runs, self._repeats = present_runs(study), Repeats(state)
        self._worth_by_number = cache(lambda number: self._worth(state.variants[number]))

    @property
    def is_finished(self) -> bool:
        return is_planned(self.study) and not count_left(self.study) and not self.next_to_drop

    def difference(self, variant: Variant) -> Difference | None:
        ours, theirs = self._runs[self.study.variants[0].number], self._runs[variant.number]
        both = ((scored(theirs[seed]), scored(ours.get(seed, []))) for seed in theirs)
        if not (pairs := [(one[-1], other[-1]) for one, other in both if one and other]):
            return None
        alike = [pair for pair in pairs if self._repeats.groups.are_alike(*pair)]
        pairs = alike or pairs
        before, after = mean([one for one, _ in pairs]), mean([other for _, other in pairs])
        gain, half = self.state.gain(before, after), self._margin(pairs)
        low, high = (None, None) if half is None else (gain - half, gain + half)
        return Difference(gain, low, high, before, after, len(pairs), pairs is not alike and half != 0)

    def _margin(self, pairs: list[tuple[Run, Run]]) -> float | None:
        gains, usual = [self.state.gain(score_of(one), score_of(other)) for one, other in pairs], self._noise
        if not any(gains) and (len(gains) >= TIES or usual.is_zero):
            return 0.0  # the change has no effect, however much the seed has
        if self._repeats.seeds_are_fixed(usual):
            return None
        if self.study.budget or usual.sigma is None:
            return margin(gains, []) if len(gains) > 1 else None
        return margin(gains, [usual, usual]) if len(gains) > 1 or usual.repeats >= EARLIER_REPEATS else None

    @cached_property
    def _noise(self) -> Noise:
        runs = undisturbed(with_restored(self.state, self.state.experiments[self.study.best]))
        return self._repeats.noise_near(runs[-1]) if runs else Noise()

    def failure(self, variant: Variant) -> str:
        """How it crashed, failed the check or broke a limit where the best did not; empty if it did not."""
        if crash := crash_of(self._runs, self.study, variant):
            if result_of(crash).cause == "failed check":
                return f"failed the check: {result_of(crash).detail}"
            return f"crashed: {describe_crash(crash)}"
        is_held = not self.study.budget and not broken_limit(self.state, self.study.variants[0])
        return broken_limit(self.state, variant) if is_held else ""

    def worth(self, variant: Variant) -> tuple[Worth, Difference | None]:
        """Of what the variant lacks. What cannot be taken out has no figure."""
        return self._worth_by_number(variant.number)

    def _worth(self, variant: Variant) -> tuple[Worth, Difference | None]:
        if variant.problem:
            return "superseded" if variant.superseded else "inseparable", None
        if self.failure(variant):
            return "needed", None
        if not (found := self.difference(variant)):
            return "not measured", None
        if found.low is None or found.high is None or found.disturbed:
            return "unclear", found
        if found.low > 0 or found.high < 0:
            return "helps" if found.low > 0 else "hurts", found
        own = sum(max(0.0, self._gain_when_kept(keep)) for keep in variant.without)
        most = min(OF_THE_GAIN * max(0.0, self.recorded_gain or 0.0), OF_ITS_OWN_GAIN * own)
        return "nothing" if found.high <= most else "unclear", found

    def _gain_when_kept(self, number: int) -> float:
        """Format 1 stores no gain."""
        keep = self.state.experiments[number]
        base = self.state.base_of(keep)
        if keep.gain is None and keep.score is not None and base and base.score is not None:
            return self.state.gain(base.score, keep.score)
        return keep.gain or 0.0

    @property
    def recorded_gain(self) -> float | None:
        """Of the study's best over the baseline, at the campaign's budget."""
        first, best = (self.state.experiments[number].score for number in (0, self.study.best))
        return None if first is None or best is None else self.state.gain(first, best)

    @property
    def droppable(self) -> Variant | None:
        """The variant that lacks the most keeps at no cost, as measured with all of them out at once."""
        return self._search[0]

    @property
    def next_to_drop(self) -> tuple[Variant, Experiment] | None:
        """A variant, and one more keep to take out of it: two keeps may each make the other useless."""
        found, keep = self._search
        return (found, self.state.experiments[keep]) if found and keep is not None else None

    @cached_property
    def _search(self) -> tuple[Variant | None, int | None]:
        """Takes the useless keeps out one after another, the worst first, and skips each that then costs."""
        variants, useless = {each.without: each for each in self.study.variants if not each.group}, {}
        for variant in (each for each in self.study.variants if len(each.without) == 1):
            word, found = self.worth(variant)
            # One that was kept for making the code shorter never claimed a gain.
            is_simpler = self.state.experiments[variant.id].evidence == "simpler"
            if found and (word == "hurts" or (word == "nothing" and not is_simpler)):
                useless[variant.id] = found.gain if word == "hurts" else math.inf
        chosen: Variant | None = None
        for keep in sorted(useless, key=useless.__getitem__):
            if not (larger := variants.get((*(chosen.without if chosen else ()), keep))):
                return chosen, keep
            if self.worth(larger)[0] in ("nothing", "hurts"):
                chosen = larger
        return chosen, None


def describe_crash(run: Run) -> str:
    return ": ".join(filter(None, (result_of(run).cause, result_of(run).detail)))
