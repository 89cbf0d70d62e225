"""Checks the trainer on a GPU and measures it, within eight minutes and with no network.

    python -m benchmarks.gpu_check [--data NAME|PATH] [--budget 30]

FlashAttention 3 is included if an earlier `autoresearch prepare` fetched it. The text is the installed
packages' source, unless --data names other. With --budget 300 --minutes 30 the runs are full length.
Without a GPU it goes through the same steps at the CPU's sizes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

SCRIPT = Path(__file__).resolve().parents[1] / "trainer" / "train.py"
os.environ["HF_HUB_OFFLINE"] = "1"

import torch  # noqa: E402

from benchmarks.plain_trainer import PlainTrainer  # noqa: E402
from harness import attention_probe, script  # noqa: E402
from harness.channel import HarnessError  # noqa: E402
from harness.conditions import conditions  # noqa: E402
from harness.data import packing  # noqa: E402
from harness.data.loader import to_device  # noqa: E402
from harness.prepare import prepare  # noqa: E402
from harness.protocol import RECORDS_FD, PreparedRecord, cache_root  # noqa: E402

PUBLISHED = {
    "TOTAL_BATCH": "2**18", "DEPTH": "9", "EMBEDDING_LR": "0.9", "VALUE_EMBEDDING_DECAY": "0.003",
    "EMBEDDING_DECAY": "0.001", "HEAD_DECAY": "0.01", "WINDOW_PATTERN": "'SSSSL'",
    "ROTARY_BASE": "200_000", "HEAD_LR": "0.005", "WARMDOWN": "0.75", "FINAL_LR": "0.05", "X0_INIT": "0.05",
    "INIT_SCALE": "0.68", "SHORT_WINDOW_DIVISOR": "8",
}  # fmt: skip


def check_backend(name: str, prepared: PreparedRecord) -> str:
    here = conditions()
    try:
        backend = attention_probe.Backend(
            name, here.compiles, here.bf16, attention_probe.fetch(name, cache_root())
        )
        attention_probe.check(backend, here.device, prepared.env)
    except HarnessError as problem:
        return f"  {name}: unusable: {problem}"
    return f"  {name}: agrees with masked SDPA{' (chosen)' * (name == here.attention)}"


def check_step(sizes: dict[str, str]) -> bool:
    """Eight steps as a run takes them, against the plain trainer in float32 from the same weights."""
    here = conditions()
    train = script.load(SCRIPT, sizes | {"DEPTH": "4"})
    model = train.build_model()
    for matrix in model.matrices():  # from zeros, some first gradients are rounding error that Adam magnifies
        matrix.data += 0.02 * torch.randn_like(matrix)
    weights = {name.removeprefix("layers."): p.float() for name, p in model.named_parameters()}
    plain = PlainTrainer(weights, model.shape.head_size, here.context)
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
    agrees = all(error < 0.02 for error in errors)
    print(f"The step {'agrees' if agrees else 'DISAGREES'} with the plain one: off by {max(errors):.2%}.")
    return agrees


def launch(arguments: list[str], deadline: float) -> list[dict[str, Any]]:
    with tempfile.TemporaryFile() as channel:
        subprocess.run(
            [sys.executable, "-m", "harness", *arguments],
            cwd=SCRIPT.parents[1],
            env=os.environ | {RECORDS_FD: str(channel.fileno())},
            pass_fds=[channel.fileno()],
            stdout=subprocess.DEVNULL,
            timeout=deadline - perf_counter(),
            check=True,
        )
        channel.seek(0)
        return [json.loads(line) for line in channel]


def measure(label: str, constants: dict[str, str], budget: float, deadline: float) -> bool:
    began = perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        weights = f"--weights={folder}/weights.safetensors"
        settings = [f"--set={name}={value}" for name, value in constants.items()]
        try:
            arguments = ["train", weights, f"--budget={budget}", "--reference=0", *settings]
            *records, trained = launch(arguments, deadline)
            score = launch(["evaluate", weights], deadline)[-1]
        except subprocess.SubprocessError as error:
            out_of_time = isinstance(error, subprocess.TimeoutExpired)
            print(f"  {label}: {'not measured: out of time' if out_of_time else 'FAILED'}")
            return out_of_time
    speeds = [record["tokens_per_second"] for record in records if record.get("seconds")]
    print(
        f"  {label}: {statistics.median(speeds):,.0f} tokens/s ({min(speeds):,.0f} to {max(speeds):,.0f}), "
        f"{trained['memory_mb'] / 1024:.1f} GiB, {perf_counter() - began - trained['seconds']:.1f} s outside "
        f"training, val_bpb {score['val_bpb']:.4f} after {budget:g} s"
    )
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default=sysconfig.get_path("purelib"))
    parser.add_argument("--budget", type=float, default=30)
    parser.add_argument("--minutes", type=float, default=7.8, help="stop measuring after this long")
    given = parser.parse_args()
    deadline = perf_counter() + 60 * given.minutes
    prepared = prepare(given.data, SCRIPT, by_hand=True)
    os.environ.update(prepared.env)
    sizes = {name: change.value for name, change in prepared.constants.items()}
    print(
        f"{prepared.device.name}, torch {torch.__version__}, compiled: {prepared.compiles}",
        *prepared.notes,
        sep="\n",
    )
    with ThreadPoolExecutor() as pool:
        print(*pool.map(lambda name: check_backend(name, prepared), attention_probe.PREFERRED), sep="\n")
    passed = [check_step(sizes)]
    torch.cuda.empty_cache()
    half = str(int(sizes.get("MICRO_BATCH", script.TEMPLATE["MICRO_BATCH"])) // 2)
    print("H100 goals: 2.0M tokens/s, 22 GiB, 8 s outside training, the same score in half the time.")
    for label, constants, share in (
        ("defaults, first run", sizes, 0.1),
        ("defaults, warm", sizes, 1),
        ("half the micro-batch, first run", sizes | {"MICRO_BATCH": half}, 0.3),
        ("published settings, first run", PUBLISHED | sizes, 0.5),
    ):
        passed.append(measure(label, constants, share * given.budget, deadline))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
