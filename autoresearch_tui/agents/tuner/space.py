"""Which constants the tuner may change: those that the user annotated, or clear settings of the method."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...campaign.commands import SCRIPT_LIMIT
from ...campaign.repository.git import as_text
from ...campaign.settings import Settings, nearest
from ...registry import DEFAULT_AGENT
from ...script.config_literals import format_of
from ...script.constants import Constant, named, read_constants
from ...script.edits import Files
from ...script.locks import locked_spans
from ...script.seeds import is_seed
from ...script.source import syntax_error
from ...text import one_line
from ..base import Task
from . import names, ranges
from .history import WINDOW
from .overrides import Overrides
from .parameter import Parameter

MAX_PARAMETERS = 48
MAX_PROBLEMS = 3

_ANNOTATION = re.compile(r"(?:^|[\s;,.(#])tune:\s*(.*)")
_ANNOTATED_LINE = re.compile(r"^[ \t]*[^#\s].*#(.*[\s;,.(#])?tune:(?![ \t]*no\b).*", re.MULTILINE)
Annotations = dict[tuple[str, str], str]  # what follows `tune:`, by a constant's path and name
Pairs = tuple[tuple[str, str], ...]


class Space(NamedTuple):
    parameters: tuple[Parameter, ...]
    problems: tuple[str, ...]  # a sentence for each of the first annotations and files that cannot be used
    left_alone: tuple[tuple[Constant, str], ...]  # each other number, and why


def space_for(task: Task) -> Space:
    """Annotations that the user has changed on disk outrank the best code's, so they can steer by them."""
    state, workspace = task.campaign.state, task.campaign.folder.workspace
    on_disk = _annotations(
        {path: text for path in task.files if "tune:" in (text := _read(workspace / path))}
    )
    first = on_disk and _annotations(task.campaign.files(state.experiments[0].code.commit) or task.files)
    amended = {place: text for place, text in on_disk.items() if first.get(place) != text}
    return space(task.files, state.settings, workspace, _tuned_before(task) | amended)


def _tuned_before(task: Task) -> Annotations:
    """0.1.0 took most constants of a script with no ranges. Its campaigns keep those that it changed."""
    state, (path, script) = task.campaign.state, next(iter(task.files.items()))
    stated = _annotations(task.files)
    if state.settings.tune or any(text != "no" for text in stated.values()):
        return {}
    ideas = (one.description for one in state.experiments[:WINDOW] if one.author == DEFAULT_AGENT)
    changed = {name for idea in ideas for name in re.findall(r"(?:^|, )(\w+)(?:\[\d+])? ", idea)}
    return {
        (path, name): stated.get((path, name), "yes")
        for name in changed & read_constants(script, path).keys()
    }


def space(
    files: Files,
    settings: Settings | None = None,
    workspace: Path | None = None,
    amended: Annotations | None = None,
) -> Space:
    """The workspace is for the configurations that the command names, which need not be editable."""
    settings = settings or Settings()
    command = settings.train_command or ""
    paths = (path for path in re.findall(r"[\w./-]+", command) if format_of(path) or path.endswith(".py"))
    others = {path: _read(workspace / path) for path in paths if workspace and path not in files}
    return _space((*files.items(),), (*others.items(),), command, settings.tune, (*(amended or {}).items(),))


@lru_cache(4)
def _space(
    editable: Pairs,
    others: Pairs,
    command: str,
    options: tuple[str, ...],
    amended: tuple[tuple[tuple[str, str], str], ...],
) -> Space:
    files, everything = dict(editable), dict(editable + others)
    constants, known = _constants(files), _constants(everything)
    problems = [*_unreadable(files), *_stray_annotations(files)]
    annotations = _annotations(files) | _of_options(options, constants, problems) | dict(amended)
    only_annotated = any(text not in ("yes", "no") for text in annotations.values())
    overrides, learning = Overrides(everything, command, known), names.is_learning(everything, known)
    locks = {path: _locked(text) for path, text in files.items()}

    def reason_to_leave(one: Constant, annotation: str | None) -> str | None:
        if is_seed(one.key):
            return "a seed"
        if any(start < one.span[1] and one.span[0] < end for start, end in locks[one.path]):
            return "locked"
        if annotation == "no":
            return "marked `tune: no`"
        if annotation is not None:
            return overrides.reason(one) if one.flags and overrides.is_set_by_command(one) else None
        if only_annotated:
            return "others have ranges or choices"
        return overrides.reason(one) if names.is_of_the_method(one, learning) else "not clearly of the method"

    found, left_alone = [], []
    for constant in constants:
        annotation = annotations.get((constant.path, constant.name))
        if annotation is None and not ranges.numbers_in(constant):
            continue
        if reason := reason_to_leave(constant, annotation):
            left_alone.append((constant, reason))
        elif annotation is None:
            guessed = ranges.guessed(constant)
            found += guessed
            if not guessed:
                left_alone.append((constant, "its value suggests no range"))
        else:
            try:
                found += ranges.annotated(constant, annotation)
            except (ValueError, TypeError, ArithmeticError) as error:
                problems.append(
                    f"In {constant.path}, `tune: {annotation}` on {constant.name} cannot be used: {error}."
                )
    found.sort(key=lambda parameter: -parameter.importance)
    left_alone += [(one.constant, f"{MAX_PARAMETERS} is the most") for one in found[MAX_PARAMETERS:]]
    counts = Counter(parameter.name for parameter in found)
    parameters = (replace(one, names_file=counts[one.name] > 1) for one in found[:MAX_PARAMETERS])
    shown = (one_line(problem, 300) for problem in problems[:MAX_PROBLEMS])
    return Space(tuple(parameters), tuple(shown), tuple(left_alone))


