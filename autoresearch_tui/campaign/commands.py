"""What the user can ask for, and the inbox that carries it. Keys and subcommands send the same commands."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from ..files import replace_file

MESSAGE_LIMIT = 4_000  # characters of one message to the agent
SCRIPT_LIMIT = 1_000_000  # characters of an editable file


class Command(Struct, frozen=True, tag=True, tag_field="command"):
    pass


class Pause(Command, frozen=True):
    pass


class Resume(Command, frozen=True):
    pass


class Stop(Command, frozen=True):
    pass


class Abort(Command, frozen=True):
    experiment: int


class Approve(Command, frozen=True):
    """Say yes to the experiment's open question or, with `overrule`, keep it against the judge."""

    experiment: int
    commit: str  # the code that the user saw
    overrule: bool = False


class Reject(Command, frozen=True):
    experiment: int
    note: str = ""  # why, for the agent


class Revert(Command, frozen=True):
    """Take a keep out of the best. With `rewind`, go back to just before it, dropping later keeps too."""

    experiment: int
    rewind: bool = False


class Undo(Command, frozen=True):
    experiment: int  # the revert itself


class Retry(Command, frozen=True):
    experiment: int


class Edit(Command, frozen=True):
    """The user's own version of an experiment's files. If that experiment is waiting, this replaces it."""

    experiment: int
    commit: str  # the code that the user started from
    files: dict[str, str]
    description: str = ""
    # Where `files` was merged from the user's own files: those, if they differ from the campaign's start.
    as_written: dict[str, str | None] = {}
    awaited: bool = False  # the user waits for its verdict, so it is decided even in a stopped campaign
    force: bool = False  # run it even if it changes what agents may not, such as the seed


class Say(Command, frozen=True):
    text: str
    once: bool = False  # an idea for one edit, where other messages stand until they are withdrawn


class Withdraw(Command, frozen=True):
    message: int


class Verify(Command, frozen=True):
    """Run the baseline and the best with this many more new seeds; by default, with the usual number."""

    pairs: int | None = None
    budget: float | None = None  # in place of the campaign's


class Ablate(Command, frozen=True):
    """Run the best without each keep in turn, with this many more new seeds."""

    seeds: int | None = None


class Drop(Command, frozen=True):
    """Take out of the best the keeps that its ablation found it can do without."""

    keeps: tuple[int, ...]


class Set(Command, frozen=True):
    options: dict[str, str]


AnyCommand = (
    Pause
    | Resume
    | Stop
    | Abort
    | Approve
    | Reject
    | Revert
    | Undo
    | Retry
    | Edit
    | Say
    | Withdraw
    | Verify
    | Ablate
    | Drop
    | Set
)


class Reply(Struct, frozen=True):
    ok: bool
    message: str
    conflict: bool = False  # a revert was refused only because later keeps changed the same code
    experiment: int | None = None  # the one that the command opened


class Inbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def post(self, command: Command) -> str:
        name = f"{time.time_ns()}-{os.urandom(4).hex()}"
        self.folder.mkdir(parents=True, exist_ok=True)
        replace_file(self._path(name), msgspec.json.encode(command))
        return name

    def read(self) -> Iterator[tuple[str, AnyCommand | None]]:
        """Each command's id and content, oldest first; None for a file that is no command."""
        for path in sorted(self.folder.glob("[0-9]*.json")):
            try:
                yield path.stem, msgspec.json.decode(path.read_bytes(), type=AnyCommand)
            except FileNotFoundError:
                continue
            except ValueError:
                yield path.stem, None

    def remove(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"
