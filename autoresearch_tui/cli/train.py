"""`train` and `prepare`: the pieces of a campaign, with no campaign."""

import sys
from argparse import Namespace
from pathlib import Path

from ..campaign.settings import Settings, changed
from ..runner import standalone
from ..supervisor.start import check_script
from ..text import one_line
from .init import ready_workspace
from .locate import given_options


def train(parsed: Namespace) -> int:
    return min(1, abs(standalone.train_once(*_setting(parsed))))


def prepare(parsed: Namespace) -> None:
    progress = _Progress()
    try:
        conditions = standalone.prepare_only(*_setting(parsed), progress)
    finally:
        progress.end_line()
    print(one_line(f"{conditions.data or 'The script'} is ready for {conditions.device}."))
    for remark in conditions.remarks:
        print(one_line(remark, 1000))


def _setting(parsed: Namespace) -> tuple[Settings, Path]:
    workspace = ready_workspace(parsed)
    settings = changed(Settings(), given_options(parsed, workspace))
    check_script(workspace, settings)
    return settings, workspace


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
