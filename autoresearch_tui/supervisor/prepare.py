"""Gets the machine ready, holds a campaign to its first conditions, and commits its baseline."""

import threading

import msgspec

from harness.protocol import FULL_TFLOPS

from ..campaign import events as e
from ..campaign.preconditions import require_consent
from ..campaign.settings import HARNESS
from ..campaign.state import State
from ..campaign.storage.reader import CampaignReader
from ..campaign.values import Conditions
from ..errors import UserError
from ..runner.base import Preparation, ProgressCallback, Runner
from ..runner.builtin import installed
from ..script.constants import rewrite
from ..script.edits import script_of, with_script
from . import scratch
from .storage import commits


def refusal_to_resume(state: State, difference: str) -> UserError:
    return UserError(
        f"Campaign {state.tag} cannot resume with {difference}: its scores would not compare. "
        f"For a new campaign from your files on disk, give a new --tag. "
        f"To start it from this one's best code, add --from {state.tag}."
    )


def prepare(
    campaign: CampaignReader, runner: Runner, progress: ProgressCallback, cancel: threading.Event
) -> Preparation:
    with scratch.fresh(campaign.folder) as code:
        campaign.git.export(campaign.state.start, code)
        if _ran_on_own_copy(campaign.state) and not installed.holds_released_copy(code):
            raise refusal_to_resume(
                campaign.state, f"the installed harness, since it ran on a changed {HARNESS}/"
            )
        return runner.prepare(code, progress, cancel, _sized_for(campaign.state))


def _sized_for(state: State) -> int | None:
    """A campaign keeps its scored tokens. One that stored no speed had those of the fastest device."""
    return (state.conditions.tflops or FULL_TFLOPS) if state.best and state.conditions else None


def _ran_on_own_copy(state: State) -> bool:
    """Such a campaign has no scoring version. That of the released copy is 1."""
    here = state.conditions
    return bool(state.best and here and not state.settings.own_script and here.scoring_version is None)


def events_after(campaign: CampaignReader, preparation: Preparation) -> list[e.Event]:
    state, conditions = campaign.state, preparation.conditions
    conditions = msgspec.structs.replace(conditions, remarks=(*conditions.remarks, *state.remarks))
    if state.best and (before := state.conditions):
        _require_comparable(state, before, conditions)
        conditions = _on_the_same_clock(before, conditions)
        if changes := [name for name, new in conditions.software.items() if before.software.get(name) != new]:
            changed_parts = " and ".join(changes) if before.software else "harness"  # 0.1.0 stored none
            remark = (
                f"Runs may have another speed than before, with another {changed_parts}. "
                f"The best, #{state.best_id}, is measured again, and ideas are compared with new runs only."
            )
            conditions = msgspec.structs.replace(conditions, remarks=(remark, *conditions.remarks))
    require_consent(state.settings, conditions)
    changed = [e.Prepared(conditions=conditions)] if conditions != state.conditions else []
    return [*changed, *_baseline(campaign, preparation)]


def _on_the_same_clock(before: Conditions, now: Conditions) -> Conditions:
    """A campaign keeps the speed that it first took as usual, and a GPU that proved unsteady stays so."""
    if not before.reference_seconds:
        return now
    return msgspec.structs.replace(
        now, reference_seconds=before.reference_seconds, wall_clock=before.wall_clock
    )


def _require_comparable(state: State, before: Conditions, now: Conditions) -> None:
    if now.scoring_version not in (None, before.scoring_version or 1):
        raise refusal_to_resume(
            state, "this version of autoresearch-tui, which computes the score differently"
        )
    for name, fingerprint in before.fingerprints.items():
        if now.fingerprints.get(name, fingerprint) != fingerprint:
            was = f" (it ran on {before.device})" if name == "device" else ""
            raise refusal_to_resume(state, f"{'other' if name == 'data' else 'another'} {name}{was}")


def _baseline(campaign: CampaignReader, preparation: Preparation) -> list[e.Event]:
    state = campaign.state
    if state.best:
        return []
    original = campaign.files_at(state.start)
    files = with_script(original, rewrite(script_of(original), preparation.sizes))
    body = f"Sized for {preparation.conditions.device}." if files != original else ""
    if not state.experiments:
        return [commits.opened(campaign, files, "baseline", author="user", kind="baseline", body=body)]
    experiment = state.experiments[0]
    if experiment.status == "pending" and experiment.code.parent == state.start and state.conditions:
        return []
    # The commit must differ from the one that failed, even within the second, or it would inherit its runs.
    message = commits.message(0, "baseline", f"{body} Start {len(experiment.earlier) + 2}.")
    return [
        e.Amended(experiment=0, why="repair", code=commits.commit(campaign, files, message, None)),
        e.Decided(experiment=0, status="pending", by="judge", reason=""),
    ]
