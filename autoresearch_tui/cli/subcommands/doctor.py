"""`doctor`: checks what a night needs, and gives the fix for each thing that is missing."""

import os
import re
import shutil
import sys
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from harness import protocol
from harness.protocol import cache_root

from ...agents.base import make_agent
from ...campaign.repository.git import Git
from ...campaign.settings import Settings, reconfigured
from ...campaign.storage.reader import CampaignReader
from ...errors import UserError
from ...process.launch import Launch
from ...runner.builtin.trainer import ask_harness, data_option, harness_command
from ...runner.devices import (
    DeviceSlot,
    GpuLocks,
    builtin_slots,
    claim_gpus,
    describe,
    idle_remarks,
    own_script_slots,
)
from ...runner.interpreter import our_python
from ...runner.sandbox.detect import find_sandbox
from ...runner.sandbox.policy import base_access, base_environment
from ...supervisor.notify import check_notifications, notification_urls
from ...text import one_line
from ..locate import chosen_tag, find_folder, find_workspace
from ..options import given_options

_SANDBOX_FIX = (
    "It needs macOS's sandbox-exec, which does not work inside another sandbox."
    if sys.platform == "darwin"
    else "Install bubblewrap (`apt install bubblewrap`), or use a kernel with Landlock (5.13 or newer)."
)
OLDEST_GIT = (2, 30)
ROOM = 2e9  # bytes: a night's logs, and weights in two places


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool | None  # None where it is neither: not needed, or not known yet
    found: str
    fix: str = ""


def checks(settings: Settings, workspace: Path) -> list[Check]:
    try:
        slot, found = _own_script(settings) if settings.own_script else _harness(settings, workspace)
    except UserError as problem:
        slot = DeviceSlot("cpu", "")
        found = [Check("device", False, "the trainer cannot start", str(problem))]
    return [*found, *_sandbox(settings, workspace, slot)]


def _own_script(settings: Settings) -> tuple[DeviceSlot, list[Check]]:
    slots = own_script_slots(settings, GpuLocks(exclusive=False))
    others = [Check(name, None, "your script's own") for name in ("attention back end", "compiler", "data")]
    return slots[0], [_device(slots, describe(slots[0])), *others]


def _harness(settings: Settings, workspace: Path) -> tuple[DeviceSlot, list[Check]]:
    try:
        facts, data = _facts(workspace, *data_option(settings)), None
    except UserError as problem:  # if the machine is the cause, asking without the data fails too
        facts, data = _facts(workspace), Check("data", False, str(problem), "Name other text with --data.")
    locks = GpuLocks(exclusive=False)
    slots = builtin_slots(facts.device, claim_gpus(locks, settings.workers), locks, settings.workers)
    device = _device(slots, f"{describe(slots[0])}, torch {facts.torch}")
    failed = {fault.part: Check(fault.part, False, fault.cause, fault.fix) for fault in facts.faults}
    device, compiler = failed.get("device", device), failed.get("compiler", _compiler(facts))
    return slots[0], [device, _attention(facts), compiler, data or _data(facts)]


def _device(slots: list[DeviceSlot], found: str) -> Check:
    remark = " ".join(idle_remarks(slots))
    return Check("device", None if remark else True, found, remark)


def _facts(workspace: Path, *options: str) -> protocol.FactsRecord:
    environment = {**os.environ, **protocol.import_path(), "PYTHONDONTWRITEBYTECODE": "1"}
    return ask_harness(
        Launch(harness_command("facts", *options), workspace, environment), protocol.FactsRecord
    )


def _attention(facts: protocol.FactsRecord) -> Check:
    if facts.attention is None:
        return Check("attention back end", None, "not probed yet", "Run `autoresearch prepare`.")
    return Check("attention back end", True, " ".join([facts.attention, *facts.notes]))


