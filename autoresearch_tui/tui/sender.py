"""Carries out what blocks: sending commands, restarting, the editor and offers. Each reply is shown."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from ..campaign import commands
from ..campaign.commands import Command, Reply
from ..campaign.git import as_text
from ..campaign.source import Attachment, Offer
from ..campaign.state import Experiment
from ..errors import UserError
from . import handlers
from .handlers import confirm

if TYPE_CHECKING:
    from .main_screen import MainScreen


class Sender:
    def __init__(self, desk: "MainScreen") -> None:
        self.desk, self.view = desk, desk.view
        self._drafts: dict[str, str] = {}  # by commit: an edit that was not taken is there next time

    def send(self, command: Command) -> None:
        controls = self.view.controls_or_problem()
        self._await("Sending…", lambda: controls.send(command), lambda reply: self._replied(command, reply))

    def _replied(self, command: Command, reply: Reply) -> None:
        if reply.conflict and isinstance(command, commands.Revert):
            self.view.flash = None
            self.desk.perform(handlers.rewind(self.view, command.experiment))
        elif reply.ok and isinstance(command, commands.Edit):
            self._drafts.pop(command.commit, None)

    def restart(self) -> None:
        controls = self.view.controls_or_problem()

        def work() -> Reply:
            controls.send(commands.Resume())
            controls.start()
            return Reply(True, "The supervisor has started.")

        self._await("Starting the supervisor…", work)

    def stop_and_leave(self) -> None:
        controls = self.view.controls_or_problem()

        def leave(reply: Reply) -> None:
            if reply.ok:
                self.desk.app.exit()

        self._await("Stopping…", lambda: controls.send(commands.Stop()), leave)

    def accept(self, offer: Offer) -> None:
        def done(attachment: Attachment | UserError) -> None:
            if isinstance(attachment, UserError):
                self.desk.tell(str(attachment), "bad")
            else:
                self.desk.attach(attachment)

        self.desk.tell(f"{offer.title}…", "dim")
        self.desk.in_background(offer.accept, done, in_turn=True)

    def _await(
        self, doing: str, work: Callable[[], Reply], then: Callable[[Reply], None] | None = None
    ) -> None:
        def done(result: Reply | UserError) -> None:
            reply = Reply(False, str(result)) if isinstance(result, UserError) else result
            self.desk.catch_up()
            self.desk.tell(reply.message, "good" if reply.ok else "bad")
            if then:
                then(reply)

        self.desk.tell(doing, "dim")
        self.desk.in_background(work, done, in_turn=True)

    def edit(self, experiment: Experiment) -> None:
        commit, app = experiment.code.commit, self.desk.app
        script = self.view.record.script(commit)
        if script is None:
            raise UserError(f"Git does not have the script of #{experiment.id}.")
        editor = _editor()
        with nullcontext() if app.is_headless else app.suspend():
            edited = _edited(
                editor, self._drafts.get(commit, script), PurePath(self.view.state.settings.file).name
            )
        if edited is None or edited == script:
            raise UserError(
                "The script is unchanged." if edited else "The editor saved no script, so nothing runs."
            )
        self._drafts[commit] = edited
        place = "in place of the agent's" if experiment.question else "and is judged like any other"
        detail = f"It runs as your own experiment, {place}.\nIf you cancel, e brings the edit back."
        command = commands.Edit(experiment.id, commit, edited)
        self.desk.perform(confirm(f"Run your edit of #{experiment.id}?", detail, "run it", command))


def _editor() -> list[str]:
    chosen = os.environ.get("VISUAL") or os.environ.get("EDITOR") or shutil.which("nano") or "vi"
    try:
        command = shlex.split(chosen)
    except ValueError:
        command = []
    if not command or not shutil.which(command[0]):
        raise UserError(f"The editor {chosen!r} was not found. Set $EDITOR to one that you have.")
    return command


def _edited(editor: list[str], script: str, name: str) -> str | None:
    """None where the editor failed or was told to give up. An error here would leave the screen suspended."""
    try:
        with tempfile.TemporaryDirectory(prefix="autoresearch-edit-") as folder:
            path = Path(folder, name)
            path.write_text(script, encoding="utf-8")
            failed = subprocess.run([*editor, str(path)], check=False).returncode
            return None if failed else as_text(path.read_bytes())
    except OSError:
        return None
