"""Opens one of our campaigns for reading: from its journal or, where git has more, from git."""

from contextlib import suppress
from typing import TYPE_CHECKING

from ..campaign.folder import CampaignFolder
from ..campaign.git import GitFailed
from ..campaign.reader import CampaignReader
from ..errors import UserError

if TYPE_CHECKING:
    from ..importers.clone import Clone


def open_own(folder: CampaignFolder) -> "CampaignReader | Clone":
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
