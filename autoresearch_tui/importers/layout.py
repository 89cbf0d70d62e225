"""Where the files of another tool's campaign are."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..campaign.settings import PROGRAM
from .decode import stamp

_TABLES = ("results.tsv", "autoresearch.jsonl", ".auto/log.jsonl", "autoresearch/results.tsv")
_OTHER_TABLES = ("*results*.tsv", "results*.csv")


class PiFiles(NamedTuple):
    """What pi-autoresearch keeps beside its log."""

    measure: str
    checks: str
    prompt: str


_PI_FILES = {
    "autoresearch.jsonl": PiFiles("autoresearch.sh", "autoresearch.checks.sh", "autoresearch.md"),
    ".auto/log.jsonl": PiFiles(".auto/measure.sh", ".auto/checks.sh", ".auto/prompt.md"),
}


@dataclass(frozen=True)
class Layout:
    folder: Path
    table: Path | None = None
    log: Path | None = None
    script: str | None = None  # relative to the folder

    @property
    def is_checkout(self) -> bool:
        """False for a lone table or log."""
        return bool(self.table and self.log)

    @property
    def has_results(self) -> bool:
        return bool(stamp(self.table) or stamp(self.log))

    @property
    def pi(self) -> PiFiles | None:
        """None unless the table is pi-autoresearch's, and its command is here too."""
        found = next((files for name, files in _PI_FILES.items() if self.table == self.folder / name), None)
        return found if found and stamp(self.folder / found.measure) else None

    @property
    def name(self) -> str:
        return (self.folder if self.is_checkout else self.table or self.log or self.folder).name


def layout_of(folder: Path) -> Layout:
    """A checkout's files. The table and the log may be yet to come."""
    usual = [path for name in _TABLES if stamp(path := folder / name)]
    tables = usual or [path for pattern in _OTHER_TABLES for path in folder.glob(pattern) if stamp(path)]
    table = max(tables, key=lambda path: stamp(path) or (), default=folder / _TABLES[0])
    return Layout(folder, table, log_of(folder, table), _script(folder))


def log_of(folder: Path, table: Path) -> Path:
    beside = table.with_name("run.log")
    return beside if stamp(beside) else folder / "run.log"


def _script(folder: Path) -> str | None:
    if stamp(folder / "train.py"):
        return "train.py"
    others = [path.name for path in folder.glob("train*.py") if stamp(path)]
    if len(others) > 1 and stamp(program := folder / PROGRAM):
        instructions = program.read_text(encoding="utf-8", errors="replace")
        others = [max(sorted(others), key=instructions.count)]
    return others[0] if len(others) == 1 else None
