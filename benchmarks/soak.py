"""A long campaign of instant experiments, killed and damaged at random: is anything lost, or slower?

    python -m benchmarks.soak [--experiments 2000] [--kills 200] [--seed 0]

Just before or after each kill, the campaign's files are copied, put back, cut or deleted. The first and last
hundred experiments (or fifth, if that is less) run undisturbed, so that their cost can be compared.
"""

import argparse
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from autoresearch_tui.campaign.commands import Inbox, Set
from autoresearch_tui.campaign.state import State
from autoresearch_tui.campaign.storage.folder import CampaignFolder, folder_for
from autoresearch_tui.campaign.storage.reader import CampaignReader
from benchmarks import toy

STRETCH = 100
DAMAGE = ("copy", "put back", "cut journal", "cut file", "delete file", "delete journal", "delete folder")
Verdicts = list[tuple[str, str, float | None]]


def verdicts(state: State) -> Verdicts:
    return [(row.code.commit, row.status, row.score) for row in state.experiments if row.status != "pending"]


def calm_stretch(folder: CampaignFolder, until: int, stretch: int) -> float:
    """Run with no kill up to experiment `until`, print what its last stretch cost, and return that."""
    child = psutil.Popen(toy.run_command(folder, "--experiments", until), stdout=subprocess.DEVNULL)
    memory, files = [], []
    while child.poll() is None:
        with suppress(psutil.Error):  # it has just ended
            memory.append(child.memory_info().rss)
            files.append(child.num_fds())
        time.sleep(0.25)
    if child.returncode:
        raise SystemExit("The supervisor failed.")
    rows = CampaignReader(folder).state.experiments[-stretch - 1 :]
    each = (rows[-1].opened - rows[0].opened) / stretch
    in_runs = sum(run.result.seconds for row in rows[:-1] for run in row.runs if run.result) / stretch
    print(
        f"#{rows[0].id} to #{rows[-1].id}: {each * 1000:.0f} ms an experiment, {in_runs * 1000:.0f} ms "
        f"of it in runs; at most {max(memory) / 1e6:.0f} MB and {max(files)} open files"
    )
    return each


def damage(folder: CampaignFolder, kind: str, chance: random.Random) -> None:
    """A supervisor may be changing the same files."""
    copy = folder_for(folder.workspace, "copy").path
    files = sorted(
        path for path in folder.path.glob("**/*") if path.is_file() and path.parent != folder.inbox
    )
    outermost = [path for path in files if path.parent == folder.path]
    file = folder.journal if "journal" in kind else chance.choice(chance.choice([files, outermost]))
    with suppress(FileNotFoundError, shutil.Error):
        match kind.split():
            case ["copy"]:
                shutil.copytree(folder.path, copy, dirs_exist_ok=True)
            case ["put", "back"]:
                shutil.copytree(copy, folder.path, dirs_exist_ok=True)
            case ["cut", _]:
                os.truncate(file, chance.randint(0, file.stat().st_size))
            case ["delete", "folder"]:
                shutil.rmtree(folder.path, ignore_errors=True)
            case _:
                file.unlink()


def storm(folder: CampaignFolder, moments: list[int], chance: random.Random) -> list[str]:
    """Kill the supervisor soon after each of these experiments opens. Returns the commands that were sent."""
    campaign, sent, done = CampaignReader(folder), list[str](), Counter[str]()
    git, kinds = campaign.git, list[str]()
    damage(folder, "copy", chance)
    for moment in moments:
        seen, before = verdicts(campaign.state), git.refs("refs/autoresearch/", "refs/heads/")
        command = toy.run_command(folder, "--experiments", moment + 2)
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        while campaign.state.pid != child.pid or len(campaign.state.experiments) <= moment:
            if child.poll() is not None:
                break
            time.sleep(0.01)
            campaign.refresh()
        if child.poll():
            raise SystemExit(f"The supervisor failed near #{moment}: {child.communicate()[1]}")
        sent.append(Inbox(folder.inbox).post(Set({"max_cost": str(len(sent))})))
        kinds = kinds or chance.sample(DAMAGE, len(DAMAGE))
        kind, while_running = kinds.pop(), chance.random() < 0.5
        if while_running:
            damage(folder, kind, chance)
        time.sleep(chance.uniform(0, 0.15))
        child.kill()
        child.communicate()
        if not while_running:
            damage(folder, kind, chance)
        done[kind] += 1
        state = CampaignReader(folder).state
        if kind == "delete folder":  # and with it the commands that had not been applied
            sent = [name for name in sent if name in state.replies]
        if kind == "copy":
            subprocess.run(toy.command(folder, "say", "--tag", "copy", "hello"), capture_output=True)
        if verdicts(state)[: len(seen)] != seen:
            raise SystemExit(f"A verdict was lost near #{moment}, after: {kind}.")
        after = git.refs("refs/autoresearch/", "refs/heads/")
        for name, commit in before.items():
            if after.get(name) != commit and not (name in after and git.is_ancestor(commit, after[name])):
                raise SystemExit(f"{name} lost its commit near #{moment}, after: {kind}.")
    print(", ".join(f"{kind}: {times}" for kind, times in sorted(done.items())))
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
    parser.add_argument("--kills", type=int, help="default: one for every ten experiments")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="make the workspace here, and leave it")
    options = parser.parse_args()
    if options.experiments < 10:
        parser.error("--experiments must be at least 10")
    chance, stretch = random.Random(options.seed), min(STRETCH, options.experiments // 5)
    kills = options.experiments // 10 if options.kills is None else options.kills
    with tempfile.TemporaryDirectory() as scratch:
        folder = toy.make(options.keep or Path(scratch, "work"))
        first = calm_stretch(folder, stretch + 1, stretch)
        moments = sorted(chance.choices(range(stretch + 2, options.experiments - stretch - 1), k=kills))
        sent = storm(folder, moments, chance)
        last = calm_stretch(folder, options.experiments, stretch)
        broken = faults(folder, options.experiments, sent)
    print(f"{kills} kills; the last {stretch} cost {last / first:.2f}× the first")
    if broken:
        raise SystemExit(f"Not true: {'; '.join(broken)}.")
    print("Nothing was lost or doubled, and git agrees with the journal.")


if __name__ == "__main__":
    main()
