"""The training process: runs the script's `main()`, then saves what it trained."""

from pathlib import Path
from time import perf_counter
from types import ModuleType

import msgspec
import torch

import harness.attention
import harness.halves  # noqa: F401  (both are loaded now, so that the seal covers them)
from harness.channel import HarnessError, send
from harness.clock import Budget
from harness.conditions import conditions
from harness.model import load_script, save_weights
from harness.protocol import TrainedRecord
from harness.run import REQUESTS, RUNS, Request, Run
from harness.speed import Reference


def train(script: Path, constants: dict[str, str], weights: Path, seed: int, budget: Budget) -> None:
    began = perf_counter()
    _, run, trained = run_script(script, constants, seed, budget)
    stored = {"constants": constants, "seed": seed, "total_seconds": perf_counter() - began}
    save_weights(run._model, weights, msgspec.structs.asdict(trained) | stored)
    send(trained)


def run_script(
    script: Path, constants: dict[str, str], seed: int, budget: Budget
) -> tuple[ModuleType, Run, TrainedRecord]:
    if conditions().compiles:
        # Each shape of parameter or batch is a graph. Past torch's limit of 8, the rest run uncompiled.
        torch._dynamo.config.recompile_limit = 64
    reference = Reference() if budget.usual else None
    try:
        module, seal = load_script(script, constants, seed)
        check = seal.check  # bound before `main()` can replace it
        REQUESTS.append(Request(seed, budget, reference, seal))
        try:
            module.main()
        finally:
            print(flush=True)  # ends the line of steps
        check()
        if not RUNS:
            raise HarnessError("The script's main() must train through harness.run.Run.")
        run = RUNS[0]
        depth = getattr(module, "DEPTH", None)
        return module, run, run._finish(depth if isinstance(depth, int) else None)
    finally:
        if reference:
            reference.close()
