"""Campaigns that a release stored open whole, and resume. store.py made them."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
import tarfile
import threading

import pytest

from autoresearch_tui.agents.base import Task
from autoresearch_tui.agents.openai.dialogue import Call
from autoresearch_tui.agents.openai.tools import ApiToolbox
from autoresearch_tui.agents.prompt import MessageFeed
from autoresearch_tui.agents.transcript import TranscriptWriter
from autoresearch_tui.agents.workdir import Workdir
from autoresearch_tui.campaign.changes import read_changes
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.streams import Transcript
from autoresearch_tui.runner.devices import DeviceSlot, describe
from autoresearch_tui.summaries.settings_summary import tried_settings
from harness.protocol import processor_name
from tests.released.store import HERE, PRINTED, SMALL, printed, write_text
from tests.supervisor.agreement import assert_agreement
from tests.support import REPOSITORY, Workspace


@pytest.fixture
def stored(tmp_path):
    def unpack(name):
        with tarfile.open(HERE / f"format-1-{name}.tar.gz") as archive:
            archive.extractall(tmp_path, filter="data")
        # A campaign resumes only on the device that it began on, so that one fact is made this machine's.
        here = processor_name() + ("" if name == "own_script" else f", {describe(DeviceSlot('cpu', ''))}")
        journal = workspace.folder.journal
        pattern = r'("fingerprints":\{[^}]*"device":)"[^"]*"'
        journal.write_text(re.sub(pattern, lambda found: found[1] + json.dumps(here), journal.read_text()))
        write_text(workspace)
        return workspace, json.loads((tmp_path / PRINTED).read_text())

    workspace = Workspace(tmp_path / "work")
    yield unpack
    workspace.close()


def known_to(old, new):
    """What is printed now, without the keys that later versions added."""
    if isinstance(old, dict):
        return {key: known_to(old[key], new[key]) for key in old}
    return [known_to(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new


def pull(workspace):
    """Today's tool arrives in the clone, and is run from there with no new install."""
    shutil.rmtree(workspace.path / "trainer")
    for name in ("autoresearch_tui", "trainer"):
        shutil.copytree(REPOSITORY / name, workspace.path / name)
    workspace.git("add", "autoresearch_tui", "trainer")
    workspace.git("commit", "-qm", "Upgrade")
    return SMALL | {"PYTHONPATH": str(workspace.path)}


def append(path, text):
    path.write_text(path.read_text() + text)


def runs_of_best(workspace, env):
    """How many more a supervisor makes before it finds the campaign finished, verification apart."""
    before = len(workspace.state.best.runs)
    workspace.cli("run", env=env)
    return sum(run.purpose != "headline" for run in workspace.state.best.runs[before:])


@pytest.mark.parametrize(
    "name", ["fresh_workspace", "clone", pytest.param("own_script", marks=pytest.mark.slow)]
)
def test_it_opens_whole(stored, name):
    workspace, then = stored(name)
    journal = workspace.folder.journal.read_bytes()
    assert known_to(then, printed(workspace)) == then
    assert workspace.json("status")["state"] == "stopped"
    assert workspace.folder.journal.read_bytes() == journal


def test_its_settings_are_read_from_git(stored):
    campaign = CampaignReader(stored("own_script")[0].folder)
    found = tried_settings(campaign.state, read_changes(campaign))
    assert found and found[0].effect > 0
    assert f"{found[0].name} = {found[0].now}" in campaign.files(campaign.state.best.code.commit)["train.py"]


def test_an_own_script_resumes_at_its_open_question(stored):
    workspace, then = stored("own_script")
    *decided, waiting = then["history --json"]
    workspace.cli("approve", waiting["id"])
    workspace.cli("run", "--ask", "never", "--experiments", 14)
    history = workspace.json("history")
    assert [row["status"] for row in history[: len(decided)]] == [row["status"] for row in decided]
    assert [row["score"] is not None for row in history[len(decided) :]] == [True] * 2
    assert [message.text for message in workspace.state.messages] == ["Leave C alone"]
    assert_agreement(workspace)


