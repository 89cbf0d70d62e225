"""Restarts a detached supervisor that dies: `python -m autoresearch_tui.supervisor.daemon FOLDER`."""

import os
import signal
import sys
import time
import traceback
from pathlib import Path

from ..campaign.events import Stopped
from ..campaign.storage.folder import CampaignFolder
from ..campaign.storage.reader import CampaignReader
from ..errors import UserError
from .storage.writer import Busy, writing

RESTARTS = 5  # in a row, with no run finished between them
DIED = 70


def restart_until_done(folder: CampaignFolder) -> None:
    deaths, progress, restart = 0, -1, False
    while (status := _run_child(folder, restart)) < 0 or status == DIED:
        state = CampaignReader(folder).state
        finished = sum(len(each.finished()) for each in (*state.experiments, *state.variants))
        deaths = deaths + 1 if finished == progress else 1
        progress, restart = finished, True
        if deaths > RESTARTS:
            _give_up(folder, deaths)
            return
        print(f"The supervisor died (status {status}); starting it again.", flush=True)
        time.sleep(0.25 * (deaths - 1))


def _run_child(folder: CampaignFolder, restart: bool) -> int:
    if (child := os.fork()) == 0:
        os._exit(_supervise(folder, restart))
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _supervise(folder: CampaignFolder, restart: bool) -> int:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        from .loop import supervise

        with writing(folder) as writer:
            if not (restart and writer.state.stopped):  # the user may have stopped it meanwhile
                supervise(writer, requests_only="--requests-only" in sys.argv[2:])
    except UserError as problem:
        print(problem, file=sys.stderr, flush=True)
        return 1
    except BaseException:
        traceback.print_exc()
        return DIED
    return 0


def _give_up(folder: CampaignFolder, deaths: int) -> None:
    from .loop import reporting

    reason = f"the supervisor died {deaths} times in a row; see {folder.supervisor_log.name} in the campaign"
    try:
        with writing(folder) as writer, reporting(writer):
            writer.record(Stopped(reason=reason, failed=True))
    except Busy:
        pass  # the user has started another


if __name__ == "__main__":
    restart_until_done(CampaignFolder(Path(sys.argv[1])))
