"""Trains an experiment's code once more, in the campaign's sandbox, and keeps what it saves."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...campaign.preconditions import require_consent
from ...campaign.settings import Settings
from ...campaign.state import Experiment
from ...campaign.storage.reader import CampaignReader
from ...campaign.values import FIRST_SEED, Conditions, Result, RunSpec
from ...errors import UsageError
from ...runner.base import Job, ProgressCallback, RunListener
from ...runner.cache import scratch_folder
from ...runner.own_script.worker_copy import on_own_copy
from ...runner.standalone import standalone_runner
from .own_runs import visible_files

WEIGHTS = "weights.safetensors"


def retrain(
    campaign: CampaignReader,
    experiment: Experiment,
    settings: Settings,
    output: Path,
    progress: ProgressCallback,
    listener: RunListener,
) -> tuple[Result, Conditions]:
    """Nothing goes into the journal."""
    before, never = campaign.state.conditions, threading.Event()
    with standalone_runner(settings, campaign.folder.workspace) as runner, scratch_folder() as root:
        (folder := root / "run").mkdir()
        campaign.git.export(experiment.code.commit, code := root / "code")
        here = runner.prepare(code, progress, never, before.tflops if before else None).conditions
        require_consent(settings, here)
        if settings.budget != campaign.state.settings.budget and not here.takes_budget:
            raise UsageError("--budget cannot change this script's length: it keeps its own time.")
        spec = RunSpec(experiment.id, seed=FIRST_SEED, budget=here.budget)
        job = Job(spec, code, folder, timeout=settings.timeout)
        if not settings.own_script:
            output.mkdir(parents=True, exist_ok=True)
            return runner.run(replace(job, weights=output / WEIGHTS), listener, never), here
        job = replace(job, code=root / "copy")
        with _own_job(campaign, experiment, job, output, sandboxed=here.files_protected) as job:
            return runner.run(job, listener, never), here


@contextmanager
def _own_job(
    campaign: CampaignReader, experiment: Experiment, job: Job, output: Path, *, sandboxed: bool
) -> Iterator[Job]:
    """In a copy of the workspace. What it writes there is moved to `output`, even after a crash."""
    commit, listing = experiment.code.commit, visible_files(campaign)
    editable = campaign.files_at(commit)
    git, tracked = campaign.git, campaign.git.files(commit)
    with on_own_copy(
        job, git, listing, tracked, sandboxed=sandboxed, commit=commit, editable=editable
    ) as job:
        before = _modified_times(job.code)
        try:
            yield job
        finally:
            for path, _ in _modified_times(job.code).items() - before.items():
                (target := output / path.relative_to(job.code)).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, target)


def _modified_times(folder: Path) -> dict[Path, int]:
    plain = (path for path in folder.rglob("*") if not path.is_symlink() and path.is_file())
    return {
        path: path.stat().st_mtime_ns
        for path in plain
        if not {"__pycache__", ".git"} & {*path.relative_to(folder).parts}
    }
