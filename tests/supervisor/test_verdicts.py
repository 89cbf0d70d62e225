"""Scripts whose noise once fooled the judge, and `verify`, through the real command line."""

import json

import pytest

from tests.support import Workspace

OWN = ["--tag", "test", "--file", "train.py", "--train-command", "python3 -S train.py"]
SELF_SEEDED = """\
import random
LR = 0.01
DROPOUT = 0.1
random.seed(SEED)
luck = random.Random(repr((random.random(), LR, DROPOUT)))
print(f"val_bpb: {1 + luck.gauss(0, 0.02):.6f}")
"""
SLOPE = """\
import os, random
A = 1.0  # tune: 0.1..10 log
luck = random.Random(repr((os.environ["AUTORESEARCH_SEED"], A)))
print(f"val_bpb: {1 + abs(A - 5) / 10 + luck.gauss(0, 0.002):.6f}")
"""


@pytest.fixture
def make(tmp_path):
    made = []
    yield lambda script: made.append(Workspace.create(tmp_path / "work", script)) or made[0]
    made[0].close()


@pytest.mark.slow
def test_a_script_that_seeds_itself_gets_other_seeds_and_its_luck_is_no_gain(make):
    workspace = make(SELF_SEEDED.replace("SEED", "42"))
    assert "sets its own seed, so repeats change it" in workspace.cli("run", *OWN, "--experiments", 15).stdout
    status = workspace.json("status")
    assert 0.005 < status["noise"] < 0.05
    assert "confirmed" not in [row["evidence"] for row in workspace.json("history")]
    assert "random.seed(42)" in workspace.cli("export").stdout


@pytest.mark.slow
def test_a_seed_that_cannot_be_varied_confirms_nothing_and_gives_no_interval(make):
    workspace = make(SELF_SEEDED.replace("SEED", "len('the answer')"))
    workspace.cli("run", *OWN, "--experiments", 12)
    status = workspace.json("status")
    assert {row["evidence"] for row in workspace.json("history")[1:] if row["status"] == "kept"} == {
        "one seed"
    }
    assert (status["headline"]["low"], status["headline"]["high"]) == (None, None)
    assert "seed cannot be varied" in status["gain"]


def test_a_campaign_that_ends_at_its_limit_has_verified_its_final_best(make):
    workspace = make(SLOPE)
    assert "90%" in workspace.cli("run", *OWN, "--experiments", 4).stdout.splitlines()[-1]
    status = workspace.json("status")
    assert (status["headline"]["best_id"], status["headline"]["best_runs"]) == (status["best"]["id"], 3)
    assert 0 < status["headline"]["low"] < status["headline"]["gain"] < status["headline"]["high"]
    assert json.loads(workspace.cli("verify", "--runs", 2, "--json").stdout)["best_runs"] == 5
    assert (workspace.json("status")["state"], workspace.state.ideas) == ("stopped", 4)


@pytest.mark.slow
def test_so_has_one_whose_time_is_up(make):
    workspace = make(SLOPE)
    workspace.cli("run", *OWN, "--experiments", 1)
    workspace.cli("run", "--experiments", "none", "--hours", 0.001)
    assert workspace.json("status")["headline"]["best_id"] == workspace.state.best_id


@pytest.mark.parametrize("ending", ["stop", "pause"])
@pytest.mark.slow
def test_an_interrupted_campaign_names_the_command_that_verifies_it(make, ending):
    workspace = make(SLOPE + "import time; time.sleep(0.1)\n")
    workspace.start(*OWN)
    workspace.wait(lambda state: state.best_id)
    workspace.cli(ending)
    ideas = workspace.wait(lambda state: not state.in_flight).ideas
    assert workspace.json("status")["gain"].endswith("unverified: `autoresearch verify` measures it")
    assert "6 verification runs" in workspace.cli("verify").stdout
    assert (workspace.json("status")["state"], workspace.state.ideas) == (
        f"{ending}{'ped' if ending == 'stop' else 'd'}",
        ideas,
    )


def test_verify_says_when_there_is_nothing_to_verify(make):
    workspace = make(SLOPE)
    workspace.cli("run", *OWN, "--experiments", 0)
    assert "Nothing has been kept" in workspace.cli("verify", status=1).stderr
    assert "at least 2" in workspace.cli("verify", "--runs", 1, status=2).stderr


def test_another_share_of_the_cores_has_the_best_measured_again(make):
    workspace = make(SLOPE)
    workspace.cli("run", *OWN, "--experiments", 1)
    if "1 core" in workspace.state.conditions.device:
        pytest.skip("one core cannot be shared out")
    assert "is measured again" in workspace.cli("run", "--workers", 2, "--experiments", 2).stdout


@pytest.mark.slow
def test_verify_measures_a_revert_in_a_pause(make):
    workspace = make(SLOPE + "import time; time.sleep(0.05)\n")
    workspace.start(*OWN)
    workspace.wait(lambda state: len(state.best_history) > 2)
    workspace.cli("pause")
    workspace.cli("revert", workspace.wait(lambda state: not state.in_flight).best_id)
    assert "verification runs" in workspace.cli("verify").stdout


@pytest.mark.slow
def test_a_pause_at_the_limit_puts_verification_off_and_does_not_skip_it(make):
    workspace = make(SLOPE + "import time; time.sleep(0.2 * (int(os.environ['AUTORESEARCH_SEED']) > 9999))\n")
    workspace.start(*OWN, "--experiments", 4)
    workspace.wait(lambda state: any(run.purpose == "headline" for run in state.in_flight.values()))
    workspace.cli("pause")
    workspace.wait(lambda state: not state.in_flight)
    workspace.cli("resume")
    workspace.wait(lambda state: state.stopped)
    assert workspace.json("status")["headline"]["best_runs"] == 3
    workspace.cli("verify", "--runs", 4)
    assert workspace.json("status")["reason"] == "finished 4 of 4 experiments"
