"""The options that a command is given, on the command line and in autoresearch.toml."""

import os
import shlex
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from ..campaign.goal import parts
from ..campaign.settings import OPTIONS, PROJECT_OPTIONS, Goal, Settings, changed, read_options
from ..files import expand_home
from .locate import folders_down_to_here, is_about, own_project


def given_options(parsed: Namespace, workspace: Path) -> dict[str, object]:
    """The checked options of each autoresearch.toml and, over them, of the command line."""
    options: dict[str, object] = {}
    for folder in folders_down_to_here(workspace):
        found = from_workspace(read_options(folder), folder, workspace)
        found.pop("tag", None)
        if "train_command" in found and not is_about(changed(Settings(), found), own_project(workspace)):
            found = {name: value for name, value in found.items() if name not in PROJECT_OPTIONS}
        options = _overridden(options, found)
    options = _overridden(options, from_workspace(typed_options(parsed), Path.cwd(), workspace))
    settings = changed(Settings(), options)
    return {name: getattr(settings, name) for name in options}


def _overridden(options: dict[str, object], later: dict[str, object]) -> dict[str, object]:
    """A direction holds only for the metric that it was given with."""
    metrics = {tuple(parts(str(each["metric"]))) for each in (options, later) if "metric" in each}
    return {name: value for name, value in options.items() if name != "goal" or len(metrics) < 2} | later


def typed_options(parsed: Namespace) -> dict[str, object]:
    return {name: value for name, value in vars(parsed).items() if name in OPTIONS}


def from_workspace(options: dict[str, object], base: Path, workspace: Path) -> dict[str, object]:
    """Options that were given in `base`, with their paths and commands as seen from the workspace's top."""

    top = workspace.resolve()

    def stored(value: object) -> str:
        """Relative if it is inside the workspace, so that this can be moved."""
        path = base / expand_home(str(value))
        path = path.parent.resolve() / path.name if path.name != ".." else path.resolve()
        return str(path.relative_to(top) if path.is_relative_to(top) else path)

    result = dict(options)
    if "file" in options:
        result["file"] = [*map(stored, changed(Settings(), {"file": options["file"]}).patterns)]
    if "holdout_path" in options:
        named = changed(Settings(), {"holdout_path": options["holdout_path"]}).held_out
        # Links give data several names in the workspace, and it is held out under each.
        names = (name for one in named for name in _names_inside(base, one, workspace) or [stored(one)])
        result["holdout_path"] = [*dict.fromkeys(names)]
    for name in ("train_command", "holdout_command", "check"):
        if options.get(name) not in (None, "none") and base.resolve() != top:
            result[name] = f"cd {shlex.quote(stored(base))} && {options[name]}"  # runs start at the top
    data = str(options.get("data", ""))
    if data and data not in ("climbmix", "tinystories", "starter") and (base / expand_home(data)).exists():
        data = stored(data)
        result["data"] = data if Path(data).is_absolute() else f"./{data}"
    for name in options.keys() & {"allow_read", "allow_write"}:
        result[name] = [stored(path) for path in cast(list[str], options[name])]
    return result


def _names_inside(base: Path, name: str, workspace: Path) -> list[str]:
    path, top = base.resolve() / expand_home(name), workspace.resolve()
    spellings = Path(os.path.normpath(path)), path.resolve()
    return [str(each.relative_to(top)) for each in spellings if each.is_relative_to(top)]


def metric_and_goal(options: Mapping[str, object]) -> tuple[str | None, Goal | None]:
    settings = changed(Settings(), options)
    return settings.metric if "metric" in options else None, settings.goal if "goal" in options else None
