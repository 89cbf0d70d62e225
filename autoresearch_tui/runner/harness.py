"""Our own trainer: preparing it, and starting its commands in the sandbox."""

import contextlib
import os
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from ..campaign.errors import Cancelled, Problem
from ..campaign.files import cache_folder
from ..campaign.settings import HARNESS, Settings
from ..campaign.text import one_line
from ..campaign.values import Result
from . import records
from .access import Access, standing_access, standing_environment
from .base import Job, Listener, Preparation, Progress
from .bytecode import harness_bytecode, place_bytecode
from .devices import Claims, Seat, describe
from .endings import diagnose
from .output import Reader
from .probe import find_sandbox
from .process import Launch, Process
from .pythons import our_python, write_bytecode
from .refereed import RefereedRun
from .seating import claim_gpus, harness_seats, idle_remarks
from .site import Site
from .standby import Bay

R = TypeVar("R", bound=records.Record)


def harness_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "harness", *arguments]


def harness_environment(code: Path) -> dict[str, str]:
    if not (code / HARNESS / "__main__.py").is_file():
        raise Problem(
            f"There is no {HARNESS} here. Make a workspace with `autoresearch init`, or name your own "
            "script with --train-command and --file."
        )
    import_path = filter(None, [str((code / HARNESS).parent), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(import_path), "AUTORESEARCH_CACHE": str(cache_folder())}


def data_option(settings: Settings) -> list[str]:
    return [f"--data={settings.data}"] if settings.data else []


def ask_harness(
    launch: Launch, wanted: type[R], progress: Progress | None = None, cancel: threading.Event | None = None
) -> R:
    """Run a command that ends with one record."""
    output, last = Reader(), dict[type, records.Record]()

    def receive(line: bytes) -> None:
        record = records.decode(line)
        if isinstance(record, records.Progress) and progress:
            progress(record.stage, record.done / record.total if record.total else None)
        elif record:
            last[type(record)] = record

    with Process(launch, output.feed, receive) as process:
        while (status := process.follow()) is None:
            if cancel and cancel.is_set():
                raise Cancelled
    match last.get(records.Cheat) or last.get(records.Error) or last.get(wanted):
        case records.Cheat(reason=message) | records.Error(message=message):
            raise Problem(one_line(message, 1000))
        case record if isinstance(record, wanted):
            return record
    raise Problem(f"The harness failed: {diagnose(status, output.tail).detail}")


@dataclass(frozen=True)
class Harness:
    site: Site
    script: str
    prepared: records.Prepared
    preparation: Preparation
    bytecode: dict[Path, bytes]
    bays: dict[int, Bay] = field(default_factory=dict)  # by worker, between its runs

    @property
    def forks(self) -> bool:
        """macOS's frameworks do not survive a fork, and none has been tried with a GPU."""
        in_the_way = cache_folder().resolve().is_relative_to("/dev")  # of the sandbox's temporary files
        return sys.platform == "linux" and self.prepared.device.kind == "cpu" and not in_the_way

    def launch(self, command: Sequence[str], job: Job, access: Access) -> Launch:
        """The code is read-only."""
        return self.site.launch(
            command,
            job.worker,
            access.given("read", [job.code]),
            inside=job.code,
            scratch=job.folder,
            environment=harness_environment(job.code),
        )

    def run(self, job: Job, listener: Listener, cancel: threading.Event) -> Result:
        full = self.preparation.conditions.budget or 1.0
        budget, bay = job.budget or full, self._bay_for(job)
        with contextlib.ExitStack() as ending:
            ending.callback(bay.close)
            bay.move_in(job.code)
            place_bytecode(self.bytecode, bay.code)
            job = replace(job, code=bay.code, folder=bay.folder, budget=budget)
            run = RefereedRun(job, self.site.seats[job.worker], listener, cancel, self.prepared)
            bay.staff(partial(self._standby, bay, job))
            result = run.measure(bay, self.script, budget / full)
            if bay.is_ready and bay.clear():
                self.bays[job.worker] = bay
                ending.pop_all()
        return result

    def close(self) -> None:
        while self.bays:
            self.bays.popitem()[1].close()

    def _bay_for(self, job: Job) -> Bay:
        if bay := self.bays.pop(job.worker, None):
            if bay.is_ready and bay.weights.parent.is_dir():
                return bay
            bay.close()
        return Bay(job.folder.parent)

    def _standby(self, bay: Bay, job: Job, command: str) -> Launch:
        """Only training writes weights, and only the referee sees validation text."""
        access = replace(self.site.access, lasting=self.forks).given("read", [bay.starter])
        if command == "train":
            access = access.given("write", [bay.weights.parent])
        else:
            access = access.given("read", [bay.weights.parent, *map(Path, self.prepared.referee_paths)])
        return self.launch(bay.command(again=self.forks), job, access)


def prepare_harness(
    settings: Settings,
    workspace: Path,
    code: Path,
    identity: str,
    claims: Claims,
    progress: Progress,
    cancel: threading.Event,
) -> Harness:
    gpus = claim_gpus(claims, settings.workers)
    command = harness_command("prepare", f"--script={code / settings.file}", *data_option(settings))
    chosen = Seat("cuda", "", tuple(gpus[:1])).environment()
    environment = {**os.environ, **harness_environment(code), **chosen}
    progress("Preparing the data", None)
    prepared = ask_harness(
        Launch(command, workspace, environment, (), identity), records.Prepared, progress, cancel
    )
    seats = harness_seats(prepared.device, gpus, claims, settings.workers)
    write_bytecode(our_python(), progress, cancel, compiles=prepared.compiles)
    progress("Checking the sandbox", None)
    site = _site(settings, workspace, identity, seats, prepared, try_device=claims.exclusive)
    return Harness(
        site, settings.file, prepared, _preparation(settings, site, prepared), harness_bytecode(code)
    )


def _site(
    settings: Settings,
    workspace: Path,
    identity: str,
    seats: Sequence[Seat],
    prepared: records.Prepared,
    *,
    try_device: bool,
) -> Site:
    access = standing_access(settings, workspace, our_python().files, gpu=seats[0].kind != "cpu")
    raw_text = [Path(prepared.data)] if Path(prepared.data).is_absolute() else []
    access = access.given("hide", [*raw_text, *map(Path, prepared.referee_paths)])
    access = access.given("read", map(Path, prepared.train_paths))
    access = access.given("write", [Path(prepared.compile_cache)] if prepared.compiles else [])
    environment = standing_environment(settings) | prepared.env
    sandbox = find_sandbox(access, environment, seats[0] if try_device else Seat("cpu", ""), with_torch=True)
    return Site(identity, seats, sandbox, access, environment)


def _preparation(settings: Settings, site: Site, prepared: records.Prepared) -> Preparation:
    seat = site.seats[0]
    conditions = msgspec.structs.replace(
        site.conditions(settings.budget or prepared.budget, [*prepared.notes, *idle_remarks(site.seats)]),
        takes_budget=True,
        attention=prepared.attention,
        compiled=prepared.compiles,
        data=settings.data or prepared.data,
        fingerprints={
            "data": prepared.data_fingerprint,
            "tokenizer": prepared.tokenizer_fingerprint,
            "device": f"{seat.name}, {describe(seat)}" if seat.kind == "cpu" else seat.name,
        },
    )
    return Preparation(conditions, {name: (c.template, c.value) for name, c in prepared.constants.items()})
