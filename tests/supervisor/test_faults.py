"""A fault at every step, and nothing lost."""

import contextlib
import fcntl
import os
import pty
import shutil
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import psutil
import pytest

from autoresearch_tui.campaign import commands as c
from autoresearch_tui.campaign.commands import Inbox
from autoresearch_tui.campaign.repository.git import Git
from tests.supervisor.agreement import assert_agreement, best_script, statuses
from tests.support import AUTORESEARCH, PYTHON, REPOSITORY, SCRIPT, Workspace, wait_for, with_git_shim

A, B = ("A = 1.0", "A = 0.5"), ("B = 1.0", "B = 0.5")
HANG = 'GATE = ""', 'GATE = "never"'

# Asked twice for the same idea, it gives the same one, so a kill cannot use up its list.
STEADY_AGENT = """\
import pathlib, sys
script = pathlib.Path("train.py")
old, new = ("A = 1.0", "A = 0.5") if "A = 1.0" in script.read_text() else ("B = 1.0", "B = 2.0")
script.write_text(script.read_text().replace(old, new))
print(new)
"""


def die_at(write, workspace, *arguments):
    """Whether there was such a write to die at."""
    command = [
        sys.executable,
        Path(__file__).with_name("dying.py"),
        str(write),
        "-C",
        workspace.path,
        *arguments,
    ]
    status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    assert status in (0, -signal.SIGKILL)
    return status != 0


@pytest.mark.parametrize("stride", [13, pytest.param(1, marks=pytest.mark.slow)])
def test_a_kill_before_any_write_of_a_night(tmp_path, stride):
    (tmp_path / "agent.py").write_text(STEADY_AGENT)
    agent = ["--agent", "command", "--agent-command", f"{PYTHON} {tmp_path}/agent.py", "--experiments", "2"]
    for write in count(stride, stride):
        workspace = Workspace.create(tmp_path / str(write))
        if not die_at(write, workspace, "run", *workspace.options(), *agent):
            break
        workspace.cli("run", *workspace.options(), *agent)
        rows = [(row.status, row.score) for row in workspace.state.experiments]
        assert rows == [("kept", 3.0), ("kept", 2.5), ("reverted", 3.5)], write
        assert_agreement(workspace)
    assert write > 25


@pytest.mark.slow
def test_a_kill_before_any_write_of_a_command(workspace, tmp_path):
    workspace.cli("run", *workspace.options(A, B))
    for command in (c.Revert(1), c.Say("once")):
        Inbox(workspace.folder.inbox).post(command)
    for write in count(1):
        copy = Workspace(shutil.copytree(workspace.path, tmp_path / str(write)))
        if not die_at(write, copy, "run"):
            break
        copy.cli("run")
        state = copy.state
        assert (statuses(state), state.best.score) == (["kept", "reverted", "kept", "kept"], 2.5), write
        assert (len(state.messages), [reply.ok for reply in state.replies.values()]) == (1, [True, True]), (
            write
        )
        assert_agreement(copy)
    assert write > 12


def training_processes(workspace):
    workspace.wait(lambda state: 1 in state.in_flight)
    wait_for(lambda: workspace.folder.steps(1, 1).exists())
    processes = psutil.Process(workspace.state.pid).children(recursive=True)
    assert processes
    return processes


