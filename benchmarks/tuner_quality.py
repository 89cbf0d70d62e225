"""The tuner against random search and plain TPE, on made-up score surfaces over the trainer's constants.

    python benchmarks/tuner_quality.py [--nights 20] [--ideas 100] [--trials] [--cost]

It prints the share of the attainable gain that each has truly won, noise apart. No model is trained.
"""

import argparse
import hashlib
import math
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from autoresearch_tui.agents.base import Task
from autoresearch_tui.agents.tuner.agent import Tuner
from autoresearch_tui.agents.tuner.parameter import Parameter
from autoresearch_tui.agents.tuner.space import space
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT, Settings
from autoresearch_tui.campaign.state import State
from autoresearch_tui.campaign.storage.folder import folder_for
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.streams import Transcript
from autoresearch_tui.campaign.values import Code, Result, RunKind, Status
from autoresearch_tui.script.constants import changed_constants, describe, read_constants, rewrite
from autoresearch_tui.script.edits import Files
from autoresearch_tui.script.source import fingerprint

TRAINER = (Path(__file__).parent.parent / "trainer" / "train.py").read_text(encoding="utf-8")
SETTINGS = "".join(line for line in TRAINER.splitlines(keepends=True) if "; tune:" in line)
PARAMETERS = space({TEMPLATE_SCRIPT: SETTINGS}).parameters
NOISE = 0.02  # of the attainable gain, as in the original's published night
Values = dict[str, Any]


class Surface:
    """Lopsided bowls of very unequal depth, which names say nothing about, some coupled; and one cliff."""

    def __init__(self, seed: int) -> None:
        rng = random.Random(seed)
        self.depths = {parameter: rng.lognormvariate(0, 1.3) for parameter in PARAMETERS}
        self.skews = {parameter: rng.uniform(-0.5, 0.5) for parameter in PARAMETERS}
        self.bests = {
            parameter: _drawn(parameter, rng, rng.gauss(0, 1) * rng.choice((0.3, 1.3)))
            for parameter in PARAMETERS
        }
        numeric = [parameter for parameter in PARAMETERS if not parameter.options]
        self.partners = dict(zip(rng.sample(numeric, 8), rng.sample(numeric, 8), strict=True))
        self.cliff = rng.choice([parameter for parameter in numeric if parameter.name.endswith("_LR")])
        self.attainable = self._loss({parameter.name: parameter.value for parameter in PARAMETERS})

    def score(self, values: Values) -> float | None:
        """1 at the start and 0 at the optimum; None for a crash."""
        edge = max(self.cliff.position(self.bests[self.cliff]), self.cliff.position(self.cliff.value)) + 0.8
        return (
            None
            if self.cliff.position(values[self.cliff.name]) > edge
            else self._loss(values) / self.attainable
        )

    def _loss(self, values: Values) -> float:
        off = {
            parameter: parameter.position(values[parameter.name]) - parameter.position(self.bests[parameter])
            for parameter in PARAMETERS
        }
        total = 0.0
        for parameter, depth in self.depths.items():
            x = float(off[parameter] != 0) if parameter.options else off[parameter]
            x += 0.4 * off[self.partners[parameter]] if parameter in self.partners else 0
            total += depth * (math.hypot(1, x) - 1) * (1 + self.skews[parameter] * math.tanh(x))
        return total


def _drawn(parameter: Parameter, rng: random.Random, steps: float) -> Any:
    if parameter.options:
        return rng.choice(parameter.options)[0] if abs(steps) > 0.5 else parameter.value
    return parameter.at(parameter.position(parameter.value) + steps)


class InMemoryCampaign:
    """A campaign in memory, with just enough of a reader for the tuner."""

    def __init__(self, script: str, folder: Path) -> None:
        self.state, self.folder = State(), folder_for(folder, "benchmark")
        self.transcript = Transcript(folder / "transcript.jsonl")
        self._scripts: dict[str, str] = {}
        self.open(script, "baseline")

    def files(self, commit: str) -> Files:
        return {TEMPLATE_SCRIPT: self._scripts[commit]}

    @property
    def best_script(self) -> str:
        return self._scripts[self.state.experiments[self.state.best_id or 0].code.commit]

    def task(self, drafts: tuple[str, ...] = ()) -> Task:
        best = self.state.experiments[self.state.best_id or 0]
        transcript = self.transcript
        transcript.path.unlink(missing_ok=True)
        reader, cancel = cast(CampaignReader, self), threading.Event()
        return Task(
            reader,
            best.id,
            best.code.commit,
            {TEMPLATE_SCRIPT: self.best_script},
            self.folder.path,
            transcript,
            cancel,
            self.add,
            None,
            drafts,
        )

    def open(self, script: str, description: str) -> int:
        number, commit = len(self.state.experiments), hashlib.sha1(script.encode()).hexdigest()
        self._scripts[commit] = script
        code = Code(commit=commit, base=self.state.best_id, fingerprint=fingerprint(TEMPLATE_SCRIPT, script))
        self.add(e.Opened(number, "idea" if number else "baseline", "tuner", description, code))
        return number

    def run(self, number: int, result: Result, kind: RunKind = "full") -> None:
        run = len(self.state.experiments[number].runs) + 1
        self.add(
            e.RunStarted(number, kind, "verdict", run, None, 0, run=run), e.RunFinished(number, run, result)
        )

    def decide(self, number: int, status: Status) -> None:
        self.add(e.Decided(number, status, "judge", ""), *[e.Promoted(number)] * (status == "kept"))

    def add(self, *events: e.Event) -> None:
        fold(self.state, events)


