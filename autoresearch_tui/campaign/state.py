"""What is known about a campaign. Only fold.py and the importers write to these."""

from typing import Literal

from msgspec import Struct

from ..errors import UserError
from .events import Acknowledged, AgentAway, Asked, FilesChanged, Paused, Stopped, WorkerFailed
from .settings import Settings
from .values import Code, Conditions, Decider, Evidence, Kind, Result, RunSpec, Status, Tried, Usage

MICRO_BATCH = "MICRO_BATCH"  # the included trainer's constant, which the supervisor may lower in an idea
RECIPE_AUTHOR = "recipe"

RunningState = Literal["running", "waiting", "paused", "stopped"]


class Run(RunSpec, kw_only=True):
    number: int  # from 1, within its experiment
    commit: str = ""
    worker: int = 0
    software: int = 0  # State.software as it started
    order: int = 0  # later runs have higher numbers, whatever is done to the machine's clock
    started: float = 0.0
    result: Result | None = None  # None while it runs

    @property
    def score(self) -> float | None:
        return self.result.score if self.result else None

    @property
    def name(self) -> str:
        """In the names of its files."""
        return run_file_name(self.number, self.variant)


def run_file_name(number: int, variant: int | None) -> str:
    return str(number) if variant is None else f"variant-{variant}-{number}"


class Experiment(Struct, kw_only=True):
    id: int
    code: Code
    description: str
    kind: Kind = "idea"
    author: str = ""
    targets: tuple[int, ...] = ()
    restores: tuple[int, ...] = ()  # of an undo: the earlier bests that had the same code
    earlier: tuple[Code, ...] = ()  # the commits that repairs and merges replaced
    repairs: int = 0
    runs: list[Run] = []
    score: float | None = None  # from full-budget runs of `code`; a keep's follows its later runs
    gain: float | None = None  # over its base, as the judge worked it out
    status: Status = "pending"
    status_as_written: str | None = None  # in an imported campaign
    by: Decider | None = None
    reason: str = ""
    evidence: Evidence | None = None
    flag: str = ""  # why its gain is hard to believe, until the user approves or reverts it
    note: str = ""  # the user's own words on why they rejected it
    question: Asked | None = None
    may_run: bool = False
    may_keep: Decider | None = None
    promoted: bool = False  # its commit is on the branch, even if it was reverted since
    usage: Usage = Usage()
    thinking_seconds: float = 0.0
    opened: float = 0.0
    decided: float | None = None

    @property
    def is_recipe(self) -> bool:
        return self.author in (RECIPE_AUTHOR, "published")  # as format 1 names it

    @property
    def running(self) -> Run | None:
        return self.runs[-1] if self.runs and self.runs[-1].result is None else None

    def finished(self) -> list[Run]:
        """The finished runs of the present commit, crashes included."""
        return [run for run in self.runs if run.result and run.commit == self.code.commit]

    def full_result(self) -> Result | None:
        """Of its first full run that scored; an undisturbed one if there is any."""
        runs = (run for run in self.finished() if run.kind != "trial" and run.score is not None)
        return min((run.result for run in runs if run.result), key=lambda it: bool(it.spoiled), default=None)

    def full_score(self) -> float | None:
        """The mean of the full-budget runs that a verdict may use; spoiled ones only if there is no other."""
        runs = [run for run in self.finished() if run.kind != "trial" and run.purpose != "headline"]
        if len(runs) == 1:  # as most have, and opening a campaign asks this of each
            return runs[0].score
        runs = [run for run in runs if run.score is not None]
        results = [run.result for run in runs if run.result and run.software == runs[-1].software]
        usable = [result for result in results if not result.spoiled] or results
        return sum(result.score or 0.0 for result in usable) / len(usable) if usable else None


class Variant(Experiment, kw_only=True):
    """Code that a study measures. It is not in the history: its id is the experiment's that it is about."""

    number: int  # among the campaign's variants
    without: tuple[int, ...] = ()  # the keeps taken out of the best
    problem: str = ""  # why they cannot be; it then has no commit
    superseded: bool = False  # the problem is that nothing of them is left in the best
    group: str = ""  # where they are measured as one, what it is that they made together


class Study(Struct, kw_only=True):
    """The best against variants: the baseline at another budget or, in an ablation, itself less a keep."""

    number: int
    best: int
    budget: float | None  # None for an ablation
    same_files_since: int  # as State had it at its latest run
    seeds: int = 0
    interrupted: bool = False  # by a stop or a kill, so it goes on when the campaign does
    variants: list[Variant] = []  # the first is the best as it is


class Message(Struct, kw_only=True):
    id: int
    text: str
    at: float
    read: bool = False
    withdrawn: bool = False
    once: bool = False  # an idea for one edit

    @property
    def stands(self) -> bool:
        """Whether it holds for every edit."""
        return not (self.withdrawn or self.once)