def gone(processes):
    def is_gone(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return wait_for(lambda: all(map(is_gone, processes)))


@pytest.mark.parametrize(
    ("signals", "reason"),
    [
        ([signal.SIGKILL], "died"),
        ([signal.SIGTERM], "SIGTERM"),
        ([signal.SIGINT], "Ctrl-C"),
        ([signal.SIGINT] * 2, ""),
    ],
)
def test_a_signal_leaves_no_training_process_and_no_crashed_row(workspace, signals, reason):
    child = workspace.start(*workspace.options(HANG))
    processes = training_processes(workspace)
    for number in signals:
        os.killpg(child.pid, number)  # as a terminal does
    child.wait()
    assert gone(processes)
    status = workspace.json("status")
    assert status["state"] == "stopped"
    assert reason in status["reason"]
    assert statuses(workspace.state) == ["kept", "pending"]


@pytest.mark.slow
def test_a_detached_supervisor_is_restarted_up_to_a_limit(workspace):
    workspace.cli("run", "--detach", *workspace.options(HANG))
    workspace.wait(lambda state: 1 in state.in_flight)
    killed = []
    while not (state := workspace.wait(lambda state: state.pid not in killed)).stopped:
        killed.append(state.pid)
        os.kill(state.pid, signal.SIGKILL)
    assert len(killed) == 6
    assert "died 6 times" in state.stopped.reason
    assert statuses(state) == ["kept", "pending"]


def test_two_starts_at_once_make_one_campaign(workspace):
    command = [*AUTORESEARCH, "-C", workspace.path, "run", "--detach", *workspace.options(HANG)[2:]]
    starts = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    errors = "".join(start.communicate()[1] for start in starts)
    assert sorted(start.returncode for start in starts) == [0, 1]
    assert "already running" in errors
    (journal,) = workspace.path.glob("experiments/*/journal.jsonl")
    assert journal.read_text().count('"Started"') == 1


def test_the_night_goes_on_when_the_terminal_closes(workspace):
    master, terminal = pty.openpty()
    command = [*AUTORESEARCH, "-C", workspace.path, "run", *workspace.options(A, B), "--ask", "always"]
    workspace.children.append(
        child := subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal)
    )
    os.close(terminal)
    os.read(master, 1)
    workspace.wait(lambda state: state.waiting())
    os.close(master)
    child.send_signal(signal.SIGHUP)
    workspace.cli("set", "ask", "never")
    assert child.wait() == 0
    assert statuses(workspace.state) == ["kept"] * 3


@pytest.mark.slow
def test_the_night_goes_on_when_the_terminal_freezes(workspace):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETFL, os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while os.write(writer, b"x"):
            pass
    fcntl.fcntl(writer, fcntl.F_SETFL, 0)
    subprocess.run(
        [*AUTORESEARCH, "-C", workspace.path, "run", *workspace.options(A)], stdout=writer, check=True
    )
    os.close(reader), os.close(writer)
    assert statuses(workspace.state) == ["kept"] * 2


@pytest.mark.slow
def test_the_same_failure_again_and_again_is_the_machines(workspace):
    (workspace.path / "machine").mkdir()
    broken = workspace.path / "machine/broken"
    guard = f"import os\nif os.path.exists({str(broken)!r}):\n    raise OSError('the GPU fell off the bus')\n"
    (workspace.path / "train.py").write_text(guard + SCRIPT)
    child = workspace.start(*workspace.options(A, B, ("C = 1.0", "C = 0.5")), "--ask", "always")
    workspace.wait(lambda state: state.waiting())
    broken.touch()
    workspace.cli("set", "ask", "never")
    wait_for(lambda: "machine is at fault" in workspace.cli("status").stdout)
    assert "crashed" not in statuses(workspace.state)
    broken.unlink()
    assert child.wait() == 0
    assert "A = 0.5\nB = 0.5\nC = 0.5" in best_script(workspace)
    assert_agreement(workspace)


def test_the_same_mistake_again_and_again_is_the_ideas(workspace):
    workspace.cli("run", *workspace.options(*(("A = 1.0", f"A = {n} / 0") for n in range(5))))
    assert statuses(workspace.state) == ["kept"] + ["crashed"] * 5
    assert [run.purpose for run in workspace.state.best.runs].count("check") in (1, 2)


