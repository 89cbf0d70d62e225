"""`ablate` and `verify --budget`, through the real command line, on scripts whose truth is known."""

import json
import signal
import subprocess

import pytest

from tests.support import AUTORESEARCH, PYTHON, wait_for

# CLIP gains 0.2 until NORM, which gains 0.5, makes it useless. WIDTH and DEPTH count by their values.
SCRIPT = """\
import os
import time

CLIP = 0
NORM = 0
WIDTH = 0
DEPTH = 0

budget = float(os.environ.get("AUTORESEARCH_BUDGET", 1))
seed = int(os.environ["AUTORESEARCH_SEED"])
while seed > 1_000_000 and seed % 2 and os.path.exists({hold!r}):
    time.sleep(0.01)
gain = max(0.2 * CLIP, 0.5 * NORM) + 0.1 * WIDTH + 0.1 * DEPTH
print(f"val_bpb: {{3 - {score}:.6f}}")
"""
CLIP, NORM, WIDTH = ((f"{name} = 0", f"{name} = 1") for name in ("CLIP", "NORM", "WIDTH"))


@pytest.fixture
def hold(tmp_path):
    """While this file exists, runs that the user asked for wait, from the second seed on."""
    return tmp_path / "gate" / "hold"


@pytest.fixture
def night(repository, hold):
    def run(*ideas, score="gain", options=()):
        hold.parent.mkdir()
        workspace = repository({"train.py": SCRIPT.format(hold=str(hold), score=score)})
        more = "--budget", 1, "--no-trials", "--allow-read", hold.parent, *options
        workspace.cli("run", *workspace.options(*ideas), *more)
        return workspace

    return run


def worths(rows):
    return {row["id"]: (row["outcome"], row["gain"] and round(row["gain"], 6)) for row in rows}


def groups(row):
    return {group["description"]: (group["ids"], round(group["gain"], 6)) for group in row["together"]}


def judged(workspace):
    state = workspace.state
    runs = [(each.score, each.gain, each.evidence, len(each.runs)) for each in state.experiments]
    return runs, state.ideas, state.stopped.reason, workspace.git("rev-parse", "autoresearch/test")


def test_ablate_finds_the_keep_that_a_later_one_made_useless_and_drops_it(night):
    workspace = night(CLIP, NORM, WIDTH)
    before = judged(workspace)
    done = workspace.cli("ablate", "--json")
    rows = json.loads(done.stdout)
    assert worths(rows) == {1: ("nothing", 0), 2: ("helps", 0.3), 3: ("helps", 0.1)}
    assert all(row["low"] == row["gain"] == row["high"] for row in rows)
    assert "4 runs, about" in done.stderr and "#2 left out" in done.stderr
    assert judged(workspace) == before
    without = workspace.state.variants[1].code.commit
    assert workspace.git("for-each-ref", "--points-at", without)
    assert "CLIP = 0\nNORM = 1\nWIDTH = 1" in workspace.git("show", f"{without}:train.py")

    assert "#1 can go" in workspace.cli("ablate", "--drop").stdout
    state = workspace.state
    assert len(state.variants[1].runs) == 1 and state.stopped
    assert (state.experiments[1].status, state.best.targets, state.best.score) == ("reverted", (1,), 2.4)


@pytest.mark.slow
def test_what_cannot_be_taken_out_has_no_figure(night):
    workspace = night(
        ("budget =", "half = 0.5\nDEPTH += 1\nbudget ="),
        ("gain = max", "gain = half + max"),
        WIDTH,
        ("WIDTH = 1", "WIDTH = 2"),
        CLIP,
        ('print(f"val', 'gain += 0.25 / CLIP\nprint(f"val'),
    )
    rows = {row["id"]: row for row in workspace.json("ablate")}
    assert [rows[number]["gain"] for number in (1, 3, 5)] == [None] * 3
    assert [rows[number]["outcome"] for number in (1, 3, 5)] == ["inseparable", "superseded", "needed"]
    assert "ZeroDivisionError" in rows[5]["reason"] and rows[4]["gain"] == pytest.approx(0.1)
    assert groups(rows[1]) == {"#1 and what builds on it": ([1, 2], 0.6)}
    assert groups(rows[3]) == groups(rows[4]) == {"WIDTH 0 → 2": ([3, 4], 0.2)}
    assert not workspace.state.faults and workspace.state.experiments[5].status == "kept"
    assert "Nothing was dropped" in workspace.cli("ablate", "--drop").stderr


