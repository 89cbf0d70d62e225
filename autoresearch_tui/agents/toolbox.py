"""The tools that every language model gets. A tool's docstring is sent, and paid for, in each request."""

import asyncio
import re
import time
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Protocol

import msgspec
from msgspec import Meta, Struct

from ..campaign.repository import editable
from ..campaign.state import Experiment
from ..redact import redact
from ..script.constants import words
from ..script.edits import Files, script_of
from ..text import clean, one_line, plural, shorten
from . import dry_run_report, history, outcome, recipes, reuse
from .base import NoProposal, Proposal, Task
from .prompt import MessageFeed, ResultFeed
from .transcript import TranscriptWriter
from .validate import Refused

ANSWER_LIMIT = 40_000  # characters
SIMILAR_SHOWN = 5
ALIKE = 0.6  # the share of their words that two descriptions have in common, if they are of the same idea


class ShowExperiment(Struct):
    """Look at a past experiment: its verdict, runs, loss curve, crash and diff."""

    id: int


class FindSimilar(Struct):
    """List the past results most like an idea."""

    description: str


class ShowRecipe(Struct):
    """Read a recipe (a known improvement) and its diff. With no name, list all and how they did."""

    name: str = ""


class ApplyRecipe(Struct):
    """Add a recipe to the script."""

    name: str


class ApplyExperiment(Struct):
    """Add a past experiment's change to the script, to vary it or combine it with others."""

    id: int


class Reset(Struct):
    """Drop your edits. With an id, start from that experiment's whole script, without later keeps."""

    id: int = -1


class DryRun(Struct):
    """Train the edited script a few steps: errors, step time, slowest operations, memory. Gives no score."""


class Idea(Struct):
    description: Annotated[str, Meta(min_length=1, description="What changed, in one short line.")]
    hypothesis: Annotated[str, Meta(description="Why it should improve the score.")]


class Queue(Idea):
    """Send the edited script to be trained, and go on to a separate idea from the unedited script."""


TOOLS: dict[str, type[Struct]] = {
    "show_experiment": ShowExperiment,
    "find_similar": FindSimilar,
    "show_recipe": ShowRecipe,
    "apply_recipe": ApplyRecipe,
    "apply_experiment": ApplyExperiment,
    "reset": Reset,
    "dry_run": DryRun,
    "queue": Queue,
}


class WorkingCopy(Protocol):
    """The files that the model edits."""

    def read(self) -> Files: ...

    def write(self, files: Files) -> None: ...

    def touched(self) -> bool:
        """Whether anything in it differs from what the task began with."""

    def collect(self) -> Files:
        """The files, once they have passed every check. Raises Refused."""


class InvalidCall(Exception):
    """The call did nothing. The message is for the model."""


class Reconsider(Exception):
    """The idea may be sent again as it is, once the model has read the message."""


class ToolResult(NamedTuple):
    line: str  # for the transcript
    answer: str  # for the model
    detail: str = ""  # for the transcript, under the line
    failed: bool = False  # the script may not be what the model meant it to be


