"""The harness's bytecode, made once, since a run's copy of the code is read-only."""

import py_compile
import sys
import tempfile
from importlib.util import cache_from_source
from pathlib import Path

from ..campaign.settings import HARNESS


def harness_bytecode(code: Path) -> dict[Path, bytes]:
    """By path within a copy of the code. Python checks each against its source's hash before use."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for source in (code / HARNESS).glob("*.py") if not sys.pycache_prefix else ():
            checked = py_compile.PycInvalidationMode.CHECKED_HASH
            if made := py_compile.compile(str(source), f"{folder}/made", quiet=2, invalidation_mode=checked):
                found[Path(cache_from_source(str(source))).relative_to(code)] = Path(made).read_bytes()
    return found


def place_bytecode(bytecode: dict[Path, bytes], code: Path) -> None:
    for name, data in bytecode.items():
        (code / name).parent.mkdir(exist_ok=True)
        (code / name).write_bytes(data)
