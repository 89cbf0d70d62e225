"""Which runs may be compared: those under one load and software, on one kind of device or one slow worker."""

from collections import defaultdict
from functools import cached_property

from ..campaign.state import Run, State
from .runs import finished, recent_experiments, result_of, undisturbed

SLOW = 0.97  # of the usual speed; 3% of throughput is worth about two changes of seed on an H100
LEAST_RUNS = 3
CONSISTENTLY = 0.75
SAME_LOAD = 0.12

RunGroup = tuple[str, int | None, int]  # the kind of device, the worker if it is slow, and the software


class RunGroups:
    def __init__(self, state: State) -> None:
        self._state = state

    def of(self, run: Run) -> RunGroup:
        return result_of(run).device, run.worker if run.worker in self.slow_workers else None, run.software

    def are_alike(self, one: Run, other: Run) -> bool:
        first, second = result_of(one), result_of(other)
        same_load = first.load is None or second.load is None or abs(first.load - second.load) <= SAME_LOAD
        return same_load and bool(first.spoiled) == bool(second.spoiled) and self.of(one) == self.of(other)

    def worker_for(self, model: Run) -> int | None:
        """Where to make a run that is to be compared with this one; None where any worker will do."""
        seen = {self.of(run)[:2] for runs in self._batches for run in runs}
        return model.worker if seen - {self.of(model)[:2]} else None

    @cached_property
    def slow_workers(self) -> frozenset[int]:
        lagged: dict[int, list[bool]] = defaultdict(list)
        for runs in self._batches:
            speeds = sorted((speed, run.worker) for run in runs if (speed := _speed(run)))
            if len({worker for _, worker in speeds}) > 1:
                usual = speeds[len(speeds) * 2 // 3][0]  # above the middle, which may be a slow worker's
                for speed, worker in speeds:
                    lagged[worker].append(speed < SLOW * usual)
        return frozenset(
            worker
            for worker, lags in lagged.items()
            if sum(lags) >= max(LEAST_RUNS, CONSISTENTLY * len(lags))
        )

    @cached_property
    def _batches(self) -> list[list[Run]]:
        """Runs that should be equally fast, since most edits of one best leave its speed alone."""
        if self._state.settings.workers == 1 and not self._state.settings.ray:
            return []
        batches: dict[object, list[Run]] = defaultdict(list)
        for experiment in recent_experiments(self._state):
            family = experiment.id if experiment.promoted else experiment.code.base
            for run in undisturbed(finished(experiment)):
                batches[family, run.budget, result_of(run).device, run.software].append(run)
        return list(batches.values())


def _speed(run: Run) -> float | None:
    result = result_of(run)
    work = result.tokens or result.steps
    return work / result.training_seconds if work and result.training_seconds else None
