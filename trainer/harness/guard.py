"""Notices a script that alters the harness or helps itself to files.

This catches mistakes and reward hacking. It shares a process with the script, so it is no sandbox.
"""

import ast
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, FunctionType

import torch

from harness.channel import Cheat

WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".npy", ".npz")
# Names that get past the checks made while the script runs, and so are refused in its source.
REFUSED_NAMES = {
    "loads tensors from a file": {"load_file", "load_model", "safe_open", "from_file"},  # with no audit event
    "writes or ends the harness's records": {"harness.channel", "CHANNEL", "_exit"},
    "could slow the process that times the machine": {"harness.speed", "setpriority", "sched_setaffinity"},
    "looks into the harness's variables": {"_getframe", "currentframe", "f_back", "get_objects"},
}
# What opens files on the script's behalf: imports, the compiler, warnings, and the harness's own interface.
TRUSTED = (
    "importlib._bootstrap", "_frozen_importlib", "torch._", "torch.fx", "torch.utils", "torch.autograd",
    "torch.library", "torch.jit", "torch.cuda", "triton", "kernels", "warnings", "_py_warnings", "traceback",
    "logging", "harness.run", "harness.attention",
)  # fmt: skip
MISSING = object()


class Sealed:
    """Only the harness may set this object's attributes."""

    def __setattr__(self, name: str, value: object) -> None:
        if not sys._getframe(1).f_globals["__name__"].startswith("harness."):
            raise Cheat(
                f"The script set {type(self).__name__}.{name}; the clock and the counts are the harness's."
            )
        super().__setattr__(name, value)


class Seal:
    """Remembers what every name in the harness means, and what its clock and score are made of."""

    def __init__(self) -> None:
        self._entries = [
            (owner, name, value, getattr(value, "__code__", None)) for owner, name, value in watched()
        ]

    def check(self) -> None:
        for owner, name, value, code in self._entries:
            now = vars(owner).get(name, MISSING)
            if now is not value or (isinstance(now, FunctionType) and now.__code__ is not code):
                label = f"{getattr(owner, '__name__', owner)}.{name}"
                raise Cheat(
                    f"The script replaced {label} while running; the harness and its clock are fixed."
                )


def watched() -> Iterator[tuple[object, str, object]]:
    modules = [module for name, module in sys.modules.items() if name.startswith("harness.")]
    classes = [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    ]
    for owner in (*modules, *classes, time, math):
        for name, value in vars(owner).items():
            if not name.startswith("__") or isinstance(value, FunctionType):
                yield owner, name, value
    yield torch.autograd.Variable, "_execution_engine", torch.autograd.Variable._execution_engine
    yield torch.cuda, "synchronize", torch.cuda.synchronize
    yield torch.nn.functional, "cross_entropy", torch.nn.functional.cross_entropy


def check_source(tree: ast.Module) -> None:
    used = {name for node in ast.walk(tree) for name in names_in(node)}
    for reason, names in REFUSED_NAMES.items():
        if found := used & names:
            raise Cheat(f"The script uses {min(found)}, which {reason}; a run may not do that.")


def names_in(node: ast.AST) -> list[str]:
    match node:
        case ast.Attribute(attr=name) | ast.alias(name=name):
            return [name]
        case ast.ImportFrom(module=str(module)):
            return [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return []


def watch_files(script: Path, off_limits: list[str]) -> None:
    """From now on the script may not open text, tokens or weights. A hook cannot be removed."""

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        if event != "open" or not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        callers = called_from(str(script), sys._getframe().f_back)
        if callers is None or any(caller.startswith(TRUSTED) for caller in callers):
            return
        path = Path(os.fsdecode(arguments[0])).resolve()
        if "torch.serialization" in callers or path.suffix in WEIGHT_SUFFIXES:
            raise Cheat(
                f"The script opened {path.name}; a run may not load weights or leave them for another."
            )
        if path != script and any(path.is_relative_to(folder) for folder in off_limits):
            raise Cheat(
                f"The script opened {path}, where validation text or earlier runs' files lie; "
                "text must come from `run.batch` alone."
            )

    sys.addaudithook(hook)


def called_from(script: str, frame: FrameType | None) -> list[str] | None:
    """The modules between here and the script's nearest frame, or None if the script has no part in this."""
    modules: list[str] = []
    while frame:
        if frame.f_code.co_filename == script:
            return modules
        modules.append(str(frame.f_globals.get("__name__")))
        frame = frame.f_back
    return None
