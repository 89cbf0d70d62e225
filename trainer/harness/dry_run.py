"""A dry run: the script trains on a short budget, and is profiled and checked in place of being scored."""

import warnings
from collections import defaultdict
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
from harness.channel import conclude
from harness.clock import LEAST_FREE_STEPS, Budget
from harness.conditions import conditions
from harness.model import any_nonzero, check_same_weights, checksum, peak_memory_mb, uncompiled, weights_of
from harness.protocol import DryRunRecord, Operation
from harness.training import run_script

SHARE = 0.5  # of a full run's free steps, which is enough for the profiled steps to be among them
FIRST_PROFILED = LEAST_FREE_STEPS  # counted from 0; the steps before it compile and allocate
PROFILED_ON_CPU = 3  # steps, so that a call in which the process waited for a core can be told apart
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
        self._profiled = range(FIRST_PROFILED, FIRST_PROFILED + (1 if on_gpu else PROFILED_ON_CPU))
        self._hooks: dict[str, RemovableHandle] | None = None  # of parameters that have had no gradient
        self._memory_mb: float | None = None
        self._had_gradient: set[str] = set()

    def end_step(self, loss: Tensor | float, rate_multiplier: float = 1.0) -> None:
        if self.step == self._profiled[-1]:
            self._profile.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        super().end_step(loss, rate_multiplier)
        self._clock_readings.append(self._clock.seconds)
        self._watch_gradients()
        if self.step == self._profiled[0] and self.progress < 1:
            if conditions().device == "cpu":  # where the profiler's own memory would count
                self._memory_mb = peak_memory_mb()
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
            if gradient is not None and any_nonzero(gradient):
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
        if device == "mps" or self.step <= self._profiled[-1]:  # torch cannot time Apple's kernels
            return []
        calls: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        for event in self._profile.function_events:
            if event.device_type.name == device.upper():
                time = event.self_cpu_time_total if device == "cpu" else event.self_device_time_total
                calls[event.key, _shapes(event.input_shapes or [])].append(time)
        totals = {
            key: len(times) * min(times) if device == "cpu" else sum(times) for key, times in calls.items()
        }
        whole, found = sum(totals.values()) or 1.0, dict[str, Operation]()
        for (name, shapes), total in sorted(totals.items(), key=lambda item: -item[1]):
            so_far = found.get(name) or Operation(name, shapes, share=0.0, calls=0)
            count = so_far.calls + round(len(calls[name, shapes]) / len(self._profiled))
            found[name] = replace(so_far, share=so_far.share + total / whole, calls=count)
        return sorted(found.values(), key=lambda operation: -operation.share)[:MOST_OPERATIONS]

    def _check_causal(self) -> None:
        """The evaluator's probe, on a few training rows."""
        Probe(self._model.eval(), self._rows[:64], 2).check_causal(PROBED_CUTS / conditions().context)


def _shapes(inputs: list[list[object]]) -> str:
    return " and ".join("×".join(map(str, shape)) for shape in inputs[:3] if shape)


def dry_run(script: Path, seed: int, budget: Budget) -> None:
    warnings.filterwarnings("ignore", module="torch.autograd.profiler")
    harness.run.Run = ObservedRun  # type: ignore[misc]  # before the script imports it
    module, run, trained = run_script(script, {}, seed, budget)
    assert isinstance(run, ObservedRun)
    record = DryRunRecord(
        steps=trained.steps,
        step_seconds=run._step_seconds(),
        step_tokens=max(1, round(median(step.tokens for step in run._clock.steps))),
        memory_mb=run._memory_mb or trained.memory_mb,
        parameters=trained.parameters,
        operations=run._operations(),
        unmoved=run._unmoved(),
        without_gradient=[name for name in run._hooks or () if name not in run._had_gradient],
    )
    check_same_weights(weights_of(module.build_model()), weights_of(run._model))
    with uncompiled():
        run._check_causal()
    conclude(record)
