"""The commands that change the best code: revert, undo and overrule. The branch only moves forward."""

from ..campaign import events as e
from ..campaign.errors import Problem
from ..campaign.reader import Campaign
from ..campaign.state import Experiment, State
from ..campaign.values import Status
from . import edits

Outcome = tuple[str, list[e.Event]]  # the reply, and what happens


def revert(campaign: Campaign, row: Experiment, rewind: bool) -> Outcome:
    state = campaign.state
    if row.kind == "baseline":
        raise Problem("The baseline cannot be reverted: there is nothing before it.")
    if row.status != "kept":
        raise Problem(f"#{row.id} is {row.status}, and only a kept experiment can be reverted.")
    if rewind:
        return _rewind(campaign, row)
    if row.kind == "revert":
        return undo(campaign, row)
    script = _without(campaign, row)
    if script is None:
        raise Problem(
            f"#{row.id} conflicts with a later keep, so nothing was changed. "
            f"`autoresearch revert {row.id} --rewind` goes back to just before it."
        )
    rows = [row, *(state.experiments[number] for number in row.targets if row.kind == "undo")]
    return _take_out(campaign, script, f"Revert #{row.id}: {row.description}", rows)


def _rewind(campaign: Campaign, row: Experiment) -> Outcome:
    state = campaign.state
    later = [state.experiments[number] for number in state.line[state.line.index(row.id) :]]
    script = edits.script_at(campaign, row.code.parent)
    return _take_out(campaign, script, f"Revert #{row.id} and every later keep", later)


def _take_out(campaign: Campaign, script: str, description: str, rows: list[Experiment]) -> Outcome:
    targets = tuple(row.id for row in rows if row.status == "kept")
    new = edits.opened(campaign, script, description, author="user", kind="revert", targets=targets)
    reason = f"taken out by you in #{new.experiment}"
    gone = _overturned(campaign.state, targets, "reverted", reason)
    reply = f"Reverted {_names(targets)}. #{new.experiment} is the best now, and is measured next."
    return reply, [new, *gone, *_made_best(new.experiment, "your revert")]


def undo(campaign: Campaign, row: Experiment) -> Outcome:
    if row.kind != "revert" or row.status != "kept":
        raise Problem(f"#{row.id} is not a revert that is still in force.")
    script = _without(campaign, row)
    if script is None:
        raise Problem(f"A later keep changed the same code as #{row.id}, so it cannot be undone.")
    names = _names(row.targets)
    new = edits.opened(campaign, script, f"Restore {names}", author="user", kind="undo", targets=row.targets)
    reason = f"restored by you in #{new.experiment}"
    back = _overturned(campaign.state, row.targets, "kept", reason)
    undone = e.Decided(experiment=row.id, status="reverted", by="user", reason=f"undone in #{new.experiment}")
    reply = f"Restored {names}. #{new.experiment} is the best now, and is measured next."
    return reply, [new, undone, *back, *_made_best(new.experiment, "your undo")]


def overrule(campaign: Campaign, row: Experiment) -> Outcome:
    state = campaign.state
    if row.status != "reverted":
        raise Problem(f"#{row.id} is {row.status}, and only a reverted experiment can be kept after all.")
    if row.promoted:
        return undo(campaign, _revert_of(state, row))
    if all(run.score is None for run in row.runs):
        raise Problem(f"#{row.id} has never finished a run; `autoresearch retry {row.id}` measures it first.")
    if row.id in state.in_flight:
        raise Problem(f"#{row.id} is being run; try again when that has finished.")
    kept = _made_best(row.id, "you overruled the verdict")
    if row.code.base == state.best_id:
        return f"Kept #{row.id}.", kept
    merged = edits.merged(campaign, row, applied_to_best(campaign, row))
    return f"Kept #{row.id}, merged onto #{state.best_id}. It is measured next.", [merged, *kept]


def applied_to_best(campaign: Campaign, row: Experiment) -> str:
    script = edits.on_best(campaign, row)
    if script is None:
        raise Problem(
            f"#{row.id} conflicts with the best, #{campaign.state.best_id}, so nothing was changed."
        )
    if edits.is_best(campaign.state, script):
        raise Problem(f"The best already has the change of #{row.id}.")
    return script


def _revert_of(state: State, row: Experiment) -> Experiment:
    for other in (state.experiments[number] for number in reversed(state.line)):
        if other.kind == "revert" and other.status == "kept" and other.targets == (row.id,):
            return other
    raise Problem(f"#{row.id} was not reverted by itself; `autoresearch retry {row.id}` tries it again.")


def _without(campaign: Campaign, row: Experiment) -> str | None:
    return edits.carried_over(campaign, row.code.commit, edits.script_at(campaign, row.code.parent))


def _overturned(state: State, numbers: tuple[int, ...], status: Status, reason: str) -> list[e.Event]:
    """The user changes their status; what the runs showed stays true."""
    rows = (state.experiments[number] for number in numbers)
    return [
        e.Decided(experiment=row.id, status=status, by="user", reason=reason, evidence=row.evidence)
        for row in rows
    ]


def _names(numbers: tuple[int, ...]) -> str:
    return ", ".join(f"#{number}" for number in numbers)


def _made_best(number: int, reason: str) -> list[e.Event]:
    return [
        e.Decided(experiment=number, status="kept", by="user", reason=reason),
        e.Promoted(experiment=number),
    ]
