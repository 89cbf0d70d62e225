"""Which of the user's files a campaign's scores depend on, and which are only the command's own outputs."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from ..files import replace_file
from .repository.checkout import Stamp, stamp_of

_UNLIKELY = re.compile(r"(^|/)\.|(\.(md|rst|ipynb|log|out)|~)$")
_NUMBER = re.compile(r"\d+(\.\d+)?")


def is_unlikely_input(path: str) -> bool:
    """Hidden files, documents and logs count as inputs only once a run is seen to read them."""
    return bool(_UNLIKELY.search(path))


def found_in(listed: Collection[str], paths: Iterable[str]) -> set[str]:
    """The files that a run finds by listing these folders.

    Python lists the folders that it imports from, so a module counts only once it is read.
    """
    data = (path for path in paths if not is_unlikely_input(path) and not path.endswith(".py"))
    return {path for path in data if any(str(folder) in listed for folder in Path(path).parents)}


def numberless(path: str) -> str:
    """`out/step-100.pt` is the same output as `out/step-5.pt`."""
    return _NUMBER.sub("#", path)


class Inputs(msgspec.Struct):
    """Kept beside the journal, since it can name every file of a data set."""

    present: set[str] = set()  # the files that there were when the best was first measured, or measured again
    read: dict[str, tuple[Stamp, str]] = {}  # the files that runs read, each with a hash unless it is large
    listed: set[str] = set()  # the folders that runs listed
    outputs: set[str] = set()  # what the command writes, as `numberless` gives it

    @classmethod
    def load(cls, path: Path) -> "Inputs | None":
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=cls)
        return None

    def save(self, path: Path) -> None:
        replace_file(path, msgspec.json.encode(self))

    def changes(self, workspace: Path, files: Mapping[str, Stamp]) -> set[str]:
        """The files that runs read and that differ, and those that came or went where runs would find it."""
        changed = set()
        for path in [path for path, (stamp, _) in self.read.items() if files.get(path) != stamp]:
            content = self.read[path][1]
            if content and path in files and content == _hash(workspace / path, files[path]):
                self.read[path] = files[path], content  # only touched, as by a checkout
            else:
                changed.add(path)
        return changed | found_in(self.listed, self.present.symmetric_difference(files))

    def remember(
        self, workspace: Path, files: Mapping[str, Stamp], read: Iterable[str], large: Collection[str]
    ) -> None:
        for path in files.keys() & read:
            if path not in self.read or self.read[path][0] != files[path]:
                self.read[path] = files[path], "" if path in large else _hash(workspace / path, files[path])

    def after_change(self, workspace: Path, files: Mapping[str, Stamp], large: Collection[str]) -> "Inputs":
        read = {path: known for path, known in self.read.items() if path in files}
        inputs = Inputs(set(files), read, set(self.listed), set(self.outputs))
        inputs.remember(workspace, files, self.read, large)
        return inputs


def _hash(path: Path, stamp: Stamp) -> str:
    """Empty where the file is no longer the one that was listed."""
    with suppress(OSError), path.open("rb") as file:
        content = hashlib.file_digest(file, "sha1").hexdigest()
        return content if stamp_of(os.fstat(file.fileno())) == stamp else ""
    return ""
