"""What it takes to carry on another tool's campaign under our supervisor."""

import glob
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from ..campaign.goal import unclear_goal
from ..campaign.repository.git import as_text
from ..campaign.settings import PROGRAM, Goal
from ..campaign.state import Experiment, State
from ..errors import UsageError
from ..runner.interpreter import python_for
from ..summaries.summary import change
from ..text import figure, listed, one_line, plural
from .checkout import Checkout
from .decode import decode, stamp
from .layout import PiFiles, layout_of
from .metric import DEFAULT_METRIC

INHERITED = 1_000  # the latest old ideas, besides every older keep


@dataclass(frozen=True)
class Takeover:
    """Its paths and commands are relative to the checkout's folder."""

    files: tuple[str, ...]  # none where the checkout does not say what agents edit
    train_command: str
    metric: str
    goal: Goal
    inherited: tuple[str, ...]
    summary: str
    has_verdicts: bool
    script: bytes | None = None  # the best kept code of its one file, where it is not what is on disk
    check: str | None = None

    @property
    def options(self) -> dict[str, object]:
        always = {"train_command": self.train_command, "metric": self.metric, "goal": self.goal}
        options = {**always, "file": self.files, "check": self.check}
        return {name: value for name, value in options.items() if value}


def find_takeover(folder: Path, metric: str | None = None, goal: Goal | None = None) -> Takeover | None:
    """None where this is no checkout of the original, a fork or pi. An unclear metric is a UsageError."""
    layout = layout_of(folder.resolve())
    if layout.pi:
        return _of_pi(Checkout(layout, metric, goal), layout.pi)
    if layout.script is None or not (layout.has_results or stamp(folder / PROGRAM)):
        return None
    if not (metric or layout.has_results or _mentions_default_metric(layout.folder)):
        raise UsageError(
            f"{layout.script} prints no {DEFAULT_METRIC}. Name its `name: value` line with --metric."
        )
    checkout = Checkout(layout, metric, goal)
    state, command = checkout.state, f"{python_for(layout.folder)} {shlex.quote(layout.script)}"
    script, origin = _best_code(checkout)
    return Takeover(
        files=(layout.script,),
        train_command=command,
        metric=state.settings.metric,
        goal=_known_goal(checkout),
        inherited=_inherited(state),
        summary=_summary(checkout, origin, command),
        has_verdicts=any(row.promoted for row in state.experiments),
        script=script,
    )


def _of_pi(checkout: Checkout, pi: PiFiles) -> Takeover:
    """pi commits each keep and undoes the rest, so the code on disk is its best."""
    folder, command = checkout.layout.folder, f"bash {pi.measure}"
    files = _in_scope(folder, pi.prompt)
    return Takeover(
        files=files,
        train_command=command,
        metric=checkout.state.settings.metric,
        goal=_known_goal(checkout),
        inherited=_inherited(checkout.state),
        summary=_summary(checkout, f"{listed(files) or 'the code'} as on disk", command),
        has_verdicts=True,
        check=f"bash {pi.checks}" if stamp(folder / pi.checks) else None,
    )


def _in_scope(folder: Path, prompt: str) -> tuple[str, ...]:
    """The paths that open the lines under the heading `Files in Scope`."""
    text = decode((folder / prompt).read_bytes()) if stamp(folder / prompt) else ""
    section = re.search(r"^#+ *files in scope *\r?$(.*?)(?=^#|\Z)", text, re.I | re.M | re.S)
    named = re.findall(r"^[-*|`\s]*([\w.][\w./*-]*)", section[1] if section else "", re.M)
    paths = dict.fromkeys(os.path.normpath(name.removesuffix("**")) for name in named if ".." not in name)
    return tuple(path for path in paths if path != "." and glob.glob(path, root_dir=folder, recursive=True))  # noqa: PTH207 (Path.glob raises on an odd pattern)


def _summary(checkout: Checkout, origin: str, command: str) -> str:
    summary = (
        f"{_so_far(checkout.state)} A new campaign starts from {origin}, measures it as its baseline, "
        f"and runs it with `{command}`. Your files stay as they are."
    )
    if command.startswith("python") and stamp(checkout.layout.folder / "uv.lock"):
        summary += " It has no .venv: if it needs packages that this Python lacks, do `uv sync` first."
    if checkout.alive and checkout.state.in_flight:
        summary += " A run seems to be under way: stop its loop first, or the two will share the device."
    return summary


def _mentions_default_metric(folder: Path) -> bool:
    sources = (path for path in (*folder.glob("*.py"), folder / PROGRAM) if stamp(path))
    return any(DEFAULT_METRIC.encode() in path.read_bytes() for path in sources)


def _known_goal(checkout: Checkout) -> Goal:
    if not checkout.knows_goal:
        raise unclear_goal(checkout.state.settings.metric)
    return checkout.state.settings.goal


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
