"""The runner for a Ray cluster: a worker for each GPU, or for each node where there are no GPUs."""

import contextlib
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import ray
from ray.exceptions import GetTimeoutError, OutOfMemoryError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...campaign.settings import Settings
from ...campaign.values import Conditions, Result
from ...errors import Cancelled, UserError
from ...text import one_line
from ..base import Job, Preparation, ProgressCallback, RunListener, RunLost
from ..builtin.run import store_weights
from .actor import NodeActor, NodeUpdate, pack

SURVEY = 1.0  # seconds between looks at the cluster
RETRY = 30.0  # seconds until a place whose worker failed is tried again
# Variables that hold for the campaign, not for one machine.
SHARED_CHOICES = ("AUTORESEARCH_ATTENTION", "TORCH_COMPILE_DISABLE")
ANSWER_TIMEOUT = 120.0  # seconds without an answer from a worker that has started
PENDING = 60.0  # seconds for Ray to start a worker, which it queues while another job holds the GPU or cores
SHUTDOWN = 2.0  # seconds between a dying node killing its runs and going away
NO_GPUS = (
    "The Ray cluster had no GPU when this campaign started, so it trains on CPUs. "
    "To wait for GPU nodes, start a new campaign with AUTORESEARCH_DEVICE=cuda."
)


class KilledForMemory(RunLost):
    """By Ray's memory monitor."""


@dataclass(frozen=True)
class NodeSlot:
    """Room for one worker."""

    node: str
    slot: int
    slots: int  # among which the node's cores are shared; 1 for a GPU, which Ray hands out itself
    cpus: int
    gpus: int


