"""A dry run: the script trains on a short budget, and is profiled and checked in place of being scored."""

import warnings
from itertools import pairwise
from pathlib import Path
from statistics import median

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.autograd.profiler import profile
from torch.utils.hooks import RemovableHandle

import harness.run
from harness.causality import Probe
from harness.channel import Diverged, conclude
from harness.clock import LEAST_FREE_STEPS, Budget
from harness.conditions import conditions
from harness.model import check_same_weights, checksum, uncompiled, weights_of
from harness.protocol import DryRunRecord, Operation
from harness.training import run_script

SHARE = 0.4  # of a full run's free steps, which is enough for the profiled step to be one of them
PROFILED_STEP = LEAST_FREE_STEPS  # counted from 0; those before it compile and allocate
GRADIENTS_FROM = 0.5  # of the budget; behind a matrix that starts at zero, the first gradients are zero too
MOST_OPERATIONS = 20
PROBED_CUTS = 16


class ObservedRun(harness.run.Run):
    def __init__(self, model: nn.Module, flops_per_token: float | None = None) -> None:
        super().__init__(model, flops_per_token)
        self._untrained = {name: checksum(p) for name, p in self._trainable().items()}
        self._clock_readings = [0.0]
        # torch.profiler's own wrapper imports the compiler, which takes seconds.
        on_gpu = conditions().device == "cuda"
        self._profile = profile(
            use_device="cuda" if on_gpu else None, use_kineto=True, record_shapes=not on_gpu
        )
        self._hooks: dict[str, RemovableHandle] | None = None  # of parameters that have had no gradient
        self._had_gradient: set[str] = set()

    def end_step(self, loss: Tensor | float, rate_multiplier: float = 1.0) -> None:
        if self.step == PROFILED_STEP:
            self._profile.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        super().end_step(loss, rate_multiplier)
        self._clock_readings.append(self._clock.seconds)
        self._watch_gradients()
        if self.step == PROFILED_STEP and self.progress < 1:
            self._profile.__enter__()  # type: ignore[no-untyped-call]

    def _trainable(self) -> dict[str, nn.Parameter]:
        return {name: p for name, p in self._model.named_parameters() if p.requires_grad}

    def _watch_gradients(self) -> None:
        """A hook costs time, so each goes once it has seen a gradient."""
        if self._hooks is not None:
            for name in self._had_gradient & self._hooks.keys():
                self._hooks.pop(name).remove()
        elif GRADIENTS_FROM <= self.progress < 1:
            self._hooks = {name: self._hook(name, p) for name, p in self._trainable().items()}

    def _hook(self, name: str, parameter: Tensor) -> RemovableHandle:
        def note(gradient: Tensor | None) -> None:
            if gradient is not None and (gradient._values() if gradient.is_sparse else gradient).any():
                self._had_gradient.add(name)

        hook: RemovableHandle = parameter.register_hook(note)  # type: ignore[no-untyped-call]
        return hook

    def _unmoved(self) -> list[str]:
        now = self._trainable()
        return [
            name
            for name, was in self._untrained.items()
            if name in now and torch.equal(was, checksum(now[name]))
        ]

    def _step_seconds(self) -> float:
        """By the budget's clock, which allows for a busy machine. The median ignores the slowed steps."""
        return median(later - earlier for earlier, later in pairwise(self._clock_readings) if later > earlier)

    def _operations(self) -> list[Operation]:
        """On a GPU, kernels. On a CPU, those of the main thread, which waits for any other."""
        device = conditions().device
        if device == "mps" or self.step <= PROFILED_STEP:  # torch cannot time Apple's kernels
            return []
        events = self._profile.key_averages(group_by_input_shape=True)  # type: ignore[no-untyped-call]
        if device == "cuda":
            timed = [(it.self_device_time_total, it) for it in events if it.device_type.name == "CUDA"]
        else:
            timed = [(it.self_cpu_time_total, it) for it in events]
        total = sum(time for time, _ in timed) or 1.0
        found: dict[str, Operation] = {}
        for time, it in sorted(timed, key=lambda pair: -pair[0]):
            so_far = found.get(it.key) or Operation(it.key, _shapes(it.input_shapes), 0.0, 0)
            found[it.key] = replace(so_far, share=so_far.share + time / total, calls=so_far.calls + it.count)
        return sorted(found.values(), key=lambda operation: -operation.share)[:MOST_OPERATIONS]

    def _check_causal(self) -> None:
        """The evaluator's probe, on a few training rows."""
        probe = Probe(self._model.eval(), self._rows[:64], 2)
        if not probe.logits.isfinite().all():
            raise Diverged("The trained model's logits are not finite.")
        probe.check_causal(PROBED_CUTS / conditions().context)


def _shapes(inputs: list[list[object]] | str) -> str:
    return " and ".join("×".join(map(str, shape)) for shape in list(inputs)[:3] if shape)


def dry_run(script: Path, seed: int, budget: Budget) -> None:
    warnings.filterwarnings("ignore", module="torch.autograd.profiler")
    harness.run.Run = ObservedRun  # type: ignore[misc]  # before the script imports it
    module, run, trained = run_script(script, {}, seed, budget)
    assert isinstance(run, ObservedRun)
    record = DryRunRecord(
        steps=trained.steps,
        step_seconds=run._step_seconds(),
        step_tokens=max(1, round(median(step.tokens for step in run._clock.steps))),
        memory_mb=trained.memory_mb,
        parameters=trained.parameters,
        operations=run._operations(),
        unmoved=run._unmoved(),
        without_gradient=[name for name in run._hooks or () if name not in run._had_gradient],
    )
    check_same_weights(weights_of(module.build_model()), weights_of(run._model))
    with uncompiled():
        run._check_causal()
    conclude(record)
