"""The files that are written from the state for people and other tools: results.tsv and campaign.toml."""

import msgspec

from ...text import one_line
from ..state import Experiment, State
from .folder import FORMAT

_WORDS = {"kept": "keep", "reverted": "discard", "crashed": "crash"}


def results_header(state: State) -> str:
    return f"commit\t{_cell(state.settings.metric)}\tmemory_gb\tstatus\tdescription\n"


def results_row(experiment: Experiment) -> str:
    """A row in the original's five columns; empty until there is a verdict."""
    if experiment.status == "pending":
        return ""
    memory = max((run.result.memory_gb or 0.0 for run in experiment.finished() if run.result), default=0.0)
    cells = experiment.code.commit[:7], _score(experiment), f"{memory:.1f}", _WORDS[experiment.status]
    return "\t".join((*cells, _cell(experiment.description))) + "\n"


def _score(experiment: Experiment) -> str:
    if experiment.status == "crashed":
        return "0.000000"  # the original's mark for a crash
    if experiment.score is None:
        return ""
    return f"{experiment.score:.6g}" if 0 < abs(experiment.score) < 0.01 else f"{experiment.score:.6f}"


def _cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula, or for the start of a quoted cell."""
    line = one_line(text)
    return f"'{line}" if line.startswith(("=", "+", "-", "@", '"')) else line


def manifest(state: State) -> bytes:
    tables = {"settings": state.settings, "conditions": state.conditions}
    filled = {
        name: {key: value for key, value in msgspec.to_builtins(table).items() if value is not None}
        for name, table in tables.items()
        if table
    }
    notice = (
        b"# Written from the journal. To change an option, use `autoresearch set` or `autoresearch run`.\n"
    )
    return notice + msgspec.toml.encode({"format": FORMAT, "tag": state.tag, **filled})
