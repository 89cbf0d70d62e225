"""Loaded by each Python in a run under Landlock's first version (Linux 5.13 to 5.18).

That version refuses to move a file to another folder, which is how Triton stores every kernel it compiles.
Here such a move becomes a copy. This runs in the user's Python, of any version.
"""

from __future__ import annotations

import errno
import os
import sys
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_replace = os.replace


def _move(src: str, dst: str, **folders: int | None) -> None:
    try:
        _replace(src, dst, **folders)
    except OSError as error:
        if error.errno != errno.EXDEV or folders or not os.path.isfile(src):  # noqa: PTH113
            raise
        import shutil

        draft = f"{os.fsdecode(dst)}.{os.urandom(6).hex()}"  # so that nobody reads half a file
        shutil.copy2(src, draft)
        _replace(draft, dst)
        os.unlink(src)  # noqa: PTH108


def _load_shadowed() -> None:
    others = [entry for entry in sys.path if entry != os.path.dirname(__file__)]  # noqa: PTH120
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


# A partial, since an older pathlib keeps these in a class, where a function would become a method.
vars(os).update(replace=partial(_move), rename=partial(_move))
_load_shadowed()
