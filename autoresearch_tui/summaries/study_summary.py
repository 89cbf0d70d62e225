"""What verification at another budget and ablation have shown, worded once for the screen, CLI and report."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from ..campaign.state import Run, State, Study, Variant
from ..judge import studies
from ..judge.findings import Difference, Findings, Worth, describe_crash
from ..judge.headline import verification_runs_left
from ..judge.holdout import Holdout, holdout_of
from ..judge.runs import full_budget, result_of
from ..text import better_or_worse, figure, listed, one_line, plural, rough_duration
from .gain_summary import ONE_SEED, overall_gain
from .summary import LONG, unit

ABLATE = "autoresearch ablate"
MOST_NAMED = 3  # keeps of a group, in the first column of a table
# Shares of the gain at the campaign's budget.
MOST = 0.75
LITTLE = 0.25

Fate = Literal["lasts", "shrinks", "vanishes", "unclear"]


def time_for(state: State, runs: int, budget: float | None = None) -> str:
    """`12 runs, about 1.1 h`."""
    return f"{plural(runs, 'run')}, {about(state, runs, budget)}"


def about(state: State, runs: int, budget: float | None = None) -> str:
    rounds = -(-runs // state.settings.workers)
    return f"about {rough_duration(max(1.0, rounds * studies.run_seconds(state, budget)))}"


def progress(state: State) -> str:
    """Of what the user has asked to have measured; empty once that is done."""
    if left := verification_runs_left(state):
        doing, total, budget = f"Verifying #{state.best_id}", 2 * state.pairs_asked, None
    elif (study := state.study) and (left := studies.count_left(study)):
        total, budget = studies.runs_made(study) + left, study.budget
        doing = f"Verifying #{study.best} at {budget:g} s" if budget else f"Ablating #{study.best}"
    elif study and not studies.is_planned(study):
        return f"Ablating #{study.best}: taking out each keep."
    else:
        return ""
    return f"{doing}: {total - left} of {total} runs, {about(state, left, budget)} to go."


def variant_run_name(state: State, run: Run) -> str:
    """To follow the id of its experiment: `left out`, `at 600 s`."""
    variant = state.variants[run.variant or 0]
    if variant.group:
        return f"left out ({one_line(variant.group, 40)})"
    if variant.without:
        return f"left out with {len(variant.without) - 1} more" if variant.without[1:] else "left out"
    return "in full, to compare with" if run.budget == full_budget(state) else f"at {run.budget:g} s"


def _interval(found: Difference | Holdout | None) -> str:
    """Empty where there is none, or it has no width."""
    if not found or found.low is None or found.high is None or found.low == found.high:
        return ""
    return f"{figure(found.low)} to {figure(found.high)}"


def _caveat(findings: Findings) -> str:
    """Why the study's result is not the last word on the present best, if it is not."""
    state, study = findings.state, findings.study
    if study.best != state.best_id:
        return f"This is of #{study.best}, which is no longer the best."
    if not studies.is_current(state, study):
        return "The data has changed since."
    if findings.is_finished:
        return ""
    if study is state.study:
        return "It is not finished."
    command = f"autoresearch verify --budget {study.budget:g}" if study.budget else ABLATE
    return f"It is not finished: `{command}` carries on."


class AtBudget(NamedTuple):
    found: Difference | None
    fate: Fate
    text: str
    holdout: Holdout | None = None


def shown_studies(state: State) -> list[Study]:
    """The latest ablation, then the latest study at each budget, shortest first."""
    latest = {study.budget or 0.0: study for study in state.studies}
    return [latest[budget] for budget in sorted(latest)]


def whether_it_lasts(state: State) -> list[str]:
    return [at_budget(state, study).text for study in shown_studies(state) if study.budget]


def at_budget(state: State, study: Study) -> AtBudget:
    best, baseline = study.variants
    findings = Findings(state, study)
    lead, found = f"At {study.budget:g} s a run", findings.difference(baseline)
    remarks = [
        f"{name} crashed with {plural(len(runs), 'seed')} ({one_line(describe_crash(runs[-1]))})."
        for name, side in ((f"#{best.id}", best), ("The baseline", baseline))
        if (runs := [run for run in side.finished() if run.score is None])
    ]
    if not found:
        return AtBudget(
            None, "unclear", _sentences(f"{lead} no pair of runs has scored.", *remarks, _caveat(findings))
        )
    overall = overall_gain(state) if study.best == state.best_id else None
    usual = overall.amount if overall else findings.recorded_gain
    fate, words = _fate(found, usual)
    size = f"{better_or_worse(found.gain, unit(state))} than" if found.gain else "level with"
    basis = f"90%: {_interval(found)}; " * bool(_interval(found)) + plural(2 * found.pairs, "run")
    text = f"{lead} {words}: #{best.id} is {size} the baseline ({basis})"
    if usual is not None and state.conditions:
        change = better_or_worse(usual, unit(state)) if usual else "no gain"
        text += f", against {change} at {state.conditions.budget:g} s"
    if found.disturbed:
        remarks.append("The runs were made under different loads.")
    if found.low is None and found.pairs > 1:
        remarks.append(f"There is no interval: {ONE_SEED}.")
    held_out = holdout_of(state, baseline.finished(), best.finished())
    remarks += [_describe_holdout(state, study, held_out), _caveat(findings)]
    return AtBudget(found, fate, _sentences(f"{text}.", *remarks), held_out)


