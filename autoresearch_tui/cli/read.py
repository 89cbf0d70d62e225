"""`status`, `history` and `show`."""

import sys
from argparse import Namespace
from pathlib import Path

import msgspec

from ..campaign import metrics
from ..campaign.settings import Settings, changed, nearest
from ..campaign.source import CampaignSource
from ..campaign.state import Experiment
from ..errors import UsageError, UserError
from ..text import clean, one_line
from . import output
from .locate import chosen_experiment, is_number, open_source

_READING = ("metric", "metric_pattern", "metric_aggregate")


def status(parsed: Namespace) -> None:
    source = open_source(parsed, None)
    print_result(output.status_json(source) if parsed.json else output.status_text(source))


def history(parsed: Namespace) -> None:
    source = open_source(parsed, parsed.path)
    state = source.state
    for name in parsed.column:
        if all(metrics.value_of(experiment.full_result(), name) is None for experiment in state.experiments):
            hint = nearest(name, names) if (names := metrics.names_in(state)) else "None is recorded yet."
            raise UsageError(f"No run has a metric {name!r}. {hint}")
    print_result(output.history_rows(state) if parsed.json else output.history_text(state, parsed.column))
    for warning in source.warnings:
        print(clean(warning), file=sys.stderr)


def show(parsed: Namespace) -> None:
    if parsed.number is None and (is_number(parsed.target) or parsed.target == "best"):
        return _show_experiment(parsed, open_source(parsed, None), parsed.target)
    from ..importers.logs import is_log, read_log

    path = Path(parsed.target)
    if parsed.number is None and path.is_file() and is_log(path):
        if parsed.log:
            return _print_log(path)
        given = {name: getattr(parsed, name) for name in _READING if hasattr(parsed, name)}
        checked = changed(Settings(), given)
        found = read_log(path, given.get("metric"), checked.metric_pattern, checked.metric_aggregate)
        summary = msgspec.to_builtins(found)
        lines = (
            f"{name}: {one_line(str(value), 400)}"
            for name, value in summary.items()
            if value not in (None, "")
        )
        return print_result(summary if parsed.json else "\n".join(lines))
    source = open_source(parsed, parsed.target)
    if parsed.number is None and source.state.best is None:
        raise UsageError(f"{parsed.target} has no best experiment. Name one: autoresearch show PATH ID")
    return _show_experiment(parsed, source, parsed.number or str(source.state.best_id))


def _show_experiment(parsed: Namespace, source: CampaignSource, name: str) -> None:
    experiment = chosen_experiment(source.state, name)
    if parsed.diff:
        if (diff := source.diff(experiment)) is None:
            raise UserError(f"Git does not have the commit of #{experiment.id}.")
        print_result({"diff": diff} if parsed.json else diff.removesuffix("\n"))
    elif parsed.transcript:
        entries = source.transcript(experiment)
        print_result(entries if parsed.json else output.transcript_text(entries))
    elif parsed.log:
        _print_log(_last_log(source, experiment))
    else:
        print_result((output.experiment_json if parsed.json else output.experiment_text)(source, experiment))


def _last_log(source: CampaignSource, experiment: Experiment) -> Path:
    """Of the run that its verdict rests on, rather than a later repeat."""
    runs = [run for run in experiment.runs if run.purpose in ("verdict", "audit")] or experiment.runs
    if not runs or not (path := source.log(experiment, runs[-1])):
        raise UserError(f"#{experiment.id} has no log.")
    return path


def _print_log(path: Path) -> None:
    with path.open(encoding="utf-8", errors="replace") as file:
        while text := file.read(1 << 20):
            sys.stdout.write(clean(text))


def print_result(value: object) -> None:
    """Text goes through the cleaner. JSON is ASCII, which is as safe and loses nothing."""
    if isinstance(value, str):
        print(clean(value))
    else:
        text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
        print(text if text.isascii() and "\x7f" not in text else _escaped(text))


def _escaped(text: str) -> str:
    import json
    import re

    return re.sub(r"[^\x00-\x7e]+", lambda found: json.dumps(found[0])[1:-1], text)