def _compiler(facts: protocol.FactsRecord) -> Check:
    if facts.compiles:
        return Check("compiler", True, facts.compiler or "")
    if facts.device.kind == "cuda":
        return Check("compiler", None, "not used, as TORCH_COMPILE_DISABLE asks, so training is slower")
    return Check("compiler", True, "none is needed on this device")


def _data(facts: protocol.FactsRecord) -> Check:
    if facts.data_ready:
        return Check("data", True, f"{facts.data}, prepared")
    return Check(
        "data",
        None,
        f"{facts.data}, not prepared yet",
        "The first run prepares it, as does `autoresearch prepare`.",
    )


def _sandbox(settings: Settings, workspace: Path, slot: DeviceSlot) -> list[Check]:
    try:
        access = base_access(settings, workspace, our_python().files, gpu=slot.kind != "cpu")
        sandbox = find_sandbox(access, base_environment(settings), slot, with_torch=not settings.own_script)
    except (UserError, OSError) as problem:
        return [Check(f"sandbox {part}", False, "not checked", str(problem)) for part in ("files", "network")]

    def check(name: str, protected: bool) -> Check:
        if protected:
            return Check(name, True, f"protected by {sandbox.name}")
        return Check(
            name, False, f"not protected ({'; '.join(sandbox.passed_over) or 'turned off'})", _SANDBOX_FIX
        )

    allowed = Check("sandbox network", None, "open, as --allow-network asks")
    network = allowed if settings.allow_network else check("sandbox network", sandbox.network_protected)
    return [check("sandbox files", sandbox.files_protected), network]


def doctor(parsed: Namespace) -> int:
    workspace = find_workspace()
    folder = find_folder(workspace, chosen_tag(parsed, workspace))
    stored = CampaignReader(folder).state.settings if folder else Settings()
    settings = reconfigured(stored, given_options(parsed, workspace))
    found = [_git(workspace), *checks(settings, workspace), _disk(workspace), _agent(settings)]
    found += [_notifications()] if notification_urls() else []
    width = max(len(check.name) for check in found)
    for check in found:
        mark = {True: "ok  ", None: "note", False: "FAIL"}[check.ok]
        print(f"{mark}  {check.name:{width}}  {one_line(check.found, 500)}")
        if check.fix and not check.ok:
            print(f"      {'':{width}}  {'Fix: ' * (check.ok is False)}{one_line(check.fix, 500)}")
    return int(any(check.ok is False for check in found))


def _git(workspace: Path) -> Check:
    fix = f"Install git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or newer."
    if not shutil.which("git"):
        return Check("git", False, "not found", fix)
    version = Git(workspace).text("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        return Check("git", False, version, fix)
    if not (workspace / ".git").exists():
        return Check("git", None, f"{version}; this folder is no repository", "Run `autoresearch init`.")
    try:
        Git(workspace).run("rev-parse", "--git-dir")
    except UserError as problem:
        return Check("git", False, str(problem), "Make `git status` work in the workspace.")
    return Check("git", True, version)


def _disk(workspace: Path) -> Check:
    cache = next(path for path in (cache_root(), *cache_root().parents) if path.exists())
    free = shutil.disk_usage(workspace).free, shutil.disk_usage(cache).free
    found = f"{free[0] / 1e9:.1f} GB free in the workspace, {free[1] / 1e9:.1f} GB in the cache"
    fix = f"Free {ROOM / 1e9:g} GB, or point AUTORESEARCH_CACHE at a larger disk."
    return Check("disk", min(free) >= ROOM, found, fix)


def _agent(settings: Settings) -> Check:
    try:
        make_agent(settings).check()
    except UserError as problem:
        return Check("agent", False, f"{settings.agent} cannot start", str(problem))
    return Check("agent", True, settings.agent)


def _notifications() -> Check:
    try:
        check_notifications()
    except UserError as problem:
        return Check("notifications", False, "none can be sent", str(problem))
    return Check("notifications", True, "Apprise accepts every URL")