def _describe_holdout(state: State, study: Study, found: Holdout | None) -> str:
    if not found:
        failures = (result_of(run).holdout_failure for side in study.variants for run in side.finished())
        return next((f"--holdout-command failed ({one_line(why, 500)})." for why in failures if why), "")
    change = better_or_worse(found.gain, unit(state)) if found.gain else "no better"
    bounds = f" (90%: {_interval(found)})" if _interval(found) else ""
    return f"Held out: {figure(found.baseline)} → {figure(found.best)}, {change}{bounds}."


def _sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _fate(found: Difference, usual: float | None) -> tuple[Fate, str]:
    if found.disturbed or (found.low is None and found.pairs < 2):
        return "unclear", "it is too early to say whether the gain lasts"
    low, high = (found.gain if end is None else end for end in (found.low, found.high))
    if usual is None or usual <= 0:  # there was no gain to lose
        if low > 0:
            return "lasts", "there is a gain"
        return ("vanishes", "there is no gain") if high <= 0 else ("unclear", "no gain is shown")
    if high < 0:
        return "vanishes", "the gain vanishes, and turns into a loss"
    if low <= 0 and high <= LITTLE * usual:
        return "vanishes", "the gain vanishes"
    share = f"{found.gain / usual:.0%} of its size"
    if low > 0 and found.gain >= MOST * usual:
        return "lasts", f"the gain lasts, at {share}" if high < usual else "the gain lasts"
    if high < usual:
        return "shrinks", f"the gain shrinks to {share}" if low > 0 else "the gain shrinks, and may vanish"
    if low > 0:
        return "lasts", "the gain lasts, though it may be smaller"
    return "unclear", "the runs vary too much to say whether the gain lasts"


class KeepWorth(NamedTuple):
    """Of one keep, or of a group of them that is measured as one."""

    keeps: tuple[int, ...]
    description: str
    worth: Worth
    found: Difference | None
    why: str  # empty where the figure says it all
    drop: bool

    @property
    def is_group(self) -> bool:
        return len(self.keeps) > 1

    @property
    def label(self) -> str:
        return listed([f"#{keep}" for keep in self.keeps], 1 if self.keeps[MOST_NAMED:] else MOST_NAMED)

    @property
    def amount(self) -> str:
        return figure(self.found.gain) if self.found else ""

    @property
    def interval(self) -> str:
        return _interval(self.found)

    @property
    def word(self) -> str:
        return {"nothing": "worth nothing", "inseparable": "not separable"}.get(self.worth, self.worth)

    @property
    def remark(self) -> str:
        members = f"{names(self.keeps)} together" if self.keeps[MOST_NAMED:] else ""
        return "; ".join(filter(None, (members, self.why)))


