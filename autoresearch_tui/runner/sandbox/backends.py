"""The sandboxes. Each turns an Access into the words to put before a command."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ...process.launch import bare_python
from .policy import Access, Mode

_LANDLOCK = Path(__file__).with_name("landlock.py")

Wrapper = Callable[[Access, Path], list[str]]  # from the access and the run's folder for temporary files


def _gpu_nodes(access: Access) -> list[str]:
    patterns = ("nvidia*", "kfd", "dri", "dxg") if access.gpu else ()
    return [str(node) for pattern in patterns for node in sorted(Path("/dev").glob(pattern))]


def _bubblewrap(access: Access, temporary: Path) -> list[str]:
    words = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--share-net"] if access.network else []
    words += ["--proc", "/proc", "--dev", "/dev"]
    words += _temporary_files(access, temporary)
    for node in _gpu_nodes(access):
        words += ["--dev-bind", node, node]
    for link, target in access.links.items():
        if access.mode(link.parent) == "hide" and not _is_masked(access, link):
            words += ["--symlink", str(target), str(link)]
    for path, mode in access.changes():
        words += _mount(path, mode)
    for link, target in access.links.items():
        if _is_masked(access, link):
            words += ["--symlink", str(target), str(link)]
    if access.lasting:
        covers = [after for before, after in pairwise(words) if before == "--tmpfs"]
        words += [word for cover in ("/dev", *covers) for word in ("--remount-ro", cover)]
    return [*words, "--remount-ro", "/", "--"]


def _temporary_files(access: Access, temporary: Path) -> list[str]:
    """A lasting sandbox's are emptied between runs, which would remove any mount points among them."""
    crowded = any(path.is_relative_to("/tmp") for path in (*access.rules, *access.links))
    places = ("/dev/shm", "/dev/tmp" if crowded else "/tmp") if access.lasting else ("/tmp",)
    binds = [word for place in places for word in ("--bind", str(temporary), place)]
    return [*binds, "--setenv", "TMPDIR", places[-1]]


def _is_masked(access: Access, link: Path) -> bool:
    """Whether a link lies in a folder that is covered up, and so has to be made after the cover."""
    return access.mode(link.parent) == "hide" and any(access.mode(up) != "hide" for up in link.parents)


def _mount(path: Path, mode: Mode) -> list[str]:
    if mode == "hide" and not os.path.lexists(path):
        return []  # removed since the campaign started
    if mode == "hide":
        return ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
    return ["--bind-try" if mode == "write" else "--ro-bind-try", str(path), str(path)]


def _landlock(access: Access, temporary: Path) -> list[str]:
    changes = access.changes()
    rules = [("close", "files"), ("write", str(temporary)), ("write", "/dev/shm")]
    rules += [("device", f"/dev/{name}") for name in ("null", "zero", "full", "random", "urandom")]
    rules += [("device", node) for node in _gpu_nodes(access)]
    rules += [("device" if access.gpu else "read", "/proc")]  # CUDA names its threads there
    for path, mode in changes:
        if mode != "hide":
            rules += _around(path, mode, [inner for inner, _ in changes if path in inner.parents])
    return _seccomp(access, temporary, rules)


def _around(path: Path, mode: str, exceptions: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """Landlock can only allow, so a folder with exceptions inside is allowed entry by entry."""
    if not exceptions:
        yield mode, str(path)
        return
    yield "list", str(path)
    for entry in path.glob("*"):
        if entry not in exceptions and not entry.is_symlink():
            yield from _around(entry, mode, [inner for inner in exceptions if entry in inner.parents])


def _seccomp(access: Access, _: Path, rules: Sequence[tuple[str, str]] = ()) -> list[str]:
    network = [] if access.network else ["close", "network"]
    return [*bare_python(_LANDLOCK), *network, *(word for rule in rules for word in rule), "--"]


def _seatbelt(access: Access, temporary: Path) -> list[str]:
    """Later rules win. What is not a file or the network stays open, since Metal needs many services."""
    rules = [
        "(version 1) (allow default) (deny file-read-data file-write* appleevent-send lsopen signal)",
        '(allow signal (target same-sandbox)) (deny mach-lookup (global-name "com.apple.SecurityServer"))',
        '(allow file-read-data (literal "/") (subpath "/dev") (subpath "/private/var/db/dyld")',
        '  (subpath "/private/var/db/timezone") (subpath "/Library") (regex #"^/Applications/Xcode[^/]*/"))',
        '(deny file-read-data (subpath "/Library/Keychains"))',
        '(allow file-write* (literal "/dev/null") (literal "/dev/dtracehelper") (subpath "/dev/fd"))',
        "(allow file-read-data file-write*",  # Metal's compiled shaders; its graphs ignore TMPDIR
        '  (regex #"^/private/var/folders/[^/]+/[^/]+/[CT]/.*com\\.apple\\.[mM]etal"))',
        "" if access.network else "(deny network*)",
    ]
    for path, mode in [*access.changes(), (temporary.resolve(), "write")]:
        place = f"(subpath {json.dumps(str(path), ensure_ascii=False)})"
        rules.append(f"({'deny' if mode == 'hide' else 'allow'} file-read-data {place})")
        rules.append(f"({'allow' if mode == 'write' else 'deny'} file-write* {place})")
    rules.append(f"(allow network* {place})")  # sockets among the temporary files, for data loaders
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(rules)]


WRAPPERS: dict[str, Wrapper] = {
    "bubblewrap": _bubblewrap,
    "landlock": _landlock,
    "seccomp": _seccomp,
    "seatbelt": _seatbelt,
    "none": lambda *_: [],
}
CANDIDATES = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock", "seccomp")


@dataclass(frozen=True)
class Sandbox:
    name: str = "none"
    files_protected: bool = False
    network_protected: bool = False
    passed_over: tuple[str, ...] = ()  # why each better sandbox was not used

    def wrap(self, command: Sequence[str], access: Access, temporary: Path) -> list[str]:
        return [*WRAPPERS[self.name](access, temporary), *command]
