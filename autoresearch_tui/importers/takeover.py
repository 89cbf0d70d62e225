"""What it takes to carry on another tool's campaign under our supervisor."""

import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..campaign.git import as_text
from ..campaign.goal import goal_named, unclear_goal
from ..campaign.settings import PROGRAM, Goal
from ..campaign.state import Experiment, State
from ..errors import UsageError
from ..summary import change
from ..text import figure, one_line, plural
from .checkout import Checkout
from .decode import stamp
from .layout import layout_of

INHERITED = 1_000  # the latest old ideas, besides every older keep


@dataclass(frozen=True)
class Takeover:
    file: str
    train_command: str
    metric: str
    goal: Goal
    script: bytes | None  # the best kept code, where it is not what is on disk
    inherited: tuple[str, ...]
    summary: str


def find_takeover(workspace: Path, metric: str | None = None, goal: Goal | None = None) -> Takeover | None:
    """None where this is no checkout of the original or a fork. An unclear metric is a UsageError."""
    layout = layout_of(workspace.resolve())
    signs = layout.table, layout.log, workspace / PROGRAM
    if layout.script is None or not any(map(stamp, signs)):
        return None
    checkout = Checkout(layout, metric, goal)
    state, command = checkout.state, train_command(layout.folder, layout.script)
    if state.best is None:
        _check_first_metric(checkout, metric, goal)
    script, origin = _best_code(checkout)
    summary = (
        f"{_so_far(state)} A new campaign starts from {origin}, measures it as its baseline, "
        f"and runs it with `{command}`. Your files stay as they are."
    )
    if command.startswith("python") and stamp(layout.folder / "uv.lock"):
        summary += " It has no .venv: if it needs packages that this Python lacks, do `uv sync` first."
    if checkout.alive and state.in_flight:
        summary += " A run seems to be under way: stop its loop first, or the two will share the device."
    settings = state.settings
    return Takeover(
        layout.script, command, settings.metric, settings.goal, script, _inherited(state), summary
    )


def _check_first_metric(checkout: Checkout, metric: str | None, goal: Goal | None) -> None:
    """With no scores to go by, the metric and its direction may be mere defaults."""
    name, layout = checkout.state.settings.metric, checkout.layout
    sources = (path for path in (*layout.folder.glob("*.py"), layout.folder / PROGRAM) if stamp(path))
    if not (
        metric
        or stamp(layout.table)
        or stamp(layout.log)
        or any(b"val_bpb" in path.read_bytes() for path in sources)
    ):
        raise UsageError(f"{layout.script} prints no val_bpb. Name its `name: value` line with --metric.")
    if not (goal or goal_named(name)):
        raise unclear_goal(name)


def train_command(folder: Path, file: str) -> str:
    """Only an environment that exists will do: runs have no network, so `uv run` cannot make one."""
    for name in (".venv", "venv"):
        if (folder / (python := f"{name}/bin/python")).exists():
            return shlex.join([python, file])
    if os.environ.get("UV_PROJECT_ENVIRONMENT") and stamp(folder / "uv.lock"):
        return shlex.join(["uv", "run", file])
    return shlex.join(["python" if shutil.which("python") else "python3", file])


def _best_code(checkout: Checkout) -> tuple[bytes | None, str]:
    """The script to start from if it is not the one on disk, and where that is, in words."""
    state, repository = checkout.state, checkout.code.repository
    file, best = checkout.code.file, state.best
    if best is None:
        return None, f"{file} as it is on disk"
    commit = checkout.code.commit_of(state, best)
    script = repository.read_bytes(commit, file) if commit else None
    if commit is None or script is None:
        return None, f"{file} as it is on disk (git does not have the code of #{best.id})"
    if as_text(script) == as_text((checkout.layout.folder / file).read_bytes()):
        return None, f"that best {file}"
    return script, f"{file} at {commit[:7]}, not the one on disk"


def _so_far(state: State) -> str:
    count, best = len(state.experiments) - len(state.pending), state.best
    if best is None:
        return "This checkout has no score yet."
    score = f"{one_line(state.settings.metric)} {figure(best.score)}"
    return f"This checkout has {plural(count, 'experiment')}; the best is #{best.id}, at {score}."


def _inherited(state: State) -> tuple[str, ...]:
    ideas = [
        experiment
        for experiment in state.experiments
        if experiment.kind == "idea" and experiment.status != "pending"
    ]
    older = [experiment for experiment in ideas[:-INHERITED] if experiment.status == "kept"][-INHERITED:]
    return tuple(
        _line(state, experiment) for experiment in older + ideas[-INHERITED:] if experiment.description
    )


def _line(state: State, experiment: Experiment) -> str:
    verdict = " ".join(filter(None, (experiment.status, figure(change(state, experiment), signed=True))))
    return f"{verdict}: {one_line(experiment.description, 160)}"
