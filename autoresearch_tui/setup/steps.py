"""The questions of the set-up, in their order."""

import os
from dataclasses import replace

from ..campaign.goal import goal_named
from ..campaign.repository import editable
from ..campaign.settings import PROGRAM, TEMPLATE_SCRIPT, Settings, changed, nearest
from ..errors import UserError
from ..files import expand_home
from ..text import plural
from .answers import Answers
from .commands import suggest_commands
from .files import started_by, suggest_files
from .metrics import suggest_metrics
from .preview import WALL_SECONDS
from .start_step import StartStep
from .step import Excerpt, Outcome, Row, Step


class CommandStep(Step):
    name, option = "Command", "train_command"
    question = "Which command trains or measures this project?"
    placeholder = "Type a command"

    def enter(self) -> None:
        project = self.answers.project
        self.rows = [
            Row(
                found.line,
                found.source,
                text=found.line,
                file=next(iter(started_by(project, found.line)), ""),
            )
            for found in suggest_commands(project)
        ]
        self.cursor = 0 if self.rows else None
        if self.answers.start_trainer:
            self.rows.append(Row("Try the included GPT trainer instead", f"adds {TEMPLATE_SCRIPT}"))

    def explanation(self) -> str:
        choose = (
            "Choose one, or type your own."
            if any(row.text for row in self.rows)
            else "None was found here, so type one."
        )
        return (
            "An agent edits your code, this command measures each edit, "
            f"and the edits that help are kept on a branch. {choose}"
        )

    def action(self, text: str) -> str:
        return "start" if self.row and not text else "next"

    def submit(self, text: str) -> Outcome:
        if not text and self.row and not self.row.text and self.answers.start_trainer:
            return self.answers.start_trainer
        if not text:
            raise UserError("Type a command, or choose a row with ↑ and ↓.")
        if text != self.answers.options.get("train_command"):
            self.answers.stop_preview()
        self.answers.choose(self.name, {"train_command": text})
        return "next"


class FilesStep(Step):
    name, option = "Files", "file"
    question = "Which files may the agent edit?"
    placeholder = "Add a file, folder or glob"
    _command = ""

    def enter(self) -> None:
        if self._command != (command := self.answers.command):
            self._command, self.cursor = command, 0
            files = suggest_files(self.answers.project, command)
            self.rows = [Row(file.path, file.reason, ticked=file.suggested, file=file.path) for file in files]

    def explanation(self) -> str:
        return (
            "Leave out the tests, the data and the scoring, or an edit could change what the score means. "
            "Edits are made in a copy."
        )

    def toggle(self) -> None:
        self.rows = [replace(row, ticked=not row.ticked) if row is self.row else row for row in self.rows]

    def action(self, text: str) -> str:
        return "add" if text else "next"

    def submit(self, text: str) -> Outcome:
        if text:
            self._add(os.path.normpath(text))
            return "stay"
        if not (ticked := [row.label for row in self.rows if row.ticked]):
            raise UserError("Tick a file with the space bar, or type its path.")
        editable.check_on_disk(self.answers.workspace, self.answers.settings(file=ticked))
        self.answers.choose(self.name, {"file": ticked})
        return "next"

    def _add(self, pattern: str) -> None:
        settings, workspace = self.answers.settings(file=pattern), self.answers.workspace
        if not (found := editable.in_folder(settings, workspace)):
            raise UserError(f"{pattern} has no file to edit here.")
        editable.check_on_disk(workspace, settings)
        added = Row(
            pattern,
            plural(len(found), "file"),
            ticked=True,
            file=pattern if pattern in self.answers.project.files else "",
        )
        self.rows, self.cursor = [added, *(row for row in self.rows if row.label != pattern)], 0


