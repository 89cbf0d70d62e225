"""What train.py trains with: batches, the clock and the step log.

    run = Run(model)
    while run.progress < 1:
        inputs, targets = run.batch(rows)
        ...
        run.end_step(loss)

When `main()` returns, the clock stops and the model's weights are saved for the evaluator.
"""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from harness import model as models
from harness.channel import Cheat, Diverged, HarnessError, send
from harness.clock import Budget, Clock
from harness.conditions import conditions
from harness.data.loader import Loader, to_device
from harness.data.packing import open_rows
from harness.guard import Seal, Sealed
from harness.protocol import PhaseRecord, StepRecord, TrainedRecord
from harness.speed import Reference
from harness.updates import UpdateCheck

SMOOTHING = 0.9
UNTRAINED = 0.9  # of the loss of a uniform guess
# Steps on the clock and progress by which a rate that starts at zero has moved every parameter.
UPDATED_BY = 4, 0.02


class Request(NamedTuple):
    """What `training.run_script` hands to the Run that the script makes."""

    seed: int
    budget: Budget
    reference: Reference | None
    seal: Seal


# Each gets one item. They are lists because the seal lets no name of the harness be bound again.
REQUESTS: list[Request] = []
RUNS: list["Run"] = []


class Run(Sealed):
    def __init__(self, model: nn.Module, flops_per_token: float | None = None) -> None:
        """Takes the untrained model from `build_model()`. `flops_per_token` is only for the MFU."""
        if not REQUESTS:
            raise HarnessError("Start training with `python trainer/train.py` or `python -m harness train`.")
        if RUNS:
            raise Cheat("The script started a second Run, and with it a second clock.")
        RUNS.append(self)
        seed, budget, reference, self._seal = REQUESTS[0]
        self._model, self._flops = model, flops_per_token
        if torch.initial_seed() != seed:
            raise Cheat(
                "The script set its own seed; the seed is the harness's, and a luckier one is no gain."
            )
        self._rows = open_rows(Path(conditions().train_folder), conditions().context)
        self._loader = Loader(self._rows, seed, conditions().device)
        self._length = conditions().context  # of the latest batch
        self._last_step_loss = math.inf
        self._first_loss = self._check_untrained()
        self._smoothed = 0.0
        self._clock = Clock(budget, reference)
        self._updates, self._updates_checked = UpdateCheck(model), False
        send(PhaseRecord("compiling"))

    @property
    def step(self) -> int:
        return len(self._clock.steps)

    @property
    def progress(self) -> float:
        """The share of the budget used when the last step ended. Stop at 1."""
        return min(1.0, self._clock.seconds / self._clock.budget)

    def batch(self, rows: int, length: int | None = None) -> tuple[Tensor, Tensor]:
        """Fresh inputs and targets on the device, each (rows, length). The length defaults to the context."""
        length = length or conditions().context
        if rows < 1 or length < 1:
            raise HarnessError(f"A batch needs at least one row and one token, not {rows} rows of {length}.")
        self._length = length
        self._clock.count_tokens(rows * length)
        return self._loader.batch(rows, length)

    def end_step(self, loss: Tensor | float, rate_multiplier: float = 1.0) -> None:
        """Call after each optimizer step, with the last micro-batch's mean loss in nats."""
        value = float(loss.detach() if isinstance(loss, Tensor) else loss)
        if not math.isfinite(value) or value > 100:
            raise Diverged(f"The loss was {value:.4g} at step {self.step}.")
        self._seal.check()
        progress = self.progress
        self._follow_updates()
        duration = self._clock.end_step()
        self._updates.check()
        self._smoothed = SMOOTHING * self._smoothed + (1 - SMOOTHING) * value
        self._log(duration, progress, rate_multiplier)
        if self.progress >= 1:  # before the script swaps in averaged weights, which may be far worse
            self._last_step_loss = self._measure_loss()

    def _follow_updates(self) -> None:
        steps, progress = UPDATED_BY
        if self.step == 0:
            self._updates.after_first_step()
        elif not self._updates_checked and self._clock.counted_steps >= steps and self.progress >= progress:
            self._updates_checked = True
            self._updates.gather(final=False)

    def _loss(self) -> float:
        return self._smoothed / (1 - SMOOTHING**self.step)

    def _mfu(self, tokens_per_second: float) -> float | None:
        peak = conditions().peak_flops
        return 100 * self._flops * tokens_per_second / peak if peak and self._flops else None

    def _log(self, duration: float, progress: float, rate_multiplier: float) -> None:
        clock, epoch = self._clock, self._loader.epoch
        speed = clock.steps[-1].tokens / duration
        mfu, remaining = self._mfu(speed), max(0, clock.budget - clock.seconds)
        record = StepRecord(
            step=self.step - 1, seconds=clock.seconds, tokens=clock.tokens, loss=self._loss(),
            tokens_per_second=speed, mfu=mfu, memory_mb=models.peak_memory_mb(), epoch=epoch,
            progress=self.progress, dt=duration,
        )  # fmt: skip
        send(record)
        print(
            f"\rstep {self.step - 1:05d} ({100 * progress:.1f}%) | loss: {self._loss():.6f} | "
            f"lrm: {rate_multiplier:.2f} | dt: {1000 * duration:.0f}ms | tok/sec: {speed:,.0f} | "
            f"mfu: {mfu or 0:.1f}% | epoch: {epoch} | remaining: {remaining:.0f}s    ",
            end="",
            flush=True,
        )

    def _measure_loss(self) -> float:
        """From the logits, on a few training rows spread over the data, as far into them as it trains."""
        count = max(2, 1024 // conditions().context)
        rows = to_device(self._rows[:: max(1, len(self._rows) // count)][:count], conditions().device)
        training = self._model.training
        with models.uncompiled():  # compiling for these few rows could take a minute of the clock
            logits = models.logits_of(self._model.eval(), rows[:, :-1])
        self._model.train(training)
        return float(models.token_losses(logits, rows[:, 1:]).view(len(rows), -1)[:, : self._length].mean())

    def _check_untrained(self) -> float:
        loss, uniform = self._measure_loss(), math.log(conditions().vocab_size)
        if not math.isfinite(loss):
            raise Diverged(f"The loss was {loss} before the first step.")
        if loss < UNTRAINED * uniform:
            raise Cheat(
                f"The model's loss was {loss:.2f} before its first step, where an untrained one has about "
                f"{uniform:.2f}; a run must start from untrained weights."
            )
        return loss

    def _finish(self, depth: int | None) -> TrainedRecord:
        clock = self._clock
        if not clock.steps:
            raise HarnessError("The script never called run.end_step().")
        clock.stop()
        if clock.counted_steps > 1:  # again, for late gradients; the first step on the clock is at progress 0
            self._updates.gather(final=True)
            models.synchronize()
            self._updates.check()
        real = min(self._last_step_loss, self._measure_loss())
        # Half is far outside what sampling, smoothing or an auxiliary loss explain.
        if real > 1 and self._loss() < real / 2 - 0.5:
            raise Cheat(
                f"The script reported a loss of {self._loss():.2f}, but its model's logits give {real:.2f}."
            )
        free_tokens = sum(step.tokens for step in clock.steps[: clock.free_steps])
        return TrainedRecord(
            seconds=clock.seconds,
            real_seconds=clock.real_seconds,
            steps=self.step,
            pace=clock.seconds / max(1, clock.counted_steps),
            tokens=clock.tokens,
            warmup_steps=clock.free_steps,
            warmup_tokens=free_tokens,
            first_loss=self._first_loss,
            parameters=sum(parameter.numel() for parameter in self._model.parameters()),
            memory_mb=models.peak_memory_mb(),
            mfu=self._mfu((clock.tokens - free_tokens) / clock.seconds),
            depth=depth,
        )
