"""The judge against "keep any lower score", and against luck alone, over seeded nights of 100 runs' time.

    python -m benchmarks.judge_simulation [--nights 400] [--seed N]

Both rules get the same ideas in the same order, and the same device time: trials, repeats and verification
are all charged. Exits 1 if a target is missed.
"""

import argparse
import math
import random
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from statistics import fmean, stdev

from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.values import FIRST_SEED, Conditions, Result, RunSpec, Seeding
from autoresearch_tui.judge.headline import headline, verification_seconds
from benchmarks.simulated_night import Machine, Night, Truth

RUNS = 100
LEAST_GAIN, MOST_HARM = 1.25, 1 / 3
MOST_CLAIMS, MOST_CONFIRMED = 0.07, 0.15
LEAST_FOUND = 0.90
START = 4.0  # so high that no night's gains bring the score to zero


@dataclass(frozen=True)
class Model:
    """Of a device and of the ideas that are tried on it."""

    device: str
    machine: Machine
    effects: tuple[float, ...]  # on the score; each idea draws one
    trial_slope: float  # how much larger an effect looks in a trial
    trial_error: float  # the spread about that, as a share of the effect

    def ideas(self, seed: int) -> Iterator[Truth]:
        draw = random.Random(f"ideas {seed}")
        while True:
            effect = draw.choice(self.effects)
            yield Truth(effect, effect * draw.gauss(self.trial_slope - 1, self.trial_error))

    def fresh_machine(self, name: str) -> Machine:
        return replace(self.machine, seeds={}, luck=random.Random(name))


def _effects(ten_thousandths: str) -> tuple[float, ...]:
    return tuple(int(word) / 1e4 for word in ten_thousandths.split())


# The noise and the trials are fitted to a run of verdict_check. So are the effects: they are those of the
# tuner's first 20 ideas on the included trainer, so here the large gains of a night's start never run out.
CPU = Model(
    "cpu",
    Machine(sigma=0.007, budget=20, overhead=6, trial_overhead=1.5, steps=140, shared=0.55, trial_noise=2.5),
    _effects("-1045 -841 -195 -162 -118 -118 -116 -101 -100 -91 -74 -69 -17 -11 27 84 120 169 294 1139"),
    trial_slope=1.8,
    trial_error=0.7,
)
# The effects are the original's published night, sorted and averaged in fours. σ is its change of seed.
# That trials and seeds behave as on the CPU is assumed.
H100 = replace(
    CPU,
    device="cuda",
    machine=replace(CPU.machine, sigma=0.0007, budget=300, overhead=26, trial_overhead=20, steps=950),
    effects=_effects("-51 -9 -5 -3 -1 0 1 2 2 3 3 4 4 5 5 6 7 8 8 8 10 10 12 14 16 18 21 27 37 56 5674"),
)


@dataclass
class Outcome:
    gain: float = 0.0
    ideas: int = 0
    keeps: int = 0
    harmful: int = 0
    claimed: bool = False  # the gain's interval lies above zero
    covered: bool | None = None
    confirmed: int = 0
    planted: int = 0  # ideas that truly gain 4σ
    found: int = 0  # those of them that end kept and confirmed

    def count(self, effect: float, kept: bool) -> None:
        self.ideas += 1
        self.keeps += kept
        self.harmful += kept and effect > 0
        self.gain -= effect if kept else 0.0


def original_night(model: Model, seed: int) -> Outcome:
    machine, outcome = model.fresh_machine(f"original {seed}"), Outcome()
    best = START + machine.sigma * machine.chance(FIRST_SEED, machine.budget)
    for idea in islice(model.ideas(seed), RUNS - 1):
        score = START - outcome.gain + idea.score + machine.sigma * machine.chance(FIRST_SEED, machine.budget)
        outcome.count(idea.score, score < best)
        best = min(best, score)
    return outcome


def our_night(model: Model, seed: int, noise: str = "Gaussian") -> Outcome:
    machine, outcome = model.fresh_machine(f"ours {seed}"), Outcome()
    seeding: Seeding = "fixed" if noise == "self-seeded, out of reach" else ""
    here = Conditions(budget=machine.budget, takes_budget=True, device_kind=model.device, seeding=seeding)
    night, length = Night(machine, Settings(), here), RUNS * (machine.budget + machine.overhead)
    night.machine = NOISES[noise](machine, lambda: night.clock / length)
    night.decide(night.open(Truth(START)))
    effects = {}
    for name, idea in zip(count(1), model.ideas(seed)):
        if night.clock + verification_seconds(night.state) > length - machine.budget:
            break
        night.keep_up()
        truth = Truth(night.truth.score + idea.score, night.truth.trial_error + idea.trial_error, name)
        experiment = night.decide(night.open(truth))
        outcome.count(idea.score, experiment.status == "kept")
        effects[experiment.id] = idea.score
    night.verify()
    for number, effect in effects.items():
        experiment, planted = night.state.experiments[number], math.isclose(effect, -4 * machine.sigma)
        confirmed = experiment.status == "kept" and experiment.evidence == "confirmed"
        outcome.confirmed += confirmed
        outcome.planted += planted
        outcome.found += planted and confirmed
    if (found := headline(night.state)) and found.low is not None and found.high is not None:
        outcome.claimed, outcome.covered = found.low > 0, found.low <= outcome.gain <= found.high
    return outcome


