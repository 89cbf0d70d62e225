"""The user's own script: a shell command in the scratch copy, which keeps its own clock and score."""

import hashlib
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ...campaign.repository import editable
from ...campaign.settings import Settings
from ...campaign.values import FIRST_SEED, Result
from ...process.launch import Launch
from ..base import Job, NullListener, Preparation, RunListener
from ..cache import cache_folder
from ..devices import describe, own_script_slots
from ..environment import PrepareRequest, RunEnvironment
from ..interpreter import our_python, write_bytecode
from ..sandbox.policy import Access, base_access, granted, held_out, private_in, reachable
from . import holdout, seeding, stopwatch
from .check import run_check, with_advice
from .command import BUDGET, budget_for, check_commands, mentions, program_files, shell_command, takes_budget
from .run import OwnScriptRun
from .toolchain import Toolchain, find_toolchain, hub_cache, shared_caches


@dataclass(frozen=True)
class OwnScriptTrainer:
    run_environment: RunEnvironment
    settings: Settings
    workspace: Path
    toolchain: Toolchain
    preparation: Preparation

    def run(self, job: Job, listener: RunListener, cancel: threading.Event) -> Result:
        conditions, slot = self.preparation.conditions, self.run_environment.slots[job.worker]
        if job.check:
            return run_check(job, slot, self._launch(job, self.settings.check or ""), listener, cancel)
        run = OwnScriptRun(job, slot, listener, cancel, self.settings, budget=conditions.budget)
        line = self.settings.train_command or ""
        if conditions.seeding == "rewritten" and (shift := job.spec.seed - FIRST_SEED):
            line = seeding.reseed(line, program_files(self.settings, job.code), shift)
        result = with_advice(run.measure(self._launch(job, line)))
        wanted = job.holdout and self.settings.holdout_command and result.score is not None
        return self._with_holdout(job, result, cancel) if wanted else result

    def _with_holdout(self, job: Job, trained: Result, cancel: threading.Event) -> Result:
        """In the same copy, so that it can load what training saved. It leaves no log for agents to read."""
        holdout.add_data(self.settings, self.workspace, job.code, self.run_environment.sandbox)
        usual = Result(seconds=max(trained.seconds, holdout.USUAL_SECONDS), unit=trained.unit)
        job, slot = replace(job, baseline=usual, best=None), self.run_environment.slots[job.worker]
        run = OwnScriptRun(job, slot, NullListener(), cancel, self.settings, budget=None)
        line, data = self.settings.holdout_command or "", held_out(self.settings, self.workspace)
        found = run.measure(self._launch(job, line, data))
        failure = f"{found.cause}: {found.detail}" if found.cause else ""
        return msgspec.structs.replace(trained, holdout=found.score, holdout_failure=failure)

    def _launch(self, job: Job, line: str, also_read: Sequence[Path] = ()) -> Launch:
        command, variables = shell_command(line, job.spec.seed, job.spec.budget)
        import_path = self._import_path(job.code, links := job.folder / "packages")
        launch = self.run_environment.launch(
            stopwatch.timed(command) if self.settings.times_command and not job.check else command,
            job.worker,
            self._access(job).given("read", [*also_read, links]),
            inside=job.code,
            scratch=job.folder,
            environment=variables | import_path,
        )
        self._link_home(Path(launch.environment["HOME"]))
        return launch

    def _access(self, job: Job) -> Access:
        """Files of keys are looked for again, since the user may have added one."""
        access = self.run_environment.access
        new_private = [path for path in private_in(self.workspace) if path not in access.rules]
        access = access.given("hide", [*new_private, *job.private])
        access = access.without(held_out(self.settings, self.workspace))
        linked = [link for link in reachable(job.elsewhere, self.workspace) if access.is_unruled(link)]
        return access.given("read", linked).given("write", [job.code])

    def _import_path(self, code: Path, links: Path) -> dict[str, str]:
        """A project installed as editable must be imported from the copy, or edits would have no effect."""
        pythons, inside = self.toolchain.pythons, list[Path]()
        entries = [("", entry) for python in pythons for entry in python.own_entries]
        for name, place in [*entries, *(package for python in pythons for package in python.mapped)]:
            if place.is_relative_to(self.workspace):
                copy = code / place.relative_to(self.workspace)
                inside.append(_entry_for(name, copy, links) if name else copy)
        given = [*map(str, dict.fromkeys(inside)), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {"PYTHONPATH": os.pathsep.join(given)} if given else {}

    def _link_home(self, home: Path) -> None:
        """The run has a home of its own, with links to what it may use of the real one."""
        real, names = Path.home(), self.settings.allow_read + self.settings.allow_write
        for place in sorted([*shared_caches(), *self.toolchain.files, *granted(names, self.workspace)]):
            if home != real != place and place.is_relative_to(real) and place.exists():
                _link(home, place.relative_to(real), place)


def _entry_for(package: str, place: Path, links: Path) -> Path:
    """A folder to import it from: the one above it, unless it is installed under another name."""
    parts = tuple(package.split("."))
    if place.parts[-len(parts) :] == parts:
        return place.parents[len(parts) - 1]
    _link(links, Path(*parts), place)
    return links


def _link(home: Path, name: Path, place: Path) -> None:
    if not any((home / above).is_symlink() for above in (name, *name.parents)):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(place)


def prepare_own_script(request: PrepareRequest) -> OwnScriptTrainer:
    settings, workspace, code = request.settings, request.workspace, request.code
    check_commands(settings, workspace, code)
    slots = own_script_slots(settings, request.locks)
    commands = settings.train_command, settings.check, settings.holdout_command
    toolchain = find_toolchain("\n".join(filter(None, commands)), workspace)
    if any(mentions(file, "torch") for file in editable.in_folder(settings, code)):
        for python in toolchain.pythons:
            write_bytecode(python, request.progress, request.cancel, compiles=True)
    compile_cache = cache_folder(f"compile-own/{hashlib.sha256(bytes(workspace)).hexdigest()[:16]}")
    software = [*toolchain.files, *our_python().interpreter_files, *shared_caches()]
    access = base_access(settings, workspace, software, gpu=slots[0].kind != "cpu", workspace_mode="read")
    variables = toolchain.environment | _cache_variables(compile_cache)
    environment = request.run_environment(slots, access, variables, compile_cache)
    return OwnScriptTrainer(
        environment, settings, workspace, toolchain, _preparation(settings, environment, code)
    )


def _cache_variables(compile_cache: Path) -> dict[str, str]:
    return {
        "TORCHINDUCTOR_CACHE_DIR": str(compile_cache / "inductor"),
        "TRITON_CACHE_DIR": str(compile_cache / "triton"),
        "HF_HUB_CACHE": str(hub_cache()),
    }


def _preparation(settings: Settings, run_environment: RunEnvironment, code: Path) -> Preparation:
    slot, takes = run_environment.slots[0], takes_budget(settings, code)
    seeds = seeding.seeding_of(settings.train_command or "", program_files(settings, code))
    remarks = holdout.remarks(settings, run_environment.sandbox)
    remarks += filter(None, [seeding.REMARKS.get(seeds)])
    if settings.budget and not takes:
        remarks.append(f"The script keeps its own time: it reads neither {BUDGET} nor {{budget}}.")
    conditions = msgspec.structs.replace(
        run_environment.conditions(budget_for(settings, code, slot.kind), remarks),
        takes_budget=takes,
        self_reported=True,
        seeding=seeds,
        software={"share of the machine": describe(slot)},
        fingerprints={"device": slot.name if slot.kind == "cpu" else describe(slot)},
    )
    return Preparation(conditions)
