"""Scripts that hang, flood, leave children or fill things up; and supervisors that die."""

import contextlib
import errno
import os
import shutil
import subprocess
import sys
import threading
import uuid

import psutil
import pytest

from autoresearch_tui.campaign.values import Result
from autoresearch_tui.cli.main import main
from autoresearch_tui.errors import Cancelled
from autoresearch_tui.runner import limits
from tests.runner.rig import Heard
from tests.support import AUTORESEARCH, PYTHON, REPOSITORY, wait_for

QUICK = Result(seconds=0.1)
# A daemon that leaves its session and drops its environment, with a word on its command line to find it by.
LEAVES_A_CHILD = """
import subprocess, sys, time
command = [sys.executable, "-S", "-c", "import time; time.sleep(120)", {word!r}]
subprocess.Popen(command, start_new_session=True, env={env})
print("val_bpb: 1")
"""


def with_word(word):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] if word in process.cmdline() else []
    return found


@pytest.fixture
def word():
    return uuid.uuid4().hex


@pytest.fixture(params=["", "landlock", "none"] if sys.platform == "linux" else [""])
def each_sandbox(request, monkeypatch):
    monkeypatch.setenv("AUTORESEARCH_SANDBOX", request.param)


def test_children_end_with_the_run(rig, word, each_sandbox):
    assert rig.run(LEAVES_A_CHILD.format(word=word, env={} if sys.platform == "linux" else None)).score == 1
    assert not with_word(word)


@pytest.mark.parametrize(
    "script", ["import time; time.sleep(120)", "while True: print('step 1 | loss: 1', 'x' * 999)"]
)
def test_a_hang_or_an_endless_flood_times_out(rig, monkeypatch, script):
    monkeypatch.setattr(limits, "SLACK", 0.2)
    heard = Heard()
    heard.output = lambda _: None
    result = rig.run(f"import signal; signal.signal(15, signal.SIG_IGN)\n{script}", heard, baseline=QUICK)
    assert result.cause == "timeout" and len(result.excerpt) <= 6000


def test_a_baseline_is_ended_only_by_standing_still(rig, monkeypatch):
    monkeypatch.setattr(limits, "SLACK", 0)
    assert rig.run("import time; time.sleep(0.3); print('val_bpb: 1')").score == 1
    monkeypatch.setattr(limits, "IDLE_LIMIT", 0.3)
    assert rig.run("import time; time.sleep(120)").cause == "timeout"


def test_limits_leave_room_for_a_slow_machine():
    mac = Result(seconds=846, steps=87, phases={"starting": 60, "training": 301, "scoring": 485})
    for allowed in (
        limits.builtin_limits(mac, 300, compiles=False),
        limits.own_script_limits(mac, compiles=False),
    ):
        assert all(1.5 * took < allowed[phase] < 3600 for phase, took in mac.phases.items())
    assert limits.builtin_limits(mac, 75, compiles=False)["training"] < 200


def test_a_score_after_a_flood_is_read(rig):
    assert rig.run("import sys; sys.stdout.write('x' * 10**7); print('\\nval_bpb: 1')").score == 1


def test_cancelling_and_a_failing_listener_leave_nothing(rig, word):
    script = LEAVES_A_CHILD.format(word=word, env=None) + "time.sleep(120)"
    heard = Heard()
    heard.output = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        rig.run(script, heard)
    heard.output = lambda _: rig.cancel.set()
    with pytest.raises(Cancelled):
        rig.run(script, heard)
    assert not with_word(word)


def test_a_run_ended_by_the_same_shutdown_as_the_supervisor_is_no_crash(rig):
    rig.prepare(train_command="kill -TERM $$")
    rig.cancel.wait = lambda _: True  # the supervisor hears of it a moment later
    with pytest.raises(Cancelled):
        rig.run()


def test_a_run_outlives_the_thread_that_prepared(rig):
    thread = threading.Thread(target=rig.prepare)
    thread.start(), thread.join()
    open_files = psutil.Process().num_fds()
    assert rig.run().score == 3 and psutil.Process().num_fds() <= open_files


def start_supervisor(rig, word, env):
    script = LEAVES_A_CHILD.format(word=word, env=env) + "time.sleep(120)"
    code = f"import pathlib, tests.runner.rig as r; r.Rig(pathlib.Path({str(rig.path)!r})).run({script!r})"
    supervisor = subprocess.Popen([sys.executable, "-c", code], cwd=REPOSITORY)
    wait_for(lambda: with_word(word))
    return supervisor