@pytest.mark.slow
def test_a_tuners_keeps_in_two_files_with_a_noisy_score_to_raise(repository):
    script = """\
import json, os, random

LR = 1
DECAY = 1
seed, config = int(os.environ["AUTORESEARCH_SEED"]), json.load(open("config.json"))
luck = random.Random(f"{seed} {config} {open(__file__).read()}").gauss(0, 0.05)
print("accuracy:", 50 + 4 * LR + DECAY * (5 - 2 * LR) + config["width"] + config["depth"] + luck)
"""
    workspace = repository({"train.py": script, "config.json": '{\n"width": 1,\n"depth": 1\n}\n'})
    options = "--file", "config.json", "--metric", "accuracy", "--experiments", 0
    workspace.cli("run", *workspace.options(), *options)
    for idea in ("DECAY=1.5 width=2", "LR=2 depth=3", "width=4", "LR=3", "depth=5"):
        assert workspace.json("try", *idea.split(), "--wait")["status"] == "kept"
    for command in ("revert 3", "undo", "revert 5"):
        workspace.cli(*command.split())
    rows = {row["id"]: row for row in workspace.json("ablate")}
    truths = {1: ("hurts", -0.5), 2: ("helps", 2), 3: ("helps", 2), 4: ("helps", 1)}
    assert {number: (row["outcome"], row["gain"]) for number, row in rows.items()} == {
        number: (outcome, pytest.approx(gain, abs=0.15)) for number, (outcome, gain) in truths.items()
    }
    assert rows[1]["reason"] == "for train.py: DECAY only; the rest was set again"
    assert groups(rows[1]) == {"config.json: width 1 → 4": ([1, 3], pytest.approx(3, abs=0.15))}
    assert groups(rows[2]) == {"train.py: LR 1 → 3": ([2, 4], pytest.approx(2, abs=0.15))}
    dropping = workspace.cli("ablate", "--runs", 2, "--drop")
    assert "#1 can go" in dropping.stdout and dropping.stderr.count(" is up ") == 2
    assert workspace.state.best.score == pytest.approx(68, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (("--check", "! grep -q 'NORM = 1' train.py || grep -q 'CLIP = 1' train.py"), "failed the check"),
        (("--limit", "risk<=0"), "broke the limit"),
    ],
)
def test_a_keep_that_a_rule_needs_is_not_worth_nothing(night, rule, reason):
    workspace = night(CLIP, NORM, score="gain + len(print('risk:', NORM * (1 - CLIP)) or '')", options=rule)
    first = workspace.json("ablate")[0]
    assert (first["outcome"], first["gain"], first["drop"]) == ("needed", None, False)
    assert reason in first["reason"]


@pytest.mark.slow
def test_of_two_keeps_that_make_each_other_useless_one_stays(night):
    # WIDTH does all that the others do, given either of them.
    workspace = night(CLIP, NORM, WIDTH, score="max(0.1 * CLIP + 0.1 * NORM, WIDTH * (CLIP or NORM))")
    rows = workspace.json("ablate")
    assert [(row["outcome"], row["drop"]) for row in rows[:2]] == [("nothing", True), ("nothing", False)]
    assert "along with #1" in rows[1]["reason"]
    workspace.cli("ablate", "--drop")
    assert workspace.state.best.score == 2


def test_a_gain_that_vanishes_at_a_longer_budget_leaves_the_campaign_as_it_was(night):
    workspace = night(NORM, score="gain * (budget < 8) / budget")
    before = judged(workspace), workspace.json("status")["headline"]
    found = workspace.json("verify", "--budget", 8)
    assert (found["gain"], found["outcome"], found["best_id"], found["best_runs"]) == (0, "vanishes", 1, 2)
    assert (judged(workspace), workspace.json("status")["headline"]) == before


CRASHES_WITH_ODD_SEEDS = "gain / (not (NORM and seed > 1_000_000 and seed % 2))"


def test_verify_says_that_it_left_out_a_seed_whose_run_failed(night):
    done = night(NORM, score=CRASHES_WITH_ODD_SEEDS).cli("verify", "--runs", 2, "--json")
    found = json.loads(done.stdout)
    assert (found["gain"], found["best_runs"], found["crashes"]) == (0.5, 2, 1)
    assert "The gain leaves out 1 seed whose runs failed" in done.stderr


@pytest.mark.slow
def test_crashes_at_another_budget_are_named_beside_the_json(night):
    done = night(NORM, score=CRASHES_WITH_ODD_SEEDS).cli("verify", "--budget", 2, "--runs", 3, "--json")
    assert json.loads(done.stdout)["best_runs"] == 2 and "#1 crashed with 1 seed" in done.stderr


@pytest.mark.slow
def test_a_best_with_no_gain_has_none_to_lose_at_another_budget(night):
    workspace = night(NORM)
    workspace.cli("revert", 1)
    assert workspace.cli("verify", "--budget", 2).stdout.endswith("against no gain at 1 s.\n")


@pytest.mark.slow
def test_a_keep_that_was_restored_is_measured_with_what_builds_on_it(night):
    workspace = night(("gain = max", "gain = 0.5 + max"))
    workspace.cli("revert", 1), workspace.cli("undo")
    script = workspace.git("show", "autoresearch/test:train.py").replace("0.5 + max", "0.75 + max")
    workspace.write({"../edit/train.py": f"{script}\n"})
    assert workspace.json("try", workspace.path.parent / "edit/train.py", "--wait")["status"] == "kept"
    assert groups(workspace.json("ablate")[0]) == {"#1 and what builds on it": ([1, 4], 0.75)}


