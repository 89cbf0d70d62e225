"""A workspace whose script only sleeps, for measuring the supervisor and nothing else."""

import shlex
import subprocess
import sys
from pathlib import Path

from autoresearch_tui.campaign.storage.folder import CampaignFolder, folder_for

KNOBS = 12


def make(path: Path, *, sleep: float = 0.0, winners: bool = True) -> CampaignFolder:
    """Twelve constants for the tuner. Each has a best value, or with `winners` off is at it already."""
    names = [f"KNOB_{n}" for n in range(KNOBS)]
    targets = [1 + (n + 1) / 4 if winners else 1.0 for n in range(KNOBS)]
    lines = [
        "import time",
        *(f"{name} = 1.0  # tune: 0.1..10 log" for name in names),
        f"time.sleep({sleep})",
        f"errors = [abs(a - b) for a, b in zip([{', '.join(names)}], {targets})]",
        "print(f'val_bpb: {1 + sum(errors) / 100:.6f}')",
    ]
    path.mkdir()
    (path / "train.py").write_text("\n".join(lines) + "\n")
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main"], cwd=path, check=True)
    return folder_for(path, "toy")


def command(folder: CampaignFolder, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", "autoresearch_tui", "-C", str(folder.workspace), *map(str, arguments)]


def run_command(folder: CampaignFolder, *options: object) -> list[str]:
    script = f"{shlex.quote(sys.executable)} -S train.py"
    return command(folder, "run", "--tag", "toy", "--file", "train.py", "--train-command", script, *options)
