"""`status`, `history` and `show`."""

import sys
from argparse import Namespace
from pathlib import Path

import msgspec

from ...campaign import metrics
from ...campaign.settings import Settings, changed, nearest
from ...campaign.source import CampaignSource
from ...campaign.state import Experiment
from ...errors import UsageError, UserError
from ...text import clean, one_line
from .. import output
from ..locate import chosen_experiment, is_number
from ..options import typed_options
from ..output import print_result
from ..sources import open_source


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
    if parsed.number is None and (is_number(parsed.subject) or parsed.subject == "best"):
        return _show_experiment(parsed, open_source(parsed, None), parsed.subject)
    from ...importers.logs import is_log

    path = Path(parsed.subject)
    if parsed.number is None and path.is_file() and is_log(path):
        return _print_log(parsed, path) if parsed.log else _show_log_file(parsed, path)
    source = open_source(parsed, parsed.subject)
    if parsed.number is None and source.state.best is None:
        raise UsageError(f"{parsed.subject} has no best experiment. Name one: autoresearch show PATH ID")
    return _show_experiment(parsed, source, parsed.number or str(source.state.best_id))


def _show_log_file(parsed: Namespace, path: Path) -> None:
    from ...importers.logs import read_log

    typed = typed_options(parsed)
    settings = changed(Settings(), typed)
    metric = settings.metric if "metric" in typed else None
    facts = msgspec.to_builtins(read_log(path, metric, settings.metric_pattern, settings.metric_aggregate))
    lines = (f"{name}: {one_line(str(fact), 400)}" for name, fact in facts.items() if fact not in (None, ""))
    print_result(facts if parsed.json else "\n".join(lines))


def _show_experiment(parsed: Namespace, source: CampaignSource, name: str) -> None:
    experiment = chosen_experiment(source.state, name)
    if parsed.diff:
        if (diff := source.diff(experiment)) is None:
            raise UserError(f"Git does not have the commit of #{experiment.id}.")
        print_result({"diff": clean(diff)} if parsed.json else diff.removesuffix("\n"))
    elif parsed.transcript:
        entries = source.transcript(experiment)
        print_result(entries if parsed.json else output.transcript_text(entries))
    elif parsed.log:
        _print_log(parsed, _last_log(source, experiment))
    else:
        print_result((output.experiment_json if parsed.json else output.experiment_text)(source, experiment))


def _last_log(source: CampaignSource, experiment: Experiment) -> Path:
    """Of the run that its verdict rests on, rather than a later repeat."""
    runs = [run for run in experiment.runs if run.purpose in ("verdict", "audit")] or experiment.runs
    if not runs or not (path := source.log(experiment, runs[-1])):
        raise UserError(f"#{experiment.id} has no log.")
    return path


def _print_log(parsed: Namespace, path: Path) -> None:
    with path.open(encoding="utf-8", errors="replace") as file:
        if parsed.json:
            print_result({"log": clean(file.read())})
        while text := file.read(1 << 20):
            sys.stdout.write(clean(text))