class Ablation:
    """An ablation's result, as the state is now."""

    def __init__(self, state: State, study: Study) -> None:
        self._state, self._study, self._findings = state, study, Findings(state, study)
        self.caveat = _caveat(self._findings)
        self.droppable = None if self.caveat else self._findings.droppable

    @property
    def to_drop(self) -> tuple[int, ...]:
        return self.droppable.without if self.droppable else ()

    @cached_property
    def worths(self) -> list[KeepWorth]:
        """Of each keep, and of each group after its first keep."""
        return [self._row(each) for each in self._study.variants if each.group or len(each.without) == 1]

    @property
    def table(self) -> list[KeepWorth]:
        """A tuner's night has many superseded keeps, so a note names those."""
        return [row for row in self.worths if row.worth != "superseded"]

    @property
    def crash(self) -> str:
        """Empty unless all of the best's runs have crashed, so that there is nothing to compare with."""
        runs = self._study.variants[0].finished()
        is_lost = runs and all(run.score is None for run in runs)
        return f"the best itself crashed ({describe_crash(runs[-1])})" if is_lost else ""

    @property
    def offer(self) -> str:
        """`#3 and #5 can go: ...`; empty if no keep can."""
        if not self.droppable or not (found := self._findings.difference(self.droppable)):
            return ""
        them = "them" if self.to_drop[1:] else "it"
        cost = better_or_worse(-found.gain, unit(self._state)) if found.gain else "the same"
        if _interval(found) and (found.high or 0.0) > 0:
            cost += f" (90%: at most {figure(found.high)} worse)"
        return f"{names(self.to_drop)} can go: without {them} the best scores {cost}."

    @property
    def basis(self) -> str:
        """How to read the table."""
        superseded = [row.keeps[0] for row in self.worths if row.worth == "superseded"]
        return _sentences(
            f"Superseded by later keeps, with nothing left to take out: {names(superseded)}."
            if superseded
            else "",
            "A keep's worth is how much worse the best scores without it, with the same seeds.",
            "Keeps can overlap or depend on each other, so these need not add up to the gain.",
        )

    def notes(self, *, offers: bool = True) -> list[str]:
        """What goes under the table."""
        notes = [self.caveat, self.offer]
        if self.offer and offers:
            notes[-1] += f" `{ABLATE} --drop` does that."
        if any(row.worth == "unclear" and row.interval for row in self.worths):
            notes.append(f"`{ABLATE} --runs 3` adds three seeds, which may settle what is unclear.")
        return [note for note in (*notes, self.basis) if note]

    def _row(self, variant: Variant) -> KeepWorth:
        worth, found = self._findings.worth(variant)
        description = one_line(variant.group or self._state.experiments[variant.id].description)
        why = one_line("; ".join(filter(None, (self._part(variant), self._why(variant, worth, found)))), LONG)
        drop = not variant.group and variant.id in self.to_drop
        return KeepWorth(variant.without, description, worth, found, why, drop)

    def _part(self, variant: Variant) -> str:
        """Where later keeps have set some of its constants again, and the figure is for the rest."""
        left, own = variant.code.changes, self._state.experiments[variant.id].code.changes
        if variant.group or variant.code.changes_code or not 0 < len(left) < len(own):
            return ""
        return f"for {listed([change.name for change in left], 3)} only; the rest was set again"

    def _why(self, variant: Variant, worth: Worth, found: Difference | None) -> str:
        match worth:
            case "superseded" | "inseparable":
                return variant.problem
            case "needed":
                return f"the best without it {self._findings.failure(variant)}"
            case "not measured":
                return self.crash
            case "unclear" if found and found.disturbed:
                return "its runs were made under different loads"
            case "unclear" if found and found.low is None:
                return "it has one seed, so there is no interval"
            case "nothing" | "hurts" if not variant.group:
                return self._why_it_stays(variant.id, worth)
        return ""

    def _why_it_stays(self, keep: int, worth: Worth) -> str:
        if worth == "nothing" and self._state.experiments[keep].evidence == "simpler":
            return "it was kept for shortening the code"
        for variant in self._study.variants:
            is_joint_drop = variant.id == keep and variant.without[1:] and not variant.group
            if is_joint_drop and self._findings.worth(variant)[0] not in ("nothing", "hurts", "not measured"):
                return f"not safe to drop along with {names(variant.without[:-1])}"
        return ""


def worth_table(rows: list[KeepWorth]) -> list[list[str]]:
    """A head and a line for each row, as cells padded to their columns. An empty column has no width."""
    head = "keep", "worth", "90% interval", "finding"
    cells = [(row.label, row.amount, row.interval, row.word) for row in rows]
    sizes = [max(map(len, (name, *column))) * any(column) for name, *column in zip(head, *cells, strict=True)]
    return [
        [
            f"{text:{side}{size}}  " if size else ""
            for text, side, size in zip(texts, "<>><", sizes, strict=True)
        ]
        for texts in (head, *cells)
    ]


def names(keeps: Sequence[int]) -> str:
    return listed([f"#{keep}" for keep in keeps], 12)


def outcome(state: State, study: Study) -> str:
    """A study's result in a line."""
    if study.budget:
        return at_budget(state, study).text
    ablation, by_word = Ablation(state, study), dict[str, list[str]]()
    for row in sorted(ablation.worths, key=lambda row: get_args(Worth).index(row.worth)):
        by_word.setdefault(row.word, []).append(one_line(row.description, 40) if row.is_group else row.label)
    found = "; ".join(f"{word}: {listed(labels, 12)}" for word, labels in by_word.items())
    return _sentences(found and f"{found[0].upper()}{found[1:]}.", ablation.caveat)
