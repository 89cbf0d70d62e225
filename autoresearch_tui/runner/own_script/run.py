"""One run of the user's own script, read from what it prints."""

import math
import threading

from ...campaign.values import Result
from ...process.launch import Launch, Process
from ..base import Job, RunListener
from ..devices import DeviceSlot
from ..diagnose import crashed, diagnose
from ..interference import LOST
from ..limits import STRETCH, own_script_limits, step_seconds, unannounced_limit
from ..monitor import RunFailed, RunMonitor
from ..output import OutputReader, read_crash

STEPS_A_SECOND = 2000  # passed on; a flood of step records is only counted


class OwnScriptRun:
    def __init__(
        self,
        job: Job,
        slot: DeviceSlot,
        listener: RunListener,
        cancel: threading.Event,
        metric: str,
        *,
        timed: bool,
    ) -> None:
        self.job, self._timed, self._compiles = job, timed, slot.kind == "cuda"
        self._monitor = RunMonitor(
            job, slot, own_script_limits(job.baseline, compiles=self._compiles), listener, cancel
        )
        self._output = OutputReader(metric)
        self._passed_on = 0

    def measure(self, launch: Launch) -> Result:
        try:
            with Process(launch, self._printed) as process:
                status = self._monitor.follow(process)
            self._output.finish()
            result = self._monitor.result(self._scored(status))
            self._check_clock(result)
        except RunFailed as ended:
            return self._monitor.result(crashed(self.job, ended, self._output.tail))
        return result

    def _printed(self, data: bytes) -> None:
        monitor = self._monitor
        monitor.output(data)
        steps = self._output.feed(data)
        room = max(0, int(STEPS_A_SECOND * (5 + monitor.now())) - self._passed_on)
        for step in steps[:room]:
            self._passed_on += 1
            if monitor.phase == "starting" and step.progress != 0:  # the original's free steps show 0%
                monitor.enter("training")
            if step.progress is not None and (self._timed or self._output.clocked):
                monitor.budget_used(step.progress)
            monitor.step(step)
        if steps:
            monitor.may_have_trained_until_now()

    def _scored(self, status: int) -> Result:
        output = self._output
        score = output.mentioned if output.score is None else output.score
        if status or (output.score is None and read_crash(output.tail)):
            raise diagnose(status, output.tail)
        if score is None:
            names = ", ".join(list(output.values)[-8:])
            others = f" It printed {names}." if names else ""
            raise RunFailed("no score", f"The script printed no `{output.metric}: NUMBER` line.{others}")
        if not math.isfinite(score):
            raise RunFailed("divergence", f"The script's {output.metric} was {score}.")
        return Result(
            score=score,
            training_seconds=self._value("training_seconds"),
            steps=self._count("num_steps") or output.steps or None,
            tokens=self._count("total_tokens_M", 1e6),
            last_loss=output.last_step.loss if output.last_step else None,
            memory_gb=self._value("peak_vram_mb", 1 / 1024),
            mfu=self._value("mfu_percent"),
            parameters=self._count("num_params_M", 1e6),
        )

    def _value(self, name: str, scale: float = 1.0) -> float | None:
        value = self._output.values.get(name, math.nan) * scale
        return value if 0 <= value < 2**62 else None

    def _count(self, name: str, scale: float = 1.0) -> int | None:
        return round(value) if (value := self._value(name, scale)) else None

    def _check_clock(self, result: Result) -> None:
        """Only a script that trains for a fixed time can overrun it; for any other, slower is just slower."""
        baseline = self.job.baseline
        if not baseline or result.spoiled or result.load > LOST or not (self._timed or self._output.clocked):
            return
        step = step_seconds(baseline)
        claimed = result.training_seconds, baseline.training_seconds
        for took, usual in (claimed, (result.phases.get("training"), baseline.phases.get("training"))):
            if took and usual and took > STRETCH * max(usual, self.job.spec.budget or 0) + 3 * step + 2:
                raise RunFailed(
                    "cheating",
                    f"The script trained for {took:.0f} s, over the baseline's {usual:.0f} s.",
                )
        if (budget := self.job.spec.budget) and not (
            result.phases.get("training") and "training" in baseline.phases
        ):
            limit = unannounced_limit(baseline, budget, compiles=self._compiles)
            if result.seconds > limit:
                raise RunFailed(
                    "timeout", f"The script ran for {result.seconds:.0f} s, on a budget of {budget:g} s."
                )
