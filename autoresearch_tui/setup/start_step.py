"""The set-up's last step: what will happen, the files to write, the check, the agent and other options."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..agents.offers import available_agents
from ..agents.tuner.plan import plan
from ..agents.tuner.space import space
from ..campaign.repository import editable
from ..campaign.repository.git import Git
from ..campaign.repository.uncommitted import starting_commit
from ..campaign.settings import PROGRAM, SETTINGS_FILE
from ..errors import UserError
from ..registry import DEFAULT_AGENT
from ..text import listed
from .answers import Answers, Options
from .step import Excerpt, Outcome, Row, Step


class StartStep(Step):
    name = "Start"
    question = "Ready to start?"
    placeholder = "Add options, such as --limit 'latency_ms<=50' or --agent claude"

    def __init__(self, answers: Answers) -> None:
        super().__init__(answers)
        self._ticks: dict[str, bool] = {}  # that the user changed, by label
        self._added: dict[str, Options] = {}  # by what was typed
        self._tuned, self._can_tune = "", True
        self._agents: list[Row] = []

    def enter(self) -> None:
        self._choose(self._added)

    def _choose(self, added: dict[str, Options]) -> None:
        options = {name: value for each in added.values() for name, value in each.items()}
        self.answers.choose(self.name, options)
        self._added, self._agents = added, []
        settings, git = self.answers.settings(), Git(self.answers.workspace)
        if settings.agent != DEFAULT_AGENT:
            return
        with suppress(UserError):  # starting will say so
            files = editable.read(git, settings, starting_commit(git, settings)[0]) or {}
            self._tuned = " ".join(plan(files, settings, git.workspace))
            self._can_tune = bool(space(files, settings, git.workspace).parameters)
        offers = [] if "agent" in self.answers.known else available_agents(None)
        cost = f"up to ${settings.max_cost:g}; it writes code"
        self._agents = [Row(offer.title, cost, ticked=False, options=offer.options) for offer in offers]

    def refresh(self) -> None:
        answers, rows = self.answers, []
        if answers.lacks(SETTINGS_FILE):
            rows.append(Row(f"Write {SETTINGS_FILE}", "keeps these answers", ticked=True, file=SETTINGS_FILE))
        if not answers.has_orders:
            rows.append(Row(f"Write {PROGRAM}", "orders for a language model", ticked=True, file=PROGRAM))
        rows += [self._check(answers.check)] if answers.check and "check" not in answers.options else []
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
        tuned = self._tuned if self._is_for_tuner() and self._can_tune else ""
        added = f"You added `{' '.join(self._added)}`." if self._added else ""
        kept = "" if self.answers.lacks(SETTINGS_FILE) else f"Your {SETTINGS_FILE} stays as it is."
        return f"The campaign edits {files} to {way} {settings.metric}. {tuned} {added} {kept}"

    def _is_for_tuner(self) -> bool:
        return self._options().get("agent", self.answers.settings().agent) == DEFAULT_AGENT

    def _has_no_ideas(self) -> bool:
        return self._is_for_tuner() and not self._can_tune

    def problem(self) -> str:
        preview = self.answers.preview
        if preview and preview.check_failure and "check" not in self.answers.chosen[self.name]:
            return f"The check fails on your code as it is: {preview.check_failure}"
        if preview and preview.failure:
            return f"The command failed: {preview.failure}"
        how = "tick a language model, or type an option" if self._agents else "type an option"
        return f"No idea would be tried, so {how} below. {self._tuned}" if self._has_no_ideas() else ""

    def action(self, text: str) -> str:
        return "add" if text else "measure the baseline only" if self._has_no_ideas() else "start"

    def submit(self, text: str) -> Outcome:
        if text:
            self._choose(self._added | {text: self.answers.parse(text)})
            return "stay"
        documents = [row.file for row in self.rows if row.ticked and row.file]
        return partial(self.answers.begin, self._options(), documents)

    def excerpt(self) -> Excerpt | None:
        name = self.row.file if self.row and self.row.file else SETTINGS_FILE
        lines = self.answers.document(name, self._options()).splitlines()
        return Excerpt(name if self.answers.lacks(name) else f"To add to your {name}", lines)
