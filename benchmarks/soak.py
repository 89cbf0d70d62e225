"""A long campaign of instant experiments, killed at random: is anything lost, and does it slow down?

    python -m benchmarks.soak [--experiments 2000] [--kills 200]

The first and last hundred run without kills, so that their cost can be compared.
"""

import argparse
import random
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from autoresearch_tui.campaign.commands import Inbox, Set
from autoresearch_tui.campaign.folder import CampaignFolder
from autoresearch_tui.campaign.reader import CampaignReader
from autoresearch_tui.campaign.state import State
from benchmarks import toy

STRETCH = 100
Verdicts = list[tuple[str, str, float | None]]


def verdicts(state: State) -> Verdicts:
    return [(row.code.commit, row.status, row.score) for row in state.experiments if row.status != "pending"]


def calm_stretch(folder: CampaignFolder, until: int) -> float:
    """Run with no kill up to experiment `until`, print what its last hundred cost, and return that."""
    child = psutil.Popen(toy.run_command(folder, "--experiments", until), stdout=subprocess.DEVNULL)
    memory, files = [], []
    while child.poll() is None:
        memory.append(child.memory_info().rss)
        files.append(child.num_fds() if child.status() != psutil.STATUS_ZOMBIE else 0)
        time.sleep(0.25)
    rows = CampaignReader(folder).state.experiments[-STRETCH - 1 :]
    each = (rows[-1].opened - rows[0].opened) / STRETCH
    in_runs = sum(run.result.seconds for row in rows[:-1] for run in row.runs if run.result) / STRETCH
    print(
        f"#{rows[0].id} to #{rows[-1].id}: {each * 1000:.0f} ms an experiment, {in_runs * 1000:.0f} ms "
        f"of it in runs; at most {max(memory) / 1e6:.0f} MB and {max(files)} open files"
    )
    return each


def storm(folder: CampaignFolder, moments: list[int], chance: random.Random) -> list[str]:
    """Kill the supervisor soon after each of these experiments opens. Returns the commands that were sent."""
    campaign, sent = CampaignReader(folder), list[str]()
    for moment in moments:
        seen = verdicts(campaign.state)
        child = subprocess.Popen(toy.run_command(folder, "--experiments", "none"), stdout=subprocess.DEVNULL)
        while campaign.state.pid != child.pid or len(campaign.state.experiments) <= moment:
            if child.poll() is not None:
                raise SystemExit("The supervisor ended by itself.")
            time.sleep(0.01)
            campaign.refresh()
        sent.append(Inbox(folder.inbox).post(Set({"max_cost": str(len(sent))})))
        time.sleep(chance.uniform(0, 0.15))
        child.kill()
        child.wait()
        if verdicts(CampaignReader(folder).state)[: len(seen)] != seen:
            raise SystemExit(f"A verdict was lost near #{moment}.")
    return sent


def faults(folder: CampaignFolder, experiments: int, sent: list[str]) -> list[str]:
    campaign = CampaignReader(folder)
    state, git, journal = campaign.state, campaign.git, folder.journal.read_text()
    commits = {f"refs/autoresearch/toy/{row.id}": row.code.commit for row in state.experiments}
    line = [state.experiments[number].code.commit for number in reversed(state.best_history)]
    checks = {
        "every experiment is decided": len(verdicts(state)) == experiments + 1,
        "each is decided once": journal.count('"Decided"') == experiments + 1,
        "no kill counts as a crash": all(row.status != "crashed" for row in state.experiments),
        "each command is applied once": all(journal.count(name) == 1 for name in sent),
        "refs agree": git.refs("refs/autoresearch/toy/") == commits,
        "notes agree": len(git.text("notes", "--ref=autoresearch/toy", "list").splitlines()) == len(commits),
        "the branch agrees": git.text("rev-list", state.branch, f"^{state.start}").split() == line,
        "results.tsv agrees": len(folder.results.read_text().splitlines()) == experiments + 2,
    }
    return [name for name, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="make the workspace here, and leave it")
    options, chance = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = toy.make(options.keep or Path(scratch, "work"))
        first = calm_stretch(folder, STRETCH + 1)
        moments = sorted(chance.sample(range(STRETCH + 2, options.experiments - STRETCH - 30), options.kills))
        sent = storm(folder, moments, chance)
        last = calm_stretch(folder, options.experiments)
        broken = faults(folder, options.experiments, sent)
    print(f"{options.kills} kills; the last hundred cost {last / first:.2f}× the first")
    if broken:
        raise SystemExit(f"Not true: {'; '.join(broken)}.")
    print("Nothing was lost or doubled, and git agrees with the journal.")


if __name__ == "__main__":
    main()
