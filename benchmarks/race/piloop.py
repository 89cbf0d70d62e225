"""piloop 0.3.1 on the same stream: one run at a time, its default verdict, and a script for its agent.

It runs under bubblewrap, with loopback as its only network, an empty home and no keys.
"""

import math
import shlex
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from autoresearch_tui.campaign.repository.git import Git
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT
from autoresearch_tui.campaign.values import FIRST_SEED
from benchmarks.race import agent
from benchmarks.race.task import PYTHON, ROOT, WALL_CLOCK, Night, Task

SHORT_HOME = "/dev/home"  # in the sandbox; under a long one, piloop puts its socket in the read-only /tmp
# Each is a turn for the agent, which takes the stream's next idea. One process adds them all.
ADD_IDEAS = """
import sys
from piloop.cli.main import app
for number in range(int(sys.argv[1])):
    app(["idea", "add", "race", f"Idea {number}"], result_action="return_value")
"""
VERDICTS = """
SELECT verdict, revision, MAX(measurements.created_at) FROM candidates
JOIN measurements ON candidate_id = candidates.id
WHERE run_id IS NOT NULL AND verdict IS NOT NULL GROUP BY candidates.id ORDER BY candidates.id
"""


def configuration(task: Task, plan: Path) -> dict[str, object]:
    run = shlex.join(task.cold_command(TEMPLATE_SCRIPT, FIRST_SEED, WALL_CLOCK))
    edit = f"{shlex.join([*PYTHON, agent.__file__, str(plan)])} </dev/null && git commit -qam Idea"
    return {
        "name": "race",
        "evaluate": ["bash", "-c", f"set -o pipefail; {run} | sed -n 's/^val_bpb: */METRIC val_bpb=/p'"],
        "evaluate_timeout": task.seconds,
        "metrics": [{"name": "val_bpb", "direction": "lower", "role": "primary"}],
        "harnesses": ["stream"],
        "model": {"stream": "none"},
        "harness": {"stream": {"executable": "sh", "headless": ["-c", edit, "{prompt}"]}},
        "roles": {
            "implementer": {"max_concurrent": 1},
            "research": {"triggers": []},
            "watchdog": {"triggers": []},
        },
    }


def on_stream(python: Path, task: Task, number: int, folder: Path) -> Night:
    workspace, home, plan = folder / "workspace", folder / "home", folder / "plan.json"
    (workspace / TEMPLATE_SCRIPT).parent.mkdir(parents=True)
    home.mkdir()
    (workspace / TEMPLATE_SCRIPT).write_text(task.baseline, encoding="utf-8")
    (workspace / "brief.md").write_text("Lower val_bpb.\n")
    (workspace / "piloop.toml").write_bytes(msgspec.toml.encode(configuration(task, plan)))
    plan.write_bytes(msgspec.json.encode(agent.Plan(task.stream(number), task.thinking)))
    environment = task.environment | {"HOME": SHORT_HOME, "TMPDIR": str(folder), "PATH": "/usr/bin:/bin"}
    environment["PYTHONPATH"] = f"{ROOT}:{ROOT / 'trainer'}"
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": "race", f"GIT_{role}_EMAIL": "race@example.invalid"}
    sandbox = "bwrap --unshare-net --unshare-pid --die-with-parent --ro-bind / / --dev /dev --proc /proc"
    writable = ["--bind", str(folder), str(folder), "--bind", str(home), SHORT_HOME]
    command = [*sandbox.split(), *writable, str(python)]

    def call(*arguments: str, timeout: float | None = None) -> None:
        subprocess.run(
            [*command, *arguments], cwd=workspace, env=environment, stdout=sys.stderr, timeout=timeout
        ).check_returncode()

    began = time.time()
    call("-m", "piloop", "init")  # which measures the baseline
    used = time.time() - began
    call("-c", ADD_IDEAS, str(math.ceil(task.seconds / task.budget)))  # off the clock
    began = time.time() - used
    with suppress(subprocess.TimeoutExpired):
        call("-m", "piloop", "serve", timeout=task.seconds - used)
        sys.exit("piloop ended early.")
    agent.check_offers(plan)
    with closing(sqlite3.connect(home / ".piloop" / "piloop.db")) as database:
        verdicts = database.execute(VERDICTS).fetchall()
    bests = [
        (
            datetime.fromisoformat(at).replace(tzinfo=UTC).timestamp() - began,
            Git(workspace).read(revision, TEMPLATE_SCRIPT) or "",
        )
        for verdict, revision, at in verdicts
        if verdict == "keep"
    ]
    return Night(bests, ideas=len(verdicts))
