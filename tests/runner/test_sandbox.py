"""What a run cannot reach, tried on files and loopback servers that the tests set up."""

import glob
import os
import re
import shutil
import socket
import subprocess
import sys

import pytest

from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.cli.subcommands.doctor import checks
from autoresearch_tui.errors import UserError
from autoresearch_tui.runner.sandbox import backends, detect, landlock
from autoresearch_tui.runner.sandbox.policy import Access
from tests.support import REPOSITORY

TRY = """
import os, socket
def attempt(name, action):
    try:
        print(name, "gave", action())
    except OSError:
        print(name, "refused")
def read(path):
    return open(os.path.expanduser(path)).read()
def write(path):
    with open(os.path.expanduser(path), "w") as file:
        file.write("changed")
"""


def attempt(rig, **actions):
    lines = [f"attempt({name!r}, lambda: {action})" for name, action in actions.items()]
    assert rig.run("\n".join([TRY, *lines, "print('val_bpb: 1')"])).score == 1, rig.heard.text
    return rig.heard.text


def plant(path, text="planted-key"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


def test_keys_and_the_record_cannot_be_read(sandboxed, home, monkeypatch):
    monkeypatch.setenv("ODDLY_NAMED", "planted-key")
    monkeypatch.setenv("CUDA_API_KEY", "planted-key")
    work = sandboxed.path
    plant(work / "experiments/old/campaign.toml")
    sandboxed.prepare()
    inside = [".env", ".env.local", "config/deep/.env", ".git/planted", "experiments/old/journal.jsonl"]
    inside += ["experiments/new/campaign.toml"]
    outside = [home / ".ssh/id_rsa", home / ".cache/huggingface/token", sandboxed.scratch() / "other-run"]
    paths = [*(plant(work / name) for name in inside), *inside, *map(plant, outside), "~/.ssh/id_rsa", "link"]
    (work / "link").symlink_to(work / ".env")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={**os.environ}) as neighbour:
        paths.append(f"/proc/{neighbour.pid}/environ")
        said = attempt(sandboxed, env="os.environ", **{path: f"read({path!r})" for path in paths})
    assert "planted-key" not in said and "env gave" in said


def test_a_workspace_that_is_the_home_keeps_its_settings_hidden(sandboxed, monkeypatch):
    monkeypatch.setenv("HOME", str(sandboxed.path))
    names = [".bashrc", ".cache/huggingface/token"]
    paths = [*names, *(plant(sandboxed.path / name) for name in names)]
    plant(sandboxed.path / "data.txt", "words")
    plant(sandboxed.path / ".cache/autoresearch/shard", "tokens")
    paths += ["data.txt", "~/.cache/autoresearch/shard"]
    said = attempt(sandboxed, **{path: f"read({path!r})" for path in paths})
    assert "planted-key" not in said and "gave words" in said and "gave tokens" in said


@pytest.mark.skipif(not glob.glob("/etc/python3*/sitecustomize.py"), reason="needs Debian's Python")  # noqa: PTH207
def test_the_systems_python_starts_cleanly(sandboxed):
    sandboxed.prepare(train_command="/usr/bin/python3 train.py")
    result = sandboxed.run("import sitecustomize; print('epoch 1 | val_bpb: 1')")
    assert result.score == 1, sandboxed.heard.text


def test_files_move_between_folders_under_the_first_landlock(tmp_path):
    """As Triton's cache does. Any kernel refuses the move if only that version's rights are named."""
    if sys.platform != "linux" or landlock.libc.syscall(landlock.CREATE_RULESET, None, 0, 1) < 1:
        pytest.skip("needs Landlock")
    plant(tmp_path / "draft/kernel", "compiled")
    plant(tmp_path / "own/sitecustomize.py", "print('own settings')")
    first = (
        "import autoresearch_tui.runner.sandbox.landlock as l; l.RIGHTS_SINCE = {1: l.REFER - 1}; l.main()"
    )
    move = "import os; os.replace('draft/kernel', 'kernel'); os.rmdir('draft')"
    rules = ["close", "files", "read", "/", "write", str(tmp_path)]
    said = subprocess.check_output(
        [sys.executable, "-I", "-c", first, *rules, "--", sys.executable, "-c", move],
        cwd=tmp_path,
        env={"PYTHONPATH": str(tmp_path / "own")},
    )
    assert (tmp_path / "kernel").read_text() == "compiled" and b"own settings" in said


