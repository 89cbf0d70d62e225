"""The steps that one script and seed make on a quiet machine, and beside one busy process a core.

python -m benchmarks.steady_clock [--budget 20] [--rounds 4]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from autoresearch_tui.runner.devices import usable_cores
from harness import protocol

SCRIPT = Path(__file__).resolve().parents[1] / "trainer" / "train.py"
HARNESS = [sys.executable, "-P", "-m", "harness"]


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    children = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for child in children:
            child.kill()
            child.wait()


def train(environment: dict[str, str], *options: str) -> protocol.TrainedRecord:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "records").open("w+b") as channel:
        subprocess.run(
            [*HARNESS, "train", f"--script={SCRIPT}", f"--weights={folder}/weights", *options],
            env=os.environ | environment | {protocol.RECORDS_FD: str(channel.fileno())},
            pass_fds=[channel.fileno()],
            stdout=subprocess.DEVNULL,
            check=True,
        )
        channel.seek(0)
        return next(it for it in map(protocol.decode, channel) if isinstance(it, protocol.TrainedRecord))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--budget", type=float, default=20.0)
    parser.add_argument("--rounds", type=int, default=4)
    given = parser.parse_args()
    prepared = json.loads(subprocess.check_output([*HARNESS, "prepare", f"--script={SCRIPT}"]))
    options = [f"--set={name}={size['value']}" for name, size in prepared["constants"].items()]
    options.append(f"--budget={given.budget}")
    cases = {
        "quiet": (0, []),
        "busy": (len(usable_cores()), []),
        "quiet, by the wall clock": (0, ["--reference=0"]),
    }
    runs: dict[str, list[protocol.TrainedRecord]] = {name: [] for name in cases}
    for _ in range(given.rounds):
        for name, (load, more) in cases.items():
            with busy_processes(load):
                runs[name].append(train(prepared["env"], *options, *more))
    for name, records in runs.items():
        steps = [record.steps for record in records]
        a_step = fmean(record.real_seconds / (record.steps - record.warmup_steps) for record in records)
        print(f"{name}: {fmean(steps):.1f} steps {steps}, {1000 * a_step:.1f} real ms a step")


if __name__ == "__main__":
    main()
