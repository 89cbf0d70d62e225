"""The five tools. They work on git objects and on a string, so no path can lead out of the workspace."""

import posixpath
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ...campaign.events import NotebookWritten
from ...campaign.settings import HARNESS, PROGRAM
from ...redact import redact
from ...runner.builtin import installed
from ...text import clean, one_line, shorten
from ..base import NoProposal, Proposal, Task
from ..history import describe_experiment
from ..prompt import NOTEBOOK_LIMIT, read_program
from ..transcript import TranscriptWriter, changes
from ..validate import ATTEMPTS, refusal
from .dialogue import Call, Json

READ_LIMIT = 40_000  # characters of one answer
FILE_LIMIT = 5_000_000  # bytes


class ReadFile(Struct):
    """Read a file of the workspace, with your edits so far, or list a folder."""

    path: Annotated[str, Meta(description="Relative to the workspace; '.' lists all of it.")]
    first_line: Annotated[int, Meta(ge=1, description="Where to start, in a long file.")] = 1


class EditScript(Struct):
    """Replace one exact piece of the training script. Call it as often as the idea needs."""

    old: Annotated[str, Meta(description="Text that occurs exactly once, with its indentation.")]
    new: str


class ShowExperiment(Struct):
    """Look at a past experiment: its verdict, runs, loss curve, crash and diff."""

    id: int


class WriteNotebook(Struct):
    """Replace the notebook, which is all that you will remember at the next idea."""

    text: Annotated[str, Meta(max_length=NOTEBOOK_LIMIT)]


class Submit(Struct):
    """Send the edited script to be trained and scored. This ends your turn."""

    description: Annotated[str, Meta(min_length=1, description="What changed, in one short line.")]
    hypothesis: Annotated[str, Meta(description="Why it should improve the score.")]


Use = ReadFile | EditScript | ShowExperiment | WriteNotebook | Submit
_TOOLS: dict[str, type[Use]] = {
    "read_file": ReadFile,
    "edit": EditScript,
    "show_experiment": ShowExperiment,
    "write_notebook": WriteNotebook,
    "submit": Submit,
}
INSTRUCTIONS = (
    "Work with the tools: `edit` the script, then `submit`. You can send both in one reply. You cannot run "
    "anything, and nobody will answer a question. Use `write_notebook` first for what is worth remembering."
)


def schemas() -> list[Json]:
    found = []
    for name, tool in _TOOLS.items():
        schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
        del schema["title"]
        found.append({"name": name, "description": schema.pop("description"), "parameters": schema})
    return found


class Misuse(Exception):
    """The call did nothing. The message is for the model."""


