"""One whole run with no supervisor: prepare, train, score."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.channel import CHANNEL
from harness.prepare import prepare, with_usual_speed
from harness.protocol import RECORDS_FD, import_path


def run(script: Path, data: str | None, budget: float | None, seed: int, weights: Path | None) -> int:
    prepared = with_usual_speed(prepare(data, script, by_hand=True))
    sizes = [f"{name}={change.value}" for name, change in prepared.constants.items()]
    budget = budget or prepared.budget
    for note in prepared.notes:
        print(note, file=sys.stderr)
    compiled = "compiled" if prepared.compiles else "not compiled"
    print(f"{prepared.device.name} ({prepared.attention}, {compiled}): {budget:g} s on {prepared.data}")
    if sizes:
        print(f"Sized for this device with {', '.join(sizes)}")
    sys.stdout.flush()
    with tempfile.TemporaryDirectory() as folder:
        shared = ["--script", str(script), "--weights", str(weights or Path(folder, "weights.safetensors"))]
        train = [
            "train",
            *shared,
            f"--seed={seed}",
            f"--budget={budget}",
            *(f"--set={size}" for size in sizes),
        ]
        return launch(train, prepared.env) or launch(["evaluate", *shared], prepared.env)


def launch(arguments: list[str], environment: dict[str, str]) -> int:
    environment = os.environ | environment | import_path()
    channel = [CHANNEL] if CHANNEL >= 0 else []
    environment[RECORDS_FD] = str(CHANNEL)
    status = subprocess.call(
        [sys.executable, "-P", "-m", "harness", *arguments], env=environment, pass_fds=channel
    )
    if status < 0:
        print(f"The {arguments[0]} process was killed by signal {-status}.", file=sys.stderr)
    return 1 if status < 0 else status
