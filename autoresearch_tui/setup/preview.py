"""One run of a command as a campaign would make it, in the sandbox and on a copy, to see what it prints."""

import math
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from harness.protocol import cache_root

from ..campaign import editable
from ..campaign.git import Git
from ..campaign.settings import Settings, changed
from ..campaign.streams import Phase, Step
from ..campaign.uncommitted import starting_commit
from ..campaign.values import FIRST_SEED, Result, RunSpec
from ..errors import Cancelled, UserError
from ..files import temporary_folder
from ..runner.base import Job
from ..runner.local import LocalRunner
from ..runner.output.reader import OutputReader
from ..runner.output.scores import Score
from ..runner.own_script.worker_copy import WorkerCopy, room_for_copies, too_large
from ..runner.own_script.workspace_files import WorkspaceFiles
from ..text import clean

WALL_SECONDS = "wall_seconds"


class Preview:
    """It runs in a thread of its own; once the command has succeeded, so does the check."""

    def __init__(self, workspace: Path, settings: Settings) -> None:
        self.workspace = workspace
        self.settings = changed(settings, {"metric": WALL_SECONDS, "workers": 1, "limit": ()})
        self.stage = "Making a copy"  # empty once the command itself runs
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
            reader = self._reader.finished()
            found = reader.figures() or filter(None, [reader.score()])
        return [score for score in found if math.isfinite(score.value)]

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
        git, settings = Git(self.workspace), self.settings
        editable.check_on_disk(self.workspace, settings)
        commit = starting_commit(git, settings)[0]
        edited, files = (
            editable.read(git, settings, commit) or {},
            WorkspaceFiles(settings, self.workspace, set(git.files(commit))),
        )
        with (
            temporary_folder(cache_root() / "scratch") as folder,
            closing(LocalRunner(settings, self.workspace, folder.name, exclusive=False)) as runner,
        ):
            git.export(commit, folder / "start")
            conditions = runner.prepare(folder / "start", self._progress, self._cancel).conditions
            copy, listing = WorkerCopy(git, folder / "copy"), files.listing()
            linked = too_large(listing, files.tracked, room_for_copies(conditions, folder, 1))
            others = replace(
                listing, files={path: it for path, it in listing.files.items() if path not in edited}
            )
            spec = RunSpec(0, seed=FIRST_SEED, budget=conditions.budget)
            job = Job(
                spec, folder / "copy", folder, private=(*listing.private,), elsewhere=(*listing.elsewhere,)
            )

            def run(*, check: bool) -> Result:
                with copy.at(commit, edited, others, linked), temporary_folder(folder) as empty:
                    return runner.run(replace(job, folder=empty, check=check), self, self._cancel)

            if (result := run(check=False)).cause:
                raise UserError(result.detail)
            self.result = result
            if settings.check:
                self.check_failure = run(check=True).detail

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
