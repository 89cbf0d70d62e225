"""Checks the trainer on this machine and measures it, in a few minutes and with no network.

    python -m benchmarks.gpu_check [--data NAME|PATH] [--budget 30]

It ends with a block to paste into a bug report. Runs are made as a campaign makes them, in the sandbox.
FlashAttention 3 and ClimbMix are used if an earlier `autoresearch prepare` fetched them.
"""

import argparse
import os
import platform
import shutil
import statistics
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"

import torch

from autoresearch_tui.agents import recipes
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT, Settings
from autoresearch_tui.campaign.streams import Phase, Step
from autoresearch_tui.campaign.values import Result, RunSpec
from autoresearch_tui.files import temporary_folder
from autoresearch_tui.runner.base import Job
from autoresearch_tui.runner.devices import nvml
from autoresearch_tui.runner.local import LocalRunner
from autoresearch_tui.script.constants import rewrite
from benchmarks.plain_trainer import PlainTrainer, plain_weights
from harness import attention_probe, script
from harness.channel import HarnessError
from harness.conditions import conditions
from harness.data import packing
from harness.data.loader import to_device
from harness.prepare import facts, prepare
from harness.protocol import PreparedRecord, cache_root

SCRIPT = Path(__file__).resolve().parents[1] / TEMPLATE_SCRIPT
FAILED = "FAILED"


class Speeds(list[float]):
    """Listens to a run for the tokens a second of its steps on the clock."""

    def phase(self, phase: Phase) -> None:
        if phase == "training":
            self.clear()

    def step(self, step: Step) -> None:
        self.append(step.tokens_per_second or 0.0)

    def output(self, data: bytes) -> None: ...


def describe_machine() -> Iterator[str]:
    found, driver = facts("starter"), nvml() and nvml().nvmlSystemGetDriverVersion()
    yield f"{found.device.name}, {found.device.memory_mb / 1024:.0f} GiB, driver {driver or 'unknown'}"
    yield f"{platform.platform()}, {os.cpu_count()} cores"
    yield f"Python {platform.python_version()}, torch {torch.__version__}, compiler {found.compiler}"


def measure_runs(data: str, budget: float) -> Iterator[str]:
    scratch = cache_root() / "scratch" / "gpu-check"

    def checkout(text: str, folder: Path) -> Path:
        (folder / TEMPLATE_SCRIPT).parent.mkdir()
        (folder / TEMPLATE_SCRIPT).write_text(text, encoding="utf-8")
        return folder

    template = SCRIPT.read_text(encoding="utf-8")
    with (
        temporary_folder(scratch) as workspace,
        closing(LocalRunner(Settings(data=data, budget=budget), workspace, "gpu-check")) as runner,
    ):
        preparation = runner.prepare(checkout(template, workspace), lambda *_: None, threading.Event())
        here, sized = preparation.conditions, rewrite(template, preparation.sizes)
        yield f"Attention {here.attention}, compiled: {here.compiled}, sandbox {here.sandbox}, data {data}"
        yield f"Sizes: {', '.join(map('='.join, preparation.sizes.items()))}"
        yield from here.remarks
        reference = None if here.wall_clock else here.reference_seconds
        for label, text, seconds in (
            ("First run", sized, budget / 4),
            ("Second run", sized, budget),
            ("With every recipe", with_recipes(sized, here.device_kind), budget),
        ):
            with temporary_folder(scratch) as code, temporary_folder(scratch) as folder:
                job = Job(RunSpec(0, budget=seconds), checkout(text, code), folder, reference=reference)
                result = runner.run(job, speeds := Speeds(), threading.Event())
            yield f"{label}, {seconds:g} s: {describe_run(result, speeds)}"
    shutil.rmtree(scratch)


def with_recipes(text: str, device_kind: str) -> str:
    for recipe in recipes.for_device(device_kind):
        text = recipe.apply(text) or text
    return text


def describe_run(result: Result, speeds: list[float]) -> str:
    if result.score is None:
        return f"{FAILED}: {result.cause}: {result.detail}\n{result.excerpt}"
    outside = f"{result.phases['starting']:.1f} s to start, {result.phases['scoring']:.1f} s to score"
    return (
        f"{statistics.median(speeds):,.0f} tokens/s ({min(speeds):,.0f} to {max(speeds):,.0f}), "
        f"{result.memory_gb:.1f} GiB, {outside}, val_bpb {result.score:.4f} {result.spoiled}".strip()
    )


def check_mathematics(data: str) -> Iterator[str]:
    prepared = prepare(data, SCRIPT, by_hand=True)
    os.environ.update(prepared.env)
    for name in attention_probe.PREFERRED if prepared.device.kind == "cuda" else ["sdpa"]:
        yield f"Attention {name}: {check_backend(name, prepared)}"
    yield check_step({name: change.value for name, change in prepared.constants.items()})


def check_backend(name: str, prepared: PreparedRecord) -> str:
    here = conditions()
    try:
        kernel = attention_probe.fetch(name, cache_root())
        backend = attention_probe.Backend(name, here.compiles, here.bf16, kernel)
        attention_probe.check(backend, here.device, prepared.env)
    except HarnessError as problem:
        return f"unusable: {problem}"
    return "agrees with masked SDPA"


def check_step(sizes: dict[str, str]) -> str:
    """Eight steps as a run takes them, against the plain trainer in float32 from the same weights."""
    here = conditions()
    train = script.load(SCRIPT, sizes | {"DEPTH": "4"})
    model = train.build_model()
    for (
        p
    ) in model.blocks.parameters():  # from zeros, some first gradients are rounding error that Adam magnifies
        p.data += 0.02 * torch.randn_like(p)
    weights = {name: p.float() for name, p in plain_weights(model).items()}
    plain = PlainTrainer(weights, model.config.head_size, here.context)
    optimizer, loss_of = train.MuonAdamW(model), train.compiled(train.training_loss)
    rows, errors = packing.open_rows(Path(here.train_folder), here.context), []
    for step in range(8):
        batch = to_device(rows[8 * step : 8 * step + 8], here.device)
        with train.autocast():
            loss = loss_of(model, batch[:, :-1].contiguous(), batch[:, 1:].contiguous())
        loss.backward()
        optimizer.step(step, step / 8)
        model.zero_grad()
        errors.append(abs(loss.item() / plain.step(batch, step / 8) - 1))
    verdict = "agree" if all(error < 0.02 for error in errors) else f"{FAILED} to agree"
    return f"Eight steps {verdict} with a plain trainer's in float32: the loss is off by {max(errors):.2%}."


def lines_of(part: Callable[[], Iterator[str]]) -> Iterator[str]:
    """A part that fails belongs in the report, and does not stop the others."""
    try:
        yield from part()
    except Exception as error:
        yield f"{FAILED}: {type(error).__name__}: {error}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", help="default: the device's own if it is prepared, or else starter")
    parser.add_argument("--budget", type=float, default=30, help="seconds of the longest run")
    given, report = parser.parse_args(), []

    def data() -> str:
        return given.data or (found.data if (found := facts(None)).data_ready else "starter")

    for part in (
        describe_machine,
        lambda: measure_runs(data(), given.budget),
        lambda: check_mathematics(data()),
    ):
        for line in lines_of(part):
            print(line, file=sys.stderr, flush=True)
            report.append(line.replace(str(Path.home()), "~"))
    print("\nFor a bug report:\n```text", *report, "```", sep="\n")
    return any(FAILED in line for line in report)


if __name__ == "__main__":
    sys.exit(main())
