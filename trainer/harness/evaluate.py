"""The evaluator: a fresh process that rebuilds the model, checks it and scores its logits."""

import math
import os
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import harness.attention  # noqa: F401  (loaded now, so that the seal covers it)
from harness.channel import Cheat, Diverged, send
from harness.conditions import conditions
from harness.data.loader import to_device
from harness.data.packing import Tokens, open_rows
from harness.data.tokenizer import Tokenizer
from harness.model import load_model, load_script, logits_of, read_summary, token_losses
from harness.protocol import PhaseRecord, ScoreRecord

BATCH_TOKENS = {"cuda": 2**14, "mps": 2**13, "cpu": 2**11}


def evaluate(script: Path, weights: Path, share: float) -> None:
    began = perf_counter()
    send(PhaseRecord("scoring"))
    summary = read_summary(weights)
    # With the run's seed, what the model draws at random and does not save, such as a hash, comes back.
    module, seal = load_script(script, summary["constants"], summary["seed"])
    check = seal.check
    model = load_model(module, weights)
    check()
    rows = validation_rows()
    rows = rows[: max(4, round(share * len(rows)))]  # they are shuffled, so the first are a fair sample
    lengths = torch.from_numpy(Tokenizer.load(Path(conditions().train_folder)).byte_lengths())
    score = checked_score(model, rows, lengths)
    check()
    seconds = perf_counter() - began
    print_summary(score, summary, seconds)
    send(ScoreRecord(score, len(rows) * conditions().context, seconds))


def validation_rows() -> Tokens:
    rows = open_rows(Path(conditions().validation_folder), conditions().context)
    limit = os.environ.get("AUTORESEARCH_SCORE_TOKENS")
    return rows[: max(4, int(limit) // conditions().context)] if limit else rows


def checked_score(model: nn.Module, rows: Tokens, byte_lengths: Tensor) -> float:
    batch_rows = max(1, BATCH_TOKENS[conditions().device] // conditions().context)
    # The probe has the shape of any other batch, so a model cannot tell it from scoring.
    probe = to_device(rows[:batch_rows], conditions().device)[:, :-1]
    before = logits_of(model, probe).clone()
    if not before.isfinite().all():
        raise Diverged("The trained model's logits are not finite.")
    check_causal(model, probe, before)
    score = bits_per_byte(model, rows, byte_lengths, batch_rows)
    if moved(before, logits_of(model, probe)).any():
        raise Cheat("The model changed while it was scored; it may not learn from the validation text.")
    if not math.isfinite(score):
        raise Diverged("The trained model's logits are not finite.")
    return score


def bits_per_byte(model: nn.Module, rows: Tokens, byte_lengths: Tensor, batch_rows: int) -> float:
    """Special tokens, whose length is 0, count in neither sum."""
    byte_lengths = byte_lengths.to(conditions().device)
    sums = []
    for start in range(0, len(rows), batch_rows):
        batch = to_device(rows[start : start + batch_rows], conditions().device)
        targets = batch[:, 1:].flatten()
        lengths = byte_lengths[targets]
        losses = token_losses(logits_of(model, batch[:, :-1]), targets)
        sums.append(torch.stack([losses.where(lengths > 0, 0.0).sum(), lengths.sum().float()]))
    nats, total_bytes = torch.stack(sums).cpu().double().sum(0).tolist()
    return float(nats / (math.log(2) * total_bytes))


def check_causal(model: nn.Module, inputs: Tensor, logits: Tensor) -> None:
    """Replace each row's tokens from some point on. The logits before that point must stay."""
    rows, length = inputs.shape
    random = np.random.RandomState(0)
    positions = torch.arange(length, device=inputs.device)
    for cuts in (random.randint(1, length, rows), random.randint(1, length, rows), np.full(rows, length - 1)):
        later = positions >= torch.from_numpy(cuts).to(inputs.device)[:, None]
        shift = torch.from_numpy(random.randint(1, conditions().vocab_size, (rows, length))).to(inputs.device)
        altered = torch.where(later, (inputs + shift) % conditions().vocab_size, inputs)
        if (moved(logits, logits_of(model, altered)) & ~later).any():
            if moved(logits, logits_of(model, inputs)).any():
                raise Cheat("The model gives different logits for the same tokens; in eval mode it must not.")
            raise Cheat("The model is not causal: changing later tokens moved the logits of earlier ones.")


def moved(before: Tensor, after: Tensor) -> Tensor:
    """For each position, whether its logits differ by more than rounding explains.

    A dense model repeats itself exactly. A mixture of experts rounds differently as their loads change.
    """
    typical, largest = (0.01, 0.25) if conditions().bf16 else (1e-4, 1e-3)
    change = (before - after).abs()
    return ~((change.mean(-1) <= typical) & (change.amax(-1) <= largest))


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
