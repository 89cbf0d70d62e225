"""The paid agents that this machine could use. Nothing is started, and no login is read."""

import os
import shutil
from dataclasses import dataclass

from ..campaign.settings import Settings
from ..campaign.values import Conditions
from ..registry import AGENTS

WORTHWHILE_BUDGET = 300  # in shorter runs an idea costs more than its result is worth


@dataclass(frozen=True)
class AgentOffer:
    title: str
    detail: str
    options: dict[str, str]  # settings to start a campaign with


def available_agents(conditions: Conditions | None) -> list[AgentOffer]:
    found = []
    for name, kind in AGENTS.items():
        if os.environ.get(kind.key_variable, "").strip():
            found.append((name, kind.title, f"with the key in {kind.key_variable}"))
        elif any(map(shutil.which, kind.programs)):
            found.append((name, kind.title, "with your subscription or key, paying"))
    options = _conditions_for_paid_agent(conditions)
    runs = f" Runs of {options['budget']} s on {options['data']}." if options else ""
    cap = f"up to ${Settings().max_cost:g} a campaign"
    return [
        AgentOffer(
            f"Let {title} do the research",
            f"It edits the whole script, {payment} {cap}.{runs}",
            {"agent": name, **options},
        )
        for name, title, payment in found
    ]


def _conditions_for_paid_agent(conditions: Conditions | None) -> dict[str, str]:
    """Nothing for the user's own script, whose budget and data are its own business."""
    if conditions is None or conditions.self_reported or conditions.budget is None:
        return {}
    if conditions.data != "starter":
        return {}  # a GPU's default, or the user's own choice
    data = "climbmix" if conditions.device_kind == "cuda" else "tinystories"
    return {"budget": f"{max(conditions.budget, WORTHWHILE_BUDGET):g}", "data": data}
