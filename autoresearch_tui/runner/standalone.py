"""Training, preparing and sampling with no campaign."""

import os
import subprocess
import sys
import threading
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path

import msgspec

from harness import protocol
from harness.protocol import BY_HAND_CACHE

from ..campaign.settings import TEMPLATE_SCRIPT, Settings
from ..campaign.values import FIRST_SEED, Conditions, RunSpec
from ..errors import UserError
from ..process.launch import Launch, Process
from ..redact import hide_keys_of
from . import compile_cache
from .base import Job, ProgressCallback
from .builtin import installed
from .builtin.trainer import BuiltinTrainer, ask_harness, data_option, harness_command
from .cache import cache_folder, scratch_folder
from .devices import GpuLocks, own_script_slots
from .local import LocalRunner
from .monitor import RunFailed
from .output.reader import OutputReader
from .own_script import stopwatch
from .own_script.command import budget_for, shell_command
from .own_script.scoring import read_result
from .own_script.toolchain import search_path


def train_once(settings: Settings, workspace: Path) -> int:
    """The user's files as they are, in the user's terminal, with no sandbox. Returns the exit status."""
    if settings.train_command is None:
        budget = [f"--budget={settings.budget}"] if settings.budget else []
        command = harness_command(
            "run", f"--script={workspace / TEMPLATE_SCRIPT}", *data_option(settings), *budget
        )
        for remark in installed.check_copy(workspace):
            print(remark, file=sys.stderr)
        environment = protocol.import_path()
    else:
        kind = own_script_slots(_one_worker(settings), GpuLocks(exclusive=False))[0].kind
        command, environment = shell_command(
            settings.train_command, FIRST_SEED, budget_for(settings, workspace, kind)
        )
        environment["PATH"] = search_path(settings.train_command, workspace)
    environment |= {"PYTHONDONTWRITEBYTECODE": "1"}  # the working tree stays as it was
    with compile_cache.in_use(cache_folder(BY_HAND_CACHE), threading.Event()):
        if settings.timeout or settings.metric_pattern or settings.metric_aggregate or settings.times_command:
            return _train_and_read(settings, command, workspace, os.environ | environment)
        return 1 if subprocess.call(command, cwd=workspace, env=os.environ | environment) else 0


def _train_and_read(settings: Settings, command: list[str], folder: Path, variables: dict[str, str]) -> int:
    """For the options that need the output or the time. It says what score a campaign would read."""
    output, records = OutputReader(settings.metric, settings.metric_pattern), list[bytes]()

    def printed(data: bytes) -> None:
        output.feed(data)
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    launch = Launch(stopwatch.timed(command) if settings.times_command else command, folder, variables)
    with Process(launch, printed, records.append if settings.times_command else None) as process:
        status = process.wait(timeout=settings.timeout)
    if status is None:
        raise UserError(f"The run was ended after {settings.timeout:g} s, by --timeout.")
    if status or not settings.own_script:
        return min(status, 1)
    try:
        seconds = next(map(float, records), None)
        result = read_result(output.finished(), None, settings.metric_aggregate, seconds=seconds)
    except RunFailed as failed:
        raise UserError(f"{failed.detail}\n{failed.question}".strip()) from None
    print(f"Score: {result.score:g}{result.unit} (from: {result.score_line})", file=sys.stderr)
    return 0


def prepare_only(settings: Settings, workspace: Path, progress: ProgressCallback) -> Conditions:
    with standalone_runner(settings, workspace, trains=False) as runner:
        return runner.prepare(workspace, progress, threading.Event()).conditions


def sample(settings: Settings, workspace: Path, code: Path, weights: Path, prompt: str, tokens: int) -> str:
    """The prompt and its continuation, by our trainer.

    An agent wrote the model, so it runs in the sandbox; a run may be under way, so it gets only spare cores.
    """
    with standalone_runner(settings, workspace, trains=False) as runner, scratch_folder() as folder:
        runner.prepare(code, lambda *_: None, threading.Event())
        trainer, job = runner.trainer, Job(RunSpec(0), code.resolve(), folder)
        assert isinstance(trainer, BuiltinTrainer)
        library = folder / "library"
        installed.write_to(library / "harness")
        files = f"--script={job.code / TEMPLATE_SCRIPT}", f"--weights={weights.resolve()}"
        command = harness_command("sample", *files, f"--prompt={prompt}", f"--tokens={tokens}", "--cpu")
        launch = trainer.launch(
            command, job, trainer.run_environment.access.given("read", [weights]), library
        )
        launch = replace(launch, command=["nice", "-n", "19", *launch.command])
        return ask_harness(launch, protocol.SampleRecord).text


def standalone_runner(
    settings: Settings, workspace: Path, *, trains: bool = True
) -> AbstractContextManager[LocalRunner]:
    """It has one worker and claims no GPU, so that it works beside a running campaign."""
    hide_keys_of(workspace, settings.allow_read)
    return closing(LocalRunner(_one_worker(settings), workspace, "by hand", exclusive=False, trains=trains))


def _one_worker(settings: Settings) -> Settings:
    return msgspec.structs.replace(settings, workers=1)
