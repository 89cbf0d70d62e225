"""Runs a real campaign, then measures each full-run verdict again over four new seeds.

    python -m benchmarks.verdict_check FOLDER [--edits DIFFS] [--experiments 30] [--budget 20]

The ideas are the default agent's or, with --edits, a folder's NN.diff files that apply to the best of their
time. A verdict is wrong where the new runs show the opposite by more than two standard errors. Run again
with the same FOLDER, it carries on.
"""

import argparse
import json
import shlex
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from statistics import fmean, stdev

from autoresearch_tui.campaign.state import Experiment
from autoresearch_tui.campaign.storage.folder import folder_for
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.values import RunSpec
from autoresearch_tui.files import temporary_folder
from autoresearch_tui.runner.base import Job, NullListener
from autoresearch_tui.runner.local import LocalRunner
from autoresearch_tui.summaries.gain_summary import describe_gain
from harness.protocol import cache_root

AUTORESEARCH = [sys.executable, "-P", "-m", "autoresearch_tui"]
SEEDS = range(9000, 9004)
# An agent: applies the first diff of a folder that it has not used and that fits. It repairs nothing.
AGENT = """
grep -q 'crashed and needs a repair' && exit 0
for diff in "$1"/*.diff; do
    name=$(basename "$diff")
    grep -qx "$name" "$2" && continue
    echo "$name" >> "$2"
    patch -p1 -sNf --dry-run < "$diff" > /dev/null && patch -p1 -sNf < "$diff" && echo "$name" && exit 0
done
cd "$3" && nohup $4 stop > /dev/null 2>&1 &
sleep 60
"""


def run_campaign(given: argparse.Namespace, workspace: Path) -> None:
    options = ["--tag=check", f"--budget={given.budget}", f"--experiments={given.experiments}"]
    if given.edits:
        (used := given.folder / "used").touch()
        words = ["sh", "-c", AGENT.replace("\n", "\n "), "agent", given.edits.resolve(), used, workspace]
        script = given.folder / "agent.sh"
        script.write_text(shlex.join([*map(str, words), shlex.join(AUTORESEARCH)]))
        options += ["--agent=command", f"--agent-command=sh {shlex.quote(str(script))}"]
    workspace.mkdir(exist_ok=True)
    subprocess.run([*AUTORESEARCH, "-C", workspace, "run", *options], check=True)


def scores_with_new_seeds(campaign: CampaignReader, wanted: list[Experiment], file: Path) -> dict[str, float]:
    """By "ID SEED"."""
    state, scores = campaign.state, dict[str, float]()
    with suppress(FileNotFoundError):
        scores = json.loads(file.read_text())
    assert state.conditions
    reference = None if state.conditions.wall_clock else state.conditions.reference_seconds
    scratch, workspace = cache_root() / "scratch" / "verdict-check", campaign.folder.workspace
    with closing(LocalRunner(state.settings, workspace, "verdict-check")) as runner:
        runner.prepare(workspace, lambda *_: None, threading.Event())
        for experiment, seed in ((experiment, seed) for experiment in wanted for seed in SEEDS):
            if (key := f"{experiment.id} {seed}") not in scores:
                with temporary_folder(scratch) as code, temporary_folder(scratch) as folder:
                    campaign.git.export(experiment.code.commit, code)
                    spec = RunSpec(experiment.id, seed=seed, budget=state.conditions.budget)
                    result = runner.run(
                        Job(spec, code, folder, reference=reference), NullListener(), threading.Event()
                    )
                assert result.score is not None, result.detail
                scores[key] = result.score
                file.write_text(json.dumps(scores))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--edits", type=Path)
    parser.add_argument("--experiments", type=int, default=30)
    parser.add_argument("--budget", type=float, default=20.0)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    if not (file := given.folder / "scores.json").exists():
        run_campaign(given, given.folder / "workspace")
    campaign = CampaignReader(folder_for(given.folder / "workspace", "check"))
    state = campaign.state
    decided = (idea for idea in state.experiments if idea.status in ("kept", "reverted"))
    pairs = [(idea, base) for idea in decided if idea.score is not None and (base := state.base_of(idea))]
    wanted = {experiment.id: experiment for pair in pairs for experiment in reversed(pair)}
    scores, wrong = scores_with_new_seeds(campaign, list(wanted.values()), file), 0
    for idea, base in pairs:
        gains = [state.gain(scores[f"{base.id} {seed}"], scores[f"{idea.id} {seed}"]) for seed in SEEDS]
        gain, error = fmean(gains), stdev(gains) / len(gains) ** 0.5
        is_wrong = (-gain if idea.status == "kept" else gain) > 2 * error
        wrong += is_wrong
        then = f"#{idea.id} {idea.description[:40]}: {idea.status} ({idea.evidence}), {idea.gain or 0:+.4f}"
        print(f"{then}; again {gain:+.4f} ± {error:.4f}{' WRONG' * is_wrong}")
    print(
        f"{wrong} of {len(pairs)} full-run verdicts are wrong, in {state.ideas} ideas. {describe_gain(state)}"
    )


if __name__ == "__main__":
    main()
