"""Creating and resuming campaigns. Everything that can be refused is refused before anything is written."""

import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from harness.protocol import FULL_SIZE, UNSIZED

from .. import files
from ..agents.base import make_agent
from ..agents.tuner.plan import remarks_at_start
from ..campaign import events as e
from ..campaign.metrics import require_measurable
from ..campaign.repository import editable, refs
from ..campaign.repository.git import Git
from ..campaign.repository.uncommitted import starting_commit
from ..campaign.settings import (
    CONDITIONS,
    ENDINGS,
    OPTIONS,
    TEMPLATE_SCRIPT,
    Settings,
    changed,
    flag,
    reconfigured,
)
from ..campaign.state import State
from ..campaign.storage.folder import CampaignFolder, folder_for
from ..campaign.storage.reader import CampaignReader
from ..campaign.values import Tried
from ..errors import UsageError, UserError
from ..runner.builtin import installed
from ..runner.cache import cache_folder
from ..runner.own_script import holdout
from ..text import one_line
from .notify import check_notifications
from .prepare import refusal_to_resume
from .running.own_runs import has_same_files
from .storage.writer import CampaignWriter, already_running, writing

Options = Mapping[str, object]
REMEMBERED = 400  # ideas of earlier campaigns, for the prompt


@dataclass(frozen=True)
class Origin:
    """What a new campaign takes from an earlier one, ours or another tool's."""

    files: Mapping[str, bytes | None] = field(default_factory=dict)  # None for one that it deleted
    inherited: tuple[str, ...] = ()
    tried: Tried | None = None


@contextmanager
def one_at_a_time(workspace: Path) -> Iterator[None]:
    """Two starts at once must find the same campaign, not make one each."""
    path = cache_folder("locks") / f"workspace-{zlib.crc32(bytes(workspace.resolve())):08x}"
    held = files.acquire_lock(path, timeout=120)
    if held is None:
        raise UserError("Another `autoresearch` is starting a campaign in this workspace.")
    with held:
        yield


def new_folder(workspace: Path, tag: str | None) -> CampaignFolder:
    """Where a new campaign goes. Without a tag it is named for the date."""
    git = Git(workspace)
    if git.resolve("refs/heads/autoresearch"):
        raise UserError("A branch named autoresearch is in the way of autoresearch/<tag>. Rename it first.")
    date = time.strftime("%b%-d").lower()
    for name in [tag] if tag else (f"{date}-{n}" if n > 1 else date for n in count(1)):
        folder = folder_for(workspace, name)
        if folder.is_free() and not git.refs(refs.branch_ref(name), refs.experiment_refs(name)):
            return folder
    if folder.is_free():
        raise UserError(
            f"The tag {tag} is taken: git has autoresearch/{tag}, but its campaign's folder is not here. "
            f"Choose another, or start from that branch's script with --from {tag}."
        )
    raise UserError(f"The tag {tag} is taken: experiments/{tag} exists. Choose another.")


@contextmanager
def created(folder: CampaignFolder, options: Options, origin: Origin) -> Iterator[CampaignWriter]:
    settings = changed(Settings(), options)
    event = _created(folder, settings, origin)
    if folder.backup:
        folder.backup.unlink(missing_ok=True)  # of a deleted campaign that had this tag
    folder.make()
    with writing(folder) as writer:
        writer.record(event)
        yield writer


@contextmanager
def resumed(folder: CampaignFolder, options: Options) -> Iterator[CampaignWriter]:
    campaign = CampaignReader(folder)
    if campaign.alive:
        raise already_running(folder)
    campaign.require_writable()
    state = campaign.state
    settings = reconfigured(state.settings, options)
    event: e.Event | None = None
    if state.best is None:  # nothing has been measured, so the user's fix to a file or an option can count
        carried = _code_at(campaign.git, state.settings, state.start, "HEAD") if state.carried else {}
        tried = None if _difference(state, settings) else state.tried
        event = _created(folder, settings, Origin(carried, state.inherited, tried))
    else:
        require_same_conditions(state, settings)
        require_measurable(state, set(settings.limits) - set(state.settings.limits), state.best)
        _check_tools(folder.workspace, settings)
        if settings != state.settings or "hours" in options:
            event = e.Configured(settings=settings, names=tuple(options))
    with writing(folder) as writer:
        if event and writer.state.best_id == state.best_id:
            writer.record(event)
        yield writer


def require_same_conditions(state: State, settings: Settings) -> None:
    if difference := _difference(state, settings):
        raise refusal_to_resume(state, difference)


def _difference(state: State, settings: Settings) -> str:
    for name in CONDITIONS:
        stored, given = getattr(state.settings, name), getattr(settings, name)
        in_force = getattr(state.conditions, name, None) if stored is None else stored
        if given not in (stored, in_force):
            return f"{flag(name)} {_shown(given)} instead of {_shown(in_force)}"
    return ""


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return " and ".join(value) or "none"
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)


