"""The set-up's last step: what will happen, the files to write, the check and the agent."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..agents.offers import available_agents
from ..agents.tuner.plan import plan
from ..campaign import editable
from ..campaign.git import Git
from ..campaign.settings import PROGRAM, SETTINGS_FILE
from ..campaign.uncommitted import starting_commit
from ..errors import UserError
from ..registry import DEFAULT_AGENT
from ..text import listed
from .answers import Answers, Options
from .step import Excerpt, Outcome, Row, Step


class StartStep(Step):
    name = "Start"
    question = "Ready to start?"

    def __init__(self, answers: Answers) -> None:
        super().__init__(answers)
        self._ticks: dict[str, bool] = {}  # that the user changed, by label
        self._tuned = ""
        self._agents: list[Row] = []

    def enter(self) -> None:
        settings, git = self.answers.settings(), Git(self.answers.workspace)
        if settings.agent != DEFAULT_AGENT:
            return
        with suppress(UserError):  # starting will say so
            files = editable.read(git, settings, starting_commit(git, settings)[0])
            self._tuned = " ".join(plan(files or {}, settings, git.workspace))
        offers = [] if "agent" in self.answers.known else available_agents(None)
        cost = f"up to ${settings.max_cost:g}; it writes code"
        self._agents = [Row(offer.title, cost, ticked=False, options=offer.options) for offer in offers]

    def refresh(self) -> None:
        answers, rows = self.answers, []
        if answers.lacks(SETTINGS_FILE):
            rows.append(Row(f"Write {SETTINGS_FILE}", "keeps these answers", ticked=True, file=SETTINGS_FILE))
        if not answers.has_orders:
            rows.append(Row(f"Write {PROGRAM}", "orders for a language model", ticked=True, file=PROGRAM))
        rows += [self._check(answers.check)] if answers.check else []
        self.rows = [
            replace(row, ticked=self._ticks.get(row.label, row.ticked)) for row in rows + self._agents
        ]

    def _check(self, check: str) -> Row:
        preview, state = self.answers.preview, "not tried"
        if preview and preview.check_failure is not None:
            state = "fails now" if preview.check_failure else "passes"
        elif preview and preview.is_checking:
            state = "running"
        fails = bool(preview and preview.check_failure)
        return Row(f"Check each edit: {check}", state, ticked=not fails, options={"check": check})

    def toggle(self) -> None:
        if row := self.row:
            others = self._agents if "agent" in row.options else []
            self._ticks |= {other.label: False for other in others} | {row.label: not row.ticked}

    def _options(self) -> Options:
        ticked = (row.options for row in self.rows if row.ticked)
        return self.answers.options | {name: value for options in ticked for name, value in options.items()}

    def explanation(self) -> str:
        settings = self.answers.settings()
        files, way = listed(settings.patterns, 3), "lower" if settings.goal == "min" else "raise"
        tuned = self._tuned if self._options().get("agent", DEFAULT_AGENT) == DEFAULT_AGENT else ""
        kept = "" if self.answers.lacks(SETTINGS_FILE) else f"Your {SETTINGS_FILE} stays as it is."
        return f"The campaign edits {files} to {way} {settings.metric}. {tuned} {kept}"

    def problem(self) -> str:
        preview = self.answers.preview
        if preview and preview.check_failure:
            return f"The check fails on your code as it is: {preview.check_failure}"
        return f"The command failed: {preview.failure}" if preview and preview.failure else ""

    def action(self, text: str) -> str:
        return "start"

    def submit(self, text: str) -> Outcome:
        documents = [row.file for row in self.rows if row.ticked and row.file]
        return partial(self.answers.begin, self._options(), documents)

    def excerpt(self) -> Excerpt | None:
        name = self.row.file if self.row and self.row.file else SETTINGS_FILE
        lines = self.answers.document(name, self._options()).splitlines()
        return Excerpt(name if self.answers.lacks(name) else f"To add to your {name}", lines)
