"""The share of a night that the device waits for a model that thinks three times as long as a run.

    python -m benchmarks.idle_time [--sleep 20] [--minutes 20] [--ideas 1] [--no-tuner]

The supervisor, git, the sandbox and the tuner are real. The script only sleeps, and so does the model. Every
third of its ideas crashes, and the repair takes as long as an idea. All time outside a run counts as waiting.
No filler starts once time is up, so a last repair is waited for; that weighs on a short campaign.
"""

import argparse
import shlex
import sys
import tempfile
from itertools import count
from pathlib import Path
from unittest.mock import patch

from autoresearch_tui.agents.base import Proposal, Task
from autoresearch_tui.campaign.state import State
from autoresearch_tui.errors import Cancelled
from autoresearch_tui.runner.choose import make_runner
from autoresearch_tui.script.constants import rewrite
from autoresearch_tui.supervisor import start
from autoresearch_tui.supervisor.loop import Supervisor
from benchmarks import toy


class SlowModel:
    thinks_ahead = True

    def __init__(self, seconds: float, ideas: int) -> None:
        self.seconds, self.ideas, self.numbers = seconds, ideas, count(1)

    def check(self) -> None:
        """It needs nothing."""

    def propose(self, task: Task) -> Proposal:
        if task.cancel.wait(self.seconds):
            raise Cancelled
        if task.repair is not None:
            return Proposal({"train.py": task.files["train.py"].replace("mistake\n", "")}, "Mend it")
        for _ in range(min(self.ideas - 1, task.may_queue)):
            task.queue(self._idea(task.files["train.py"]))
        return self._idea(task.files["train.py"])

    def _idea(self, script: str) -> Proposal:
        number = next(self.numbers)
        edited = rewrite(script, {f"KNOB_{-number % toy.KNOBS}": str(1 + number / 7)})
        return Proposal({"train.py": edited + "mistake\n" * (number % 3 == 0)}, f"Idea {number}")


def night(path: Path, sleep: float, minutes: float, ideas: int, *, tuner: bool) -> State:
    folder = toy.make(path, sleep=sleep)
    options = {
        "agent": "openai",
        "file": "train.py",
        "train_command": f"{shlex.quote(sys.executable)} -S train.py",
        "hours": minutes / 60,
        "experiments": None if tuner else 10**6,
    }
    model = SlowModel(3 * sleep, ideas)
    with (
        patch("autoresearch_tui.agents.openai.agent.OpenAIAgent", return_value=model),
        start.created(folder, options, start.Origin()) as writer,
    ):
        Supervisor(writer, make_runner(writer.state.settings, folder.workspace, folder.identity)).run()
        return writer.state


def waiting_share(state: State) -> float:
    runs = [(run.started, run.result.seconds) for one in state.experiments for run in one.runs if run.result]
    span = sum(max(runs)) - min(runs)[0]
    return 1 - (sum(seconds for _, seconds in runs) + state.dry_run_seconds) / span


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sleep", type=float, default=20, help="seconds a run")
    parser.add_argument("--minutes", type=float, default=20, help="length of the campaign")
    parser.add_argument("--ideas", type=int, default=1, help="that the model hands in for each task")
    parser.add_argument("--tuner", action=argparse.BooleanOptionalAction, default=True, help="fills the gaps")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        state = night(Path(scratch, "toy"), given.sleep, given.minutes, given.ideas, tuner=given.tuner)
    authors = [experiment.author for experiment in state.experiments]
    print(
        f"The device waited {waiting_share(state):.1%} of the time, over {authors.count('openai')} ideas of "
        f"the model and {authors.count('tuner')} of the tuner."
    )


if __name__ == "__main__":
    main()
