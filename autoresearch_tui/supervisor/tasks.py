"""Slow work runs in threads, which hand everything back to the one thread that writes the journal."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from ..campaign.storage.folder import CampaignFolder
from ..campaign.streams import Activity, Phase
from ..files import replace_file

T = TypeVar("T")


class BackgroundTasks:
    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._working: dict[threading.Thread, threading.Event] = {}

    def start(
        self, work: Callable[[threading.Event], T], done: Callable[[T | Exception], None]
    ) -> threading.Event:
        """Run `work`, and later `done` in the loop's thread. The returned event calls the work off."""

        def attempt() -> None:
            try:
                outcome: T | Exception = work(cancel)
            except Exception as error:
                outcome = error
            self.post(partial(finish, outcome))

        def finish(outcome: T | Exception) -> None:
            del self._working[thread]
            done(outcome)

        cancel, thread = threading.Event(), threading.Thread(target=attempt, daemon=True)
        self._working[thread] = cancel
        thread.start()
        return cancel

    def post(self, call: Callable[[], None]) -> None:
        """Safe from any thread, and from a signal handler."""
        self._calls.put(call)

    def collect(self, timeout: float) -> None:
        """Make the calls that have been posted, waiting this long for the first."""
        with suppress(queue.Empty):
            self._calls.get(timeout=timeout)()
            while True:
                self._calls.get_nowait()()

    def cancel_all(self, timeout: float) -> None:
        for cancel in self._working.values():
            cancel.set()
        deadline = time.monotonic() + timeout
        while self._working and time.monotonic() < deadline:
            with suppress(OSError):  # the campaign's files may be gone, and the rest must still end
                self.collect(0.05)


class LiveStatus:
    """What is going on now, for the screen. Any thread may change it; the loop writes it out."""

    def __init__(self, folder: CampaignFolder) -> None:
        self._path = folder.live
        self._activities: dict[str, Activity] = {}
        self._written: list[Activity] | None = None

    def set(self, name: str, phase: Phase, **facts: Any) -> None:
        old = self._activities.get(name)
        self._activities[name] = Activity(
            phase=phase, since=old.since if old and old.phase == phase else time.time(), **facts
        )

    def remove(self, name: str) -> None:
        self._activities.pop(name, None)

    def write(self) -> None:
        activities = list(self._activities.values())
        if activities != self._written:
            replace_file(self._path, msgspec.json.encode(activities))
            self._written = activities
