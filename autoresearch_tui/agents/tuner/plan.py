"""What the tuner will change and what it will leave alone, in sentences for the user."""

from pathlib import Path

from ...campaign.repository import editable
from ...campaign.settings import Settings
from ...registry import DEFAULT_AGENT
from ...script.edits import Files
from ...text import listed
from .space import Space, space


def plan(files: Files, settings: Settings, workspace: Path | None = None) -> list[str]:
    """For a campaign that starts from these editable files. `space(...).parameters` is what it will tune."""
    found = space(files, settings, workspace)
    if not found.parameters:
        return [*found.problems, nothing_to_tune(found, settings)]
    tuned = f"The tuner will change {listed([parameter.name for parameter in found.parameters], 12)}."
    return [tuned, *found.problems, *filter(None, [_left_alone(found)])]


def remarks_at_start(files: Files, settings: Settings, workspace: Path) -> list[str]:
    """The plan, where the tuner will have a turn at the user's own files."""
    if settings.own_script and settings.agent == DEFAULT_AGENT:
        return plan(files, settings, workspace)
    if settings.own_script and settings.agent_kind.language_model:
        names = [parameter.name for parameter in space(files, settings, workspace).parameters]
        return [f"While the model thinks, the tuner may change {listed(names, 12)}."] if names else []
    return []


def nothing_to_tune(found: Space, settings: Settings) -> str:
    advice = _left_alone(found) or "Give it one, such as `LR = 0.01  # tune: 0.001..0.1 log`."
    return (
        f"{editable.names(settings)} has no constant that the tuner may change. {advice} "
        "For edits of the code, choose a language model: `--agent claude` (or codex, gemini, opencode) if it "
        "is installed, or `--agent openai` with OPENAI_API_KEY or a local server's --base-url."
    )


def _left_alone(found: Space) -> str:
    groups: dict[str, list[str]] = {}
    # The arguments of calls come last, since most are no settings at all.
    for constant, reason in sorted(found.left_alone, key=lambda pair: pair[0].kind == "argument"):
        groups.setdefault(reason, []).append(constant.name)
    if not groups:
        return ""
    parts = "; ".join(f"{listed(names)} ({reason})" for reason, names in [*groups.items()][:5])
    return f"It leaves alone {parts}. To allow one, end its line with `# tune: yes`, or pass --tune NAME."
