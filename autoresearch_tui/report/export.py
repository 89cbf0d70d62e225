"""The campaign's outcome as code: the best files, or the kept changes as patches."""

import base64
import difflib
import io
from email.header import Header
from email.utils import formatdate
from typing import NamedTuple, Protocol

from ..campaign.repository import editable
from ..campaign.repository.git import AUTHOR_EMAIL, Git, as_text, saved_like
from ..campaign.state import Experiment, State
from ..errors import UserError
from ..script.edits import changed_paths, merged
from ..summaries import summary
from ..text import figure, one_line


class InGit(Protocol):
    @property
    def state(self) -> State: ...

    @property
    def git(self) -> Git: ...


SavedFiles = dict[str, bytes]  # the editable files, as they are saved


class _Patch(NamedTuple):
    experiment: Experiment
    old: SavedFiles
    new: SavedFiles


def best_code(campaign: InGit) -> SavedFiles:
    return _code(campaign, _best(campaign.state).code.commit)


def best_changes(campaign: InGit) -> dict[str, bytes | None]:
    """The files that differ from those that the campaign started from; None for one that is deleted."""
    best, start = best_code(campaign), _code(campaign, campaign.state.start)
    return {path: best.get(path) for path in changed_paths(start, best)}


def patch_series(campaign: InGit) -> str:
    """An mbox that `git am` applies to the files that the campaign started from."""
    state = campaign.state
    _best(state)
    line = [state.experiments[number] for number in state.best_history]
    versions = [_code(campaign, commit) for commit in (state.start, *(each.code.commit for each in line))]
    history = list(map(_Patch, line, versions, versions[1:]))
    patches = [patch for patch in _without_reverted(history) or history if patch.old != patch.new]
    if versions[0] == versions[-1]:
        raise UserError("The best code is what the campaign started from, so there is no patch.")
    return "".join(_mail(state, patch, f"{number}/{len(patches)}") for number, patch in enumerate(patches, 1))


def _best(state: State) -> Experiment:
    if state.best is None:
        raise UserError("There is nothing to export until the baseline has a score.")
    return state.best


def _code(campaign: InGit, commit: str) -> SavedFiles:
    git, settings = campaign.git, campaign.state.settings
    if not (code := editable.read_saved(git, settings, commit)):
        names = editable.names(settings)
        raise UserError(f"Git does not have {names} at {commit[:7]}; export needs the campaign's repository.")
    return code


def _without_reverted(history: list[_Patch]) -> list[_Patch] | None:
    """The keeps that still stand, replayed in order; None unless they add up to exactly the best."""
    code, patches = history[0].old, []
    for experiment, old, new in history:
        if experiment.status == "kept" and experiment.kind in ("baseline", "idea"):
            result = new if old == code else _merged(old, code, new)
            if result is None:
                return None
            patches.append(_Patch(experiment, code, result))
            code = result
    return patches if code == history[-1].new else None


def _merged(base: SavedFiles, ours: SavedFiles, theirs: SavedFiles) -> SavedFiles | None:
    old, mine, other = ({path: as_text(data) for path, data in code.items()} for code in (base, ours, theirs))
    if (files := merged(old, mine, other)) is None:
        return None
    return {
        path: ours[path] if text == mine.get(path) else saved_like(theirs[path], text)
        for path, text in files.items()
    }


def _mail(state: State, patch: _Patch, place: str) -> str:
    experiment, old, new = patch
    diffs = (_diff(path, old.get(path), new.get(path)) for path in changed_paths(old, new))
    body = _message(state, experiment).encode() + b"---\n" + b"".join(diffs)
    # Mail is text with plain line ends, so `git am` would drop carriage returns that were not encoded.
    is_plain = b"\r" not in body and body.decode(errors="replace").encode() == body
    headers = {
        "From": f"autoresearch <{AUTHOR_EMAIL}>",
        "Date": formatdate(experiment.decided or state.created),
        "Subject": f"[PATCH {place}] {_subject(experiment)}",
        "MIME-Version": "1.0",
        "Content-Type": "text/plain; charset=UTF-8",
        "Content-Transfer-Encoding": "8bit" if is_plain else "base64",
    }
    head = "".join(f"{name}: {value}\n" for name, value in headers.items())
    text = (body if is_plain else base64.encodebytes(body)).decode()
    return f"From {experiment.code.commit} Mon Sep 17 00:00:00 2001\n{head}\n{text}\n"


def _subject(experiment: Experiment) -> str:
    if experiment.kind == "baseline":
        return "Start from the baseline's sizes and code"
    words = one_line(experiment.description) or f"Experiment {experiment.id}"
    return words if words.isascii() and "=?" not in words else Header(words, "utf-8").encode()


def _message(state: State, experiment: Experiment) -> str:
    """Each line starts with our own word, since `git am` obeys lines that start with `---` or `From`."""
    change = figure(summary.change(state, experiment), 6, signed=True)
    lines = {
        "Experiment": f"{experiment.id} of {state.tag}",
        "Score": f"{state.settings.metric} {figure(experiment.score, 6)}"
        + (f" ({change})" if change else ""),
        "Evidence": experiment.evidence,
        "Reason": experiment.reason,
    }
    return "".join(f"{name}: {one_line(text, 500)}\n" for name, text in lines.items() if text)


def _diff(file: str, old: bytes | None, new: bytes | None) -> bytes:
    """None is a file that is not there."""
    before, after = f"a/{file}".encode(), f"b/{file}".encode()
    head = b"diff --git %b %b\n" % (before, after)
    if old is None or new is None:
        head += b"%b file mode 100644\n" % (b"new" if old is None else b"deleted")
    lines = difflib.diff_bytes(
        difflib.unified_diff, list(io.BytesIO(old or b"")), list(io.BytesIO(new or b""))
    )
    hunks = [line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines]
    if not hunks:
        return head
    end = b"\t\n" if " " in file else b"\n"  # as git ends a name with spaces
    names = (b"/dev/null\n" if data is None else name + end for data, name in ((old, before), (new, after)))
    return b"".join([head, b"--- %b+++ %b" % tuple(names), *hunks[2:]])
