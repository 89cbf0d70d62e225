"""Times every quick subcommand on finished campaigns, from the shell's point of view.

    python -m benchmarks.command_speed [WORKSPACE ...]

It runs one of 100 instant experiments first. `soak --keep DIR` leaves one of 2,000.
Each workspace is copied, so the controls change nothing in it.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from autoresearch_tui.campaign.folder import CampaignFolder, campaigns
from autoresearch_tui.campaign.reader import CampaignReader
from benchmarks import toy

REPEATS = 5


def rounds(folder: CampaignFolder) -> list[list[str]]:
    """Commands in an order that can be repeated."""
    best = str(CampaignReader(folder).state.best_id)
    lines = (
        f"status, status --json, history, history --json, show {best}, show {best} --diff, "
        f"show {best} --log, export, export --patch, report, pause, resume, set ask never, say hello, "
        f"revert {best}, undo"
    )
    return [line.split() for line in lines.split(", ")]


def timed(folder: CampaignFolder) -> dict[str, float]:
    seconds: dict[str, list[float]] = {}
    for arguments in rounds(folder) * REPEATS:
        began = time.perf_counter()
        subprocess.run(toy.command(folder, *arguments), check=True, stdout=subprocess.DEVNULL)
        name = " ".join(word for word in arguments if not word.isdigit())
        seconds.setdefault(name, []).append(time.perf_counter() - began)
    return {name: median(times) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspaces", nargs="*", type=Path)
    workspaces = parser.parse_args().workspaces
    with tempfile.TemporaryDirectory() as scratch:
        small = toy.make(Path(scratch, "small"))
        subprocess.run(toy.run_command(small, "--experiments", 100), check=True, stdout=subprocess.DEVNULL)
        copies = [shutil.copytree(path, Path(scratch, str(n))) for n, path in enumerate(workspaces)]
        folders = [small, *(campaigns(path)[0] for path in copies)]
        print("| Command |", *(f"{CampaignReader(folder).state.ideas:,} experiments |" for folder in folders))
        columns = [timed(folder) for folder in folders]
    for name in columns[0]:
        print(f"| `{name}` |", *(f"{column[name]:.2f} s |" for column in columns))


if __name__ == "__main__":
    main()