class Toolbox:
    def __init__(self, task: Task, transcript: TranscriptWriter) -> None:
        self._task, self._transcript = task, transcript
        self._file = task.campaign.state.settings.file
        self._script = task.script
        self._refusals = 0
        self._edit_failed = False
        self.misuses = 0
        self.proposal: Proposal | None = None

    def use(self, calls: list[Call]) -> list[str]:
        """The answer to each call of one reply."""
        self._edit_failed, self.proposal = False, None
        return [self._answer(call) for call in calls]

    def check_for_surrender(self) -> None:
        """The prompt lets a model leave a crash alone, by making no edit."""
        if self._task.repair is not None and self._script == self._task.script:
            raise NoProposal("The model made no repair.")

    def _answer(self, call: Call) -> str:
        try:
            if self.proposal and call.name != "write_notebook":
                return "Not done: you have already submitted."
            use = _parse(call)
            line, detail, answer = self._run(use)
        except Misuse as error:
            self.misuses += 1
            self._edit_failed |= call.name == "edit"
            self._transcript.add("tool", f"{one_line(redact(call.name), 40)} failed: {error}", call.arguments)
            return f"Error: {error}"
        self._transcript.add("tool", line, detail)
        return answer

    def _run(self, use: Use) -> tuple[str, str, str]:
        """A line and a detail for the transcript, and the answer for the model."""
        match use:
            case ReadFile():
                return f"read {one_line(use.path)}", "", self._read(use)
            case EditScript():
                return f"edit {self._file}", self._edit(use), "Edited."
            case ShowExperiment():
                return f"look at #{use.id}", "", self._show(use.id)
            case WriteNotebook():
                self._task.report(NotebookWritten(text=redact(clean(use.text))))
                return "write the notebook", use.text, "Saved."
            case Submit():
                return f"submit: {one_line(redact(use.description))}", use.hypothesis, self._submit(use)

    def _read(self, use: ReadFile) -> str:
        lines = self._content(posixpath.normpath(clean(use.path))).splitlines(keepends=True)
        text = "".join(lines[use.first_line - 1 :])
        if len(text) <= READ_LIMIT:
            return text or "[There is nothing here.]"
        following = use.first_line + max(1, text.count("\n", 0, READ_LIMIT))
        return f"{text[:READ_LIMIT]}\n[Cut here. Read on with first_line={following}.]"

    def _content(self, path: str) -> str:
        campaign, commit = self._task.campaign, self._task.commit
        if path in (self._file, PROGRAM):
            return redact(self._script) if path == self._file else read_program(campaign)
        sizes = {name: str(size) for name, size in campaign.git.sizes(commit).items()}
        if not campaign.state.settings.own_script:  # runs use the installed harness, whatever a commit holds
            harness = {f"{HARNESS}/{name}": text for name, text in installed.sources().items()}
            if path in harness:
                return harness[path]
            sizes = {name: size for name, size in sizes.items() if not name.startswith(f"{HARNESS}/")}
            sizes |= dict.fromkeys(harness, "")
        if inside := [name for name in sizes if path == "." or name.startswith(f"{path}/")]:
            return clean("\n".join(inside))
        if not sizes.get(path, "").isdigit():
            raise Misuse(f"The workspace has no {one_line(path)}. Read '.' for a list of its files.")
        text = campaign.git.read(commit, path) if int(sizes[path]) <= FILE_LIMIT else None
        if text is None or "\0" in text:
            raise Misuse(f"{one_line(path)} is not text, or is over {FILE_LIMIT:,} bytes.")
        return redact(text)

    def _edit(self, use: EditScript) -> str:
        count = self._script.count(use.old)
        if count == 0:
            raise Misuse(f"`old` is not in {self._file}. Copy it exactly, spaces included.")
        if count > 1:
            raise Misuse(
                f"`old` occurs {count} times. Include enough of the lines around it to make it unique."
            )
        self._script = self._script.replace(use.old, use.new)
        return changes(use.old, use.new)

    def _show(self, number: int) -> str:
        experiments = self._task.campaign.state.experiments
        if not 0 <= number < len(experiments):
            raise Misuse(f"The experiments are numbered 0 to {len(experiments) - 1}.")
        return shorten(describe_experiment(self._task.campaign, experiments[number]), READ_LIMIT)

    def _submit(self, use: Submit) -> str:
        if self._edit_failed:
            return "Not submitted: an edit above failed, so the idea is only partly made. Mend that first."
        self.check_for_surrender()
        if reason := refusal(self._task, self._script):
            self._transcript.add("note", f"Refused: {reason}")
            self._refusals += 1
            if self._refusals >= ATTEMPTS:
                raise NoProposal(f"{ATTEMPTS} edits in a row were refused. The last: {redact(reason)}")
            return f"Refused: {reason} Your edits so far still stand."
        hypothesis = one_line(redact(use.hypothesis), 1000)
        self.proposal = Proposal(self._script, one_line(redact(use.description)) or "An edit", hypothesis)
        return "Submitted."


def _parse(call: Call) -> Use:
    if call.name not in _TOOLS:
        raise Misuse(f"There is no such tool. The tools are {', '.join(_TOOLS)}.")
    try:
        return msgspec.json.decode(call.arguments, type=_TOOLS[call.name], strict=False)
    except (ValueError, RecursionError) as error:
        raise Misuse(f"The arguments cannot be used: {one_line(str(error))}.") from None
