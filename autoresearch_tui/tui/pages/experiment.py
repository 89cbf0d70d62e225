"""The pages on one experiment and on a pair: reasons, runs, settings, curves, diff and log."""

import time

from ...campaign.spending import usage_text
from ...campaign.state import Experiment, Run, State
from ...campaign.values import Result
from ...errors import UserError
from ...text import duration, figure, one_line
from ..panes.diff import diff_of
from ..render.blocks import Block, LogBlocks, drawn
from ..render.charts import Axis, Curve, legend, loss_chart, usable_axis
from ..render.labels import change_of, count, look_of, run_name, verdict
from ..render.lines import plain
from ..view_model import ViewModel
from .base import Page, diff_section, facts, grid, section

LOG_LINES = 40


def details_page(view: ViewModel, number: int) -> Page:
    log = LogBlocks(window=20_000)
    return Page(f"Experiment #{number}", lambda width: _blocks(view, number, log, width))


def _blocks(view: ViewModel, number: int, log: LogBlocks, width: int) -> list[Block]:
    state = view.state
    if number >= len(state.experiments):
        return [Block("This experiment is no longer on record.", "dim")]
    experiment = state.experiments[number]
    mark, *rest = verdict(state, experiment)
    run = view.run_of(experiment)
    output = log.of(view.record.log(experiment, run) if run else None)[-LOG_LINES:]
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
    change = change_of(state, experiment)
    against = (
        "" if change is None else f"  ({figure(change, 6, signed=True)} against #{experiment.code.base})"
    )
    thought = f", after thinking for {duration(experiment.thinking_seconds)}" * (
        experiment.thinking_seconds >= 1
    )
    return [
        (one_line(state.settings.metric, 11), figure(experiment.score, 6) + against),
        ("commit", one_line(experiment.code.commit)),
        ("earlier", ", ".join(code.commit[:7] for code in experiment.earlier)),
        ("by", one_line(experiment.author) + thought),
        (
            "opened",
            time.strftime("%a %d %b %H:%M", time.localtime(experiment.opened)) if experiment.opened else "",
        ),
        ("cost", usage_text(experiment.usage)),
        ("concerns", ", ".join(f"#{target}" for target in experiment.targets)),
        ("written as", one_line(experiment.status_as_written or "")),
    ]


def _runs(experiment: Experiment, width: int) -> list[Block]:
    head = ["run", "kind", "seed", "took", "steps", "tokens", "GB", "last loss", "score"]
    return grid([head, *(_run(experiment, run) for run in experiment.runs)], width)


def _run(experiment: Experiment, run: Run) -> list[str]:
    result = run.result
    start = [
        str(run.number),
        run_name(experiment, run).partition(" (")[0],
        str(run.seed) if run.started else "",
    ]
    if not result:
        return [*start, "", "", "", "", "", "running"]
    outcome = figure(result.score, 6) or result.cause or "no score"
    remarks = [
        f"spoiled: {one_line(result.spoiled)}" if result.spoiled else "",
        f"of {run.commit[:7]}" if run.commit != experiment.code.commit else "",
        one_line(result.device),
    ]
    return [
        *start,
        duration(result.seconds) if result.seconds else "",
        f"{result.steps:,}" if result.steps else "",
        count(result.tokens) if result.tokens else "",
        figure(result.memory_gb, 1),
        figure(result.last_loss, 3),
        " · ".join(filter(None, [outcome, *remarks])),
    ]


def _crashes(experiment: Experiment) -> list[Block]:
    blocks = []
    for run in experiment.runs:
        if run.result and run.result.cause:
            lines = [Block(line, lead=(("▏", "bad"),)) for line in run.result.excerpt.splitlines()]
            detail = Block(one_line(run.result.detail, 2000) or run.result.cause, "bad")
            blocks += section(f"Run {run.number} crashed", [detail, *lines], run.result.cause)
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
    names = [
        "",
        "idea",
        "status",
        one_line(view.state.settings.metric),
        "steps",
        "tokens",
        "parameters",
        "GB",
    ]
    before, after = _column(view, old), _column(view, new)
    if old.score is not None and new.score is not None:
        after[3] += f"  ({figure(new.score - old.score, 6, signed=True)})"
    return grid([row for row in zip(names, before, after, strict=True) if row[1] or row[2]], width)


def _column(view: ViewModel, experiment: Experiment) -> list[str]:
    run = view.run_of(experiment)
    result = (run and run.result) or Result()
    return [
        f"#{experiment.id}",
        one_line(experiment.description),
        look_of(view.state, experiment).span[0] + (f", {experiment.evidence}" if experiment.evidence else ""),
        figure(experiment.score, 6),
        f"{result.steps:,}" + (" in a trial" if run and run.kind == "trial" else "") if result.steps else "",
        count(result.tokens) if result.tokens else "",
        count(result.parameters) if result.parameters else "",
        figure(result.memory_gb, 1),
    ]


def _settings(view: ViewModel, old: Experiment, new: Experiment, width: int) -> list[Block]:
    record, commits = view.record, (old.code.commit, new.code.commit)

    def changes() -> dict[str, tuple[str, str]]:
        from ...script.constants import changed_constants

        before, after = map(record.script, commits)
        return changed_constants(before, after) if before and after else {}

    found = view.fetched(("settings", commits), changes)
    if not found or isinstance(found, UserError):
        return []
    rows = [(name, one_line(before), one_line(after)) for name, (before, after) in found.items()]
    return grid([("", f"#{old.id}", f"#{new.id}"), *rows], width)


def _curves(view: ViewModel, old: Experiment, new: Experiment, axis: Axis, width: int) -> list[Block]:
    curves = [
        _curve(view, new, view.run_of(new), dotted=False),
        _curve(view, old, view.run_of(old), dotted=True),
    ]
    chart = loss_chart(curves, usable_axis(axis, curves), 0, min(width, 140), 14)
    return [drawn(line) for line in (legend(curves), *chart)] if chart else []


def _curve(view: ViewModel, experiment: Experiment, run: Run | None, *, dotted: bool) -> Curve:
    name = f"#{experiment.id} {run_name(experiment, run) if run else ''}"
    return Curve(name, view.steps(experiment, run), "warn" if dotted else "accent", dotted)
