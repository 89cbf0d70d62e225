"""The held-out data, which is put into a run's copy only once its training has ended."""

import os
import shutil
from pathlib import Path

from ...campaign.settings import Settings
from ...errors import UsageError, UserError
from ..sandbox.backends import Sandbox
from ..sandbox.policy import granted, held_out

USUAL_SECONDS = 300.0  # the command's time limit is that of a run that takes as long, or as long as training


def check_settings(settings: Settings, workspace: Path) -> None:
    if settings.holdout_command is not None and not settings.holdout_command.strip():
        raise UsageError("--holdout-command is empty.")
    if settings.held_out and not settings.holdout_command:
        raise UsageError("--holdout-path needs --holdout-command, which scores the model on it.")
    if settings.holdout_command and not settings.own_script:
        raise UsageError("--holdout-command is for your own script, with --train-command.")
    needed = [workspace, *(workspace / pattern for pattern in settings.patterns)]
    needed += granted(settings.allow_read + settings.allow_write, workspace) if settings.held_out else []
    for name, path in zip(settings.held_out, held_out(settings, workspace), strict=True):
        if not path.exists():
            raise UserError(f"--holdout-path {name} does not exist.")
        if inside := next((one for one in needed if one.resolve().is_relative_to(path.resolve())), None):
            raise UsageError(f"--holdout-path {name} would hide {inside}, which training needs.")


def remarks(settings: Settings, sandbox: Sandbox) -> list[str]:
    if settings.holdout_command and not settings.held_out:
        return ["No --holdout-path is given, so nothing keeps training from reading the held-out data."]
    if settings.held_out and not sandbox.files_protected:
        return ["With no sandbox, training can open the held-out data by its absolute path."]
    return []


def add_data(settings: Settings, workspace: Path, code: Path, sandbox: Sandbox) -> None:
    """As links, where the sandbox keeps the originals from being written."""
    add = os.symlink if sandbox.files_protected else shutil.copy
    for name in settings.held_out:
        source, place = workspace / name, code / name
        # Behind a link in the copy it is in place already.
        if place.parent.resolve().is_relative_to(code) and not os.path.lexists(place):
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copytree(source, place, copy_function=add) if source.is_dir() else add(source, place)
