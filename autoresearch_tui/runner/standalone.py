"""Training, preparing and sampling with no campaign."""

import contextlib
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from harness import protocol
from harness.protocol import BY_HAND_CACHE, cache_root

from ..campaign.settings import TEMPLATE_SCRIPT, Settings
from ..campaign.values import FIRST_SEED, Conditions, RunSpec
from ..errors import UserError
from ..process.launch import Launch, Process
from . import compile_cache
from .base import Job, ProgressCallback
from .builtin import installed
from .builtin.trainer import BuiltinTrainer, ask_harness, data_option, harness_command
from .devices import GpuLocks, own_script_slots
from .local import LocalRunner
from .monitor import RunFailed
from .output.reader import OutputReader
from .own_script import stopwatch
from .own_script.scoring import read_result
from .own_script.toolchain import search_path
from .own_script.trainer import budget_for, shell_command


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
        kind = own_script_slots(_alone(settings), GpuLocks(exclusive=False))[0].kind
        command, told = shell_command(
            settings.train_command, FIRST_SEED, budget_for(settings, workspace, kind)
        )
        environment = told | {"PATH": search_path(settings.train_command, workspace)}
    environment |= {"PYTHONDONTWRITEBYTECODE": "1"}  # the working tree stays as it was
    with compile_cache.in_use(cache_root() / BY_HAND_CACHE, threading.Event()):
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
    deadline = time.monotonic() + (settings.timeout or math.inf)
    with Process(launch, printed, records.append if settings.times_command else None) as process:
        while (status := process.follow()) is None:
            if time.monotonic() > deadline:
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
    with _runner(settings, workspace) as runner:
        return runner.prepare(workspace, progress, threading.Event()).conditions


def sample(settings: Settings, workspace: Path, code: Path, weights: Path, prompt: str, tokens: int) -> str:
    """The prompt and its continuation, by our trainer.

    An agent wrote the model, so it runs in the sandbox; a run may be under way, so it gets only spare cores.
    """
    with _runner(settings, workspace) as runner:
        runner.prepare(code, lambda *_: None, threading.Event())
        assert isinstance(runner.trainer, BuiltinTrainer)
        with tempfile.TemporaryDirectory(prefix="sample-", dir=cache_root()) as folder:
            job = Job(RunSpec(0), code.resolve(), Path(folder).resolve())
            library = job.folder / "library"
            installed.write_to(library / "harness")
            files = f"--script={job.code / TEMPLATE_SCRIPT}", f"--weights={weights.resolve()}"
            command = harness_command("sample", *files, f"--prompt={prompt}", f"--tokens={tokens}", "--cpu")
            launch = runner.trainer.launch(
                command,
                job,
                runner.trainer.run_environment.access.given("read", [weights]),
                library,
            )
            launch = replace(launch, command=["nice", "-n", "19", *launch.command])
            return ask_harness(launch, protocol.SampleRecord).text


def _alone(settings: Settings) -> Settings:
    return msgspec.structs.replace(settings, workers=1)


@contextlib.contextmanager
def _runner(settings: Settings, workspace: Path) -> Iterator[LocalRunner]:
    """It claims no GPU, so that it works beside a running campaign."""
    with contextlib.closing(LocalRunner(_alone(settings), workspace, "by hand", exclusive=False)) as runner:
        yield runner
