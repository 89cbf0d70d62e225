"""Launches the harness's processes as a supervisor does."""

import json
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

TRAINER = Path(__file__).resolve().parents[2] / "trainer"
SCRIPT = TRAINER / "train.py"
TINY = ["DEPTH=2", "WIDTH=32", "HEAD_SIZE=16", "TOTAL_BATCH=256"]


@dataclass
class Outcome:
    status: int
    records: list[dict]
    stdout: str
    stderr: str

    @property
    def last(self):
        assert self.records, self.stderr
        return self.records[-1]

    def of_type(self, kind):
        return [record for record in self.records if record["type"] == kind]


def harness(*arguments, env=None):
    with tempfile.TemporaryFile() as channel:
        ours = {"PYTHONPATH": str(TRAINER), "AUTORESEARCH_RECORDS_FD": str(channel.fileno())}
        done = subprocess.run(
            [sys.executable, "-m", "harness", *map(str, arguments)],
            env=os.environ | ours | {"AUTORESEARCH_DEVICE": "cpu", "OMP_NUM_THREADS": "1"} | (env or {}),
            pass_fds=[channel.fileno()],
            capture_output=True,
        )
        channel.seek(0)
        records = [json.loads(line) for line in channel]
    return Outcome(done.returncode, records, done.stdout.decode(), done.stderr.decode())


class Bench:
    """The starter text, prepared, and a place to run edits of train.py on it at a tiny size."""

    def __init__(self, folder):
        self.folder = folder
        self.prepared = harness("prepare", env={"AUTORESEARCH_SCORE_TOKENS": "2048"}).last
        self.env = self.prepared["env"]

    def write(self, edits=None, source=None):
        source = source or SCRIPT.read_text()
        for old, new in (edits or {}).items():
            assert source.count(old) == 1, old
            source = source.replace(old, new)
        script = Path(tempfile.mkdtemp(dir=self.folder), "train.py")
        script.write_text(source)
        return script

    def call(self, command, script, *arguments):
        weights = script.with_name("weights.safetensors")
        return harness(command, "--script", script, "--weights", weights, *arguments, env=self.env)

    def train(self, script, constants=TINY, budget=0.2, seed=42):
        return self.call(
            "train", script, f"--budget={budget}", f"--seed={seed}", *(f"--set={c}" for c in constants)
        )

    def run(self, script, **options):
        """The outcome of the first process that fails, or else the evaluator's."""
        trained = self.train(script, **options)
        return trained if trained.status else self.call("evaluate", script)


def prose(count, seed=0):
    """Distinct documents of about 400 characters."""
    chance = random.Random(seed)
    words = ["".join(chance.choices("etaoinshré", k=chance.randint(2, 8))) for _ in range(500)]
    return [
        f"{n} " + "\n".join(" ".join(chance.choices(words, k=14)) for _ in range(5)) for n in range(count)
    ]
