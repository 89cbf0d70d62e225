"""The user's own script: a shell command in the scratch copy, which keeps its own clock and score."""

import contextlib
import hashlib
import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from harness.protocol import cache_root

from ...campaign import editable
from ...campaign.commands import SCRIPT_LIMIT
from ...campaign.settings import Settings, flag
from ...campaign.values import FIRST_SEED, Result
from ...errors import UsageError, UserError
from ...process.launch import Launch
from ..base import Job, Preparation, ProgressCallback, RunListener
from ..devices import GpuLocks, describe, idle_remarks, own_script_slots
from ..environment import RunEnvironment
from ..interpreter import our_python, write_bytecode
from ..sandbox.detect import find_sandbox
from ..sandbox.policy import Access, base_access, base_environment, granted, held_out, private_in, reachable
from . import holdout, seeding, stopwatch
from .check import require_relative_paths, run_check, with_advice
from .run import OwnScriptRun
from .toolchain import Toolchain, find_toolchain, hub_cache, shared_caches, words_of

BUDGET = "AUTORESEARCH_BUDGET"
DEFAULT_BUDGETS = {"cuda": 300.0, "mps": 60.0, "cpu": 20.0}
_PROGRAM_TEXT = (".py", ".sh", ".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".gin")
SHELL = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"


def shell_command(command: str, seed: int, budget: float | None) -> tuple[list[str], dict[str, str]]:
    """The words to run, and the variables that tell the same to the script."""
    seconds = f"{budget:.10g}" if budget else ""
    filled = command.replace("{seed}", str(seed)).replace("{budget}", seconds)
    # With pipefail, `python train.py | tee log` fails when the script does.
    options = ["-o", "pipefail"] if SHELL == "/bin/bash" else []
    return [SHELL, *options, "-c", filled], {seeding.VARIABLE: str(seed)} | (
        {BUDGET: seconds} if budget else {}
    )


def takes_budget(settings: Settings, code: Path) -> bool:
    command = settings.train_command or ""
    if "{budget}" in command or BUDGET in command:
        return True
    return any(_mentions(file, BUDGET) for file in _candidates(settings, code))


def _candidates(settings: Settings, code: Path) -> list[Path]:
    """The editable files, those that the command names, and the neighbours that any of those import."""
    words = words_of(settings.train_command or "")
    named = [
        *editable.in_folder(settings, code),
        *(code / word for word in words if not Path(word).is_absolute()),
    ]
    imported = [
        file
        for script in named
        for file in (script.parent.glob("*.py") if script.suffix == ".py" else ())
        if _mentions(script, f"(?:import|from) {re.escape(file.stem)}")
    ]
    return list(dict.fromkeys([*named, *imported]))


def _program_files(settings: Settings, code: Path) -> list[Path]:
    """Those that are code or settings, and really lie in the copy, so that they may be rewritten."""
    named = [code / pattern for pattern in settings.patterns]
    wanted = (file for file in _candidates(settings, code) if file.suffix in _PROGRAM_TEXT or file in named)
    inside = {file.resolve() for file in wanted if file.resolve().is_relative_to(code)}
    return sorted(file for file in inside if file.is_file() and file.stat().st_size <= SCRIPT_LIMIT)


def _mentions(file: Path, pattern: str) -> bool:
    """Outside a comment."""
    with contextlib.suppress(OSError), file.open(errors="replace") as text:
        return bool(re.search(rf"^[^#\n]*\b{pattern}\b", text.read(2**20), re.MULTILINE))
    return False


def budget_for(settings: Settings, code: Path, kind: str) -> float | None:
    return settings.budget or (DEFAULT_BUDGETS[kind] if takes_budget(settings, code) else None)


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
            line = seeding.reseed(line, _program_files(self.settings, job.code), shift)
        result = with_advice(run.measure(self._launch(job, line)))
        wanted = job.holdout and self.settings.holdout_command and result.score is not None
        return self._with_holdout(job, result, cancel) if wanted else result

    def _with_holdout(self, job: Job, trained: Result, cancel: threading.Event) -> Result:
        """In the same copy, so that it can load what training saved."""
        holdout.add_data(self.settings, self.workspace, job.code, self.run_environment.sandbox)
        usual = Result(seconds=max(trained.seconds, holdout.USUAL_SECONDS), unit=trained.unit)
        job, slot = replace(job, baseline=usual, best=None), self.run_environment.slots[job.worker]
        run = OwnScriptRun(job, slot, holdout.Unrecorded(), cancel, self.settings, budget=None)
        line, data = self.settings.holdout_command or "", held_out(self.settings, self.workspace)
        found = run.measure(self._launch(job, line, data))
        failure = f"{found.cause}: {found.detail}" if found.cause else ""
        return msgspec.structs.replace(trained, holdout=found.score, holdout_failure=failure)

    def _launch(self, job: Job, line: str, also_read: Sequence[Path] = ()) -> Launch:
        command, told = shell_command(line, job.spec.seed, job.spec.budget)
        import_path = self._import_path(job.code, links := job.folder / "packages")
        launch = self.run_environment.launch(
            stopwatch.timed(command) if self.settings.times_command and not job.check else command,
            job.worker,
            self._access(job).given("read", [*also_read, links]),
            inside=job.code,
            scratch=job.folder,
            environment=told | import_path,
        )
        self._link_home(Path(launch.environment["HOME"]))
        return launch

    def _access(self, job: Job) -> Access:
        allowed = self.run_environment.access.rules
        access = self.run_environment.access.given(
            "hide", [p for p in private_in(self.workspace) if p not in allowed]
        )
        access = access.given("hide", job.private).without(held_out(self.settings, self.workspace))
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


def prepare_own_script(
    settings: Settings,
    workspace: Path,
    code: Path,
    identity: str,
    locks: GpuLocks,
    progress: ProgressCallback,
    cancel: threading.Event,
) -> OwnScriptTrainer:
    _check_command(settings, workspace, code)
    require_relative_paths(settings.check or "", workspace, code)
    slots = own_script_slots(settings, locks)
    commands = settings.train_command, settings.check, settings.holdout_command
    toolchain = find_toolchain("\n".join(filter(None, commands)), workspace)
    uses_torch = any(_mentions(file, "torch") for file in editable.in_folder(settings, code))
    for python in toolchain.pythons if uses_torch else ():
        write_bytecode(python, progress, cancel, compiles=True)
    progress("Checking the sandbox", None)
    compile_cache = cache_root() / "compile-own" / hashlib.sha256(bytes(workspace)).hexdigest()[:16]
    compile_cache.mkdir(parents=True, exist_ok=True)
    software = [*toolchain.files, *our_python().interpreter_files, *shared_caches()]
    access = base_access(settings, workspace, software, gpu=slots[0].kind != "cpu", workspace_mode="read")
    access = access.given("write", [compile_cache])
    environment = base_environment(settings) | toolchain.environment | _cache_variables(compile_cache)
    sandbox = find_sandbox(access, environment, slots[0], with_torch=False)
    run_environment = RunEnvironment(identity, slots, sandbox, access, environment, compile_cache)
    return OwnScriptTrainer(
        run_environment, settings, workspace, toolchain, _preparation(settings, run_environment, code)
    )


def _check_command(settings: Settings, workspace: Path, code: Path) -> None:
    if not (settings.train_command or "").strip():
        raise UsageError("--train-command is empty.")
    if not editable.in_folder(settings, code):
        raise UserError(f"There is no {editable.names(settings)} to edit here; name the script with --file.")
    in_place = (
        workspace,
        *(workspace / file.relative_to(code) for file in editable.in_folder(settings, code)),
    )
    for name in ("train_command", "holdout_command"):
        for word in words_of(getattr(settings, name) or "", flag(name)):
            path = Path(os.path.expanduser(word))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
            # A scorer that is run where it lies imports the unedited files beside it.
            is_scorer = name == "holdout_command" and path.suffix == ".py" and path.is_relative_to(workspace)
            if path.is_absolute() and (is_scorer or path.resolve() in in_place):
                raise UsageError(
                    f"{flag(name)} names {word}, so every run would use your unedited script. "
                    "Give the path relative to the workspace."
                )


def _cache_variables(compile_cache: Path) -> dict[str, str]:
    return {
        "TORCHINDUCTOR_CACHE_DIR": str(compile_cache / "inductor"),
        "TRITON_CACHE_DIR": str(compile_cache / "triton"),
        "HF_HUB_CACHE": str(hub_cache()),
    }


def _preparation(settings: Settings, run_environment: RunEnvironment, code: Path) -> Preparation:
    slot, takes = run_environment.slots[0], takes_budget(settings, code)
    remarks = idle_remarks(run_environment.slots)
    seeds = seeding.seeding_of(settings.train_command or "", _program_files(settings, code))
    remarks += holdout.remarks(settings, run_environment.sandbox)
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
