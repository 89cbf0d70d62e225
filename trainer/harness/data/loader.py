"""Batches from the packed, memory-mapped rows."""

import numpy as np
import torch
from torch import Tensor

from harness.data.packing import Tokens


class Loader:
    """Deals the rows in an order that depends on the seed alone, shuffled afresh each epoch."""

    def __init__(self, rows: Tokens, seed: int, device: str) -> None:
        self.epoch = 0
        self._rows, self._device = np.asarray(rows), device
        self._random = np.random.RandomState(seed % 2**32)
        self._order = np.empty(0, np.int64)

    def batch(self, rows: int, length: int) -> tuple[Tensor, Tensor]:
        """Inputs and targets. At another length than the packed one, packed rows are cut or joined."""
        packed = self._rows.shape[1] - 1
        tokens = to_device(self._take(-(-rows * length // packed)), self._device)
        inputs, targets = (part.flatten()[: rows * length] for part in (tokens[:, :-1], tokens[:, 1:]))
        return inputs.view(rows, length).clone(), targets.view(rows, length).clone()

    def _take(self, count: int) -> Tokens:
        while len(self._order) < count:
            self._order = np.concatenate([self._order, self._random.permutation(len(self._rows))])
            self.epoch += 1
        chosen, self._order = self._order[:count], self._order[count:]
        return self._rows[chosen]


def to_device(rows: Tokens, device: str) -> Tensor:
    tokens = torch.from_numpy(rows.astype(np.int32))
    if device == "cuda":
        # Torch's pinned allocator reuses a buffer only once the event after its copy has passed,
        # so the host can run ahead of the GPU without overwriting a batch in flight.
        return tokens.pin_memory().to(device, non_blocking=True).long()
    return tokens.to(device).long()
