"""Starting a command under the reaper, and following its output."""

import contextlib
import math
import os
import selectors
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import psutil

from harness.protocol import RECORDS_FD

from ..errors import Cancelled

MARK = "AUTORESEARCH_RUN"  # identity:supervisor's pid:a word for this launch
TICK = 0.05
RECORD_LIMIT = 1 << 20
_REAPER = Path(__file__).with_name("reaper.py")

Sink = Callable[[bytes], object]


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    cores: Sequence[int] = field(default=())
    identity: str = ""


def bare_python(script: Path) -> list[str]:
    """The command for one of this package's stand-alone scripts."""
    return [sys.executable, "-I", "-S", str(script)]


class Process:
    """Leaving the `with` block ends the command and all that it started."""

    def __init__(
        self, launch: Launch, output: Sink, record: Sink | None = None, lent: Mapping[str, int] | None = None
    ) -> None:
        """`lent` are further descriptors for the command, by the variable that tells it their number."""
        self._mark = f"{launch.identity}:{os.getpid()}:{uuid.uuid4().hex}"
        self._record, self._half_record = record, b""
        self._pipes = selectors.PollSelector()
        ends = [self._pipe(output), *([self._pipe(self._split_records)] if record else [])]
        passed = {**(lent or {}), **({RECORDS_FD: ends[1]} if record else {})}
        try:
            self._reaper = subprocess.Popen(
                [*bare_python(_REAPER), ",".join(map(str, launch.cores)), *launch.command],
                cwd=launch.folder,
                env={
                    **launch.environment,
                    **{name: str(fd) for name, fd in passed.items()},
                    MARK: self._mark,
                },
                stdin=subprocess.PIPE,
                stdout=ends[0],
                stderr=ends[0],
                pass_fds=list(passed.values()),
                start_new_session=True,
            )
        except BaseException:
            self._close_pipes()
            raise
        finally:
            for end in ends:
                os.close(end)
        self.pid = self._reaper.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return self._reaper.poll() is None

    def close(self) -> None:
        assert self._reaper.stdin
        self._reaper.stdin.close()
        try:
            self._reaper.wait(30)
        except subprocess.TimeoutExpired:
            self._reaper.kill()
            self._reaper.wait()
        self._close_pipes()
        if self._reaper.returncode < 0 or sys.platform != "linux":
            _end_marked(lambda mark: mark == self._mark)

    def follow(self) -> int | None:
        """Pass on what has arrived, waiting a tick at most. Returns the exit status once there is one."""
        if not self._pipes.get_map():
            status: int | None = self._reaper.wait()  # the reaper holds the pipes to its last moment
        else:
            status = self._reaper.poll()
            self._read(TICK if status is None else 0)
        if status is None:
            return None
        self._drain()
        return status if status >= 0 else 128 - status

    def wait(self, cancel: threading.Event | None = None, timeout: float | None = None) -> int | None:
        """Follow it to its end. Returns the exit status, or None after the timeout. Raises Cancelled."""
        deadline = time.monotonic() + (timeout or math.inf)
        while (status := self.follow()) is None and time.monotonic() < deadline:
            if cancel and cancel.is_set():
                raise Cancelled
        return status

    def _drain(self) -> None:
        for _ in range(32):  # bounded, since a stray may be writing
            self._read(0)

    def _read(self, seconds: float) -> None:
        for key, _ in self._pipes.select(seconds):
            if data := _read_some(key.fd):
                key.data(data)
            else:
                self._close(key.fd)

    def _split_records(self, data: bytes) -> None:
        assert self._record
        *lines, rest = (self._half_record + data).split(b"\n")
        self._half_record = rest[:RECORD_LIMIT]
        for line in lines:
            self._record(line)

    def _pipe(self, sink: Sink) -> int:
        ours, theirs = os.pipe()
        self._listen(ours, sink)
        return theirs

    def _listen(self, descriptor: int, sink: Sink) -> None:
        self._pipes.register(descriptor, selectors.EVENT_READ, sink)

    def _close(self, pipe: int) -> None:
        self._pipes.unregister(pipe)
        os.close(pipe)

    def _close_pipes(self) -> None:
        for key in list(self._pipes.get_map().values()):
            self._close(key.fd)


def _read_some(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except ConnectionResetError:  # a socket whose other end died with something unread
        return b""


def end_leftovers(identity: str) -> None:
    """End what a dead supervisor of this campaign left running, should its reapers have died with it."""

    def is_left(mark: str) -> bool:
        owner, pid, _ = mark.rsplit(":", 2)
        return owner == identity and not _is_alive(int(pid))

    _end_marked(is_left)


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _end_marked(wanted: Callable[[str], bool]) -> None:
    ended = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError, ValueError):
            process = psutil.Process(pid)
            if (mark := process.environ().get(MARK)) and wanted(mark):
                process.kill()
                ended.append(process)
    psutil.wait_procs(ended, timeout=2)
