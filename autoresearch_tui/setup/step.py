"""What the screen needs to know of a step of the set-up: a list of rows, and perhaps a line to type on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from ..campaign.source import Attachment
from ..text import duration
from .answers import Answers, Options

Begin = Callable[[], Attachment]  # starts the campaign, which takes a moment
Outcome = Literal["stay", "next"] | Begin


@dataclass(frozen=True)
class Row:
    label: str
    detail: str = ""
    value: str = ""
    text: str = ""  # what it puts on the line to type on
    ticked: bool | None = None  # None for a row that has no box
    options: Options = field(default_factory=dict)
    file: str = ""  # that is shown while the cursor is on it


@dataclass(frozen=True)
class Excerpt:
    """What is shown under the question."""

    title: str
    lines: list[str]
    status: str = ""
    is_output: bool = False  # then its end is shown
    marked: str = ""  # a line to point out


class Step:
    name = ""
    question = ""
    option = ""  # with which the step is skipped
    placeholder = ""  # of the line to type on; there is none without it

    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self.rows: list[Row] = []
        self.cursor: int | None = 0

    @property
    def row(self) -> Row | None:
        return self.rows[self.cursor] if self.cursor is not None and self.cursor < len(self.rows) else None

    def enter(self) -> None:
        """Coming from the step before."""

    def refresh(self) -> None:
        """Catch up with what runs in the background."""

    def move(self, cursor: int | None) -> None:
        self.cursor = cursor

    def toggle(self) -> None:
        """Tick the row's box, or clear it."""

    def leave(self) -> None:
        """Going back to the step before."""

    def is_possible(self) -> bool:
        """Otherwise the step before is shown."""
        return True

    def explanation(self) -> str:
        raise NotImplementedError

    def problem(self) -> str:
        return ""

    def action(self, text: str) -> str:
        """What Enter does."""
        return "next"

    def submit(self, text: str) -> Outcome:
        """Raises UserError where that is no answer."""
        raise NotImplementedError

    def excerpt(self) -> Excerpt | None:
        if self.row and self.row.file:
            return Excerpt(self.row.file, self.answers.project.text(self.row.file).split("\n", 200)[:200])
        return None

    def _output(self, marked: str = "") -> Excerpt | None:
        if not (preview := self.answers.preview):
            return None
        clock = f"{'running,' if preview.is_running else 'finished in'} {duration(preview.seconds)}"
        status = "failed" if preview.failure else preview.stage.lower() or clock
        return Excerpt(self.answers.command, preview.lines(), status, True, marked)