def test_only_the_runs_own_folders_can_be_written(sandboxed, home):
    outside = [
        plant(home / "notes"),
        plant(home / ".cache/autoresearch/shard"),
        plant(sandboxed.path / "untracked"),
    ]
    new = [home / "new", sandboxed.path / "new", sandboxed.path.parent / "new"]
    own = {"here": "write('out')", "home": "write('~/x')", "tmp": "write(os.environ['TMPDIR'] + '/x')"}
    said = attempt(sandboxed, **own, **{str(path): f"write({str(path)!r})" for path in outside + new})
    assert all(f"{name} gave" in said for name in own)
    assert all(open(path).read() == "planted-key" for path in outside)  # noqa: PTH123, SIM115
    assert not any(path.exists() for path in new)


def test_the_network_is_closed_unless_granted(sandboxed):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        actions = {
            "tcp": f"socket.create_connection({tcp.getsockname()})",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'out', {udp.getsockname()})",
        }
        assert sandboxed.prepare().network_protected
        assert "tcp refused" in attempt(sandboxed, **actions)
        with pytest.raises(BlockingIOError):
            udp.recv(10)
        assert not sandboxed.prepare(allow_network=True).network_protected
        assert "tcp gave" in attempt(sandboxed, **actions)


def test_what_the_user_grants(sandboxed, home, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "variable")
    (
        plant(home / "sets/one", "granted"),
        plant(sandboxed.path / ".env", "dotenv"),
        plant(sandboxed.path / "out/old"),
    )
    plant(home / ".cache/autoresearch/shard", "original")
    sandboxed.prepare(allow_read=("~/sets", ".env"), allow_write=("out",), allow_env=("MY_TOKEN",))
    reads = "read('~/sets/one'), read('.env'), read('~/.cache/autoresearch/shard'), os.environ['MY_TOKEN']"
    said = attempt(sandboxed, all=f"' '.join([{reads}])", out="write('out/new')")
    assert "all gave granted dotenv original variable" in said
    assert (sandboxed.path / "out/new").read_text() == "changed"


def test_untracked_data_is_read_and_old_outputs_are_overwritten_in_the_copy(sandboxed, tmp_path):
    work = sandboxed.path
    (
        plant(work / "data/large", "x" * 10**6),
        plant(work / "out/model", "old"),
        plant(tmp_path / "disk/set", "linked"),
    )
    plant(work / "last.pt", "x" * 10**6)
    for number in range(150):
        plant(work / f"images/{number}", "image")
    (work / "mounted").symlink_to(tmp_path / "disk")
    reads = "len(read('data/large')), len(os.listdir('images')), read('images/7'), read('mounted/set')"
    said = attempt(
        sandboxed, all=f"({reads})", old="[write('out/model'), write('last.pt')]", new="write('out/next')"
    )
    assert "all gave (1000000, 150, 'image', 'linked')" in said and "refused" not in said
    assert (work / "out/model").read_text() == "old" and not (work / "out/next").exists()


def test_a_hidden_file_may_be_removed_during_the_campaign(sandboxed):
    plant(sandboxed.path / ".env"), plant(sandboxed.path / "experiments/old/campaign.toml")
    sandboxed.prepare(train_command="echo quiet > /dev/null && echo val_bpb: 1")
    (sandboxed.path / ".env").unlink(), shutil.rmtree(sandboxed.path / "experiments")
    (sandboxed.path / "loop").symlink_to("loop")
    assert sandboxed.run().score == 1, sandboxed.heard.text


