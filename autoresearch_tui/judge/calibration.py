"""What the campaign has learnt about its trials: how far behind a winner can be, and which length pays."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median

from ..campaign.state import Experiment, Run, State
from .groups import RunGroups
from .noise import spread
from .runs import (
    RECENT_RUNS,
    TrialSpec,
    for_verdicts,
    full_budget,
    full_runs,
    paired,
    recent_experiments,
    result_of,
    score_of,
    trial_runs,
    undisturbed,
    usable,
)
from .speed import FASTER

# Of the budget; two are used, the second once the first has been for a while. On a CPU, twenty steps rank
# ideas about as well as forty. That is not known of a GPU, where the cost around a run is larger too.
LENGTHS = (1 / 4, 1 / 8)
CPU_LENGTHS = (1 / 16, 1 / 8, 1 / 4)
FEWEST_STEPS = 16
A_WHILE = 16

ERRORS = 0.6  # the margin, in usual errors of a trial's forecast
GUESS_WEIGHT = 3  # ideas with both runs that it takes to outweigh the first guess at that error
GUESS_SHARE = 0.2  # of the usual gap between two trials, since even without noise a trial is only a forecast
LEAD = 0.5  # in σ, the most that a paced trial must be ahead
WINNERS_TO_PASS = 0.95
HEADROOM = 0.25  # the next winner may be further behind than any so far

EXPECTED_PASSES = 0.35  # the share assumed at first, which weighs as much as EXPECTED_WEIGHT trials
EXPECTED_WEIGHT = 8
PAYS_BELOW = 0.95  # of a full run's time for each idea
LATELY = 40  # experiments; once its trials are older than this, a length that did not pay is tried again


@dataclass(frozen=True)
class TrialOutcome:
    idea: Experiment
    gain: float  # on the trial of the best that it started from
    seconds: float  # of its trials, a spoiled one's replacement included
    spoiled: bool  # then it says nothing, and the idea went on
    error: float | None  # of that gain as a forecast, where a full run followed


class Calibration:
    """Of the trials of one form."""

    def __init__(self, state: State, spec: TrialSpec, groups: RunGroups) -> None:
        self.state, self.spec, self.groups = state, spec, groups
        self._runs = {
            experiment.id: runs
            for experiment in recent_experiments(state)
            if (runs := trial_runs(experiment, spec))
        }

    def runs_of(self, experiment: Experiment) -> list[Run]:
        if experiment.id not in self._runs:
            self._runs[experiment.id] = trial_runs(experiment, self.spec)
        return self._runs[experiment.id]

    def trial_of(self, idea: Experiment) -> TrialOutcome | None:
        """None unless both it and its base have a score at this length, in one group of runs."""
        base, ours = self.state.base_of(idea), usable(self.runs_of(idea))
        if not base or not (theirs := self._met(self.runs_of(base), ours)):
            return None
        gain, error = self._gain(theirs, ours[0]), None
        full = undisturbed(full_runs(idea)) if idea.score is not None else []
        if their_full := self._met(for_verdicts(full_runs(base)), full):
            error = abs(self._gain(their_full, full[0]) - gain)
        seconds = sum(result_of(run).seconds for run in self.runs_of(idea))
        spoiled = not (undisturbed(ours) and undisturbed(self.runs_of(base))) or _held_back(ours[0], theirs)
        return TrialOutcome(idea, gain, seconds, spoiled, error)

    def _met(self, theirs: list[Run], ours: list[Run]) -> Run | None:
        """Their run with the seed of our first; the latest before it, if they have several."""
        if not ours or not (theirs := paired(usable(self.groups.like(ours[0], theirs)), ours[:1])):
            return None
        before = [run for run in theirs if run.started < ours[0].started]
        return before[-1] if before else theirs[0]

    def _gain(self, theirs: Run, ours: Run) -> float:
        return self.state.gain(score_of(theirs), score_of(ours))

    @cached_property
    def trials(self) -> list[TrialOutcome]:
        """Of decided ideas, oldest first."""
        tried = [self.state.experiments[number] for number in sorted(self._runs)]
        return [trial for idea in tried if idea.status != "pending" and (trial := self.trial_of(idea))]

    @cached_property
    def sigma(self) -> float | None:
        """Trials are noisier than full runs, so the full runs' noise is only a floor."""
        full = [
            full_runs(experiment) for experiment in recent_experiments(self.state) if len(experiment.runs) > 1
        ]
        found = (spread(series, self.groups).sigma for series in (self._runs.values(), full))
        return max((sigma for sigma in found if sigma is not None), default=None)

    @cached_property
    def margin(self) -> float:
        """How far behind a trial may be and still earn a full run; below zero where it must be ahead."""
        trials = [trial for trial in self.trials if not trial.spoiled]
        small = GUESS_SHARE * median([abs(trial.gain) for trial in trials] or [0.0])
        if self.spec.paced:  # it has no noise to allow for, and a very small lead could never be kept
            margin = -min(small, LEAD * (self.sigma or 0.0))
        else:
            errors = [trial.error for trial in trials if trial.error is not None]
            margin = ERRORS * median([max(self.sigma or 0.0, small)] * GUESS_WEIGHT + errors)
        behind = sorted(-trial.gain for trial in trials if trial.idea.evidence == "confirmed")
        if not behind:
            return margin
        furthest = behind[int(WINNERS_TO_PASS * len(behind))]
        return max(margin, furthest + HEADROOM * abs(furthest))

    def failed_since_audit(self) -> int:
        failed = 0
        for number in sorted(self._runs, reverse=True):
            idea = self.state.experiments[number]
            if any(run.purpose == "audit" for run in idea.runs[-RECENT_RUNS:]):
                break
            failed += idea.status == "reverted" and idea.score is None
        return failed

    def passing(self, expected: float) -> float:
        """The share of ideas that go on to a full run, leaning on what is expected while there are few."""
        passes = sum(trial.spoiled or trial.gain >= -self.margin for trial in self._lately)
        return (passes + expected * EXPECTED_WEIGHT) / (len(self._lately) + EXPECTED_WEIGHT)

    def cost(self, full: Run) -> float:
        """A trial's time, as a share of this full run's."""
        seconds = [trial.seconds for trial in self._lately] or [self._expected_seconds(full)]
        return fmean(seconds) / result_of(full).seconds

    @cached_property
    def _lately(self) -> list[TrialOutcome]:
        return [trial for trial in self.trials if trial.idea.id >= len(self.state.experiments) - LATELY]

    def _expected_seconds(self, full: Run) -> float:
        result = result_of(full)
        training = result.training_seconds or min(result.seconds, full.budget or result.seconds)
        return result.seconds - training * (1 - self.spec.budget / (full.budget or self.spec.budget))