@pytest.mark.slow
def test_a_workspace_resumes_on_the_installed_harness_and_measures_its_best_first(stored):
    workspace, then = stored("fresh_workspace")
    best, known = workspace.state.best, len(workspace.state.best.runs)
    said = workspace.cli("run", "--experiments", 4, env=SMALL).stdout
    assert "old copy" in said
    assert f"with another harness. The best, #{best.id}, is measured again" in said
    state = workspace.state
    again, idea = state.experiments[best.id].runs[known], state.experiments[4]
    assert (again.kind, again.score is None, again.started < idea.opened) == ("rerun", False, True)
    assert idea.status in ("kept", "reverted")
    earlier = [row["score"] for row in then["history --json"][: best.id]]
    assert [row["score"] for row in workspace.json("history")[: best.id]] == pytest.approx(earlier, rel=0.1)
    assert_agreement(workspace)


def test_agents_read_the_installed_harness_and_not_the_copy_in_the_commit(stored, tmp_path):
    workspace, _ = stored("fresh_workspace")
    campaign, transcript = CampaignReader(workspace.folder), Transcript(tmp_path / "transcript")
    best, folder = campaign.state.best, tmp_path / "agent"
    task = Task(
        campaign,
        best.id,
        best.code.commit,
        campaign.files(best.code.commit),
        folder,
        transcript,
        threading.Event(),
        print,
    )
    installed = (REPOSITORY / "trainer/harness/clock.py").read_text()
    assert not Workdir(task).touched()
    assert (folder / "trainer/harness/clock.py").read_text() == installed
    assert not (folder / "trainer/harness/referee.py").exists()
    paths = "trainer/harness/clock.py", "trainer"
    calls = [Call("", "read_file", json.dumps({"path": path})) for path in paths]
    clock, listing = asyncio.run(ApiToolbox(task, TranscriptWriter(transcript), MessageFeed(task)).use(calls))
    assert (clock, "evaluate.py" in listing, "referee.py" in listing) == (installed, True, False)


def test_a_changed_copy_of_the_harness_is_refused_and_nothing_is_written(stored):
    workspace, _ = stored("fresh_workspace")
    append(workspace.path / "trainer/harness/referee.py", "SCALE = 2\n")
    journal = workspace.folder.journal.read_bytes()
    for command in (["run"], ["run", "--tag", "new"], ["train"], ["prepare"]):
        assert "trainer/harness/ here differs" in workspace.cli(*command, status=1, env=SMALL).stderr
    assert workspace.folder.journal.read_bytes() == journal
    assert not (workspace.path / "experiments/new").exists()


def test_a_campaign_that_ran_on_a_changed_copy_does_not_resume(stored):
    workspace, _ = stored("fresh_workspace")
    start = workspace.state.start
    append(workspace.path / "trainer/harness/referee.py", "SCALE = 2\n")
    workspace.git("commit", "-qam", "My own scoring")
    journal = workspace.folder.journal
    journal.write_text(journal.read_text().replace(start, workspace.git("rev-parse", "HEAD"), 1))
    shutil.rmtree(workspace.path / "trainer/harness")
    assert "it ran on a changed trainer/harness/" in workspace.cli("run", status=1, env=SMALL).stderr


@pytest.mark.slow
def test_a_pulled_clone_resumes_and_measures_again_only_when_code_changes(stored):
    workspace, _ = stored("clone")
    env, clock = pull(workspace), workspace.path / "trainer/harness/clock.py"
    assert runs_of_best(workspace, env) == 1
    append(clock, "# A comment.\n")
    assert runs_of_best(workspace, env) == 0
    append(clock, "print('The new clock')\n")
    assert runs_of_best(workspace, env) == 1
    best = workspace.state.best
    assert "The new clock" in workspace.folder.log(best.id, len(best.runs)).read_text()
    workspace.cli("run", "--experiments", 4, env=env)
    assert workspace.state.experiments[4].status in ("kept", "reverted")
    protocol = workspace.path / "trainer/harness/protocol.py"
    protocol.write_text(protocol.read_text().replace("SCORING_VERSION = 1", "SCORING_VERSION = 2"))
    assert "computes the score differently" in workspace.cli("run", status=1, env=env).stderr


@pytest.mark.slow
@pytest.mark.parametrize("with_copy", [True, False])
def test_the_released_script_runs_by_hand(stored, with_copy, monkeypatch):
    workspace, _ = stored("fresh_workspace")
    if not with_copy:
        shutil.rmtree(workspace.path / "trainer/harness")
    for name, value in SMALL.items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "trainer/train.py", "--budget=1", "--data=text.txt"]
    assert "\nval_bpb: " in subprocess.check_output(command, cwd=workspace.path, text=True)
