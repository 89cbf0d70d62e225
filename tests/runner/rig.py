"""Drives a runner as the supervisor does."""

import tempfile
import textwrap
import threading
from contextlib import nullcontext
from pathlib import Path

import pytest

from autoresearch_tui.campaign.repository.git import Git
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.values import RunSpec
from autoresearch_tui.runner.base import Job
from autoresearch_tui.runner.choose import make_runner
from autoresearch_tui.runner.own_script.worker_copy import on_own_copy
from autoresearch_tui.runner.own_script.workspace_files import WorkspaceFiles
from harness.protocol import cache_root
from tests.support import PYTHON


class Heard:
    def __init__(self):
        self.phases, self.steps, self.data = [], [], bytearray()
        self.phase, self.step, self.output = self.phases.append, self.steps.append, self.data.extend

    @property
    def text(self):
        return self.data.decode(errors="replace")


class Rig:
    needs_sandbox = False

    def __init__(self, path):
        self.path, self.runner, self.cancel = path, None, threading.Event()

    def scratch(self):
        (cache_root() / "scratch").mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=cache_root() / "scratch"))

    def export(self):
        git, code = Git(self.path), self.scratch()
        git.export(git.snapshot(git.changed_files(), "Start"), code)
        return code

    def prepare(self, **options):
        self.close()
        self.settings = Settings(**{"file": "train.py", "train_command": f"{PYTHON} train.py", **options})
        self.runner = make_runner(self.settings, self.path, str(self.path))
        self.preparation = self.runner.prepare(self.export(), lambda *_: None, self.cancel)
        self.conditions = self.preparation.conditions
        if self.needs_sandbox and not self.conditions.files_protected:
            pytest.skip(self.conditions.remarks[-1])
        return self.conditions

    def run(self, script=None, heard=None, *, weights=None, baseline=None, best=None, **spec):
        if not self.runner:
            self.prepare()
        self.heard, own = heard or Heard(), self.settings.own_script
        reference = None if self.conditions.wall_clock else self.conditions.reference_seconds
        spec = RunSpec(0, **{"seed": 42, "budget": self.conditions.budget, **spec})
        job = Job(
            spec, self.scratch() if own else self.export(), self.scratch(), weights, baseline, best, reference
        )
        listing = own and WorkspaceFiles(self.settings, self.path, set()).listing()
        with (
            on_own_copy(job, Git(self.path), listing, (), sandboxed=True) if own else nullcontext(job) as job
        ):
            if script is not None:
                (job.code / self.settings.file).write_text(textwrap.dedent(script))
            return self.runner.run(job, self.heard, self.cancel)

    def close(self):
        if self.runner:
            self.runner.close()
