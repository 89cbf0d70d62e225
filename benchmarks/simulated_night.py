"""A campaign with the real judge, stages and fold, and a formula in place of training."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from autoresearch_tui.campaign import events
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.state import Experiment, State
from autoresearch_tui.campaign.values import Code, Conditions, Kind, Result, RunSpec, Verdict
from autoresearch_tui.judge import headline
from autoresearch_tui.judge.keeps import reassessed, spare_run
from autoresearch_tui.judge.verdict import judge

MOST_RUNS = 30  # in one go; more is a loop


@dataclass(frozen=True)
class Truth:
    """What a commit would score on average, which the judge never sees."""

    score: float
    trial_error: float = 0.0  # what a trial adds to that
    name: int = 0


@dataclass
class Machine:
    sigma: float = 0.0
    budget: float = 300.0
    overhead: float = 26.0  # seconds around a full run's training
    trial_overhead: float | None = None
    steps: int | None = None  # of a full run
    shared: float = 0.0  # the share of the variance that is the seed's own, the same for all code
    trial_noise: float = 1.0  # times sigma
    draw: Callable[[random.Random], float] = random.Random.gauss
    seeds: dict[object, float] = field(default_factory=dict)
    luck: random.Random = field(default_factory=lambda: random.Random(0))

    def __call__(self, truth: Truth, run: RunSpec) -> Result:
        seconds, score, sigma, overhead = run.budget or self.budget, truth.score, self.sigma, self.overhead
        if run.kind == "trial":
            score, sigma = score + truth.trial_error + 0.1 * abs(score), sigma * self.trial_noise
            overhead = overhead if self.trial_overhead is None else self.trial_overhead
        score += sigma * self.chance(run.seed, seconds)
        return Result(score=score, seconds=seconds + overhead, steps=self.steps)

    def chance(self, seed: int, seconds: float) -> float:
        """In units of σ."""
        own = self.seeds.setdefault((seed, seconds), self.draw(self.luck))
        return math.sqrt(self.shared) * own + math.sqrt(1 - self.shared) * self.draw(self.luck)


class Night:
    """Plays the supervisor's part, one run at a time."""

    def __init__(
        self, machine: Callable[[Truth, RunSpec], Result], settings: Settings, conditions: Conditions
    ) -> None:
        self.machine, self.state, self.clock = machine, State(), 1.0
        self.truths: list[Truth] = []
        self.tell(events.Created(tag="night", settings=settings, start="start"))
        self.tell(events.Prepared(conditions=conditions))

    @property
    def truth(self) -> Truth:
        """Of the best."""
        return self.truths[self.state.best_id or 0]

    def tell(self, *happened: events.Event) -> None:
        fold(self.state, happened)

    def open(self, truth: Truth, size: int = 5000, kind: Kind = "idea") -> Experiment:
        number = len(self.truths)
        self.truths.append(truth)
        code = Code(commit=f"c{number}", base=self.state.best_id, size=size)
        kind = kind if number else "baseline"
        self.tell(events.Opened(experiment=number, kind=kind, author="", description="", code=code))
        return self.state.experiments[number]

    def run(self, spec: RunSpec) -> None:
        experiment = self.state.experiments[spec.experiment]
        number, placed = len(experiment.runs) + 1, msgspec.structs.replace(spec, worker=spec.worker or 0)
        self.tell(events.RunStarted(**placed.fields(), run=number, at=self.clock))
        result = self.machine(self.truths[experiment.id], spec)
        self.clock += result.seconds
        self.tell(events.RunFinished(experiment=experiment.id, run=number, result=result))
        if experiment.promoted and spec.kind != "trial":
            self.tell(*reassessed(self.state))

    def decide(self, experiment: Experiment) -> Experiment:
        for _ in range(MOST_RUNS):
            action = judge(self.state, experiment)
            if isinstance(action, Verdict):
                self.record(experiment, action)
                return experiment
            self.run(action)
        raise RuntimeError(f"The judge does not stop measuring #{experiment.id}.")

    def record(self, experiment: Experiment, verdict: Verdict) -> None:
        status, reason, evidence = verdict.status, verdict.reason, verdict.evidence
        self.tell(events.Decided(experiment.id, status, "judge", reason, evidence, verdict.gain))
        if status == "kept":
            self.tell(events.Promoted(experiment=experiment.id))

    def keep_up(self) -> None:
        """The runs that come before a new idea."""
        self._run_all(spare_run)

    def verify(self) -> None:
        """As a campaign does when it reaches a limit."""
        self._run_all(lambda state: headline.verification_run(state, headline.usual_pairs(state)))

    def _run_all(self, wanted: Callable[[State], RunSpec | None]) -> None:
        for _ in range(MOST_RUNS):
            if not (spec := wanted(self.state)):
                return
            self.run(spec)
        raise RuntimeError("The judge does not stop measuring.")
