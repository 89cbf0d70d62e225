"""What to do next with a pending experiment: measure something, or decide."""

from ..campaign.state import Experiment, Run, State
from ..campaign.values import Evidence, RunKind, RunSpec, Verdict
from ..text import better_or_worse, figure
from .groups import RunGroups
from .noise import noise, since_drift
from .runs import (
    TRIES,
    finished,
    for_verdicts,
    full_run,
    full_runs,
    may_repeat,
    mean,
    paired,
    result_of,
    undisturbed,
    usable,
)
from .speed import SpeedCorrection
from .trials import trial_decision

# In units of σ. Stricter rules lose more than they save, as benchmarks/judge_simulation.py shows.
MARGIN = 0.75  # what a keep must gain
CLEAR = 1.5  # a gain between the two is a close call, and is run again
FREE = 0.5  # what a shorter script may seem to cost

SHORTER_BY_SHARE = 0.01
SHORTER_BY_TOKENS = 8
SIMPLER_IN_A_ROW = 16  # past this many, a shorter script may cost nothing at all


def judge(state: State, experiment: Experiment) -> RunSpec | Verdict:
    """For a pending experiment with no run in flight. Ask again after each run, until a Verdict.

    The run may be another experiment's, such as the best's.
    """
    runs = finished(experiment)
    if runs and (trouble := _trouble(experiment, runs)):
        return trouble
    base = state.base_of(experiment) if experiment.kind == "idea" else None
    scored = usable(for_verdicts(full_runs(experiment)))
    if not scored:
        screened = trial_decision(state, experiment, base) if base else None
        return screened or full_run(state, experiment, "verdict")
    if base is None:
        return Verdict("kept", "the score to beat", None if undisturbed(scored) else "noisy")
    return _Comparison(state, experiment, base, scored).outcome()


def _trouble(experiment: Experiment, runs: list[Run]) -> RunSpec | Verdict | None:
    """A spoiled run is replaced once, even if it crashed: a full GPU is not the idea's fault."""
    last, result = runs[-1], result_of(runs[-1])
    alike = [run for run in runs if run.budget == last.budget]
    if result.spoiled and sum(bool(result_of(run).spoiled) for run in alike) < TRIES:
        kind: RunKind = "trial" if last.kind == "trial" else "rerun"
        return RunSpec(experiment.id, kind, last.purpose, last.seed, last.budget, pace=last.pace)
    if result.score is None:
        return Verdict("crashed", ": ".join(filter(None, (result.cause or "no score", result.detail))))
    return None


class _Comparison:
    """An idea's full runs against those of the best that it started from, in one group of runs."""

    def __init__(self, state: State, idea: Experiment, base: Experiment, scored: list[Run]) -> None:
        self.state, self.idea, self.base = state, idea, base
        self.groups = RunGroups(state)
        self.noise = noise(state, self.groups)
        self.from_speed = 0.0  # the part of the gain that was taken off as the machine's speed
        self.latest = scored[-1]
        self.ours = self.groups.like(self.latest, scored)
        self.theirs = self._standing(base)

    def outcome(self) -> RunSpec | Verdict:
        if not undisturbed(self.theirs) and (repeat := self._repeat_base()):
            return repeat
        self.theirs = paired(self.theirs or self._comparable(self.base), self.ours)
        if not self.theirs:
            return Verdict("reverted", f"#{self.base.id} gave no score on this device to compare it with")
        gain = self.state.gain(mean(self.theirs), mean(self.ours))
        if gain <= 0 and not self._shorter():
            return self._reverted(gain)
        if self.noise.sigma is None and not self._noisy() and (repeat := self._repeat_base()):
            return repeat
        correction, sides = (
            SpeedCorrection(self.state, self.groups),
            (self.idea, self.ours, self.base, self.theirs),
        )
        self.from_speed = round(correction.between(*sides), 9) if gain > 0 else 0.0
        sigma = self.noise.sigma or 0.0
        return self._weigh(
            gain - self.from_speed, correction.left(sigma) if correction.same_work(*sides) else sigma
        )

    def _weigh(self, gain: float, sigma: float) -> RunSpec | Verdict:
        if gain > self.noise.half_width(len(self.ours), len(self.theirs)):
            return self._kept(gain, "confirmed")
        simpler = self._shorter() and not self._noisy() and self._costs_nothing(gain, sigma)
        if sigma and (simpler or MARGIN * sigma < gain < CLEAR * sigma) and self._may_rerun():
            return full_run(self.state, self.idea, "verdict", self.groups.worker_for(self.latest))
        if gain > MARGIN * sigma:
            return self._kept(gain, "within noise")
        if simpler:
            saved = self.base.code.size - self.idea.code.size
            reason = f"{saved} tokens shorter than #{self.base.id}, at no measurable cost"
            return Verdict("kept", reason, "simpler")
        return self._reverted(gain)

    def _comparable(self, other: Experiment) -> list[Run]:
        return usable(self.groups.like(self.latest, for_verdicts(full_runs(other))))

    def _standing(self, other: Experiment) -> list[Run]:
        """The runs to compare with. A fresh run is never among them, but can show that they are stale."""
        runs = self.groups.like(self.latest, full_runs(other))
        if undisturbed(for_verdicts(runs)):
            return for_verdicts(since_drift(undisturbed(runs), self.noise))
        return usable(for_verdicts(runs))

    def _repeat_base(self) -> RunSpec | None:
        runs = for_verdicts(full_runs(self.base))
        if not may_repeat(self.state, runs, self.groups.like(self.latest, runs), self.latest):
            return None
        return full_run(self.state, self.base, "noise", self.groups.worker_for(self.latest))

    def _may_rerun(self) -> bool:
        runs = for_verdicts(full_runs(self.idea))
        return len(self.ours) == 1 and len(undisturbed(runs)) == 1 and len(runs) <= TRIES

    def _noisy(self) -> bool:
        return not (undisturbed(self.ours) and undisturbed(self.theirs))

    def _shorter(self) -> bool:
        before, after = self.base.code.size, self.idea.code.size
        return after > 0 and before - after >= max(SHORTER_BY_TOKENS, SHORTER_BY_SHARE * before)

    def _costs_nothing(self, gain: float, sigma: float) -> bool:
        """Against every best back to the last that won on its score, so that small losses cannot add up."""
        earlier = self.base
        for _ in range(SIMPLER_IN_A_ROW):
            if earlier.evidence != "simpler" or not (before := self.state.base_of(earlier)):
                return gain >= -FREE * sigma
            earlier = before
            if runs := paired(self._comparable(earlier), self.ours):
                gain = min(gain, self.state.gain(mean(runs), mean(self.ours)))
        return gain >= 0

    def _kept(self, gain: float, evidence: Evidence) -> Verdict:
        return Verdict("kept", self._words(gain), "noisy" if self._noisy() else evidence)

    def _reverted(self, gain: float) -> Verdict:
        reason = self._words(gain) + (", too little to tell from noise" if gain > 0 else "")
        return Verdict("reverted", reason, "noisy" if self._noisy() else None)

    def _words(self, gain: float) -> str:
        if gain == 0:
            return f"the same score as #{self.base.id}"
        words = f"{better_or_worse(gain)} than #{self.base.id}"
        if self.from_speed:
            words += " at equal speed"
        if len(self.ours) > 1:
            words += f" over {len(self.ours)} runs"
        return words + (f" (σ {figure(self.noise.sigma)})" if self.noise.sigma else "")
