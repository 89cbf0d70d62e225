"""--agent command: any program that reads the prompt on stdin and edits files in its folder."""

import codecs
import time

from harness.protocol import RECORDS_FD

from ..campaign.repository import editable
from ..campaign.settings import Settings
from ..errors import Cancelled
from ..process.launch import Launch, Process
from ..script.constants import describe
from ..script.edits import Files, changed_constants
from ..text import clean, one_line
from .base import TASK_MINUTES, NoProposal, Proposal, Task
from .prompt import build_prompt, fenced_diff
from .transcript import TranscriptWriter
from .validate import ATTEMPTS, Refused
from .workdir import Workdir, environment

OUTPUT_LIMIT = 20_000_000  # characters
_PROMPT_FILE = ".autoresearch-prompt"
# The prompt is a file, so a command that never reads it blocks nobody. Stdout is sent to the
# process's records pipe, to keep it apart from stderr, and `echo` ends its last line.
_WRAPPER = (
    f"exec <{_PROMPT_FILE} >/dev/fd/${RECORDS_FD}; rm {_PROMPT_FILE}; "
    '/bin/sh -c "$1"; set -- $?; echo; exit "$1"'
)


class CommandAgent:
    thinks_ahead = True

    def __init__(self, settings: Settings) -> None:
        self.command = settings.agent_command or ""

    def check(self) -> None:
        """A command shows whether it works only when it is run."""

    def propose(self, task: Task) -> Proposal:
        workdir, feedback = Workdir(task), ""
        for _ in range(ATTEMPTS):
            last_line = self._run(task, build_prompt(task).text + feedback)
            if not workdir.touched():
                names = editable.names(task.campaign.state.settings)
                raise NoProposal(f"The agent's command made no edit to {names}.")
            try:
                files = workdir.collect()
                return Proposal(files, last_line or _description(task.files, files))
            except Refused as refused:
                reason = str(refused)
            task.transcript.add("note", f"Refused: {reason}")
            feedback = _refusal_feedback(reason, task.files, workdir.read())
            workdir.write(task.files)
        raise NoProposal(f"The agent's command had {ATTEMPTS} edits refused. The last: {reason}")

    def _run(self, task: Task, prompt: str) -> str:
        """Returns the last line of its stdout."""
        (task.scratch / _PROMPT_FILE).write_text(prompt, encoding="utf-8", errors="replace")
        command = ["/bin/sh", "-c", _WRAPPER, "sh", self.command]
        variables = environment(task.scratch) | {
            "AUTORESEARCH_FILE": next(iter(task.files)),
            "AUTORESEARCH_FILES": "\n".join(task.files),
        }
        launch = Launch(command, task.scratch, variables, identity=task.campaign.folder.identity)
        output, deadline = _Output(TranscriptWriter(task.transcript)), time.monotonic() + TASK_MINUTES * 60
        try:
            with Process(launch, output.stderr, output.stdout) as process:
                while (status := process.follow()) is None:
                    output.writer.tick()
                    if task.cancel.is_set():
                        raise Cancelled
                    if time.monotonic() > deadline:
                        raise NoProposal(
                            f"The agent's command was still running after {TASK_MINUTES} minutes."
                        )
        finally:
            output.writer.flush()
        if status:
            message = output.last_error or output.last_line
            raise NoProposal(
                f"The agent's command exited with status {status}" + (f": {message}" if message else ".")
            )
        return output.last_line


class _Output:
    def __init__(self, writer: TranscriptWriter) -> None:
        self.writer = writer
        self._line, self._errors, self._size = "", "", 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    @property
    def last_line(self) -> str:
        return _last_line(self._line)

    @property
    def last_error(self) -> str:
        return _last_line(self._errors)

    def stdout(self, line: bytes) -> None:
        text = clean(line.decode(errors="replace").removesuffix("\r"))
        self._line = text if text.strip() else self._line
        self._show(text + "\n")

    def stderr(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        self._errors = (self._errors + text)[-2_000:]
        self._show(text)

    def _show(self, text: str) -> None:
        self._size += len(text)
        if self._size > OUTPUT_LIMIT:
            raise NoProposal(f"The agent's command printed more than {OUTPUT_LIMIT:,} characters.")
        self.writer.stream("text", text)


def _last_line(text: str) -> str:
    return one_line(clean(text).strip().rpartition("\n")[2])


def _description(old: Files, new: Files) -> str:
    return one_line(describe(changed_constants(old, new))) or "An edit with no description"


def _refusal_feedback(reason: str, old: Files, refused: Files) -> str:
    edit = f"\n\n{fenced_diff(old, refused)}" if refused != old else ""
    return clean(
        f"\n# Your last edit was refused\n\n{reason} The files are back as they were before it.{edit}\n"
    )