def test_no_process_survives_a_killed_supervisor(rig, word, each_sandbox):
    supervisor = start_supervisor(rig, word, {} if sys.platform == "linux" else None)
    supervisor.kill(), supervisor.wait()
    wait_for(lambda: not with_word(word))


@pytest.mark.slow
def test_what_survives_a_killed_warden_too_is_ended_at_the_next_start(rig, word, monkeypatch):
    monkeypatch.setenv("AUTORESEARCH_SANDBOX", "none")
    supervisor = psutil.Process(start_supervisor(rig, word, None).pid)
    rig.prepare()
    assert with_word(word), "a living supervisor's runs are left alone"
    supervisor.suspend()
    for process in [*supervisor.children(), supervisor]:
        process.kill()
    supervisor.wait()
    assert with_word(word)
    rig.prepare()
    assert not with_word(word)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_the_run_is_the_first_to_go_when_memory_runs_out(rig):
    assert rig.run("print('val_bpb:', open('/proc/self/oom_score_adj').read())").score == 1000
    rig.prepare(train_command=f"ulimit -v 200000; {PYTHON} train.py")
    assert rig.run("bytearray(300 * 2**20)").cause == "out of memory"


def test_a_run_that_takes_what_memory_is_left_is_ended(rig, monkeypatch):
    monkeypatch.setattr(limits, "memory_left", lambda: (2**20, 200 * 2**20))
    assert rig.run("import time; time.sleep(0.4); print('val_bpb: 1')").score == 1
    assert rig.run("import time; held = b'x' * 110 * 2**20; time.sleep(120)").cause == "out of memory"


def test_a_run_is_ended_before_ray_would_kill_its_worker(monkeypatch):
    monkeypatch.setattr(limits, "memory_left", lambda: (6, 100))
    assert not limits.exhausting_memory(os.getpid())
    monkeypatch.setenv(limits.KILL_THRESHOLD, "0.95")
    assert limits.exhausting_memory(os.getpid())


def test_a_script_cannot_blame_a_disk_that_has_room(rig):
    if shutil.disk_usage(rig.scratch()).free < 2**31:
        pytest.skip("this disk is nearly full")
    assert rig.run("raise OSError(28, 'No space left on device')").cause == "exception"


def test_a_full_disk_is_not_the_ideas_fault(rig, tmp_path):
    isolated = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*isolated, "true"]):
        pytest.skip("no small disk can be mounted here")
    (disk := tmp_path / "disk").mkdir()
    code = f"""
import pathlib, subprocess, sys, tests.runner.rig as r
subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", {str(disk)!r}])
try:
    print(r.Rig(pathlib.Path({str(rig.path)!r})).run("open('weights', 'wb').write(bytes(2 * 2**20))"))
except OSError as error:
    sys.exit(error.errno)
"""
    environment = os.environ | {"AUTORESEARCH_CACHE": str(disk)}
    assert (
        subprocess.call([*isolated, sys.executable, "-c", code], cwd=REPOSITORY, env=environment)
        == errno.ENOSPC
    )


def test_a_cache_that_cannot_be_written_is_named_with_the_remedy(workspace, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()  # unlike a folder's mode, it stops root too
    monkeypatch.setenv("AUTORESEARCH_CACHE", str(tmp_path / "file/cache"))
    monkeypatch.chdir(workspace.path)
    for command in ("run", "train"):
        assert main([command, "--train-command", "true", "--file", "train.py"]) == 1
        said = capsys.readouterr().err
        assert "cannot be written" in said and "AUTORESEARCH_CACHE" in said


@pytest.mark.slow
@pytest.mark.parametrize("part", ["data", "scratch"])
def test_one_read_only_folder_of_the_cache_is_named_with_the_remedy(tmp_path, part):
    isolated = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*isolated, "true"]):
        pytest.skip("nothing can be mounted here")
    (folder := tmp_path / "cache" / part).mkdir(parents=True)
    assert main(["init", str(tmp_path / "work")]) == 0
    read_only = [*isolated, "sh", "-c", 'mount -t tmpfs -o ro tmpfs "$0" && exec "$@"', folder]
    done = subprocess.run(
        [*read_only, *AUTORESEARCH, "-C", tmp_path / "work", "run", "--experiments", "0"],
        env=os.environ | {"AUTORESEARCH_CACHE": str(folder.parent)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert f"The cache folder {folder}" in done.stderr and "AUTORESEARCH_CACHE" in done.stderr
