"""Finding the best sandbox that works here, by trying what it must stop and what it must allow."""

import os
import socket
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...errors import UsageError
from ...files import temporary_folder
from ...process.launch import Launch, Process
from ...text import one_line
from ..cache import cache_folder
from ..devices import DeviceSlot
from .backends import CANDIDATES, WRAPPERS, Sandbox
from .policy import Access

CHOICE = "AUTORESEARCH_SANDBOX"
TIMEOUT = 180  # seconds; a first import of torch from a network disk is slow

_ATTEMPTS = """
import _socket, os, sys
def attempt(name, action):
    try:
        action()
        print("could", name)
    except OSError:
        pass
attempt("read", lambda: open(sys.argv[1]).read())
attempt("write", lambda: open(sys.argv[1], "r+").write("changed"))
attempt("connect", lambda: _socket.socket().connect(("127.0.0.1", int(sys.argv[2]))))
open(os.path.join(os.environ["TMPDIR"], "file"), "w").close()
"""
# The driver alone, so that it serves for a script that has no torch.
CUDA_OPERATION = """
import ctypes
cuda, context, memory = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
failure = (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    or cuda.cuCtxSetCurrent(context) or cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(64))
    or cuda.cuMemsetD8_v2(memory, 1, ctypes.c_size_t(64)) or cuda.cuCtxSynchronize())
assert not failure, f"CUDA error {failure}"
"""
TORCH_OPERATION = """
import torch
matrix = torch.ones(8, 8, device={kind!r}, requires_grad=True)
(matrix @ matrix).sum().backward()
assert matrix.grad.sum().item() == 1024
"""


class _Unusable(Exception):
    pass


@dataclass(frozen=True)
class _SandboxTest:
    folder: Path
    access: Access
    environment: Mapping[str, str]

    def python(self, name: str, *arguments: str) -> str:
        temporary = tempfile.mkdtemp(dir=self.folder)
        command = Sandbox(name).wrap([sys.executable, *arguments], self.access, Path(temporary))
        environment = {**self.environment, "TMPDIR": temporary, "HOME": temporary}
        output = bytearray()
        with Process(Launch(command, Path("/"), environment), output.extend) as process:
            status = process.wait(timeout=TIMEOUT)
        text = output.decode(errors="replace").strip()
        if status != 0:
            raise _Unusable(one_line(text.rpartition("\n")[2]) or "it did not finish")
        return text

    def protection(self, name: str) -> tuple[bool, bool]:
        """Whether a planted file, and a server of our own on loopback, are out of reach."""
        planted = self.folder / "planted"
        planted.write_text("planted")
        with socket.create_server(("127.0.0.1", 0)) as server:
            could = self.python(name, "-IS", "-c", _ATTEMPTS, str(planted), str(server.getsockname()[1]))
        return "could read" not in could and "could write" not in could, "could connect" not in could

    def operate(self, name: str, operation: str) -> None:
        """A device that fails outside the sandbox too is not the sandbox's fault."""
        # The second try is for a driver that makes its device files on first use, which it cannot do inside.
        if self._failure(name, operation) and not self._failure("none", operation):  # noqa: SIM102
            if failure := self._failure(name, operation):
                raise _Unusable(f"the device does not work inside it ({failure})")

    def _failure(self, name: str, operation: str) -> str:
        try:
            self.python(name, "-c", operation)
        except _Unusable as failure:
            return str(failure)
        return ""


def _operation(slot: DeviceSlot, *, with_torch: bool) -> str:
    """Python source that uses the device."""
    if slot.gpus and slot.gpus[0].uuid:
        return CUDA_OPERATION
    return TORCH_OPERATION.format(kind=slot.kind) if with_torch and slot.kind != "cpu" else ""


def find_sandbox(
    access: Access, environment: Mapping[str, str], slot: DeviceSlot, *, with_torch: bool
) -> Sandbox:
    """`access` must cover this Python."""
    operation = _operation(slot, with_torch=with_torch)
    passed_over: list[str] = []
    with temporary_folder(cache_folder()) as folder:
        test = _SandboxTest(folder, access, {**environment, **slot.environment()})
        for name in _candidates():
            try:
                files, network = test.protection(name)
                if operation:
                    test.operate(name, operation)
                if not files and not network:
                    raise _Unusable("it stops nothing here")
                return Sandbox(name, files, network, tuple(passed_over))
            except _Unusable as failure:
                passed_over.append(f"{name}: {failure}")
    return Sandbox(passed_over=tuple(passed_over))


def _candidates() -> tuple[str, ...]:
    choice = os.environ.get(CHOICE)
    if choice and choice not in WRAPPERS:
        raise UsageError(f"{CHOICE} cannot be {choice!r}: choose from {', '.join(WRAPPERS)}.")
    return () if choice == "none" else (choice,) if choice else CANDIDATES
