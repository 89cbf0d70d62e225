"""How much sooner `autoresearch run` gets through a list of ideas than the original's protocol does.

    python -m benchmarks.research_speed [LIST ...] [--ideas N] [--budget SECONDS] [--folder DIR]

The original's protocol takes the ideas in turn, starts each cold, gives each a full run by the wall clock
and keeps any lower score. Both sides use the real trainer, and wait 7% of the budget for each idea. Both
winners are then measured again with new seeds. Run it on a quiet machine; after an interruption, the same
command carries on.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import fmean, geometric_mean, variance

import msgspec

from autoresearch_tui.campaign import events
from autoresearch_tui.campaign.folder import folder_for
from autoresearch_tui.campaign.reader import CampaignReader
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT
from autoresearch_tui.campaign.state import State
from autoresearch_tui.campaign.values import FIRST_SEED
from autoresearch_tui.files import replace_file
from autoresearch_tui.script.constants import rewrite
from benchmarks import idea_lists
from harness.protocol import cache_root

AUTORESEARCH = [sys.executable, "-P", "-m", "autoresearch_tui"]
HELD_OUT = ["a", "b", "c"]
DELAY = 0.07  # of the budget
FRESH_SEEDS = 5000  # and up
REAL_WIN = 2  # times σ


class ColdRun(msgspec.Struct):
    score: float | None
    seconds: float


class Progress(msgspec.Struct):
    original: list[ColdRun] = []  # the baseline, then each idea
    fresh: list[ColdRun] = []  # of the original's winner and ours, alternately


class Race:
    """One list, both ways, in a workspace of its own."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.repeats = name, options.repeats
        self.budget: float = options.budget
        self.path: Path = options.folder / f"{name}-{options.ideas}-ideas-{options.budget:g}s"
        self.workspace, self.saved = self.path / "workspace", self.path / "progress.json"
        self.campaign = folder_for(self.workspace, "race")
        self.progress = (
            msgspec.json.decode(self.saved.read_bytes(), type=Progress) if self.saved.exists() else Progress()
        )
        if not self.workspace.exists():
            self.path.mkdir(parents=True, exist_ok=True)
            subprocess.run([*AUTORESEARCH, "init", self.workspace], check=True, stdout=subprocess.DEVNULL)
        prepared = json.loads(self.harness("prepare").stdout)
        self.environment = prepared["env"]
        sizes = {constant: change["value"] for constant, change in prepared["constants"].items()}
        self.baseline = rewrite((self.workspace / TEMPLATE_SCRIPT).read_text(encoding="utf-8"), sizes)
        self.ideas = idea_lists.read_ideas(name, self.baseline)[: options.ideas]

    def harness(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        added = {} if arguments == ("prepare",) else self.environment
        command = [sys.executable, "-m", "harness", *arguments]
        return subprocess.run(
            command,
            cwd=self.workspace,
            env=os.environ | added,
            capture_output=True,
            text=True,
            check=not added,
        )

    def cold_run(self, script: str, seed: int, *options: str) -> ColdRun:
        """Timed as the original's one process would be: the evaluator's second start is not charged."""
        file = self.path / "train.py"
        file.write_text(script, encoding="utf-8")
        shared = f"--script={file}", f"--weights={self.path / 'weights.safetensors'}"
        done = self.harness("train", *shared, f"--seed={seed}", f"--budget={self.budget}", *options)
        done = done if done.returncode else self.harness("evaluate", *shared)
        if done.returncode:
            print(f"A run crashed, and is charged no time: {done.stderr[-300:]}", file=sys.stderr)
            return ColdRun(None, 0.0)
        summary = dict(re.findall(r"^(\w+): +(\S+)$", done.stdout, re.MULTILINE))
        return ColdRun(float(summary["val_bpb"]), float(summary["total_seconds"]))

    def recorded(self, runs: list[ColdRun], index: int, script: str, seed: int) -> float | None:
        if index == len(runs):
            wall_clock = ["--reference=0"] if runs is self.progress.original else []
            runs.append(self.cold_run(script, seed, *wall_clock))
            replace_file(self.saved, msgspec.json.encode(self.progress))
            print(f"list {self.name}: {runs[-1].score} in {runs[-1].seconds} s", file=sys.stderr)
        return runs[index].score

    def original(self) -> tuple[str, dict[str, float]]:
        """The winning script, and each scored idea's gain on the best before it."""
        script, gains = self.baseline, {}
        best = self.recorded(self.progress.original, 0, script, FIRST_SEED)
        if best is None:
            sys.exit("The baseline crashed.")
        for index, idea in enumerate(self.ideas, 1):
            score = self.recorded(self.progress.original, index, idea.applied(script), FIRST_SEED)
            if score is not None:
                gains[idea.description] = best - score
            if score is not None and score < best:
                script, best = idea.applied(script), score
        return script, gains

    def ours(self) -> CampaignReader:
        state = CampaignReader(self.campaign).state if self.campaign.journal.exists() else State()
        if state.ideas < len(self.ideas) or state.pending:
            plan = self.path / "plan.json"
            plan.write_bytes(
                msgspec.json.encode(idea_lists.Plan(self.ideas, DELAY * self.budget, str(self.campaign.path)))
            )
            agent = shlex.join([sys.executable, idea_lists.__file__, str(plan)])
            options = ["--tag=race", f"--budget={self.budget}", f"--experiments={len(self.ideas)}"]
            options += ["--agent=command", f"--agent-command={agent}"]
            subprocess.run(
                [*AUTORESEARCH, "-C", self.workspace, "run", *options], check=True, stdout=sys.stderr
            )
        return CampaignReader(self.campaign)

    def our_seconds(self) -> float:
        """From the journal, without the time between an interruption and the restart."""
        decode = msgspec.json.Decoder(list[events.Event]).decode
        story = [event for line in self.campaign.journal.read_bytes().splitlines() for event in decode(line)]
        return sum(
            b.at - a.at for a, b in pairwise(story) if not isinstance(b, events.Started | events.Configured)
        )

    def remeasure(self, *scripts: str) -> list[list[float]]:
        scores: list[list[float]] = [[] for _ in scripts]
        for index in range(self.repeats * len(scripts)):
            turn, side = divmod(index, len(scripts))
            score = self.recorded(self.progress.fresh, index, scripts[side], FRESH_SEEDS + turn)
            if score is None:
                sys.exit("A winner crashed when it was measured again.")
            scores[side].append(score)
        return scores

    def run(self, ours_first: bool) -> float:
        """Prints the list's row, and returns its ratio."""
        if ours_first:
            self.ours()
        (script, gains), campaign = self.original(), self.ours()
        state = campaign.state
        assert state.best
        theirs, ours = self.remeasure(script, campaign.script(state.best.code.commit) or "")
        sigma = fmean([variance(theirs), variance(ours)]) ** 0.5
        winners = [row for row in state.experiments if gains.get(row.description, 0) > REAL_WIN * sigma]
        passed = [
            row for row in winners if any(r.kind != "trial" and r.purpose == "verdict" for r in row.runs)
        ]
        their_seconds = (
            sum(run.seconds for run in self.progress.original) + len(self.ideas) * DELAY * self.budget
        )
        our_seconds = self.our_seconds()
        cells = (
            self.name,
            f"{len(self.ideas) - sum(gain > 0 for gain in gains.values())} of {len(self.ideas)}",
            f"{their_seconds:.0f} s",
            f"{our_seconds:.0f} s",
            f"{their_seconds / our_seconds:.2f}×",
            f"{fmean(theirs):.4f}",
            f"{fmean(ours):.4f}",
            f"{fmean(ours) - fmean(theirs):+.4f} ± {sigma * (2 / self.repeats) ** 0.5:.4f}",
            f"{len(passed)} of {len(winners)}",
            f"{idle_seconds(state) / our_seconds:.2%}",
        )
        print("|", " | ".join(cells), "|", flush=True)
        return their_seconds / our_seconds


def idle_seconds(state: State) -> float:
    """The device's waits for an idea: from the end of a run until the next idea was opened."""
    ends = [run.started + run.result.seconds for row in state.experiments for run in row.runs if run.result]
    ideas = state.experiments[1:]
    return sum(row.opened - max(end for end in ends if end <= row.opened) for row in ideas)


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lists", nargs="*", default=HELD_OUT, help="a, b and c by default; or `tuning`")
    parser.add_argument("--ideas", type=at_least(1), default=20, help="of each list, which has 20")
    parser.add_argument("--budget", type=float, default=20.0, help="seconds of training a full run")
    parser.add_argument("--repeats", type=at_least(2), default=6, help="fresh runs of each winner")
    parser.add_argument(
        "--folder",
        type=lambda text: Path(text).resolve(),
        default=cache_root() / "research-speed",
        help="where the progress is kept; delete it to measure afresh",
    )
    options = parser.parse_args()
    names = list(idea_lists.lists())
    if unknown := set(options.lists) - set(names):
        parser.error(f"there is no list {min(unknown)}: choose from {', '.join(names)}")
    print(
        "| List | Ideas that fail | Original | Ours | Sooner by | Original's winner | Our winner"
        " | Difference ± its error | Real winners that pass | Waiting for the agent |"
    )
    print("|---" * 10 + "|", flush=True)
    ratios = [Race(name, options).run(ours_first=names.index(name) % 2 == 1) for name in options.lists]
    print(f"\n{geometric_mean(ratios):.2f}× sooner, from {min(ratios):.2f}× to {max(ratios):.2f}×")


if __name__ == "__main__":
    main()
