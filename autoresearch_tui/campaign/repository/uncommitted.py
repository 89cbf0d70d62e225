"""Which of the user's uncommitted changes a campaign starts from."""

from pathlib import Path, PurePosixPath

from ...errors import UserError
from ...redact import is_private_path, line_with_new_key
from ...text import listed
from ..settings import PROGRAM, SETTINGS_FILE, TEMPLATE_SCRIPT, Settings
from . import editable
from .git import Git, as_text

SEARCHED = 2**22  # bytes at the start of a file that are searched for a key
_DOCUMENTS = (".md", ".rst", ".ipynb")


def starting_commit(git: Git, settings: Settings) -> tuple[str, tuple[str, ...]]:
    """HEAD with the changes that a run can need, and remarks that name what went in and what did not."""
    head, changed = git.resolve("HEAD^{commit}"), git.changed_files()
    named = [path for path in settings.patterns if (git.workspace / path).is_file()]
    needed = [*named, *(path for path in changed if path not in named and _is_needed(path, settings))]
    for path in needed:
        _refuse_new_key(git, head, path)
    start = git.snapshot(needed, "The files on disk when the campaign began")
    taken = git.paths("diff-tree", "-z", "-r", "--name-only", head, start) if head else needed
    untracked = git.paths("ls-files", "-z", "--others", "--exclude-standard", "--", *editable.roots(settings))
    tracked = git.paths("ls-tree", "-z", "-r", "--name-only", start)
    agents_edit = [] if named == [*settings.patterns] else [*(editable.read(git, settings, start) or ())]
    fixed = [path for path in untracked if path not in named and editable.is_editable(settings, path)]
    left_out = sorted(path for path in {*changed} - {*needed} if not _is_read_from_disk(path))
    hidden = [path for path in tracked if is_private_path(path) and not _is_read_from_disk(path)]
    advice = "" if settings.own_script else "; commit them first if runs need them"
    remarks = {
        "Agents may edit {}.": agents_edit,
        "Agents cannot edit {}, which git does not track; `git add` them before a campaign starts.": fixed,
        "The campaign's first commit has your uncommitted changes to {}.": taken,
        "Your uncommitted changes to {} are left out" + advice + ".": left_out,
        "Agents and runs do not get {}, where keys are usually kept; --allow-read gives one to runs.": hidden,
    }
    return start, tuple(remark.format(listed(paths)) for remark, paths in remarks.items() if paths)


def _is_read_from_disk(path: str) -> bool:
    return PurePosixPath(path).name in (PROGRAM, SETTINGS_FILE)


def _is_needed(path: str, settings: Settings) -> bool:
    if is_private_path(path) or settings.is_held_out(path):
        return False
    if settings.train_command is None:
        return path.endswith(".py") and Path(path).is_relative_to(Path(TEMPLATE_SCRIPT).parent)
    is_named = Path(path).name in settings.train_command or editable.is_editable(settings, path)
    return is_named or not path.endswith(_DOCUMENTS)


def _refuse_new_key(git: Git, head: str | None, path: str) -> None:
    place = git.workspace / path
    if place.is_symlink() or not place.is_file():
        return
    with place.open("rb") as file:
        data = file.read(SEARCHED)
    if b"\0" in data or not line_with_new_key(text := as_text(data)):
        return
    if line := line_with_new_key(text, (head and git.read(head, path)) or ""):
        raise UserError(
            f"Line {line} of {path} seems to hold a key, and the campaign would commit it. Read the key "
            "from an environment variable, and pass that with --allow-env. If it is no key, commit the file."
        )
