"""Completion in bash, zsh and fish. The shell asks by running the program with a variable set."""

from argparse import Action, ArgumentParser, Namespace
from contextlib import chdir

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
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=_Values())


class _Values(FilesCompleter):
    def __call__(self, prefix: str, **given: object) -> list[str]:
        action, parsed = given["action"], given["parsed_args"]
        assert isinstance(action, Action)
        if action.metavar == "TAG":
            with chdir(getattr(parsed, "directory", None) or "."):
                return [folder.path.name for folder in campaigns(find_workspace())]
        if action.dest == "pairs":
            return [flag(name).removeprefix("--") for name in SETTABLE]
        name = str(action.metavar)
        paths = super().__call__(prefix, **given) if any(word in name for word in _PATHS) else []
        return [*getattr(action, "values", ()), *["best"] * ("best" in name), *paths]
