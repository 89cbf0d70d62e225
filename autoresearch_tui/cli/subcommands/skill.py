"""`skill`: the instructions with which the user's own coding agent drives a campaign."""

from argparse import Namespace
from importlib.resources import files

from ...errors import UserError
from ...files import expand_home


def skill(parsed: Namespace) -> None:
    text = files("autoresearch_tui").joinpath("skill", "SKILL.md").read_bytes()
    if not parsed.folder:
        print(text.decode(), end="")
        return
    path = expand_home(parsed.folder) / "autoresearch" / "SKILL.md"  # the folder has the skill's name
    if path.exists() and path.read_bytes() != text:
        raise UserError(f"{path} exists, and differs from this version's. Delete it first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text)
    print(path)
