"""Confinement that needs no namespace, and so works in a plain container: Landlock and seccomp.

Run as `python -I -S landlock.py [RULE VALUE]... -- COMMAND...`. A rule is `read`, `write`, `list` or `device`
with a path, or `close` with `files` or `network`. Few imports, since this starts before every run.
"""

import ctypes
import errno
import os
import signal
import stat
import struct
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF, IO_URING_SETUP = 444, 445, 446, 425  # the same on every machine
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 22, 38
CAP_DAC_OVERRIDE = 1 << 1

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 2, 4, 8, 1 << 14
MAKE_CHAR, MAKE_BLOCK, REFER, RESOLVE_UNIX = 1 << 6, 1 << 11, 1 << 13, 1 << 16
RIGHTS_SINCE = {1: REFER - 1, 2: REFER, 3: TRUNCATE, 9: RESOLVE_UNIX}  # by version of Landlock
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | RESOLVE_UNIX
RIGHTS = {
    "list": READ_DIR,
    "read": EXECUTE | READ_FILE | READ_DIR,
    "device": READ_FILE | READ_DIR | WRITE_FILE | TRUNCATE,
    "write": ~(MAKE_CHAR | MAKE_BLOCK),
}
SCOPE_SOCKETS_AND_SIGNALS = 3  # since version 6

MACHINES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}  # audit code, number of socket()
AF_UNIX, AF_NETLINK = 1, 16
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.EACCES

libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | None) -> int:
    wide = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(libc, function)(*wide)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _close_files(rules: list[tuple[str, str]]) -> None:
    version = _call("syscall", CREATE_RULESET, None, 0, 1)
    handled = sum(rights for since, rights in RIGHTS_SINCE.items() if version >= since)
    attributes = struct.pack("QQQ", handled, 0, SCOPE_SOCKETS_AND_SIGNALS if version >= 6 else 0)
    ruleset = _call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for rule, path in rules:
        if rule in RIGHTS:
            _allow(ruleset, path, RIGHTS[rule] & handled)
    if not handled & REFER:
        _let_python_move_files(ruleset)
    _call("syscall", RESTRICT_SELF, ruleset, 0)


def _let_python_move_files(ruleset: int) -> None:
    folder = __file__.removesuffix("landlock.py") + "first_landlock"
    _allow(ruleset, folder, RIGHTS["read"])
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        target = os.open(path, getattr(os, "O_PATH", 0))
    except (FileNotFoundError, PermissionError):
        return
    if not stat.S_ISDIR(os.fstat(target).st_mode):
        rights &= FILE_RIGHTS
    _call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, target), 0)
    os.close(target)


def _close_network() -> None:
    """Landlock's own rules cover TCP alone on most kernels, so refuse to make any network socket."""
    if os.uname().machine not in MACHINES:
        return  # the probe then reports the network as open
    machine, socket_call = MACHINES[os.uname().machine]
    program = [  # operation, lines to skip if true, if false, operand
        (LOAD, 0, 0, 4),
        (IF_EQUAL, 0, 7, machine),
        (LOAD, 0, 0, 0),
        (IF_AT_LEAST, 5, 0, 0x40000000),  # the x32 numbers
        (IF_EQUAL, 4, 0, IO_URING_SETUP),  # which can make sockets too
        (IF_EQUAL, 0, 4, socket_call),
        (LOAD, 0, 0, 16),
        (IF_EQUAL, 2, 0, AF_UNIX),  # CUDA and data loaders need these
        (IF_EQUAL, 1, 0, AF_NETLINK),
        (RETURN, 0, 0, REFUSE),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    _call("prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _drop_capabilities() -> None:
    """Root keeps only its way past file modes, since mounted data often has another owner."""
    header, held = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    libc.capget(header, held)
    kept = struct.unpack("6I", held.raw)[0] & CAP_DAC_OVERRIDE
    _call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def main() -> None:
    split = sys.argv.index("--")
    rules, command = list(zip(sys.argv[1:split:2], sys.argv[2:split:2], strict=True)), sys.argv[split + 1 :]
    try:
        _call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if ("close", "files") in rules:
            _close_files(rules)
        if ("close", "network") in rules:
            _close_network()
        _drop_capabilities()
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"sandbox: cannot start {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main()