def values_of(script: str) -> Values:
    return {name: constant.value for name, constant in read_constants(script).items()}


Proposer = Callable[[InMemoryCampaign, float | None], str]  # is told the last idea's score


def tuner(seed: int) -> Proposer:
    return lambda campaign, _: Tuner(Settings()).propose(campaign.task()).files[TEMPLATE_SCRIPT]


def _span(parameter: Parameter) -> tuple[float, float]:
    if parameter.options:
        return -0.49, len(parameter.options) - 0.51
    return parameter.position(parameter.moved(-4 if parameter.low > -math.inf else -2)), parameter.position(
        parameter.moved(4 if parameter.high < math.inf else 2)
    )


def random_search(seed: int) -> Proposer:
    """One to three constants of the best, anywhere in their ranges."""
    rng = random.Random(seed)

    def propose(campaign: InMemoryCampaign, _: float | None) -> str:
        picked = rng.sample(PARAMETERS, rng.randint(1, 3))
        return rewrite(
            campaign.best_script, {one.name: one.written(one.at(rng.uniform(*_span(one)))) for one in picked}
        )

    return propose


def plain_tpe(seed: int) -> Proposer:
    """Optuna's defaults over every constant at once, told the baseline."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({parameter.name: parameter.position(parameter.value) for parameter in PARAMETERS})

    def ask() -> str:
        trial = study.ask()
        return rewrite(
            SETTINGS,
            {one.name: one.written(one.at(trial.suggest_float(one.name, *_span(one)))) for one in PARAMETERS},
        )

    def propose(campaign: InMemoryCampaign, score: float | None) -> str:
        study.tell(len(study.get_trials(deepcopy=False)) - 1, 100.0 if score is None else score)
        return ask()

    ask()
    return propose


def play(
    proposer: Proposer, seed: int, ideas: int, campaign: InMemoryCampaign, *, trials: bool = False
) -> list[float]:
    """The true gain after each idea. With trials, an idea that looks clearly worse gets no full score."""
    surface, rng = Surface(seed), random.Random(-seed)
    for _ in range(2):
        campaign.run(0, Result(score=1 + rng.gauss(0, NOISE)))
    campaign.decide(0, "kept")
    score, truth, gains = campaign.state.experiments[0].score, 1.0, []
    for _ in range(ideas):
        script = proposer(campaign, score)
        number = campaign.open(script, describe(changed_constants(campaign.best_script, script)))
        true = surface.score(values_of(script))
        score = None if true is None else true + rng.gauss(0, NOISE)
        best = campaign.state.experiments[campaign.state.best_id or 0].score
        if true is None or score is None or best is None:
            campaign.run(number, Result(cause="divergence"))
            campaign.decide(number, "crashed")
        elif trials and true + rng.gauss(0, 2 * NOISE) > truth + NOISE:
            campaign.run(number, Result(score=score + 1), "trial")
            campaign.decide(number, "reverted")
        else:
            campaign.run(number, Result(score=score))
            campaign.decide(number, "kept" if score < best - NOISE / 2 else "reverted")
            truth = true if campaign.state.best_id == number else truth
        gains.append(1 - truth)
    return gains


def quality(folder: Path, seeds: range, ideas: int, trials: bool) -> None:
    marks = sorted({min(mark, ideas) for mark in (15, 50, ideas)})
    print(f"{'true gain after':16}", *(f"{mark:>8} ideas" for mark in marks))
    for maker in (tuner, random_search, plain_tpe):
        curves = [
            play(maker(seed), seed, ideas, InMemoryCampaign(SETTINGS, folder), trials=trials)
            for seed in seeds
        ]
        columns = [[curve[mark - 1] for curve in curves] for mark in marks]
        errors = [statistics.stdev(column) / math.sqrt(len(seeds)) for column in columns]
        cells = (
            f"{statistics.fmean(column):7.0%} ± {error:4.0%}"
            for column, error in zip(columns, errors, strict=True)
        )
        print(f"{maker.__name__.replace('_', ' '):16}", *cells, flush=True)


def cost(folder: Path, length: int) -> None:
    """Processor time on the whole trainer. The scripts are in memory, so one git read is left out."""
    seconds: list[float] = []
    early = random_search(0)

    def timed(campaign: InMemoryCampaign, score: float | None) -> str:
        if campaign.state.ideas < length - 20:
            return early(campaign, score)
        began, script = time.process_time(), tuner(0)(campaign, score)
        seconds.append(time.process_time() - began)
        return script

    play(timed, 0, length, InMemoryCampaign(TRAINER, folder))
    print(f"at {length:,} experiments: {statistics.median(seconds[1:]) * 1000:.0f} ms a proposal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nights", type=int, default=20)
    parser.add_argument("--ideas", type=int, default=100)
    parser.add_argument("--trials", action="store_true", help="give ideas that look worse no full score")
    parser.add_argument("--cost", action="store_true", help="time a proposal instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.cost:
            for length in (100, 2000):
                cost(Path(folder), length)
        else:  # the tuner's own constants were chosen on surfaces below 1,000
            quality(Path(folder), range(1000, 1000 + max(2, options.nights)), options.ideas, options.trials)


if __name__ == "__main__":
    main()