Measuring = Callable[[Truth, RunSpec], Result]


def _scoring(machine: Machine, change: Callable[[float, Truth, RunSpec], float]) -> Measuring:
    def measure(truth: Truth, run: RunSpec) -> Result:
        result = machine(truth, run)
        return Result(
            score=change(result.score or 0.0, truth, run), seconds=result.seconds, steps=result.steps
        )

    return measure


def _student_2(draw: random.Random) -> float:
    return draw.gauss() / math.sqrt(draw.expovariate(1.0))


def _self_seeded(machine: Machine, *, varied: bool) -> Measuring:
    """One commit and seed always score the same, and any edit deals the luck afresh."""
    night = machine.luck.random()

    def score(_: float, truth: Truth, run: RunSpec) -> float:
        luck = random.Random(repr((night, truth.name, run.budget, varied and run.seed)))
        return truth.score + machine.sigma * luck.gauss()

    return _scoring(machine, score)


# Each takes the machine, and a function that gives the share of the night that has passed.
NOISES: dict[str, Callable[[Machine, Callable[[], float]], Measuring]] = {
    "Gaussian": lambda machine, _: machine,
    "heavy-tailed": lambda machine, _: replace(machine, draw=_student_2),
    "coarse": lambda machine, _: _scoring(  # errors on 100 examples
        machine, lambda *_: sum(machine.luck.random() < 0.05 for _ in range(100)) / 100
    ),
    "drifting": lambda machine, passed: _scoring(  # 5σ better by the morning
        machine, lambda score, *_: score - 5 * machine.sigma * passed()
    ),
    "relative": lambda machine, _: _scoring(  # a timing, with a log-normal spread of 20%
        machine, lambda _, truth, run: truth.score * machine.luck.lognormvariate(0, 0.2)
    ),
    "self-seeded": lambda machine, _: _self_seeded(machine, varied=True),
    "self-seeded, out of reach": lambda machine, _: _self_seeded(machine, varied=False),
}


def nights(play: Callable[[int], Outcome], seeds: range) -> list[Outcome]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(play, seeds, chunksize=10))


def check_gain(model: Model, seeds: range) -> bool:
    theirs, ours = ([original_night(model, seed) for seed in seeds]), nights(partial(our_night, model), seeds)
    gain = fmean(night.gain for night in ours) / fmean(night.gain for night in theirs)
    residuals = [one.gain - gain * other.gain for one, other in zip(ours, theirs, strict=True)]
    error = stdev(residuals) / len(ours) ** 0.5 / fmean(night.gain for night in theirs)
    harm = [sum(n.harmful for n in side) / sum(n.keeps for n in side) for side in (ours, theirs)]
    print(
        f"{model.device}: {gain:.2f} ± {error:.2f} times the true gain, "
        f"from {fmean(n.ideas for n in ours):.0f} ideas; {harm[0]:.1%} of keeps are harmful, "
        f"against {harm[1]:.1%}; "
        f"{fmean(n.covered for n in ours if n.covered is not None):.0%} of the 90% intervals cover"
    )
    return gain >= LEAST_GAIN and harm[0] <= MOST_HARM * harm[1]


def check_no_effect(model: Model, noise: str, seeds: range) -> bool:
    ours = nights(partial(our_night, replace(model, effects=(0.0,)), noise=noise), seeds)
    claims, confirmed = fmean(night.claimed for night in ours), fmean(night.confirmed > 0 for night in ours)
    print(f"No effect, {noise}: {claims:.1%} of nights claim a gain, and {confirmed:.1%} confirm a keep")
    return claims <= MOST_CLAIMS and confirmed <= MOST_CONFIRMED


def check_clear_gains(model: Model, seeds: range) -> bool:
    """About one idea in fifteen is replaced by one that gains 4σ."""
    planted = (-4 * model.machine.sigma,) * max(1, len(model.effects) // 15)
    ours = nights(partial(our_night, replace(model, effects=model.effects + planted)), seeds)
    found = sum(night.found for night in ours) / sum(night.planted for night in ours)
    print(f"{model.device}: {found:.1%} of gains of 4σ end kept and confirmed")
    return found >= LEAST_FOUND


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nights", type=int, default=400, help="of each kind")
    parser.add_argument("--seed", type=int, default=0, help="of the first night; tune on 100000 and up")
    given = parser.parse_args()
    seeds = range(given.seed, given.seed + max(2, given.nights))
    met = [check(model, seeds) for model in (H100, CPU) for check in (check_gain, check_clear_gains)]
    met += [check_no_effect(CPU, noise, seeds) for noise in NOISES]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
