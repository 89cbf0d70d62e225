"""A night whose runs end as the test dictates."""

from msgspec.structs import replace

from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.values import FIRST_SEED, Conditions, Result, RunSpec
from autoresearch_tui.judge.noise import TIES
from autoresearch_tui.judge.verdict import judge
from benchmarks.simulated_night import Machine, Night, Truth

BUDGET = 100.0


def result(score=None, **facts):
    return Result(score=score, **{"seconds": BUDGET} | facts)


CRASH = result(cause="exception", detail="NameError: x")


class Scripted(Night):
    """Dictated results come first; after them the machine's formula."""

    def __init__(self, sigma=0.0, takes_budget=False, overhead=0.0, seeding="", **settings):
        self.formula = Machine(sigma, BUDGET, overhead)
        self.dictated, self.asked = [], []
        super().__init__(
            self.answer,
            Settings(**settings),
            Conditions(budget=BUDGET, takes_budget=takes_budget, seeding=seeding),
        )

    def answer(self, truth, run_spec):
        self.asked.append(run_spec)
        if not self.dictated:
            return self.formula(truth, run_spec)
        given = self.dictated.pop(0)
        return given if isinstance(given, Result) else result(given, seconds=run_spec.budget)

    def idea(self, *results, truth=None, trial_error=0.0, size=5000):
        """Open an experiment and see it through; the judge must ask for every dictated result."""
        self.dictated, self.asked = list(results), []
        experiment = self.decide(self.open(Truth(truth, trial_error), size))
        assert not self.dictated, f"decided early: {experiment.reason}"
        return experiment

    def repeat(self, experiment, given, purpose="noise", worker=None):
        self.dictated = [given]
        self.run(RunSpec(experiment.id, "rerun", purpose, FIRST_SEED + len(experiment.runs), BUDGET, worker))

    def step(self, experiment, given, worker):
        """Make the run that the judge asks for next, on this worker."""
        self.dictated = [given]
        self.run(replace(judge(self.state, experiment), worker=worker))


def night_with_noise(**options):
    """The baseline's mean is 1.0 and σ is 0.01, from 31 runs."""
    night, half = Scripted(**options), 0.01 / 2**0.5
    baseline = night.idea(1 + half, truth=1.0)
    for turn in range(30):
        night.repeat(baseline, 1 - half if turn % 2 == 0 else 1 + half)
    return night


def exact_night(**options):
    night = Scripted(**options)
    baseline = night.idea(truth=1.0)
    for _ in range(TIES):
        night.repeat(baseline, 1.0)
    return night