class RunStep(Step):
    name, option = "Run", "metric"
    question = "Run it once, to see what it prints?"
    placeholder = "Type a path outside the repository, if it needs to read one"
    _LAST = Row("Use the last run")

    def refresh(self) -> None:
        preview = self.answers.preview
        self.rows = [self._LAST] if preview and not preview.failure else []
        self.rows.append(Row("Run it again" if preview else "Run it"))
        if not self.answers.settings().allow_network:
            grant = {"allow_network": True}
            self.rows.append(Row("Run it with the network", "every later run gets it too", options=grant))

    def enter(self) -> None:
        self.cursor = 0

    def explanation(self) -> str:
        check = self.answers.options.get("check", self.answers.check)
        then = f", and then `{check}`" if check else ""
        return (
            f"This runs `{self.answers.command}`{then}, as a campaign will: "
            "on a copy of your files, in a sandbox if this machine has one."
        )

    def problem(self) -> str:
        return self.answers.preview.failure if self.answers.preview else ""

    def action(self, text: str) -> str:
        return "next" if self.row == self._LAST and not text else "run it"

    def submit(self, text: str) -> Outcome:
        answers, grants = self.answers, dict(self.row.options if self.row else {})
        if text:
            if not (answers.project.folder / expand_home(text)).exists():
                raise UserError(f"There is no such file or folder: {text}")
            grants["allow_read"] = (*changed(Settings(), answers.options).allow_read, text)
        if grants or self.row != self._LAST:
            answers.given = {**answers.given, **grants}
            answers.run_once()
        self.cursor = 0
        return "next"

    def excerpt(self) -> Excerpt | None:
        return self._output() or Excerpt(self.answers.command, [], "not run yet")


class MetricStep(Step):
    name, option = "Metric", "metric"
    question = "Which number should improve?"
    placeholder = "Type a name that it has not printed yet"
    _is_running = False  # the command, when the rows were made
    _is_chosen = False  # until then the cursor stays on the likeliest, as more is printed

    def is_possible(self) -> bool:
        return self.answers.preview is not None and not self.answers.preview.failure

    def enter(self) -> None:
        self._is_chosen = False

    def leave(self) -> None:
        if self.answers.preview and self.answers.preview.is_running:
            self.answers.stop_preview()

    def refresh(self) -> None:
        before, preview = self.row, self.answers.preview
        assert preview
        self._is_running = preview.is_running
        metrics = suggest_metrics(preview, self.answers.project.text(PROGRAM))
        self.rows = [Row(one.name, one.line, one.value, one.name, options=one.options) for one in metrics]
        if not self._is_chosen:
            self.cursor = None if self._is_running and metrics[0].name == WALL_SECONDS else 0
        elif before:
            self.cursor = next((n for n, row in enumerate(self.rows) if row.options == before.options), None)

    def move(self, cursor: int | None) -> None:
        self.cursor, self._is_chosen = cursor, True

    def explanation(self) -> str:
        if self._is_running:
            return "Its numbers appear here as it prints them. You need not wait for the end."
        if self.rows[1:]:
            return "Beside each is the line that it is read from."
        return "It printed no number. Time it, or have it print a line such as `accuracy: 0.93`."

    def submit(self, text: str) -> Outcome:
        preview = self.answers.preview
        if not text or not preview:
            raise UserError("Wait for a number, choose a row with ↑ and ↓, or type a name.")
        if self.row and self.row.text == text:
            self.answers.choose(self.name, self.row.options)
        elif preview.is_running or text == WALL_SECONDS or preview.score(text):
            self.answers.choose(self.name, {"metric": text})
        else:
            raise UserError(f"It printed no {text}. {nearest(text, (row.label for row in self.rows))}")
        self._is_chosen = True
        return "next"

    def excerpt(self) -> Excerpt | None:
        return self._output(self.row.detail if self.row else "")


class DirectionStep(Step):
    name, option = "Direction", "goal"
    question = "Which way is better?"

    def enter(self) -> None:
        has_name = "metric" in self.answers.known | {*self.answers.options}
        self._metric = self.answers.settings().metric if has_name else "score"
        self._named = goal_named(self._metric)
        self.rows = [
            Row(
                f"A {word} {self._metric} is better",
                "as its name suggests" if goal == self._named else "",
                options={"goal": goal},
            )
            for word, goal in (("lower", "min"), ("higher", "max"))
        ]
        self.cursor = ("min", "max").index(self._named) if self._named else None

    def explanation(self) -> str:
        unclear = "" if self._named else " Its name does not tell which."
        return f"An edit is kept only if it moves {self._metric} this way.{unclear}"

    def submit(self, text: str) -> Outcome:
        if not self.row:
            raise UserError("Choose one with ↑ and ↓.")
        self.answers.choose(self.name, self.row.options)
        return "next"

    def excerpt(self) -> Excerpt | None:
        score = self.answers.preview and self.answers.preview.score(self._metric)
        return self._output(score.line.strip() if score else "")


def steps_for(answers: Answers) -> list[Step]:
    known = answers.known | ({"metric"} if "metric_pattern" in answers.known else set())
    kinds = CommandStep, FilesStep, RunStep, MetricStep, DirectionStep, StartStep
    return [kind(answers) for kind in kinds if kind.option not in known]
