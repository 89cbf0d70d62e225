"""`python -m harness`, except that it imports torch first and then waits for its arguments.

Run in the sandbox, as `python -P forkserver_main.py once|fork`. Each request is a line of JSON on the socket
in AUTORESEARCH_SOCKET_FD. With `fork` a child carries it out, and this process stays as it is for the next.
A run that fails, or leaves a process behind, ends this one too: the reaper clears up after it.
"""

import ctypes
import gc
import importlib
import json
import os
import runpy
import sys
from typing import NoReturn

from harness.conditions import conditions

PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _run_harness(request: bytes) -> NoReturn:
    """Leaves at once: unloading torch takes half a second, and no exit handler belongs after the clock."""
    sys.argv[1:] = json.loads(request)
    importlib.invalidate_caches()  # the code's folder has been filled anew
    status = 0
    try:
        runpy.run_module("harness", run_name="__main__", alter_sys=True)
    except SystemExit as end:
        status = int(end.code or 0)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _serve(socket_fd: int) -> None:
    _prctl(PR_SET_CHILD_SUBREAPER, 1)
    _prctl(PR_SET_DUMPABLE, 0)  # a run may not reach into the process that later ones are copied from
    gc.freeze()
    while request := _next_request(socket_fd):
        if not (child := os.fork()):
            os.close(socket_fd)
            _prctl(PR_SET_DUMPABLE, 1)
            _run_harness(request)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status or _has_children():
            os._exit(status if status >= 0 else 128 - status)
        os.write(socket_fd, b"done")


def _next_request(socket_fd: int) -> bytes:
    with open(socket_fd, "rb", closefd=False) as requests:
        return requests.readline()


def main() -> None:
    socket_fd = int(os.environ.pop("AUTORESEARCH_SOCKET_FD"))
    names = ["safetensors.torch", "msgspec", "psutil", "tiktoken"]
    names += ["torch._inductor.compile_fx"] * conditions().compiles
    names += ["kernels"] * bool(conditions().kernel_path)
    for name in names:
        importlib.import_module(name)
    if sys.argv[1] == "fork":
        _serve(socket_fd)
    elif request := _next_request(socket_fd):
        os.close(socket_fd)
        _run_harness(request)


if __name__ == "__main__":
    main()
