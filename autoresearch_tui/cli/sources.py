"""Opens the campaign that a command reads, whether it is ours or another tool's."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..campaign.repository.git import GitFailed
from ..campaign.source import CampaignSource
from ..campaign.storage.folder import CampaignFolder, campaigns
from ..campaign.storage.reader import CampaignReader
from ..errors import UserError
from ..files import expand_home
from .locate import chosen_tag, existing_folder, find_folder, find_workspace, own_project
from .options import metric_and_goal, typed_options

if TYPE_CHECKING:
    from ..importers.clone import Clone


def open_own(folder: CampaignFolder) -> "CampaignReader | Clone":
    """From its journal or, where git has more, from git."""
    campaign = CampaignReader(folder)
    # Git is asked only where the backup cannot vouch for the journal, since that takes time.
    if folder.backup and not folder.is_copy() and (campaign.journal.damage or not folder.has_backup()):
        from ..importers.clone import Clone
        from ..importers.repository import Repository

        with suppress(GitFailed):
            if found := campaign.disagreement():
                clone = Clone(Repository(folder.workspace), folder.path.name)
                if clone.state.experiments:
                    clone.warnings.insert(0, f"{found} This is read from git alone.")
                    return clone
    if not campaign.state.tag and campaign.journal.damage:
        raise UserError(f"{campaign.journal.damage} Restore the file from a copy.")
    return campaign


def open_source(parsed: Namespace, where: str | None) -> CampaignSource:
    """One of our campaigns where the path, or the workspace, has one; else another tool's."""
    path = expand_home(where).absolute() if where else find_workspace()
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
    # A script alone is no campaign, and this says so.
    return CampaignReader(existing_folder(path, parsed.tag))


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
