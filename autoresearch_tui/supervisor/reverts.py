"""The commands that change the best code: revert, undo and overrule. The branch only moves forward."""

from ..campaign import events as e
from ..campaign.reader import CampaignReader
from ..campaign.state import Experiment, State
from ..campaign.values import Status
from ..errors import UserError
from . import commits

Outcome = tuple[str, list[e.Event]]  # the reply, and what happens


def revert(campaign: CampaignReader, experiment: Experiment, rewind: bool) -> Outcome:
    state = campaign.state
    if experiment.kind == "baseline":
        raise UserError("The baseline cannot be reverted: there is nothing before it.")
    if experiment.status != "kept":
        raise UserError(
            f"#{experiment.id} is {experiment.status}, and only a kept experiment can be reverted."
        )
    if rewind:
        return _rewind(campaign, experiment)
    if experiment.kind == "revert":
        return undo(campaign, experiment)
    script = _without(campaign, experiment)
    if script is None:
        raise UserError(
            f"#{experiment.id} conflicts with a later keep, so nothing was changed. "
            f"`autoresearch revert {experiment.id} --rewind` goes back to just before it."
        )
    rows = [
        experiment,
        *(state.experiments[number] for number in experiment.targets if experiment.kind == "undo"),
    ]
    return _take_out(campaign, script, f"Revert #{experiment.id}: {experiment.description}", rows)


def _rewind(campaign: CampaignReader, experiment: Experiment) -> Outcome:
    state = campaign.state
    later = [
        state.experiments[number] for number in state.best_history[state.best_history.index(experiment.id) :]
    ]
    script = commits.script_at(campaign, experiment.code.parent)
    return _take_out(campaign, script, f"Revert #{experiment.id} and every later keep", later)


def _take_out(campaign: CampaignReader, script: str, description: str, rows: list[Experiment]) -> Outcome:
    targets = tuple(experiment.id for experiment in rows if experiment.status == "kept")
    new = commits.opened(campaign, script, description, author="user", kind="revert", targets=targets)
    reason = f"taken out by you in #{new.experiment}"
    gone = _overturned(campaign.state, targets, "reverted", reason)
    reply = f"Reverted {_names(targets)}. #{new.experiment} is the best now, and is measured next."
    return reply, [new, *gone, *_made_best(new.experiment, "your revert")]


def undo(campaign: CampaignReader, experiment: Experiment) -> Outcome:
    if experiment.kind != "revert" or experiment.status != "kept":
        raise UserError(f"#{experiment.id} is not a revert that is still in force.")
    script = _without(campaign, experiment)
    if script is None:
        raise UserError(f"A later keep changed the same code as #{experiment.id}, so it cannot be undone.")
    names = _names(experiment.targets)
    new = commits.opened(
        campaign, script, f"Restore {names}", author="user", kind="undo", targets=experiment.targets
    )
    reason = f"restored by you in #{new.experiment}"
    back = _overturned(campaign.state, experiment.targets, "kept", reason)
    undone = e.Decided(
        experiment=experiment.id, status="reverted", by="user", reason=f"undone in #{new.experiment}"
    )
    reply = f"Restored {names}. #{new.experiment} is the best now, and is measured next."
    return reply, [new, undone, *back, *_made_best(new.experiment, "your undo")]


def overrule(campaign: CampaignReader, experiment: Experiment) -> Outcome:
    state = campaign.state
    if experiment.status != "reverted":
        raise UserError(
            f"#{experiment.id} is {experiment.status}, and only a reverted experiment can be kept after all."
        )
    if experiment.promoted:
        return undo(campaign, _revert_of(state, experiment))
    if all(run.score is None for run in experiment.runs):
        raise UserError(
            f"#{experiment.id} has never finished a run; "
            f"`autoresearch retry {experiment.id}` measures it first."
        )
    if experiment.id in state.in_flight:
        raise UserError(f"#{experiment.id} is being run; try again when that has finished.")
    kept = _made_best(experiment.id, "you overruled the verdict")
    if experiment.code.base == state.best_id:
        return f"Kept #{experiment.id}.", kept
    merged = commits.merged(campaign, experiment, applied_to_best(campaign, experiment))
    return f"Kept #{experiment.id}, merged onto #{state.best_id}. It is measured next.", [merged, *kept]


def applied_to_best(campaign: CampaignReader, experiment: Experiment) -> str:
    script = commits.on_best(campaign, experiment)
    if script is None:
        raise UserError(
            f"#{experiment.id} conflicts with the best, #{campaign.state.best_id}, so nothing was changed."
        )
    if commits.is_best(campaign.state, script):
        raise UserError(f"The best already has the change of #{experiment.id}.")
    return script


def _revert_of(state: State, experiment: Experiment) -> Experiment:
    for other in (state.experiments[number] for number in reversed(state.best_history)):
        if other.kind == "revert" and other.status == "kept" and other.targets == (experiment.id,):
            return other
    raise UserError(
        f"#{experiment.id} was not reverted by itself; `autoresearch retry {experiment.id}` tries it again."
    )


def _without(campaign: CampaignReader, experiment: Experiment) -> str | None:
    return commits.carried_over(
        campaign, experiment.code.commit, commits.script_at(campaign, experiment.code.parent)
    )


def _overturned(state: State, numbers: tuple[int, ...], status: Status, reason: str) -> list[e.Event]:
    """The user changes their status; what the runs showed stays true."""
    rows = (state.experiments[number] for number in numbers)
    return [
        e.Decided(
            experiment=experiment.id, status=status, by="user", reason=reason, evidence=experiment.evidence
        )
        for experiment in rows
    ]


def _names(numbers: tuple[int, ...]) -> str:
    return ", ".join(f"#{number}" for number in numbers)


def _made_best(number: int, reason: str) -> list[e.Event]:
    return [
        e.Decided(experiment=number, status="kept", by="user", reason=reason),
        e.Promoted(experiment=number),
    ]
