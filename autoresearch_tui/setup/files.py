"""The files that agents should edit: what a command loads, less the tests, the data and the scoring."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath

from ..campaign.goal import parts, word_set
from ..campaign.repository.editable import is_editable
from ..campaign.settings import Settings
from .project import Project

MOST_LOADED = 200
MOST_OTHERS = 200
LARGEST_CONFIGURATION = 20_000  # characters; a larger file is likelier to be data
_PATH = re.compile(r"[\w./-]{1,200}")
_CODE = tuple(
    f".{ending}" for ending in word_set("py pyx c h cc cpp hpp cu rs go js mjs ts R jl rb java sql sh")
)
_CONFIGURATION = (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".gin")
_PACKAGING = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|package(-lock)?\.json|Cargo\.toml|environment\.ya?ml)$"
)
_TEST = re.compile(
    r"(^|/)(tests?|__tests__|specs?)/|(^|/)(test_[^/]*|conftest\.py|[^/]*[._](test|spec)s?\.\w+)$"
)
_SCORING = word_set(
    "eval evals evaluate evaluation evaluator score scorer scoring metric metrics bench benches benchmark "
    "benchmarks measure grade grader judge verify validate holdout reference autoresearch"
)
_DATA = word_set("data dataset datasets prepare download split splits labels fixtures results")
_BUILT_FROM = {"cargo": (".rs",), "go": (".go",), "make": (".c", ".h", ".cc", ".cpp", ".hpp", ".cu")}


@dataclass(frozen=True)
class File:
    path: str
    suggested: bool
    reason: str


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def suggest_files(project: Project, command: str) -> list[File]:
    """Those to edit, then those that the command loads and that should stay, then the other code."""
    started = started_by(project, command)
    loaded = _loaded(project, started)
    files = [_judged(project, path, reason) for path, reason in loaded.items() if _is_source(project, path)]
    others = (path for path in project.files if path not in loaded and _is_source(project, path))
    rest = [File(path, False, "") for path in islice(others, MOST_OTHERS)]
    code = [file for file in (*files, *rest) if not file.path.endswith((".sh", *_CONFIGURATION))]
    if len(code) == 1 and not any(file.suggested for file in files):  # whatever its name
        return [
            File(code[0].path, True, "the only code here"),
            *(one for one in (*files, *rest) if one != code[0]),
        ]
    return sorted(files, key=lambda file: not file.suggested) + rest


def _is_source(project: Project, path: str) -> bool:
    if not path.endswith((*_CODE, *_CONFIGURATION)) or _PACKAGING.search(path):
        return False
    return is_editable(Settings(file="."), path) and bool(project.text(path).strip())


def _judged(project: Project, path: str, reason: str) -> File:
    file, text = PurePosixPath(path), project.text(path)
    is_configuration = path.endswith(_CONFIGURATION)
    if {*parts(file.stem)} & _SCORING or {*parts(file.parent.name)} & _SCORING:
        return File(path, False, "seems to do the scoring")
    if {*parts(file.stem)} & _DATA or (is_configuration and len(text) > LARGEST_CONFIGURATION):
        return File(path, False, "seems to hold or load the data")
    if file.suffix == ".sh" or (file.name == "__init__.py" and not re.search(r"^(def|class) ", text, re.M)):
        return File(path, False, "only starts or imports other files")
    return File(path, True, reason)


def started_by(project: Project, command: str, seen: frozenset[str] = frozenset()) -> list[str]:
    """The files that a command line names, itself or through make, npm and pyproject.toml."""
    words, found = _PATH.findall(command), list[str | None]()
    tasks = project.make_targets if "make" in words or seen else {}
    tasks = tasks | (project.table("package.json", "scripts") if "npm" in words else {})
    for before, word in zip(["", *words], words, strict=False):
        if before in ("-m", "from", "import"):
            found += (project.module(f"{word}.__main__"), project.module(word))
        if word in project.entry_points and before in ("", "run"):
            found.append(project.module(project.entry_points[word].partition(":")[0]))
        if word in tasks and word not in seen:
            found += started_by(project, str(tasks[word]), seen | {word})
        found.append(posixpath.normpath(word))
    endings = tuple(ending for tool in _BUILT_FROM.keys() & {*words} for ending in _BUILT_FROM[tool])
    named = [path for path in dict.fromkeys(found) if path in project.files]
    if endings and not any(path.endswith(".py") for path in named):
        named += islice((path for path in project.files if path.endswith(endings)), MOST_LOADED)
    return named


def _loaded(project: Project, started: list[str]) -> dict[str, str]:
    """Each file that those lead to, with how."""
    reasons, waiting = dict.fromkeys(started, "used by the command"), list(started)
    for path in waiting:
        for found in _used_by(project, path):
            if found and found not in reasons and len(reasons) < MOST_LOADED:
                reasons[found] = f"used by {path}"
                waiting.append(found)
    return reasons


def _used_by(project: Project, path: str) -> Iterator[str | None]:
    text, folder = project.text(path), posixpath.dirname(path)
    if path.endswith(".sh"):
        yield from started_by(project, re.sub(r"(?m)^\s*#.*", "", text))
    elif path.endswith(".py"):
        yield from (project.module(name, beside) for name, beside in _imports(text, folder))
        for configurations in re.findall(r"config_path=[\"']([\w./-]+)", text):  # Hydra's
            inside = posixpath.normpath(posixpath.join(folder, configurations))
            yield from (found for found in project.files if found.startswith(f"{inside}/"))
    if path.endswith(_CODE):
        quoted = dict.fromkeys(re.findall(r"[\"']([\w./-]{3,200})[\"']", text))
        yield from (_named(project, name, folder) for name in quoted if "." in name)


def _named(project: Project, name: str, folder: str) -> str | None:
    """The file that a string stands for. A configuration's folder is often joined on elsewhere."""
    endings = ("", ".js", ".ts") if name.startswith("./") else ("",)
    paths = [posixpath.normpath(posixpath.join(root, name + end)) for root in (folder, "") for end in endings]
    if name.endswith(_CONFIGURATION):
        alike = [path for path in project.files if path.endswith(f"/{name}")]
        paths += alike if len(alike) == 1 else []
    return next((path for path in paths if path in project.files), None)


def _imports(text: str, folder: str) -> Iterator[tuple[str, str]]:
    """Each name that may be a module, with the folder to look in first."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, folder) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = "/".join(folder.split("/")[: None if node.level < 2 else 1 - node.level])
            if node.module:
                yield node.module, above
            prefix = f"{node.module}." if node.module else ""
            yield from ((prefix + alias.name, above) for alias in node.names)
