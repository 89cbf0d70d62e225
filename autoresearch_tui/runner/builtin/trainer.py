"""Our own trainer: preparing it, and starting its commands in the sandbox."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from harness import protocol
from harness.protocol import cache_root

from ...campaign.settings import TEMPLATE_SCRIPT, Settings
from ...campaign.values import Result
from ...errors import UserError
from ...process.launch import Launch, Process
from ...text import one_line
from ..base import Job, Preparation, ProgressCallback, RunListener
from ..devices import DeviceSlot, Gpu, builtin_slots, claim_gpus, cpu_slots, describe
from ..diagnose import diagnose
from ..environment import PrepareRequest, RunEnvironment
from ..interpreter import our_python, write_bytecode
from ..output.reader import OutputReader
from ..sandbox.policy import Access, base_access
from . import installed
from .dry_run import DryRun
from .forkserver import RunDirectory
from .run import BuiltinRun

R = TypeVar("R", bound=protocol.Record)


def harness_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "harness", *arguments]


def data_option(settings: Settings) -> list[str]:
    return [f"--data={settings.data}"] if settings.data else []


def ask_harness(
    launch: Launch,
    wanted: type[R],
    progress: ProgressCallback | None = None,
    cancel: threading.Event | None = None,
) -> R:
    """Run a command that ends with one record."""
    output, last = OutputReader(), dict[type, protocol.Record]()

    def receive(line: bytes) -> None:
        record = protocol.decode(line)
        if isinstance(record, protocol.ProgressRecord) and progress:
            progress(record.stage, record.done / record.total if record.total else None)
        elif record:
            last[type(record)] = record

    with Process(launch, output.feed, receive) as process:
        status = process.wait(cancel)
    assert status is not None
    match last.get(protocol.CheatRecord) or last.get(protocol.ErrorRecord) or last.get(wanted):
        case protocol.CheatRecord(reason=message) | protocol.ErrorRecord(message=message):
            raise UserError(one_line(message, 1000))
        case record if isinstance(record, wanted):
            return record
    raise UserError(f"The harness failed: {diagnose(status, output.tail).detail}")


@dataclass(frozen=True)
class BuiltinTrainer:
    run_environment: RunEnvironment
    prepared: protocol.PreparedRecord
    preparation: Preparation
    directories: dict[int, RunDirectory] = field(default_factory=dict)  # by worker, between its runs

    @property
    def forks(self) -> bool:
        """Neither macOS's frameworks nor a GPU's driver survive a fork, and an import can start them."""
        in_the_way = cache_root().resolve().is_relative_to("/dev")  # of the sandbox's temporary files
        return sys.platform == "linux" and self.prepared.device.kind == "cpu" and not in_the_way

    def launch(self, command: Sequence[str], job: Job, access: Access, library: Path) -> Launch:
        """The code is read-only. `library` is the folder to import the harness from."""
        return self.run_environment.launch(
            command,
            job.worker,
            access.given("read", [job.code, library]),
            inside=job.code,
            scratch=job.folder,
            environment=protocol.import_path(library),
        )

    def run(self, job: Job, listener: RunListener, cancel: threading.Event) -> Result:
        full = self.preparation.conditions.budget or 1.0
        budget = job.spec.budget or full
        job = replace(job, spec=msgspec.structs.replace(job.spec, budget=budget))
        with self._moved_in(job) as (directory, inside):
            run = BuiltinRun(inside, self.run_environment.slots[job.worker], listener, cancel, self.prepared)
            return run.measure(directory, budget / full, partial(self._start_next, job))

    def dry_run(self, job: Job, cancel: threading.Event) -> protocol.DryRunRecord | Result:
        with self._moved_in(job) as (directory, inside):
            run = DryRun(inside, self.run_environment.slots[job.worker], cancel, self.prepared)
            self._start_next(job)
            return run.observe(directory)

    @contextlib.contextmanager
    def _moved_in(self, job: Job) -> Iterator[tuple[RunDirectory, Job]]:
        """The worker's directory with its servers and the job's code, and the job as it is there."""
        directory = self._directory_for(job)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(directory.close)
            directory.move_in(job.code)
            directory.start_servers(partial(self._server_launch, directory, job))
            yield directory, replace(job, code=directory.code, folder=directory.folder)
            if self.forks and directory.is_ready and directory.clear():
                self.directories[job.worker] = directory
                cleanup.pop_all()

    def close(self) -> None:
        while self.directories:
            self.directories.popitem()[1].close()

    def _start_next(self, job: Job) -> None:
        """Where runs are not forked, the next one's processes import torch while this one is scored."""
        if not self.forks:
            directory = self.directories[job.worker] = RunDirectory(job.folder.parent)
            directory.start_servers(partial(self._server_launch, directory, job))

    def _directory_for(self, job: Job) -> RunDirectory:
        if directory := self.directories.pop(job.worker, None):
            if directory.is_ready and directory.weights.parent.is_dir():
                return directory
            directory.close()
        return RunDirectory(job.folder.parent)

    def _server_launch(self, directory: RunDirectory, job: Job, command: str) -> Launch:
        """Only training writes weights, and only the evaluator sees validation text."""
        access = replace(self.run_environment.access, lasting=self.forks)
        if command == "train":
            access = access.given("write", [directory.weights.parent])
        else:
            access = access.given(
                "read", [directory.weights.parent, *map(Path, self.prepared.validation_paths)]
            )
        job = replace(job, code=directory.code, folder=directory.folder)
        return self.launch(directory.command(forks=self.forks), job, access, directory.library)


