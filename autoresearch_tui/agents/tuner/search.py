"""What to try next. The surrogate picks up to three parameters, and Optuna's TPE draws their values."""

import random
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from ...judge.noise import noise
from ...script.constants import rewrite
from ..base import Task
from .constraints import Constraints
from .history import WINDOW, Move, Observation, Observations
from .parameter import Parameter
from .space import space_for
from .surrogate import Surrogate

MOST_CHANGES = 3
ALONE_AT_FIRST = 6  # ideas of one change each, which show how large effects are here
WORTH_JOINING = 1.15  # times the promise; a second change blurs what the first one teaches
TPE_SHARE = 0.6  # of a plain step's promise, which TPE's draw must reach
_LAST_RESORTS = 400
_BOLD = (1.0,)  # a parameter's first change, since a timid one would be lost in the noise
ENOUGH = 2  # earlier results on these parameters, below which TPE would only guess
REACH = 2.0  # steps either side of the present value
_REMEMBERED = 24
_DRAWS = 3


@dataclass(frozen=True)
class Candidate:
    moves: tuple[Move, ...]
    drawn_from: int = 0  # how many results TPE drew it from; 0 for a plain step

    def applied(self, script: str) -> str:
        for parameter, _, after in self.moves:
            script = rewrite(script, {parameter.constant.name: self._source(parameter, after)})
        return script

    def _source(self, parameter: Parameter, after: object) -> str:
        if parameter.item is None:
            return parameter.written(after)
        changed = {
            one.item: one.written(to) for one, _, to in self.moves if one.constant is parameter.constant
        }
        source, written = parameter.constant.source, ""
        for index, item in enumerate(parameter.constant.items):
            before, _, source = source.partition(item)
            written += before + changed.get(index, item)
        return written + source


class Search:
    def __init__(self, task: Task) -> None:
        state = task.campaign.state
        self.parameters, self.problems = space_for(task)
        self.history = Observations(task, self.parameters)
        self.surrogate = Surrogate(self.parameters, self.history.observations, noise(state).sigma)
        self.constraints = Constraints(self.history)
        self.seed = zlib.crc32(repr((state.tag, len(state.experiments), task.drafts)).encode())

    def ideas(self) -> Iterator[Candidate]:
        """Best first, without end until the parameters are exhausted. The caller weeds out exact repeats."""
        steps = self.steps()
        for first in steps:
            moves = self._joined(first, steps)
            yield from self._drawn(moves)
            yield Candidate(moves)
        yield from map(Candidate, self._last_resorts())

    def steps(self) -> list[Move]:
        """Each parameter's most promising plain step, the best first."""
        tried = {move.parameter for observation in self.history.observations for move in observation.moves}
        forgetful = len(self.history.state.experiments) > WINDOW
        sizes = (1, 0.5, 0.25, random.Random(self.seed).uniform(0.6, 1.8))
        best: list[tuple[float, Move]] = []
        for parameter in self.parameters:
            moves = _neighbours(parameter, sizes if parameter in tried or forgetful else _BOLD)
            rated = [(self.surrogate.expected_improvement([move]), move) for move in moves]
            rated.sort(key=lambda pair: -pair[0])
            best += next(([pair] for pair in rated if self.constraints.favour([pair[1]])), [])
        return [move for _, move in sorted(best, key=lambda pair: -pair[0])]

    def _joined(self, first: Move, others: Sequence[Move]) -> tuple[Move, ...]:
        moves: tuple[Move, ...] = (first,)
        while len(moves) < MOST_CHANGES and len(self.history.observations) >= ALONE_AT_FIRST:
            more = [(*moves, other) for other in others[:10] if other not in moves]
            best = max(
                filter(self.constraints.favour, more), key=self.surrogate.expected_improvement, default=moves
            )
            if self.surrogate.expected_improvement(
                best
            ) <= WORTH_JOINING * self.surrogate.expected_improvement(moves):
                break
            moves = best
        return moves

    def _drawn(self, step: Sequence[Move]) -> Iterator[Candidate]:
        picked = [move.parameter for move in step]
        observations = relevant(picked, self.history.observations)
        if len(observations) >= ENOUGH:
            draws = [_real(moves) for moves in draw(picked, observations, self.surrogate, self.seed)]
            best = max(
                filter(self.constraints.favour, draws), key=self.surrogate.expected_improvement, default=None
            )
            if best and self.surrogate.expected_improvement(
                best
            ) >= TPE_SHARE * self.surrogate.expected_improvement(step):
                yield Candidate(best, len(observations))

    def _last_resorts(self) -> Iterator[tuple[Move, ...]]:
        """For when every plain step is tried or barred: random values, then pairs that move together."""
        rng = random.Random(self.seed)
        counts = range(1, min(MOST_CHANGES, len(self.parameters)) + 1)
        drawn = [
            _real(
                [
                    _random_move(parameter, rng)
                    for parameter in rng.sample(self.parameters, rng.choice(counts))
                ]
            )
            for _ in range(_LAST_RESORTS if self.parameters else 0)
        ]
        pairs = combinations([_neighbours(parameter, _BOLD) for parameter in self.parameters[:8]], 2)
        drawn += (moves for pair in pairs for moves in product(*pair))
        ranked = sorted(
            filter(self.constraints.permit, dict.fromkeys(drawn)),
            key=self.surrogate.expected_improvement,
            reverse=True,
        )
        yield from filter(self.constraints.favour, ranked)
        yield from ranked


