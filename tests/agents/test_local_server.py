"""Whether a server on loopback may be asked during runs, with real processes behind the port."""

import subprocess
import sys

import psutil
import pytest

from autoresearch_tui.agents.openai import local_server
from autoresearch_tui.campaign.values import Conditions
from autoresearch_tui.runner import devices
from tests.agents.campaign import CampaignFixture
from tests.stand_ins.nvml import SharedGpu
from tests.support import REPOSITORY

# It computes, waits, or passes each request on to another server.
SERVER = """\
import sys, time, urllib.request
from tests.agents.scripted_model import ScriptedModel, Turn

def work():
    began = time.process_time()
    while sys.argv[1] == "compute" and time.process_time() < began + 0.7:
        pass
    if sys.argv[1].startswith("http"):
        urllib.request.urlopen(sys.argv[1] + "/chat/completions", b"{}").read()

calls = [("edit", {"old": "A = 1.0", "new": "A = 0.5"}), ("submit", {"description": "A", "hypothesis": ""})]
with ScriptedModel(Turn(calls=calls, meanwhile=work)) as server:
    print(server.url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr(local_server, "FIRST_LOOK", 0.02)
    monkeypatch.setattr(local_server, "LEAST_SECONDS", 0.2)
    monkeypatch.setattr(local_server, "BUSY_CORES", 0.02)  # on a busy machine a server gets little of a core
    servers = []

    def serve(work):
        command, pipe = [sys.executable, "-c", SERVER, work], subprocess.PIPE
        servers.append(subprocess.Popen(command, cwd=REPOSITORY, stdin=pipe, stdout=pipe, text=True))
        return servers[-1].stdout.readline().strip(), servers[-1].pid

    yield serve
    for server in servers:
        server.communicate()


def asked(workspace, url, kind="cpu"):
    campaign = CampaignFixture(workspace, agent="openai", base_url=url, model="any")
    task = campaign.task()
    task.campaign.state.conditions = Conditions(budget=1, device_kind=kind)
    assert not campaign.agent.thinks_ahead  # until it has been seen at work
    campaign.agent.propose(task)
    return campaign.agent.thinks_ahead, campaign.entries("note")[-1]


@pytest.mark.parametrize("proxied", [False, True])
@pytest.mark.parametrize(("work", "ahead"), [("wait", True), ("compute", False)])
def test_a_server_shares_the_processor_only_if_it_computes(serve, workspace, work, ahead, proxied):
    url, _ = serve(work)
    thinks_ahead, note = asked(workspace, serve(url)[0] if proxied else url)
    assert thinks_ahead == ahead
    assert ("during runs" if ahead else "computes on this machine") in note


def test_a_server_whose_process_is_hidden_is_judged_by_the_rest_of_the_machine(serve, workspace, monkeypatch):
    listed = psutil.net_connections
    monkeypatch.setattr(
        psutil, "net_connections", lambda kind: [one._replace(pid=None) for one in listed(kind)]
    )
    monkeypatch.setattr(psutil.Process, "children", lambda *_, **__: [])  # so that it is not one of ours
    thinks_ahead, note = asked(workspace, serve("compute")[0])
    assert not thinks_ahead
    assert "cannot be seen" in note


@pytest.mark.parametrize(("its_gpu", "ahead"), [("GPU-0", False), ("GPU-1", True)])
def test_a_server_on_another_gpu_may_think_during_runs(serve, workspace, monkeypatch, its_gpu, ahead):
    url, pid = serve("wait")
    library, locks = SharedGpu("H100", "H100"), devices.GpuLocks()
    monkeypatch.setattr(devices, "nvml", lambda: library)
    for variable in (devices.VISIBLE, "AUTORESEARCH_DEVICE"):
        monkeypatch.delenv(variable, raising=False)
    locks.take(devices.visible_gpus(), 1)
    users, library.use = library.nvmlDeviceGetComputeRunningProcesses, {pid: 90}
    library.nvmlDeviceGetComputeRunningProcesses = lambda gpu: users(gpu) if gpu == its_gpu else []
    assert asked(workspace, url, "cuda")[0] == ahead
    locks.release()
