"""Timing a command from inside its sandbox, so that the sandbox's start is not counted."""

import sys

from harness.protocol import RECORDS_FD

# Given as text, since the sandbox need not show this package.
_PROGRAM = f"""
import os, signal, sys, time
report = int(os.environ.pop({RECORDS_FD!r}))
os.set_inheritable(report, False)
began = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ])
code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
os.write(report, b"%.6f\\n" % (time.perf_counter() - began))
sys.exit(code if code >= 0 else 128 - code)
"""


def timed(command: list[str]) -> list[str]:
    """The same command, which also sends its seconds as a record."""
    return [sys.executable, "-I", "-S", "-c", _PROGRAM, *command]
