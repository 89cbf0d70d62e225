"""What a user's own command needs from the machine: its programs, its Python and its caches."""

import contextlib
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ...errors import UsageError
from ...files import expand_home
from ..interpreter import ENVIRONMENTS, Python, ask
from ..sandbox.policy import is_environment

_PYTHON = re.compile(r"(python|pypy)[\d.]*")


@dataclass(frozen=True)
class Toolchain:
    files: list[Path]
    pythons: list[Python]
    environment: dict[str, str]


def find_toolchain(command: str, workspace: Path) -> Toolchain:
    words = words_of(command)
    start, path = _start(command, workspace), search_path(command, workspace)
    programs = {
        word: found
        for word in words
        if (found := _program(word, start, path) or _program(word, workspace, path))
    }
    interpreters = {word: found for word, program in programs.items() if (found := _interpreter(program))}
    if not interpreters and (default := _program("python3", workspace, path)):
        interpreters = {"python3": default}  # a shell script is likely to call it
    environment = {}
    if any(program.name == "uv" for program in programs.values()):
        # Syncing needs the network and would write to the user's environment.
        place = _project(command, workspace) / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
        environment = {"UV_PROJECT_ENVIRONMENT": str(place), "UV_NO_SYNC": "1", "UV_OFFLINE": "1"}
        interpreters[str(place)] = place / "bin" / "python"
    pythons = {word: python for word, found in interpreters.items() if (python := ask(str(found), workspace))}
    # The real interpreter goes first, since a version manager's shim cannot work in the sandbox.
    first = [
        str(python.executable.parent) for word, python in pythons.items() if _is_shim(interpreters[word])
    ]
    environment["PATH"] = os.pathsep.join([*first, path])
    named = [expand_home(word) for word in words if word.startswith(("/", "~/"))]
    files = [*programs.values(), *named, *(file for python in pythons.values() for file in python.files)]
    return Toolchain(files, list(pythons.values()), environment)


def words_of(command: str, option: str = "--train-command") -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return [word.rpartition("=")[2] for word in lexer]
    except ValueError as error:
        raise UsageError(f"{option} cannot be read by a shell: {str(error).lower()}.") from None


def _start(command: str, workspace: Path) -> Path:
    """The command of a project in a sub-folder begins with `cd`."""
    words = words_of(command)
    return workspace / words[1] if words[:1] == ["cd"] and words[1:] else workspace


def _project(command: str, workspace: Path) -> Path:
    """The folder whose environment the command uses."""
    start = _start(command, workspace)
    return start if any(is_environment(start / name) for name in ENVIRONMENTS) else workspace


def search_path(command: str, workspace: Path) -> str:
    """The user's PATH; the project's environment first, unless another is active; our Python last."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_DEFAULT_ENV", "base") != "base"
    places = (_project(command, workspace) / name for name in ENVIRONMENTS)
    own = [place / "bin" for place in places if not active and is_environment(place)]
    return os.pathsep.join(map(str, [*own, os.environ.get("PATH", os.defpath), Path(sys.executable).parent]))


def _program(word: str, workspace: Path, path: str) -> Path | None:
    found = shutil.which(workspace / expand_home(word) if "/" in word else word, path=path)
    return Path(found) if found else None


def _interpreter(program: Path) -> Path | None:
    if _PYTHON.fullmatch(program.name):
        return program
    with contextlib.suppress(OSError), program.open("rb") as file:
        if found := re.match(rb"#! *(/\S+/python[\d.]*)\s", file.read(512)):
            return Path(os.fsdecode(found[1]))
    return program.with_name("python") if _is_shim(program) else None


def _is_shim(program: Path) -> bool:
    return program.parent.name == "shims"


def shared_caches() -> list[Path]:
    """The original's data, and the kernels and models that Hugging Face has fetched (but not its token)."""
    return [Path.home() / ".cache" / "autoresearch", hub_cache()]


def hub_cache() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(
        os.environ.get("HF_HUB_CACHE") or Path(os.environ.get("HF_HOME") or caches / "huggingface", "hub")
    )
