"""The campaign's outcome as code: the best script, or the kept changes as patches."""

import base64
import difflib
import io
from email.header import Header
from email.utils import formatdate
from typing import NamedTuple, Protocol

from .. import summary
from ..campaign.git import Git, as_text, saved_like
from ..campaign.state import Experiment, State
from ..errors import UserError
from ..script.merge import merge
from ..text import figure, one_line


class InGit(Protocol):
    @property
    def state(self) -> State: ...

    @property
    def git(self) -> Git: ...


class _Patch(NamedTuple):
    experiment: Experiment
    old: bytes
    new: bytes


def best_script(campaign: InGit) -> bytes:
    return _script(campaign, _best(campaign.state).code.commit)


def patch_series(campaign: InGit) -> str:
    """An mbox that `git am` applies to the files that the campaign started from."""
    state = campaign.state
    _best(state)
    line = [state.experiments[number] for number in state.best_history]
    scripts = [
        _script(campaign, commit)
        for commit in (state.start, *(experiment.code.commit for experiment in line))
    ]
    history = list(map(_Patch, line, scripts, scripts[1:]))
    patches = [patch for patch in _without_reverted(history) or history if patch.old != patch.new]
    if scripts[0] == scripts[-1]:
        raise UserError("The best script is the one that the campaign started from, so there is no patch.")
    return "".join(_mail(state, patch, f"{number}/{len(patches)}") for number, patch in enumerate(patches, 1))


def _best(state: State) -> Experiment:
    if state.best is None:
        raise UserError("There is nothing to export until the baseline has a score.")
    return state.best


def _script(campaign: InGit, commit: str) -> bytes:
    file = campaign.state.settings.file
    if (script := campaign.git.read_bytes(commit, file)) is None:
        raise UserError(f"Git does not have {file} at {commit[:7]}; export needs the campaign's repository.")
    return script


def _without_reverted(history: list[_Patch]) -> list[_Patch] | None:
    """The keeps that still stand, replayed in order; None unless they add up to exactly the best."""
    script, patches = history[0].old, []
    for experiment, old, new in history:
        if experiment.status == "kept" and experiment.kind in ("baseline", "idea"):
            merged = new if old == script else _merged(old, script, new)
            if merged is None:
                return None
            patches.append(_Patch(experiment, script, merged))
            script = merged
    return patches if script == history[-1].new else None


def _merged(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    text = merge(as_text(base), as_text(ours), as_text(theirs))
    return None if text is None else saved_like(theirs, text)


def _mail(state: State, patch: _Patch, place: str) -> str:
    experiment = patch.experiment
    body = _message(state, experiment).encode() + b"---\n" + _diff(state.settings.file, patch.old, patch.new)
    # Mail is text with plain line ends, so `git am` would drop carriage returns that were not encoded.
    is_plain = b"\r" not in body and body.decode(errors="replace").encode() == body
    headers = {
        "From": "autoresearch <autoresearch@localhost>",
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


def _diff(file: str, old: bytes, new: bytes) -> bytes:
    before, after = f"a/{file}".encode(), f"b/{file}".encode()
    lines = difflib.diff_bytes(difflib.unified_diff, list(io.BytesIO(old)), list(io.BytesIO(new)))
    hunks = [line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines][
        2:
    ]
    end = b"\t\n" if " " in file else b"\n"  # as git ends a name with spaces
    return b"".join(
        [b"diff --git %b %b\n" % (before, after), b"--- " + before + end, b"+++ " + after + end, *hunks]
    )
