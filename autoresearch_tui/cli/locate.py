"""Finds the workspace, the campaign and the options that a command is about."""

import os
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import cast

from ..campaign import editable
from ..campaign.folder import CampaignFolder, campaigns, folder_for
from ..campaign.goal import parts
from ..campaign.reader import CampaignReader
from ..campaign.settings import (
    OPTIONS,
    PROJECT_OPTIONS,
    TEMPLATE_SCRIPT,
    Goal,
    Settings,
    changed,
    nearest,
    read_options,
)
from ..campaign.source import CampaignSource
from ..campaign.state import Experiment, State
from ..errors import UsageError, UserError
from ..text import clean
from .stored import open_own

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


def _is_about(settings: Settings, project: Path | None) -> bool:
    """Whether these settings run or edit anything in that sub-folder."""
    if project is None:
        return True
    is_run = re.search(rf"(?<![\w-]){re.escape(str(project))}(?![\w-])", settings.train_command or "")
    roots = map(Path, editable.roots(settings))
    return bool(is_run) or any(root.is_relative_to(project) or project.is_relative_to(root) for root in roots)


def given_options(parsed: Namespace, workspace: Path) -> dict[str, object]:
    """The checked options of each autoresearch.toml and, over them, of the command line."""
    options: dict[str, object] = {}
    for folder in _folders_down_to_here(workspace):
        found = settled(read_options(folder), folder, workspace)
        if "train_command" in found and not _is_about(
            changed(Settings(), _but_tag(found)), own_project(workspace)
        ):
            found = {name: value for name, value in found.items() if name not in PROJECT_OPTIONS}
        options = _overridden(options, _but_tag(found))
    options = _overridden(options, settled(typed_options(parsed), Path.cwd(), workspace))
    settings = changed(Settings(), options)
    return {name: getattr(settings, name) for name in options}


def _but_tag(options: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if name != "tag"}


def _overridden(options: dict[str, object], later: dict[str, object]) -> dict[str, object]:
    """A direction holds only for the metric that it was given with."""
    metrics = {tuple(parts(str(each["metric"]))) for each in (options, later) if "metric" in each}
    return {name: value for name, value in options.items() if name != "goal" or len(metrics) < 2} | later


def _folders_down_to_here(workspace: Path) -> list[Path]:
    here = Path.cwd()
    return [workspace, *(path for path in (*reversed(here.parents), here) if workspace in path.parents)]


def typed_options(parsed: Namespace) -> dict[str, object]:
    return {name: value for name, value in vars(parsed).items() if name in OPTIONS}


def settled(options: dict[str, object], base: Path, workspace: Path) -> dict[str, object]:
    """Paths inside the workspace are stored relative to it, so that it can be moved."""

    def settle(value: object) -> str:
        path = base / Path(str(value)).expanduser()
        path = path.parent.resolve() / path.name if path.name != ".." else path.resolve()
        return str(
            path.relative_to(workspace.resolve()) if path.is_relative_to(workspace.resolve()) else path
        )

    result = dict(options)
    if "file" in options:
        result["file"] = [*map(settle, changed(Settings(), {"file": options["file"]}).patterns)]
    if "holdout_path" in options:
        named = changed(Settings(), {"holdout_path": options["holdout_path"]}).held_out
        # Links give data several names in the workspace, and it is held out under each.
        names = (name for one in named for name in _names_inside(base, one, workspace) or [settle(one)])
        result["holdout_path"] = [*dict.fromkeys(names)]
    for name in ("train_command", "holdout_command", "check"):
        if options.get(name) not in (None, "none") and base.resolve() != workspace.resolve():
            result[name] = f"cd {shlex.quote(settle(base))} && {options[name]}"  # runs start at the top
    data = str(options.get("data", ""))
    if data and data not in ("climbmix", "tinystories", "starter") and (base / data).expanduser().exists():
        data = settle(data)
        result["data"] = data if Path(data).is_absolute() else f"./{data}"
    for name in options.keys() & {"allow_read", "allow_write"}:
        result[name] = [settle(path) for path in cast(list[str], options[name])]
    return result


def _names_inside(base: Path, name: str, workspace: Path) -> list[str]:
    path, top = base.resolve() / Path(name).expanduser(), workspace.resolve()
    spellings = Path(os.path.normpath(path)), path.resolve()
    return [str(each.relative_to(top)) for each in spellings if each.is_relative_to(top)]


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
    tag = cast(str | None, next(filter(None, tags), None))
    if tag and (project := own_project(workspace)) and "tag" not in read_options(Path.cwd()):
        folder = folder_for(workspace, tag)  # a file above may name another project's campaign
        return (
            tag
            if folder.holds_campaign() and _is_about(CampaignReader(folder).state.settings, project)
            else None
        )
    return tag


def find_folder(workspace: Path, tag: str | None) -> CampaignFolder | None:
    """The campaign with this tag or, without one, the latest that is about the project here."""
    found = campaigns(workspace)
    if tag:
        folder = folder_for(workspace, tag)
        return folder if folder in found or folder.can_be_restored() else None
    project = own_project(workspace) if found else None
    return next(
        (each for each in found if not project or _is_about(CampaignReader(each).state.settings, project)),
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


def open_source(parsed: Namespace, where: str | None) -> CampaignSource:
    """One of our campaigns where the path, or the workspace, has one; else another tool's."""
    path = Path(where).expanduser().absolute() if where else find_workspace()
    if not path.exists():
        raise UserError(f"There is no such file or folder: {where}")
    direct = CampaignFolder(path.parent if path.name in ("journal.jsonl", "campaign.toml") else path)
    if direct.journal.is_file():
        return open_own(direct)
    outside = path if where or not own_project(path) else Path.cwd()
    if campaigns(path):
        tag = parsed.tag if where else chosen_tag(parsed, path)
        own = open_own(existing_folder(path, tag))
        is_here = outside == path or find_folder(path, tag)
        if tag or (is_here and (parsed.command in ("status", "show") or not failed_to_start(own))):
            return own
        return _earlier_history(parsed, outside, own) or own
    from ..importers.layout import layout_of
    from ..importers.open import open_path

    source = open_path(
        outside if layout_of(outside).has_results and not parsed.tag else path,
        *metric_and_goal(typed_options(parsed)),
        parsed.tag,
    )
    if where or source.state.experiments or parsed.command == "watch":
        return source
    return CampaignReader(
        existing_folder(path, parsed.tag)
    )  # a script alone is no campaign, and this says so


def failed_to_start(campaign: CampaignSource) -> bool:
    return bool(campaign.state.best is None and campaign.state.stopped and campaign.state.stopped.failed)


def _earlier_history(parsed: Namespace, folder: Path, own: CampaignSource) -> CampaignSource | None:
    """Another tool's results, which a campaign with no score, or another project's, must not hide."""
    from ..importers.checkout import Checkout
    from ..importers.layout import layout_of

    with suppress(UserError):
        checkout = Checkout(layout_of(folder.resolve()), *metric_and_goal(typed_options(parsed)))
        if checkout.state.best:
            checkout.warnings += [failure_of(own)] * failed_to_start(own)
            return checkout
    return None


def failure_of(campaign: CampaignSource) -> str:
    state = campaign.state
    return f"Campaign {state.tag} did not start. {state.stopped.reason if state.stopped else ''}"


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
