"""`train` and `prepare`: the pieces of a campaign, one at a time."""

import re
import sys
from argparse import Namespace
from itertools import count
from pathlib import Path

from ...campaign.settings import CONDITIONS, TEMPLATE_SCRIPT, Settings, changed
from ...campaign.storage.folder import campaigns
from ...campaign.storage.reader import CampaignReader
from ...campaign.streams import Phase, Step
from ...errors import UsageError, UserError
from ...files import expand_home
from ...runner import standalone
from ...runner.builtin import installed
from ...supervisor.start import check_script
from ...text import clean, figure, listed, one_line
from ..locate import chosen_experiment, require_folder
from ..options import given_options, typed_options
from .init import ready_workspace

LINE_LIMIT = 100_000  # bytes shown of a line that a run prints


def train(parsed: Namespace) -> int:
    if parsed.number is not None:
        return _train_experiment(parsed, CampaignReader(require_folder(parsed)))
    if parsed.output:
        raise UsageError("-o is for `train ID` and `train best`. Plain `train` runs in the workspace itself.")
    return 1 if standalone.train_once(*_settings_and_workspace(parsed)) else 0


def _train_experiment(parsed: Namespace, campaign: CampaignReader) -> int:
    from ...report.weights import write_weights
    from ...supervisor.running.retraining import WEIGHTS, retrain

    experiment = chosen_experiment(campaign.state, parsed.number)
    given = given_options(parsed, campaign.folder.workspace)
    typed = {name: given[name] for name in typed_options(parsed)}
    settings = changed(campaign.state.settings, ({"timeout": None} if "budget" in typed else {}) | typed)
    if settings.file != campaign.state.settings.file:
        raise UsageError("--file cannot change: an experiment is a version of the campaign's own files.")
    output = _output_folder(parsed.output, campaign.folder.experiment(experiment.id))
    if campaign.alive:
        print("The campaign is running too, so each may slow the other.", file=sys.stderr)
    print(f"Training #{experiment.id}: {one_line(experiment.description)}", file=sys.stderr, flush=True)
    console = _Console()
    try:
        result, conditions = retrain(campaign, experiment, settings, output, console, console)
    finally:
        console.finish()
    if not settings.own_script and result.score is not None:
        write_weights(output / WEIGHTS, output / WEIGHTS, conditions)
        (output / "train.py").write_bytes(
            campaign.git.read_bytes(experiment.code.commit, TEMPLATE_SCRIPT) or b""
        )
    if saved := sorted(path.name for path in output.glob("*")):
        print(clean(f"Saved {listed(saved)} in {output}"), file=sys.stderr)
    if result.score is None:
        raise UserError(f"#{experiment.id} gave no score ({result.cause}: {one_line(result.detail, 400)}).")
    known = "" if experiment.score is None else f"; the campaign measured {figure(experiment.score, 6)}"
    print(f"#{experiment.id} scored {figure(result.score, 6)}{known}.", file=sys.stderr)
    return 0


def _output_folder(given: str | None, default_parent: Path) -> Path:
    """An empty one, since an agent's code chooses what goes into it."""
    if not given:
        return next(path for n in count(1) if not (path := default_parent / f"trained-{n}").exists())
    if (path := expand_home(given).absolute()).is_file() or any(path.glob("*")):
        raise UsageError(f"-o {given} is not an empty folder.")
    return path


def prepare(parsed: Namespace) -> None:
    progress = _Progress()
    try:
        conditions = standalone.prepare_only(*_settings_and_workspace(parsed), progress)
    finally:
        progress.end_line()
    print(one_line(f"{conditions.data or 'The script'} is ready for {conditions.device}."))
    for remark in conditions.remarks:
        print(one_line(remark, 1000))


def _settings_and_workspace(parsed: Namespace) -> tuple[Settings, Path]:
    workspace = ready_workspace(parsed)
    options = given_options(parsed, workspace)
    if parsed.command == "train" and "train_command" not in options:
        options = _remembered(parsed, workspace) | options
    settings = changed(Settings(), options)
    check_script(workspace, settings)
    return settings, workspace


def _remembered(parsed: Namespace, workspace: Path) -> dict[str, object]:
    """The conditions of the campaign that --tag names or, where there is no included trainer, the latest."""
    if not parsed.tag and (installed.is_used_in(workspace) or not campaigns(workspace)):
        return {}
    settings = CampaignReader(require_folder(parsed)).state.settings
    return {name: getattr(settings, name) for name in CONDITIONS}


class _Progress:
    """A line for each stage on stderr, rewritten in place on a terminal."""

    def __init__(self) -> None:
        self._stage = ""

    def __call__(self, stage: str, fraction: float | None) -> None:
        if sys.stderr.isatty():
            share = "" if fraction is None else f" {fraction:.0%}"
            print(f"\r\x1b[K{one_line(stage, 70)}{share}", end="", file=sys.stderr, flush=True)
        elif stage != self._stage:
            print(one_line(stage), file=sys.stderr)
        self._stage = stage

    def end_line(self) -> None:
        if self._stage and sys.stderr.isatty():
            print(file=sys.stderr)
        self._stage = ""


class _Console(_Progress):
    """It also passes on what a run prints, as text."""

    def __init__(self) -> None:
        super().__init__()
        self._line = b""

    def phase(self, phase: Phase) -> None:
        self.end_line()

    def step(self, step: Step) -> None:
        """The script prints its steps itself."""

    def output(self, data: bytes) -> None:
        *lines, self._line = re.split(rb"[\r\n]", self._line[-LINE_LIMIT:] + data)
        for line in filter(None, lines):
            self.end_line()
            print(clean(line.decode(errors="replace")), flush=True)

    def finish(self) -> None:
        self.output(b"\n")
        self.end_line()
