"""Runs of our trainer that follow each other in one sandbox."""

import re
import sys

import psutil
import pytest

from autoresearch_tui.runner.builtin.trainer import BuiltinTrainer
from tests.runner.rig import Rig
from tests.runner.trained import START, after, run
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks runs")]

TELL = "print('started by', __import__('psutil').Process().parent().create_time())"
PLACES = "[*filter(os.path.isdir, [os.environ['HOME'], os.environ['TMPDIR'], *MOUNTS])]"
# Every mount that is the sandbox's own, and so would outlive a run that is not given a new one.
MOUNTS = "[line.split()[1] for line in open('/proc/mounts') if line.split()[2] == 'tmpfs']"


def run_and_parent(rig, code=""):
    result = run(rig, after(START, f"{TELL}\n{code}"))
    return result, re.search(r"started by (\S+)", rig.heard.text)[1]


def fork_servers():
    family = psutil.Process().children(recursive=True)
    ours = [each for each in psutil.process_iter(["cmdline"]) if each in family]
    return [
        each for each in ours if "".join((each.info["cmdline"] or [])[2:3]).endswith("forkserver_main.py")
    ]


def test_runs_share_a_fork_server_until_one_crashes(ours):
    (_, first), (_, second), (crash, third), (_, fourth) = (
        run_and_parent(ours, code) for code in ("", "", "1 / 0", "")
    )
    assert "ZeroDivisionError" in crash.detail
    assert first == second == third != fourth


def test_each_run_has_its_own_code_and_nothing_of_the_last(ours):
    first, _ = run_and_parent(ours, "torch.left_behind = True; print('first code')")
    second, _ = run_and_parent(ours, "assert not hasattr(torch, 'left_behind')")
    assert first.score and second.score and "first code" not in ours.heard.text


def test_no_file_is_left_for_the_next_run(ours):
    if ours.conditions.sandbox != "bubblewrap":
        pytest.skip("the other sandboxes have no folders of their own")
    places = f"import os, subprocess; MOUNTS = {MOUNTS}; places = {PLACES}\n"
    leave = "for place in places: subprocess.call(['touch', place + '/left'])\n"
    look = "print('found', sum(os.path.exists(place + '/left') for place in places))"
    _, first = run_and_parent(ours, places + leave + look)
    assert int(re.search(r"found (\d+)", ours.heard.text)[1]) >= 2
    _, second = run_and_parent(ours, places + look)
    assert first == second and "found 0" in ours.heard.text


def test_a_process_that_a_run_leaves_is_ended(ours):
    result, _ = run_and_parent(
        ours, "__import__('subprocess').Popen(['sleep', '987.654'], start_new_session=True)"
    )
    assert result.score
    assert ["sleep", "987.654"] not in [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])]


def test_a_fork_server_that_dies_between_runs_is_replaced(ours):
    assert run(ours, {}).score
    waiting = fork_servers()
    reapers = [
        each for each in psutil.Process().children() if set(each.children(recursive=True)) & {*waiting}
    ]
    assert len(waiting) == 2
    for each in waiting:
        each.kill()
    wait_for(lambda: all(each.status() == psutil.STATUS_ZOMBIE for each in reapers))
    assert run(ours, {}).score


def test_closing_the_runner_ends_what_waits(ours):
    before, rig = set(fork_servers()), Rig(ours.path)
    rig.prepare(train_command=None, file="trainer/train.py", budget=0.5)
    assert rig.run(ours.script).score and set(fork_servers()) > before
    rig.close()
    assert set(fork_servers()) == before


def test_where_runs_cannot_be_forked_each_has_processes_that_started_during_the_last(ours, monkeypatch):
    ours.runner.trainer.close()
    monkeypatch.setattr(BuiltinTrainer, "forks", False)
    assert run(ours, {}).score
    wait_for(lambda: len(fork_servers()) == 2)
    waiting = {each.create_time() for each in fork_servers()}
    assert run(ours, after(START, "print('born', __import__('psutil').Process().create_time())")).score
    assert float(re.search(r"born (\S+)", ours.heard.text)[1]) in waiting
    assert "ZeroDivisionError" in run(ours, after(START, "1 / 0")).detail
    assert not fork_servers()


COMPILE = """
class Double(torch.autograd.Function):
    forward = staticmethod(lambda context, x: 2 * x)
    backward = staticmethod(lambda context, gradient: {} * gradient)
x = torch.ones(4, requires_grad=True)
torch.compile(lambda x: Double.apply(x).sum())(x).backward()
print('gradient', int(x.grad[0]), 'hits', torch._dynamo.utils.counters['aot_autograd']['autograd_cache_hit'])
"""


def test_a_script_that_compiles_finds_its_graphs_again_until_their_code_changes(ours):
    for factor, hits in ((2, 0), (2, 1), (3, 0)):
        assert run(ours, after(START, COMPILE.format(factor))).score
        assert f"gradient {factor} hits {hits}" in ours.heard.text
