"""One worker on a node of a Ray cluster: the local runner, driven from afar.

The supervisor starts a piece of work and then asks for its updates, which travel as MessagePack.
"""

import io
import os
import platform
import queue
import shutil
import tarfile
import tempfile
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

from ...campaign.settings import Settings
from ...campaign.streams import Phase, Step
from ...campaign.values import Result
from ...errors import Cancelled, is_disk_full
from ...files import temporary_folder
from ..base import Job, Preparation
from ..cache import cache_folder
from ..limits import KILL_THRESHOLD
from ..local import LocalRunner

PIECE = 16 * 2**20  # bytes of weights in one message


class NodeUpdate(Struct, frozen=True, omit_defaults=True):
    """One field is set."""

    progress: tuple[str, float | None] | None = None
    phase: Phase | None = None
    step: Step | None = None
    output: bytes | None = None
    prepared: Preparation | None = None
    result: Result | None = None
    failure: str | None = None  # of the node, never of the idea


def pack(code: Path) -> bytes:
    with io.BytesIO() as data:
        with tarfile.open(fileobj=data, mode="w") as archive:
            archive.add(code, ".")
        return data.getvalue()


class NodeActor:
    def __init__(
        self, settings: bytes, workspace: str, identity: str, slot: int, variables: dict[str, str]
    ) -> None:
        os.environ.update(variables)  # an actor has its process to itself
        os.environ.setdefault(KILL_THRESHOLD, "0.95")  # Ray's default; a node may be started with another
        self._folder, self._slot = _fresh_folder(identity), slot
        # Untracked data is looked for where the supervisor has it; a node need not have that folder.
        place = Path(workspace) if Path(workspace).is_dir() else Path(tempfile.mkdtemp(dir=self._folder))
        chosen = msgspec.msgpack.decode(settings, type=Settings)
        self._runner = LocalRunner(chosen, place, identity)
        self._weights = self._folder / "weights.safetensors"
        self._updates: queue.Queue[NodeUpdate] = queue.Queue(1000)  # a run that floods waits for the network
        self._cancel = threading.Event()
        self._thread: threading.Thread | None = None

    def prepare(self, code: bytes, tflops: int | None) -> None:
        def work(copy: Path, _: Path) -> NodeUpdate:
            return NodeUpdate(prepared=self._runner.prepare(copy, self._progress, self._cancel, tflops))

        self._start(code, work)

    def run(self, code: bytes, packed_job: bytes) -> None:
        asked = msgspec.msgpack.decode(packed_job, type=Job, dec_hook=lambda _, text: Path(text))
        spec = msgspec.structs.replace(asked.spec, worker=self._slot)

        def work(copy: Path, folder: Path) -> NodeUpdate:
            job = replace(asked, spec=spec, code=copy, folder=folder, weights=asked.weights and self._weights)
            return NodeUpdate(result=self._runner.run(job, self, self._cancel))

        self._start(code, work)

    def updates(self) -> bytes:
        try:
            batch = [self._updates.get(timeout=0.5)]
        except queue.Empty:
            batch = []
        return msgspec.msgpack.encode(batch + self._take_updates())

    def weights(self, offset: int) -> bytes:
        if not self._weights.exists():
            return b""
        with self._weights.open("rb") as file:
            file.seek(offset)
            return file.read(PIECE)

    def stop(self) -> None:
        """End the work in hand, and forget its updates."""
        self._cancel.set()
        while self._thread and self._thread.is_alive():
            self._thread.join(0.02)
            self._take_updates()
        self._take_updates()
        self._cancel.clear()
        self._weights.unlink(missing_ok=True)

    def close(self) -> None:
        self.stop()
        self._runner.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def phase(self, phase: Phase) -> None:
        self._updates.put(NodeUpdate(phase=phase))

    def step(self, step: Step) -> None:
        self._updates.put(NodeUpdate(step=step))

    def output(self, data: bytes) -> None:
        self._updates.put(NodeUpdate(output=data))

    def _take_updates(self) -> list[NodeUpdate]:
        return [self._updates.get() for _ in range(self._updates.qsize())]

    def _progress(self, stage: str, fraction: float | None) -> None:
        self._updates.put(NodeUpdate(progress=(stage, fraction)))

    def _start(self, code: bytes, work: Callable[[Path, Path], NodeUpdate]) -> None:
        self.stop()
        self._thread = threading.Thread(target=self._work, args=(code, work), daemon=True)
        self._thread.start()

    def _work(self, code: bytes, work: Callable[[Path, Path], NodeUpdate]) -> None:
        try:
            with temporary_folder(self._folder) as copy, temporary_folder(self._folder) as folder:
                with tarfile.open(fileobj=io.BytesIO(code)) as archive:
                    archive.extraction_filter = lambda member, _: member  # the supervisor's own export
                    archive.extractall(copy)
                last = work(copy, folder)
        except Cancelled:
            return
        except Exception as error:
            reason = "Its disk is full." if is_disk_full(error) else str(error) or type(error).__name__
            last = NodeUpdate(failure=f"{platform.node()}: {reason}")
        self._updates.put(last)


def _fresh_folder(identity: str) -> Path:
    """Named for this process, so that what a killed one left can be told and removed."""
    root = cache_folder("scratch") / f"{identity}@{platform.node()}"
    for old in root.glob("[0-9]*"):
        if int(old.name) == os.getpid() or not psutil.pid_exists(int(old.name)):
            shutil.rmtree(old, ignore_errors=True)
    (folder := root / str(os.getpid())).mkdir(parents=True, exist_ok=True)
    return folder
