"""Another tool's experiments, whatever file they came from, and the State that they make."""

from dataclasses import dataclass, field

from msgspec import Struct

from ..campaign.settings import Goal, Settings
from ..campaign.state import Experiment, Run, State
from ..campaign.values import Code, Result, Status
from ..text import one_line, plural

QUOTED_LINES = 5  # lines that a warning quotes


class Row(Struct, kw_only=True, gc=False):
    commit: str = ""
    score: float | None = None
    status: Status = "other"
    status_as_written: str = ""
    description: str = ""
    memory_gb: float | None = None
    at: float | None = None
    incomparable: str = ""  # why its score cannot be compared with the others


@dataclass
class ImportedHistory:
    metric: str
    goal: Goal | None = None  # None until there is a score to rank, unless the file or the name tells
    rows: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    commits_keeps_only: bool = False  # any other row then names the commit that its loop stayed on


def quote_lines(fault: str, numbers: list[int], lines: list[str]) -> list[str]:
    """A warning that counts the lines with a fault, and one that shows each of the first few."""
    if not numbers:
        return []
    shown = [
        f"line {number}: {one_line(lines[number - 1], 100)}" for number in sorted(numbers)[:QUOTED_LINES]
    ]
    return [f"{plural(len(numbers), 'line')} {fault}:", *shown]


def state_of(history: ImportedHistory, file: str) -> State:
    settings = Settings(metric=history.metric, goal=history.goal or "min", file=file)
    state = State(imported=True, settings=settings)
    # A table with no verdicts still has a best score.
    counted = (
        "kept" if any(row.status == "kept" and not row.incomparable for row in history.rows) else "other"
    )
    base: Experiment | None = None
    for row in history.rows:
        experiment = _experiment(len(state.experiments), row, None if row.incomparable else base)
        state.experiments.append(experiment)
        if row.status == counted and not row.incomparable:
            experiment.kind = "idea" if base else "baseline"
            experiment.promoted = counted == "kept"
            base = experiment
            promote_if_best(state, experiment)
    state.ideas = sum(experiment.kind == "idea" for experiment in state.experiments)
    return state


def promote_if_best(state: State, experiment: Experiment) -> None:
    """Other loops keep worse scores too, so the best need not be the last keep. A tie goes to the later."""
    best = state.best.score if state.best else None
    if experiment.score is not None and (best is None or state.gain(best, experiment.score) >= 0):
        state.best_id = experiment.id
        state.best_history.append(experiment.id)


def _experiment(number: int, row: Row, base: Experiment | None) -> Experiment:
    result = Result(score=row.score, memory_gb=row.memory_gb, spoiled=row.incomparable)
    return Experiment(
        id=number,
        code=Code(commit=row.commit, parent=base.code.commit if base else "", base=base.id if base else None),
        description=row.description,
        runs=[Run(number, number=1, commit=row.commit, result=result)],
        score=None if row.incomparable else row.score,
        status=row.status,
        status_as_written=row.status_as_written,
        reason=row.incomparable,
        opened=row.at or 0.0,
        decided=row.at,
    )
