"""Runs of our trainer that follow each other in one sandbox."""

import re
import sys

import psutil
import pytest

from autoresearch_tui.runner.builtin.trainer import BuiltinTrainer
from tests.runner.rig import Rig
from tests.runner.trained import LOOP, START, after, edited, run
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks runs")]

TELL = "print('started by', __import__('psutil').Process().parent().create_time())"
PLACES = "[*filter(os.path.isdir, [os.environ['HOME'], os.environ['TMPDIR'], *MOUNTS])]"
# Every mount that is the sandbox's own, and so would outlive a run that is not given a new one.
MOUNTS = "[line.split()[1] for line in open('/proc/mounts') if line.split()[2] == 'tmpfs']"


def starter(rig, code=""):
    result = run(rig, after(START, f"{TELL}\n{code}"))
    return result, re.search(r"started by (\S+)", rig.heard.text)[1]


def starters():
    family = psutil.Process().children(recursive=True)
    ours = [each for each in psutil.process_iter(["cmdline"]) if each in family]
    return [each for each in ours if "".join((each.info["cmdline"] or [])[2:3]).endswith("starter.py")]


def test_runs_share_their_start_until_one_crashes(ours):
    (_, first), (_, second), (crash, third), (_, fourth) = (
        starter(ours, code) for code in ("", "", "1 / 0", "")
    )
    assert "ZeroDivisionError" in crash.detail
    assert first == second == third != fourth


def test_each_run_has_its_own_code_and_nothing_of_the_last(ours):
    first, _ = starter(ours, "torch.left_behind = True; print('first code')")
    second, _ = starter(ours, "assert not hasattr(torch, 'left_behind')")
    assert first.score and second.score and "first code" not in ours.heard.text


def test_no_file_is_left_for_the_next_run(ours):
    if ours.conditions.sandbox != "bubblewrap":
        pytest.skip("the other sandboxes have no folders of their own")
    places = f"import os, subprocess; MOUNTS = {MOUNTS}; places = {PLACES}\n"
    leave = "for place in places: subprocess.call(['touch', place + '/left'])\n"
    look = "print('found', sum(os.path.exists(place + '/left') for place in places))"
    _, first = starter(ours, places + leave + look)
    assert int(re.search(r"found (\d+)", ours.heard.text)[1]) >= 2
    _, second = starter(ours, places + look)
    assert first == second and "found 0" in ours.heard.text


def test_a_process_that_a_run_leaves_is_ended(ours):
    result, _ = starter(ours, "__import__('subprocess').Popen(['sleep', '987.654'], start_new_session=True)")
    assert result.score
    assert ["sleep", "987.654"] not in [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])]


def test_a_start_that_dies_between_runs_is_replaced(ours):
    assert run(ours, {}).score
    waiting = starters()
    wardens = [
        each for each in psutil.Process().children() if set(each.children(recursive=True)) & {*waiting}
    ]
    assert len(waiting) == 2
    for each in waiting:
        each.kill()
    wait_for(lambda: all(each.status() == psutil.STATUS_ZOMBIE for each in wardens))
    assert run(ours, {}).score


def test_closing_the_runner_ends_what_waits(ours):
    before, rig = set(starters()), Rig(ours.path)
    rig.prepare(train_command=None, file="trainer/train.py", budget=0.5)
    assert rig.run(ours.script).score and set(starters()) > before
    rig.close()
    assert set(starters()) == before


def test_where_runs_cannot_be_forked_each_starts_afresh(ours, monkeypatch):
    ours.runner.trainer.close()
    monkeypatch.setattr(BuiltinTrainer, "forks", False)
    assert run(ours, {}).score and not starters()
    assert "ZeroDivisionError" in run(ours, after(START, "1 / 0")).detail


def test_a_paced_trial_makes_the_same_steps_at_any_speed(ours):
    rig = Rig(ours.path)
    rig.prepare(train_command=None, file="trainer/train.py", budget=400)
    slower = edited(ours.script, after(LOOP, "__import__('time').sleep(0.05)"))
    one, other = (rig.run(script, budget=50, pace=5.0) for script in (ours.script, slower))
    rig.close()
    assert (one.steps, one.score) == (other.steps, other.score) and one.steps == 2 + 10
    assert other.pace >= 0.05


def test_a_paced_trial_that_falls_far_behind_is_ended_by_the_clock(ours):
    result = run(ours, after(LOOP, "__import__('time').sleep(0.1)"), budget=0.25, pace=0.001)
    assert result.score and result.steps <= 6 + 4
