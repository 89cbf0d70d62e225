"""One run of the user's own script, read from what it prints."""

import math
import threading

from msgspec.structs import replace

from ...campaign.settings import Settings
from ...campaign.values import Result
from ...process.launch import Launch, Process
from ...text import one_line
from ..base import Job, RunListener
from ..devices import DeviceSlot
from ..diagnose import crashed, diagnose
from ..interference import LOST
from ..limits import STRETCH, own_script_limits, step_seconds, unannounced_limit
from ..monitor import RunFailed, RunMonitor
from ..output.reader import OutputReader
from . import scoring

STEPS_A_SECOND = 2000  # passed on; a flood of step records is only counted


class OwnScriptRun:
    def __init__(
        self,
        job: Job,
        slot: DeviceSlot,
        listener: RunListener,
        cancel: threading.Event,
        settings: Settings,
        *,
        budget: float | None,
    ) -> None:
        """`budget` is that of a full run, if the script trains for a fixed time."""
        self.job, self._settings, self._compiles = job, settings, slot.kind == "cuda"
        self._budget, self._timed = budget, budget is not None
        self._monitor = RunMonitor(
            job, slot, own_script_limits(job.baseline, compiles=self._compiles), listener, cancel
        )
        self._output = OutputReader(settings.metric, settings.metric_pattern)
        self._passed_on = 0
        self._stopwatch: list[bytes] = []  # the command's seconds, where they are the score

    def measure(self, launch: Launch) -> Result:
        try:
            record = self._stopwatch.append if self._settings.times_command else None
            with Process(launch, self._printed, record) as process:
                status = self._monitor.follow(process)
            self._output = self._output.finished()
            if status:
                raise self._with_phase(diagnose(status, self._output.tail))
            result = self._monitor.result(self._scored())
            self._check_clock(result)
            if (baseline := self.job.baseline) and not result.spoiled:
                share = (self.job.spec.budget or 0) / self._budget if self._budget else None
                scoring.check_trained(self._output, result, baseline, share)
        except RunFailed as ended:
            return self._monitor.result(crashed(self.job, ended, self._output.tail))
        return result

    def _with_phase(self, ended: RunFailed) -> RunFailed:
        last, baseline = self._output.curve.last, self.job.baseline
        usual_steps = (baseline and baseline.steps) or math.inf
        if last is None:
            phase = "before its first step" if usual_steps < math.inf else ""
        elif last.progress is None:
            done = self._output.curve.count == usual_steps
            phase = f"after step {last.step}" + ", the baseline's last" * done
        elif last.progress >= min(0.99, (baseline and baseline.progress) or 1):
            phase = "after training had finished"
        else:
            phase = f"in training, after step {last.step}"
        if phase:
            ended.detail = f"{one_line(ended.detail, 300).rstrip('.')} ({phase})"
        return ended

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
        scoring.check_loss(self._output, self.job.baseline)

    def _scored(self) -> Result:
        output, last = self._output, self._output.curve.last
        aggregate, seconds = self._settings.metric_aggregate, next(map(float, self._stopwatch), None)
        return replace(
            scoring.read_result(output, self.job.baseline, aggregate, timed=self._timed, seconds=seconds),
            training_seconds=self._value("training_seconds"),
            steps=self._count("num_steps") or output.curve.count or None,
            tokens=self._count("total_tokens_M", 1e6),
            last_loss=last.loss if last else None,
            memory_gb=self._value("peak_vram_mb", 1 / 1024),
            mfu=self._value("mfu_percent"),
            parameters=self._count("num_params_M", 1e6),
        )

    def _value(self, name: str, scale: float = 1.0) -> float | None:
        value = self._output.stated(name)
        return value * scale if value is not None and 0 <= value * scale < 2**62 else None

    def _count(self, name: str, scale: float = 1.0) -> int | None:
        return round(value) if (value := self._value(name, scale)) else None

    def _check_clock(self, result: Result) -> None:
        """Only a script that trains for a fixed time can overrun it; for any other, slower is just slower."""
        baseline = self.job.baseline
        is_disturbed = result.spoiled or (result.load or 0.0) > LOST
        if not baseline or is_disturbed or not (self._timed or self._output.clocked):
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
