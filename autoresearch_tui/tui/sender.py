"""Sends commands to the supervisor, off the screen's thread, and shows each reply."""

from collections.abc import Callable
from typing import TypeVar

from ..campaign import commands
from ..campaign.commands import Command, Reply
from ..campaign.source import Offer
from ..errors import UserError
from . import handlers
from .effects import Deferred, Effect, Leave
from .view_model import InBackground, ViewModel

T = TypeVar("T")


class Sender:
    """What follows from a reply, such as a second question, is handed to `perform`."""

    def __init__(self, view: ViewModel, in_turn: InBackground, perform: Callable[[Effect], None]) -> None:
        self.view, self._in_turn, self._perform = view, in_turn, perform

    def send(self, command: Command) -> None:
        controls = self.view.require_controls()
        asks_for_runs = isinstance(command, commands.Verify | commands.Ablate | commands.Drop | commands.Edit)
        needs_supervisor = asks_for_runs and not self.view.source.alive

        def work() -> Reply:
            reply = controls.send(command)
            if reply.ok and needs_supervisor:
                controls.start(requests_only=True)
            return reply

        self._start("Sending…", work, lambda reply: self._replied(command, reply))

    def _replied(self, command: Command, reply: Reply) -> None:
        self._show(reply)
        match command:
            case commands.Revert(number) if reply.conflict:
                self.view.flash = None
                self._perform(handlers.rewind(self.view, number))
            case commands.Edit() if reply.ok:
                if command.as_written:
                    self.view.edited_on_disk = []
                else:
                    self.view.drafts.pop(command.commit, None)

    def restart(self) -> None:
        controls = self.view.require_controls()

        def work() -> Reply:
            controls.send(commands.Resume())
            controls.start()
            return Reply(True, "The supervisor has started.")

        self._start("Starting the supervisor…", work, self._show)

    def stop_and_leave(self) -> None:
        controls = self.view.require_controls()

        def leave(reply: Reply) -> None:
            self._show(reply)
            if reply.ok:
                self._perform(Leave())

        self._start("Stopping…", lambda: controls.send(commands.Stop()), leave)

    def accept(self, offer: Offer) -> None:
        self._start(f"{offer.title}…", offer.accept, self._perform)

    def defer(self, effect: Deferred) -> None:
        def done(result: Effect) -> None:
            self.view.flash = None
            self._perform(result)

        self._start(effect.doing, effect.work, done)

    def _show(self, reply: Reply) -> None:
        self.view.tell(reply.message, "good" if reply.ok else "bad")

    def _start(self, doing: str, work: Callable[[], T], then: Callable[[T], None]) -> None:
        def done(result: T | UserError) -> None:
            if isinstance(result, UserError):
                self.view.tell(str(result), "bad")
            else:
                then(result)

        self.view.tell(doing, "dim", lasting=True)
        self._in_turn(work, done)