def _neighbours(parameter: Parameter, sizes: Sequence[float]) -> list[Move]:
    values = [value for value, _ in parameter.options] or [
        parameter.moved(way * size) for size in sizes for way in (1, -1)
    ]
    return [*_real([Move(parameter, parameter.value, value) for value in dict.fromkeys(values)])]


def _random_move(parameter: Parameter, rng: random.Random) -> Move:
    return Move(
        parameter,
        parameter.value,
        rng.choice(parameter.options)[0] if parameter.options else parameter.moved(rng.gauss(0, 2)),
    )


def _real(moves: Sequence[Move]) -> tuple[Move, ...]:
    return tuple(move for move in moves if move.after != move.before and move.parameter.knows(move.after))


def relevant(parameters: Sequence[Parameter], observations: Sequence[Observation]) -> list[Observation]:
    finished = (
        observation for observation in observations if observation.outcome not in ("in flight", "unknown")
    )
    return [
        observation
        for observation in finished
        if any(move.parameter in parameters for move in observation.moves)
    ][-_REMEMBERED:]


def draw(
    parameters: Sequence[Parameter], observations: Sequence[Observation], surrogate: Surrogate, seed: int
) -> list[list[Move]]:
    """A few settings of these parameters, from a study that is rebuilt from the observations about them."""
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space: dict[str, BaseDistribution] = {
        parameter.name: CategoricalDistribution(range(len(parameter.options)))
        if parameter.options
        else FloatDistribution(*_interval(parameter))
        for parameter in parameters
    }
    sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for point, worth in _points(parameters, observations, surrogate):
        study.add_trial(optuna.trial.create_trial(params=point, distributions=space, value=worth))
    drawn = [study.ask(space).params for _ in range(_DRAWS)]
    return [
        [Move(parameter, parameter.value, parameter.at(point[parameter.name])) for parameter in parameters]
        for point in drawn
    ]


def _interval(parameter: Parameter) -> tuple[float, float]:
    here = parameter.position(parameter.value)
    low, high = sorted(parameter.position(parameter.moved(steps)) for steps in (-REACH, REACH))
    return min(low, here), max(high, here)


def _points(
    parameters: Sequence[Parameter], observations: Sequence[Observation], surrogate: Surrogate
) -> list[tuple[dict[str, float], float]]:
    """Each earlier setting, with what it would score on today's best.

    Raw scores would not do: they mostly say how early in the night an experiment ran.
    """
    here = {parameter.name: parameter.position(parameter.value) for parameter in parameters}
    intervals = {
        parameter: (0, len(parameter.options)) if parameter.options else _interval(parameter)
        for parameter in parameters
    }
    points = [(here, 0.0)]
    for observation in observations:
        moves = [
            Move(parameter, parameter.value, after)
            for parameter, _, after in observation.moves
            if parameter in parameters
        ]
        positions = {move.parameter: move.parameter.position(move.after) for move in moves}
        if all(
            intervals[parameter][0] <= at <= intervals[parameter][1] for parameter, at in positions.items()
        ):
            worth = (
                surrogate.gain(moves)[0] + surrogate.seen(observation) - surrogate.gain(observation.moves)[0]
            )
            points.append((here | {parameter.name: at for parameter, at in positions.items()}, worth))
    return points
