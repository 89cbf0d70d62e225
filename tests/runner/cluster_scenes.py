"""Campaigns on a real Ray cluster. test_ray.py starts this as the first process of its own namespaces."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from autoresearch_tui.errors import UserError
from tests.runner.rig import Heard, Rig
from tests.support import REPOSITORY, Workspace, wait_for

ADDRESS = "127.0.0.1:6379"


def start_node(folder, name, *options):
    """Each node has a cache of its own, as on another machine."""
    common = ["--block", "--node-ip-address=127.0.0.1", "--num-cpus=1", "--object-store-memory=100000000"]
    environment = os.environ | {"AUTORESEARCH_CACHE": str(folder / name), "AUTORESEARCH_SCORE_TOKENS": "2048"}
    node = subprocess.Popen(
        ["ray", "start", *common, *options], env=environment, stdout=subprocess.PIPE, text=True
    )
    assert any("Ray runtime started" in line for line in node.stdout)
    return psutil.Process(node.pid)


def start_head(folder, *options):
    subprocess.run(["ray", "get-auth-token", "--generate"], check=True, capture_output=True)
    # Ray's socket paths must be short, and this folder is the namespace's own.
    os.environ["RAY_TMPDIR"] = "/dev/shm"
    return start_node(folder, "head", "--head", "--port=6379", "--include-dashboard=false", *options)


def training_on(node):
    family = node.children(recursive=True)
    commands = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]) if each in family)
    return [command for command in commands if command[1:] == ["-S", "train.py"]]


def lose_a_node(folder):
    start_head(folder, "--num-gpus=1")
    second = start_node(folder, "second", f"--address={ADDRESS}", "--num-gpus=1")
    workspace, gate = Workspace.create(folder / "work"), folder / "work" / "gate"
    secret = 'assert "OPENAI_API_KEY" not in os.environ and os.environ["CUDA_VISIBLE_DEVICES"] == "0"'
    ideas = [('GATE = ""', f"GATE = {str(gate)!r}\n{secret}\nA = {value}") for value in (1.5, 0.5)]
    run = workspace.start(*workspace.options(*ideas), "--ray", ADDRESS, env={"OPENAI_API_KEY": "dummy"})

    def streaming(state):
        flying = state.in_flight.items()
        return [
            number for number, run in flying if number and workspace.folder.steps(number, run.number).exists()
        ]

    workspace.wait(lambda state: len(streaming(state)) == 2)
    assert training_on(second)
    for process in [second, *second.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    workspace.wait(lambda state: len(state.in_flight) == 1)

    third = start_node(folder, "third", f"--address={ADDRESS}", "--num-gpus=1")
    workspace.wait(lambda state: len(streaming(state)) == 2)
    wait_for(lambda: training_on(third))

    run.kill()
    wait_for(lambda: not training_on(psutil.Process()))
    gate.touch()
    workspace.cli("run", "--tag", workspace.tag)
    history = workspace.json("history")
    assert sorted((row["status"], row["score"]) for row in history) == [
        ("kept", 2.5),
        ("kept", 3.0),
        ("reverted", 3.5),
    ], history
    assert workspace.state.conditions.files_protected


def pretend_memory(folder):
    """Puts a file in the place of this namespace's /proc/meminfo, and returns how to set the free share."""
    file, total = folder / "meminfo", 4 * 2**20

    def set_free(share):
        free = int(share * total)
        sizes = {"MemTotal": total, "MemFree": free, "MemAvailable": free}
        sizes |= dict.fromkeys(
            ["Buffers", "Cached", "Shmem", "Active", "Inactive", "SwapTotal", "SwapFree"], 0
        )
        with file.open("r+") as stream:  # in place and at one length, so that no reader finds it empty
            stream.write("".join(f"{name}: {size:9} kB\n" for name, size in sizes.items()))

    file.touch()
    set_free(0.9)
    subprocess.run(["mount", "--bind", file, "/proc/meminfo"], check=True)
    return set_free


def shared_cluster(folder):
    import ray

    from autoresearch_tui.runner.ray import runner

    set_free = pretend_memory(folder)
    start_head(folder, "--num-gpus=1", "--num-cpus=3")
    rig = Rig(Workspace.create(folder / "work").path)
    ray.init(ADDRESS)
    rival = ray.remote(num_gpus=1)(type("Rival", (), {"ready": lambda _: None})).remote()
    ray.get(rival.ready.remote())
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="other jobs"):
        patch.setattr(runner, "PENDING", 1)
        rig.prepare(ray=ADDRESS)

    rig.prepare(ray=ADDRESS)  # which ends the last connection, and the rival with it
    share = "import os; print('val_bpb:', os.nice(0) + int(os.environ['OMP_NUM_THREADS']))"
    assert rig.run(share).score == os.nice(0) + 3

    heard = Heard()
    heard.output = lambda _: set_free(0.01)
    killed = rig.run("import time; print('started', flush=True); time.sleep(120)", heard)
    assert killed.cause == "out of memory" and "Ray killed" in killed.detail, killed
    rig.close()


def checked_edits(folder):
    start_head(folder)
    workspace = Workspace.create(folder / "work")
    ideas = ("A = 1.0", "A = 0.1  # wrong"), ("A = 1.0", "A = 0.5")
    workspace.cli("run", *workspace.options(*ideas), "--ray", ADDRESS, "--check", "! grep wrong train.py")
    assert [row["status"] for row in workspace.json("history")] == ["kept", "reverted", "kept"]
    assert "# wrong" in workspace.cli("show", 1, "--log").stdout


def held_out_data(folder):
    start_head(folder)
    workspace = Workspace.create(
        folder / "work", "A = 1.0\nprint('val_bpb:', A + len(open('data/large').read()))\n"
    )
    workspace.write({"data/large": "x" * 5_000_000, "data/test": "val_bpb: 7\n"})
    options = "--ray", ADDRESS, "--holdout-command", "cat data/test", "--holdout-path", "data/test"
    workspace.cli("run", *workspace.options(("A = 1.0", "A = 0.5")), *options)
    status = workspace.json("status")
    assert (status["best"]["score"], status["holdout"]["best"]) == (5_000_000.5, 7)


def our_trainer(folder):
    start_head(folder)
    workspace = Workspace.create(folder / "work")
    shutil.copytree(
        REPOSITORY / "trainer", workspace.path / "trainer", ignore=shutil.ignore_patterns("__pycache__")
    )
    workspace.git("add", ".")
    workspace.cli("run", "--tag", workspace.tag, "--ray", ADDRESS, "--budget", 1, "--experiments", 0)
    (baseline,) = workspace.json("history")
    assert baseline["status"] == "kept" and 1 < baseline["score"] < 6
    assert any("had no GPU" in remark for remark in workspace.state.conditions.remarks)
    assert workspace.folder.weights(0).stat().st_size > 1e6
    assert list((folder / "head" / "data").iterdir()), "the node prepared its own data"


if __name__ == "__main__":
    assert (
        os.getpid() == 1
        and [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
    globals()[sys.argv[1]](Path(sys.argv[2]))