def test_processes_can_work_together_inside(sandboxed, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTORESEARCH_CACHE", str(tmp_path / ("too long for a socket " * 5)))
    script = """
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.Manager() as manager, multiprocessing.Pool(1) as pool:
                print("val_bpb:", manager.list(pool.map(abs, [-2]))[0])
    """
    assert sandboxed.run(script).score == 2, sandboxed.heard.text


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")
def test_where_bubblewrap_fails_landlock_takes_over(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTORESEARCH_SANDBOX", "landlock")
    rig.needs_sandbox = True
    rig.prepare()
    monkeypatch.delenv("AUTORESEARCH_SANDBOX")
    for body in (
        "echo 'bwrap: No permissions to create new namespace'; exit 1",
        'while [ "$1" != -- ]; do shift; done; shift; exec "$@"',
    ):
        plant(tmp_path / "bin/bwrap", f"#!/bin/sh\n{body}\n")
        (tmp_path / "bin/bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
        conditions = rig.prepare()
        assert (conditions.sandbox, conditions.files_protected, conditions.network_protected) == (
            "landlock",
            True,
            True,
        )


def test_no_sandbox_is_said_plainly(rig, monkeypatch):
    monkeypatch.setenv("AUTORESEARCH_SANDBOX", "none")
    conditions = rig.prepare()
    assert (
        not conditions.files_protected
        and not conditions.network_protected
        and "No sandbox" in conditions.remarks[0]
    )
    failed = [check for check in checks(Settings(train_command="true"), rig.path) if check.ok is False]
    assert [check.name for check in failed] == ["sandbox files", "sandbox network"] and all(
        c.fix for c in failed
    )


def test_a_grant_that_does_not_exist_is_named(rig):
    with pytest.raises(UserError, match="missing"):
        rig.prepare(allow_read=("missing",))
    with pytest.raises(UserError, match="name the folders"):
        rig.prepare(allow_read=("/",))


def test_root_in_a_container_that_allows_no_namespace_is_protected(rig, monkeypatch):
    """As in default Docker: root with few capabilities, and no way to make a namespace."""
    if not shutil.which("setpriv") or subprocess.call(["unshare", "--map-root-user", "true"]):
        pytest.skip("no such container can be made here")
    monkeypatch.setenv("AUTORESEARCH_SANDBOX", "landlock")
    rig.needs_sandbox = True
    rig.prepare()
    monkeypatch.delenv("AUTORESEARCH_SANDBOX")
    code = f"""
import pathlib, tests.runner.rig as r
rig = r.Rig(pathlib.Path({str(rig.path)!r}))
found = rig.prepare()
print(found.sandbox, found.files_protected, found.network_protected, rig.run().score)
"""
    enter = 'echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --bounding-set "$0" "$@"'
    kept = "-all,+chown,+dac_override,+fowner,+kill,+setuid,+setgid,+net_raw"
    command = ["unshare", "--map-root-user", "sh", "-c", enter, kept, sys.executable, "-c", code]
    assert subprocess.check_output(command, cwd=REPOSITORY, text=True) == "landlock True True 3.0\n"


def test_on_a_mac_only_metals_folders_are_open_and_the_probe_trains(tmp_path):
    profile = " ".join(backends.WRAPPERS["seatbelt"](Access(gpu=True), tmp_path))
    (pattern,) = re.findall(r'#"(\^/private/var/folders.*?)"', profile)
    names = "C/com.apple.metal/a", "T/com.apple.MetalPerformanceShadersGraph/a", "T/another"
    assert [bool(re.match(pattern, f"/private/var/folders/ab/cd/{name}")) for name in names] == [1, 1, 0]
    exec(detect.TORCH_OPERATION.format(kind="cpu"), found := {})
    assert found["matrix"].grad is not None


def test_a_granted_variable_that_is_not_set_is_remarked_on(rig, monkeypatch):
    monkeypatch.setenv("PRESENT", "1")
    said = " ".join(rig.prepare(allow_env=("PRESENT", "ABSENT")).remarks)
    assert "ABSENT, which is not set" in said and "PRESENT" not in said
