"""The pages on one experiment and on a pair: reasons, runs, settings, curves, diff and log."""

from itertools import product

from ...campaign import metrics
from ...campaign.spending import usage_text
from ...campaign.state import Experiment, Run, State
from ...campaign.values import Result
from ...errors import UserError
from ...summaries import summary
from ...text import compact, date_and_time, duration, figure, one_line, score_figure
from ..panes.diff import diff_of
from ..render.blocks import Block, drawn
from ..render.charts import Axis, Curve, legend, loss_chart, usable_axis
from ..render.labels import numbered_run, verdict
from ..render.lines import plain
from ..render.log import LogBlocks
from ..view_model import ViewModel
from .base import Page, diff_section, facts, grid, section

LOG_LINES = 40


def details_page(view: ViewModel, number: int) -> Page:
    log = LogBlocks(window=20_000)
    return Page(f"Experiment #{number}", lambda width: _blocks(view, number, log, width))


def _blocks(view: ViewModel, number: int, log: LogBlocks, width: int) -> list[Block]:
    state = view.state
    if number >= len(state.experiments):
        return [Block("This experiment is no longer in the history.", "dim")]
    experiment = state.experiments[number]
    mark, *rest = verdict(view.status(experiment), experiment)
    run = view.run_of(experiment)
    output = log.of(view.source.log(experiment, run) if run else None)[-LOG_LINES:]
    return [
        Block(one_line(experiment.description, 2000), "bold"),
        Block(plain(rest), lead=(mark,)),
        Block(),
        *facts(_facts(state, experiment)),
        *section("Runs", _runs(experiment, width)),
        *_crashes(experiment),
        *diff_section(diff_of(view, experiment)),
        *section("End of the log", output, "l shows all of it"),
    ]


def _facts(state: State, experiment: Experiment) -> list[tuple[str, str]]:
    thinking = experiment.thinking_seconds
    thought = f", after thinking for {duration(thinking)}" if thinking >= 1 else ""
    return [
        (one_line(state.settings.metric, 11), summary.score_and_change(state, experiment)),
        ("flagged", one_line(experiment.flag)),
        ("metrics", metrics.described(experiment.full_result(), metrics.reported(state, experiment))),
        ("commit", one_line(experiment.code.commit)),
        ("old commits", ", ".join(code.commit[:7] for code in experiment.earlier)),
        ("by", one_line(experiment.author) + thought),
        ("opened", date_and_time(experiment.opened) if experiment.opened else ""),
        ("cost", usage_text(experiment.usage)),
        ("refers to", ", ".join(f"#{target}" for target in experiment.targets)),
        ("written as", one_line(experiment.status_as_written or "")),
    ]


def _runs(experiment: Experiment, width: int) -> list[Block]:
    head = ["run", "kind", "seed", "took", "steps", "tokens", "GB", "last loss", "score"]
    return grid([head, *(_run(experiment, run) for run in experiment.runs)], width)


def _run(experiment: Experiment, run: Run) -> list[str]:
    result = run.result
    start = [str(run.number), summary.run_name(run), str(run.seed) if run.started else ""]
    if not result:
        return [*start, "", "", "", "", "", "running"]
    ending = figure(result.score, 6) or result.cause or "no score"
    remarks = [
        f"not comparable: {one_line(result.spoiled)}" if result.spoiled else "",
        f"of {run.commit[:7]}" if run.commit != experiment.code.commit else "",
        one_line(result.device),
    ]
    return [
        *start,
        duration(result.seconds) if result.seconds else "",
        f"{result.steps:,}" if result.steps else "",
        compact(result.tokens) if result.tokens else "",
        figure(result.memory_gb, 1),
        figure(result.last_loss, 3),
        " · ".join(filter(None, [ending, *remarks])),
    ]


def _crashes(experiment: Experiment) -> list[Block]:
    blocks = []
    for run in experiment.runs:
        if run.result and run.result.cause:
            lines = [Block(line, lead=(("▏", "bad"),)) for line in run.result.excerpt.splitlines()]
            detail = Block(one_line(run.result.detail, 2000) or run.result.cause, "bad")
            ended = "was not made" if run.result.cause == "failed check" else "crashed"
            blocks += section(f"Run {run.number} {ended}", [detail, *lines], run.result.cause)
    return blocks


