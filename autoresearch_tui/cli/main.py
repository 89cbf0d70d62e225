"""`autoresearch`: parse, hand over to the command's module, and turn errors into a sentence and a status."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import UsageError, UserError
from ..text import clean
from .parser import parse

_LONG_RUNNING = ("run", "try", "verify", "ablate", "train", "prepare")


def main(arguments: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # or Python's last collection would walk the whole campaign
    _forget_outer_repository()
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack some characters
        sys.stdout.reconfigure(errors="replace")
    try:
        parsed = parse(list(sys.argv[1:] if arguments is None else arguments))
        if parsed.directory and parsed.command != "init":
            _enter(parsed.directory)
        if parsed.command not in _LONG_RUNNING:
            gc.disable()  # folding a journal makes many objects and no garbage; the screen turns it on again
        module, function = parsed.handler.split(".")
        status: int | None = getattr(import_module(f"{__package__}.subcommands.{module}"), function)(parsed)
        sys.stdout.flush()
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except UserError as problem:
        print(clean(str(problem)), file=sys.stderr)
        return problem.exit_status
    except OSError as error:
        print(
            clean(f"{error.filename}: {error.strerror}." if error.filename else str(error)), file=sys.stderr
        )
        return 1
    except KeyboardInterrupt:
        return 1
    return status or 0


def _enter(directory: str) -> None:
    try:
        os.chdir(directory)
    except OSError as error:
        raise UsageError(f"-C {directory}: {error.strerror}.") from None


def _forget_outer_repository() -> None:
    """Git sets these for hooks and aliases; they would point our commands at another repository's files."""
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"):
        os.environ.pop(name, None)
