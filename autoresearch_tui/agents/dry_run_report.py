"""What a dry run found, worded for a model in a bounded number of lines."""

from harness.protocol import DryRunRecord, Operation

from ..campaign.values import Result
from ..text import compact, listed, one_line, plural
from .outcome import crash

FAILED = "The dry run failed"  # how the report of a failure begins
MOST_OPERATIONS = 8
MOST_NAMES = 12
STEP_JITTER = 0.1  # the share by which a step's time differs between two dry runs of one script


def failure(result: Result) -> str:
    return crash(FAILED, result)


def success(ours: DryRunRecord, theirs: DryRunRecord | None, base: int) -> str:
    lines = [
        f"The script trained for {ours.steps:,} steps with no error, and its model passed a short check of "
        "causality. Nothing was scored.",
        f"This script: {_figures(ours)}.",
    ]
    if theirs:
        lines += [f"The best, #{base}: {_figures(theirs)}.", _speed(ours, theirs)]
    for what, names in (("did not move", ours.unmoved), ("got no gradient", ours.without_gradient)):
        if names:
            lines.append(f"These parameters {what}: {listed(names, MOST_NAMES)}.")
    if not (ours.unmoved or ours.without_gradient):
        lines.append("Every trainable parameter got a gradient and moved.")
    if ours.operations:
        lines.append("The slowest operations, as shares of one step:")
    lines += map(_operation, ours.operations[:MOST_OPERATIONS])
    return "\n".join(lines)


def _operation(operation: Operation) -> str:
    line = f"- {operation.share:.0%} {one_line(operation.name, 120)}, in {plural(operation.calls, 'call')}"
    return line + (f", longest on {one_line(operation.shapes, 80)}" if operation.shapes else "")


def _figures(run: DryRunRecord) -> str:
    return (
        f"{1000 * run.step_seconds:,.1f} ms a step of {run.step_tokens:,} tokens, "
        f"{run.memory_mb:,.0f} MB of memory at the peak, {compact(run.parameters)} parameters"
    )


def _speed(ours: DryRunRecord, theirs: DryRunRecord) -> str:
    step = ours.step_seconds / theirs.step_seconds
    tokens = ours.step_tokens / theirs.step_tokens / step
    return (
        f"A step takes {step:.2f} times as long, and a run would get through {tokens:.2f} times the tokens. "
        f"So short a timing can be {STEP_JITTER:.0%} out, or more on a busy machine."
    )
