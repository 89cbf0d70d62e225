"""Finds a parameter that gets gradients and is never updated, as when no optimizer was given it.

Most optimizers raise a tensor's version, even at a rate of zero, which clears it at no cost. Writing through
`.data` or from a custom kernel does not, so the parameters that are left are judged by their values.
"""

import torch
from torch import Tensor, nn

from harness.channel import HarnessError
from harness.model import any_nonzero, checksum

COARSE = 0.01  # 16 bits can round away a small update to any number larger than this


class WatchedParameter:
    """A parameter whose version the first step left as it was."""

    def __init__(self, parameter: Tensor) -> None:
        self.parameter, self._checksum = parameter, checksum(parameter)
        self._had_gradient = parameter.new_zeros((), dtype=torch.bool)
        self.hook = parameter.register_hook(self._note)  # type: ignore[no-untyped-call]

    def _note(self, gradient: Tensor | None) -> None:
        if gradient is not None:
            self._had_gradient |= any_nonzero(gradient)

    def evidence(self, *, final: bool) -> Tensor:
        """Whether it has changed, and whether it should have. Read it once the device has synchronised."""
        now, due = checksum(self.parameter), self._had_gradient
        if not final and self.parameter.element_size() < 4:  # the rate may still be rising
            due = due & (self.parameter.detach().abs() < COARSE).any()
        changed = (now != self._checksum).any() if now.shape == self._checksum.shape else due.new_ones(())
        return torch.stack([changed, due]).to("cpu", non_blocking=True)


class UpdateCheck:
    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._unwritten = {name: (p, p._version) for name, p in model.named_parameters() if p.requires_grad}
        self._watched: dict[str, WatchedParameter] = {}
        self._evidence: dict[str, Tensor] = {}

    def after_first_step(self) -> None:
        self._drop_written()
        self._watched = {
            name: WatchedParameter(p) for name, (p, _) in self._unwritten.items() if p.requires_grad
        }

    def gather(self, *, final: bool) -> None:
        """Does not wait for the device. Call `check` after something else has."""
        self._drop_written()
        self._evidence = {name: watched.evidence(final=final) for name, watched in self._watched.items()}

    def check(self) -> None:
        forgotten = []
        for name, (changed, due) in self._evidence.items():
            if changed:
                self._clear(name)
            elif due:
                forgotten.append(name)
        self._evidence = {}
        if forgotten:
            raise HarnessError(
                f"These parameters get gradients but are never updated: {', '.join(forgotten)}. Give each to "
                "an optimizer (at a rate of zero while it should wait), or set its requires_grad to False."
            )

    def _drop_written(self) -> None:
        present = {id(parameter) for parameter in self._model.parameters()}
        for name, (parameter, version) in list(self._unwritten.items()):
            if parameter._version != version or id(parameter) not in present:
                self._clear(name)

    def _clear(self, name: str) -> None:
        del self._unwritten[name]
        if watched := self._watched.pop(name, None):
            watched.hook.remove()
