"""The training script: its settings block, and loading it."""

import ast
import sys
from pathlib import Path
from types import ModuleType

from harness.channel import HarnessError

# The template's values of the constants that some device replaces.
TEMPLATE = {
    "SIZED_FOR": '"large gpu"',
    "DEPTH": "8",
    "WIDTH_PER_LAYER": "64",
    "HEAD_SIZE": "128",
    "TOTAL_BATCH": "2**19",
    "MICRO_BATCH": "128",
}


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


def constants_to_write(script: Path, wanted: dict[str, str]) -> dict[str, str]:
    """Those of a device's constants that the script still has at the template's value."""
    try:
        present = assignments(parse(script))
    except SyntaxError as error:
        raise HarnessError(f"{script} is not valid Python: {error.msg} on line {error.lineno}.") from error
    unchanged = {
        name
        for name, text in TEMPLATE.items()
        if name in present and ast.unparse(present[name].value) == ast.unparse(ast.parse(text, mode="eval"))
    }
    if "SIZED_FOR" not in unchanged:  # a depth of 8 found by a campaign is not the template's 8
        return {}
    return {name: text for name, text in wanted.items() if name in unchanged}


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
