"""What a change of constants is likely to gain: a Bayesian model with one smooth curve a parameter, added up.

It learns from each experiment's gain over its own base, so what it knows carries over when the best moves.
Gains are counted in units of this campaign's typical effect.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, median

import numpy as np
from numpy.typing import NDArray

from .history import Move, Observation
from .parameter import Parameter

Vector = NDArray[np.float64]

# The prior spread of a curve's slope, curvature and two sinusoids, for a parameter of importance one.
_SPREAD = (0.9, 0.2, 0.25, 0.25, 0.12, 0.12)
_CURVATURE = -0.45  # someone chose the first value, so a step away from it loses on average
_MISFIT = 0.15  # the share of an effect that no such curve explains
_DRIFT = 0.02  # the share of its prior variance that a parameter regains when the best moves
_LARGEST_EFFECT = 8.0  # a larger loss teaches no more than this one
_NORMAL = NormalDist()


class Surrogate:
    def __init__(
        self, parameters: Sequence[Parameter], observations: Sequence[Observation], sigma: float | None
    ) -> None:
        self.unit = _typical_effect(observations, sigma)
        self.noise = max(0.05, 1.3 * sigma / self.unit) if sigma is not None else 0.3
        self._origins = {move.parameter: move.before for one in reversed(observations) for move in one.moves}
        self._sizes = self._effect_sizes(parameters, observations)
        self._columns: dict[Parameter, range] = {}
        means: list[float] = []
        spreads: list[float] = []
        for parameter in parameters:
            mean, spread = self._prior(parameter)
            self._columns[parameter] = range(len(means), len(means) + len(mean))
            means += mean
            spreads += spread
        self._mean: Vector = np.array(means)
        self._prior_variance: Vector = np.square(spreads)
        self._covariance: Vector = np.diag(self._prior_variance)
        for observation in observations:
            self._learn(observation)

    def gain(self, moves: Iterable[Move]) -> tuple[float, float]:
        """The expected gain and its standard deviation."""
        columns, change = self._change(moves)
        variance = float(change @ self._covariance[columns][:, columns] @ change)
        return float(self._mean[columns] @ change), math.sqrt(max(variance, 1e-12))

    def probability_of_gain(self, moves: Iterable[Move]) -> float:
        mean, spread = self.gain(moves)
        return _cdf(mean / spread)

    def expected_improvement(self, moves: Iterable[Move]) -> float:
        """The expected improvement, counting only as much of the uncertainty as one noisy run can remove."""
        mean, spread = self.gain(moves)
        spread *= spread / math.hypot(spread, self.noise)
        z = mean / spread
        return max(0.0, mean * _cdf(z) + spread * _NORMAL.pdf(z))

    def observed_gain(self, observation: Observation) -> float:
        """The gain that a finished experiment stands for, whether or not it has a full score."""
        if observation.outcome == "scored":
            return max(observation.gain / self.unit, -_LARGEST_EFFECT)
        size = max(self._sizes[move.parameter] for move in observation.moves)
        return (
            -3 * size
            if observation.outcome == "crashed"
            else min(self.gain(observation.moves)[0], -0.3 * size)
        )

    def _effect_sizes(
        self, parameters: Sequence[Parameter], observations: Sequence[Observation]
    ) -> dict[Parameter, float]:
        """Parameters differ a hundredfold in effect, so each one's own results outweigh its name."""
        squares = {parameter: [parameter.importance**2] for parameter in parameters}
        for observation in observations:
            if observation.outcome == "scored":
                share = min(abs(observation.gain) / self.unit / _length(observation), _LARGEST_EFFECT)
                for move in observation.moves:
                    if len(observation.moves) == 1 or share < move.parameter.importance:
                        squares[move.parameter].append(share**2)
        return {parameter: math.sqrt(sum(found) / len(found)) for parameter, found in squares.items()}

    def _prior(self, parameter: Parameter) -> tuple[list[float], list[float]]:
        size = self._sizes[parameter]
        if parameter.scale == "choice":
            origin = self._origins.get(parameter, parameter.value)
            means = [0.0 if option == origin else _CURVATURE * size for option, _ in parameter.options]
            return means, [0.65 * size] * len(means)
        means = [parameter.prior_slope * size, _CURVATURE * size, 0, 0, 0, 0]
        return means, [spread * size for spread in _SPREAD]

    def _features(self, parameter: Parameter, value: object) -> list[float]:
        position = parameter.position(value)
        if parameter.scale == "choice":
            return [float(index == position) for index in range(len(parameter.options))]
        x = position - parameter.position(self._origins.get(parameter, parameter.value))
        return [x, x * x, math.sin(x), math.cos(x), math.sin(2.2 * x), math.cos(2.2 * x)]

    def _change(self, moves: Iterable[Move]) -> tuple[list[int], Vector]:
        columns: list[int] = []
        change: list[float] = []
        for parameter, before, after in moves:
            columns += self._columns[parameter]
            old, new = self._features(parameter, before), self._features(parameter, after)
            change += [now - was for was, now in zip(old, new, strict=True)]
        return columns, np.array(change)

    def _learn(self, observation: Observation) -> None:
        """One Kalman step. It uses no large matrix product, whose threads would take cores from a run."""
        if observation.outcome == "unknown":
            return
        columns, change = self._change(observation.moves)
        pull = np.einsum("i,ij->j", change, self._covariance[columns])
        expected, variance = float(self._mean[columns] @ change), float(pull[columns] @ change)
        shift, shrink = self._update_weights(observation, expected, variance)
        self._mean += shift * pull
        self._covariance -= np.multiply.outer(shrink * pull, pull)
        if observation.experiment.promoted:
            self._covariance[np.diag_indices_from(self._covariance)] += _DRIFT * self._prior_variance

    def _update_weights(
        self, observation: Observation, expected: float, variance: float
    ) -> tuple[float, float]:
        """How far an outcome moves the estimate, and how much variance it removes."""
        variance += self.noise**2
        if observation.outcome == "in flight":
            return 0.0, 1 / variance
        if observation.outcome == "failed its trial":  # it says that the idea loses, but not by how much
            variance += self.noise**2
            z = max((-self.noise - expected) / math.sqrt(variance), -20.0)
            hazard = _NORMAL.pdf(z) / _cdf(z)
            return -hazard / math.sqrt(variance), hazard * (z + hazard) / variance
        observed_gain = self.observed_gain(observation)
        variance += (observed_gain * (_MISFIT if observation.outcome == "scored" else 0.6)) ** 2
        return (observed_gain - expected) / variance, 1 / variance


def _cdf(z: float) -> float:
    return 0.5 * math.erfc(-z / math.sqrt(2))  # NormalDist's own rounds to zero in the tail


def _length(observation: Observation) -> float:
    """How far an experiment moved, in steps."""
    return max(0.3, math.hypot(*(1 if move.parameter.options else move.steps for move in observation.moves)))


def _typical_effect(observations: Sequence[Observation], sigma: float | None) -> float:
    effects = [
        abs(observation.gain)
        / _length(observation)
        / max(move.parameter.importance for move in observation.moves)
        for observation in observations
        if observation.outcome == "scored" and observation.gain
    ]
    return max(1.3 * median(effects) if effects else 0.0, 2 * (sigma or 0.0)) or 1.0