def fill_the_disk_and_free_it(folder):
    workspace = Workspace.create(Path(folder, "work"))
    try:
        child = workspace.start(*workspace.options(), "--experiments", 12)
        workspace.wait(lambda state: len(state.experiments) > 2)
        with contextlib.suppress(OSError), Path(folder, "filler").open("wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        wait_for(lambda: workspace.json("status")["state"] == "paused")
        assert "disk is full" in workspace.json("status")["reason"]
        Path(folder, "filler").unlink()
        assert child.wait() == 0
        assert (workspace.state.ideas, "crashed" in statuses(workspace.state)) == (12, False)
        assert_agreement(workspace)
    finally:
        workspace.close()


def check_out_on_a_full_disk(folder):
    git, filler = Git(Workspace.create(Path(folder).with_suffix(".work")).path), Path(folder, "filler")
    with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    with pytest.raises(OSError, match="No space left"):
        git.export(git.resolve("HEAD"), Path(folder, "copy"))


@pytest.mark.parametrize("scene", [fill_the_disk_and_free_it, check_out_on_a_full_disk])
@pytest.mark.slow
def test_a_full_disk_pauses_and_the_night_carries_on_when_there_is_room(tmp_path, scene):
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m none "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("a small private disk cannot be mounted here")
    code = f"from tests.supervisor.test_faults import *; {scene.__name__}({str(tmp_path)!r})"
    assert subprocess.run([*mounted, sys.executable, "-c", code], cwd=REPOSITORY).returncode == 0


@pytest.mark.slow
def test_a_deleted_cache_gets_its_data_again(tmp_path):
    workspace, cache = Workspace(tmp_path / "work"), tmp_path / "cache"
    workspace.path.mkdir()
    workspace.cli("init")
    options = ("--tag", "test", "--data", "starter", "--budget", 1, "--experiments", 0)
    try:
        child = workspace.start(*options, env={"AUTORESEARCH_CACHE": str(cache)})
        wait_for(lambda: workspace.state.in_flight, 400)
        cache.rename(tmp_path / "deleted")
        shutil.rmtree(tmp_path / "deleted", ignore_errors=True)
        assert child.wait() == 0
        assert statuses(workspace.state) == ["kept"]
    finally:
        workspace.close()


def test_the_user_is_called_and_a_stuck_notifier_delays_nothing(workspace):
    bodies, release = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            release.wait()
            self.send_response(200), self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"json://127.0.0.1:{server.server_port}/secret-token?rto=100"
        child = workspace.start(
            *workspace.options(A, HANG), "--ask", "keep", env={"AUTORESEARCH_NOTIFY": url}
        )
        wait_for(lambda: bodies)
        workspace.cli("approve")
        workspace.wait(lambda state: 2 in state.in_flight)
        assert len(bodies) == 1
        release.set()
        wait_for(lambda: len(bodies) == 2)
        workspace.cli("stop")
        child.wait()
        server.shutdown()
    for body, words in zip(bodies, ["needs your approval", "#1 kept", "stopped by you"], strict=True):
        assert words in body
    assert not any(b"secret-token" in path.read_bytes() for path in workspace.folder.path.rglob("*.*"))


@pytest.mark.slow
def test_git_failing_for_a_moment_costs_nothing(workspace, tmp_path):
    script = f"""\
for verb in commit-tree checkout-index update-ref; do
    case " $* " in *" $verb "*)
        echo >> {tmp_path}/$verb
        [ $(wc -l < {tmp_path}/$verb) = 3 ] && exit 128
    esac
done
exec $REAL "$@"
"""
    path = with_git_shim(tmp_path, script)
    assert (
        workspace.cli("run", *workspace.options(), "--experiments", 3, env=path).stdout.count("failed") >= 2
    )
    assert [row.score is not None for row in workspace.state.experiments] == [True] * 4
    assert_agreement(workspace)


def test_detach_reports_a_baseline_that_cannot_start(workspace):
    done = workspace.cli(
        "run", "--detach", "--file", "train.py", "--train-command", "no-such-python", status=1
    )
    assert "no-such-python" in done.stderr


def test_the_night_goes_on_when_the_screen_is_killed(workspace):
    master, terminal = pty.openpty()
    command = [*AUTORESEARCH, "-C", workspace.path, *workspace.options(A, B), "--ask", "always"]
    screen = subprocess.Popen(
        command, stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True
    )
    workspace.children.append(screen)
    os.close(terminal)
    os.read(master, 1)
    workspace.wait(lambda state: state.waiting())
    assert screen.poll() is None
    os.killpg(screen.pid, signal.SIGKILL)
    os.close(master)
    workspace.cli("set", "ask", "never")
    assert statuses(workspace.wait(lambda state: state.stopped)) == ["kept"] * 3
