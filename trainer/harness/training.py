"""The training process: runs the script's `main()`, then saves what it trained."""

import json
import os
import time
from pathlib import Path

import psutil
import torch

import harness.attention
import harness.halves  # noqa: F401  (both are loaded now, so that the seal covers them)
from harness.channel import UserError, send
from harness.clock import Trial
from harness.conditions import conditions
from harness.model import load_script, save_weights
from harness.run import ORDERS, RUNS, Order


def train(script: Path, constants: dict[str, str], weights: Path, seed: int, budget: float) -> None:
    if conditions().compiles:
        # Each shape of parameter or batch is a graph. Past torch's limit of 8, the rest run uncompiled.
        torch._dynamo.config.recompile_limit = 64
    trial = Trial(**json.loads(os.environ.pop("AUTORESEARCH_TRIAL", "{}")))
    module, seal = load_script(script, constants, seed)
    check = seal.check
    ORDERS.append(Order(seed, budget, trial, seal))
    try:
        module.main()
    finally:
        print(flush=True)  # ends the line of steps
    check()
    if not RUNS:
        raise UserError("The script's main() must train through harness.run.Run.")
    run = RUNS[0]
    depth = getattr(module, "DEPTH", None)
    summary = run._finish() | {"depth": depth if isinstance(depth, int) else None}
    elapsed = time.time() - psutil.Process().create_time()
    stored = {"constants": constants, "seed": seed, "total_seconds": elapsed}
    save_weights(run._model, weights, summary | stored)
    send("trained", **summary)