@pytest.mark.slow
def test_a_longer_budget_is_not_held_to_the_campaigns_time_limits(night):
    workspace = night(NORM, score="gain + (time.sleep(budget - 1) or 0)")
    child = asking(workspace, "verify", "--budget", 14)
    state = workspace.wait(lambda state: state.variants[0].runs[0].result)
    child.terminate(), child.wait()
    assert state.variants[0].runs[0].score == 2.5


@pytest.mark.slow
def test_a_script_that_takes_no_budget_is_refused(workspace):
    workspace.cli("run", *workspace.options(("A = 1.0", "A = 0.5")))
    assert "keeps its own time" in workspace.cli("verify", "--budget", 9, status=1).stderr
    assert "above 0" in workspace.cli("verify", "--budget", "nan", status=2).stderr


def asking(workspace, *words):
    command = [*AUTORESEARCH, "-C", str(workspace.path), *map(str, words)]
    workspace.children.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    return workspace.children[-1]


def is_held(state):
    return any(run.seed > 1_000_000 and run.seed % 2 for run in state.in_flight.values())


@pytest.mark.slow
@pytest.mark.parametrize("command", [("ablate",), ("verify",), ("verify", "--budget", 2)])
def test_the_same_command_carries_on_after_a_stop_and_a_kill(night, hold, command):
    workspace, words = night(NORM), (*command, "--runs", 3)
    hold.touch()
    child = asking(workspace, *words)
    workspace.wait(is_held)
    workspace.cli("stop")
    assert child.wait() == 1 and "left. The campaign is stopped by you." in child.stderr.read()
    child = asking(workspace, *words)
    workspace.wait(is_held)
    child.send_signal(signal.SIGKILL), child.wait()
    hold.unlink()
    done = workspace.cli(*words, "--json")
    found = json.loads(done.stdout)
    assert "Carrying on" in done.stderr
    if command == ("ablate",):
        assert (found[0]["gain"], found[0]["pairs"]) == (0.5, 3)
    else:  # the campaign had verified its best with one seed
        assert (found["gain"], found["best_runs"]) == (0.5, 3 + (command == ("verify",)))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["stop", "kill", "abort"])
def test_run_carries_on_with_an_ablation_unless_it_was_aborted(night, hold, how):
    workspace = night(NORM)
    hold.touch()
    child = asking(workspace, "ablate", "--runs", 2)
    workspace.wait(is_held)
    child.kill() if how == "kill" else workspace.cli(how)
    child.wait(), hold.unlink()
    workspace.cli("say", "A command in between.")
    workspace.cli("run", "--tag", "test")
    assert ("not finished" in workspace.cli("status").stdout) == (how == "abort")


@pytest.mark.slow
def test_the_holdout_is_scored_at_another_budget_too(night):
    workspace = night(NORM, options=("--holdout-command", f"{PYTHON} train.py"))
    assert workspace.json("verify", "--budget", 2)["holdout"]["gain"] == 0.5
    assert "Held out: 3.0000 → 2.5000, 0.5000 better" in workspace.cli("status").stdout


@pytest.mark.slow
def test_a_running_supervisor_makes_the_runs_even_in_a_pause_and_abort_suspends_them(night, hold):
    workspace = night(CLIP, NORM)
    workspace.cli("pause")
    supervisor = workspace.start("--tag", "test", "--experiments", 9)
    hold.touch()
    child = asking(workspace, "ablate", "--runs", 2)
    workspace.wait(is_held)
    assert "Ablating #2: 3 of 6 runs" in workspace.cli("status").stdout
    assert "The ablation is under way" in workspace.cli("verify", "--budget", 2, status=1).stderr
    workspace.cli("abort")
    assert child.wait() == 1 and "aborted" in child.stderr.read()
    hold.unlink()
    assert worths(workspace.json("ablate")) == {1: ("nothing", 0), 2: ("helps", 0.3)}
    assert wait_for(lambda: not workspace.state.study) and workspace.state.pid == supervisor.pid
    assert len(workspace.state.experiments) == 3


@pytest.mark.slow
def test_a_best_that_crashes_is_not_run_for_ever(night):
    workspace = night(CLIP, ('print(f"val', 'gain += 0.25 / CLIP\nprint(f"val'))
    workspace.cli("revert", 1)
    assert "#3, which you made the best, crashed" in workspace.cli("verify", status=1).stderr


@pytest.mark.slow
def test_an_exact_gain_of_the_users_is_confirmed_though_no_spare_run_follows(workspace):
    workspace.cli("run", *workspace.options(), "--experiments", 0)
    assert workspace.json("try", "A=0.5", "--wait")["evidence"] == "confirmed"
