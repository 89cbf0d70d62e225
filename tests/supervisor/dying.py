"""`python dying.py N ARGUMENTS`: the real command line, killed with SIGKILL just before its Nth write."""

import os
import signal
import sys
from itertools import count
from pathlib import Path

from autoresearch_tui.campaign.commands import Inbox
from autoresearch_tui.campaign.repository.git import Git
from autoresearch_tui.campaign.storage.journal import Journal
from autoresearch_tui.cli.main import main

FATAL, WRITES = int(sys.argv[1]), count(1)


def deadly(owner, name, is_write=lambda *arguments: True):
    real = getattr(owner, name)

    def write(*arguments, **keywords):
        if is_write(*arguments) and next(WRITES) == FATAL:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*arguments, **keywords)

    setattr(owner, name, write)


deadly(Journal, "append")
deadly(Inbox, "remove")
deadly(Path, "replace", lambda path, target: target.name != "live.json")
deadly(Git, "run", lambda git, verb, *rest: verb in ("update-ref", "commit-tree") or "add" in rest)
sys.exit(main(sys.argv[2:]))
