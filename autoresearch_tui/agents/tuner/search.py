"""What to try next. The surrogate picks up to three parameters, and Optuna's TPE samples their values."""

import random
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from ...judge.noise import noise
from ...script.constants import rewrite, with_items
from ...script.edits import Files
from ..base import Task
from .constraints import Constraints
from .history import WINDOW, History, Move, Observation
from .parameter import Parameter
from .space import space_for
from .surrogate import Surrogate

MAX_MOVES = 3  # in one candidate
SINGLE_MOVES_FIRST = 6  # experiments of one move each, which show how large effects are here
COMBINE_FACTOR = 1.15  # another move blurs the result, so it must multiply the expected improvement by this
_FIRST_STEP = (1.0,)  # a parameter's first move, since a smaller one would be lost in the noise
_RANDOM_CANDIDATES = 400

TPE_MIN_RESULTS = 2  # on the chosen parameters; with fewer it would only guess
TPE_MAX_RESULTS = 24
TPE_RANGE = 2.0  # steps either side of the present value
TPE_SAMPLES = 3
TPE_MIN_SHARE = 0.6  # of the fixed steps' expected improvement, which its sample must reach


@dataclass(frozen=True)
class Candidate:
    """Moves that the tuner may propose together."""

    moves: tuple[Move, ...]
    tpe_results: int = 0  # how many results TPE sampled it from; 0 for fixed steps

    def applied(self, files: Files) -> Files:
        for parameter, _, after in self.moves:
            path, name = parameter.constant.path, parameter.constant.name
            files = files | {path: rewrite(files[path], {name: self._source(parameter, after)}, path)}
        return files

    def _source(self, parameter: Parameter, after: object) -> str:
        if parameter.item is None:
            return parameter.written(after)
        moves = (move for move in self.moves if move.parameter.constant is parameter.constant)
        return with_items(parameter.constant, {one.item or 0: one.written(to) for one, _, to in moves})


class Search:
    def __init__(self, task: Task) -> None:
        state = task.campaign.state
        self.space = space_for(task)
        self.parameters = self.space.parameters
        self.history = History(task, self.parameters)
        self.surrogate = Surrogate(self.parameters, self.history.observations, noise(state).sigma)
        self.constraints = Constraints(self.history)
        self.seed = zlib.crc32(repr((state.tag, len(state.experiments), task.drafts)).encode())

    def candidates(self) -> Iterator[Candidate]:
        """Best first, until the parameters are exhausted. The caller skips exact repeats."""
        singles = self.single_moves()
        for first in singles:
            moves = self._combined(first, singles)
            if sampled := self._tpe_candidate(moves):
                yield sampled
            yield Candidate(moves)
        yield from map(Candidate, self._random_candidates())

    def single_moves(self) -> list[Move]:
        """For each parameter, the fixed step with the highest expected improvement. The best come first."""
        tried = {move.parameter for observation in self.history.observations for move in observation.moves}
        past_window = len(self.history.state.experiments) > WINDOW  # so `tried` may be incomplete
        sizes = (1, 0.5, 0.25, random.Random(self.seed).uniform(0.6, 1.8))
        best: list[tuple[float, Move]] = []
        for parameter in self.parameters:
            moves = _neighbours(parameter, sizes if parameter in tried or past_window else _FIRST_STEP)
            rated = [(self.surrogate.expected_improvement([move]), move) for move in moves]
            rated.sort(key=lambda pair: -pair[0])
            if preferred := next((pair for pair in rated if self.constraints.prefers([pair[1]])), None):
                best.append(preferred)
        return [move for _, move in sorted(best, key=lambda pair: -pair[0])]

    def _combined(self, first: Move, others: Sequence[Move]) -> tuple[Move, ...]:
        improvement = self.surrogate.expected_improvement
        moves: tuple[Move, ...] = (first,)
        while len(moves) < MAX_MOVES and len(self.history.observations) >= SINGLE_MOVES_FIRST:
            longer = [(*moves, other) for other in others[:10] if other not in moves]
            best = max(filter(self.constraints.prefers, longer), key=improvement, default=moves)
            if improvement(best) <= COMBINE_FACTOR * improvement(moves):
                break
            moves = best
        return moves

    def _tpe_candidate(self, fixed: Sequence[Move]) -> Candidate | None:
        """TPE's values for the parameters of these fixed steps, if they look nearly as good."""
        parameters = [move.parameter for move in fixed]
        results = [
            observation
            for observation in self.history.observations
            if observation.finished and any(move.parameter in parameters for move in observation.moves)
        ][-TPE_MAX_RESULTS:]
        if len(results) < TPE_MIN_RESULTS:
            return None
        improvement = self.surrogate.expected_improvement
        samples = map(_effective, _tpe_samples(parameters, results, self.surrogate, self.seed))
        best = max(filter(self.constraints.prefers, samples), key=improvement, default=None)
        if best and improvement(best) >= TPE_MIN_SHARE * improvement(fixed):
            return Candidate(best, len(results))
        return None

    def _random_candidates(self) -> Iterator[tuple[Move, ...]]:
        """For when every fixed step is tried or barred: random values, then pairs that move together."""
        rng = random.Random(self.seed)
        counts = range(1, min(MAX_MOVES, len(self.parameters)) + 1)
        pool = []
        for _ in range(_RANDOM_CANDIDATES if self.parameters else 0):
            chosen = rng.sample(self.parameters, rng.choice(counts))
            pool.append(_effective([_random_move(parameter, rng) for parameter in chosen]))
        pairs = combinations([_neighbours(parameter, _FIRST_STEP) for parameter in self.parameters[:8]], 2)
        pool += (moves for pair in pairs for moves in product(*pair))
        permitted = filter(self.constraints.permits, dict.fromkeys(pool))
        ranked = sorted(permitted, key=self.surrogate.expected_improvement, reverse=True)
        yield from filter(self.constraints.prefers, ranked)
        yield from ranked


