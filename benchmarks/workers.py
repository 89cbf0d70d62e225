"""Experiments an hour on eight workers against one, with a trainer that only sleeps.

    python -m benchmarks.workers [--sleep 4] [--seconds 90]

Two cases bracket a real night: no idea wins, and a fresh script where many do. Each winner that was measured
against an older best is merged and measured again, which one worker never pays for.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from autoresearch_tui.campaign.storage.folder import CampaignFolder
from autoresearch_tui.campaign.storage.reader import CampaignReader
from benchmarks import toy


def pace(folder: CampaignFolder, since: float) -> tuple[float, str]:
    """Verdicts an hour, and what they won. The first seconds, with the baseline alone, are left out."""
    state = CampaignReader(folder).state
    assert state.deadline
    start = state.created + since
    rows = [row for row in state.experiments if row.decided and start < row.decided <= state.deadline]
    assert state.best
    kept = sum(row.status == "kept" for row in rows) / len(rows)
    return len(rows) / (state.deadline - start) * 3600, f"{kept:.0%} kept, score {state.best.score:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sleep", type=float, default=4, help="seconds a run")
    parser.add_argument("--seconds", type=float, default=120, help="length of each campaign")
    parser.add_argument("--only", choices=["no", "many"], help="winners: one case alone")
    options = parser.parse_args()
    for winners in (False, True) if not options.only else [options.only == "many"]:
        with tempfile.TemporaryDirectory() as scratch:
            folders = {
                n: toy.make(Path(scratch, str(n)), sleep=options.sleep, winners=winners) for n in (1, 8)
            }
            hours = ("--hours", options.seconds / 3600)
            commands = [toy.run_command(folder, "--workers", n, *hours) for n, folder in folders.items()]
            for child in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]:
                child.wait()
            (one, won_one), (eight, won_eight) = (pace(f, 5 * options.sleep) for f in folders.values())
        print(
            f"{'many winners' if winners else 'no winners'}: {one:.0f} an hour on 1 worker "
            f"({won_one}), {eight:.0f} on 8 ({won_eight}): {eight / one:.1f}×"
        )


if __name__ == "__main__":
    main()
