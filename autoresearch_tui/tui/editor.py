"""The user's own edit of a script, made in $EDITOR."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path, PurePath

from textual.app import App

from ..campaign.commands import Edit
from ..campaign.git import as_text
from ..campaign.state import Experiment
from ..errors import UserError
from .effects import Question, confirm
from .view_model import ViewModel


def edit_script(app: App[object], view: ViewModel, experiment: Experiment) -> Question:
    commit, editor = experiment.code.commit, _editor()
    script = view.source.script(commit)
    if script is None:
        raise UserError(f"Git does not have the script of #{experiment.id}.")
    with nullcontext() if app.is_headless else app.suspend():
        edited = _edited(editor, view.drafts.get(commit, script), PurePath(view.state.settings.file).name)
    if not edited:
        raise UserError("The editor saved no script, so nothing runs.")
    if edited == script:
        raise UserError("The script is unchanged.")
    view.drafts[commit] = edited
    place = "in place of the agent's" if experiment.question else "and is judged like any other"
    detail = f"It runs as your own experiment, {place}.\nIf you cancel, e brings the edit back."
    return confirm(
        f"Run your edit of #{experiment.id}?", detail, "run it", Edit(experiment.id, commit, edited)
    )


def _editor() -> list[str]:
    chosen = os.environ.get("VISUAL") or os.environ.get("EDITOR") or shutil.which("nano") or "vi"
    try:
        command = shlex.split(chosen)
    except ValueError:
        command = []
    if not command or not shutil.which(command[0]):
        raise UserError(f"The editor {chosen!r} was not found. Set $EDITOR to one that you have.")
    return command


def _edited(editor: list[str], script: str, name: str) -> str | None:
    """None where the editor failed or was told to give up. An error here would leave the screen suspended."""
    try:
        with tempfile.TemporaryDirectory(prefix="autoresearch-edit-") as folder:
            path = Path(folder, name)
            path.write_text(script, encoding="utf-8")
            failed = subprocess.run([*editor, str(path)], check=False).returncode
            return None if failed else as_text(path.read_bytes())
    except OSError:
        return None