def comparison_page(view: ViewModel, title: str, old: Experiment, new: Experiment, axis: Axis) -> Page:
    def blocks(width: int) -> list[Block]:
        return [
            *_figures(view, old, new, width),
            *section("Settings", _settings(view, old, new, width)),
            *diff_section(diff_of(view, new, old)),
            *section("Loss", _curves(view, old, new, axis, width)),
        ]

    return Page(title, blocks, lambda: diff_of(view, new, old))


def _figures(view: ViewModel, old: Experiment, new: Experiment, width: int) -> list[Block]:
    runs = _alike_runs(view, old, new)
    before, after = _column(view, old, runs[0]), _column(view, new, runs[1])
    if old.score is not None and new.score is not None:
        after["score"] += f"  ({figure(new.score - old.score, 6, signed=True)})"
    names = {"id": "", "score": one_line(view.state.settings.metric)}
    rows = [(names.get(key, key), before[key], after[key]) for key in before if before[key] or after[key]]
    return grid(rows, width)


def _alike_runs(view: ViewModel, old: Experiment, new: Experiment) -> tuple[Run | None, Run | None]:
    """A run of each, of one length if any two are: a trial does not compare with a full run."""
    usual = view.run_of(old), view.run_of(new)
    pairs = product(*([run, *one.finished()[::-1]] for run, one in zip(usual, (old, new), strict=True)))
    return next(((one, other) for one, other in pairs if one and other and _are_alike(one, other)), usual)


def _are_alike(one: Run, other: Run) -> bool:
    return (one.kind == "trial", one.budget) == (other.kind == "trial", other.budget)


def _column(view: ViewModel, experiment: Experiment, run: Run | None) -> dict[str, str]:
    result = (run and run.result) or Result()
    in_trial = " in a trial" if run and run.kind == "trial" else ""
    return {
        "id": f"#{experiment.id}",
        "idea": one_line(experiment.description),
        "status": view.status(experiment).span[0]
        + (f", {experiment.evidence}" if experiment.evidence else ""),
        "score": "no full run" if summary.only_tried(experiment) else score_figure(experiment.score, 6),
        "steps": f"{result.steps:,}{in_trial}" if result.steps else "",
        "tokens": compact(result.tokens) + in_trial if result.tokens else "",
        "parameters": compact(result.parameters) if result.parameters else "",
        "GB": figure(result.memory_gb, 1),
    }


def _settings(view: ViewModel, old: Experiment, new: Experiment, width: int) -> list[Block]:
    source, commits = view.source, (old.code.commit, new.code.commit)

    def changes() -> dict[str, tuple[str, str]]:
        from ...script.edits import changed_constants

        before, after = map(source.files, commits)
        return changed_constants(before, after) if before and after else {}

    found = view.fetched(("settings", commits), changes)
    if not found or isinstance(found, UserError):
        return []
    rows = [(name, one_line(before), one_line(after)) for name, (before, after) in found.items()]
    return grid([("", f"#{old.id}", f"#{new.id}"), *rows], width)


def _curves(view: ViewModel, old: Experiment, new: Experiment, axis: Axis, width: int) -> list[Block]:
    before, after = _alike_runs(view, old, new)
    curves = [_curve(view, new, after, dotted=False), _curve(view, old, before, dotted=True)]
    unlike = before and after and not _are_alike(before, after)
    caveat = [Block("These runs differ in length, so their curves do not compare.", "warn")] if unlike else []
    chart = loss_chart(curves, usable_axis(axis, curves), 0, min(width, 140), 14)
    return [*caveat, *map(drawn, (legend(curves), *chart))] if chart else []


def _curve(view: ViewModel, experiment: Experiment, run: Run | None, *, dotted: bool) -> Curve:
    name = f"#{experiment.id} {numbered_run(view.state, experiment, run) if run else ''}"
    return Curve(name, view.steps(experiment, run), "warn" if dotted else "accent", dotted)
