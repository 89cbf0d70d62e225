"""Another tool's campaign, followed live: its table, its one log, its commits and the edit on disk."""

import math
import textwrap
import time
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from ..campaign.events import Stopped
from ..campaign.settings import Goal
from ..campaign.state import Experiment, Run, State
from ..campaign.streams import Activity, Entry, Phase, Step
from ..campaign.values import Code
from ..errors import UserError
from ..script.edits import Files
from ..text import date_and_time
from .decode import Stamp, read_lines, stamp
from .history import ImportedHistory, promote_if_best, state_of
from .jsonl import is_jsonl, read_jsonl
from .layout import Layout, layout_of, log_of
from .logs import Log
from .repository import ImportedCode, Repository
from .table.read import empty_history, read_table
from .vocabulary import is_hash, names_commit

QUIET = 15 * 60  # seconds without a change, after which the loop counts as stopped
SAME_TIME = 2.0  # seconds: files written within this may have been copied, and their order means nothing
MOST_CURVES = 50  # of runs that were seen before their log was overwritten
NO_GIT = "Git shows no commit here, so there are no diffs. If another user owns this, see safe.directory."


def _rounds_to(printed: float, recorded: float) -> bool:
    places = -int(Decimal(repr(recorded)).as_tuple().exponent)
    return math.isclose(round(printed, places), recorded)