def _neighbours(parameter: Parameter, sizes: Sequence[float]) -> list[Move]:
    values = [value for value, _ in parameter.options] or [
        parameter.moved(way * size) for size in sizes for way in (1, -1)
    ]
    return [*_effective([Move(parameter, parameter.value, value) for value in dict.fromkeys(values)])]


def _random_move(parameter: Parameter, rng: random.Random) -> Move:
    after = rng.choice(parameter.options)[0] if parameter.options else parameter.moved(rng.gauss(0, 2))
    return Move(parameter, parameter.value, after)


def _effective(moves: Sequence[Move]) -> tuple[Move, ...]:
    """Without the moves that change nothing, or that leave their parameter's scale."""
    return tuple(
        move for move in moves if move.after != move.before and move.parameter.has_position(move.after)
    )


def _tpe_samples(
    parameters: Sequence[Parameter], observations: Sequence[Observation], surrogate: Surrogate, seed: int
) -> list[list[Move]]:
    """A few settings of these parameters, from a study that is rebuilt from the observations about them."""
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space: dict[str, BaseDistribution] = {
        parameter.name: CategoricalDistribution(range(len(parameter.options)))
        if parameter.options
        else FloatDistribution(*_tpe_range(parameter))
        for parameter in parameters
    }
    sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for point, gain in _tpe_trials(parameters, observations, surrogate):
        study.add_trial(optuna.trial.create_trial(params=point, distributions=space, value=gain))
    samples = [study.ask(space).params for _ in range(TPE_SAMPLES)]
    return [
        [Move(parameter, parameter.value, parameter.at(point[parameter.name])) for parameter in parameters]
        for point in samples
    ]


def _tpe_range(parameter: Parameter) -> tuple[float, float]:
    here = parameter.position(parameter.value)
    low, high = sorted(parameter.position(parameter.moved(steps)) for steps in (-TPE_RANGE, TPE_RANGE))
    return min(low, here), max(high, here)


def _tpe_trials(
    parameters: Sequence[Parameter], observations: Sequence[Observation], surrogate: Surrogate
) -> list[tuple[dict[str, float], float]]:
    """Each earlier setting, with what it would score on today's best.

    Raw scores would not do: they mostly say how early in the night an experiment ran.
    """
    here = {parameter.name: parameter.position(parameter.value) for parameter in parameters}
    intervals = {
        parameter: (0, len(parameter.options)) if parameter.options else _tpe_range(parameter)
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
            gain = (
                surrogate.gain(moves)[0]
                + surrogate.observed_gain(observation)
                - surrogate.gain(observation.moves)[0]
            )
            points.append((here | {parameter.name: at for parameter, at in positions.items()}, gain))
    return points
