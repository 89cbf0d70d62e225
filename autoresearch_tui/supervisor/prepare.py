"""Gets the machine ready, holds a campaign to its first conditions, and commits its baseline."""

import threading

import msgspec

from ..campaign import events as e
from ..campaign.reader import CampaignReader
from ..campaign.settings import HARNESS
from ..campaign.state import State
from ..errors import UserError
from ..runner.base import Preparation, ProgressCallback, Runner
from ..script.constants import apply_sizes
from . import commits, scratch
from .handlers import require_consent


def refusal_to_resume(state: State, difference: str) -> UserError:
    return UserError(
        f"Campaign {state.tag} cannot resume with {difference}: its scores would not compare. "
        f"Add --from {state.tag} to start a new campaign from its best code."
    )


def prepare(
    campaign: CampaignReader, runner: Runner, progress: ProgressCallback, cancel: threading.Event
) -> Preparation:
    with scratch.fresh(campaign.folder) as code:
        campaign.git.export(campaign.state.start, code)
        return runner.prepare(code, progress, cancel)


def prepared(campaign: CampaignReader, preparation: Preparation) -> list[e.Event]:
    state, conditions = campaign.state, preparation.conditions
    if not state.settings.own_script:
        harness = {"harness": campaign.git.resolve(f"{state.start}:{HARNESS}") or ""}
        conditions = msgspec.structs.replace(conditions, fingerprints=conditions.fingerprints | harness)
    if state.best and (before := state.conditions):
        for name, fingerprint in before.fingerprints.items():
            if conditions.fingerprints.get(name, fingerprint) != fingerprint:
                was = f" (it ran on {before.device})" if name == "device" else ""
                raise refusal_to_resume(state, f"{'other' if name == 'data' else 'another'} {name}{was}")
    require_consent(state.settings, conditions)
    changed = [e.Prepared(conditions=conditions)] if conditions != state.conditions else []
    return [*changed, *_baseline(campaign, preparation)]


def _baseline(campaign: CampaignReader, preparation: Preparation) -> list[e.Event]:
    state = campaign.state
    if state.best:
        return []
    original = commits.script_at(campaign, state.start)
    script = apply_sizes(original, preparation.sizes) if preparation.sizes else original
    body = f"Sized for {preparation.conditions.device}." if script != original else ""
    if not state.experiments:
        return [commits.opened(campaign, script, "baseline", author="user", kind="baseline", body=body)]
    experiment = state.experiments[0]
    if experiment.status == "pending" and experiment.code.parent == state.start and state.conditions:
        return []
    # The commit must differ from the one that failed, even within the second, or it would inherit its runs.
    message = commits.message(0, "baseline", f"{body} Start {len(experiment.earlier) + 2}.")
    return [
        e.Amended(experiment=0, why="repair", code=commits.commit(campaign, script, message, None)),
        e.Decided(experiment=0, status="pending", by="judge", reason=""),
    ]
