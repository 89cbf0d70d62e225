"""The parent of every run: it sees to it that no process outlives the run, or the supervisor.

Run as `python -I -S reaper.py CORES COMMAND...`. Its stdin is the lifeline: a pipe that only the supervisor
holds, so it closes however the supervisor ends. (The kernel's parent-death signal would not do: it follows
the thread that spawned, and reaches one process only.) Few imports, since this starts before every run.
"""

import ctypes
import os
import select
import signal
import sys

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
LIFELINE = 0
LINUX = sys.platform == "linux"


def _prctl(option: int, value: int) -> None:
    if LINUX:
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _offer_to_oom_killer() -> None:
    try:
        os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
    except OSError:
        return


def _become(command: list[str], cores: str) -> None:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), LIFELINE)
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        _offer_to_oom_killer()
        if cores and sys.platform == "linux":
            os.sched_setaffinity(0, map(int, cores.split(",")))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        print(f"sandbox: cannot start {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _wait(child: int, wakeup: int) -> int:
    """The child's exit status as a shell gives it, or that of a kill once the lifeline closes."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if pid:
            continue
        if LIFELINE in select.select([LIFELINE, wakeup], [], [])[0]:
            return 128 + signal.SIGKILL
        if signal.SIGTERM in os.read(wakeup, 4096):
            return 128 + signal.SIGTERM


def _parent_of(pid: str) -> int:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
            return int(file.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


def _children() -> list[int]:
    pids = os.listdir("/proc") if LINUX else []  # noqa: PTH208
    return [int(pid) for pid in pids if pid.isdigit() and _parent_of(pid) == os.getpid()]


def _kill(target: int) -> None:
    try:
        os.kill(target, signal.SIGKILL)
    except OSError:
        return


def _end_all(child: int) -> None:
    """Orphans come to this process, so killing its children until none is left reaches every descendant."""
    _kill(-child)
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid in _children() or [-child]:
                    _kill(pid)
                os.wait()
    except ChildProcessError:
        return


def _shorten_tmpdir() -> str | None:
    """A socket's whole path must fit in about 100 bytes, and data loaders make theirs under TMPDIR."""
    if len(os.environb.get(b"TMPDIR", b"")) <= 60:
        return None
    link = f"/tmp/autoresearch-{os.urandom(6).hex()}"
    try:
        os.symlink(os.environ["TMPDIR"], link)  # noqa: PTH211
    except OSError:
        return None
    os.environ["TMPDIR"] = link
    return link


def main() -> None:
    cores, command = sys.argv[1], sys.argv[2:]
    _prctl(PR_SET_CHILD_SUBREAPER, 1)
    wakeup, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    link = _shorten_tmpdir()
    if not (child := os.fork()):
        _become(command, cores)
    status = _wait(child, wakeup)
    _end_all(child)
    try:
        if link:
            os.unlink(link)  # noqa: PTH108
    finally:
        os._exit(status)


if __name__ == "__main__":
    main()
