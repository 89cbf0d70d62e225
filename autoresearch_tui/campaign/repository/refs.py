"""The names under which a campaign lives in git, and the note that each experiment's commit carries."""

from msgspec import Struct

from ..settings import Goal
from ..state import Experiment, State
from ..values import Decider, Evidence, Kind, Status


def branch_ref(tag: str) -> str:
    return f"refs/heads/autoresearch/{tag}"


def notes_ref(tag: str) -> str:
    return f"refs/notes/autoresearch/{tag}"


def experiment_refs(tag: str) -> str:
    """The prefix of each experiment's ref; its id follows, unpadded."""
    return f"refs/autoresearch/{tag}/"


def earlier_refs(tag: str) -> str:
    """The prefix of the refs that save from gc the start, variants, and what repairs and merges replaced."""
    return f"refs/autoresearch-earlier/{tag}/"


def unknown_to(state: State, tag: str, present: dict[str, str], *, backed_up: bool) -> str:
    """Names an experiment or a keep that these refs have and the state lacks; empty if there is none."""
    owners = {code.commit: each for each in state.experiments for code in (*each.earlier, each.code)}
    for name, commit in present.items():
        if name.startswith(experiment_refs(tag)) and commit not in owners:
            return f"a commit of #{name.rpartition('/')[2]} that it lacks"
    tip = owners.get(present.get(branch_ref(tag), ""))
    if not tip or tip.promoted or (backed_up and tip.status != "pending"):  # then the user put it there
        return ""
    return f"#{tip.id} as the best"


class Note(Struct, frozen=True, kw_only=True):
    """Stored as JSON. With the refs, it is enough to rebuild the history table from git alone."""

    id: int
    status: Status
    score: float | None
    description: str
    reason: str
    by: Decider | None
    evidence: Evidence | None
    kind: Kind
    author: str
    base: int | None
    decided: float | None
    file: str | tuple[str, ...]
    metric: str
    goal: Goal


def note_for(state: State, experiment: Experiment) -> Note:
    return Note(
        id=experiment.id,
        status=experiment.status,
        score=experiment.score,
        description=experiment.description,
        reason=experiment.reason,
        by=experiment.by,
        evidence=experiment.evidence,
        kind=experiment.kind,
        author=experiment.author,
        base=experiment.code.base,
        decided=experiment.decided,
        file=state.settings.file,
        metric=state.settings.metric,
        goal=state.settings.goal,
    )
