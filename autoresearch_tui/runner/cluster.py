"""The runner for a Ray cluster: a worker for each GPU, or for each node where there are no GPUs."""

import contextlib
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..campaign.errors import Cancelled, Problem
from ..campaign.settings import Settings
from ..campaign.text import one_line
from ..campaign.values import Conditions, Result
from .base import Job, Listener, Preparation, Progress, RunLost
from .node import Node, pack
from .remote import Remote

SURVEY = 1.0  # seconds between looks at the cluster
RETRY = 30.0  # seconds until a place whose worker failed is tried again
SHARED_CHOICES = ("AUTORESEARCH_ATTENTION",)  # variables that hold for the campaign, not for one machine


@dataclass(frozen=True)
class Place:
    """Room for one worker."""

    node: str
    slot: int
    slots: int  # among which the node's cores are shared; 1 for a GPU, which Ray hands out itself
    cpus: int
    gpus: int


def places(nodes: list[dict[str, Any]], on_gpus: bool, per_node: int) -> list[Place]:
    found = []
    for node in (node for node in nodes if node["Alive"]):
        cpus, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        if on_gpus:
            found += [Place(node["NodeID"], slot, 1, 0, 1) for slot in range(gpus)]
        else:
            slots = min(per_node, cpus)
            found += [Place(node["NodeID"], slot, slots, cpus // slots, 0) for slot in range(slots)]
    return sorted(found, key=lambda place: place.slot)  # under a limit, spread over the nodes


def mismatch(first: Conditions, other: Conditions) -> str:
    """Why a node cannot join the campaign, if it cannot."""
    for name in ("data", "tokenizer"):
        if first.fingerprints.get(name) != other.fingerprints.get(name):
            return f"its {name} differs from the campaign's"
    if first.files_protected > other.files_protected or first.network_protected > other.network_protected:
        return "its sandbox protects less than the campaign's"
    return ""


class ClusterRunner:
    def __init__(self, settings: Settings, workspace: Path, identity: str) -> None:
        self.settings, self.workspace, self.identity = settings, workspace.resolve(), identity
        self._ready: dict[int, Remote] = {}
        self._hired: dict[Place, threading.Thread] = {}
        self._remotes: dict[Place, Remote] = {}
        self._failures: dict[Place, str] = {}
        self._prepared: list[Preparation] = []  # the first sets the campaign's conditions
        self._numbers = count()
        self._closed = threading.Event()
        self._on_gpus, self._per_node = False, 1
        self._code = b""
        self._progress: Progress = lambda *_: None

    def workers(self) -> list[int]:
        return [number for number, remote in list(self._ready.items()) if not remote.lost.is_set()]

    def prepare(self, code: Path, progress: Progress, cancel: threading.Event) -> Preparation:
        progress("Connecting to the Ray cluster", None)
        self._connect()
        self._code, self._progress = pack(code), progress
        threading.Thread(target=self._survey, daemon=True).start()
        progress("Waiting for a worker of the Ray cluster", None)
        while not self.workers():
            if cancel.wait(0.05):
                raise Cancelled
            if self._failures and self._failures.keys() >= self._hired.keys():
                raise Problem(
                    f"No node of the Ray cluster can run this. {next(iter(self._failures.values()))}"
                )
        self._progress = lambda *_: None
        first = self._prepared[0]
        # Which node answers first is chance, so the campaign is bound only to the kind of device.
        fingerprints = first.conditions.fingerprints | {"device": f"ray, {first.conditions.device_kind}"}
        return replace(first, conditions=msgspec.structs.replace(first.conditions, fingerprints=fingerprints))

    def run(self, job: Job, listener: Listener, cancel: threading.Event) -> Result:
        return self._ready[job.worker].run(job, listener, cancel)

    def close(self) -> None:
        self._closed.set()
        for thread in list(self._hired.values()):
            thread.join(5)
        ray.shutdown()

    def _connect(self) -> None:
        try:
            ray.init(
                self.settings.ray, log_to_driver=False, logging_level=logging.ERROR, ignore_reinit_error=True
            )
        except Exception as error:
            raise Problem(
                f"The Ray cluster at {self.settings.ray} cannot be used: {one_line(str(error), 400)}"
            ) from None

    def _survey(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(RayError):  # the head may answer next time
                self._staff(self._places(), self.settings.workers if self.settings.workers > 1 else math.inf)
            self._closed.wait(SURVEY)

    def _places(self) -> list[Place]:
        """Their shape is settled once the first worker is ready, so that later ones compare with it."""
        survey: Callable[[], list[dict[str, Any]]] = ray.nodes
        nodes = [node for node in survey() if node["Alive"]]
        if not self._prepared:
            self._on_gpus = any("GPU" in node["Resources"] for node in nodes)
            usable = sum("CPU" in node["Resources"] for node in nodes)
            self._per_node = math.ceil(self.settings.workers / max(1, usable))
        return places(nodes, self._on_gpus, self._per_node)

    def _staff(self, available: list[Place], limit: float) -> None:
        for place in set(self._remotes.copy()) - set(available):
            self._remotes[place].lost.set()
        self._hired = {place: thread for place, thread in self._hired.items() if thread.is_alive()}
        for place in available:
            employed = sum(each in available and each not in self._failures for each in self._hired)
            if place not in self._hired and employed < limit:
                self._hired[place] = threading.Thread(target=self._employ, args=(place,), daemon=True)
                self._hired[place].start()

    def _employ(self, place: Place) -> None:
        """A worker's whole life."""
        self._failures.pop(place, None)
        remote = self._remotes[place] = Remote(self._actor(place))
        try:
            prepared = remote.prepare(self._code, lambda *news: self._progress(*news), self._closed)
            self._prepared.append(prepared)
            if reason := mismatch(self._prepared[0].conditions, prepared.conditions):
                raise RunLost(f"A node is left out: {reason}.")
            self._ready[next(self._numbers)] = remote
            while not self._closed.is_set() and not remote.lost.wait(0.1):
                pass
        except RunLost as lost:
            self._failures[place] = str(lost)
            print(f"{time.strftime('%H:%M:%S')} {lost}", file=sys.stderr, flush=True)
        except Cancelled:
            pass
        remote.dismiss()
        self._closed.wait(RETRY)

    def _actor(self, place: Place) -> Any:
        settings = msgspec.msgpack.encode(
            msgspec.structs.replace(self.settings, workers=place.slots, ray=None)
        )
        where: Any = NodeAffinitySchedulingStrategy(place.node, soft=False)
        actor: Any = ray.remote(num_cpus=place.cpus, num_gpus=place.gpus, scheduling_strategy=where)(Node)
        told = {name: os.environ[name] for name in SHARED_CHOICES if name in os.environ}
        return actor.remote(settings, str(self.workspace), self.identity, place.slot % place.slots, told)
