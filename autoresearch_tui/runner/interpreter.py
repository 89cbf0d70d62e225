"""Where a Python keeps its files, so that the sandbox can let them in."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import UserError
from ..process.launch import Launch, Process
from .base import ProgressCallback

ENVIRONMENTS = (".venv", "venv")  # the folders that a project keeps its Python in
_ASK = """
import sys
sys.path = [entry for entry in sys.path if entry]
import json
finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
mapped = [pair for finder in finders for pair in getattr(finder, "MAPPING", {}).items()]
print(json.dumps([sys.executable, [sys.prefix, sys.base_prefix, sys.exec_prefix], sys.path, mapped]))
"""
_IMPORTS = {"nn/functional": "import torch", "_inductor/compile_fx": "import torch._inductor.compile_fx"}


@dataclass(frozen=True)
class Python:
    executable: Path
    prefixes: tuple[Path, ...]
    import_path: tuple[Path, ...]
    mapped: tuple[tuple[str, Path], ...] = ()  # editable packages that setuptools finds by a hook, by name

    @property
    def interpreter_files(self) -> list[Path]:
        # A Python installed straight into ~/.local must not open all of it.
        shared = [prefix for prefix in self.prefixes if prefix in (Path.home(), Path.home() / ".local")]
        parts = [prefix / part for prefix in shared for part in ("bin", "lib", "include", "pyvenv.cfg")]
        return [self.executable, *(prefix for prefix in self.prefixes if prefix not in shared), *parts]

    @property
    def files(self) -> list[Path]:
        return [*self.interpreter_files, *self.import_path, *(place for _, place in self.mapped)]

    @property
    def own_entries(self) -> list[Path]:
        """The places that it imports from besides its own folders, such as editable installs."""
        return [entry for entry in self.import_path if not any(map(entry.is_relative_to, self.prefixes))]


def ask(program: str, folder: Path) -> Python | None:
    """Asked from `folder`, where a version manager's shim looks for its settings."""
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        answer = subprocess.run(
            [program, "-c", _ASK], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
        executable, prefixes, entries, mapped = json.loads(answer.stdout.strip().rpartition(b"\n")[2])
        packages = tuple((name, Path(place)) for name, place in mapped)
        return Python(Path(executable), tuple(map(Path, prefixes)), tuple(map(Path, entries)), packages)
    return None


@cache
def our_python() -> Python:
    if python := ask(sys.executable, Path("/")):
        return python
    raise UserError(f"{sys.executable} could not be started again.")


def write_bytecode(
    python: Python, progress: ProgressCallback, cancel: threading.Event, *, compiles: bool
) -> None:
    """uv installs no bytecode and a run cannot write any, so every run would compile torch's source anew."""
    module = "_inductor/compile_fx" if compiles else "nn/functional"
    sources = [entry / "torch" / module for entry in python.import_path]
    if not any(os.access(source.parent, os.W_OK) and not _is_compiled(source) for source in sources):
        return
    progress("Caching torch's bytecode", None)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    launch = Launch([str(python.executable), "-c", _IMPORTS[module]], Path("/"), environment)
    with Process(launch, lambda _: None) as process:
        process.wait(cancel)


def _is_compiled(source: Path) -> bool:
    return any(source.parent.glob(f"__pycache__/{source.name}.*.pyc"))


def python_for(folder: Path) -> str:
    """How a project's commands name Python. Runs have no network, so `uv run` cannot make an environment."""
    for name in ENVIRONMENTS:
        if (folder / (python := f"{name}/bin/python")).exists():
            return python
    if os.environ.get("UV_PROJECT_ENVIRONMENT") and (folder / "uv.lock").is_file():
        return "uv run python"
    return "python" if shutil.which("python") else "python3"
