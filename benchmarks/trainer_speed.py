"""The trainer on a CPU, and the loader at the GPU's shape, against the plain versions of both.

    python -m benchmarks.trainer_speed [--rounds 7] [--steps 20]

The contenders take turns in one process, and each ratio is taken within a round.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, cycle, islice
from pathlib import Path
from time import perf_counter

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as in a run; read when torch loads

import torch

from benchmarks.plain_trainer import PlainTrainer, plain_rows, plain_weights
from harness import device, script
from harness.conditions import RunSetup, conditions
from harness.data import corpus, packing, sources
from harness.data.loader import Loader
from harness.data.tokenizer import Tokenizer
from harness.halves import in_halves
from harness.model import autocast
from harness.protocol import Device, processor_name

SCRIPT = Path(__file__).resolve().parents[1] / "trainer" / "train.py"
Contender = Callable[[], int]  # does one step, and returns its tokens
THREADS = torch.get_num_threads()


def prepare_starter(sizes: device.Sizes, folder: Path) -> tuple[Loader, Iterator[list[int]]]:
    """Our loader, and the plain one, over the same text. Its documents are cut to about a web page's size."""
    source = sources.find_source("starter", folder, large=False)
    piece = 2 * sizes.context  # the plain loader drops tails: do not charge it for more than it would drop
    corpus.build(source, sizes, folder)
    bpe = Tokenizer.load(folder / "train")
    texts = list(corpus.Text(replace(source, piece=piece)).side("train"))
    plain = plain_rows(cycle(texts), lambda text: bpe.encode(text).tolist(), sizes.context + 1)
    return Loader(packing.open_rows(folder / "train", sizes.context), 0, "cpu"), plain


def trainers(folder: Path) -> dict[str, Contender]:
    sizes = device.CPU
    loader, rows = prepare_starter(sizes, folder)
    batch = sizes.step_tokens // sizes.context

    def ours(bf16: bool) -> tuple[Contender, torch.nn.Module]:
        environment = RunSetup("cpu", sizes.vocab_size, sizes.context, bf16).as_environment()

        def enter() -> None:
            os.environ.update(environment)
            conditions.cache_clear()

        enter()
        train = script.load(SCRIPT, script.constants_to_write(SCRIPT, sizes.constants))
        model, steps = train.build_model(), count()
        optimizer = train.MuonAdamW(model)

        def learn(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
            with autocast():
                loss: torch.Tensor = train.training_loss(model, inputs, targets)
            torch.autograd.backward(loss * (len(inputs) / batch))
            return loss

        def step() -> int:
            enter()
            in_halves(learn, *loader.batch(batch, sizes.context))
            optimizer.step(next(steps), 0.0)
            model.zero_grad()
            return sizes.step_tokens

        return step, model

    in_float32, model = ours(bf16=False)
    plain = PlainTrainer(plain_weights(model), int(sizes.constants["HEAD_SIZE"]), sizes.context)

    def plain_step() -> int:
        left = torch.get_num_threads()  # `in_halves` has given half of them to its other thread
        torch.set_num_threads(THREADS)
        plain.step(torch.tensor(list(islice(rows, batch))), 0.0)
        torch.set_num_threads(left)
        return sizes.step_tokens

    contenders = {"plain": plain_step, "ours, float32": in_float32}
    if device.has_bf16(Device("cpu", "")):
        contenders["ours, bf16 (the default here)"] = ours(bf16=True)[0]
    return contenders


def loaders(folder: Path) -> dict[str, Contender]:
    loader, rows = prepare_starter(device.LARGE_GPU, folder)
    return {
        "plain": lambda: torch.tensor(list(islice(rows, 128)))[:, 1:].numel(),
        "ours": lambda: loader.batch(128, device.LARGE_GPU.context)[0].numel(),
    }


def race(title: str, contenders: dict[str, Contender], rounds: int, steps: int) -> None:
    speeds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, step in contenders.items():
            step()  # fills the caches that the last contender emptied
            began = perf_counter()
            speeds[name].append(sum(step() for _ in range(steps)) / (perf_counter() - began))
    print(title)
    for name, each in speeds.items():
        ratios = [speed / plain for speed, plain in zip(each, speeds["plain"], strict=True)]
        print(
            f"  {name:<30}{statistics.median(each):>13,.0f} tokens/s ({min(each):,.0f} to {max(each):,.0f})"
            f"  {statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", type=int, default=20)
    given = parser.parse_args()
    torch.set_flush_denormal(True)
    print(f"{processor_name()}, {THREADS} threads, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        race("Training at the CPU's sizes", trainers(Path(folder, "cpu")), given.rounds, given.steps)
        race("Loading 128 rows of 2,048", loaders(Path(folder, "gpu")), given.rounds, 1 + given.steps // 4)


if __name__ == "__main__":
    main()
