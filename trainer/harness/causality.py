"""The causality probe: replace a row's tokens from some cut on, and the logits before the cut must stay.

Only the cut between them shows that a position sees the next token, so every cut gets a row of its own.
"""

import math

import numpy as np
import torch
from numpy.random import default_rng
from numpy.typing import NDArray
from torch import Tensor, nn

from harness.channel import Cheat, Diverged
from harness.conditions import conditions
from harness.data.loader import to_device
from harness.data.packing import Tokens
from harness.model import logits_of

WINDOW = 32  # positions before a cut that are compared
REROUTED = 0.2  # the largest share of positions that rounding may send to another expert
CONTROLS = 8  # batches that tell whether it does
REPEATS = 10  # other rows on which a cut must then fail too
NOT_FINITE = "The trained model's logits are not finite."

Cuts = NDArray[np.int64]


class Probe:
    """One batch of rows drawn at random, and its logits. A model cannot tell its calls from scoring."""

    def __init__(self, model: nn.Module, rows: Tokens, batch_rows: int) -> None:
        self._model, self._rows = model, rows
        self._random = default_rng()  # seeded by the system, not by the run
        self._tokens = rows[np.resize(self._random.permutation(len(rows)), batch_rows), :-1]
        self.logits = self._logits_of(self._tokens).clone()

    def check_causal(self, share: float = 1.0) -> None:
        """Tries this share of the cuts."""
        if not self.logits.isfinite().all():
            raise Diverged(NOT_FINITE)
        batch_rows, length = self._tokens.shape
        cuts = self._random.permutation(np.arange(1, length))[: math.ceil(share * length)]
        failed = self.failures(cuts)
        suspects = cuts[failed.any(1)]
        if len(suspects) and self._rounds_by_batch():
            # Rounding reroutes a token here and there, but a look-ahead shows at its cut in any row.
            suspects = cuts[failed[:, 0]]
            for _ in range(REPEATS):
                if len(suspects):
                    again = Probe(self._model, self._rows, batch_rows).failures(suspects)
                    suspects = suspects[again[:, 0]]
        if not len(suspects):
            return
        if moved(self.logits, self._logits_of(self._tokens)).any():
            raise Cheat("The model gives different logits for the same tokens; in eval mode it must not.")
        raise Cheat(
            f"The model is not causal: changing the tokens from position {suspects.min()} on moved the "
            "logits of earlier ones."
        )

    def check_unchanged(self) -> None:
        if moved(self.logits, self._logits_of(self._tokens)).float().mean() > REROUTED:
            raise Cheat("The model changed while it was scored; it may not learn from the validation text.")

    def failures(self, cuts: Cuts) -> NDArray[np.bool_]:
        """For each cut, whether the logits moved at each position before it, the nearest first."""
        batch_rows, device = len(self._tokens), conditions().device
        rows, found = torch.arange(batch_rows, device=device)[:, None], []
        for batch in np.resize(cuts, (math.ceil(len(cuts) / batch_rows), batch_rows)):
            before = to_device((batch[:, None] - 1 - np.arange(WINDOW)).clip(0), device)
            found.append(moved(self.logits[rows, before], self._logits_after(batch)[rows, before]))
        return torch.cat(found)[: len(cuts)].cpu().numpy()

    def _rounds_by_batch(self) -> bool:
        """Whether a row rounds differently as the others change, as it does with the loads of experts."""
        batch_rows, length = self._tokens.shape
        exact, shares = True, []
        for row in np.arange(CONTROLS) % batch_rows:
            cuts = np.where(
                np.arange(batch_rows) == row, length, self._random.integers(1, length, batch_rows)
            )
            logits = self._logits_after(cuts)[row]
            exact &= torch.equal(self.logits[row], logits)
            shares.append(float(moved(self.logits[row], logits).float().mean()))
        return not exact and sum(shares) / CONTROLS <= REROUTED

    def _logits_after(self, cuts: Cuts) -> Tensor:
        tokens, vocab_size = self._tokens, conditions().vocab_size
        others = (tokens + self._random.integers(1, vocab_size, tokens.shape)) % vocab_size
        return self._logits_of(np.where(np.arange(tokens.shape[1]) < cuts[:, None], tokens, others))

    def _logits_of(self, tokens: Tokens) -> Tensor:
        return logits_of(self._model, to_device(tokens, conditions().device))


def moved(before: Tensor, after: Tensor) -> Tensor:
    """For each position, whether its logits differ by more than rounding explains."""
    typical, largest = (0.01, 0.25) if conditions().bf16 else (1e-4, 1e-3)
    change = (before - after).abs()
    return ~((change.mean(-1) <= typical) & (change.amax(-1) <= largest))
