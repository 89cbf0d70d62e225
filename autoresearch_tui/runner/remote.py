"""The supervisor's handle on one worker of a Ray cluster."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import ray
from ray.exceptions import GetTimeoutError, RayError

from ..campaign.errors import Cancelled
from ..campaign.text import one_line
from ..campaign.values import Result
from .base import Job, Listener, Preparation, Progress, RunLost
from .node import News, Order, pack
from .refereed import keep_weights

SILENCE = 120.0  # seconds without an answer from a worker that has started
SHUTDOWN = 2.0  # seconds between a dying node killing its runs and going away


class Remote:
    def __init__(self, actor: Any) -> None:
        self._actor = actor
        self.device = ""
        self.lost = threading.Event()

    def prepare(self, code: bytes, progress: Progress, cancel: threading.Event) -> Preparation:
        self._answer(self._actor.prepare.remote(code), cancel, patience=float("inf"))  # Ray may queue it
        for news in self._news(cancel):
            if news.progress:
                progress(*news.progress)
            if news.prepared:
                self.device = news.prepared.conditions.device
                return news.prepared
        raise AssertionError

    def run(self, job: Job, listener: Listener, cancel: threading.Event) -> Result:
        order = Order(job.seed, job.budget, job.weights is not None, job.baseline, job.best, job.pace)
        try:
            self._answer(self._actor.run.remote(pack(job.code), msgspec.msgpack.encode(order)), cancel)
            result = self._result(listener, cancel)
            if result.score is not None and job.weights:
                self._fetch_weights(job.folder / "weights", job.weights, cancel)
            if result.cause == "out of memory" or "signal" in result.detail:
                cancel.wait(SHUTDOWN)
        finally:
            self._answer(self._actor.stop.remote(), threading.Event())  # which also shows that it still lives
        return msgspec.structs.replace(result, device=self.device)

    def dismiss(self) -> None:
        self.lost.set()
        with contextlib.suppress(RayError):
            ray.wait([self._actor.close.remote()], timeout=2)
            ray.kill(self._actor)

    def _result(self, listener: Listener, cancel: threading.Event) -> Result:
        for news in self._news(cancel):
            if news.phase:
                listener.phase(news.phase)
            if news.step:
                listener.step(news.step)
            if news.output:
                listener.output(news.output)
            if news.result:
                return news.result
        raise AssertionError

    def _fetch_weights(self, fetched: Path, target: Path, cancel: threading.Event) -> None:
        with fetched.open("wb") as file:
            while piece := self._answer(self._actor.weights.remote(file.tell()), cancel):
                file.write(piece)
        if fetched.stat().st_size:  # a user's own script leaves none
            keep_weights(fetched, target)

    def _news(self, cancel: threading.Event) -> Iterator[News]:
        while True:
            for news in msgspec.msgpack.decode(
                self._answer(self._actor.news.remote(), cancel), type=list[News]
            ):
                if news.failure:
                    raise self._lose(news.failure)
                yield news
            cancel.wait(0.05)  # lets steps gather into one message

    def _answer(self, promise: Any, cancel: threading.Event, patience: float = SILENCE) -> Any:
        began = time.monotonic()
        while not cancel.is_set():
            if self.lost.is_set() or time.monotonic() - began > patience:
                raise self._lose("The node stopped answering.")
            try:
                return ray.get(promise, timeout=0.2)
            except GetTimeoutError:
                continue
            except RayError as error:
                raise self._lose(one_line(str(error).strip().rpartition("\n")[2], 400)) from None
        raise Cancelled

    def _lose(self, reason: str) -> RunLost:
        self.lost.set()
        return RunLost(reason)