class Toolbox:
    """One task's tools."""

    def __init__(
        self, task: Task, transcript: TranscriptWriter, feed: MessageFeed, copy: WorkingCopy
    ) -> None:
        self._task, self._transcript, self._feed, self._copy = task, transcript, feed, copy
        self._state = task.campaign.state
        self._result_feed = ResultFeed(task)
        self._names = editable.names(self._state.settings)
        library = recipes.library(self._state)
        needs = {ShowRecipe: library, ApplyRecipe: library, DryRun: task.dry_runs, Queue: task.may_queue}
        self.tools = {name: tool for name, tool in TOOLS.items() if needs.get(tool, True)}
        self.queued: list[Proposal] = []
        self.invalid_calls = 0
        self._seen: set[int] = set()  # experiments that the model has looked up
        self._warned = False  # that the present idea is like a failure
        self._held: set[str] = set()  # scripts that were sent once although their dry run failed
        self._reports: dict[str, str] = {}  # of dry runs, by script
        self._began = time.monotonic()
        self._dry_run_began: float | None = None

    def schemas(self) -> list[dict[str, Any]]:
        found = []
        for name, tool in self.tools.items():
            schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
            del schema["title"]
            for parameter in schema["properties"].values():
                parameter.pop("default", None)
            found.append({"name": name, "description": schema.pop("description"), "parameters": schema})
        return found

    def instructions(self) -> str:
        """On the tools that not every task has."""
        text = ""
        if dry_runs := self._task.dry_runs:
            text += f" Check new code with `dry_run`, up to {plural(dry_runs, 'time')}; constants need none."
        if more := self._task.may_queue:
            text += (
                f" Before your last idea you may `queue` up to {more}, to keep the device busy. Each is "
                "measured alone, so none may depend on another's result. Put them in different places: "
                "once one is kept, another that changes the same or neighbouring lines is not run."
            )
        return text

    def task_so_far(self) -> Task:
        """For a new prompt, which must name what was queued."""
        return replace(self._task, drafts=(*self._task.drafts, *(idea.description for idea in self.queued)))

    @property
    def in_dry_run(self) -> bool:
        return self._dry_run_began is not None

    def seconds_spent(self) -> float:
        """On the present idea, without its dry runs, which can wait long for the device."""
        return (self._dry_run_began or time.monotonic()) - self._began

    async def call(self, name: str, arguments: str) -> ToolResult:
        """`arguments` is JSON, as the model wrote it."""
        try:
            result = await self._run(self._parse(name, arguments))
        except InvalidCall as error:
            self.invalid_calls += 1
            result = ToolResult(
                f"{one_line(name, 40)} failed: {error}", f"Error: {error}", arguments, failed=True
            )
        self._transcript.add("tool", one_line(result.line, 400), result.detail)
        news = self._result_feed.news()
        return result._replace(answer=redact("\n\n".join(filter(None, (result.answer, news)))))

    def _parse(self, name: str, arguments: str) -> Struct:
        if name not in self.tools:
            raise InvalidCall(f"There is no such tool. The tools are {', '.join(self.tools)}.")
        try:
            return msgspec.json.decode(arguments or "{}", type=self.tools[name], strict=False)
        except (ValueError, RecursionError) as error:
            raise InvalidCall(f"The arguments cannot be used: {one_line(str(error))}.") from None

    async def _run(self, use: Struct) -> ToolResult:
        campaign = self._task.campaign
        match use:
            case ShowExperiment():
                text = history.describe_experiment(campaign, self._experiment(use.id))
                return ToolResult(f"look at #{use.id}", shorten(text, ANSWER_LIMIT))
            case FindSimilar():
                found = self._results(history.similar(self._state, use.description, SIMILAR_SHOWN))
                return ToolResult(
                    f"find similar: {use.description}", found or "Nothing like it was tried.", found
                )
            case ShowRecipe(name=""):
                return ToolResult("list the recipes", history.list_recipes(campaign, self._script()))
            case ShowRecipe():
                text = reuse.describe_recipe(campaign, self._recipe(use.name), self._copy.read())
                return ToolResult(f"read the recipe {use.name}", shorten(text, ANSWER_LIMIT))
            case ApplyRecipe():
                edit = reuse.with_recipe(campaign, self._recipe(use.name), self._copy.read())
                return self._write(f"apply the recipe {use.name}", edit)
            case ApplyExperiment():
                edit = reuse.with_experiment(campaign, self._experiment(use.id), self._copy.read())
                return self._write(f"apply #{use.id}", edit)
            case Reset(id=-1):
                return self._write("reset", reuse.Applied(self._task.files, "Your edits are dropped."))
            case Reset():
                edit = reuse.from_experiment(campaign, self._experiment(use.id), self._task.files)
                return self._write(f"start from #{use.id}", edit)
            case DryRun():
                report = await self._dry_run(self._script())
                return ToolResult("dry run", report, report)
            case Queue():
                return self._queue(use)
        raise NotImplementedError(use)

    def _script(self) -> str:
        return script_of(self._copy.read() or self._task.files)

    def _experiment(self, number: int) -> Experiment:
        if not 0 <= number < len(self._state.experiments):
            raise InvalidCall(f"The experiments are numbered 0 to {len(self._state.experiments) - 1}.")
        self._seen.add(number)
        return self._state.experiments[number]

    def _recipe(self, name: str) -> recipes.Recipe:
        library = {recipe.name: recipe for recipe in recipes.library(self._state)}
        if name not in library:
            raise InvalidCall(f"The recipes are {', '.join(library)}.")
        return library[name]

    def _results(self, experiments: list[Experiment]) -> str:
        self._seen |= {experiment.id for experiment in experiments}
        return "\n".join(f"- {outcome.line(self._state, experiment)}" for experiment in experiments)

    def _write(self, line: str, edit: reuse.Applied) -> ToolResult:
        self._copy.write(edit.files)
        report = clean(edit.report)
        return ToolResult(
            f"{line} (incomplete)" if edit.incomplete else line, report, report, edit.incomplete
        )

    async def _dry_run(self, script: str) -> str:
        """A report is kept, since a coding agent can tire of waiting for it and ask again."""
        if script not in self._reports:
            self._transcript.flush()
            self._dry_run_began = time.monotonic()
            try:
                self._reports[script] = await asyncio.to_thread(self._task.dry_run, script)
            finally:
                self._began += time.monotonic() - self._dry_run_began
                self._dry_run_began = None
        return self._reports[script]

    def _queue(self, idea: Idea) -> ToolResult:
        if len(self.queued) >= self._task.may_queue:
            raise InvalidCall("No more can be queued. Finish with this idea as your last.")
        try:
            if self._feed.has_news():
                raise Reconsider("The user has written to you. Heed that first.")
            proposal = self.checked(idea.description, idea.hypothesis)
        except (Refused, Reconsider) as reason:
            answer = f"Not queued, and your edits still stand. {reason}"
            return ToolResult(f"queue (not yet): {idea.description}", answer, answer, failed=True)
        self._task.queue(proposal)
        self.queued.append(proposal)
        self._copy.write(self._task.files)
        self._warned, self._began = False, time.monotonic()
        left = self._task.may_queue - len(self.queued)
        then = f"You may queue {left} more." if left else "The queue is full, so your next idea is your last."
        answer = f"Queued. {self._names} is back as it was before your edits. {then}"
        return ToolResult(f"queue: {proposal.description}", answer, proposal.hypothesis)

    def checked(self, description: str, hypothesis: str) -> Proposal:
        """The working copy as a proposal. Raises Refused, or once for each doubt Reconsider."""
        files = self._copy.collect()
        script = script_of(files)
        for idea in self.queued:
            if editable.is_same_code(self._state.settings, idea.files, files):
                raise Refused(f"You have queued this code already, as “{idea.description}”.")
        report = self._reports.get(script, "")
        if report.startswith(dry_run_report.FAILED) and script not in self._held:
            self._held.add(script)
            raise Reconsider(
                "This script failed its dry run. Mend it, or send it again as it is if it was not at fault."
            )
        if self._task.repair is None and not self._warned:
            closest = history.similar(self._state, description, SIMILAR_SHOWN)
            if any(one.id not in self._seen and _failed_alike(one, description) for one in closest):
                self._warned = True
                raise Reconsider(
                    f"This is much like an idea that failed. The closest results:\n{self._results(closest)}\n"
                    "If yours differs in a way that matters, send it again as it is. Otherwise change it."
                )
        return Proposal(
            files, one_line(description) or f"An edit of {self._names}", one_line(hypothesis, 1000)
        )

    def end_if_unedited(self) -> None:
        """By stopping with no edit, a model leaves a crash alone, or ends at the ideas that it has queued."""
        if self._task.repair is not None and not self._copy.touched():
            raise NoProposal("The agent made no repair.")
        if self.queued and not self._copy.touched():
            raise NoProposal("It had no idea beyond those that it queued.")


def _failed_alike(experiment: Experiment, description: str) -> bool:
    ours, theirs = (words(text[:2_000]) for text in (description, experiment.description))
    named = re.search(rf"#{experiment.id}\b", description)  # so the model knows of it
    is_alike = len(ours & theirs) >= ALIKE * len(ours | theirs)
    return outcome.failed(experiment) and is_alike and not named
