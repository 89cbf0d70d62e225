"""Completion in bash, zsh and fish. The shell asks by running the program with a variable set."""

from argparse import Action, ArgumentParser, Namespace
from contextlib import chdir
from pathlib import Path
from typing import Any, cast

import argcomplete
from argcomplete.completers import FilesCompleter

from ..campaign.folder import campaigns
from ..campaign.settings import SETTABLE, flag
from .locate import find_workspace

_PATHS = ("PATH", "DIR", "FILE")


def print_script(parsed: Namespace) -> None:
    print(argcomplete.shellcode(["autoresearch"], use_defaults=False, shell=parsed.shell))


def complete(parser: ArgumentParser) -> None:
    """Ends the process."""
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=cast(Any, _values))


def _values(prefix: str, action: Action, parsed_args: Namespace, **_: object) -> list[str] | dict[str, str]:
    """As a dict, each has a description."""
    name = str(action.metavar)
    if name == "TAG":
        with chdir(Path(getattr(parsed_args, "directory", None) or ".").expanduser()):
            found = campaigns(find_workspace())
            return {folder.path.name: "running" if folder.is_locked() else "stopped" for folder in found}
    if action.dest == "pairs":
        return [flag(option).removeprefix("--") for option in SETTABLE]
    paths = FilesCompleter()(prefix) if any(word in name for word in _PATHS) else []
    return [*getattr(action, "values", ()), *["best"] * ("best" in name), *paths]
