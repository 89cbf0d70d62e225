"""Finds the workspace, the campaign and the experiment that a command is about."""

import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import cast

from ..campaign.repository import editable
from ..campaign.settings import (
    TEMPLATE_SCRIPT,
    Settings,
    nearest,
    read_options,
)
from ..campaign.state import Experiment, State
from ..campaign.storage.folder import CampaignFolder, campaigns, folder_for
from ..campaign.storage.reader import CampaignReader
from ..errors import UsageError, UserError
from ..text import clean

_MANIFESTS = ("pyproject.toml", "Cargo.toml", "package.json", "go.mod")


def find_workspace() -> Path:
    """The nearest folder upwards that is a repository or holds campaigns; else the folder itself."""
    start = Path.cwd()
    marked = (path for path in (start, *start.parents) if (path / ".git").exists() or campaigns(path))
    return next(marked, start)


def own_project(workspace: Path) -> Path | None:
    """This folder, relative to the workspace, if it is a sub-folder with a project of its own."""
    here = Path.cwd()
    if workspace not in here.parents or here.relative_to(workspace).parts[0] == "experiments":
        return None
    from ..importers.layout import layout_of
    from ..runner.builtin import installed

    if here == (workspace / TEMPLATE_SCRIPT).parent and installed.is_used_in(workspace):
        return None
    layout = layout_of(here)
    is_project = layout.script or layout.pi or any((here / name).is_file() for name in _MANIFESTS)
    return here.relative_to(workspace) if is_project else None


def is_about(settings: Settings, project: Path | None) -> bool:
    """Whether these settings run or edit anything in that sub-folder."""
    if project is None:
        return True
    is_run = re.search(rf"(?<![\w-]){re.escape(str(project))}(?![\w-])", settings.train_command or "")
    roots = map(Path, editable.roots(settings))
    return bool(is_run) or any(root.is_relative_to(project) or project.is_relative_to(root) for root in roots)


def folders_down_to_here(workspace: Path) -> list[Path]:
    here = Path.cwd()
    return [workspace, *(path for path in (*reversed(here.parents), here) if workspace in path.parents)]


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
    tags = (read_options(folder).get("tag") for folder in reversed(folders_down_to_here(workspace)))
    tag = cast(str | None, next(filter(None, tags), None))
    if tag and (project := own_project(workspace)) and "tag" not in read_options(Path.cwd()):
        folder = folder_for(workspace, tag)  # a file above may name another project's campaign
        if not (folder.holds_campaign() and is_about(CampaignReader(folder).state.settings, project)):
            return None
    return tag


def find_folder(workspace: Path, tag: str | None) -> CampaignFolder | None:
    """The campaign with this tag or, without one, the latest that is about the project here."""
    found = campaigns(workspace)
    if tag:
        folder = folder_for(workspace, tag)
        return folder if folder in found or folder.can_be_restored() else None
    project = own_project(workspace) if found else None
    return next(
        (each for each in found if not project or is_about(CampaignReader(each).state.settings, project)),
        None,
    )


def require_folder(parsed: Namespace) -> CampaignFolder:
    workspace = find_workspace()
    return existing_folder(workspace, chosen_tag(parsed, workspace))


def existing_folder(workspace: Path, tag: str | None) -> CampaignFolder:
    if folder := find_folder(workspace, tag):
        return folder
    if tag and (others := [folder.path.name for folder in campaigns(workspace)]):
        raise UserError(f"There is no campaign {tag}. {nearest(tag, others)}")
    if latest := campaigns(workspace):
        return latest[0]
    raise UserError(f"There is no campaign in {workspace}. `autoresearch` starts one.")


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
