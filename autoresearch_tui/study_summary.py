"""What verification at another budget and ablation have shown, worded once for the screen, CLI and report."""

from typing import Literal, NamedTuple

from .campaign.state import Run, State, Study, Variant
from .gain_summary import ONE_SEED, overall_gain
from .judge import studies
from .judge.findings import Difference, Findings, Worth, describe_crash
from .judge.headline import verification_runs_left
from .judge.runs import full_budget
from .summary import LONG, unit
from .text import better_or_worse, figure, listed, one_line, plural, rough_duration

ABLATE = "autoresearch ablate"
# Shares of the gain at the campaign's budget.
MOST = 0.75
LITTLE = 0.25

Fate = Literal["lasts", "shrinks", "vanishes", "unclear"]


def time_for(state: State, runs: int, budget: float | None = None) -> str:
    """`12 runs, about 1.1 h`."""
    return f"{plural(runs, 'run')}, {_about(state, runs, budget)}"


def _about(state: State, runs: int, budget: float | None) -> str:
    rounds = -(-runs // state.settings.workers)
    return f"about {rough_duration(max(1.0, rounds * studies.run_seconds(state, budget)))}"


def progress(state: State) -> str:
    """Of what the user has asked to have measured; empty once that is done."""
    if left := verification_runs_left(state):
        doing, total, budget = f"Verifying #{state.best_id}", 2 * state.pairs_asked, None
    elif (study := state.study) and (left := studies.count_left(study)):
        total, budget = studies.runs_made(study) + left, study.budget
        doing = f"Verifying #{study.best} at {budget:g} s" if budget else f"Ablating #{study.best}"
    else:
        return ""
    return f"{doing}: {total - left} of {total} runs, {_about(state, left, budget)} to go."


def variant_run_name(state: State, run: Run) -> str:
    """To follow the id of its experiment: `left out`, `at 600 s`."""
    variant = state.variants[run.variant or 0]
    if variant.without:
        others = *variant.without[:-1], *variant.dependents
        return "left out" + f" with {len(others)} more" * bool(others)
    return "in full, to compare with" if run.budget == full_budget(state) else f"at {run.budget:g} s"


def interval(found: Difference | None) -> str:
    """Empty where there is none, or it has no width."""
    if not found or found.low is None or found.high is None or found.low == found.high:
        return ""
    return f"{figure(found.low)} to {figure(found.high)}"


def caveat(state: State, study: Study) -> str:
    """Why its result is not the last word on the present best, if it is not."""
    return _caveat(Findings(state, study))


def _caveat(findings: Findings) -> str:
    state, study = findings.state, findings.study
    if study.best != state.best_id:
        return f"This is of #{study.best}, which is no longer the best."
    if not studies.is_current(state, study):
        return "The data has changed since."
    if findings.is_finished:
        return ""
    command = f"autoresearch verify --budget {study.budget:g}" if study.budget else ABLATE
    return f"It is not finished: `{command}` carries on."


class AtBudget(NamedTuple):
    found: Difference | None
    fate: Fate
    text: str


def shown_studies(state: State) -> list[Study]:
    """The latest ablation, then the latest study at each budget, shortest first."""
    latest = {study.budget or 0.0: study for study in state.studies}
    return [latest[budget] for budget in sorted(latest)]


def whether_it_lasts(state: State) -> list[str]:
    return [outcome(state, study) for study in shown_studies(state) if study.budget]


def at_budget(state: State, study: Study) -> AtBudget:
    best, baseline = study.variants
    findings = Findings(state, study)
    lead, found = f"At {study.budget:g} s a run", findings.difference(baseline)
    crashes = "".join(
        f" {name} crashed with {plural(len(runs), 'seed')} ({one_line(describe_crash(runs[-1]))})."
        for name, side in ((f"#{best.id}", best), ("The baseline", baseline))
        if (runs := [run for run in side.finished() if run.score is None])
    )
    if not found:
        return AtBudget(None, "unclear", f"{lead} no pair of runs has scored.{crashes}")
    overall = overall_gain(state) if study.best == state.best_id else None
    usual = overall.amount if overall else findings.recorded_gain
    fate, words = _fate(found, usual)
    size = f"{better_or_worse(found.gain, unit(state))} than" if found.gain else "level with"
    basis = f"90%: {interval(found)}; " * bool(interval(found)) + plural(2 * found.pairs, "run")
    text = f"{lead} {words}: #{best.id} is {size} the baseline ({basis})"
    if usual is not None and state.conditions:
        text += f", against {better_or_worse(usual, unit(state))} at {state.conditions.budget:g} s"
    doubt = " The runs were made under different loads." * found.disturbed
    doubt += f" There is no interval: {ONE_SEED}." * (found.low is None and found.pairs > 1)
    return AtBudget(found, fate, f"{text}.{doubt}{crashes}")


def _fate(found: Difference, usual: float | None) -> tuple[Fate, str]:
    if found.disturbed or (found.low is None and found.pairs < 2):
        return "unclear", "it is too early to say whether the gain lasts"
    low, high = (found.gain if end is None else end for end in (found.low, found.high))
    usual = max(0.0, usual or 0.0)
    if high < 0:
        return "vanishes", "the gain vanishes, and turns into a loss"
    if low <= 0 and high <= LITTLE * usual:
        return "vanishes", "the gain vanishes"
    if low > 0 and found.gain >= MOST * usual:
        return "lasts", "the gain lasts"
    if high < usual:
        share = f" to {found.gain / usual:.0%} of its size" if low > 0 else ", and may vanish"
        return "shrinks", f"the gain shrinks{share}"
    if low > 0:
        return "lasts", "the gain lasts, though it may be smaller"
    return "unclear", "the runs vary too much to say whether the gain lasts"


class KeepWorth(NamedTuple):
    id: int
    description: str
    worth: Worth
    found: Difference | None
    why: str  # empty where the figure says it all
    drop: bool
    dependents: tuple[int, ...]
    together: Difference | None  # of it and its dependents

    @property
    def amount(self) -> str:
        return figure(found.gain) if (found := self.found or self.together) else ""

    @property
    def interval(self) -> str:
        return interval(self.found or self.together)

    @property
    def word(self) -> str:
        if self.together:
            return f"with {len(self.dependents)} more"
        return {"nothing": "worth nothing", "inseparable": "not separable"}.get(self.worth, self.worth)

    @property
    def remark(self) -> str:
        """For a table, whose notes explain what is not separable."""
        if self.together:
            return f"taken out together with {names(self.dependents)}, which changed the same code"
        return "" if self.worth == "inseparable" else self.why


def keep_worths(state: State, study: Study) -> list[KeepWorth]:
    findings, rows = Findings(state, study), []
    dropped = variant.without if (variant := _to_drop(findings)) else ()
    for variant in (each for each in study.variants if len(each.without) == 1):
        worth, found = findings.worth(variant)
        why = one_line(_why(findings, variant, worth, found), LONG)
        facts = variant.id, one_line(state.experiments[variant.id].description), worth, found, why
        is_measured = variant.dependents and not findings.failure(variant)
        together = findings.difference(variant) if is_measured else None
        rows.append(KeepWorth(*facts, variant.id in dropped, variant.dependents, together))
    return rows


def worth_table(rows: list[KeepWorth]) -> list[list[str]]:
    """A head and a line for each row, as cells padded to their columns. An empty column has no width."""
    head = "keep", "worth", "90% interval", "finding"
    cells = [(f"#{row.id}", row.amount, row.interval, row.word) for row in rows]
    sizes = [max(map(len, (name, *column))) * any(column) for name, *column in zip(head, *cells, strict=True)]
    return [
        [
            f"{text:{side}{size}}  " if size else ""
            for text, side, size in zip(texts, "<>><", sizes, strict=True)
        ]
        for texts in (head, *cells)
    ]


def _why(findings: Findings, variant: Variant, worth: Worth, found: Difference | None) -> str:
    state, study = findings.state, findings.study
    match worth:
        case "inseparable":
            return variant.problem
        case "needed":
            return f"the best without it {findings.failure(variant)}"
        case "not measured":
            return crash_of_the_best(study)
        case "unclear" if found and found.disturbed:
            return "its runs were made under different loads"
        case "unclear" if found and found.low is None:
            return "it has one seed, so there is no interval"
        case "unclear":
            return "within noise, which is too wide to call it nothing"
        case "nothing" if state.experiments[variant.id].evidence == "simpler":
            return "it was kept for shortening the code"
        case "nothing" | "hurts":
            for group in (each for each in study.variants if each.without[1:] and each.id == variant.id):
                if findings.worth(group)[0] not in ("nothing", "hurts", "not measured"):
                    return f"not safe to drop along with {names(group.without[:-1])}"
    return ""


def crash_of_the_best(study: Study) -> str:
    """Empty unless all of its runs have crashed, so that there is nothing to compare with."""
    runs = study.variants[0].finished()
    is_lost = runs and all(run.score is None for run in runs)
    return f"the best itself crashed ({describe_crash(runs[-1])})" if is_lost else ""


def to_drop(state: State, study: Study) -> tuple[int, ...]:
    return variant.without if (variant := _to_drop(Findings(state, study))) else ()


def _to_drop(findings: Findings) -> Variant | None:
    """Nothing until the ablation is finished, nor once the best has changed."""
    return None if _caveat(findings) else findings.droppable


def describe_drop(state: State, study: Study) -> str:
    """`#3 and #5 can go: ...`; empty if no keep can."""
    findings = Findings(state, study)
    if not (variant := _to_drop(findings)) or not (found := findings.difference(variant)):
        return ""
    them = "them" if variant.without[1:] else "it"
    cost = f"{better_or_worse(-found.gain, unit(state))}" if found.gain else "the same"
    bounds = f" (90%: at most {figure(max(0.0, found.high or 0.0))} worse)" * bool(interval(found))
    return f"{names(variant.without)} can go: without {them} the best scores {cost}{bounds}."


def ablation_notes(state: State, study: Study, *, offers: bool = True) -> list[str]:
    """What goes under its table of keeps."""
    drop, rows = describe_drop(state, study), keep_worths(state, study)
    is_wide = any(row.worth == "unclear" and row.interval for row in rows)
    notes = (
        caveat(state, study),
        drop + f" `{ABLATE} --drop` does that." * bool(drop and offers),
        f"`{ABLATE} --runs 3` adds three seeds, which narrows the intervals." * is_wide,
        ablation_basis(rows),
    )
    return [note for note in notes if note]


def ablation_basis(rows: list[KeepWorth]) -> str:
    inseparable = any(row.worth == "inseparable" and not row.together for row in rows)
    return (
        "A keep's worth is how much worse the best scores without it, with the same seeds. "
        "Keeps can overlap or depend on each other, so these need not add up to the gain."
    ) + " One is not separable where a later keep has changed the same code." * inseparable


def names(keeps: tuple[int, ...]) -> str:
    return listed([f"#{keep}" for keep in keeps], 12)


def outcome(state: State, study: Study) -> str:
    """A study's result in a line."""
    if study.budget:
        return f"{at_budget(state, study).text} {caveat(state, study)}".strip()
    groups: dict[str, list[int]] = {}
    for row in keep_worths(state, study):
        groups.setdefault(row._replace(together=None).word, []).append(row.id)
    found = "; ".join(f"{word}: {names(tuple(keeps))}" for word, keeps in groups.items())
    return f"{found[0].upper()}{found[1:]}. {caveat(state, study)}".strip()
