"""Completion in bash, zsh and fish. The shell asks by running the program with a variable set."""

from argparse import Action, ArgumentParser, Namespace
from contextlib import chdir, suppress
from typing import Any, cast

import argcomplete
from argcomplete.completers import FilesCompleter

from ..campaign.settings import SETTABLE, described, flag
from ..campaign.storage.folder import campaigns
from ..files import expand_home
from .locate import find_workspace

_PATHS = ("PATH", "DIR", "FILE")


def complete(parser: ArgumentParser) -> None:
    """Ends the process."""
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=cast(Any, _values))


def _values(prefix: str, action: Action, parsed_args: Namespace, **_: object) -> list[str] | dict[str, str]:
    """As a dict, each has a description."""
    name = str(action.metavar)
    if name == "TAG":
        directory = expand_home(getattr(parsed_args, "directory", None) or ".")
        with suppress(OSError), chdir(directory):
            found = campaigns(find_workspace())
            return {folder.path.name: "running" if folder.is_locked() else "stopped" for folder in found}
    if action.dest == "pairs":
        return _next_of_pair(getattr(parsed_args, "pairs", None) or [])
    paths = FilesCompleter()(prefix) if any(word in name for word in _PATHS) else []
    return [*getattr(action, "values", ()), *(["best"] if "best" in name else []), *paths]


def _next_of_pair(words: list[str]) -> list[str]:
    """For `set`: an option or, after one, its values."""
    if len(words) % 2 == 0:
        return [flag(option).removeprefix("--") for option in SETTABLE]
    kind, _ = described().get(words[-1].replace("-", "_"), (None, ""))
    return [*getattr(kind, "values", ())]
