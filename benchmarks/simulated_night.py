"""A campaign with the real judge and the real fold, and a formula in place of training."""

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
from autoresearch_tui.judge.background import background_run
from autoresearch_tui.judge.verdict import judge

MOST_RUNS = 20  # for one verdict; more is a loop


@dataclass(frozen=True)
class Truth:
    """What a commit would score on average, which the judge never sees."""

    score: float
    trial_error: float = 0.0  # what a run at a quarter of the budget adds to that


@dataclass
class Machine:
    sigma: float = 0.0
    budget: float = 300.0
    overhead: float = 26.0
    shared: float = 0.0  # the share of the variance that is the seed's own, the same for all code
    seeds: dict[object, float] = field(default_factory=dict)
    luck: random.Random = field(default_factory=lambda: random.Random(0))

    def __call__(self, truth: Truth, run_spec: RunSpec) -> Result:
        seconds = run_spec.budget or self.budget
        score, sigma = truth.score, self.sigma
        if run_spec.kind == "trial":
            roughness = (self.budget / 4 / seconds) ** 0.5
            score += roughness * (truth.trial_error + 0.1 * abs(score))
            sigma *= roughness
        return Result(
            score=score + sigma * self.chance(run_spec.seed, seconds), seconds=seconds + self.overhead
        )

    def chance(self, seed: int, seconds: float) -> float:
        """In units of σ."""
        own = self.seeds.setdefault((seed, seconds), self.luck.gauss())
        return math.sqrt(self.shared) * own + math.sqrt(1 - self.shared) * self.luck.gauss()


class Night:
    """Plays the supervisor's part, one run at a time."""

    def __init__(
        self, machine: Callable[[Truth, RunSpec], Result], settings: Settings, conditions: Conditions
    ) -> None:
        self.machine, self.state, self.clock = machine, State(), 1.0
        self.truths: list[Truth] = []
        self.headline_seconds = 0.0
        self.tell(events.Created(tag="night", settings=settings, start="start"))
        self.tell(events.Prepared(conditions=conditions))

    @property
    def truth(self) -> Truth:
        """Of the best."""
        return self.truths[self.state.best_id or 0]

    def tell(self, event: events.Event) -> None:
        fold(self.state, [event])

    def open(
        self, truth: Truth, size: int = 5000, kind: Kind = "idea", structure_hash: str = ""
    ) -> Experiment:
        number = len(self.truths)
        self.truths.append(truth)
        code = Code(commit=f"c{number}", base=self.state.best_id, size=size, structure_hash=structure_hash)
        kind = kind if number else "baseline"
        self.tell(events.Opened(experiment=number, kind=kind, author="", description="", code=code))
        return self.state.experiments[number]

    def run(self, run_spec: RunSpec) -> None:
        number = len(self.state.experiments[run_spec.experiment].runs) + 1
        placed = msgspec.structs.replace(run_spec, worker=run_spec.worker or 0)
        self.tell(events.RunStarted(**placed.fields(), run=number, at=self.clock))
        result = self.machine(self.truths[run_spec.experiment], run_spec)
        self.clock += result.seconds
        self.headline_seconds += result.seconds if run_spec.purpose == "headline" else 0.0
        self.tell(events.RunFinished(experiment=run_spec.experiment, run=number, result=result))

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
        self.tell(
            events.Decided(
                experiment=experiment.id, status=status, by="judge", reason=reason, evidence=evidence
            )
        )
        if status == "kept":
            self.tell(events.Promoted(experiment=experiment.id))

    def keep_up(self) -> None:
        for _ in range(MOST_RUNS):
            if not (run_spec := background_run(self.state)):
                return
            self.run(run_spec)
        raise RuntimeError("Upkeep does not stop measuring.")
