"""The evaluator: a fresh process that rebuilds the model, checks it and scores its logits."""

import math
from pathlib import Path
from statistics import median_low
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import harness.attention  # noqa: F401  (loaded now, so that the seal covers it)
from harness.causality import NOT_FINITE, Probe
from harness.channel import Cheat, Diverged, send
from harness.conditions import conditions, score_token_limit
from harness.data.loader import to_device
from harness.data.packing import Tokens, open_rows
from harness.data.tokenizer import Tokenizer
from harness.model import checksum, load_model, load_script, logits_of, read_summary, token_losses, weights_of
from harness.protocol import PhaseRecord, ScoreRecord
from harness.speed import Stopwatch

BATCH_TOKENS = {"cuda": 2**14, "mps": 2**13, "cpu": 2**11}
FEWEST_CUTS = 512
TIMED_PARTS = 9  # of the rows; the median part sets the pace, so that a stall does not


def evaluate(script: Path, weights: Path, share: float) -> None:
    began = perf_counter()
    send(PhaseRecord("scoring"))
    summary = read_summary(weights)
    # With the run's seed, what the model draws at random and does not save, such as a hash, comes back.
    module, seal = load_script(script, summary["constants"], summary["seed"])
    check = seal.check  # bound before the script's functions can replace it
    model = load_model(module, weights)
    check()
    rows = validation_rows()
    rows = rows[: max(4, round(share * len(rows)))]  # they are shuffled, so the first are a fair sample
    lengths = torch.from_numpy(Tokenizer.load(Path(conditions().train_folder)).byte_lengths())
    score, pace = checked_score(model, rows, lengths, share)
    check()
    seconds = perf_counter() - began
    print_summary(score, summary, seconds)
    send(ScoreRecord(score, len(rows) * conditions().context, seconds, pace))


def most_rows() -> int:
    """How many this device can afford to score."""
    return max(4, score_token_limit() // conditions().context)


def validation_rows() -> Tokens:
    return open_rows(Path(conditions().validation_folder), conditions().context)[: most_rows()]


def affordable_cuts() -> float:
    """The share of the causality probe's cuts that a full run tries. Each costs as much as a scored row."""
    return min(1.0, max(FEWEST_CUTS, 2 * most_rows()) / conditions().context)


def checked_score(
    model: nn.Module, rows: Tokens, byte_lengths: Tensor, share: float = 1.0
) -> tuple[float, float]:
    """As `bits_per_byte`. All calls of the model have one shape. The first may compile, and is not timed."""
    batch_rows = max(2, BATCH_TOKENS[conditions().device] // conditions().context)
    loaded = checksums(model)
    probe = Probe(model, rows, batch_rows)
    probe.check_causal(share * affordable_cuts())
    score, pace = bits_per_byte(model, rows, byte_lengths, batch_rows)
    probe.check_unchanged()
    if changed := {name for name, _ in loaded ^ checksums(model)}:
        raise Cheat(
            f"The model changed {min(changed)} while it was scored; in eval mode its weights must stay."
        )
    if not math.isfinite(score):
        raise Diverged(NOT_FINITE)
    return score, pace


def checksums(model: nn.Module) -> set[tuple[str, bytes]]:
    return {(name, checksum(tensor).cpu().numpy().tobytes()) for name, tensor in weights_of(model).items()}


def bits_per_byte(
    model: nn.Module, rows: Tokens, byte_lengths: Tensor, batch_rows: int
) -> tuple[float, float]:
    """The score, and the seconds that a token took. Special tokens, of length 0, count in neither sum."""
    device, starts = conditions().device, np.arange(0, len(rows), batch_rows)
    byte_lengths = byte_lengths.to(device)
    totals, paces, watch = torch.zeros(2, dtype=torch.float64), [], Stopwatch(device == "cpu")
    for part in np.array_split(starts, min(TIMED_PARTS, len(starts))):
        began, sums = watch.read(), []
        for start in part:
            real = rows[start : start + batch_rows]
            batch = to_device(np.resize(real, (batch_rows, real.shape[1])), device)  # fills up the last
            targets = batch[: len(real), 1:].flatten()
            lengths = byte_lengths[targets]
            losses = token_losses(logits_of(model, batch[:, :-1])[: len(real)], targets)
            sums.append(torch.stack([losses.where(lengths > 0, 0.0).sum(), lengths.sum().float()]))
        totals += torch.stack(sums).cpu().double().sum(0)
        paces.append((watch.read() - began) / (len(part) * batch_rows * conditions().context))
    nats, total_bytes = totals.tolist()
    return float(nats / (math.log(2) * total_bytes)), median_low(paces)


def print_summary(score: float, summary: dict[str, Any], scoring_seconds: float) -> None:
    lines = {
        "val_bpb": f"{score:.6f}",
        "training_seconds": f"{summary['seconds']:.1f}",
        "total_seconds": f"{summary['total_seconds'] + scoring_seconds:.1f}",
        "peak_vram_mb": f"{summary['memory_mb']:.1f}",
        "mfu_percent": f"{summary['mfu'] or 0:.2f}",
        "total_tokens_M": f"{summary['tokens'] / 1e6:.1f}",
        "num_steps": summary["steps"],
        "num_params_M": f"{summary['parameters'] / 1e6:.1f}",
        "depth": summary["depth"] or 0,
    }
    print("---", *(f"{name + ':':<18}{value}" for name, value in lines.items()), sep="\n", flush=True)
