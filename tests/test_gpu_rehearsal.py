"""A whole campaign on the path that a GPU takes: sandboxed, unforked, compiled by Inductor, in bf16.

stand_ins/sitecustomize.py has all that is not real.
"""

import json
import re
import sys

import pytest

from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT
from autoresearch_tui.script.constants import rewrite
from tests.runner.trained import LOOP, after, edited
from tests.support import REPOSITORY, Workspace

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(sys.platform != "linux", reason="CUDA runs on Linux"),
]

# Each shape of matrix is a graph to compile. The head hardly learns, so the first idea is sure to be kept.
CONSTANTS = {"WIDTH": "128", "MLP_RATIO": "1", "HEAD_LR": "0.000001"}
IDEAS = ("HEAD_LR = 0.000001", "HEAD_LR = 0.004"), ("MATRIX_LR = 0.04", "MATRIX_LR = 0.02")
REPORT = """\
print("\\nreport", __import__("json").dumps({
    "counters": torch._dynamo.utils.counters, "rate": rate_multiplier(run.progress),
    "stream": str(model.wte.weight.dtype), "forked": "fork" in sys.orig_argv,
}))"""
EDITS = {'here.bf16 and here.device == "cuda"': "here.bf16"} | after(LOOP, REPORT)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "TORCH_COMPILE_DISABLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "tests/stand_ins"))
    monkeypatch.setenv("AUTORESEARCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # with two, a CPU takes each batch in halves
    workspace = Workspace(tmp_path / "work")
    workspace.path.mkdir()
    workspace.cli("init")
    script = workspace.path / TEMPLATE_SCRIPT
    script.write_text(edited(rewrite(script.read_text(), CONSTANTS), EDITS))
    yield workspace
    workspace.close()


def run_until(workspace, condition, *options):
    supervisor = workspace.start("--tag", workspace.tag, *options)
    state = workspace.wait(lambda state: supervisor.poll() is not None or condition(state), seconds=1200)
    assert condition(state), [(each.status, each.reason) for each in state.experiments]
    workspace.cli("stop")
    assert supervisor.wait(60) == 0
    return workspace.state


def reports(workspace, experiment, run):
    """One for each step."""
    log = workspace.folder.log(experiment.id, run.number).read_text()
    return [json.loads(text) for text in re.findall(r"^report (.*)", log, re.MULTILINE)]


def test_a_campaign_compiles_once(workspace):
    options = [*workspace.agent_options(*IDEAS), "--no-recipes"]
    stopped = run_until(workspace, lambda state: state.experiments[1].status != "pending", *options)
    assert [each.status for each in stopped.experiments[:2]] == ["kept", "kept"]
    assert stopped.experiments[1].runs[0].kind == "trial"
    state = run_until(workspace, lambda state: any(run.result for run in state.experiments[2].runs))

    here = state.conditions
    assert (here.device_kind, here.attention, here.compiled) == ("cuda", "fa3", True)
    assert here.files_protected and here.network_protected
    assert state.software == 0  # so resuming did not make the best's score stale

    runs = [(each, run) for each in state.experiments for run in each.runs if run.result]
    for experiment, run in runs:
        assert run.score and run.result.others_gb == 0.5, run.result
        assert "another process" not in run.result.spoiled
        first, *_, last = reports(workspace, experiment, run)
        assert (first["stream"], first["forked"]) == ("torch.bfloat16", False)
        assert last["counters"] == first["counters"]  # nothing was compiled after the first step
        counters = last["counters"]
        graphs, autograd = counters["stats"]["unique_graphs"], counters["aot_autograd"]
        assert not counters.get("graph_break") and not counters.get("unimplemented")
        if run is runs[0][1]:
            assert last["rate"] < first["rate"]
            assert autograd["autograd_cache_miss"] == graphs > 0
        else:  # the same code, or other rates
            assert autograd["autograd_cache_hit"] == graphs
            assert "fxgraph_cache_miss" not in counters["inductor"]
