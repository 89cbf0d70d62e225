"""Whether the server on a local port uses the device that we measure on, or only leads to another machine."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator
from pathlib import Path

import psutil

from ...campaign.state import State
from ...runner.devices import claimed_gpus, gpu_load, installed_gpus, usable_cores
from ...runner.limits import process_tree
from ..base import Task

FIRST_LOOK = 0.25  # seconds into a request; the gaps then double
LONGEST_GAP = 8.0
BUSY_CORES = 0.3  # a proxy or a tunnel uses less, and a model more
LEAST_SECONDS = 0.5  # of processor time; the kernel's counts say little about less
MODEL_BYTES = 2**29  # a process that holds less has no model in it
_GPU_FILE = re.compile(r"/dev/(nvidia(\d+|-uvm)|kfd|dxg|dri/renderD\d+)")
# These lead into a container or a virtual machine on this one, where we cannot follow.
_CONTAINER_GATEWAY = re.compile(r"docker|podman|rootless|slirp|pasta|gvproxy|vpnkit|orbstack|lima|qemu", re.I)


class LocalServer:
    """Watched while it answers. Until it is seen not to, it is taken to share the device."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._seconds = 0.0  # spent answering
        self._processor_seconds = 0.0  # that it used meanwhile
        self._on_our_gpu = False
        self._verdict: str | None = None  # why it shares the device; empty if it does not

    @property
    def shares_device(self) -> bool:
        return self._verdict != ""

    @contextlib.asynccontextmanager
    async def watching(self, task: Task) -> AsyncIterator[None]:
        """Around one request. A change of verdict is noted in the task's transcript."""
        conditions = task.campaign.state.conditions
        kind = (conditions and conditions.device_kind) or "cpu"
        usage = _Usage(self._port, kind, task.campaign.state)
        await asyncio.to_thread(usage.look)
        began, watch = time.monotonic(), asyncio.create_task(usage.keep_looking())
        try:
            yield
        finally:
            watch.cancel()
        self._seconds += time.monotonic() - began
        await asyncio.to_thread(usage.look)
        self._processor_seconds += usage.processor_seconds
        self._on_our_gpu |= usage.on_our_gpu
        if (verdict := self._judge(kind)) != self._verdict:
            self._verdict = verdict
            if verdict and usage.hidden:
                verdict = f"its processes cannot be seen, and while it answers something {verdict}"
            elif verdict:
                verdict = f"it {verdict}"
            when = f"between runs: {verdict}" if verdict else "during runs: it leaves the device alone"
            task.transcript.add("note", f"The server on port {self._port} is asked {when}.")

    def _judge(self, kind: str) -> str:
        # Beside a run on a GPU, a server on another GPU may keep a core or two busy and do no harm.
        cores = BUSY_CORES if kind == "cpu" else len(usable_cores()) / 2
        if self._on_our_gpu:
            return "may be using the campaign's GPU"
        busy = self._processor_seconds > max(LEAST_SECONDS, cores * self._seconds)
        return "computes on this machine's processor" if busy else ""


class _Usage:
    """What the processes behind a port do during one request; if any is hidden, what all but ours do."""

    def __init__(self, port: int, kind: str, state: State) -> None:
        self._port, self._kind, self._state = port, kind, state
        self._first: dict[psutil.Process, float] = {}  # processor seconds, as each was first and last seen
        self._last: dict[psutil.Process, float] = {}
        self._others: list[float] = []  # the processor seconds of all but ours, at each look
        self.hidden = self.on_our_gpu = False

    @property
    def processor_seconds(self) -> float:
        if self.hidden:
            return self._others[-1] - self._others[0]
        return sum(last - self._first[process] for process, last in list(self._last.items()))

    async def keep_looking(self) -> None:
        """A proxy's connection, or a worker that loads the model, may last only as long as the request."""
        gap = FIRST_LOOK
        while True:
            await asyncio.sleep(gap)
            await asyncio.to_thread(self.look)
            gap = min(2 * gap, LONGEST_GAP)

    def look(self) -> None:
        found, hidden = _behind(self._port)
        self.hidden |= hidden
        for process in found | set(self._first):
            try:
                with process.oneshot():
                    seconds = sum(process.cpu_times()[:2])
                    self.hidden |= bool(_CONTAINER_GATEWAY.search(process.name()))
                self._first.setdefault(process, seconds)
                self._last[process] = seconds
                self.on_our_gpu |= self._kind != "cpu" and _on_our_gpu(process, self._kind)
            except (psutil.AccessDenied, PermissionError):
                self.hidden = True
            except (psutil.Error, OSError):
                pass  # it has ended
        self._others.append(_others_seconds())
        if self.hidden and self._kind != "cpu":
            loads = [gpu_load(gpu) for gpu in claimed_gpus()]
            users = sum(len(load[1]) for load in loads if load)
            self.on_our_gpu |= not (loads and all(loads)) or users > len(self._state.in_flight)


def _others_seconds() -> float:
    machine = psutil.cpu_times()
    seconds = machine.user + machine.nice + machine.system
    for process in process_tree(os.getpid()):
        with contextlib.suppress(psutil.Error):
            seconds -= sum(process.cpu_times()[:4])
    return seconds


def _behind(port: int) -> tuple[set[psutil.Process], bool]:
    """What listens there, its children, and the local servers that those call; and whether any is hidden."""
    sockets = _sockets()
    here = {address.address for addresses in psutil.net_if_addrs().values() for address in addresses}
    above_us = {process.pid for process in (psutil.Process(), *psutil.Process().parents())}
    found: set[psutil.Process] = set()
    ports, hidden = [port], False
    for wanted in ports:  # which grows
        owners = {pid for pid, local, remote in sockets if local == wanted and remote is None}
        hidden |= None in owners or (wanted == port and not owners)
        for pid in filter(None, owners):
            # The sshd that forwards a port has the user's shell, and so our own runs, among its children.
            found.update(process_tree(pid)[:1] if pid in above_us else process_tree(pid))
        pids = {process.pid for process in found}
        called = (remote for pid, _, remote in sockets if remote and pid in pids)
        listening = {local for _, local, remote in sockets if remote is None}
        local_peers = {number for host, number in called if host.removeprefix("::ffff:") in here}
        ports += (local_peers & listening) - {*ports}
    return found, hidden


def _sockets() -> list[tuple[int | None, int, tuple[str, int] | None]]:
    """Each TCP socket's process, port and peer. One with no peer listens."""
    try:
        owned = [(one.pid, one.laddr, one.raddr) for one in psutil.net_connections("tcp")]
    except psutil.AccessDenied:  # macOS lists only one's own, and a process at a time
        processes = psutil.process_iter(["net_connections"])
        owned = [
            (each.pid, one.laddr, one.raddr)
            for each in processes
            for one in each.info["net_connections"] or ()
        ]
    return [
        (pid, local[1], (remote[0], remote[1]) if remote else None) for pid, local, remote in owned if local
    ]


def _on_our_gpu(process: psutil.Process, kind: str) -> bool:
    if kind == "mps":  # Apple's one GPU shares the processor's memory, and names no users
        return process.memory_info().rss > MODEL_BYTES
    users = {gpu.uuid: load[1] for gpu in installed_gpus() if (load := gpu_load(gpu))}
    if its := {uuid for uuid, pids in users.items() if process.pid in pids}:
        return any(not gpu.uuid or gpu.uuid in its for gpu in claimed_gpus())
    # NVML does not know another maker's GPU, nor a process by its number in a container.
    return any(
        _GPU_FILE.fullmatch(os.path.realpath(file)) for file in Path(f"/proc/{process.pid}/fd").iterdir()
    )
