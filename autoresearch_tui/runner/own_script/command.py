"""The user's commands: how a shell runs them, whether they can work in a copy, and the files they name."""

import contextlib
import os
import re
from pathlib import Path

from ...campaign.commands import SCRIPT_LIMIT
from ...campaign.repository import editable
from ...campaign.settings import Settings, flag
from ...errors import UsageError, UserError
from ...files import expand_home
from ..sandbox.policy import is_environment
from . import seeding
from .toolchain import words_of

BUDGET = "AUTORESEARCH_BUDGET"
DEFAULT_BUDGETS = {"cuda": 300.0, "mps": 60.0, "cpu": 20.0}
_PROGRAM_TEXT = (".py", ".sh", ".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".gin")
SHELL = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"


def shell_command(command: str, seed: int, budget: float | None) -> tuple[list[str], dict[str, str]]:
    """The words to run, and the variables that tell the same to the script."""
    seconds = f"{budget:.10g}" if budget else ""
    filled = command.replace("{seed}", str(seed)).replace("{budget}", seconds)
    # With pipefail, `python train.py | tee log` fails when the script does.
    options = ["-o", "pipefail"] if SHELL == "/bin/bash" else []
    variables = {seeding.VARIABLE: str(seed)} | ({BUDGET: seconds} if budget else {})
    return [SHELL, *options, "-c", filled], variables


def takes_budget(settings: Settings, code: Path) -> bool:
    command = settings.train_command or ""
    if "{budget}" in command or BUDGET in command:
        return True
    return any(mentions(file, BUDGET) for file in _candidates(settings, code))


def _candidates(settings: Settings, code: Path) -> list[Path]:
    """The editable files, those that the command names, and the neighbours that any of those import."""
    words = words_of(settings.train_command or "")
    named = [
        *editable.in_folder(settings, code),
        *(code / word for word in words if not Path(word).is_absolute()),
    ]
    imported = [
        file
        for script in named
        for file in (script.parent.glob("*.py") if script.suffix == ".py" else ())
        if mentions(script, f"(?:import|from) {re.escape(file.stem)}")
    ]
    return list(dict.fromkeys([*named, *imported]))


def program_files(settings: Settings, code: Path) -> list[Path]:
    """Those that are code or settings, and really lie in the copy, so that they may be rewritten."""
    named = [code / pattern for pattern in settings.patterns]
    wanted = (file for file in _candidates(settings, code) if file.suffix in _PROGRAM_TEXT or file in named)
    inside = {file.resolve() for file in wanted if file.resolve().is_relative_to(code)}
    return sorted(file for file in inside if file.is_file() and file.stat().st_size <= SCRIPT_LIMIT)


def mentions(file: Path, pattern: str) -> bool:
    """Outside a comment."""
    with contextlib.suppress(OSError), file.open(errors="replace") as text:
        return bool(re.search(rf"^[^#\n]*\b{pattern}\b", text.read(2**20), re.MULTILINE))
    return False


def budget_for(settings: Settings, code: Path, kind: str) -> float | None:
    return settings.budget or (DEFAULT_BUDGETS[kind] if takes_budget(settings, code) else None)


def check_commands(settings: Settings, workspace: Path, code: Path) -> None:
    """Raises UserError for a command that could not run the edited files in `code`."""
    if not (settings.train_command or "").strip():
        raise UsageError("--train-command is empty.")
    if not (files := editable.in_folder(settings, code)):
        raise UserError(f"There is no {editable.names(settings)} to edit here; name the script with --file.")
    edited = {code, *files}
    for option in ("train_command", "check", "holdout_command"):
        for word in words_of(getattr(settings, option) or "", flag(option)):
            path = _in_copy(word, workspace, code)
            if path and (path in edited or _imports_from_beside(option, path)):
                raise UsageError(
                    f"{flag(option)} names {word}, so it would use your unedited files. "
                    "Give the path relative to the workspace."
                )


def _in_copy(word: str, workspace: Path, code: Path) -> Path | None:
    """The copy's counterpart of an absolute path into the workspace. An environment is not copied."""
    path = expand_home(word)
    if not path.is_absolute() or not (real := Path(os.path.realpath(path))).is_relative_to(workspace):
        return None
    inside = (folder for folder in real.parents if workspace in folder.parents)
    return None if any(map(is_environment, inside)) else code / real.relative_to(workspace)


def _imports_from_beside(option: str, path: Path) -> bool:
    """A test or a scorer that is run where it lies imports the unedited files next to it."""
    return path.exists() if option == "check" else option == "holdout_command" and path.suffix == ".py"
