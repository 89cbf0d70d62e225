"""One experiment's gain over its base, with its error: the one figure that verdicts and labels rest on."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from ..campaign.state import Experiment, Run
from ..campaign.values import Evidence
from ..text import better_or_worse, figure, one_line, with_error
from .noise import Noise, Repeats, student
from .runs import for_verdicts, mean, result_of, runs_of, score_of, scored, undisturbed

NEAREST_RUNS = 8  # of each side, in time; a comparison takes no more
JUMP = 6.0  # in σ; runs of one script that differ by more were made on a machine that has changed
SURE = 0.995  # a night tries hundreds of ideas, so luck alone must very rarely confirm one
FAR = 2  # times the base's score
SHORTER_BY_SHARE, SHORTER_BY_TOKENS = 0.01, 8


@dataclass(frozen=True)
class Comparison:
    ours: list[Run]
    theirs: list[Run]
    noise: Noise
    gain: float  # positive is better, whatever the goal
    error: float  # its standard error
    evidence: Evidence

    def text(self, base: Experiment) -> str:
        if self.gain == 0:
            return f"the same score as #{base.id}"
        unit = one_line(result_of(self.theirs[-1]).unit, 12)
        amount, _, word = better_or_worse(self.gain, unit).rpartition(" ")
        if self.error and not self._is_off_the_scale:
            amount = amount.replace(figure(abs(self.gain)), with_error(abs(self.gain), self.error), 1)
        runs = f" over {len(self.ours)} runs" if len(self.ours) > 1 and self.error else ""
        return f"{amount} {word} than #{base.id}{runs}"

    @property
    def _is_off_the_scale(self) -> bool:
        """Noise may grow with the score, so the base's says nothing of one run that scored far above it."""
        is_far = abs(mean(self.ours)) > FAR * abs(mean(self.theirs)) and abs(self.gain) > JUMP * self.error
        return is_far and len(self.ours) == 1


def is_shorter(idea: Experiment, base: Experiment) -> bool:
    saved = base.code.size - idea.code.size
    return bool(idea.code.size) and saved >= max(SHORTER_BY_TOKENS, SHORTER_BY_SHARE * base.code.size)


def nearest(repeats: Repeats, model: Run, runs: list[Run]) -> list[Run]:
    """Of one script's runs, those like `model`, the nearest in time first."""
    alike = [run for run in scored(runs) if repeats.groups.are_alike(model, run)]
    return sorted(alike, key=lambda run: abs(run.order - model.order))[:NEAREST_RUNS]


def comparable(repeats: Repeats, model: Run, runs: list[Run]) -> list[Run]:
    """The nearest runs with no jump in score among them, in order of time."""
    if len(near := nearest(repeats, model, runs)) < 2:
        return near
    sigma = repeats.noise_near(near[0]).sigma
    steady = [run for run in near if not sigma or abs(score_of(run) - score_of(near[0])) <= JUMP * sigma]
    return sorted(steady, key=lambda run: run.order)


def compare(repeats: Repeats, ours: list[Run], theirs: list[Run]) -> Comparison:
    """A run with a seed that both sides have is weighed up, as far as seeds share their luck."""
    noise, common = repeats.noise_near(theirs[-1]), {run.seed for run in ours} & {run.seed for run in theirs}
    shared, sigma = noise.shared if common else 0.0, noise.sigma or 0.0
    by_seed: dict[int, float] = defaultdict(float)
    squares, means = 0.0, []
    for sign, runs in ((1, theirs), (-1, ours)):
        paired = [run for run in runs if run.seed in common] or runs
        means.append(mean(runs) + shared * (mean(paired) - mean(runs)))
        for run in runs:
            weight = (1 - shared) / len(runs) + shared * (run in paired) / len(paired)
            by_seed[run.seed] += sign * weight
            squares += weight**2
    gain, spread = repeats.state.gain(*means), _spread(ours, theirs)
    scale = math.sqrt((1 - shared) * squares + shared * sum(w * w for w in by_seed.values()))
    error = scale * (spread if spread > JUMP / 2 * sigma > 0 else sigma)  # code that fails on some seeds
    if not undisturbed(ours) or not undisturbed(theirs):
        evidence: Evidence = "noisy"
    elif repeats.seeds_are_fixed(noise):
        evidence = "one seed"
    else:
        # An outlier or drift among these very runs raises the bar.
        is_repeated = sigma and min(len(ours), len(theirs)) > 1
        bar = student(SURE, noise.repeats) * max(sigma, spread) * scale if is_repeated else math.inf
        evidence = "confirmed" if gain > (0.0 if noise.is_zero else bar) else "within noise"
    return Comparison(ours, theirs, noise, gain, error, evidence)


def across_loads(repeats: Repeats, ours: list[Run], theirs: list[Run]) -> Comparison | None:
    """Of runs under different loads, if the gap is more than the lost processor time could make."""
    group = repeats.groups.of(ours[-1])
    ours, theirs = (
        [run for run in undisturbed(runs) if repeats.groups.of(run) == group][-NEAREST_RUNS:]
        for runs in (ours, theirs)
    )
    if not ours or not theirs:
        return None
    found, runs = compare(repeats, ours, theirs), ours + theirs
    most = max(result_of(run).load or 0.0 for run in runs) * max(abs(mean(ours)), abs(mean(theirs)))
    return replace(found, evidence="noisy") if abs(found.gain) > most else None


def _spread(ours: list[Run], theirs: list[Run]) -> float:
    squares = sum((score_of(run) - mean(runs)) ** 2 for runs in (ours, theirs) for run in runs)
    return math.sqrt(squares / max(1, len(ours) + len(theirs) - 2))


def latest_comparison(
    repeats: Repeats, idea: Experiment, base: Experiment, *, final: bool
) -> Comparison | None:
    """Around its latest run that the base has runs like. Only a `final` one has verification runs in it.

    The idea's own jumps count: they may be its failures.
    """
    ours, theirs = (runs_of(side, repeats.trial) for side in (idea, base))
    ours, theirs = (ours, theirs) if final else (for_verdicts(ours), for_verdicts(theirs))
    for model in sorted(scored(ours), key=lambda run: (bool(result_of(run).spoiled), -run.order)):
        if others := comparable(repeats, model, theirs):
            return compare(repeats, nearest(repeats, model, ours), others)
    return None
