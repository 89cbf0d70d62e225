"""The harness that came with this tool, and the copies of it that older workspaces still hold."""

import hashlib
import re
import shutil
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path

import harness

from ...campaign.repository.git import as_text
from ...campaign.settings import HARNESS, TEMPLATE_SCRIPT
from ...errors import UserError
from ...script.source import fingerprint

FOLDER = Path(harness.__file__).parent
RELEASED_DIGEST = "ca056ff315a68666"  # of the harness of the release that copied it into each workspace


@cache
def sources() -> Mapping[str, str]:
    """By path within the package. Read once, so that an upgrade or a pull cannot change a night midway."""
    return _read(FOLDER)


def write_to(folder: Path) -> None:
    """In place of whatever is there."""
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in sources().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def software() -> dict[str, str]:
    return {"harness": _digest(sources()), "torch": version("torch")}


def is_used_in(workspace: Path) -> bool:
    """Whether the workspace has our trainer, and not another project's file of the same name."""
    script = workspace / TEMPLATE_SCRIPT
    return script.is_file() and bool(re.search(rb"\bharness\.run\b", script.read_bytes(), re.M))


def holds_released_copy(code: Path) -> bool:
    return _digest(_read(code / HARNESS)) == RELEASED_DIGEST


def check_copy(workspace: Path) -> list[str]:
    """A remark on an unused copy in the workspace. Raises UserError for one that was changed."""
    copy = _read(workspace / HARNESS)
    if not copy or _digest(copy) == _digest(sources()):
        return []
    if holds_released_copy(workspace):
        return [f"{HARNESS}/ here is an old copy, which runs no longer use. You can delete it."]
    raise UserError(
        f"{HARNESS}/ here differs from the harness installed with autoresearch ({FOLDER}), and runs use "
        "only the installed one. Delete the copy to go on without its changes, or make them in a clone of "
        "autoresearch-tui and install that with `pip install -e .`. A campaign that has run on a changed "
        "copy goes on with --from TAG."
    )


def _read(folder: Path) -> dict[str, str]:
    paths = sorted(folder.rglob("*.py"))
    return {path.relative_to(folder).as_posix(): as_text(path.read_bytes()) for path in paths}


def _digest(files: Mapping[str, str]) -> str:
    """Of the code alone, so a changed comment changes nothing."""
    prints = " ".join(f"{name} {fingerprint(name, text)}" for name, text in files.items())
    return hashlib.sha256(prints.encode()).hexdigest()[:16]
