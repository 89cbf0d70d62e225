"""What the campaign has shown about the constants. Derived from the journal, so the tuner stores nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...campaign.metrics import broke_a_rule
from ...campaign.state import MICRO_BATCH, Experiment, Run, State
from ...errors import Cancelled
from ...script.constants import differs_only_in_constants, rewritten
from ...script.edits import Files, changed_paths
from ...summaries.summary import gain_of
from ..base import Task
from .parameter import Key, Parameter

WINDOW = 160  # experiments that are learnt from

Outcome = Literal["scored", "failed its trial", "crashed", "in flight", "unknown"]


class Move(NamedTuple):
    """A change of one parameter."""

    parameter: Parameter
    before: Any
    after: Any

    @property
    def steps(self) -> float:
        return self.parameter.position(self.after) - self.parameter.position(self.before)


@dataclass(frozen=True)
class Observation:
    """One experiment that changed nothing but constants."""

    experiment: Experiment
    moves: tuple[Move, ...]
    outcome: Outcome
    gain: float = 0.0  # over its base, at the full budget; only where it scored

    @property
    def finished(self) -> bool:
        """Whether it ended in a way that says something about its moves."""
        return self.outcome not in ("in flight", "unknown")


class _Edit(NamedTuple):
    changes: dict[Key, tuple[Any, Any]]
    constants_only: bool


# By the commits before and after. These never change, so all tasks and threads share it.
_EDITS: dict[tuple[str, str], _Edit] = {}


class History:
    """The recent experiments as observations, and the moves that the user vetoed."""

    def __init__(self, task: Task, parameters: Sequence[Parameter]) -> None:
        self.task, self.state = task, task.campaign.state
        self.parameters = {parameter.key: parameter for parameter in parameters}
        ideas = [one for one in self.state.experiments[-WINDOW:] if one.kind == "idea" and parameters]
        self.observations = [observation for idea in ideas if (observation := self._observation(idea))]
        self.vetoes = [move for one in _vetoed(self.state) for move in self._moves(self._edit(one))]

    def ties(self) -> Counter[Parameter]:
        """For each parameter that has shown no effect, how often it tied exactly.

        An idea need not share a seed with its base, so ties among the parameter's own values count too.
        Choices are left out, since the next one may differ from those that tied.
        """
        ties, effective = Counter[Parameter](), set[Parameter]()
        alone: defaultdict[tuple[Parameter, object], list[object]] = defaultdict(list)
        for one in self.observations:
            idea, moved = one.experiment, [move.parameter for move in one.moves]
            base, runs = self.state.base_of(idea), [run for run in idea.runs if run.score is not None]
            if base and {*map(_figures, runs)} & {*map(_figures, base.runs)}:
                ties.update(moved)
            elif idea.promoted or (one.outcome == "crashed" and len(moved) == 1):
                effective.update(moved)
            if runs and len(moved) == 1:
                alone[moved[0], (idea.code.base, runs[0].seed, runs[0].budget)].append(_figures(runs[0]))
        for (parameter, _), figures in alone.items():
            ties[parameter] = max(ties[parameter], len(figures) - 1)
            if len({*figures}) > 1:
                effective.add(parameter)
        return Counter({one: count for one, count in ties.items() if not (one in effective or one.options)})

    def _observation(self, experiment: Experiment) -> Observation | None:
        edit = self._edit(experiment)
        moves = tuple(self._moves(edit))
        others = {key[:2] for key in edit.changes} - {move.parameter.key[:2] for move in moves}
        if not moves or any(name != MICRO_BATCH for _, name in others) or not edit.constants_only:
            return None
        if broke_a_rule(self.state, experiment):
            return Observation(experiment, moves, "crashed")
        if experiment.status != "crashed" and (gain := gain_of(self.state, experiment)) is not None:
            return Observation(experiment, moves, "scored", gain)
        return Observation(experiment, moves, _scoreless_outcome(experiment))

    def _moves(self, edit: _Edit) -> Iterator[Move]:
        for key, (before, after) in edit.changes.items():
            parameter = self.parameters.get(key)
            if (
                parameter
                and parameter.has_position(before)
                and parameter.has_position(after)
                and Move(parameter, before, after).steps
            ):
                yield Move(parameter, before, after)

    def _edit(self, experiment: Experiment) -> _Edit:
        base = self.state.base_of(experiment)
        commits = base.code.commit if base else experiment.code.parent, experiment.code.commit
        if commits not in _EDITS:
            if self.task.cancel.is_set():
                raise Cancelled
            old, new = (self.task.campaign.files(commit) or {} for commit in commits)
            _EDITS[commits] = _edit_between(old, new)
        return _EDITS[commits]


def _edit_between(old: Files, new: Files) -> _Edit:
    changes: dict[Key, tuple[Any, Any]] = {}
    constants_only = True
    for path in changed_paths(old, new):
        before, after = old.get(path, ""), new.get(path, "")
        for was, now in rewritten(before, after, path):
            changes[path, now.name, None] = was.value, now.value
            if isinstance(was.value, tuple) and isinstance(now.value, tuple):
                pairs = enumerate(zip(was.value, now.value, strict=False))
                changes |= {(path, now.name, index): pair for index, pair in pairs}
        constants_only &= differs_only_in_constants(before, after, path)
    return _Edit({key: pair for key, pair in changes.items() if pair[0] != pair[1]}, constants_only)


def _figures(run: Run) -> object:
    """Equal for runs that went the same way."""
    return run.result and (run.score, run.result.last_loss)


def _scoreless_outcome(experiment: Experiment) -> Outcome:
    if experiment.status == "pending":
        return "in flight"
    results = [run.result for run in experiment.runs if run.result]
    if experiment.status == "crashed":
        return "unknown" if results and (results[-1].cause == "launch" or results[-1].spoiled) else "crashed"
    tried = experiment.by == "judge" and results and experiment.runs[-1].kind == "trial"
    return "failed its trial" if tried else "unknown"


def _vetoed(state: State) -> list[Experiment]:
    """What the user reverted, rejected or aborted, however long ago. An undo makes it `kept` again."""
    return [
        one
        for one in state.experiments
        if one.by == "user" and one.status == "reverted" and one.kind == "idea"
    ]
