"""The user's end of the inbox, and starting a detached supervisor."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from ..campaign.commands import Command, Inbox, Reply, Stop
from ..campaign.storage.folder import CampaignFolder
from ..campaign.storage.reader import CampaignReader
from ..errors import UserError

REPLY_TIMEOUT = 60.0  # seconds; an idle supervisor answers within a tenth of one


class CampaignClient:
    def __init__(self, folder: CampaignFolder, campaign: CampaignReader | None = None) -> None:
        self.folder = folder
        self._campaign = campaign
        self._lock = threading.Lock()

    def send(self, command: Command) -> Reply:
        with self._lock:
            self._campaign = campaign = self._campaign or CampaignReader(self.folder)
            name, deadline = Inbox(self.folder.inbox).post(command), time.monotonic() + REPLY_TIMEOUT
            while not (campaign.refresh() and name in campaign.state.replies):
                if time.monotonic() > deadline:
                    raise UserError(
                        f"The supervisor (pid {campaign.state.pid}) is not answering. "
                        "The command stays queued for it."
                    )
                self._serve_or_wait(name)
            while isinstance(command, Stop) and self.folder.is_locked() and time.monotonic() < deadline:
                time.sleep(0.01)  # so that the device is free, and `run` can follow at once
            answer = campaign.state.replies[name]
            return Reply(answer.ok, answer.message, answer.conflict, answer.experiment)

    def _serve_or_wait(self, name: str) -> None:
        if self.folder.is_locked():
            time.sleep(0.01)
            return
        from .commands.handlers import serve
        from .storage.writer import Busy, writing

        try:
            with suppress(Busy), writing(self.folder, timeout=0) as writer:
                serve(writer)
        except UserError:
            Inbox(self.folder.inbox).remove(name)  # or it would be applied some day, after this refusal
            raise

    def work_unless_supervised(self) -> None:
        """Do what the user has asked for in this process, and leave the campaign stopped."""
        from .loop import supervise
        from .storage.writer import Busy, writing

        if not (self._campaign and self._campaign.alive):
            with suppress(Busy), writing(self.folder) as writer:
                supervise(writer, requests_only=True)

    def start(self, *, requests_only: bool = False) -> None:
        from .start import one_at_a_time, resumed
        from .storage.writer import Busy

        with suppress(Busy), one_at_a_time(self.folder.workspace):
            with resumed(self.folder, {}):  # so that a refusal is raised here, and not in the daemon
                pass
            detach(self.folder, requests_only=requests_only)


def detach(folder: CampaignFolder, *, requests_only: bool = False) -> CampaignReader:
    """Start a supervisor, under its daemon, in a session of its own. Returns once it is up."""
    campaign = CampaignReader(folder)
    pid_before, stop_before = campaign.state.pid, campaign.state.stopped
    flags = ["--requests-only"] if requests_only else []
    with folder.supervisor_log.open("ab") as output:
        daemon = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.daemon", os.fspath(folder.path), *flags],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=folder.workspace,
            start_new_session=True,
        )
    threading.Thread(target=daemon.wait, daemon=True).start()  # or it would linger as a zombie
    while True:
        gone, state = daemon.returncode is not None, campaign.state
        campaign.refresh()
        if state.stopped and state.stopped is not stop_before:
            if state.stopped.failed:
                raise UserError(state.stopped.reason)
            return campaign
        if campaign.alive and state.pid != pid_before:
            return campaign
        if gone:
            last = folder.supervisor_log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"The supervisor did not start: {last}")
        time.sleep(0.01)
