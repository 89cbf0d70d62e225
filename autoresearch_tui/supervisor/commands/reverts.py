"""The commands that change the best code: revert, undo and overrule. The branch only moves forward."""

from ...campaign import events as e
from ...campaign.preconditions import revert_of
from ...campaign.state import Experiment, State
from ...campaign.storage.reader import CampaignReader
from ...campaign.values import Status
from ...errors import UserError
from ...script.edits import Files
from ..storage import commits

Outcome = tuple[str, list[e.Event]]  # the reply, and what happens


class RevertConflict(UserError):
    """Later keeps changed the same code, so a rewind is the only way to take this one out."""


def revert(campaign: CampaignReader, keep: Experiment) -> Outcome:
    if keep.kind == "revert":
        return undo(campaign, keep)
    if (files := _without(campaign, keep)) is None:
        raise RevertConflict(
            f"#{keep.id} conflicts with a later keep, so nothing was changed. "
            f"`autoresearch revert {keep.id} --rewind` goes back to just before it."
        )
    numbers = [keep.id, *(keep.targets if keep.kind == "undo" else ())]
    return take_out(campaign, files, f"Revert #{keep.id}: {keep.description}", numbers)


def rewind(campaign: CampaignReader, keep: Experiment) -> Outcome:
    bests, files = campaign.state.best_history, campaign.files_at(keep.code.parent)
    return take_out(campaign, files, f"Revert #{keep.id} and every later keep", bests[bests.index(keep.id) :])


def take_out(campaign: CampaignReader, files: Files, description: str, numbers: list[int]) -> Outcome:
    targets = tuple(number for number in numbers if campaign.state.experiments[number].status == "kept")
    new = commits.opened(campaign, files, description, author="user", kind="revert", targets=targets)
    reason = f"taken out by you in #{new.experiment}"
    gone = _overturned(campaign.state, targets, "reverted", reason)
    reply = f"Reverted {_names(targets)}. #{new.experiment} is the best now, and is measured next."
    return reply, [new, *gone, *_made_best(new.experiment, "your revert")]


def undo(campaign: CampaignReader, experiment: Experiment) -> Outcome:
    files = _without(campaign, experiment)
    if files is None:
        raise UserError(f"A later keep changed the same code as #{experiment.id}, so it cannot be undone.")
    names = _names(experiment.targets)
    new = commits.opened(
        campaign, files, f"Restore {names}", author="user", kind="undo", targets=experiment.targets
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
    if experiment.promoted:
        return undo(campaign, revert_of(state, experiment))
    kept = _made_best(experiment.id, "you overruled the verdict")
    if experiment.code.base == state.best_id:
        return f"Kept #{experiment.id}.", kept
    merged = commits.merged(campaign, experiment, applied_to_best(campaign, experiment))
    return f"Kept #{experiment.id}, merged onto #{state.best_id}. It is measured next.", [merged, *kept]


def applied_to_best(campaign: CampaignReader, experiment: Experiment) -> Files:
    files = commits.on_best(campaign, experiment)
    if files is None:
        raise UserError(
            f"#{experiment.id} conflicts with the best, #{campaign.state.best_id}, so nothing was changed."
        )
    if commits.is_best(campaign, files):
        raise UserError(f"The best already has the change of #{experiment.id}.")
    return files


def _without(campaign: CampaignReader, experiment: Experiment) -> Files | None:
    return commits.carried_over(campaign, experiment.code.commit, campaign.files_at(experiment.code.parent))


def _overturned(state: State, numbers: tuple[int, ...], status: Status, reason: str) -> list[e.Event]:
    """The user changes their status; what the runs showed stays true."""
    experiments = (state.experiments[number] for number in numbers)
    return [
        e.Decided(
            experiment=experiment.id, status=status, by="user", reason=reason, evidence=experiment.evidence
        )
        for experiment in experiments
    ]


def _names(numbers: tuple[int, ...]) -> str:
    return ", ".join(f"#{number}" for number in numbers)


def _made_best(number: int, reason: str) -> list[e.Event]:
    return [
        e.Decided(experiment=number, status="kept", by="user", reason=reason),
        e.Promoted(experiment=number),
    ]
