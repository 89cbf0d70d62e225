"""`run`, and starting or resuming a campaign for the screen."""

import shlex
import time
from argparse import Namespace
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...campaign.goal import with_goal
from ...campaign.repository.editable import is_editable
from ...campaign.settings import SETTINGS_FILE, Settings, changed
from ...campaign.storage.folder import folder_for
from ...campaign.storage.reader import CampaignReader
from ...errors import UsageError, UserError
from ...runner.builtin import installed
from ...supervisor import start
from ...supervisor.client import detach
from ...supervisor.notify import needs_from_user
from ...supervisor.storage.writer import CampaignWriter
from ...text import clean
from ..locate import chosen_tag, find_folder, own_project, stored_tag
from ..options import from_workspace, given_options, metric_and_goal
from .init import ready_workspace

if TYPE_CHECKING:
    from ...importers.takeover import Takeover

FIRST_SECONDS = 5.0


def run(parsed: Namespace) -> None:
    workspace = ready_workspace(parsed)
    request = Start(workspace, chosen_tag(parsed, workspace), given_options(parsed, workspace), parsed.origin)
    if parsed.detach:
        state = _under_way(request.detached()).state
        advice = (
            needs_from_user(state) or "`autoresearch` opens its screen, and `autoresearch stop` stops it."
        )
        remarks = state.conditions.remarks if state.conditions else state.remarks  # the former include these
        print(f"Campaign {state.tag} is up. {advice}", *map(clean, remarks), sep="\n")
    else:
        request.in_foreground()


def _under_way(campaign: CampaignReader) -> CampaignReader:
    """Stay a few seconds while it gets ready, so that most failures to start reach the terminal."""
    deadline, state = time.monotonic() + FIRST_SECONDS, campaign.state
    while not state.stopped and time.monotonic() < deadline:
        phases = {activity.phase for activity in campaign.activities}
        steps = any(campaign.steps(state.experiments[number], run) for number, run in state.in_flight.items())
        if "preparing" not in phases and (state.best or steps or state.pause):
            break
        time.sleep(0.02)
        campaign.refresh()
    if state.stopped and state.stopped.failed:
        raise UserError(state.stopped.reason)
    return campaign


@dataclass(frozen=True)
class Start:
    """The campaign with this tag, or the latest, or a new one."""

    workspace: Path
    tag: str | None
    options: Mapping[str, object]
    origin: str | None = None  # the tag of a campaign whose best code a new one starts from
    inherited: tuple[str, ...] = ()  # ideas that another tool tried here

    def in_foreground(self) -> None:
        from ...supervisor.loop import supervise

        with ExitStack() as stack:
            with start.one_at_a_time(self.workspace):
                writer = stack.enter_context(self._opened())
            supervise(writer)

    def detached(self) -> CampaignReader:
        with start.one_at_a_time(self.workspace):
            with self._opened() as writer:
                folder = writer.folder
            return detach(folder)

    def _opened(self) -> AbstractContextManager[CampaignWriter]:
        if not self.origin and (folder := find_folder(self.workspace, self.tag)):
            state = CampaignReader(folder).state  # with a best, another metric is refused anyway
            return start.resumed(
                folder, self.options if state.best else with_goal(self.options, state.settings)
            )
        if self.origin and self.tag == self.origin == stored_tag(self.workspace):
            raise UsageError(
                f"{SETTINGS_FILE} names campaign {self.tag}. Give the new one its tag there first."
            )
        defaults, origin = _origin(self.workspace, self.options, self.origin)
        options = defaults | with_goal(self.options, changed(Settings(), defaults))
        folder = start.new_folder(self.workspace, None if self.tag == self.origin else self.tag)
        return start.created(folder, options, replace(origin, inherited=origin.inherited or self.inherited))


def _origin(
    workspace: Path, options: Mapping[str, object], tag: str | None
) -> tuple[dict[str, object], start.Origin]:
    """What a new campaign continues: the campaign named by --from, or the other tool's in this checkout."""
    if tag:
        folder = folder_for(workspace, tag)
        earlier = CampaignReader(folder).state.settings if folder.holds_campaign() else Settings()
        return start.origin_of(folder, with_goal(options, earlier))
    if {"train_command", "file"} <= options.keys() or uses_trainer(workspace):
        return {}, start.Origin()
    here = Path.cwd()
    if not (found := takeover_here(options)):
        _refuse_another_project(workspace, options)
        return {}, start.Origin()
    defaults = from_workspace(found.options, here, workspace)
    if "file" not in {**defaults, **options}:
        raise _which_files(found)
    script = str((here / found.files[0]).relative_to(workspace)) if found.script else ""
    carried = script and is_editable(changed(Settings(), {**defaults, **options}), script)
    return defaults, start.Origin({script: found.script} if carried else {}, found.inherited)


def uses_trainer(workspace: Path) -> bool:
    return installed.is_used_in(workspace) and not own_project(workspace)


def takeover_here(options: Mapping[str, object]) -> "Takeover | None":
    """Only this folder's: that of a folder above may be another project."""
    from ...importers.takeover import find_takeover

    return find_takeover(Path.cwd(), *metric_and_goal(options))


def _refuse_another_project(workspace: Path, options: Mapping[str, object]) -> None:
    if "train_command" not in options and Path.cwd() != workspace:
        raise UsageError(
            f"It is not clear what to run in {Path.cwd()}. Give --train-command and --file, or let "
            f"`autoresearch` suggest them. For the project at the top, start in {workspace}."
        )


def _which_files(found: "Takeover") -> UsageError:
    from ...setup.files import suggest_files
    from ...setup.project import Project

    files = [file.path for file in suggest_files(Project(Path.cwd()), found.train_command) if file.suggested]
    example = "".join(f" --file {shlex.quote(path)}" for path in files[:5]) or " --file PATH"
    return UsageError(
        f"This checkout runs `{found.train_command}` for a {'lower' if found.goal == 'min' else 'higher'} "
        f"{found.metric}. To take it over, name the files that agents may edit: autoresearch run{example}"
    )
