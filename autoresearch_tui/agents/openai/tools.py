"""The file tools, which a coding agent would have of its own. They use git and memory, never the disk."""

import posixpath
from typing import Annotated

from msgspec import Meta, Struct

from ...campaign.events import NotebookWritten
from ...campaign.repository import editable
from ...campaign.settings import HARNESS, PROGRAM
from ...redact import redact
from ...runner.builtin import installed
from ...script.edits import Files, with_changes
from ...text import clean, one_line
from ..base import NoProposal, Proposal, Task
from ..prompt import NOTEBOOK_LIMIT, MessageFeed, read_program
from ..toolbox import ANSWER_LIMIT, Idea, InvalidCall, Reconsider, Toolbox, ToolResult
from ..transcript import TranscriptWriter, edit_detail
from ..validate import ATTEMPTS, Refused, refusal
from ..workdir import FILE_LIMIT
from .dialogue import Call


class ReadFile(Struct):
    """Read a file of the workspace, with your edits so far, or list a folder."""

    path: Annotated[str, Meta(description="Relative to the workspace; '.' lists all of it.")]
    first_line: Annotated[int, Meta(ge=1, description="Where to start, in a long file.")] = 1


class EditScript(Struct):
    """Replace one exact piece of the training script. Call it as often as the idea needs."""

    old: Annotated[str, Meta(description="Text that occurs exactly once, with its indentation.")]
    new: str


class EditFile(Struct):
    """Replace one exact piece of an editable file. With an empty `old`, make a new file."""

    path: str
    old: Annotated[str, Meta(description="Text that occurs exactly once, with its indentation.")]
    new: str


class DeleteFile(Struct):
    """Delete an editable file."""

    path: str


class WriteNotebook(Struct):
    """Replace the notebook, which is all that you will remember at the next idea."""

    text: Annotated[str, Meta(max_length=NOTEBOOK_LIMIT)]


class Submit(Idea):
    """Send the edited script to be trained and scored. This ends your turn."""


_INSTRUCTIONS = (
    "Work with the tools: `edit` the script, then `submit`. One reply may hold several calls. You have "
    "no shell, and nobody will answer a question. Use `write_notebook` first for what is worth remembering."
)
_CHANGING = ("edit", "delete_file", "apply_experiment", "apply_recipe", "reset", "queue")
_NEEDING_WHOLE_EDIT = ("submit", "queue", "dry_run")


class _InMemory:
    def __init__(self, task: Task) -> None:
        self._task, self._files = task, task.files

    def read(self) -> Files:
        return self._files

    def write(self, files: Files) -> None:
        self._files = files

    def touched(self) -> bool:
        return self._files != self._task.files

    def collect(self) -> Files:
        if reason := refusal(self._task, self._files):
            raise Refused(reason)
        return self._files


