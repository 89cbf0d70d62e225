"""The original's protocol: an idea is one cold, full run by the wall clock, and any lower score is kept."""

import math
import subprocess
import sys
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import optuna

from autoresearch_tui.agents.tuner.parameter import Parameter
from autoresearch_tui.agents.tuner.space import space
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT
from autoresearch_tui.campaign.values import FIRST_SEED
from autoresearch_tui.script.constants import rewrite
from benchmarks.race.agent import RAN_OUT
from benchmarks.race.task import WALL_CLOCK, Night, Task

Search = Generator[str, tuple[float, str], None]  # yields the baseline first; is sent a score and the best


def follow(task: Task, search: Search) -> Night:
    began, lowest, night = time.monotonic(), math.inf, Night([], ideas=-1)
    script = next(search)
    with suppress(subprocess.TimeoutExpired):
        while (left := began + task.seconds - time.monotonic()) > task.budget:
            score = task.cold_run(script, FIRST_SEED, WALL_CLOCK, timeout=left) or math.inf
            night.ideas += 1
            if score < lowest:
                lowest = score
                night.bests.append((time.monotonic() - began, script))
            if not night.bests:
                sys.exit("The baseline crashed.")
            script = search.send((score, night.bests[-1][1]))
    return night


def on_stream(task: Task, number: int, folder: Path) -> Night:
    ideas = task.stream(number)

    def search() -> Search:
        _, best = yield task.baseline
        for idea in ideas:
            if edited := idea.apply(best):
                time.sleep(task.thinking)
                _, best = yield edited
        sys.exit(RAN_OUT)

    return follow(task, search())


def with_tpe(task: Task, number: int, folder: Path) -> Night:
    """Optuna's defaults over every `tune:` range at once, starting from the baseline."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=number))
    parameters = space({TEMPLATE_SCRIPT: task.baseline}).parameters
    study.enqueue_trial({one.name: one.value for one in parameters})

    def search() -> Search:
        while True:
            trial = study.ask()
            values = {one.name: suggest(trial, one) for one in parameters}
            values["WIDTH"] = math.ceil(values["WIDTH"] / values["HEAD_SIZE"]) * values["HEAD_SIZE"]
            changes = {one.name: one.written(values[one.name]) for one in parameters}
            score, _ = yield rewrite(task.baseline, changes) if trial.number else task.baseline
            study.tell(trial, score)

    return follow(task, search())


def suggest(trial: optuna.Trial, one: Parameter) -> Any:
    if one.options:
        return trial.suggest_categorical(one.name, [value for value, _ in one.options])
    if one.scale == "pow2":  # it states no range
        return trial.suggest_categorical(one.name, [one.moved(steps) for steps in range(-2, 3)])
    if one.multiple_of:
        return trial.suggest_int(one.name, int(one.low), int(one.high), log=one.scale == "log")
    return trial.suggest_float(one.name, one.low, one.high, log=one.scale == "log")
