"""One run of a command as a campaign would make it, in the sandbox and on a copy, to see what it prints."""

import threading
import time
from pathlib import Path

from ..campaign.repository import editable
from ..campaign.repository.git import Git
from ..campaign.settings import Settings, changed
from ..campaign.streams import Phase, Step
from ..campaign.values import FIRST_SEED, Conditions, Result, RunSpec
from ..errors import Cancelled, UserError
from ..runner.base import Job
from ..runner.cache import scratch_folder
from ..runner.local import LocalRunner
from ..runner.output.reader import OutputReader
from ..runner.output.scores import Score
from ..runner.own_script.worker_copy import on_own_copy
from ..runner.own_script.workspace_files import WorkspaceFiles
from ..runner.standalone import standalone_runner
from ..text import clean

WALL_SECONDS = "wall_seconds"


class Preview:
    """It runs in a thread of its own; once the command has succeeded, so does the check."""

    def __init__(self, workspace: Path, settings: Settings) -> None:
        self.workspace = workspace
        self.settings = changed(settings, {"metric": WALL_SECONDS, "limit": ()})
        self.stage = "Getting ready"  # empty once the command itself runs
        self.failure = ""
        self.result: Result | None = None  # of a command that succeeded
        self.check_failure: str | None = None  # empty where it passed
        self._began = time.monotonic()
        self._reader, self._lock = OutputReader(), threading.Lock()
        self._cancel, self._thread = threading.Event(), threading.Thread(target=self._attempt, daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return not (self.result or self.failure)

    @property
    def is_checking(self) -> bool:
        return bool(self.result) and self._thread.is_alive()

    @property
    def seconds(self) -> float:
        return self.result.seconds if self.result else time.monotonic() - self._began

    def lines(self) -> list[str]:
        """The end of the output, with a progress bar in its last state."""
        lines = self._reader.tail[-16384:].decode(errors="replace").split("\n")
        return [shown for line in lines if (shown := clean(line.rstrip().rpartition("\r")[2]).rstrip())]

    def figures(self) -> list[Score]:
        with self._lock:
            return self._reader.candidates()

    def score(self, metric: str) -> Score | None:
        with self._lock:
            return self._reader.finished().score(name=metric)

    def stop(self) -> None:
        """Returns when no process of it is left."""
        self._cancel.set()
        self._thread.join()

    def _attempt(self) -> None:
        try:
            self._run()
        except Cancelled:
            pass
        except (UserError, OSError) as error:
            self.failure = str(error)

    def _run(self) -> None:
        editable.check_on_disk(self.workspace, self.settings)
        with standalone_runner(self.settings, self.workspace) as runner:
            conditions = runner.prepare(self.workspace, self._progress, self._cancel).conditions
            self.stage = "Copying the files"
            if (result := self._measure(runner, conditions, check=False)).cause:
                raise UserError(result.detail)
            self.result = result
            if self.settings.check:
                self.check_failure = self._measure(runner, conditions, check=True).detail

    def _measure(self, runner: LocalRunner, conditions: Conditions, *, check: bool) -> Result:
        spec, git = RunSpec(0, seed=FIRST_SEED, budget=conditions.budget), Git(self.workspace)
        tracked = set(git.paths("ls-files", "-z"))
        listing = WorkspaceFiles(self.settings, self.workspace, tracked).listing()
        with scratch_folder() as code, scratch_folder() as folder:
            job = Job(spec, code, folder, check=check)
            with on_own_copy(job, git, listing, tracked, sandboxed=conditions.files_protected) as job:
                return runner.run(job, self, self._cancel)

    def _progress(self, stage: str, fraction: float | None) -> None:
        self.stage = stage

    def phase(self, phase: Phase) -> None:
        if self.stage:
            self.stage, self._began = "", time.monotonic()

    def step(self, step: Step) -> None:
        """The lines are shown instead."""

    def output(self, data: bytes) -> None:
        if not self.result:
            with self._lock:
                self._reader.feed(data)
