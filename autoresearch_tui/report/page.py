"""Everything that the report says, chosen and worded once for both HTML and Markdown."""

from collections import Counter
from dataclasses import dataclass
from heapq import nlargest
from itertools import pairwise

from ..campaign.changes import read_changes
from ..campaign.source import CampaignSource
from ..campaign.spending import spend_text, usage_text
from ..campaign.state import Experiment, State
from ..judge import studies
from ..judge.noise import noise
from ..summaries import gain_summary, settings_summary, study_summary, summary
from ..text import (
    better_or_worse,
    clean,
    date_and_time,
    figure,
    one_line,
    rough_duration,
    score_figure,
    shorten,
)
from .chart import ReportChart, chart_of
from .costs import Share, device_time, money, phases
from .diffs import diff_of

KEPT = 60  # changes shown, the largest gains
CRASHES = 30  # shown, the latest
REVERTED = 200  # shown, the closest
SETTINGS = 60  # shown, those that mattered most
SETBACKS = 10  # shown, the latest


@dataclass(frozen=True)
class GainText:
    title: str
    scores: str = ""
    basis: str = ""


@dataclass(frozen=True)
class PartText:
    source: str
    keeps: str
    amount: str
    percent: float  # of the largest part


@dataclass(frozen=True)
class Item:
    """One experiment, as the report shows it."""

    id: int
    description: str
    score: str
    change: str
    better: bool
    reason: str
    evidence: str = ""
    details: str = ""
    code: str = ""  # a keep's diff, or the end of a crash's output


@dataclass(frozen=True)
class ReportPage:
    tag: str
    when: str
    metric: str
    gain: GainText
    held_out: str
    parts: list[PartText]
    parts_basis: str
    worths: list[study_summary.KeepWorth]
    worths_notes: list[str]
    lasting: list[str]
    settings: list[settings_summary.Setting]
    settings_basis: str
    figures: dict[str, str]
    notes: list[str]
    chart: ReportChart | None
    setbacks: list[str]
    kept: list[Item]
    crashes: list[Item]
    reverted: list[Item]
    totals: dict[str, int]  # of the three lists above, before they were cut
    causes: str
    device_time: list[Share]
    phases: str
    money: list[Share]
    sample: str
    conditions: dict[str, str]
    remarks: list[str]


def page_of(source: CampaignSource, sample: str | None) -> ReportPage:
    state = source.state
    ideas = [experiment for experiment in state.experiments if experiment.kind == "idea"]
    keeps = [idea for idea in ideas if idea.status == "kept"]
    crashes = [experiment for experiment in state.experiments if experiment.status == "crashed"]
    reverted = [idea for idea in ideas if idea.status == "reverted"]
    largest = _by_gain(state, keeps, KEPT)
    shown = sorted(largest, key=lambda experiment: experiment.id)
    parts = gain_summary.gain_parts(state)
    ablation = study_summary.Ablation(state, study) if (study := studies.latest(state)) else None
    remarks = state.conditions.remarks if state.conditions else ()
    return ReportPage(
        tag=one_line(state.tag),
        when=_when(source),
        metric=summary.direction(state),
        gain=_gain(state),
        held_out=gain_summary.describe_holdout(state),
        parts=_parts(parts),
        parts_basis=_parts_basis(parts),
        worths=ablation.table if ablation else [],
        worths_notes=ablation.notes() if ablation else [],
        lasting=study_summary.whether_it_lasts(state),
        settings=settings_summary.tried_settings(state, read_changes(source))[:SETTINGS],
        settings_basis=settings_summary.basis(state),
        figures=_figures(state),
        notes=_notes(source),
        chart=chart_of(state, [experiment.id for experiment in largest]),
        setbacks=_setbacks(state),
        kept=[_item(state, keep, _details(keep), diff_of(source, keep)) for keep in shown],
        crashes=[_item(state, experiment, code=_excerpt(experiment)) for experiment in crashes[-CRASHES:]],
        reverted=[_item(state, experiment) for experiment in _by_gain(state, reverted, REVERTED)],
        totals={"kept": len(keeps), "crashes": len(crashes), "reverted": len(reverted)},
        causes=_causes(crashes),
        device_time=device_time(state),
        phases=phases(state),
        money=money(state),
        sample=shorten(clean(sample or ""), 20_000).strip(),
        conditions=_conditions(state),
        remarks=[one_line(text, summary.LONG) for text in remarks],
    )