class ApiToolbox(Toolbox):
    def __init__(self, task: Task, transcript: TranscriptWriter, feed: MessageFeed) -> None:
        super().__init__(task, transcript, feed, _InMemory(task))
        settings = self._state.settings
        edit = EditScript if editable.is_one_file(settings, task.files) else EditFile
        self.tools = {"read_file": ReadFile, "edit": edit, **self.tools}
        if not task.files.keys() >= {*settings.patterns}:
            self.tools["delete_file"] = DeleteFile
        self.tools |= {"write_notebook": WriteNotebook, "submit": Submit}
        self._refusals = 0
        self.proposal: Proposal | None = None

    def instructions(self) -> str:
        return _INSTRUCTIONS + super().instructions()

    def start_over(self) -> None:
        self._copy.write(self._task.files)
        self._refusals = self.invalid_calls = 0

    async def use(self, calls: list[Call]) -> list[str]:
        """The answer to each call of one reply, which the model wrote before it saw any of them."""
        self.proposal, answers = None, []
        failed = ""  # the tool that did not leave the script as the model expects
        for call in calls:
            if self.proposal and call.name != "write_notebook":
                answers.append("Not done: you have already submitted.")
            elif failed == "queue" and call.name in (*_CHANGING, *_NEEDING_WHOLE_EDIT):
                answers.append("Not done: the idea above was not queued, and is still in the script.")
            elif failed and call.name in _NEEDING_WHOLE_EDIT:
                answers.append(
                    f"Not done: `{failed}` failed above, so the idea is only partly made. Mend it."
                )
            else:
                result = await self.call(call.name, call.arguments)
                failed = call.name if result.failed and call.name in _CHANGING else failed
                answers.append(result.answer)
        return answers

    async def _run(self, use: Struct) -> ToolResult:
        match use:
            case ReadFile():
                return ToolResult(f"read {one_line(use.path)}", self._read(use))
            case EditScript():
                return self._edit(next(iter(self._task.files)), use.old, use.new)
            case EditFile():
                return self._edit(self._editable(use.path), use.old, use.new)
            case DeleteFile():
                self._copy.write(with_changes(self._copy.read(), {self._editable(use.path): None}))
                return ToolResult(f"delete {use.path}", "Deleted.")
            case WriteNotebook():
                self._task.report(NotebookWritten(text=redact(clean(use.text))))
                return ToolResult("write the notebook", "Saved.", use.text)
            case Submit():
                return ToolResult(f"submit: {one_line(use.description)}", self._submit(use), use.hypothesis)
        return await super()._run(use)

    def _read(self, use: ReadFile) -> str:
        lines = self._content(posixpath.normpath(clean(use.path))).splitlines(keepends=True)
        text = "".join(lines[use.first_line - 1 :])
        if len(text) <= ANSWER_LIMIT:
            return text or "[There is nothing here.]"
        following = use.first_line + max(1, text.count("\n", 0, ANSWER_LIMIT))
        return f"{text[:ANSWER_LIMIT]}\n[Cut here. Read on with first_line={following}.]"

    def _content(self, path: str) -> str:
        campaign, commit = self._task.campaign, self._task.commit
        files = self._copy.read()
        if path in (*files, PROGRAM):
            return redact(files[path]) if path in files else read_program(campaign)
        shown = campaign.shown_to_agents(commit)
        sizes = {name: size for name, size in shown.items() if name not in self._task.files}
        harness: Files = {}
        if not campaign.state.settings.own_script:  # runs use the installed harness, whatever a commit holds
            harness = {f"{HARNESS}/{name}": text for name, text in installed.sources().items()}
            sizes = {name: size for name, size in sizes.items() if not name.startswith(f"{HARNESS}/")}
        if path in harness:
            return harness[path]
        names = {*sizes, *files, *harness}
        if inside := [name for name in names if path == "." or name.startswith(f"{path}/")]:
            return clean("\n".join(sorted(inside)))
        if path not in sizes:
            raise InvalidCall(f"The workspace has no {one_line(path)}. Read '.' for a list of its files.")
        text = campaign.git.read(commit, path) if sizes[path] <= FILE_LIMIT else None
        if text is None or "\0" in text:
            raise InvalidCall(f"{one_line(path)} is not text, or is over {FILE_LIMIT:,} bytes.")
        return redact(text)

    def _editable(self, written: str) -> str:
        path, files, git = posixpath.normpath(clean(written)), self._copy.read(), self._task.campaign.git
        if path in files or path in self._task.files:
            return path
        if not editable.is_editable(self._state.settings, path) or git.ignored([path]):
            raise InvalidCall(f"Only {self._names} may change, and not {one_line(path)}.")
        taken = (git.files(self._task.commit).keys() - self._task.files) | files.keys()
        if any(f"{path}/".startswith(f"{name}/") or name.startswith(f"{path}/") for name in taken):
            raise InvalidCall(f"{one_line(path)} cannot be an editable file: something else is in its place.")
        return path

    def _edit(self, path: str, old: str, new: str) -> ToolResult:
        files = self._copy.read()
        text = files.get(path, "")
        count = text.count(old)
        if count == 0:
            raise InvalidCall(f"`old` is not in {path}. Copy it exactly, spaces included.")
        if count > 1:
            raise InvalidCall(
                f"`old` occurs {count} times. Include enough of the lines around it to make it unique."
            )
        self._copy.write(files | {path: text.replace(old, new)})
        return ToolResult(f"edit {path}", "Edited.", edit_detail(old, new))

    def _submit(self, use: Submit) -> str:
        self.end_if_unedited()
        try:
            self.proposal = self.checked(use.description, use.hypothesis)
        except Reconsider as reason:
            self._transcript.add("note", str(reason))
            return f"Not submitted yet. {reason}"
        except Refused as reason:
            self._transcript.add("note", f"Refused: {reason}")
            self._refusals += 1
            if self._refusals >= ATTEMPTS:
                raise NoProposal(
                    f"{ATTEMPTS} edits in a row were refused. The last: {redact(str(reason))}"
                ) from None
            return f"Refused: {reason} Your edits so far still stand."
        return "Submitted."
