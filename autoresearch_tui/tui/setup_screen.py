"""The set-up of a first run: one question at a time, over the file or the output that it is about."""

import asyncio
import gc
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Label

from ..campaign.source import Attachment
from ..errors import UserError
from ..setup.answers import Answers
from ..setup.step import Begin, Excerpt, Row, Step
from ..setup.steps import steps_for
from ..text import one_line
from .render.blocks import Block, rows_of
from .render.lines import (
    Line,
    fit,
    framed,
    joined,
    printable,
    spread,
    those_that_fit,
    width_of,
    with_role,
    wrapped,
)
from .theme import clickable, style, use_theme
from .widgets.dialog import TextField

POLL_SECONDS = 0.2
LEAST_EXCERPT = 7  # rows, with its frame


class Lines(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._lines: list[Line] = []

    def show(self, lines: list[Line]) -> None:
        if lines != self._lines:
            self._lines, self.styles.height = lines, len(lines)
            self.refresh()

    def render(self) -> Text:
        spans = ([(text, style(self.app.theme, role)) for text, role in line] for line in self._lines)
        return Text("\n", no_wrap=True).join(Text.assemble(*line) for line in spans)


class SetupApp(App[Attachment], inherit_bindings=False):
    TITLE = "autoresearch"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen { overflow: hidden hidden; }
    #typing { height: 1; padding: 0 1; }
    #typing Label { width: 2; color: $primary; text-style: bold; }
    #field { width: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"press({key!r})", show=False, priority=True)
        for key in ("up", "down", "pageup", "pagedown", "space", "enter", "escape", "ctrl+c", "ctrl+q")
    ]

    def __init__(self, answers: Answers) -> None:
        super().__init__(ansi_color=True)
        use_theme(self)
        self.answers, self.steps = answers, steps_for(answers)
        self.step = self.steps[0]
        self.step.enter()
        self.above, self.below, self.field = Lines("above"), Lines("below"), TextField()
        self.typing = Horizontal(Label("›"), self.field, id="typing")
        self._offered = ""  # what a row put in the field
        self._error = ""
        self._starting = False

    def compose(self) -> ComposeResult:
        yield from (self.above, self.typing, self.below)

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self.sync)
        self.sync()

    def on_resize(self) -> None:
        self.call_later(self.sync)

    async def on_event(self, event: events.Event) -> None:
        """The field gets its keys at once, or an Enter typed right after them would overtake them."""
        if isinstance(event, events.Key) and not event.is_forwarded and event.key == "enter":
            taken = asyncio.Event()
            if self.field.call_later(taken.set):
                await taken.wait()
        await super().on_event(event)

    def on_input_changed(self) -> None:
        self._notice_typing()
        self.sync()

    def _notice_typing(self) -> None:
        """An edited answer is no longer its row's."""
        if self.field.value != self._offered and self.step.row and self.step.row.text:
            self._offered = self._error = ""
            self.step.move(None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return parameters != ("space",) or (self._has_boxes() and not self.field.value)

    def _has_boxes(self) -> bool:
        return any(row.ticked is not None for row in self.step.rows)

    def action_press(self, key: str) -> None:
        if self._starting:
            return
        self._error, step = "", self.step
        moves = {"up": -1, "down": 1, "pageup": -10, "pagedown": 10}
        if key in moves and step.rows:
            self._move(
                0 if step.cursor is None else min(max(step.cursor + moves[key], 0), len(step.rows) - 1)
            )
        elif key.isdigit():  # a click on a row
            self._move(int(key))
            step.toggle()
        elif key == "space":
            step.toggle()
        elif key == "enter":
            self._submit()
        elif key == "escape" and step is not self.steps[0]:
            step.leave()
            self._go(-1)
        elif key in ("escape", "ctrl+c", "ctrl+q"):
            self.exit()
        self.sync()

    def _move(self, cursor: int) -> None:
        self.step.move(cursor)
        self._offer(self.step.row.text if self.step.row else "")

    def _offer(self, text: str) -> None:
        """Selected, so that typing replaces it and an arrow key edits it."""
        self._offered = self.field.value = text
        self.field.select_all()

    def _submit(self) -> None:
        self._notice_typing()
        try:
            outcome = self.step.submit(self.field.value.strip())
        except UserError as error:
            self._error = str(error)
            return
        if callable(outcome):
            self._starting = True
            self.run_worker(self._begin(outcome))
        elif outcome == "next":
            self._go(1)
            self.step.enter()
        else:
            self._offer("")

    def _go(self, distance: int) -> None:
        self.step = step = self.steps[self.steps.index(self.step) + distance]
        self._offer("")
        if distance < 0 and not step.row and step.placeholder:  # its answer was typed
            self.field.value = str(self.answers.options.get(step.option, ""))

    async def _begin(self, begin: Begin) -> None:
        try:
            self.exit(await asyncio.to_thread(begin))
        except (UserError, OSError) as error:
            self._starting, self._error = False, str(error)
            self.sync()

    def sync(self) -> None:
        if not self._starting and not self.step.is_possible():
            self._go(-1)
        step, (width, height) = self.step, self.size
        step.refresh()
        if step.row and step.row.text != self._offered == self.field.value:
            self._offer(step.row.text)
        self.typing.display, self.field.placeholder = bool(step.placeholder), step.placeholder
        self.set_focus(self.field if step.placeholder else None)
        above = [self._header(width), [], *self._question(width, height - 3 - bool(step.placeholder))]
        room = height - len(above) - 1 - bool(step.placeholder)
        self.above.show([fit(line, width) for line in above])
        self.below.show(
            [fit(line, width) for line in (*_excerpt(step.excerpt(), width, room), self._footer(width))]
        )

    def _header(self, width: int) -> Line:
        now = self.steps.index(self.step)
        trail = joined(
            [("✓ ", "good"), (step.name, "dim")]
            if place < now
            else [(f"● {step.name}", "accent bold")]
            if place == now
            else [(f"○ {step.name}", "dim")]
            for place, step in enumerate(self.steps)
        )
        if width_of(trail) > width - 14:
            trail = [(self.step.name, "accent bold"), (f" · {now + 1} of {len(self.steps)}", "dim")]
        return spread(
            [(" Set up ", "dim"), (self.answers.project.folder.name, "bold")], [*trail, (" ", "")], width
        )

    def _question(self, width: int, height: int) -> list[Line]:
        step, inner = self.step, width - 4
        note = self.answers.note if step is self.steps[0] else ""
        texts = [(note, ""), (step.explanation(), "dim" if step.rows else "")]
        top = [line for text, role in texts if text for line in (*_paragraph(text, role, inner), [])]
        problem = self._error or step.problem()
        end = [[], *_paragraph(problem, "warn" if self._error else "bad", inner)[:8]] if problem else []
        free = height - 2 - len(top) - len(end)
        room = max(3, min(free, 6), min(free - LEAST_EXCERPT, height // 2))
        first = min(max((step.cursor or 0) - room // 2, 0), max(len(step.rows) - room, 0))
        rows = _rows(step, inner)[first : first + room]
        count = f"{first + 1}–{first + len(rows)} of {len(step.rows)}" * (len(rows) < len(step.rows))
        lines = [*(top if rows else top[:-1]), *rows, *end]
        return framed(
            [fit(line, inner) for line in lines],
            width,
            [(step.question, "accent bold")],
            [(count, "dim")] * bool(count),
            "accent",
        )

    def _footer(self, width: int) -> Line:
        if self._starting:
            return [(" Starting the campaign…", "accent")]
        step, preview = self.step, self.answers.preview
        stops = step.name == "Metric" and preview and preview.is_running
        keys = [
            ("enter", "enter", step.action(self.field.value.strip())),
            ("down", "↑↓", "choose" * (len(step.rows) > 1)),
            ("space", "space", "tick" * self._has_boxes()),
            ("", "→", "edit" * bool(self._offered)),
            ("escape", "esc", "stop it" if stops else "quit" if step is self.steps[0] else "back"),
            ("ctrl+c", "ctrl+c", "quit" * (step is not self.steps[0])),
        ]
        hints = [
            (rank, [(shown, clickable("accent bold", key)), (f" {label}", clickable("", key))])
            for rank, (key, shown, label) in enumerate(keys)
            if label
        ]
        return [(" ", ""), *those_that_fit(hints, width - 1)]


def _paragraph(text: str, role: str, width: int) -> list[Line]:
    """What stands between backticks is a command, and stands out."""
    pieces = enumerate(one_line(text, 2000).split("`"))
    return wrapped([(piece, "bold" if n % 2 else role) for n, piece in pieces], width)


def _rows(step: Step, width: int) -> list[Line]:
    labels = min(max((width_of([(row.label, "")]) for row in step.rows), default=0), width * 2 // 3)
    values = max((len(row.value) for row in step.rows), default=0)
    lines = []
    for place, row in enumerate(step.rows):
        line = fit(_row(row, labels, values, place == step.cursor), width)
        line = with_role(line, "cursor") if place == step.cursor else line
        lines.append([(text, clickable(role, str(place))) for text, role in line])
    return lines


def _row(row: Row, labels: int, values: int, is_current: bool) -> Line:
    box = [] if row.ticked is None else [("[x] ", "good") if row.ticked else ("[ ] ", "dim")]
    label = fit([(row.label, "bold" if is_current else "")], labels)
    value = [(row.value.rjust(values + 2), "extra")] if values else []
    return [("▸ " if is_current else "  ", "accent"), *box, *label, *value, (f"  {row.detail}", "dim")]


def _excerpt(excerpt: Excerpt | None, width: int, height: int) -> list[Line]:
    if not excerpt or height < 3:
        return [[] for _ in range(height)]
    tall, lines = height - 2, [printable(line) for line in excerpt.lines]
    marked = max((n for n, line in enumerate(lines) if line.strip() == excerpt.marked != ""), default=None)
    first = max(len(lines) - tall, 0) if excerpt.is_output else 0
    first = min(first, marked) if marked is not None else first
    rows = [
        [(line, "extra bold")] if n == marked else _coloured(line, excerpt)
        for n, line in enumerate(lines[first : first + tall], first)
    ]
    heading = [(excerpt.title, "bold"), (f" · {excerpt.status}" * bool(excerpt.status), "dim")]
    return framed([*rows, *([] for _ in range(tall - len(rows)))], width, heading, [], "faint")


def _coloured(line: str, excerpt: Excerpt) -> Line:
    if excerpt.is_output or not excerpt.title.endswith((".py", ".toml", ".yaml", ".yml")):
        return [(line, "")]
    return rows_of(Block(line, syntax="python"), len(line) + 2)[0]  # these have its comments and strings


def open_setup(answers: Answers) -> Attachment | None:
    """The campaign that it started, or None if the user left."""
    gc.enable()
    app = SetupApp(answers)
    try:
        attachment = app.run()
    finally:
        answers.stop_preview()
    if app.return_code:
        raise SystemExit(app.return_code)
    return attachment
