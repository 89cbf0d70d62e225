"""Sandboxed processes that have imported torch before a run needs them, and the folders that they see."""

import compileall
import contextlib
import json
import shutil
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ...campaign.settings import TEMPLATE_SCRIPT
from ...files import remove, temporary_folder
from ...process.launch import Launch, Process, Sink
from . import installed

_MAIN = Path(__file__).with_name("forkserver_main.py")
_MAIN_SOURCE = _MAIN.read_bytes()
SOCKET_FD = "AUTORESEARCH_SOCKET_FD"


class ForkServer(Process):
    """forkserver_main.py, from outside. `follow` gives the status of the latest request."""

    def __init__(self, launch: Launch) -> None:
        self._socket, theirs = socket.socketpair()
        self._done = False
        self._output: Sink = lambda _: None
        self._records: Sink = lambda _: None
        with theirs:
            super().__init__(
                launch,
                lambda data: self._output(data),
                lambda line: self._records(line),
                {SOCKET_FD: theirs.fileno()},
            )
        self._listen(self._socket.dup().detach(), self._on_done)

    def request(self, arguments: Sequence[str], output: Sink, record: Sink) -> None:
        self._done, self._output, self._records = False, output, record
        with contextlib.suppress(OSError):  # it has died, and `follow` will say how
            self._socket.sendall(json.dumps(arguments).encode() + b"\n")

    def follow(self) -> int | None:
        if (status := super().follow()) is not None:
            self.close()
        elif self._done:
            self._drain()
            return 0
        return status

    def close(self) -> None:
        super().close()
        self._socket.close()

    def _on_done(self, _: bytes) -> None:
        self._done = True


class RunDirectory:
    """Where a worker's runs happen. A sandbox's folders are fixed as it starts, so each run is moved in."""

    def __init__(self, parent: Path) -> None:
        self._held = contextlib.ExitStack()
        root = self._held.enter_context(temporary_folder(parent))
        self.code, self.folder = root / "code", root / "run"
        self.script = self.code / TEMPLATE_SCRIPT
        self.weights = self.folder / "weights" / "weights.safetensors"
        self.library = root / "library"
        installed.write_to(self.library / "harness")
        (self.library / _MAIN.name).write_bytes(_MAIN_SOURCE)
        compileall.compile_dir(self.library, quiet=2)  # a run cannot write bytecode
        self.code.mkdir()
        self.weights.parent.mkdir(parents=True)
        self.servers: dict[str, ForkServer] = {}  # by the harness's command
        self._checkout: Path | None = None  # where the code came from

    def command(self, *, forks: bool) -> list[str]:
        return [sys.executable, "-P", str(self.library / _MAIN.name), "fork" if forks else "once"]

    def move_in(self, code: Path) -> None:
        self._checkout = code
        for entry in code.iterdir():
            shutil.move(entry, self.code)

    def _move_back(self) -> None:
        """So that the worker's checkout need not write a large repository again for the next run."""
        checkout, self._checkout = self._checkout, None
        with contextlib.suppress(OSError):
            for entry in self.code.iterdir() if checkout else ():
                entry.rename(f"{checkout}/{entry.name}")

    def start_servers(self, launch: Callable[[str], Launch]) -> None:
        """Both start together, so that the evaluator's imports are over before the clock starts."""
        for name in {"train", "evaluate"} - self.servers.keys():
            self.servers[name] = ForkServer(launch(name))

    @property
    def is_ready(self) -> bool:
        return all(server.is_alive for server in self.servers.values())

    def clear(self) -> bool:
        """Whether nothing is left of the last run, for the next to find."""
        self._move_back()
        try:
            for folder in (self.code, *self.folder.iterdir()):
                for entry in folder.iterdir():
                    remove(entry)
        except OSError:
            return False
        return True

    def stop_servers(self) -> None:
        for server in self.servers.values():
            server.close()

    def close(self) -> None:
        self.stop_servers()
        self._move_back()
        self._held.close()