def _by_gain(state: State, experiments: list[Experiment], most: int) -> list[Experiment]:
    def gain(experiment: Experiment) -> float:
        found = summary.gain_of(state, experiment)
        return float("-inf") if found is None else found

    return nlargest(most, experiments, key=gain)


def _when(source: CampaignSource) -> str:
    state = source.state
    start, end = date_and_time(state.created), date_and_time(state.updated)
    day = start.rpartition(" ")[0]
    until = "" if end == start else f" to {end.removeprefix(f'{day} ')}"
    period = "" if state.imported else f"{start}{until} · "
    return one_line(period + "".join(summary.running_state(state, source.alive)), 400)


def _gain(state: State) -> GainText:
    if gain := gain_summary.overall_gain(state):
        is_large = gain.ratio >= gain_summary.LARGE_RATIO
        title, aside = (gain.relative, gain.size) if is_large else (gain.size, gain.relative)
        scores = gain.scores + f" ({aside})" * bool(aside)
        return GainText(title if gain.amount else "Level with the baseline", scores, _basis(state, gain))
    title, _, advice = gain_summary.describe_gain(state).capitalize().partition(": ")
    if state.best and state.best is summary.baseline(state):
        return GainText(title, score_figure(state.best.score), "Nothing has beaten the baseline.")
    return GainText(title, basis=advice and f"{advice}.")


def _basis(state: State, gain: gain_summary.OverallGain) -> str:
    if not (found := gain.verified):
        return (
            f"From the recorded scores of the baseline and #{state.best_id}. The gain is unverified: "
            "it has no interval, and a score that was picked as the best tends to be a lucky one."
        ) + ("" if state.imported else f" `{gain_summary.VERIFY}` measures it.")
    if found.low is None or found.high is None:
        return f"There is no interval: {gain_summary.ONE_SEED}."
    runs = f"{found.baseline_runs} of the baseline and {found.best_runs} of #{found.best_id}"
    sentences = (
        f"90% interval {figure(found.low)} to {figure(found.high)}." * (found.low < found.high),
        f"It comes from verification runs, which no verdict used: {runs}.",
        f"Left out are {found.crashes} more of the best, which crashed." * bool(found.crashes),
        "The interval includes zero, so the gain may be noise." * gain.may_be_noise,
        f"The machine drifted by {figure(found.drift, signed=True)}." * bool(found.drift),
    )
    return " ".join(filter(None, sentences))


def _setbacks(state: State) -> list[str]:
    """Why the line of the best score goes the wrong way, wherever it does."""
    bests = [best for number in state.best_history if (best := state.experiments[number]).score is not None]
    found = []
    for before, after in pairwise(bests):
        if (gain := state.gain(before.score or 0.0, after.score or 0.0)) < 0:
            why = one_line(_why_worse(before, after))
            size = better_or_worse(gain, summary.unit(state))
            found.append(f"At #{after.id} the best score is {size}: {why.rstrip('.')}.")
    return found[-SETBACKS:]


def _why_worse(before: Experiment, after: Experiment) -> str:
    if after.kind != "idea":
        return after.description
    if after.by == "user":
        return "kept by you"
    if after.evidence == "simpler":
        return after.reason
    return f"it was kept, but the recorded scores now favour #{before.id}"


def _parts(parts: list[gain_summary.GainPart]) -> list[PartText]:
    largest = max((abs(part.amount) for part in parts), default=0.0) or 1.0
    return [
        PartText(
            part.source.capitalize(),
            "" if part.source == gain_summary.UNATTRIBUTED else f"{part.keeps:,} kept",
            figure(part.amount),
            round(100 * max(part.amount, 0.0) / largest, 1),
        )
        for part in parts
    ]


