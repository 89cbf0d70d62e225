"""Where a campaign's device time and money went."""

from collections import Counter
from typing import NamedTuple

from ..campaign.spending import usage_text
from ..campaign.state import Experiment, Run, State
from ..campaign.values import Usage
from ..judge.runs import result_of
from ..text import plural, rough_duration


class Share(NamedTuple):
    label: str
    amount: str
    percent: float


def device_time(state: State) -> list[Share]:
    seconds: dict[str, float] = {}
    runs: Counter[str] = Counter()
    for experiment in state.experiments:
        for run in experiment.runs:
            if run.result and run.result.seconds:
                use = _use(experiment, run)
                seconds[use] = seconds.get(use, 0.0) + run.result.seconds
                runs[use] += 1
    for study in state.studies:
        use = "Verification at other budgets" if study.budget else "Ablation"
        for run in (run for variant in study.variants for run in variant.runs if run.result):
            seconds[use] = seconds.get(use, 0.0) + result_of(run).seconds
            runs[use] += 1
    if state.dry_runs:
        seconds["Dry runs"], runs["Dry runs"] = state.dry_run_seconds, state.dry_runs
    return _shares(
        seconds, {use: f"{rough_duration(seconds[use])} · {plural(runs[use], 'run')}" for use in seconds}
    )


def _use(experiment: Experiment, run: Run) -> str:
    if run.result and run.result.cause:
        return "Runs that crashed"
    if run.purpose == "headline":
        return "Verification runs"
    if run.purpose != "verdict" or experiment.kind != "idea":
        return "Baseline, noise and checks"
    return {"trial": "Short trials", "full": "Full runs", "rerun": "Reruns of close calls"}[run.kind]


def phases(state: State) -> str:
    """`Within runs: starting 4%, training 91%, scoring 5%.`, and the time spent thinking."""
    seconds: dict[str, float] = {}
    for run in (run for experiment in state.experiments for run in experiment.runs):
        for phase, spent in (run.result.phases if run.result else {}).items():
            seconds[phase] = seconds.get(phase, 0.0) + spent
    total = sum(seconds.values())
    thinking = sum(experiment.thinking_seconds for experiment in state.experiments)
    split = ", ".join(f"{phase} {spent / total:.0%}" for phase, spent in seconds.items()) if total else ""
    sentences = (
        split and f"Within runs: {split}.",
        f"The agent thought for {rough_duration(thinking)}." * (thinking >= 1),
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
