"""Watching one run: its phases by our own clock, its limits, and whatever disturbs it."""

import signal
import threading
import time

from msgspec.structs import replace

from ..campaign.streams import Phase, Step
from ..campaign.values import Cause, Result
from ..errors import Cancelled
from ..process.launch import Process
from . import limits
from .base import Job, RunListener
from .devices import DeviceSlot
from .interference import GAP, LOST, Interference, Sampler

MEMORY_INTERVAL = 0.2
SAMPLE_INTERVAL = 0.5
MOST_RATES = 100_000  # steps whose throughput is remembered
SPENT = 0.99  # of the budget; a script's last step record can come just before its end


def clock() -> float:
    """Runs on while the machine sleeps, as macOS's CLOCK_MONOTONIC does, and is never set or stepped."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class RunFailed(Exception):
    """The run is over, with no score."""

    def __init__(self, cause: Cause, detail: str, *, killed: bool = False, question: str = "") -> None:
        super().__init__(detail)
        self.cause, self.detail, self.killed, self.question = cause, detail, killed, question


class RunMonitor:
    def __init__(
        self,
        job: Job,
        slot: DeviceSlot,
        allowed: limits.TimeLimits,
        listener: RunListener,
        cancel: threading.Event,
    ) -> None:
        self.job, self.slot, self.listener = job, slot, listener
        self._allowed, self._cancel = allowed, cancel
        self.interference = Interference()
        self._sampler = Sampler(slot, self.interference)
        self._awake = 0.0  # what `now` last gave
        self._began = self._looked = clock()
        self._budget_spent = False
        # When each last happened, by `now`.
        self._sampled = self._memory_checked = self._active = self._phase_began = 0.0
        self._last_step = self._counted_from = 0.0
        self.phase, self._phases = "starting", dict[str, float]()
        listener.phase("starting")

    def now(self) -> float:
        """Seconds since the run began, without those in which the machine stood still."""
        before, self._looked = self._looked, clock()
        if (passed := self._looked - before) <= GAP:
            self._awake += passed
        elif self.phase != "scoring" and not self._budget_spent:
            self.interference.asleep += passed
        return self._awake

    def enter(self, phase: Phase) -> None:
        self._close_phase()
        self.phase = phase
        self.listener.phase(phase)

    def forget_load(self) -> None:
        """What shared or held up the machine so far took nothing from the budget."""
        self._counted_from = self.now()
        self.interference.forget_load()

    def budget_used(self, share: float) -> None:
        """For a script that does not announce when its clock starts and stops."""
        self.now()  # a gap until now belongs to the step before
        if self.phase == "starting" and share == 0:
            self.forget_load()
        self._budget_spent = share >= SPENT

    def may_have_trained_until_now(self) -> None:
        """For a script that does not announce its scoring: what follows its last step will count as that."""
        self._last_step = self.now()

    def spent(self, phase: str) -> float:
        return self._phases.get(phase, 0.0)

    def output(self, data: bytes) -> None:
        self._active = self._awake
        self.listener.output(data)

    def step(self, step: Step) -> None:
        rate = step.tokens_per_second or 0
        if self.phase == "training" and rate > 0 and len(self.interference.rates) < MOST_RATES:
            self.interference.rates.append(rate)
        use = self._sampler.gpu_use
        self.listener.step(step if use is None else replace(step, gpu_use=use))

    def follow(self, process: Process) -> int:
        """Its exit status, once it has ended. Raises RunFailed or Cancelled."""
        while (status := process.follow()) is None:
            self._check(process.pid)
        # A shutdown signals the run and the supervisor together, and the run can go first.
        if status - 128 in (signal.SIGTERM, signal.SIGKILL) and self._cancel.wait(0.3):
            raise Cancelled
        return status

    def result(self, found: Result) -> Result:
        """What the script said, with what was seen from outside."""
        if self.phase == "training" and self._last_step:
            self._phases["training"] = max(0.0, self._last_step - self._phase_began)
            self.phase, self._phase_began = "scoring", self._last_step
        self._close_phase()
        seconds = self._looked - self._began
        on_gpu, best = self.slot.kind != "cpu", self.job.best
        spoiled = self.interference.spoiled_by(
            seconds, _rate(found), _rate(best) if best else None, on_gpu=on_gpu and not found.slowdown
        )
        load = 0.0 if found.slowdown else self.interference.load
        if found.cause == "timeout" and load and load > LOST:
            spoiled = spoiled or f"other processes took {load:.0%} of its processor time"
        asleep = seconds - self._awake
        if found.cause and not spoiled and asleep > GAP:  # a GPU may not survive it
            spoiled = f"the machine slept or stood still for {asleep:.0f} s"
        sampled_memory = None if on_gpu else self._sampler.peak_memory / 2**30 or None
        return replace(
            found,
            spoiled=found.spoiled or (spoiled if found.cause != "cheating" else ""),
            load=load,
            seconds=round(seconds, 3),
            phases={phase: round(spent, 3) for phase, spent in self._phases.items()},
            memory_gb=sampled_memory if found.memory_gb is None else found.memory_gb,
        )

    def _close_phase(self) -> None:
        now = self.now()
        self._phases[self.phase] = self.spent(self.phase) + now - self._phase_began
        self._phase_began = now

    def _check(self, pid: int) -> None:
        if self._cancel.is_set():
            raise Cancelled
        now = self.now()
        if (timeout := self.job.timeout) is None or self.job.check:
            self._check_time(now)
        elif now > timeout:
            raise RunFailed("timeout", f"The run was ended after {timeout:g} s, by --timeout.")
        if now - self._memory_checked > MEMORY_INTERVAL:
            self._memory_checked = now
            if held := limits.exhausting_memory(pid):
                raise RunFailed(
                    "out of memory", f"The run held {held:.1f} GB, and the machine had almost none left."
                )
        if now - self._sampled > SAMPLE_INTERVAL:
            self._sample(pid, now)

    def _check_time(self, now: float) -> None:
        if now - self._phase_began > (limit := self._allowed[self.phase]):
            # A script that prints no steps never leaves its first phase.
            known = self.phase != "starting" or (self.job.baseline and "training" in self.job.baseline.phases)
            raise RunFailed(
                "timeout",
                f"The run was still {self.phase if known else 'going'} after {limit:.0f} s, "
                "far longer than the baseline. --timeout SECONDS sets another limit.",
            )
        if now - self._active > limits.IDLE_LIMIT:
            raise RunFailed(
                "timeout", f"The run printed nothing and did no work for {limits.IDLE_LIMIT:.0f} s."
            )

    def _sample(self, pid: int, now: float) -> None:
        counts = self.phase != "scoring" and self._sampled >= self._counted_from
        if self._sampler.sample(pid, now - self._sampled, starting=self.phase == "starting", counts=counts):
            self._active = now
        self._sampled = now


def _rate(result: Result) -> float | None:
    work, seconds = result.tokens or result.steps, result.training_seconds or result.phases.get("training")
    return work / seconds if work and seconds else None
