"""Counts every backward pass of the process, and refuses those that the budget does not pay for.

`backward`, `torch.autograd.grad` and `torch.func` all end in autograd's engine, so that is where it counts.
"""

from typing import Any

from torch._C import _get_dispatch_mode, _TorchDispatchModeKey
from torch.autograd import Variable

from harness.channel import Cheat
from harness.guard import Sealed

SPARE_PASSES = 6  # off the clock, to try a shape or count operations: too few to learn from


class PassCounter(Sealed):
    def __init__(self) -> None:
        self._engine = Variable._execution_engine
        self.count = 0
        self.allow(SPARE_PASSES, f"more than {SPARE_PASSES} times before `Run`")

    def install(self) -> None:
        Variable._execution_engine = self  # type: ignore[assignment]

    def allow(self, passes: float, when: str = "") -> None:
        """From now on only so many more. `when` says what is wrong with the next."""
        self._limit, self._when = self.count + passes, when

    @property
    def run_backward(self) -> Any:
        """A property, because torch.compile would trace a function that is handed tensors."""
        if _get_dispatch_mode(_TorchDispatchModeKey.FAKE) is None:  # or else the compiler is tracing
            if self.count >= self._limit:
                raise Cheat(f"The script computed gradients {self._when}; all learning must be on the clock.")
            self.count += 1
        return self._engine.run_backward

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


PASSES = PassCounter()
