"""The trainer on a CPU against the original at its best, and the loader against a plain one.

    python -m benchmarks.trainer_speed [--rounds 5] [--seconds 3]

The original at its best is compiled_trainer.py, with torch's own threads and OpenMP's own waiting. Ours is
a real `harness train`, by the wall clock. In each round each gets a process of its own, and ratios are taken
within the round. Start-up and compiling are not timed, and compiled code is cached for the next time.
"""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter

import torch

from benchmarks.compiled_trainer import CompiledTrainer
from benchmarks.plain_trainer import plain_rows, plain_weights
from harness import device, script
from harness.conditions import FREE_STEPS, VARIABLE, conditions
from harness.data import corpus, packing, sources
from harness.data.loader import Loader
from harness.data.tokenizer import Tokenizer
from harness.model import read_summary
from harness.protocol import processor_name

ROOT = Path(__file__).resolve().parents[1]
SCRIPT = ROOT / "trainer" / "train.py"
CONSTANTS = script.constants_to_write(SCRIPT, device.CPU.constants)
TUNING = ("OMP_", "GOMP_", "KMP_", "MKL_", "MALLOC_", "GLIBC_")  # the original leaves these alone
Contender = Callable[[], float]  # takes one turn, and returns its tokens a second


def plain_loader(sizes: device.Sizes, train_folder: Path) -> Iterator[list[int]]:
    """Over starter text cut to about a web page's size: it drops tails, and is not charged for longer."""
    source = replace(sources.find_source("starter", ROOT, large=False), piece=2 * sizes.context)
    bpe, texts = Tokenizer.load(train_folder), list(corpus.Text(source).side("train"))
    return plain_rows(cycle(texts), lambda text: bpe.encode(text).tolist(), sizes.context + 1)


def speed_of(step: Callable[[], int], seconds: float) -> float:
    began, tokens = perf_counter(), 0
    while perf_counter() < began + seconds:
        tokens += step()
    return tokens / (perf_counter() - began)


def original_speed(seconds: float) -> float:
    """In the original's own process."""
    sizes, here = device.CPU, conditions()
    torch.set_flush_denormal(True)
    torch._dynamo.config.recompile_limit = 64  # a graph for each shape of parameter
    weights = plain_weights(script.load(SCRIPT, CONSTANTS).build_model())
    trainer = CompiledTrainer(weights, int(sizes.constants["HEAD_SIZE"]), sizes.context, here.bf16)
    rows = plain_loader(sizes, Path(here.train_folder))

    def step() -> int:
        trainer.step(torch.tensor(list(islice(rows, sizes.step_tokens // sizes.context))), 0.0)
        return sizes.step_tokens

    for _ in range(FREE_STEPS):
        step()
    gc.collect()
    gc.freeze()
    gc.disable()
    return speed_of(step, seconds)


def python(environment: dict[str, str], *arguments: str) -> str:
    return subprocess.check_output([sys.executable, "-m", *arguments], cwd=ROOT, env=environment, text=True)


def trainers(folder: Path, seconds: float) -> dict[str, Contender]:
    on_cpu = os.environ | {"AUTORESEARCH_DEVICE": "cpu"}
    prepared = on_cpu | json.loads(python(on_cpu, "harness", "prepare"))["env"]
    setup = json.loads(prepared[VARIABLE])

    def original() -> float:
        untuned = {name: value for name, value in prepared.items() if not name.startswith(TUNING)}
        return float(python(untuned, "benchmarks.trainer_speed", "--original", f"--seconds={seconds}"))

    def ours(**changes: bool) -> float:
        weights = folder / "weights.safetensors"
        options = [f"--weights={weights}", f"--budget={seconds}", "--reference=0"]
        options += [f"--set={name}={value}" for name, value in CONSTANTS.items()]
        python(prepared | {VARIABLE: json.dumps(setup | changes)}, "harness", "train", *options)
        trained = read_summary(weights)
        return float((trained["tokens"] - trained["warmup_tokens"]) / trained["real_seconds"])

    precision = "bf16" if setup["bf16"] else "float32"
    return {
        f"the original, {precision}, compiled": original,
        "ours, as a run gets it": ours,
        "ours, compiled": partial(ours, compiles=True),
    }


def loaders(folder: Path, seconds: float) -> dict[str, Contender]:
    sizes = device.LARGE_GPU
    corpus.build(sources.find_source("starter", ROOT, large=False), sizes, folder)
    loader = Loader(packing.open_rows(folder / "train", sizes.context), 0, "cpu")
    rows = plain_loader(sizes, folder / "train")
    return {
        "plain": partial(speed_of, lambda: torch.tensor(list(islice(rows, 128)))[:, 1:].numel(), seconds),
        "ours": partial(speed_of, lambda: loader.batch(128, sizes.context)[0].numel(), seconds),
    }


def race(title: str, contenders: dict[str, Contender], rounds: int) -> None:
    """Against the first contender. Every other round is in reverse order."""
    speeds: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in reversed(speeds) if number % 2 else speeds:
            speeds[name].append(contenders[name]())
            print(f"Round {number + 1}, {name}: {speeds[name][-1]:,.0f}", file=sys.stderr)
    print(f"{title}: the median (and the range)")
    for name, each in speeds.items():
        ratios = [speed / first for speed, first in zip(each, next(iter(speeds.values())), strict=True)]
        print(
            f"  {name:<32}{statistics.median(each):>13,.0f} tokens/s ({min(each):,.0f} to {max(each):,.0f})"
            f"  {statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3.0, help="of training in each turn")
    parser.add_argument("--original", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.original:
        print(original_speed(given.seconds))
        return
    print(f"{processor_name()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        race("Training at the CPU's sizes", trainers(Path(folder), given.seconds), given.rounds)
        race("Loading 128 rows of 2,048", loaders(Path(folder), given.seconds / 6), given.rounds)


if __name__ == "__main__":
    main()