class State(Struct, kw_only=True):
    tag: str = ""
    imported: bool = False  # read from another tool's files or from git alone, and not from a journal
    settings: Settings = Settings()
    conditions: Conditions | None = None
    software: int = 0  # how often the software or the clock has changed; runs compare only within one value
    same_files_since: int = 0  # the first value of `software` with the present data and held-out command
    files_changed: FilesChanged | None = None  # the latest
    old_outputs: str = ""
    start: str = ""  # this and the next four are as in Created
    carried: bool = False
    inherited: tuple[str, ...] = ()
    tried: Tried | None = None
    remarks: tuple[str, ...] = ()
    created: float = 0.0
    updated: float = 0.0
    elapsed: float = 0.0  # from `created` to `updated`, without the steps back of the machine's clock
    version: int = 0  # grows with every change
    experiments: list[Experiment] = []  # an experiment's id is its index
    best_id: int | None = None
    best_history: list[int] = []  # every experiment that has been the best, in order
    pending: dict[int, None] = {}  # ids, oldest first
    awaited: list[int] = []  # the user's edits that a stopped campaign is to decide too, oldest first
    in_flight: dict[int, Run] = {}  # by experiment id
    ideas: int = 0
    ideas_before_best: int = 0  # that were decided by the time it became the best
    pairs_asked: int = 0  # of verification runs, for the present best
    studies: list[Study] = []
    study: Study | None = None  # the one under way
    variants: list[Variant] = []  # of all studies
    pid: int | None = None
    stopped: Stopped | None = None
    pause: Paused | None = None
    streaks: dict[str, int] = {}  # for each kind that has paused the campaign, the next id at that time
    deadline: float | None = None
    away: AgentAway | None = None
    faults: dict[int, WorkerFailed] = {}  # by worker
    usage: Usage = Usage()
    dry_runs: int = 0
    dry_run_seconds: float = 0.0
    messages: list[Message] = []
    notebook: str = ""
    fresh_start: int = 0  # the id of the first experiment since the notebook was last emptied after a stall
    replies: dict[str, Acknowledged] = {}  # by command id

    @property
    def branch(self) -> str:
        return f"autoresearch/{self.tag}"

    @property
    def best(self) -> Experiment | None:
        return None if self.best_id is None else self.experiments[self.best_id]

    @property
    def is_as_tried(self) -> bool:
        """Whether what earlier campaigns tried would fare the same here."""
        is_alike = self.tried and self.conditions and self.tried.fingerprints == self.conditions.fingerprints
        return bool(is_alike) and not self.same_files_since

    def tried_before(self, base: int) -> dict[str, str]:
        """The outcome of each edit of this code in earlier campaigns, by its fingerprint."""
        outcomes = self.tried.outcomes if self.tried and self.is_as_tried else {}
        return outcomes.get(self.experiments[base].code.fingerprint, {})

    def experiment(self, number: int) -> Experiment:
        """For an id that the user gave."""
        if not 0 <= number < len(self.experiments):
            raise UserError(f"There is no experiment #{number}.")
        return self.experiments[number]

    def require_best(self) -> Experiment:
        if self.best is None:
            raise UserError("The baseline has not been measured yet.")
        return self.best

    def subject(self, experiment: int, variant: int | None) -> Experiment:
        """What a run is a run of."""
        return self.experiments[experiment] if variant is None else self.variants[variant]

    def base_of(self, experiment: Experiment) -> Experiment | None:
        return None if experiment.code.base is None else self.experiments[experiment.code.base]

    def gain(self, before: float, after: float) -> float:
        """Positive where `after` is the better score."""
        return before - after if self.settings.goal == "min" else after - before

    def is_measured(self, experiment: Experiment) -> bool:
        """Whether it has a score, and a full run with the present software to compare others with."""
        if experiment.score is None or not self.software:
            return experiment.score is not None
        runs = (run for run in reversed(experiment.runs) if run.software == self.software)
        return any(run.kind != "trial" and run.score is not None for run in runs)

    def needs_check(self, experiment: Experiment) -> bool:
        """Whether its commit has yet to pass the present --check, on the present data and tests."""
        if not (check := self.settings.check):
            return False
        runs = (run for run in experiment.finished() if run.software >= self.same_files_since)
        return not any(run.result and run.result.check == check for run in runs)

    def on_present_files(self, experiment: Experiment) -> list[Run]:
        """Its full runs that have scored since the data last changed."""
        runs = (run for run in experiment.finished() if run.software >= self.same_files_since)
        return [run for run in runs if run.kind != "trial" and run.score is not None]

    def usual_result(self) -> Result | None:
        """What limits are taken from: the baseline's result or, once the data has changed, a best's."""
        if not self.same_files_since:
            return self.experiments[0].full_result()
        runs = (
            run for number in self.best_history for run in self.on_present_files(self.experiments[number])
        )
        return next((run.result for run in runs), None)

    def standing_keeps(self) -> list[Experiment]:
        """The ideas that the best is made of, oldest first."""
        bests = (self.experiments[number] for number in dict.fromkeys(self.best_history))
        return [each for each in bests if each.kind == "idea" and each.status == "kept"]

    def undecided(self) -> list[Experiment]:
        return [self.experiments[number] for number in self.pending]

    def waiting(self) -> list[Experiment]:
        return [experiment for experiment in self.undecided() if experiment.question]

    def answer_due(self, question: Asked) -> float | None:
        """When the question falls to the judge. Unapproved code never runs, so those wait for ever."""
        return question.at + self.settings.ask_timeout if question.about == "keep" else None

    def running_state(self, alive: bool) -> tuple[RunningState, str]:
        """The campaign's state in a word, and why."""
        if self.stopped:
            return "stopped", self.stopped.reason
        if not alive:
            return "stopped", "the supervisor died" if self.pid else "not started yet"
        for experiment in self.waiting():
            assert experiment.question
            return "waiting", f"#{experiment.id} needs approval to {experiment.question.about}"
        if self.pause is not None:
            return ("running", "pausing after this run") if self.in_flight else ("paused", self.pause.reason)
        return "running", "; ".join(
            trouble.reason for trouble in (*self.faults.values(), self.away) if trouble
        )
