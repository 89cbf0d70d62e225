"""The user's own edit, made in $EDITOR. The files that the experiment changed are opened first."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path

from textual.app import App

from ..campaign.commands import Edit
from ..campaign.repository.git import as_text
from ..campaign.state import Experiment
from ..errors import UserError
from ..script.edits import Files, changed_paths
from .effects import Question
from .handlers import run_edit
from .view_model import ViewModel


def edit_script(app: App[object], view: ViewModel, experiment: Experiment) -> Question:
    commit, editor = experiment.code.commit, _editor()
    files, before = view.source.files(commit), view.source.files(experiment.code.parent)
    if files is None:
        raise UserError(f"Git does not have the script of #{experiment.id}.")
    draft = view.drafts.get(commit, files)
    first = [path for path in changed_paths(before or {}, files) if path in draft]
    with nullcontext() if app.is_headless else app.suspend():
        edited = _edited(editor, draft, [*dict.fromkeys([*first, *draft])])
    if not edited or not any(edited.values()):
        raise UserError("The editor saved no script, so nothing runs.")
    if edited == files:
        raise UserError("The script is unchanged.")
    view.drafts[commit] = edited
    place = "in place of the agent's" if experiment.question else "and is judged like any other"
    detail = f"It runs as your own experiment, {place}.\nIf you cancel, e brings the edit back."
    return run_edit(f"Run your edit of #{experiment.id}?", detail, files, Edit(experiment.id, commit, edited))


def _editor() -> list[str]:
    chosen = os.environ.get("VISUAL") or os.environ.get("EDITOR") or shutil.which("nano") or "vi"
    try:
        command = shlex.split(chosen)
    except ValueError:
        command = []
    if not command or not shutil.which(command[0]):
        raise UserError(f"The editor {chosen!r} was not found. Set $EDITOR to one that you have.")
    return command


def _edited(editor: list[str], files: Files, order: list[str]) -> Files | None:
    """None where the editor failed or was told to give up. An error here would leave the screen suspended."""
    try:
        with tempfile.TemporaryDirectory(prefix="autoresearch-edit-") as folder:
            paths = {name: Path(folder, name) for name in order}
            for name, path in paths.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(files[name], encoding="utf-8")
            failed = subprocess.run([*editor, *paths.values()], check=False).returncode
            return None if failed else {name: as_text(paths[name].read_bytes()) for name in files}
    except OSError:
        return None
