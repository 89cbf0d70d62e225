"""What `status`, `history` and `show` print, as JSON and as plain text. These imports must stay light."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import lru_cache
from itertools import groupby
from typing import Any

import msgspec

from ..campaign import metrics
from ..campaign.source import CampaignSource
from ..campaign.spending import spend_line, usage_text
from ..campaign.state import Experiment, Message, Run, State
from ..campaign.streams import Entry
from ..campaign.values import Result, Usage
from ..judge.headline import headline
from ..judge.holdout import holdout
from ..judge.noise import noise
from ..summaries import gain_summary, summary
from ..summaries.study_summary import outcome, progress, shown_studies
from ..summaries.summary import LONG
from ..text import clean, duration, figure, one_line, score_figure, with_unit

Json = dict[str, Any]

_NOT_ASCII = re.compile(r"[^\x00-\x7e]")
_clean_name = lru_cache(256)(clean)  # each row of a history repeats the same few


def print_result(value: object) -> None:
    """Text goes through the cleaner. JSON is ASCII, which is as safe and loses nothing."""
    if isinstance(value, str):
        print(clean(value))
    else:
        escaped = _NOT_ASCII.sub(
            lambda found: json.dumps(found[0])[1:-1], msgspec.json.encode(value).decode()
        )
        print(msgspec.json.format(escaped, indent=2))


def history_rows(state: State) -> list[Json]:
    return [history_row(state, experiment) for experiment in state.experiments]


def history_row(state: State, experiment: Experiment) -> Json:
    row: Json = {
        "id": experiment.id,
        "status": experiment.status,
        "score": summary.score_of(experiment),
        "commit": clean(experiment.code.commit) if state.imported else experiment.code.commit,
        "description": clean(experiment.description),
        "reason": clean(experiment.reason),
        "kind": experiment.kind,
        "base": experiment.code.base,
        "evidence": experiment.evidence,
        "metrics": {_clean_name(name): value for name, value in metrics.reported(state, experiment).items()},
    }
    if experiment.status_as_written is not None:
        return row | {"status_as_written": clean(experiment.status_as_written)}
    return row | {
        "by": experiment.by,
        "flag": clean(experiment.flag) if experiment.flag else None,
        "author": _clean_name(experiment.author),
        "trial_score": summary.trial_score(experiment),
        "waiting_to": experiment.question.about if experiment.question else None,
        "opened": experiment.opened or None,
        "decided": experiment.decided,
        **_spent(experiment.usage),
    }


def _spent(usage: Usage) -> Json:
    """Tokens with no known price are never $0."""
    unknown = usage.unpriced_tokens and not usage.dollars
    return {
        "tokens": usage.tokens,
        "unpriced_tokens": usage.unpriced_tokens,
        "dollars": None if unknown else usage.dollars,
    }


def status_json(source: CampaignSource) -> Json:
    state, best = source.state, source.state.best
    word, reason = state.running_state(source.alive)
    gain = headline(state)
    status = {
        "state": word,
        "reason": reason,
        "pid": state.pid if source.alive else None,
        "tag": state.tag,
        "branch": summary.branch(state),
        "metric": state.settings.metric,
        "goal": state.settings.goal,
        "best": best and {"id": best.id, "score": best.score, "commit": best.code.commit},
        "gain": gain_summary.describe_gain(state),
        "gain_parts": [part._asdict() for part in gain_summary.gain_parts(state)],
        "headline": gain and asdict(gain),
        "holdout": (held_out := holdout(state)) and asdict(held_out),
        "noise": noise(state).sigma,
        "experiments": dict(Counter(experiment.status for experiment in state.experiments)),
        "ideas": dict(summary.tally(state)),
        "agent": summary.agent(state) or None,
        "spend": None if state.imported else _spent(state.usage) | {"cap": state.settings.max_cost},
        "conditions": state.conditions,
        "activities": source.activities,
        "waiting": [_question(state, experiment) for experiment in state.waiting()],
        "messages": summary.messages_in_force(state),
        "warnings": source.warnings,
    }
    return _cleaned(status)


def _question(state: State, experiment: Experiment) -> Json:
    asked = experiment.question
    assert asked
    return {
        "id": experiment.id,
        "about": asked.about,
        "description": experiment.description,
        "evidence": asked.evidence,
        "due": state.answer_due(asked),
    }


def experiment_json(source: CampaignSource, experiment: Experiment) -> Json:
    details = {
        "parent": experiment.code.parent,
        "change": summary.change(source.state, experiment),
        "targets": experiment.targets,
        "repairs": experiment.repairs,
        "thinking_seconds": experiment.thinking_seconds,
        "runs": [_run(source, experiment, run) for run in experiment.runs],
        "diff": source.diff(experiment),
    }
    return history_row(source.state, experiment) | _cleaned(details)


def _run(source: CampaignSource, experiment: Experiment, run: Run) -> Json:
    log = source.log(experiment, run)
    return msgspec.structs.asdict(run) | {"score": run.score, "log": log and str(log)}


def _cleaned(values: Json) -> Json:
    def safe(value: object) -> object:
        if isinstance(value, msgspec.Struct):
            return safe(msgspec.structs.asdict(value))
        if isinstance(value, dict):
            return _cleaned(value)
        if isinstance(value, list | tuple):
            return [safe(item) for item in value]
        return clean(value) if isinstance(value, str) else value

    return {name: safe(value) for name, value in values.items()}


def history_text(state: State, columns: Sequence[str] = ()) -> str:
    if not state.experiments:
        return "No experiments yet."
    columns = list(dict.fromkeys([*metrics.limited_names(state), *columns]))
    score, *others = (one_line(name, 24) for name in (state.settings.metric, *columns))
    rows = [["#", "commit", "status", score, "change", *others, "idea"]]
    for _, group in groupby(state.experiments, _crash_or_id):
        alike = list(group)
        if len(alike) < summary.FOLD_FROM:
            rows += (_cells(state, experiment, columns) for experiment in alike)
        else:
            rest = f"… the same crash {len(alike) - 1:,} more times, to #{alike[-1].id}"
            rows += _cells(state, alike[0], columns), [*[""] * (len(rows[0]) - 1), rest]
    for column in (3, 4):  # scores of 100 and more have fewer decimals, so line up the points
        decimals = [len(row[column].partition(".")[2]) for row in rows[1:]]
        most = max(decimals)
        for row, own in zip(rows[1:], decimals, strict=True):
            row[column] += " " * (most - own) if own else ""
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]) - 1)]
    fields = (f"{{:{'<' if column in (1, 2) else '>'}{width}}}" for column, width in enumerate(widths))
    layout = "  ".join([*fields, "{}"])
    return "\n".join(layout.format(*row).rstrip() for row in rows)


def _crash_or_id(experiment: Experiment) -> object:
    return (experiment.description, experiment.reason) if experiment.status == "crashed" else experiment.id


def _cells(state: State, experiment: Experiment, columns: Sequence[str]) -> list[str]:
    reason = f"  [{_cell(experiment.reason, 120)}]" if experiment.reason else ""
    author = summary.other_author(state, experiment)
    commit = one_line(experiment.code.commit) if state.imported else experiment.code.commit
    flag = "FLAGGED: " * bool(experiment.flag)
    return [
        f"{'*' if experiment.id == state.best_id else ''}{experiment.id}",
        commit if len(commit) <= 12 else commit[:7],
        summary.status_word(state, experiment),
        score_figure(summary.score_of(experiment), 6),
        figure(summary.change(state, experiment), 6, signed=True),
        *(metrics.number(metrics.value_of(experiment.full_result(), name)) for name in columns),
        flag + f"{author}: " * bool(author) + _cell(experiment.description) + reason,
    ]


def _cell(text: str, limit: int = 200) -> str:
    """Only what must be cut or changed is cleaned here. `print_result` cleans the table, far quicker."""
    return text.strip() if len(text) <= limit and text.isprintable() else one_line(text, limit)


def status_text(source: CampaignSource) -> str:
    state, now = source.state, time.time()
    branch = summary.branch(state)
    pid = f" (pid {state.pid})" if source.alive and state.pid else ""
    lines = [
        ("Campaign", state.tag + (f", on branch {branch}" if branch else "")),
        ("State", "".join(summary.running_state(state, source.alive)) + pid),
        *(("Now", summary.doing(activity, now)) for activity in source.activities),
        *(("Waiting", _waiting(state, experiment, now)) for experiment in state.waiting()),
        ("Metric", summary.direction(state)),
        ("Check", state.settings.check or ""),
        ("Limits", ", ".join(state.settings.limit)),
        ("Target", metrics.number(state.settings.target)),
        ("Best", _best(state)),
        ("Gain", gain_summary.describe_gain(state)),
        *(
            (("At budget" if study.budget else "Ablation"), outcome(state, study))
            for study in shown_studies(state)
        ),
        ("Measuring", progress(state) if source.alive else ""),
        ("Gain from", gain_summary.describe_gain_parts(state)),
        ("Held out", gain_summary.describe_holdout(state)),
        ("To merge", summary.merge_command(state)),
        ("Changed", summary.describe_changed_files(state)),
        ("Old outputs", summary.describe_old_outputs(state)),
        ("Experiments", summary.describe_counts(state)),
        ("Ends", f"in {duration(state.deadline - now)}" if state.deadline and source.alive else ""),
        ("Agent", summary.agent(state)),
        ("Spend", spend_line(state)),
        *_conditions(state),
        *(
            (f"Message {message.id}", message.text + _message_state(message))
            for message in summary.messages_in_force(state)
        ),
        *(("Warning", warning) for warning in source.warnings),
    ]
    return _labelled(lines)


def _message_state(message: Message) -> str:
    return " (queued for one edit)" if message.once else "" if message.read else " (not read yet)"


def _best(state: State) -> str:
    if (best := state.best) is None:
        return ""
    score = with_unit(score_figure(best.score, 6), summary.unit(state))
    return f"{score or 'not measured yet'}  #{best.id} {one_line(best.description, 100)}"


def _waiting(state: State, experiment: Experiment, now: float) -> str:
    asked = _question(state, experiment)
    evidence = f" ({asked['evidence']})" if asked["evidence"] else ""
    due = f"; the judge decides in {duration(asked['due'] - now)}" if asked["due"] else ""
    answer = f"`autoresearch approve {experiment.id}` or `reject {experiment.id}`"
    return (
        f"{asked['about']} #{experiment.id} {one_line(experiment.description, 100)}?{evidence} {answer}{due}"
    )


def _conditions(state: State) -> list[tuple[str, str]]:
    if (conditions := state.conditions) is None:
        return []
    return [
        ("Conditions", summary.run_conditions(conditions)),
        ("Trials", summary.trials(state)),
        ("Sandbox", summary.sandbox(conditions)),
        ("Scores", summary.SELF_REPORTED if conditions.self_reported else ""),
        *(("Remark", remark) for remark in conditions.remarks),
    ]


def experiment_text(source: CampaignSource, experiment: Experiment) -> str:
    state, code, written = source.state, experiment.code, experiment.status_as_written
    lines = [
        (f"#{experiment.id}", experiment.description or "(no description)"),
        (
            "Status",
            summary.status_word(state, experiment) + (f", by the {experiment.by}" if experiment.by else ""),
        ),
        ("As written", written or ""),
        ("Reason", experiment.reason),
        ("Evidence", experiment.evidence or ""),
        ("Score", summary.score_and_change(state, experiment)),
        ("Read from", (experiment.full_result() or Result()).score_line),
        ("Flagged", experiment.flag),
        ("Metrics", metrics.described(experiment.full_result(), metrics.reported(state, experiment))),
        ("Commit", code.commit + (f" (+{code.added} −{code.removed})" if code.added or code.removed else "")),
        ("Author", experiment.author),
        ("Thinking", duration(experiment.thinking_seconds) if experiment.thinking_seconds >= 1 else ""),
        ("Spend", usage_text(experiment.usage)),
        *((f"Run {run.number}", _run_line(run)) for run in experiment.runs if written is None),
    ]
    excerpts = [run.result.excerpt for run in experiment.finished() if run.result and run.result.excerpt]
    return "\n\n".join([_labelled(lines), *(clean(excerpt).strip("\n") for excerpt in excerpts[-1:])])


def _run_line(run: Run) -> str:
    result = run.result
    parts = (
        summary.run_name(run),
        summary.run_result(run),
        f"seed {run.seed}",
        result and result.steps and f"{result.steps:,} steps",
        result and result.memory_gb and f"{result.memory_gb:.1f} GB",
        result and result.seconds and duration(result.seconds),
    )
    return " · ".join(part for part in parts if isinstance(part, str))


def _labelled(lines: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{label:<12} {one_line(text, LONG)}" for label, text in lines if text)


def transcript_text(entries: Sequence[Entry]) -> str:
    blocks = []
    for kind, group in groupby(entries, key=lambda entry: entry.kind):
        if kind in ("text", "reasoning"):  # these arrive in pieces
            words = clean("".join(entry.text for entry in group)).strip()
            blocks.append(words if kind == "text" else f"[reasoning] {words}")
        else:
            blocks += (clean(f"[{kind}] {entry.text}\n{entry.detail}").strip() for entry in group)
    return "\n\n".join(filter(None, blocks))