def node_slots(nodes: list[dict[str, Any]], on_gpus: bool, per_node: int) -> list[NodeSlot]:
    found = []
    for node in (node for node in nodes if node["Alive"]):
        cpus, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        if on_gpus:
            found += [NodeSlot(node["NodeID"], slot, 1, max(1, cpus // gpus), 1) for slot in range(gpus)]
        else:
            slots = min(per_node, cpus)
            found += [NodeSlot(node["NodeID"], slot, slots, cpus // slots, 0) for slot in range(slots)]
    return sorted(found, key=lambda place: place.slot)  # under a limit, spread over the nodes


def mismatch(first: Conditions, other: Conditions) -> str:
    """Why a node cannot join the campaign, if it cannot."""
    for name in ("data", "tokenizer"):
        if first.fingerprints.get(name) != other.fingerprints.get(name):
            return f"its {name} differs from the campaign's"
    if first.software.get("harness") != other.software.get("harness"):
        return "it has another version of autoresearch-tui"
    if first.files_protected > other.files_protected or first.network_protected > other.network_protected:
        return "its sandbox protects less than the campaign's"
    return ""


class RayRunner:
    def __init__(self, settings: Settings, workspace: Path, identity: str) -> None:
        self.settings, self.workspace, self.identity = settings, workspace.resolve(), identity
        self._ready: dict[int, RemoteWorker] = {}
        self._threads: dict[NodeSlot, threading.Thread] = {}
        self._remotes: dict[NodeSlot, RemoteWorker] = {}
        self._available: list[NodeSlot] = []
        self._working: set[NodeSlot] = set()  # starting or ready, not waiting to be tried again
        self._failures: dict[NodeSlot, str] = {}  # until the place works; the latest comes last
        self._prepared: list[Preparation] = []  # the first sets the campaign's conditions
        self._numbers = count()
        self._closed = threading.Event()
        self._on_gpus, self._per_node = False, 1
        self._code = b""
        self._tflops: int | None = None
        self._progress: ProgressCallback = lambda *_: None

    def workers(self) -> list[int]:
        return [number for number, remote in list(self._ready.items()) if not remote.lost.is_set()]

    def prepare(
        self, code: Path, progress: ProgressCallback, cancel: threading.Event, tflops: int | None = None
    ) -> Preparation:
        progress("Connecting to the Ray cluster", None)
        self._connect()
        self._code, self._progress, self._tflops = pack(code), progress, tflops
        threading.Thread(target=self._survey, daemon=True).start()
        progress("Waiting for a worker of the Ray cluster", None)
        while not self.workers():
            if cancel.wait(0.05):
                raise Cancelled
            reasons = [self._failures.get(place) for place in self._available]
            if reasons and all(reasons):
                raise UserError(f"No node of the Ray cluster can run this. {reasons[0]}")
        self._progress = lambda *_: None
        first = self._prepared[0]
        # Which node answers first is chance, so the campaign is bound only to the kind of device.
        fingerprints = first.conditions.fingerprints | {"device": f"ray, {first.conditions.device_kind}"}
        remarks = first.conditions.remarks + (() if self._on_gpus else (NO_GPUS,))
        conditions = msgspec.structs.replace(first.conditions, fingerprints=fingerprints, remarks=remarks)
        return replace(first, conditions=conditions)

    def run(self, job: Job, listener: RunListener, cancel: threading.Event) -> Result:
        return self._ready[job.worker].run(job, listener, cancel)

    def close(self) -> None:
        self._closed.set()
        for thread in list(self._threads.values()):
            thread.join(5)
        ray.shutdown()

    def _connect(self) -> None:
        try:
            ray.init(
                self.settings.ray, log_to_driver=False, logging_level=logging.ERROR, ignore_reinit_error=True
            )
        except Exception as error:
            raise UserError(
                f"The Ray cluster at {self.settings.ray} cannot be used: {one_line(str(error), 400)}"
            ) from None

    def _survey(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(RayError):  # the head may answer next time
                self._start_workers(
                    self._places(), self.settings.workers if self.settings.workers > 1 else math.inf
                )
            self._closed.wait(SURVEY)

    def _places(self) -> list[NodeSlot]:
        """Their shape is settled once the first worker is ready, so that later ones compare with it."""
        survey: Callable[[], list[dict[str, Any]]] = ray.nodes
        nodes = [node for node in survey() if node["Alive"]]
        if not self._prepared:
            wanted = os.environ.get("AUTORESEARCH_DEVICE") == "cuda"
            self._on_gpus = wanted or any("GPU" in node["Resources"] for node in nodes)
            usable = sum("CPU" in node["Resources"] for node in nodes)
            self._per_node = math.ceil(self.settings.workers / max(1, usable))
        return node_slots(nodes, self._on_gpus, self._per_node)

    def _start_workers(self, available: list[NodeSlot], limit: float) -> None:
        for place in set(self._remotes.copy()) - set(available):
            self._remotes[place].lost.set()
        self._threads = {place: thread for place, thread in self._threads.items() if thread.is_alive()}
        self._available = available
        failed = {place: order for order, place in enumerate(self._failures.copy())}
        for place in sorted(available, key=lambda place: failed.get(place, -1)):  # each gets its turn
            if place not in self._threads and len(self._working.intersection(available)) < limit:
                self._working.add(place)
                self._threads[place] = threading.Thread(target=self._run_worker, args=(place,), daemon=True)
                self._threads[place].start()

    def _run_worker(self, place: NodeSlot) -> None:
        """A worker's whole life."""
        remote = self._remotes[place] = RemoteWorker(self._actor(place))
        try:
            prepare = partial(remote.prepare, self._code, lambda *stage: self._progress(*stage), self._closed)
            self._prepared.append(prepared := prepare(self._tflops))
            if (first := self._prepared[0].conditions.tflops) != prepared.conditions.tflops:
                prepared = prepare(first)  # every node scores the same tokens
            if reason := mismatch(self._prepared[0].conditions, prepared.conditions):
                raise RunLost(f"A node is left out: {reason}.")
            self._failures.pop(place, None)
            self._ready[next(self._numbers)] = remote
            while not self._closed.is_set() and not remote.lost.wait(0.1):
                pass
        except RunLost as lost:
            self._failures.pop(place, None)
            self._failures[place] = remote.reason = str(lost)
        except Cancelled:
            pass
        if remote.reason:
            print(f"{time.strftime('%H:%M:%S')} {remote.reason}", file=sys.stderr, flush=True)
        self._working.discard(place)
        remote.dismiss()
        self._closed.wait(RETRY)

    def _actor(self, place: NodeSlot) -> Any:
        settings = msgspec.msgpack.encode(
            msgspec.structs.replace(self.settings, workers=place.slots, ray=None)
        )
        where: Any = NodeAffinitySchedulingStrategy(place.node, soft=False)
        # Ray would lower the worker's priority, and give it one thread unless it reserves cores. A GPU's
        # worker reserves none, so that it never waits for them.
        variables = {"RAY_worker_niceness": "0", "OMP_NUM_THREADS": str(place.cpus)}
        actor: Any = ray.remote(
            num_cpus=0 if place.gpus else place.cpus,
            num_gpus=place.gpus,
            scheduling_strategy=where,
            runtime_env={"env_vars": variables},
        )(NodeActor)
        shared = {name: os.environ[name] for name in SHARED_CHOICES if name in os.environ}
        return actor.remote(settings, str(self.workspace), self.identity, place.slot % place.slots, shared)


class RemoteWorker:
    def __init__(self, actor: Any) -> None:
        self._actor = actor
        self.device = ""
        self.lost = threading.Event()
        self.reason = ""  # why it was lost

    def prepare(
        self, code: bytes, progress: ProgressCallback, cancel: threading.Event, tflops: int | None
    ) -> Preparation:
        queued = (
            f"Ray did not start a worker in {PENDING:.0f} s. `ray status` shows if other jobs hold its node."
        )
        self._answer(self._actor.prepare.remote(code, tflops), cancel, PENDING, queued)
        for update in self._updates(cancel):
            if update.progress:
                progress(*update.progress)
            if update.prepared:
                self.device = update.prepared.conditions.device
                return update.prepared
        raise AssertionError

    def run(self, job: Job, listener: RunListener, cancel: threading.Event) -> Result:
        try:
            result = self._run(job, listener, cancel)
        except KilledForMemory as killed:
            result = Result(cause="out of memory", detail=str(killed), killed=True)
        return msgspec.structs.replace(result, device=self.device)

    def _run(self, job: Job, listener: RunListener, cancel: threading.Event) -> Result:
        try:
            self._answer(
                self._actor.run.remote(pack(job.code), msgspec.msgpack.encode(job, enc_hook=str)), cancel
            )
            result = self._result(listener, cancel)
            if result.score is not None and job.weights:
                self._fetch_weights(job.folder / "weights", job.weights, cancel)
            if result.cause == "out of memory" or result.killed:
                cancel.wait(SHUTDOWN)
        finally:
            if not self.reason:
                self._answer(self._actor.stop.remote(), threading.Event())  # which shows that it still lives
        return result

    def dismiss(self) -> None:
        self.lost.set()
        with contextlib.suppress(RayError):
            ray.wait([self._actor.close.remote()], timeout=2)
            ray.kill(self._actor)

    def _result(self, listener: RunListener, cancel: threading.Event) -> Result:
        for update in self._updates(cancel):
            if update.phase:
                listener.phase(update.phase)
            if update.step:
                listener.step(update.step)
            if update.output:
                listener.output(update.output)
            if update.result:
                return update.result
        raise AssertionError

    def _fetch_weights(self, fetched: Path, target: Path, cancel: threading.Event) -> None:
        with fetched.open("wb") as file:
            while piece := self._answer(self._actor.weights.remote(file.tell()), cancel):
                file.write(piece)
        if fetched.stat().st_size:  # a user's own script leaves none
            store_weights(fetched, target)

    def _updates(self, cancel: threading.Event) -> Iterator[NodeUpdate]:
        while True:
            for update in msgspec.msgpack.decode(
                self._answer(self._actor.updates.remote(), cancel), type=list[NodeUpdate]
            ):
                if update.failure:
                    raise self._lose(update.failure)
                yield update
            cancel.wait(0.05)  # lets steps gather into one message

    def _answer(
        self, promise: Any, cancel: threading.Event, timeout: float = ANSWER_TIMEOUT, late: str = ""
    ) -> Any:
        began = time.monotonic()
        while not cancel.is_set():
            if self.lost.is_set() or time.monotonic() - began > timeout:
                raise self._lose(late or "The node stopped answering.")
            try:
                return ray.get(promise, timeout=0.2)
            except GetTimeoutError:
                continue
            except OutOfMemoryError:
                raise self._lose(
                    "Ray killed the worker, as its node was almost out of memory.", KilledForMemory
                ) from None
            except RayError as error:
                raise self._lose(one_line(str(error).strip().rpartition("\n")[2], 400)) from None
        raise Cancelled

    def _lose(self, reason: str, kind: type[RunLost] = RunLost) -> RunLost:
        self.reason = reason
        self.lost.set()
        return kind(reason)
