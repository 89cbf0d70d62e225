"""The commands that are likely to train or measure a project, and the one that tests it."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import PurePosixPath

from ..campaign.goal import parts, word_set
from .files import is_test, started_by
from .project import Project

MOST_COMMANDS = 12
MOST_SCRIPTS = 400  # that are read
_MEASURING = word_set("train training fit finetune bench benchmark benchmarks measure autoresearch perf")
_RUNNING = word_set("main run start experiment eval evaluate score")
_CHORES = word_set(
    "setup install uninstall clean download fetch prepare preprocess deploy publish release upload push "
    "serve server docs conf lint format fmt test tests pytest check plot manage noxfile help venv pip"
)
_RUNNERS = re.compile(
    r"(\w+=\S+ )*(python[\d.]*|uv run|poetry run|torchrun|accelerate launch|make|bash"
    r"|sh|node|npm run|cargo (run|bench)|go run|Rscript|julia|\./\S+)( |$)"
)
_STARTS_ITSELF = re.compile(r"^if __name__ ==|^(print\(|for |with |main\()", re.MULTILINE)
_PRINTS_A_SCORE = re.compile(
    r"(print|log|echo|cat\().*(loss|acc|score|auc|error|rmse|f1|seconds|time|ms\b|METRIC)", re.I
)
_INTERPRETERS = {".sh": "bash", ".js": "node", ".mjs": "node", ".R": "Rscript", ".jl": "julia", ".rb": "ruby"}


@dataclass(frozen=True)
class Command:
    line: str
    source: str  # where it was found, in words
    weight: float  # how likely it is the one


def suggest_commands(project: Project) -> list[Command]:
    """The likeliest first."""
    found: dict[str, Command] = {}
    for command in (*_in_readme(project), *_declared(project), *_scripts(project)):
        earlier = found.get(command.line)
        found[command.line] = (
            replace(earlier, weight=earlier.weight + 1) if earlier else _weighed(project, command)
        )
    likely = (command for command in found.values() if command.weight > 0)
    return sorted(likely, key=lambda command: -command.weight)[:MOST_COMMANDS]


def _weighed(project: Project, command: Command) -> Command:
    """By its words, but for its options, and by whether what it starts prints something like a score."""
    words = {*parts(command.line.removeprefix(project.python).partition(" --")[0])}
    by_name = 3 if words & _MEASURING else 1 if words & _RUNNING else 0
    is_chore = words & (_CHORES - {"test"} if command.line.startswith("go test") else _CHORES)
    prints = any(_PRINTS_A_SCORE.search(project.text(path)) for path in started_by(project, command.line))
    return replace(command, weight=command.weight + by_name + 2 * prints - 6 * bool(is_chore))


def _in_readme(project: Project) -> Iterator[Command]:
    """Lines of its code blocks, unless they hold a blank to fill in or run nothing of the project's."""
    name = next((path for path in project.files if re.fullmatch(r"readme(\.\w+)?", path, re.I)), "")
    text = re.sub(r" *\\\n\s*", " ", project.text(name))
    fenced = "\n".join(re.findall(r"^ *```.*?\n(.*?)^ *```", text, re.M | re.S)).splitlines()
    for line in (*fenced, *re.findall(r"^ {4}(.+)", text, re.M), *re.findall(r"`([^`\n]+)`", text)):
        line = re.sub(r"^\$ | +#.*", "", line.strip())
        if (
            _RUNNERS.match(line)
            and not re.search(r"[<\[]|\.\.\.|path/to|&$", line)
            and started_by(project, line)
        ):
            yield Command(re.sub(r"^python3?(?= )", project.python, line), f"in {name}", 2)


def _declared(project: Project) -> Iterator[Command]:
    for target in project.make_targets:
        yield Command(
            f"make {target}", "a Makefile target", 1.5 if {*parts(target)} & (_MEASURING | _RUNNING) else -1
        )
    for name, function in project.entry_points.items():
        module, _, called = function.partition(":")
        call = shlex.quote(f"from {module} import {called}; {called}()")  # it need not be installed
        yield Command(
            f"{_python(project, project.module(module) or '')} -c {call}", f"{name}, in pyproject.toml", 0.5
        )
    for name in project.table("package.json", "scripts"):
        yield Command(
            f"npm run {shlex.quote(name)}",
            "in package.json",
            1.5 if {*parts(name)} & _MEASURING else -9,
        )
    if "Cargo.toml" in project.files and any(path.startswith("benches/") for path in project.files):
        yield Command("cargo bench --offline", "Cargo's benchmarks", 1)
    if "Cargo.toml" in project.files and "src/main.rs" in project.files:
        yield Command("cargo run --release --offline", "Cargo's program", 1)
    go_tests = (path for path in project.files if path.endswith("_test.go"))
    if any("func Benchmark" in project.text(path) for path in islice(go_tests, MOST_SCRIPTS)):
        yield Command("go test -run '^$' -bench . ./...", "Go's benchmarks", 1)
    if "main.go" in project.files:
        yield Command("go run .", "Go's program", 1)


def _scripts(project: Project) -> Iterator[Command]:
    paths = (path for path in project.files if path.endswith((".py", *_INTERPRETERS)) and not is_test(path))
    for path in islice(paths, MOST_SCRIPTS):
        file, text = PurePosixPath(path), project.text(path)
        is_named = bool({*parts(file.stem)} & (_MEASURING | _RUNNING))
        weight = 1 - 0.25 * path.count("/")
        if file.suffix != ".py":
            if is_named or _PRINTS_A_SCORE.search(text):
                yield Command(f"{_INTERPRETERS[file.suffix]} {shlex.quote(path)}", "a script", weight)
        elif file.name == "__main__.py" or (_STARTS_ITSELF.search(text) and file.stem != "__init__"):
            yield _python_command(project, path, weight)


def _python_command(project: Project, path: str, weight: float) -> Command:
    file = PurePosixPath(path)
    in_package = str(file.with_name("__init__.py")) in project.files or file.stem == "__main__"
    if "/" not in path or not in_package:
        return Command(f"{project.python} {shlex.quote(path)}", "a script", weight)
    module = path.removeprefix("src/").removesuffix(".py").removesuffix("/__main__").replace("/", ".")
    return Command(f"{_python(project, path)} -m {shlex.quote(module)}", "a module that can be run", weight)


def _python(project: Project, path: str) -> str:
    """For importing the package that has this file."""
    return f"PYTHONPATH=src {project.python}" if path.startswith("src/") else project.python


def suggest_check(project: Project) -> str | None:
    if target := next((name for name in ("test", "tests", "check") if name in project.make_targets), None):
        return f"make {target}"
    if command := _python_check(project):
        return command
    npm_test = project.table("package.json", "scripts").get("test")
    if npm_test and "no test specified" not in str(npm_test):  # which `npm init` writes
        return "npm test"
    if "Cargo.toml" in project.files:
        return "cargo test --offline"
    return "go test ./..." if any(path.endswith("_test.go") for path in project.files) else None


def _python_check(project: Project) -> str | None:
    named = (path for path in project.files if re.search(r"(^|/)test_[^/]*\.py$|_test\.py$", path))
    if not (tests := [path for path in islice(named, MOST_SCRIPTS) if "def test" in project.text(path)]):
        return None
    python = _python(project, next((path for path in project.files if re.match(r"src/.*\.py$", path)), ""))
    if all("unittest.TestCase" in text and "pytest" not in text for text in map(project.text, tests)):
        return f"{python} -m unittest {shlex.join(tests) if len(tests) < 4 else 'discover'}"
    return f"{python} -m pytest -q"