class Checkout:
    """A CampaignSource. It writes nothing and runs nothing of the checkout's."""

    def __init__(self, layout: Layout, metric: str | None, goal: Goal | None) -> None:
        self.layout = layout
        self.code = ImportedCode(Repository(layout.folder), layout.script or "train.py")
        self.state = State(imported=True)
        self.alive = False
        self.activities: list[Activity] = []
        self.warnings: list[str] = []
        self.knows_goal = False  # if not, the direction in the state's settings is only a default
        self._metric, self._goal = metric, goal
        self._stamps: dict[str, Stamp | None] = {}
        self._last_change = 0.0
        self._rows = 0  # experiments that the table has; any others are under way
        self._log = Log(layout.log) if layout.log else None
        self._log_owner: int | None = None
        self._curves: dict[int, list[Step]] = {}
        self._transcript: list[Entry] = []
        self.refresh()

    def refresh(self) -> bool:
        before, stamps = (self.alive, self.activities), self._read_stamps()
        changed = {name for name in stamps if name not in self._stamps or stamps[name] != self._stamps[name]}
        first, self._stamps = not self._stamps, stamps
        if changed:
            self._catch_up(changed, first)
        is_over = self.layout.table is None and not self.state.pending
        self.alive = time.time() - self._last_change < QUIET and not is_over
        self.activities = self._activities() if self.alive else []
        self.state.stopped = None if self.alive else self._stopped()
        moved = bool(changed) or before != (self.alive, self.activities)
        self.state.version += moved
        return moved

    def _read_stamps(self) -> dict[str, Stamp | None]:
        if self.layout.is_checkout and self._stamps:
            self._find_missing_files()
        paths = {"table": self.layout.table, "log": self.layout.log}
        if self.layout.script:
            paths |= {"script": self.layout.folder / self.layout.script, **self.code.repository.head_files}
        return {name: stamp(path) for name, path in paths.items()}

    def _find_missing_files(self) -> None:
        """A table or a log that is not there yet may appear under another of its usual names."""
        if not self._stamps["table"]:
            self.layout = layout_of(self.layout.folder)
        elif not self._stamps["log"] and self.layout.table:
            self.layout = replace(self.layout, log=log_of(self.layout.folder, self.layout.table))
        if self._log and self.layout.log and self._log.path != self.layout.log:
            self._log = Log(self.layout.log)

    def _catch_up(self, changed: set[str], first: bool) -> None:
        if "log" in changed and self._log:
            self._log.catch_up()
        if changed - {"log"}:
            self.code.repository.find.cache_clear()
        if changed - {"log", "table"}:
            self.code.catch_up()
        if "table" in changed or not self._stamps["table"]:
            self._reload(first)
        self._add_unrecorded()
        written = (self._stamps.get(name) for name in ("table", "log", "script"))
        self.state.updated = max((found.modified for found in written if found), default=0.0)
        if not first or self.state.pending:
            self._last_change = self.state.updated if first else time.time()

    def _reload(self, first: bool) -> None:
        try:
            history = self._history()
        except (UserError, OSError) as error:
            if first:
                raise
            self.warnings = [f"This is the last history that could be read. {error}"]
            return
        old, self._rows = self.state, len(history.rows)
        self.code.commits_keeps_only = history.commits_keeps_only
        self.knows_goal = history.goal is not None
        self.state = state_of(history, self.code.file)
        self.state.version, self.state.tag = old.version, self.layout.name
        self.state.experiments += old.experiments[self._rows :]  # for when they were opened
        has_no_git = self.layout.script and not self.code.head and (self.layout.folder / ".git").exists()
        self.warnings = [*history.warnings, NO_GIT] if has_no_git else history.warnings

    def _history(self) -> ImportedHistory:
        table = self.layout.table
        if table is None or not self._stamps["table"]:
            metric = self._log.choose_metric(self._metric) if self._log else self._metric
            return empty_history(metric, self._goal)
        lines = read_lines(table)
        try:
            return (read_jsonl if is_jsonl(lines) else read_table)(lines, self._metric, self._goal)
        except UserError as error:
            raise type(error)(f"{table.name}: {error}") from None

    def _add_unrecorded(self) -> None:
        """Add what has no row yet: a new commit or a run, and an uncommitted edit."""
        state, code, number = self.state, self.code, self._rows
        opened = [experiment.opened for experiment in state.experiments[number:]]
        del state.experiments[number:]
        state.pending, state.in_flight = {}, {}
        self._log_owner = self._find_log_owner()
        if self._head_is_new() or (self._log_owner == number and code.edit is None):
            subject = code.repository.message(code.head)[1].partition("\n")[0] if code.head else ""
            self._add(code.head or "", subject or self.layout.name)
        if code.edit is not None:
            self._add(code.edit_name, "An edit that is not committed yet")
        for experiment, since in zip(state.experiments[number:], opened, strict=False):
            experiment.opened = since
        if self._log and self._log_owner is not None:
            self._curves[self._log_owner] = self._log.steps
            self._curves = dict(sorted(self._curves.items())[-MOST_CURVES:])
            if self._log_owner == number:
                self._add_run(state.experiments[number], self._log)

    def _find_log_owner(self) -> int | None:
        """The experiment whose run wrote the log: the last row's, the next one, or none."""
        if self._log_is_recorded():
            return self._rows - 1
        return self._rows if self._log_is_new() and not self._log_repeats_a_row() else None

    def _log_is_recorded(self) -> bool:
        """True where the log is that of the table's last row."""
        log, table = self._stamps["log"], self._stamps["table"]
        if not (self._log and log and table and self._rows) or log.modified > table.modified + SAME_TIME:
            return False
        if (score := self.state.experiments[self._rows - 1].score) is not None:
            matches = _rounds_to if log.modified <= table.modified else math.isclose
            return any(matches(value, score) for value in self._log.closing.values())
        outcome = self._log.summary(self.state.settings.metric).outcome
        return outcome == "crashed" or log.modified < table.modified

    def _log_is_new(self) -> bool:
        log, table = self._stamps["log"], self._stamps["table"]
        return log is not None and (table is None or not self._rows or log.modified >= table.modified)

    def _log_repeats_a_row(self) -> bool:
        """True where the log repeats the score of a row, and no code has changed since its commit."""
        code, log = self.code, self._log
        score = log.closing.get(self.state.settings.metric) if log else None
        if score is None or code.edit is not None or not code.head:
            return False
        rows = (
            row for row in self.state.experiments if row.score is not None and _rounds_to(score, row.score)
        )
        commits = (code.commit_of(self.state, row) for row in [*rows][-3:])
        return any(commit and not code.repository.diff(commit, code.head) for commit in commits)

    def _head_is_new(self) -> bool:
        """True for a commit to the code that was made since the last row and has no row itself."""
        head, table, repository = self.code.head, self._stamps["table"], self.code.repository
        cells = [experiment.code.commit for experiment in self.state.experiments[-1000:]]
        if not (head and table and cells and is_hash(cells[-1])):
            return False
        if any(names_commit(cell, head) for cell in cells):
            return False
        return repository.message(head)[0] + 1 >= table.modified and repository.changes_code(head)

    def _add(self, commit: str, description: str) -> None:
        state, number = self.state, len(self.state.experiments)
        base = next((experiment for experiment in reversed(state.experiments) if experiment.promoted), None)
        code = Code(commit=commit, parent=base.code.commit, base=base.id) if base else Code(commit=commit)
        experiment = Experiment(id=number, code=code, description=description, status_as_written="")
        experiment.kind, experiment.opened = "idea" if number else "baseline", time.time()
        state.experiments.append(experiment)
        state.pending[number] = None

    def _add_run(self, experiment: Experiment, log: Log) -> None:
        state, metric = self.state, self.state.settings.metric
        run = Run(
            experiment.id,
            number=1,
            commit=experiment.code.commit,
            started=experiment.opened,
            result=log.result(metric),
        )
        experiment.runs.append(run)
        if run.result is None:
            state.in_flight[experiment.id] = run
            return
        summary = log.summary(metric)
        experiment.score, experiment.reason = run.score, summary.reason
        if self.layout.table is None:  # a lone log gets no verdict, so this is its end
            experiment.status = "crashed" if run.score is None else "other"
            experiment.status_as_written = summary.outcome
            state.pending.clear()
            promote_if_best(state, experiment)

    def _activities(self) -> list[Activity]:
        for number, run in self.state.in_flight.items():
            steps = self._curves.get(number)
            progress = steps[-1].progress if steps else None
            phase: Phase = "starting" if not steps else "scoring" if progress == 1 else "training"
            return [Activity(phase=phase, since=run.started, experiment=number, fraction=progress)]
        between_runs = Activity(phase="thinking", since=self._last_change, detail="the outside agent")
        return [between_runs] if self.layout.is_checkout else []

    def _stopped(self) -> Stopped:
        since = date_and_time(self.state.updated)
        return Stopped(f"no run is under way; last written {since}", at=self.state.updated)

    def files(self, commit: str) -> Files | None:
        return None if (script := self.code.script(commit)) is None else {self.code.file: script}

    def diff(self, experiment: Experiment, against: Experiment | None = None) -> str | None:
        return self.code.diff(self.state, experiment, against)

    def transcript(self, experiment: Experiment) -> list[Entry]:
        """There is none, so the commit's message and the end of the log stand in."""
        commit = self.code.commit_of(self.state, experiment)
        at, message = self.code.repository.message(commit) if commit else (experiment.opened, "")
        entries = [Entry(at, "text", message or experiment.description)]
        if self._log and self._log_owner == experiment.id:
            end = textwrap.indent(self._log.excerpt(), "    ")
            entries.append(Entry(at, "text", f"\n\nThe end of the log:\n\n{end}"))
        if entries != self._transcript:
            self._transcript = entries
        return self._transcript

    def thinking(self, slot: int) -> list[Entry]:
        return []

    def steps(self, experiment: Experiment, run: Run) -> list[Step]:
        return self._curves.get(experiment.id, [])

    def log(self, experiment: Experiment, run: Run) -> Path | None:
        return self.layout.log if self._log_owner == experiment.id else None
