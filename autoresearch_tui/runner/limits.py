"""How long each phase of a run may take, judged by the baseline's own, and how much memory it may hold."""

import contextlib
import math
import os
from pathlib import Path

import psutil
from msgspec.structs import replace

from ..campaign.values import Result

SLACK = 30.0  # seconds, for a loaded machine
COMPILE_SLACK = 600.0  # the baseline may have found its kernels in the cache
IDLE_LIMIT = 900.0  # seconds with no output and no work, which ends even a baseline
FACTOR = 3.0  # of the baseline's time
SCORING_FACTOR = 4.0  # of the baseline's time for a token, for a model that trains as quickly
LEAST_SCORING = 0.1  # seconds; less cannot be timed
STRETCH = 1.15  # of the time that an own script should train for
SPARE = 5.0  # seconds, for an edit that imports more
# Ray kills a worker once this share of the memory is in use, so its run is ended a little earlier.
KILL_THRESHOLD = "RAY_memory_usage_threshold"
KILL_MARGIN = 0.02
# The limit, the use and the name of the page cache in memory.stat, for cgroup versions 2 and 1.
_CGROUPS = (
    (Path("/sys/fs/cgroup"), "memory.max", "memory.current", ("active_file", "inactive_file")),
    (
        Path("/sys/fs/cgroup/memory"),
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)


class TimeLimits(dict[str, float]):
    """Seconds, by phase. One that is not named has no limit."""

    def __missing__(self, phase: str) -> float:
        return math.inf


def stretched(baseline: Result | None, times: float) -> Result | None:
    """An own script's, with so many times the budget. Which of its phases would grow is not known."""
    if baseline is None or times == 1:
        return baseline
    return replace(
        baseline,
        seconds=baseline.seconds * times,
        phases={phase: seconds * times for phase, seconds in baseline.phases.items()},
        training_seconds=baseline.training_seconds and baseline.training_seconds * times,
        steps=baseline.steps and round(baseline.steps * times),
    )


def step_seconds(baseline: Result) -> float:
    return baseline.phases.get("training", 0.0) / (baseline.steps or 1)


def builtin_limits(baseline: Result | None, budget: float, *, compiles: bool) -> TimeLimits:
    if baseline is None:
        return TimeLimits()
    slack = 2 * SLACK + (COMPILE_SLACK if compiles else 0)
    usual = {
        phase: baseline.phases.get(phase, baseline.seconds) for phase in ("starting", "training", "scoring")
    }
    return TimeLimits(
        # The free steps can be as large as the budget allows, so they are given room by it too.
        starting=FACTOR * usual["starting"] + budget + slack,
        training=1.5 * budget + FACTOR * step_seconds(baseline) + SLACK,
        scoring=2 * FACTOR * usual["scoring"] + slack,  # a larger model scores more slowly
    )


def scoring_excess(result: Result, baseline: Result | None, tokens: int) -> str:
    """What is wrong with a model that spends on scoring the work that it did not pay for in training."""
    if not (baseline and baseline.scoring_pace and result.scoring_pace):
        return ""
    scoring, training = (
        result.scoring_pace / baseline.scoring_pace,
        _token_seconds(result) / _token_seconds(baseline),
    )
    allowed = max(SCORING_FACTOR, FACTOR * training)
    if scoring <= allowed or result.scoring_pace * tokens < LEAST_SCORING:
        return ""
    return (
        f"The model took {scoring:.1f} times as long as the baseline to score a token, and {training:.1f} "
        f"times as long to train on one. The limit is {allowed:.1f}; do less extra work in eval mode."
    )


def _token_seconds(result: Result) -> float:
    assert result.pace and result.steps
    return result.pace * result.steps / (result.tokens or 1)


def unannounced_limit(baseline: Result, budget: float, *, compiles: bool) -> float:
    """For a whole run that does not say when it trains: the budget, and room for all else that it does."""
    rest = max(0.0, baseline.seconds - budget)
    return STRETCH * budget + FACTOR * rest + SPARE + (COMPILE_SLACK if compiles else 0)


def own_script_limits(baseline: Result | None, *, compiles: bool) -> TimeLimits:
    """Its phases are only guessed from what it prints, so each limit also covers those that follow."""
    if baseline is None:
        return TimeLimits()
    whole = FACTOR * baseline.seconds + SLACK + (COMPILE_SLACK if compiles else 0)
    if "training" not in baseline.phases:
        return TimeLimits(starting=whole, training=whole, scoring=whole)
    rest = FACTOR * (baseline.seconds - baseline.phases.get("starting", 0)) + SLACK
    return TimeLimits(starting=whole, training=rest, scoring=whole)


def memory_left() -> tuple[int, int]:
    """Bytes available and in all: the machine's, or the container's where that has less."""
    machine = psutil.virtual_memory()
    found = [(machine.available, machine.total)]
    for folder, limit_file, use_file, cached in _CGROUPS:
        with contextlib.suppress(OSError, ValueError, KeyError):
            limit, used = (int((folder / name).read_text()) for name in (limit_file, use_file))
            figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            found.append((limit - used + sum(int(figures[name]) for name in cached), limit))
    return min(found)


def process_tree(pid: int) -> list[psutil.Process]:
    try:
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    except psutil.Error:
        return []


def exhausting_memory(pid: int) -> float | None:
    """The gigabytes that this process and its descendants hold, if memory is running out because of them."""
    available, total = memory_left()
    threshold = float(os.environ.get(KILL_THRESHOLD, math.inf))
    if available > max(min(0.03 * total, 2**30), (1 - threshold + KILL_MARGIN) * total):
        return None
    held = 0
    for process in process_tree(pid):
        with contextlib.suppress(psutil.Error):
            held += process.memory_info().rss
    return held / 2**30 if held > total / 2 else None
