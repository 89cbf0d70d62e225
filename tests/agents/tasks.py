"""Tasks on a real campaign, for the checks, the scratch copy and the brief."""

import tempfile
from pathlib import Path

from autoresearch_tui.agents.base import Task
from autoresearch_tui.campaign.reader import CampaignReader
from autoresearch_tui.campaign.streams import Transcript
from tests.support import SCRIPT


def task_for(desk, script=SCRIPT, **more):
    scratch = Path(tempfile.mkdtemp(dir=desk.workspace.path.parent))
    transcript = Transcript(desk.folder.thinking(0))
    return Task(
        CampaignReader(desk.folder),
        0,
        desk.commit,
        script,
        scratch,
        transcript,
        desk.cancel,
        desk.record,
        **more,
    )
