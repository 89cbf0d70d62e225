"""The budget's clock, and the rules that keep work from escaping it."""

import math
from dataclasses import dataclass
from time import perf_counter

from harness.channel import Cheat, HarnessError, send
from harness.conditions import FREE_STEPS, conditions
from harness.guard import Sealed
from harness.model import synchronize
from harness.passes import PASSES, SPARE_PASSES
from harness.protocol import MOST_SLOWDOWN, PhaseRecord
from harness.speed import TRAINING_PER_REFERENCE, Reference, Stopwatch, capped_mean

LEAST_FREE_STEPS = 2  # the first are slow even uncompiled


@dataclass(frozen=True)
class Work:
    """What a step did. Unlike its duration, this does not depend on the machine's load."""

    tokens: int
    passes: int  # backward passes


@dataclass(frozen=True)
class Budget:
    seconds: float
    share: float = 1.0  # of a full run's; less for a trial
    usual: float | None = None  # the seconds of a reference step at usual speed; None for the wall clock


class Clock(Sealed):
    """Starts once, after the free steps or when their tokens run out, and never pauses."""

    def __init__(self, budget: Budget, reference: Reference | None) -> None:
        self.budget, self._usual, self._reference = budget.seconds, budget.usual, reference
        # The schedule stands still in the free steps, so many of them would distort a short run.
        share = 1.0 if conditions().compiles else budget.share
        self.most_free_steps = max(LEAST_FREE_STEPS, round(share * FREE_STEPS))
        self.free_tokens = conditions().warmup_tokens * self.most_free_steps // FREE_STEPS
        self.steps: list[Work] = []
        self.free_steps = 0
        self.tokens = self.step_tokens = 0
        self._earlier_passes = 0  # so those made before `Run` belong to the first step
        PASSES.allow(math.inf)
        self.seconds = self.real_seconds = 0.0  # as of the last step's end
        self.started: float | None = None
        self.step_began = perf_counter()

    @property
    def counted_steps(self) -> int:
        return 0 if self.started is None else len(self.steps) - self.free_steps

    @property
    def step_passes(self) -> int:
        return PASSES.count - self._earlier_passes

    def count_tokens(self, tokens: int) -> None:
        if self.started is None and self.tokens + tokens > self.free_tokens:
            self._start()
        self.tokens += tokens
        self.step_tokens += tokens

    def end_step(self) -> float:
        """Returns the step's duration."""
        if self.seconds >= self.budget:
            raise Cheat("The script took another step after its budget was spent.")
        synchronize()
        now = perf_counter()
        duration, self.step_began = now - self.step_began, now
        self.steps.append(Work(self.step_tokens, self.step_passes))
        self.step_tokens, self._earlier_passes = 0, PASSES.count
        if self.started is not None:
            self._charge(self.started)
            self.step_began = perf_counter()
        elif len(self.steps) == self.most_free_steps:
            self._start()
        return duration

    def stop(self) -> None:
        if self.started is None:
            raise HarnessError(
                f"The script stopped within its {self.most_free_steps} free steps, before the clock started."
            )
        synchronize()
        now = perf_counter()
        send(PhaseRecord("saving"))
        PASSES.allow(0, "after the clock had stopped")
        self._charge(self.started, measure=False)
        self._check_ending(now - self.step_began)
        self._check_warm_up()

    def _start(self) -> None:
        synchronize()
        self.free_steps = len(self.steps)
        if self._reference:
            began = perf_counter()
            self._reference.step()  # so that it is ready before the clock starts
            self.step_began += perf_counter() - began
            self._reference.paused, self._watch = 0.0, Stopwatch(conditions().device == "cpu")
        self.started = perf_counter()
        send(PhaseRecord("training"))

    def _charge(self, started: float, *, measure: bool = True) -> None:
        """Reference steps fall evenly over the work done, so their mean is the run's mean slowness."""
        if (reference := self._reference) and self._usual:
            while measure and self.seconds >= len(reference.times) * self._usual * TRAINING_PER_REFERENCE:
                reference.step()
                self._watch.count_children()
            at_usual_speed = self._watch.read(reference.paused) * self._usual / capped_mean(reference.times)
            self.real_seconds = perf_counter() - started
            self.seconds = max(self.seconds, at_usual_speed, self.real_seconds / MOST_SLOWDOWN)
        else:
            self.seconds = self.real_seconds = perf_counter() - started

    def _check_ending(self, since_last_step: float) -> None:
        if self.seconds <= self.budget:
            return
        if self.step_passes or since_last_step > max(2.0, 0.02 * self.budget):
            raise Cheat("The script went on working after its last step, when the budget was spent.")
        *earlier, last = self.steps
        if earlier and last.passes > 2 * max(step.passes for step in earlier):
            raise Cheat(
                f"The last step ran past the budget with {last.passes} backward passes, unlike any other."
            )

    def _check_warm_up(self) -> None:
        """The free steps' tokens are capped, but they could be gone over many times."""
        free, counted = self.steps[: self.free_steps], self.steps[self.free_steps :]
        if not free:
            return
        usual = max((step.passes / max(1, step.tokens) for step in counted), default=0.0)
        passes = sum(step.passes for step in free)
        # A ramp of the batch or the row length makes as many passes a step on less text.
        a_step = min((step.passes for step in counted), default=1)
        allowed = max(len(free) * max(1, a_step), usual * sum(step.tokens for step in free))
        if passes > allowed + SPARE_PASSES:
            raise Cheat(
                f"The free warm-up steps made {passes} backward passes, where later steps make {allowed:.0f} "
                "on as much text; extra training must be on the clock."
            )
