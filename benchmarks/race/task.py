"""What every contender gets: the trainer at this device's sizes, its data, a budget and a night's length."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from autoresearch_tui.agents.recipes import Recipe, for_device
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT
from autoresearch_tui.script.constants import rewrite
from benchmarks.race import streams

ROOT = Path(__file__).resolve().parents[2]
PYTHON = [sys.executable, "-P"]
AUTORESEARCH = [*PYTHON, "-m", "autoresearch_tui"]
WALL_CLOCK = "--reference=0"


class Night(msgspec.Struct):
    bests: list[tuple[float, str]]  # each script that became the best, and at which second
    ideas: int  # decided in time

    def best_at(self, seconds: float, baseline: str) -> str:
        return next((script for at, script in reversed(self.bests) if at <= seconds), baseline)


class Task(msgspec.Struct):
    budget: float
    seconds: float  # of a night
    thinking: float  # seconds for each idea of a stream
    baseline: str
    device_kind: str
    environment: dict[str, str]  # of a run

    @classmethod
    def prepared(cls, budget: float, seconds: float, thinking: float, start: list[str]) -> "Task":
        command = [*PYTHON, "-m", "harness", "prepare"]
        prepared = json.loads(subprocess.check_output(command, cwd=ROOT))
        sizes = {name: change["value"] for name, change in prepared["constants"].items()}
        baseline = rewrite((ROOT / TEMPLATE_SCRIPT).read_text(encoding="utf-8"), sizes)
        library = {recipe.name: recipe for recipe in for_device(prepared["device"]["kind"])}
        for name in start:
            if name not in library or not (edited := library[name].apply(baseline)):
                sys.exit(f"The recipe {name} does not apply here. This device has {', '.join(library)}.")
            baseline = edited
        return cls(budget, seconds, thinking, baseline, prepared["device"]["kind"], prepared["env"])

    def stream(self, number: int) -> list[Recipe]:
        return streams.stream(number, self.baseline, self.device_kind)

    def cold_command(self, script: Path | str, seed: int, *options: str) -> list[str]:
        program = str(Path(__file__).with_name("cold_run.py"))
        return [*PYTHON, program, str(script), f"--seed={seed}", f"--budget={self.budget}", *options]

    def cold_run(self, script: str, seed: int, *options: str, timeout: float | None = None) -> float | None:
        """The score, or None after a crash. Raises TimeoutExpired."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "train.py")
            file.write_text(script, encoding="utf-8")
            with subprocess.Popen(
                self.cold_command(file, seed, *options),
                env=os.environ | self.environment | {"TMPDIR": folder},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                process_group=0,
            ) as process:
                try:
                    output = process.communicate(timeout=timeout)[0]
                except BaseException:
                    os.killpg(process.pid, signal.SIGKILL)
                    raise
        if found := re.search(r"^val_bpb: +(\S+)$", output, re.MULTILINE):
            return float(found[1])
        print(f"A run crashed: {output[-300:]}", file=sys.stderr)
        return None
