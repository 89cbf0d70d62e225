"""From what `--data` names to files of text."""

import os
import re
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path

from harness.channel import HarnessError
from harness.data import hub
from harness.data.readers import METADATA_FILE, TABLES, TEXT, ZSTD, suffix

NAMES = ("starter", "climbmix", "tinystories")
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
SKIPPED_FOLDERS = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
NOT_STARTER = {"test", "tests", "idle_test", "encodings", "pydoc_data"}  # tests, and generated tables
WHOLE_FILE = 2**20  # characters; a longer text file is always cut
PIECE = 2**12  # characters of each document, where text files are cut
# In a folder, other tables are often not the text.
ALWAYS_READ = TEXT | {".jsonl", ".ndjson", ".parquet"}


@dataclass(frozen=True)
class Source:
    name: str
    stamp: str  # changes when the text does, and is known without a download
    fetch: Callable[[], tuple[list[Path], list[str]]]  # the files, and notes on how they were chosen
    piece: int = WHOLE_FILE
    character_limit: int = sys.maxsize
    downloads: Path | None = None  # where `fetch` puts the files that it downloads
    has_choices: bool = False  # of files or of a column

    @property
    def original(self) -> bool:
        """The original's protocol: the last file is the validation text, and tails are dropped."""
        return self.name == "climbmix"


def find_source(data: str, downloads: Path, large: bool) -> Source:
    """`large` takes enough of a remote dataset for a GPU."""
    if data == "starter":
        files = [file for file in walk(STANDARD_LIBRARY, NOT_STARTER) if is_starter(file)]
        return Source(data, stamp_of(files), lambda: (distinct(files), []))
    if data == "climbmix":
        # A shard packs into about 45M tokens, and the fastest GPUs take 600M in a run.
        shards = 14 if large else 1
        return Source(data, str(shards), lambda: (hub.climbmix(shards, downloads), []), downloads=downloads)
    if data == "tinystories" or data.startswith("hf:"):
        name = "karpathy/tinystories-gpt4-clean" if data == "tinystories" else data.removeprefix("hf:")
        if not (match := re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(/.*)?", name)):
            raise HarnessError(f"{data!r} is not of the form hf:OWNER/NAME or hf:OWNER/NAME/CONFIGURATION.")
        limit = 4 * 10**9 if large else 2 * 10**8
        fetch = partial(hub.dataset, match[1], (match[2] or "").strip("/"), limit, downloads)
        return Source(data, str(limit), fetch, PIECE, limit, downloads, has_choices=data != "tinystories")
    return local_source(data)


def local_source(data: str) -> Source:
    path = Path(os.path.expanduser(data)).resolve()  # noqa: PTH111 (Path.expanduser raises on ~typo)
    if not data or not (path.is_file() or path.is_dir()):
        raise HarnessError(f"{data!r} is not a file, a folder, hf:OWNER/NAME or one of {', '.join(NAMES)}.")
    files, notes = ([path], []) if path.is_file() else folder_files(path)
    # Files stay whole where there are enough of them to hold a tenth out.
    piece = WHOLE_FILE if len(files) >= 100 else PIECE
    tables = any(suffix(file) in TABLES for file in files)
    return Source(str(path), stamp_of(files), lambda: (files, notes), piece, has_choices=tables)


def folder_files(folder: Path) -> tuple[list[Path], list[str]]:
    """Stored campaigns depend on this choice, so a further format is read only in place of the usual ones."""
    files = [file for file in walk(folder) if suffix(file) in TEXT | TABLES]
    if not files:
        raise HarnessError(f"{folder} holds no text, Markdown, source code, JSON, CSV or Parquet files.")
    usual = [file for file in files if suffix(file) in ALWAYS_READ and file.suffix.lower() not in ZSTD]
    others = [file for file in sorted(set(files) - set(usual)) if not METADATA_FILE.fullmatch(file.name)]
    if not others:
        return usual or files, []
    if all(METADATA_FILE.fullmatch(file.name) for file in usual):
        return [file for file in files if not METADATA_FILE.fullmatch(file.name)], []
    return usual, [
        f"Left out {len(others)} of the files, such as {others[0].relative_to(folder)}: "
        "CSV, JSON and zstd files are read only from a folder that has no other text."
    ]


def walk(folder: Path, skipped: set[str] | None = None) -> list[Path]:
    """The visible files, in a fixed but scrambled order, so that any prefix is a fair sample."""
    skipped = SKIPPED_FOLDERS | (skipped or set())
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in skipped]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    regular = filter(Path.is_file, files)
    return sorted(regular, key=lambda file: sha256(bytes(file.relative_to(folder))).digest())


def is_starter(file: Path) -> bool:
    # Build settings differ between machines that run the same Python.
    built_here = file.name.startswith("_sysconfigdata") or file.parent.name.startswith("config-")
    return file.suffix == ".py" and not built_here


def distinct(files: list[Path]) -> list[Path]:
    return list({sha256(file.read_bytes()).digest(): file for file in files}.values())


def stamp_of(files: list[Path]) -> str:
    stats = [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
    return sha256(ascii(stats).encode()).hexdigest()
