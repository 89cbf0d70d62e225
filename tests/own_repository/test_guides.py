"""Each example's README.md, followed by its own commands from the copy to the merge."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from autoresearch_tui.cli.parser import parse
from autoresearch_tui.cli.subcommands.first_run import FirstRun
from autoresearch_tui.cli.subcommands.screen import _begun
from tests.own_repository.test_setup import opened, started
from tests.support import REPOSITORY, Workspace

pytestmark = pytest.mark.slow
GRID = "Search only the neighbouring cells of a grid"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """The packages are this environment's, so the block that installs them is left out."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    user = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")} | {
        "HOME": str(tmp_path)
    }
    workspace = Workspace(REPOSITORY)

    def shell(commands):
        return subprocess.check_output(
            ["bash", "-ec", commands], cwd=workspace.path, env=os.environ | user, text=True
        )

    async def follow(example, metric, edit=lambda guide: guide):
        guide = edit((REPOSITORY / "examples" / example / "README.md").read_text(encoding="utf-8"))
        copy, _, start, *merge = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
        typed = re.findall(r"```text\n(--.*?)```", guide, re.DOTALL)[0]
        workspace.path = Path(shell(f"{copy}pwd").strip())
        monkeypatch.chdir(workspace.path)

        def begin(*arguments):
            return _begun(workspace.path, workspace.tag, *arguments)

        async with opened(FirstRun(parse(start.split()[1:]), workspace.path, None, begin)) as screen:
            await screen.press("enter", "enter", "enter")
            await screen.sees("finished in", f"▸ {metric}")
            await screen.press("enter", "enter")
            await screen.sees("[x] Check each edit: python -m pytest -q")
            for line in typed.splitlines():
                screen.app.field.value = line
                await screen.press("enter")
            await started(screen)
        assert not workspace.wait(lambda state: state.stopped, 900).stopped.failed
        assert not workspace.git("diff")
        said = shell("".join(merge).replace("TAG", workspace.tag))
        assert f"git merge autoresearch/{workspace.tag}" in said
        assert workspace.git("rev-parse", "HEAD") == workspace.state.best.code.commit
        shell("python -m pytest -q")
        return workspace

    yield follow
    if workspace.path != REPOSITORY:
        workspace.close()


async def test_the_classifier(follow):
    def for_a_busy_machine(guide):
        return guide.replace("latency_ms<=1", "latency_ms<=9").replace("--experiments 8", "--experiments 3")

    workspace = await follow("classifier", "log_loss", for_a_busy_machine)
    held_out, rows = workspace.json("status")["holdout"], workspace.json("history")
    assert held_out["best"] < held_out["baseline"] - 0.01
    assert workspace.state.settings.limit == ("latency_ms<=9",)
    assert all(row["metrics"]["latency_ms"] <= 9 for row in rows if row["status"] == "kept")
    assert workspace.git("diff", "--name-only", workspace.state.start) == "config.yaml"


@pytest.mark.parametrize("order", ["", " timer sorted grid cells half"])
async def test_the_faster_function(follow, order):
    workspace = await follow(
        "faster_function", "time_ms", lambda guide: guide.replace("agent.py'", f"agent.py{order}'")
    )
    verdicts = {one.description: one.reason for one in workspace.state.experiments[1:]}
    assert workspace.state.best.description == GRID and GRID in (workspace.path / "pairs.py").read_text()
    assert "failed the check" in verdicts["Count the pairs within each cell"]
    assert len(verdicts) == 4 and "Stop the clock" not in verdicts


@pytest.mark.parametrize("values", [(0.5, 0.2), (0.2, 0.5)])
def test_of_rival_edits_that_are_measured_at_once_the_best_wins(workspace, values):
    ideas = [('GATE = ""', f'A = {value}\nGATE = ""') for value in values]
    workspace.cli("run", *workspace.options(*ideas), "--workers", 2)
    assert workspace.state.best.score == pytest.approx(2.2)