def purpose(constant: Constant) -> str:
    """Its comment, without the annotation."""
    return _ANNOTATION.sub("", constant.comment).strip(" ;,.")


def _read(path: Path) -> str:
    try:
        return as_text(path.read_bytes()) if path.is_file() and path.stat().st_size <= SCRIPT_LIMIT else ""
    except OSError:
        return ""


def _constants(files: Files) -> list[Constant]:
    return [constant for path, text in files.items() for constant in read_constants(text, path).values()]


def _locked(text: str) -> list[tuple[int, int]]:
    try:
        return locked_spans(text)
    except ValueError:  # a campaign refuses to start on such marks
        return [(0, len(text))]


def _annotations(files: Files) -> Annotations:
    return {(one.path, one.name): text for one, text in _commented(files)}


def _commented(files: Files) -> Iterator[tuple[Constant, str]]:
    """A comment on a line of several constants counts if it says no, or if it can mean only one."""
    lines: dict[tuple[str, tuple[int, int]], list[Constant]] = {}
    for constant in _constants({path: text for path, text in files.items() if "tune:" in text}):
        lines.setdefault((constant.path, constant.comment_span), []).append(constant)
    for sharing in lines.values():
        if found := _ANNOTATION.search(sharing[0].comment):
            text = re.sub(r"\s+#[^\"']*$", "", found[1]).strip()
            if text == "no" or len({(one.owner, one.key) for one in sharing}) == 1:
                yield from ((one, text) for one in sharing)
            elif all(one.kind == "module" for one in sharing):  # statements, of which it follows the last
                yield sharing[-1], text
            elif len(meant := [one for one in sharing if _can_mean(text, one)]) == 1:
                yield meant[0], text


def _can_mean(annotation: str, constant: Constant) -> bool:
    if "|" in annotation:
        return constant.source.strip("\"'") in (choice.strip(" \"'") for choice in annotation.split("|"))
    return bool(ranges.numbers_in(constant)) and not is_seed(constant.key)


def _stray_annotations(files: Files) -> Iterator[str]:
    used = {(one.path, one.comment_span[1]) for one, _ in _commented(files)}
    for path, text in files.items():
        for line in _ANNOTATED_LINE.finditer(text) if "tune:" in text else ():
            if (path, line.end() - line[0].endswith("\r")) not in used:
                number = text.count("\n", 0, line.start()) + 1
                yield (
                    f"The `tune:` in line {number} of {path} cannot be used: "
                    "its line must have one value, with a name."
                )


def _of_options(options: Sequence[str], constants: Sequence[Constant], problems: list[str]) -> Annotations:
    """Each --tune is NAME or NAME=ANNOTATION."""
    annotations: Annotations = {}
    for option in options:
        name, _, annotation = (part.strip() for part in option.partition("="))
        if len(meant := named(name, constants)) == 1:
            annotations[meant[0].path, meant[0].name] = annotation or "yes"
        elif meant:
            choices = " or ".join(f"{one.path}:{one.name}" for one in meant[:4])
            problems.append(f"--tune {name} cannot be used: it may mean {choices}.")
        else:
            hint = nearest(name, [one.name for one in constants]) if constants else ""
            problems.append(f"--tune {name} cannot be used: no editable file has it. {hint}".strip())
    return annotations


def _unreadable(files: Files) -> Iterator[str]:
    for path, text in files.items():
        if not read_constants(text, path) and (error := syntax_error(path, text)):
            yield f"The tuner cannot read {path}: {error}."
