"""`init`: a workspace from the template."""

from argparse import Namespace
from pathlib import Path

from ...campaign.repository.git import Git
from ...campaign.settings import PROGRAM, SETTINGS_FILE, TEMPLATE_SCRIPT
from ...errors import UserError
from ...files import expand_home
from ..locate import find_workspace
from ..options import given_options


def init(parsed: Namespace) -> None:
    folder = (expand_home(parsed.directory or ".") / expand_home(parsed.folder)).resolve()
    make_workspace(folder)
    print(f"{folder} is a workspace. Run `autoresearch` there to start a campaign.")


def make_workspace(folder: Path) -> None:
    """Add the template's files. In a repository that has commits, committing them is left to the user."""
    files = {TEMPLATE_SCRIPT: (_source() / TEMPLATE_SCRIPT).read_bytes()}
    if not folder.joinpath(PROGRAM).exists():
        files[PROGRAM] = (_source() / PROGRAM).read_bytes()
    for name, data in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != data:
            raise UserError(
                f"{folder / name} exists already and is not the template's, so nothing was changed."
            )
    if not folder.joinpath(".gitignore").exists():
        files[".gitignore"] = b"__pycache__/\n.venv/\n.env\n"
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    git = Git(folder)
    if not (folder / ".git").exists():
        git.run("-c", "init.defaultBranch=main", "init", "--quiet")
    if not git.resolve("HEAD"):
        git.run("add", "--force", "--", *files)
        git.run("commit", "--quiet", "--message", "Start from the autoresearch-tui template", "--", *files)


def _source() -> Path:
    """A wheel carries the template inside the package; a checkout has it beside the package."""
    package = Path(__file__).parents[2]
    return package / "template" if (package / "template").is_dir() else package.parent


def ready_workspace(parsed: Namespace) -> Path:
    """The workspace here; an empty folder becomes one."""
    here = Path.cwd()
    is_empty = here != Path.home() and all(map(_is_no_project_file, here.iterdir()))
    if is_empty and not ((here / ".git").exists() and Git(here).resolve("HEAD")):
        given_options(parsed, here)  # a mistyped value leaves nothing behind
        make_workspace(here)
    workspace = find_workspace()
    if not (workspace / ".git").exists():
        raise UserError(
            f"{here} is neither empty nor a git repository. `autoresearch init DIR` makes a workspace; "
            "for a script of your own, run `git init` first."
        )
    return workspace


def _is_no_project_file(path: Path) -> bool:
    """Whether a folder that holds only this still counts as empty."""
    return (
        path.name in (".git", ".gitignore", ".env", ".DS_Store", SETTINGS_FILE)
        or (path / "pyvenv.cfg").is_file()
    )
