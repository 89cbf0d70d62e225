"""A workspace's campaigns side by side. A stopped one's row is cached, since a journal is slow to read."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.protocol import cache_root

from ..campaign.settings import Goal
from ..campaign.state import RunningState
from ..campaign.storage.folder import CampaignFolder, campaigns
from ..campaign.storage.reader import CampaignReader
from ..errors import UserError
from ..files import replace_file
from ..text import date_and_time, figure, one_line, score_figure
from . import gain_summary, summary


class Best(Struct, frozen=True):
    id: int
    score: float | None
    commit: str


class Overview(Struct, frozen=True, kw_only=True):
    tag: str
    state: RunningState = "stopped"
    reason: str = ""
    best: Best | None = None
    baseline: float | None = None
    gain: float | None = None
    verified: bool = False
    metric: str = ""
    goal: Goal = "min"
    ideas: int = 0  # that are decided
    kept: int = 0
    agent: str = ""
    budget: float | None = None
    updated: float | None = None
    damage: str = ""  # why it cannot be read, or not to its end
    scale: str = ""  # equal for campaigns whose scores mean the same
    progress: tuple[tuple[int, float], ...] = ()  # the id and score of each best, and of the last experiment


def overviews(workspace: Path, without: CampaignFolder | None = None) -> list[Overview]:
    return [overview(folder) for folder in campaigns(workspace) if folder != without]


def overview(folder: CampaignFolder) -> Overview:
    stamp, is_running = _stamp(folder), folder.is_locked()
    with suppress(OSError, ValueError):
        stored, found = msgspec.json.decode(cache_file(folder).read_bytes(), type=tuple[str, Overview])
        if stored == stamp and not is_running:
            return found
    try:
        found = overview_of(CampaignReader(folder))
    except (UserError, OSError) as problem:
        return Overview(tag=folder.path.name, damage=one_line(str(problem), 400))
    if not is_running:
        _store(folder, stamp, found)
    return found


def remember(campaign: CampaignReader) -> None:
    """For the holder of its lock, once it has stopped."""
    campaign.refresh()
    _store(campaign.folder, _stamp(campaign.folder), overview_of(campaign))


def cache_file(folder: CampaignFolder) -> Path:
    return cache_root() / "overviews" / f"{folder.identity}.json"


def _store(folder: CampaignFolder, stamp: str, found: Overview) -> None:
    with suppress(OSError):
        cache_file(folder).parent.mkdir(parents=True, exist_ok=True)
        replace_file(cache_file(folder), msgspec.json.encode((stamp, found)))


def _stamp(folder: CampaignFolder) -> str:
    paths = (path for path in (folder.journal, folder.backup, folder.manifest) if path and path.exists())
    return str([(found.st_size, found.st_mtime_ns) for found in map(Path.stat, paths)])


def overview_of(campaign: CampaignReader) -> Overview:
    state, settings, here = campaign.state, campaign.state.settings, campaign.state.conditions
    best, first, gain = state.best, summary.baseline(state), gain_summary.overall_gain(state)
    word, reason = state.running_state(campaign.alive)
    counts, result = summary.tally(state), first.full_result() if first else None
    scores = [(n, score) for n in state.best_history if (score := state.experiments[n].score) is not None]
    data = here and (here.fingerprints.get("data"), here.scoring_version)
    return Overview(
        tag=campaign.folder.path.name,
        state=word,
        reason=one_line(reason, 400),
        best=Best(best.id, best.score, best.code.commit) if best else None,
        baseline=first.score if first else None,
        gain=gain.amount if gain else None,
        verified=bool(gain and gain.verified),
        metric=one_line(settings.metric, 60),
        goal=settings.goal,
        ideas=counts.total() - counts["pending"],
        kept=counts["kept"],
        agent=summary.agent(state),
        budget=here.budget if here else settings.budget,
        updated=state.updated or None,
        damage=one_line(campaign.journal.damage, 400),
        scale=str((settings.metric, settings.goal, result.unit if result else "", data)),
        progress=(*scores, *((len(state.experiments) - 1, score) for _, score in scores[-1:])),
    )


def table(found: list[Overview]) -> list[list[str]]:
    """A head, and a row for each. A gain with a ? is not verified."""
    rows = [
        [
            one.tag,
            "damaged" if one.damage else one.state,
            one.metric,
            score_figure(one.best.score) if one.best else "",
            figure(one.gain) + "?" * (one.gain is not None and not one.verified),
            f"{one.kept:,}/{one.ideas:,}" if one.metric else "",
            f"{one.budget:g} s" if one.budget else "",
            one.agent,
            date_and_time(one.updated) if one.updated else "",
        ]
        for one in found
    ]
    return [["tag", "state", "metric", "best", "gain", "kept", "budget", "agent", "last worked"], *rows]
