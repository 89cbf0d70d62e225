"""`list` and `delete`: the workspace's campaigns."""

import sys
from argparse import Namespace

import msgspec

from ...errors import UsageError, UserError
from ...summaries import overview
from ...text import clean
from ..locate import find_workspace
from ..output import print_result


def list_campaigns(parsed: Namespace) -> None:
    found = overview.overviews(find_workspace())
    if parsed.json:
        rows = msgspec.to_builtins(found)
        print_result([{key: row[key] for key in row if key not in ("scale", "progress")} for row in rows])
        return
    if not found:
        print("There is no campaign here. `autoresearch` starts one.")
        return
    columns = [column for column in zip(*overview.table(found), strict=True) if any(column[1:])]
    padded = ([cell.ljust(max(map(len, column))) for cell in column] for column in columns)
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    if any(one.gain is not None and not one.verified for one in found):
        lines.append("A gain with ? is unverified: `autoresearch verify --tag TAG` measures it.")
    print_result("\n".join([*lines, *(one.damage for one in found if one.damage)]))


def delete(parsed: Namespace) -> None:
    from ...supervisor.deletion import Deletion

    deletion = Deletion(find_workspace(), parsed.name)
    losses = clean(deletion.losses())
    if not parsed.yes and not sys.stdin.isatty():
        raise UsageError(f"{losses}\nThere is no terminal to ask on. Add --yes to delete it.")
    print(losses)
    if not parsed.yes and not _confirmed(f"Delete {parsed.name}? [y/N] "):
        raise UserError("Nothing was deleted.")
    deletion.carry_out()
    print(f"Deleted {parsed.name}.")


def _confirmed(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        return False
