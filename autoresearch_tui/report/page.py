"""Everything that the report says, chosen and worded once for both HTML and Markdown."""

import time
from collections import Counter
from dataclasses import dataclass
from heapq import nlargest
from typing import NamedTuple

from .. import summary
from ..campaign.source import CampaignSource
from ..campaign.spending import spend_text, usage_text
from ..campaign.state import Experiment, Run, State
from ..campaign.values import Usage
from ..judge.headline import headline
from ..judge.noise import noise
from ..text import clean, figure, one_line, shorten
from .chart import ReportChart, chart_of

KEPT = 60  # changes shown, the largest gains
CRASHES = 30  # shown, the latest
REVERTED = 200  # shown, the closest
DIFF_LINES = 400


class Share(NamedTuple):
    label: str
    amount: str
    percent: float


def span(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def device_time(state: State) -> list[Share]:
    seconds: dict[str, float] = {}
    runs: Counter[str] = Counter()
    for experiment in state.experiments:
        for run in experiment.runs:
            if run.result and run.result.seconds:
                use = _use(experiment, run)
                seconds[use] = seconds.get(use, 0.0) + run.result.seconds
                runs[use] += 1
    return _shares(seconds, {use: f"{span(seconds[use])} · {_counted(runs[use], 'run')}" for use in seconds})


def _use(experiment: Experiment, run: Run) -> str:
    if run.result and run.result.cause:
        return "Runs that crashed"
    if run.purpose == "headline":
        return "Fresh runs for the gain"
    if run.purpose != "verdict" or experiment.kind != "idea":
        return "Baseline, noise and checks"
    return {"trial": "Short trials", "full": "Full runs", "rerun": "Reruns of close calls"}[run.kind]


def phases(state: State) -> str:
    """`Within runs: starting 4%, training 91%, scoring 5%.`, and the time spent thinking."""
    seconds: dict[str, float] = {}
    for run in (run for experiment in state.experiments for run in experiment.runs):
        for phase, spent in (run.result.phases if run.result else {}).items():
            seconds[phase] = seconds.get(phase, 0.0) + spent
    total, thinking = sum(seconds.values()), sum(row.thinking_seconds for row in state.experiments)
    split = ", ".join(f"{phase} {spent / total:.0%}" for phase, spent in seconds.items()) if total else ""
    sentences = (
        split and f"Within runs: {split}.",
        f"The agent thought for {span(thinking)}." * (thinking >= 1),
    )
    return " ".join(filter(None, sentences))


def money(state: State) -> list[Share]:
    spent: dict[str, Usage] = {}
    for experiment in state.experiments:
        if experiment.usage != Usage():
            label = f"{'Undecided' if experiment.status == 'pending' else experiment.status.title()} ideas"
            spent[label] = spent.get(label, Usage()) + experiment.usage
    rest = _less(state.usage, sum(spent.values(), Usage()))
    if rest.tokens or rest.dollars > 1e-6:
        spent["Refused or unused ideas"] = rest
    by_tokens = state.usage.unpriced_tokens or not state.usage.dollars
    sizes = {label: float(usage.tokens if by_tokens else usage.dollars) for label, usage in spent.items()}
    return _shares(sizes, {label: usage_text(usage) for label, usage in spent.items()})


def _less(total: Usage, part: Usage) -> Usage:
    return Usage(
        **{name: max(0, getattr(total, name) - getattr(part, name)) for name in Usage.__struct_fields__}
    )


def _shares(sizes: dict[str, float], amounts: dict[str, str]) -> list[Share]:
    total = sum(sizes.values()) or 1.0
    largest_first = sorted(sizes, key=lambda label: -sizes[label])
    return [Share(label, amounts[label], round(100 * sizes[label] / total, 1)) for label in largest_first]


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@dataclass(frozen=True)
class Gain:
    title: str
    scores: str = ""
    basis: str = ""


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
    gain: Gain
    figures: dict[str, str]
    notes: list[str]
    chart: ReportChart | None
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


def page_of(source: CampaignSource, sample: str | None) -> ReportPage:
    state = source.state
    keeps = [row for row in state.experiments if row.status == "kept" and row.kind != "baseline"]
    crashes = [row for row in state.experiments if row.status == "crashed"]
    reverted = [row for row in state.experiments if row.status == "reverted"]
    shown = sorted(_by_gain(state, keeps, KEPT), key=lambda row: row.id)
    return ReportPage(
        tag=one_line(state.tag),
        when=_when(source),
        metric=summary.direction(state),
        gain=_gain(state),
        figures=_figures(state, sum(row.kind == "idea" for row in keeps), len(crashes)),
        notes=_notes(source),
        chart=chart_of(state, {row.id for row in shown}),
        kept=[_item(state, row, _details(row), _bounded(source.diff(row))) for row in shown],
        crashes=[_item(state, row, code=_excerpt(row)) for row in crashes[-CRASHES:]],
        reverted=[_item(state, row) for row in _by_gain(state, reverted, REVERTED)],
        totals={"kept": len(keeps), "crashes": len(crashes), "reverted": len(reverted)},
        causes=_causes(crashes),
        device_time=device_time(state),
        phases=phases(state),
        money=money(state),
        sample=shorten(clean(sample or ""), 20_000).strip(),
        conditions=_conditions(state),
    )


def _by_gain(state: State, rows: list[Experiment], most: int) -> list[Experiment]:
    def gain(row: Experiment) -> float:
        change = summary.change(state, row)
        return float("-inf") if change is None else state.gain(0.0, change)

    return nlargest(most, rows, key=gain)


def _when(source: CampaignSource) -> str:
    state = source.state
    condition, reason = state.running_state(source.alive)
    moments = (time.strftime("%d %b %Y, %H:%M", time.localtime(at)) for at in (state.created, state.updated))
    period = " to ".join(dict.fromkeys(moments)) + " · " if state.created else ""
    return one_line(period + condition + (f": {reason}" if reason else ""), 400)


def _gain(state: State) -> Gain:
    first, best = summary.baseline(state), state.best
    if first is None or best is None or first.score is None:
        return Gain("No score yet")
    if best is first:
        return Gain("No gain yet", figure(first.score), "Nothing has beaten the baseline.")
    if found := headline(state):
        runs = f"{found.baseline_runs} of the baseline and {found.best_runs} of #{found.best_id}"
        basis = (
            f"90% interval {figure(found.low)} to {figure(found.high)}.",
            f"It comes from fresh runs that no verdict used: {runs}.",
            "The interval includes zero, so the gain may be noise." * (found.low <= 0 < found.high),
            f"The present best, #{best.id}, has no fresh run yet." * (found.best_id != best.id),
            f"The machine drifted by {figure(found.drift, signed=True)}." * bool(found.drift),
        )
        return _gained(state, found.baseline, found.best, " ".join(filter(None, basis)))
    if best.score is None:
        return Gain(f"#{best.id} is not measured yet")
    unchecked = "No fresh runs have checked it, so there is no interval, and a best score tends to flatter."
    return _gained(
        state, first.score, best.score, f"From #{first.id} to #{best.id}, as recorded. {unchecked}"
    )


def _gained(state: State, before: float, after: float, basis: str) -> Gain:
    gain = state.gain(before, after)
    title = f"{figure(abs(gain))} {'better' if gain > 0 else 'worse'}" if gain else "Level with the baseline"
    share = f" ({(after - before) / before:+.1%})" if before > 0 and gain else ""
    return Gain(title, f"{figure(before)} → {figure(after)}{share}", basis)


def _figures(state: State, keeps: int, crashes: int) -> dict[str, str]:
    sigma = noise(state).sigma
    figures = {
        "Experiments": f"{len(state.experiments):,}",
        "Changes kept": f"{keeps:,}",
        "Crashes": f"{crashes:,}",
        "Elapsed": span(state.updated - state.created) if state.created else "",
        "Noise of one run": "" if sigma is None else f"±{figure(sigma)}",
        "Spent": spend_text(state) if usage_text(state.usage) else "",
    }
    return {label: text for label, text in figures.items() if text}


def _notes(source: CampaignSource) -> list[str]:
    state, conditions = source.state, source.state.conditions
    notes = [
        *(f"#{row.id} is waiting for your approval." for row in state.waiting()),
        *([f"Scores are {summary.SELF_REPORTED}."] if conditions and conditions.self_reported else []),
        *(conditions.remarks if conditions else ()),
        *source.warnings,
    ]
    return [one_line(note, summary.LONG) for note in notes]


def _item(state: State, row: Experiment, details: str = "", code: str = "") -> Item:
    change = summary.change(state, row)
    return Item(
        id=row.id,
        description=one_line(row.description, 600) or "(no description)",
        score=figure(summary.score_of(row)),
        change=figure(change, signed=True),
        better=change is not None and state.gain(0.0, change) > 0,
        reason=one_line(row.reason, 400),
        evidence=row.evidence or "",
        details=one_line(details, 400),
        code=code,
    )


def _details(row: Experiment) -> str:
    scores = [figure(run.score) for run in row.finished() if run.kind != "trial" and run.score is not None]
    parts = (
        row.code.commit[:7],
        row.author and f"by {row.author}",
        "kept by you" * (row.by == "user"),
        f"runs {', '.join(scores[:8])}{'…' * (len(scores) > 8)}" * (len(scores) > 1),
        usage_text(row.usage),
    )
    return " · ".join(filter(None, parts))


def _bounded(diff: str | None) -> str:
    lines = [
        shorten(line, 400)
        for line in clean(diff or "").splitlines()
        if not line.startswith(("diff --git", "index "))
    ]
    if sum(line.startswith("+++ ") for line in lines) == 1:
        lines = lines[2:]  # one file needs no name
    more = [f"… {len(lines) - DIFF_LINES:,} more lines"] * (len(lines) > DIFF_LINES)
    return "\n".join(lines[:DIFF_LINES] + more)


def _excerpt(row: Experiment) -> str:
    excerpts = [run.result.excerpt for run in row.runs if run.result and run.result.excerpt]
    return "\n".join(clean(excerpts[-1]).splitlines()[-15:])[-3000:] if excerpts else ""


def _causes(crashes: list[Experiment]) -> str:
    causes = Counter(row.runs[-1].result.cause for row in crashes if row.runs and row.runs[-1].result)
    return ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common() if cause)


def _conditions(state: State) -> dict[str, str]:
    conditions, best = state.conditions, state.best
    lines = {
        "Metric": summary.direction(state),
        "Runs": summary.setting(conditions) if conditions else "",
        "Sandbox": summary.sandbox(conditions) if conditions else "",
        "Agent": summary.agent(state) if state.created else "",
        "Branch": state.branch if state.start else "",
        "Best": f"#{best.id} {figure(best.score, 6)}" if best else "",
        "Best commit": best.code.commit if best else "",
    }
    return {label: one_line(text, 400) for label, text in lines.items() if text}