def _parts_basis(parts: list[gain_summary.GainPart]) -> str:
    rest = (
        " What is not attributed is the difference from the overall gain, which is measured apart: "
        "noise, the luck of the runs that won, and the effect of any revert."
    )
    return (
        "Recipes are known improvements that come with autoresearch. Each part is the sum of its kept "
        "changes, each against the best of its time, so the earlier ones had more to gain."
    ) + rest * any(part.source == gain_summary.UNATTRIBUTED for part in parts)


def _figures(state: State) -> dict[str, str]:
    sigma, counts = noise(state).sigma, summary.tally(state)
    repaired = sum(
        idea.status != "crashed" and _has_crashed(idea) for idea in state.experiments if idea.earlier
    )
    figures = {
        "Experiments": f"{counts.total():,}",
        "Changes kept": f"{counts['kept']:,}",
        "Crashes": f"{counts['crashed']:,}" + f", and {repaired:,} repaired" * bool(repaired),
        "Elapsed": "" if state.imported else rough_duration(state.elapsed),
        "Noise of one run": "" if sigma is None else f"±{figure(sigma)}",
        "Spent": spend_text(state) if usage_text(state.usage) else "",
    }
    return {label: text for label, text in figures.items() if text}


def _has_crashed(experiment: Experiment) -> bool:
    """In a commit that has been replaced since."""
    results = (run.result for run in experiment.runs if run.commit != experiment.code.commit)
    return any(result and result.cause not in (None, "failed check") for result in results)


def _notes(source: CampaignSource) -> list[str]:
    state, conditions = source.state, source.state.conditions
    notes = [f"#{experiment.id} is waiting for your approval." for experiment in state.waiting()]
    if conditions and conditions.self_reported:
        notes.append(f"Scores are {summary.SELF_REPORTED}.")
    if changed := summary.describe_changed_files(state):
        notes.append(f"Changed: {changed}.")
    if streak := summary.describe_streak(state):
        notes.append(f"{streak.capitalize()} ideas.")
    return [one_line(note, summary.LONG) for note in notes + source.warnings]


def _item(state: State, experiment: Experiment, details: str = "", code: str = "") -> Item:
    author = summary.other_author(state, experiment)
    return Item(
        id=experiment.id,
        description=f"{author}: " * bool(author)
        + (one_line(experiment.description, 600) or "(no description)"),
        score=score_figure(summary.score_of(experiment)),
        change=figure(summary.change(state, experiment), signed=True),
        better=(summary.gain_of(state, experiment) or 0.0) > 0 and experiment.evidence != "within noise",
        reason=one_line(experiment.reason, 400),
        evidence=experiment.evidence or "",
        details=one_line(details, 400),
        code=code,
    )


def _details(experiment: Experiment) -> str:
    scores = [
        score_figure(run.score)
        for run in experiment.finished()
        if run.kind != "trial" and run.score is not None
    ]
    parts = (
        experiment.code.commit[:7],
        f"by {experiment.author}" * bool(experiment.author and not experiment.is_recipe),
        "kept by you" * (experiment.by == "user"),
        f"runs {', '.join(scores[:8])}{'…' * (len(scores) > 8)}" * (len(scores) > 1),
        usage_text(experiment.usage),
    )
    return " · ".join(filter(None, parts))


def _excerpt(experiment: Experiment) -> str:
    excerpts = [run.result.excerpt for run in experiment.runs if run.result and run.result.excerpt]
    return "\n".join(clean(excerpts[-1]).splitlines()[-15:])[-3000:] if excerpts else ""


def _causes(crashes: list[Experiment]) -> str:
    causes = Counter(
        experiment.runs[-1].result.cause
        for experiment in crashes
        if experiment.runs and experiment.runs[-1].result
    )
    return ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common() if cause)


def _conditions(state: State) -> dict[str, str]:
    conditions, best = state.conditions, state.best
    lines = {
        "Metric": summary.direction(state),
        "Runs": summary.run_conditions(conditions) if conditions else "",
        "Sandbox": summary.sandbox(conditions) if conditions else "",
        "Agent": summary.agent(state),
        "Branch": summary.branch(state) or "",
        "Best": f"#{best.id} {score_figure(best.score, 6)}" if best else "",
        "Best commit": best.code.commit if best else "",
    }
    return {label: one_line(text, 400) for label, text in lines.items() if text}
