"""Races contenders over nights of equal wall-clock time, and compares each with the first.

    python -m benchmarks.race original ours --chart race.svg      on the same stream of ideas
    python -m benchmarks.race original ours piloop --piloop PYTHON
    python -m benchmarks.race tpe tuner default                   with no language model

Contenders take turns, and each night has a stream of its own. The script that was best at evenly spaced
times of each night is then measured with new seeds, and every figure comes from those runs alone. Intervals
are 90%, over nights. Run it on a quiet machine. Finished nights and runs are saved, so the same command
carries on after an interruption, and more nights, contenders, points or seeds cost only what is new.
"""

import argparse
import hashlib
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import msgspec

from autoresearch_tui.files import replace_file
from benchmarks.race import original, ours, piloop, results
from benchmarks.race.streams import TUNING
from benchmarks.race.task import Night, Task
from harness.cli import absolute, positive
from harness.protocol import cache_root

Saved = TypeVar("Saved")
Contender = Callable[[Task, int, Path], Night]  # takes the night's number, and an empty folder
FRESH_SEEDS = 5000  # and up


def contenders(piloop_python: Path) -> dict[str, tuple[str, Contender]]:
    return {
        "original": ("The original's protocol", original.on_stream),
        "ours": ("autoresearch run", ours.on_stream),
        "piloop": ("piloop", partial(piloop.on_stream, piloop_python)),
        "tpe": ("Optuna's TPE", original.with_tpe),
        "tuner": ("The default agent, without recipes", ours.tuner_alone),
        "default": ("The default agent", ours.default_agent),
    }


def saved(path: Path, kind: type[Saved], make: Callable[[], Saved]) -> Saved:
    if not path.exists():
        replace_file(path, msgspec.json.encode(make()))
    return msgspec.json.decode(path.read_bytes(), type=kind)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class Race:
    def __init__(self, task: Task, folder: Path, seeds: int) -> None:
        self.task, self.seeds = task, seeds
        name = f"{task.seconds:g}s-nights-{task.budget:g}s-runs-{task.thinking:g}s-thinking"
        self.folder = folder / f"{name}-{digest(task.baseline)}"
        (self.folder / "scores").mkdir(parents=True, exist_ok=True)

    def night(self, name: str, contender: Contender, number: int) -> Night:
        def afresh() -> Night:
            print(f"Night {number}: {name}", file=sys.stderr)
            folder = self.folder / f"{name}-{number}"
            shutil.rmtree(folder, ignore_errors=True)  # of a night that was interrupted
            folder.mkdir()
            return contender(self.task, number, folder)

        return saved(self.folder / f"{name}-{number}.json", Night, afresh)

    def score(self, script: str, number: int) -> float:
        """With seeds of this night's own, on the clock that corrects for the machine's speed."""

        def measure(seed: int) -> float:
            if (score := self.task.cold_run(script, seed)) is None:
                sys.exit("A best script crashed when it was measured again.")
            print(f"Script {digest(script)}, seed {seed}: {score}", file=sys.stderr)
            return score

        first = FRESH_SEEDS + 1000 * number
        return fmean(
            saved(self.folder / "scores" / f"{digest(script)}-{seed}.json", float, partial(measure, seed))
            for seed in range(first, first + self.seeds)
        )

    def curve(self, night: Night, number: int, points: int) -> results.Curve:
        baseline, seconds = self.task.baseline, self.task.seconds
        scripts = [night.best_at(seconds * point / points, baseline) for point in range(1, points + 1)]
        return [self.score(baseline, number) - self.score(each, number) for each in (baseline, *scripts)]


def count(text: str) -> int:
    return int(positive(str(int(text))))


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("contenders", nargs="+", choices=contenders(Path()))
    add("--nights", type=count, default=3, help="for each contender")
    add("--minutes", type=positive, default=10.0, help="of a night")
    add("--budget", type=positive, default=20.0, help="seconds of training a full run")
    add("--thinking", type=positive, default=0.07, help="for each idea of a stream, as a share of the budget")
    add("--start", nargs="+", default=[], metavar="RECIPE", help="tune the baseline, so that most ideas fail")
    add("--points", type=count, default=4, help="times of a night at which the best is measured again")
    add("--seeds", type=count, default=2, help="new runs of each such script")
    add("--tuning", action="store_true", help="one night on a stream that the loop may be tuned on")
    add("--piloop", type=Path, metavar="PYTHON", help="one that has piloop 0.3.1")
    add("--chart", type=Path, metavar="FILE", help="write score against time, as SVG")
    add("--folder", type=absolute, default=cache_root() / "race", help="delete it to measure afresh")
    options = parser.parse_args()
    if "piloop" in options.contenders and not (options.piloop and shutil.which("bwrap")):
        parser.error("piloop needs --piloop and bubblewrap")
    if options.minutes * 60 < 3 * options.budget:
        parser.error("a night must last at least three budgets")
    return options


def main() -> None:
    options = read_options()
    task = Task.prepared(
        options.budget, options.minutes * 60, options.thinking * options.budget, options.start
    )
    race, known = Race(task, options.folder, options.seeds), contenders((options.piloop or Path()).absolute())
    numbers = [TUNING] if options.tuning else range(TUNING + 1, TUNING + 1 + options.nights)
    found = {name: results.Result(known[name][0], [], []) for name in options.contenders}
    for number in numbers:
        for name in [*found] if number % 2 else reversed(found):
            night = race.night(name, known[name][1], number)
            found[name].curves.append(race.curve(night, number, options.points))
            found[name].ideas.append(night.ideas)
    baseline = fmean(race.score(task.baseline, number) for number in numbers)
    print(f"The baseline scores {baseline:.4f}. The nights are in {race.folder}.\n")
    print(*results.tables([*found.values()]), sep="\n")
    if options.chart:
        options.chart.write_text(
            results.chart([*found.values()], baseline, options.minutes), encoding="utf-8"
        )


if __name__ == "__main__":
    main()
