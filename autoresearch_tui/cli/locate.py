"""Finds the workspace, the campaign and the options that a command is about."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from ..campaign.folder import CampaignFolder, campaigns, folder_for
from ..campaign.goal import parts
from ..campaign.reader import CampaignReader
from ..campaign.settings import OPTIONS, Goal, Settings, changed, nearest, read_options
from ..campaign.source import CampaignSource
from ..campaign.state import Experiment, State
from ..errors import UsageError, UserError
from ..text import clean
from .stored import open_own


def find_workspace() -> Path:
    """The nearest folder upwards that is a repository or holds campaigns; else the folder itself."""
    start = Path.cwd()
    marked = (path for path in (start, *start.parents) if (path / ".git").exists() or campaigns(path))
    return next(marked, start)


def given_options(parsed: Namespace, workspace: Path) -> dict[str, object]:
    """The checked options of each autoresearch.toml and, over them, of the command line."""
    options: dict[str, object] = {}
    for folder in _folders_down_to_here(workspace):
        options = _overridden(options, _settled(read_options(folder), folder, workspace))
    options.pop("tag", None)
    options = _overridden(options, _settled(typed_options(parsed), Path.cwd(), workspace))
    settings = changed(Settings(), options)
    return {name: getattr(settings, name) for name in options}


def _overridden(options: dict[str, object], later: dict[str, object]) -> dict[str, object]:
    """A direction holds only for the metric that it was given with."""
    metrics = {tuple(parts(str(each["metric"]))) for each in (options, later) if "metric" in each}
    return {name: value for name, value in options.items() if name != "goal" or len(metrics) < 2} | later


def _folders_down_to_here(workspace: Path) -> list[Path]:
    here = Path.cwd()
    return [workspace, *(path for path in (*reversed(here.parents), here) if workspace in path.parents)]


def typed_options(parsed: Namespace) -> dict[str, object]:
    return {name: value for name, value in vars(parsed).items() if name in OPTIONS}


def _settled(options: dict[str, object], base: Path, workspace: Path) -> dict[str, object]:
    """Paths inside the workspace are stored relative to it, so that it can be moved."""

    def settle(value: object) -> str:
        path = base / Path(str(value)).expanduser()
        path = path.parent.resolve() / path.name if path.name != ".." else path.resolve()
        return str(
            path.relative_to(workspace.resolve()) if path.is_relative_to(workspace.resolve()) else path
        )

    settled = dict(options)
    if "file" in options:
        settled["file"] = [*map(settle, changed(Settings(), {"file": options["file"]}).patterns)]
    if "holdout_path" in options:
        named = changed(Settings(), {"holdout_path": options["holdout_path"]}).held_out
        settled["holdout_path"] = [*map(settle, named)]
    for name in ("train_command", "holdout_command"):
        if name in options and base.resolve() != workspace.resolve():  # runs start at the top
            settled[name] = f"cd {shlex.quote(settle(base))} && {options[name]}"
    data = str(options.get("data", ""))
    if data and data not in ("climbmix", "tinystories", "starter") and (base / data).expanduser().exists():
        data = settle(data)
        settled["data"] = data if Path(data).is_absolute() else f"./{data}"
    for name in options.keys() & {"allow_read", "allow_write"}:
        settled[name] = [settle(path) for path in cast(list[str], options[name])]
    return settled


def chosen_tag(parsed: Namespace, workspace: Path) -> str | None:
    """A broken settings file does not keep the user from reading or stopping a campaign."""
    try:
        return parsed.tag or stored_tag(workspace)
    except UsageError as problem:
        if parsed.command in (None, "run", "doctor"):  # these need its options too
            raise
        if len(campaigns(workspace)) > 1:
            raise UsageError(f"{problem}\nCorrect the file, or name the campaign with --tag.") from None
        print(clean(f"{problem}\nThis command does without the file."), file=sys.stderr)
        return None


def stored_tag(workspace: Path) -> str | None:
    tags = (read_options(folder).get("tag") for folder in reversed(_folders_down_to_here(workspace)))
    return cast(str | None, next(filter(None, tags), None))


def find_folder(workspace: Path, tag: str | None) -> CampaignFolder | None:
    """The campaign with this tag or, without one, the latest."""
    found = campaigns(workspace)
    if tag:
        folder = folder_for(workspace, tag)
        return folder if folder in found or folder.can_be_restored() else None
    return found[0] if found else None


def require_folder(parsed: Namespace) -> CampaignFolder:
    workspace = find_workspace()
    return existing_folder(workspace, chosen_tag(parsed, workspace))


def existing_folder(workspace: Path, tag: str | None) -> CampaignFolder:
    if folder := find_folder(workspace, tag):
        return folder
    if tag and (others := [folder.path.name for folder in campaigns(workspace)]):
        raise UserError(f"There is no campaign {tag}. {nearest(tag, others)}")
    raise UserError(f"There is no campaign in {workspace}. `autoresearch` starts one.")


def open_source(parsed: Namespace, where: str | None) -> CampaignSource:
    """One of our campaigns where the path, or the workspace, has one; else another tool's."""
    path = Path(where).expanduser().absolute() if where else find_workspace()
    if not path.exists():
        raise UserError(f"There is no such file or folder: {where}")
    direct = CampaignFolder(path.parent if path.name in ("journal.jsonl", "campaign.toml") else path)
    if direct.journal.is_file():
        return open_own(direct)
    if campaigns(path):
        return open_own(existing_folder(path, parsed.tag if where else chosen_tag(parsed, path)))
    from ..importers.open import open_path

    source = open_path(path, *metric_and_goal(typed_options(parsed)), parsed.tag)
    if where or source.state.experiments or parsed.command == "watch":
        return source
    return CampaignReader(
        existing_folder(path, parsed.tag)
    )  # a script alone is no campaign, and this says so


def metric_and_goal(options: Mapping[str, object]) -> tuple[str | None, Goal | None]:
    settings = changed(Settings(), options)
    return settings.metric if "metric" in options else None, settings.goal if "goal" in options else None


def chosen_experiment(state: State, name: str) -> Experiment:
    """By its id, or as `best`."""
    if name != "best":
        return state.experiment(experiment_number(name))
    if not state.best:
        raise UserError("There is no best until the baseline has a score.")
    return state.best


def experiment_number(text: str) -> int:
    if not is_number(text):
        raise UsageError(f"An experiment's id is a number, as `autoresearch history` shows; {text!r} is not.")
    return int(text.removeprefix("#"))


def is_number(text: str) -> bool:
    return text.removeprefix("#").isdecimal() and len(text) < 12