def _held_back(ours: Run, theirs: Run) -> bool:
    """Whether a paced trial's steps turned out cheaper than theirs, or the clock cut it short."""
    if ours.pace is None:
        return False
    one, other = result_of(ours), result_of(theirs)
    faster = (one.pace or ours.pace) < FASTER * min(ours.pace, other.pace or ours.pace)
    return faster or (one.steps or 0) < (other.steps or 0) or (one.parameters or 0) < (other.parameters or 0)


def _cpu_lengths(full: Run) -> list[float]:
    steps = result_of(full).steps or 0
    return [share for share in CPU_LENGTHS if share * steps >= FEWEST_STEPS][:2] or [CPU_LENGTHS[-1]]


def cheapest_trial(state: State, idea: Experiment, base: Experiment, groups: RunGroups) -> TrialSpec | None:
    """The trial that makes an idea cheapest; None where full runs alone are about as quick."""
    timed = [run for run in usable(full_runs(base)) if result_of(run).seconds > 0]
    if not timed or not (budget := full_budget(state)):
        return None
    full = min(timed, key=lambda run: result_of(run).seconds)  # the first may have waited for a compiler
    costs, tried, passing = {}, 0, EXPECTED_PASSES
    here = state.conditions
    on_cpu = here and here.device_kind == "cpu" and not here.self_reported
    paced = bool(
        on_cpu and result_of(full).pace and idea.code.structure_hash == base.code.structure_hash != ""
    )
    for rank, share in enumerate(_cpu_lengths(full) if on_cpu else LENGTHS):
        calibration = Calibration(state, TrialSpec(share * budget, paced), groups)
        tried += len(calibration.trials)
        if tried >= rank * A_WHILE:
            passing = calibration.passing(passing)  # an untried length is expected to cut as many as the last
            costs[calibration.spec] = calibration.cost(full) + passing
    spec = min(costs, key=costs.__getitem__)
    return spec if costs[spec] < PAYS_BELOW else None