def prepare_builtin(request: PrepareRequest) -> BuiltinTrainer:
    settings, locks = request.settings, request.locks
    remarks = installed.check_copy(request.workspace)
    gpus = claim_gpus(locks, settings.workers)
    prepared = _prepare_data(request, gpus)
    slots = builtin_slots(prepared.device, gpus, locks, settings.workers)
    write_bytecode(our_python(), request.progress, request.cancel, compiles=prepared.compiles)
    access = base_access(settings, request.workspace, our_python().files, gpu=slots[0].kind != "cpu")
    raw_text = [Path(prepared.data)] if Path(prepared.data).is_absolute() else []
    access = access.given("hide", [*raw_text, *map(Path, prepared.validation_paths)])
    access = access.given("read", map(Path, prepared.train_paths))
    environment = request.run_environment(slots, access, prepared.env, Path(prepared.compile_cache))
    return BuiltinTrainer(environment, prepared, _preparation(settings, environment, prepared, remarks))


def _prepare_data(request: PrepareRequest, gpus: list[Gpu]) -> protocol.PreparedRecord:
    """The harness also measures the first worker's device, and sizes the script for it."""
    script = request.code / TEMPLATE_SCRIPT
    command = harness_command("prepare", f"--script={script}", *data_option(request.settings))
    command += [f"--tflops={request.tflops}"] if request.tflops else []
    if cores := cpu_slots("", request.settings.workers)[0].cores:
        command += ["--cores", *map(str, cores)]
    first_gpu = DeviceSlot("cuda", "", tuple(gpus[:1])).environment()
    environment = {**os.environ, **protocol.import_path(), **first_gpu}
    request.progress("Preparing the data", None)
    launch = Launch(command, request.workspace, environment, (), request.identity)
    return ask_harness(launch, protocol.PreparedRecord, request.progress, request.cancel)


def _preparation(
    settings: Settings, run_environment: RunEnvironment, prepared: protocol.PreparedRecord, remarks: list[str]
) -> Preparation:
    slot = run_environment.slots[0]
    conditions = msgspec.structs.replace(
        run_environment.conditions(settings.budget or prepared.budget, [*remarks, *prepared.notes]),
        takes_budget=True,
        reference_seconds=prepared.reference_seconds,
        wall_clock=slot.kind == "cuda",
        scoring_version=protocol.SCORING_VERSION,
        software=installed.software()
        | {"attention back end": prepared.attention, "choice to compile": str(prepared.compiles)},
        attention=prepared.attention,
        compiled=prepared.compiles,
        tflops=prepared.tflops,
        data=settings.data or prepared.data,
        vocab_size=prepared.vocab_size,
        context=prepared.context,
        precision="bfloat16" if prepared.bf16 else "float32",
        train_tokens=prepared.train_tokens,
        memory_gb=prepared.device.memory_mb / 1024 or None,
        fingerprints={
            "data": prepared.data_fingerprint,
            "tokenizer": prepared.tokenizer_fingerprint,
            "device": f"{slot.name}, {describe(slot)}" if slot.kind == "cpu" else slot.name,
        },
    )
    return Preparation(conditions, {name: size.value for name, size in prepared.constants.items()})
