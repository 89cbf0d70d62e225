"""The Ray runner. Real clusters run only inside a network namespace that has loopback alone."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.values import Conditions
from autoresearch_tui.runner.base import RunLost
from tests.support import REPOSITORY, wait_for

pytest.importorskip("ray")
pytestmark = pytest.mark.slow

ISOLATED = ["unshare", "--map-root-user", "-n", "-p", "-f", "--mount-proc", "--kill-child"]


def node(name, alive=True, **resources):
    return {"NodeID": name, "Alive": alive, "Resources": resources}


def test_there_is_a_place_for_each_gpu_or_else_for_each_node():
    from autoresearch_tui.runner.ray.runner import node_slots

    nodes = [node("head", CPU=8), node("a", CPU=8, GPU=2), node("dead", False, GPU=8), node("empty")]
    assert [(place.node, place.gpus) for place in node_slots(nodes, True, 1)] == [("a", 1), ("a", 1)]
    assert [(place.node, place.cpus) for place in node_slots(nodes, False, 1)] == [("head", 8), ("a", 8)]
    assert [place.cpus for place in node_slots(nodes, False, 2)] == [4] * 4


def test_under_a_limit_every_place_is_tried_before_one_that_failed(tmp_path, monkeypatch):
    from autoresearch_tui.runner.ray import runner

    def refuse(*_):
        raise RunLost("busy")

    cluster = runner.RayRunner(Settings(), tmp_path, "test")
    places, tried = runner.node_slots([node("a", CPU=8, GPU=3)], True, 1), []
    monkeypatch.setattr(runner, "RETRY", 0)
    monkeypatch.setattr(runner.RemoteWorker, "prepare", refuse)
    monkeypatch.setattr(runner.RemoteWorker, "dismiss", lambda _: None)
    monkeypatch.setattr(cluster, "_actor", tried.append)
    wait_for(lambda: cluster._start_workers(places, 1) or len(tried) >= 3)
    cluster.close()  # no thread may outlive the patches
    assert tried[:3] == places


def test_a_node_with_other_data_or_a_weaker_sandbox_is_left_out():
    from autoresearch_tui.runner.ray.runner import mismatch

    def conditions(data="a", device="H100", protected=True):
        return Conditions(budget=1, fingerprints={"data": data, "device": device}, files_protected=protected)

    assert not mismatch(conditions(), conditions(device="A100"))
    assert "data" in mismatch(conditions(), conditions(data="b"))
    assert "sandbox" in mismatch(conditions(), conditions(protected=False))


@pytest.mark.parametrize(
    "scene", ["lose_a_node", "shared_cluster", "checked_edits", "held_out_data", "our_trainer"]
)
def test_on_a_real_cluster(tmp_path, scene):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*ISOLATED, "true"]):
        pytest.skip("no network namespace can be made here")
    (tmp_path / "home").mkdir()
    path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
    environment = {"HOME": str(tmp_path / "home"), "PATH": path, "RAY_USAGE_STATS_ENABLED": "0"}
    command = [*ISOLATED, sys.executable, "-B", "-m", "tests.runner.cluster_scenes", scene, str(tmp_path)]
    done = subprocess.run(
        command, cwd=REPOSITORY, env=environment, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
