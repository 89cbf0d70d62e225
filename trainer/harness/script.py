"""The training script: its settings block, and loading it."""

import ast
import sys
from pathlib import Path
from types import ModuleType

from harness.channel import HarnessError
from harness.protocol import UNSIZED

# The template's values of the constants that some device replaces.
TEMPLATE = {
    "SIZED_FOR": f'"{UNSIZED}"',
    "DEPTH": "8",
    "WIDTH": "512",
    "WIDTH_PER_LAYER": "64",  # in place of WIDTH, in workspaces that the first release made
    "HEAD_SIZE": "128",
    "TOTAL_BATCH": "2**19",
    "MICRO_BATCH": "64",
}
RELEASED_MICRO_BATCH = 128  # the template's value in workspaces that the first release made
LABELS = ("large gpu", "small gpu", "mps", "cpu")  # how the SIZED_FOR that a device wrote begins


def parse(script: Path) -> ast.Module:
    if not script.is_file():
        raise HarnessError(f"There is no training script at {script}.")
    return ast.parse(script.read_bytes(), str(script))


def assignments(tree: ast.Module) -> dict[str, ast.Assign]:
    return {
        node.targets[0].id: node
        for node in tree.body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }


def value_of(node: ast.expr) -> object:
    """Of a literal, or of a power of two; otherwise None."""
    match node:
        case ast.Constant(value):
            return value
        case ast.BinOp(ast.Constant(2), ast.Pow(), ast.Constant(int(power))) if power < 64:
            return 2**power
    return None


def values_of(constants: dict[str, str]) -> dict[str, object]:
    return {name: value_of(ast.parse(text, mode="eval").body) for name, text in constants.items()}


def read_sizes(script: Path) -> dict[str, object]:
    try:
        present = assignments(parse(script))
    except SyntaxError as error:
        raise HarnessError(f"{script} is not valid Python: {error.msg} on line {error.lineno}.") from error
    return {name: value_of(present[name].value) for name in TEMPLATE if name in present}


def constants_to_write(script: Path, wanted: dict[str, str]) -> dict[str, str]:
    """What to change in the script for a device whose constants are `wanted`."""
    wanted = TEMPLATE | wanted
    old, new, template = read_sizes(script), values_of(wanted), values_of(TEMPLATE)
    was, now, rows = str(old.get("SIZED_FOR")), str(new["SIZED_FOR"]), old.get("MICRO_BATCH")
    if was == UNSIZED:  # what the user changed stays
        names = [name for name in old if old[name] == template[name]]
        if rows == RELEASED_MICRO_BATCH:
            names.append("MICRO_BATCH")
    elif was in (now, now.partition(",")[0]):  # what a campaign found on a like device stays, if it fits
        too_many = "gpu" in now and isinstance(rows, int) and rows > int(wanted["MICRO_BATCH"])
        names = ["MICRO_BATCH"] if too_many else []
    else:  # sized for another device, unless the label is the user's own
        names = [name for name in old if old[name] is not None and was.partition(",")[0] in LABELS]
    return {name: text for name, text in wanted.items() if name in names and old[name] != new[name]}


def load(script: Path, constants: dict[str, str]) -> ModuleType:
    """Import the script as `train`, with these constants in place of its own."""
    tree = parse(script)
    present = assignments(tree)
    for name, text in constants.items():
        if name not in present:
            raise HarnessError(f"{script} has no constant called {name}.")
        present[name].value = ast.parse(text, mode="eval").body
    module = sys.modules["train"] = ModuleType("train")
    module.__file__ = str(script)
    sys.path.insert(0, str(script.parent))  # as Python does for a script, so that it finds its neighbours
    exec(compile(tree, str(script), "exec"), vars(module))
    for name in ("build_model", "main"):
        if not callable(getattr(module, name, None)):
            raise HarnessError(f"{script.name} must define {name}().")
    return module
