"""Running out of memory: through a neighbour's fault, or for want of a smaller micro-batch."""

import subprocess
import sys

import pytest

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.storage.journal import Journal
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.values import Result
from autoresearch_tui.supervisor.running import micro_batch
from autoresearch_tui.supervisor.storage import commits
from tests.support import PYTHON, SCRIPT, Workspace, wait_for

OUT_OF_MEMORY = "raise RuntimeError('CUDA out of memory.')"
# The real command line, with the gigabytes that others hold read from a file.
BESIDE_A_NEIGHBOUR = """\
import pathlib, sys
from autoresearch_tui.cli.main import main
from autoresearch_tui.runner import local
local.gpu_memory_used = lambda slot: float(pathlib.Path("../held").read_text())
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def crowded(tmp_path):
    """A campaign whose one idea, which needs 60 GB of 80 where the best needs 40, waits for approval."""
    held = tmp_path / "held"  # outside the workspace, where a change would count as one of the data
    check = f"if float(open('{held}').read()) + 80 - 40 * A > 80:\n    {OUT_OF_MEMORY}\n"
    workspace = Workspace.create(tmp_path / "work", SCRIPT.replace("for step", check + "for step"))

    def hold(gigabytes):
        with held.open("r+") as file:
            file.write(f"{gigabytes:02}")

    held.write_text("00")
    options = [*workspace.options(("A = 1.0", "A = 0.5")), "--ask", "always", "--allow-read", str(held)]
    command = [sys.executable, "-c", BESIDE_A_NEIGHBOUR, "run", *options]
    workspace.children.append(subprocess.Popen(command, cwd=workspace.path))
    wait_for(workspace.folder.journal.exists)
    workspace.wait(lambda state: state.waiting())
    yield workspace, hold
    workspace.close()


def test_an_idea_waits_for_a_neighbour_that_leaves_no_room_for_the_best(crowded):
    workspace, hold = crowded
    hold(70)
    workspace.cli("approve")
    state = workspace.wait(lambda state: state.faults)
    assert "other processes held 70 GB" in state.faults[0].reason
    hold(0)
    idea = workspace.wait(lambda state: state.waiting()).experiments[1]
    assert (idea.question.about, idea.score, idea.repairs) == ("keep", 2.5, 0)


def test_a_neighbour_that_stays_costs_one_check_and_is_named(crowded):
    workspace, hold = crowded
    hold(30)
    workspace.cli("approve")
    best, idea = workspace.wait(lambda state: state.stopped).experiments
    assert idea.reason.startswith("out of memory: other processes held 30 GB")
    (check,) = [run for run in best.runs if run.purpose == "check"]
    assert [run.order < check.order for run in idea.runs] == [True, False]


def halvings(workspace, edit, result, **settings):
    """The micro-batches that an idea is given, when every run of it ends in this way."""
    workspace.folder.path.mkdir(parents=True)
    journal, given = Journal(workspace.folder.journal), []
    journal.append([e.Created("test", Settings(**settings), workspace.git("rev-parse", "HEAD"))])
    campaign = CampaignReader(workspace.folder)

    def record(*events):
        journal.append(events)
        campaign.refresh()

    record(
        commits.opened(
            campaign, {"trainer/train.py": "MICRO_BATCH = 64\n"}, "baseline", author="", kind="baseline"
        )
    )
    record(e.Decided(0, "kept", "judge", ""), e.Promoted(0))
    record(commits.opened(campaign, {"trainer/train.py": edit}, "Wider", author="test"))
    while True:
        record(e.RunStarted(1, run=len(given) + 1), e.RunFinished(1, len(given) + 1, result))
        if not (rows := micro_batch.rows_to_halve(campaign, campaign.state.experiments[1])):
            return given
        record(micro_batch.halved(campaign, campaign.state.experiments[1], rows))
        given.append(rows // 2)


FULL, WIDER = Result(cause="out of memory"), "MICRO_BATCH = 64\nWIDTH = 2\n"


@pytest.mark.parametrize(
    ("edit", "result", "settings", "given"),
    [
        (WIDER, FULL, {}, [32, 16, 8]),
        ("MICRO_BATCH = 3\n", FULL, {}, [1]),
        ("MICRO_BATCH = 128\n", FULL, {}, []),  # half of it is the best
        ("MICRO_BATCH = rows()\n", FULL, {}, []),
        (WIDER, Result(cause="exception"), {}, []),
        (WIDER, Result(cause="out of memory", phases={"scoring": 1.0}), {}, []),
        (WIDER, FULL, {"train_command": "python train.py"}, []),
    ],
)
def test_the_micro_batch_is_halved_only_where_that_can_help(workspace, edit, result, settings, given):
    (workspace.path / "trainer").mkdir()
    workspace.git("mv", "train.py", "trainer")
    workspace.git("commit", "-qm", "Move")
    assert halvings(workspace, edit, result, file="trainer/train.py", **settings) == given


@pytest.mark.slow
def test_an_idea_that_only_ran_out_of_memory_is_measured_with_no_turn_of_its_agent(tmp_path):
    workspace, agent = Workspace(tmp_path / "work"), tmp_path / "agent.py"
    workspace.path.mkdir()
    workspace.cli("init")
    agent.write_text(f"""\
import pathlib
with open({str(tmp_path / "turns")!r}, "a") as turns:
    turns.write("x")
script = next(pathlib.Path().rglob("train.py"))
needs = "def main() -> None:\\n    if MICRO_BATCH > 4:\\n        " + {OUT_OF_MEMORY!r}
script.write_text(script.read_text().replace("def main() -> None:", needs))
print("Hungry")
""")
    options = ["--agent", "command", "--agent-command", f"{PYTHON} {agent}", "--no-trials", "--budget", 1]
    small = {"AUTORESEARCH_SCORE_TOKENS": "2048", "AUTORESEARCH_DEVICE": "cpu"}
    said = workspace.cli("run", "--tag", "test", *options, "--experiments", 1, env=small).stdout
    idea = workspace.state.experiments[1]
    assert idea.description == "Hungry (MICRO_BATCH 4, to fit in memory)" and idea.description in said
    assert idea.score and (idea.repairs, (tmp_path / "turns").read_text()) == (0, "x")
    assert {run.commit for run in idea.runs if run.score} == {idea.code.commit}
    shown = workspace.git("show", idea.code.commit)
    assert "+MICRO_BATCH = 4 " in shown and "It ran out of memory with MICRO_BATCH = 8." in shown
