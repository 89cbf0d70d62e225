"""Other people's files: their text, in whatever encoding, and whether they have changed."""

import stat
from pathlib import Path
from typing import NamedTuple

from ..errors import UserError

TABLE_LIMIT = 100_000_000  # bytes
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # the last fits any bytes


class Stamp(NamedTuple):
    modified: float
    size: int
    inode: int


def decode(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # One character is sampled, or valid UTF-8 with emoji in it would be judged too untidy to be UTF-8.
    found = from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=100, preemptive_behaviour=False
    )
    return str(found.best()).replace("\ufeff", "").replace("\0", "")


def read_lines(path: Path) -> list[str]:
    if path.stat().st_size > TABLE_LIMIT:
        raise UserError(f"{path} is over the limit of {TABLE_LIMIT // 10**6} MB for a table of results.")
    return decode(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n").split("\n")


def stamp(path: Path | None) -> Stamp | None:
    """Changes whenever the file does; None for what is missing, or is no plain file and might block."""
    try:
        found = path.stat() if path else None
    except OSError:
        return None
    if found is None or not stat.S_ISREG(found.st_mode):
        return None
    return Stamp(found.st_mtime, found.st_size, found.st_ino)