def origin_of(folder: CampaignFolder, options: Options) -> tuple[dict[str, object], Origin]:
    """The options and the best code of a campaign, for a new one to start from. Its limits stay behind."""
    if not (folder.holds_campaign() or folder.can_be_restored()):  # a clone has only the branch
        git = Git(folder.workspace)
        if not (tip := git.resolve(refs.branch_ref(folder.path.name))):
            raise UserError(f"There is no campaign {folder.path.name} to start from.")
        return {}, Origin(_as_sized(_code_at(git, changed(Settings(), options), tip, "HEAD")))
    campaign = CampaignReader(folder)
    state = campaign.state
    settings = reconfigured(state.settings, options)
    commit = state.best.code.commit if state.best else state.start
    if not folder.is_copy() and campaign.disagreement():
        commit = campaign.git.resolve(refs.branch_ref(folder.path.name)) or commit
    taken = {name: getattr(settings, name) for name in OPTIONS if name not in ENDINGS}
    ideas = [f"{one.status}: {one.description}" for one in state.experiments if one.kind == "idea"]
    is_same = not _difference(state, settings) and _has_same_inputs(campaign, settings)
    code = _code_at(campaign.git, state.settings, commit, state.start)
    return taken, Origin(
        _as_sized(code) if state.best else code,
        (*state.inherited, *ideas)[-REMEMBERED:],
        _tried(state) if is_same else None,
    )


def _has_same_inputs(campaign: CampaignReader, settings: Settings) -> bool:
    """Under another check or limit, too, an idea that lost may win."""
    before = campaign.state.settings
    if (before.check, before.limit, before.held_out) != (settings.check, settings.limit, settings.held_out):
        return False
    return not settings.own_script or has_same_files(campaign)


def _tried(state: State) -> Tried | None:
    """What the judge turned down since the data last changed. A crash may have been the machine's fault."""
    if not state.conditions:
        return None
    outcomes = deepcopy(state.tried.outcomes) if state.tried and state.is_as_tried else {}
    for idea in state.experiments:
        has_run = any(run.software >= state.same_files_since for run in idea.finished())
        if has_run and (idea.status, idea.by) == ("reverted", "judge") and (base := state.base_of(idea)):
            outcome = f"#{idea.id} of campaign {state.tag} ({one_line(idea.reason, 100)})"
            outcomes.setdefault(base.code.fingerprint, {})[idea.code.fingerprint] = outcome
    return Tried(state.conditions.fingerprints, outcomes)


def _code_at(git: Git, settings: Settings, commit: str, earlier: str) -> dict[str, bytes | None]:
    """The editable files, with None for those that the earlier commit has and this one has not."""
    now, before = (editable.read(git, settings, git.resolve(each) or "") for each in (commit, earlier))
    return {path: git.read_bytes(commit, path) for path in (before or {}) | now} if now else {}


def _as_sized(code: dict[str, bytes | None]) -> dict[str, bytes | None]:
    """On a large GPU the first release kept the template's label, so found sizes would pass for a user's."""
    old, new = (f'\nSIZED_FOR = "{label}"'.encode() for label in (UNSIZED, FULL_SIZE))
    return {path: data and data.replace(old, new) for path, data in code.items()}


def _created(folder: CampaignFolder, settings: Settings, origin: Origin) -> e.Created:
    workspace, git = folder.workspace, Git(folder.workspace)
    check_script(workspace, settings)
    _check_tools(workspace, settings)
    start, remarks = starting_commit(git, settings)
    if origin.files:
        start = git.commit(start, origin.files, "The best code of the earlier campaign")
    editable.check_commit(git, settings, start)
    remarks = (*remarks_at_start(editable.read(git, settings, start) or {}, settings, workspace), *remarks)
    return e.Created(
        tag=folder.path.name,
        settings=settings,
        start=start,
        carried=bool(origin.files),
        inherited=origin.inherited,
        tried=origin.tried,
        remarks=remarks,
    )


def check_script(workspace: Path, settings: Settings) -> None:
    if not settings.own_script and settings.file != TEMPLATE_SCRIPT:
        raise UsageError("--file needs --train-command, which says how to run it.")
    if not settings.own_script and (settings.metric, settings.goal) != ("val_bpb", "min"):
        raise UsageError("--metric and --goal are for your own script, with --train-command.")
    if settings.own_script and settings.data:
        raise UsageError("--data is for the included trainer; your own script finds its data itself.")
    if not settings.own_script and not installed.is_used_in(workspace):
        found = (
            f"{TEMPLATE_SCRIPT} does not use `harness.run`, as the included trainer does"
            if (workspace / TEMPLATE_SCRIPT).is_file()
            else f"There is no {TEMPLATE_SCRIPT} in {workspace}"
        )
        raise UserError(
            f"{found}. `autoresearch init` adds the trainer; for your own, give --train-command and --file."
        )
    editable.check_on_disk(workspace, settings)


def _check_tools(workspace: Path, settings: Settings) -> None:
    if not settings.own_script and settings.check:
        raise UsageError("--check is for your own script; the included trainer checks each edit itself.")
    holdout.check_settings(settings, workspace)
    if not settings.own_script:
        installed.check_copy(workspace)
    make_agent(settings).check()
    check_notifications()
