import sys

import pytest

from autoresearch_tui.errors import UsageError
from autoresearch_tui.importers.takeover import find_takeover
from tests.support import Workspace


@pytest.fixture
def checkout(outside):
    """Its best is not its last keep."""
    outside.record(3, "keep", "baseline")
    outside.experiment("A = 1.0", "A = 0.5", 2.5, "keep")
    outside.experiment("B = 1.0", "B = 2.0", 3.5, "discard")
    outside.experiment("C = 1.0", "C = 1.25", 2.75, "keep")
    return outside


def test_the_best_code_and_the_old_ideas_carry_over(checkout):
    before, found = checkout.files(), find_takeover(checkout.path)
    assert (found.files, found.metric, found.goal) == (("train.py",), "val_bpb", "min")
    assert b"A = 0.5\nB = 1.0\nC = 1.0\n" in found.script
    assert found.inherited == ("kept -0.5000: A = 0.5", "reverted +1.0000: B = 2.0", "kept +0.2500: C = 1.25")
    assert "the best is #1" in found.summary and "not the one on disk" in found.summary
    assert checkout.files() == before
    checkout.reset()
    assert find_takeover(checkout.path).script is None


def test_a_best_that_git_lacks_is_owned_up_to(outside):
    outside.record(3, "keep", "elsewhere", commit="fffffff")
    found = find_takeover(outside.path)
    assert found.script is None and "git does not have" in found.summary


def test_how_the_checkout_is_run(workspace, tmp_path, monkeypatch):
    assert find_takeover(workspace.path).train_command in ("python train.py", "python3 train.py")
    monkeypatch.delenv("UV_PROJECT_ENVIRONMENT", raising=False)
    (workspace.path / "uv.lock").touch()
    unsynced = find_takeover(workspace.path)  # `uv run` could not make its environment in the sandbox
    assert unsynced.train_command.startswith("python") and "uv sync" in unsynced.summary
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", str(tmp_path))
    assert find_takeover(workspace.path).train_command == "uv run python train.py"
    (workspace.path / ".venv/bin").mkdir(parents=True)
    (workspace.path / ".venv/bin/python").symlink_to(sys.executable)
    assert find_takeover(workspace.path).train_command == ".venv/bin/python train.py"


def test_a_fork_with_no_results_is_asked_for_its_metric(tmp_path):
    path = Workspace.create(tmp_path / "fork", script="print('widgets: 3')\n").path
    with pytest.raises(UsageError, match="--metric"):
        find_takeover(path)
    with pytest.raises(UsageError, match="--goal"):
        find_takeover(path, "widgets")
    found = find_takeover(path, "widgets", "max")
    assert (found.metric, found.goal, found.inherited) == ("widgets", "max", ())


def test_a_mere_script_is_no_checkout(tmp_path):
    (tmp_path / "train.py").write_text("print('val_bpb: 1')\n")
    assert find_takeover(tmp_path) is None


@pytest.mark.slow
def test_a_campaign_continues_from_the_best_code_in_the_checkouts_own_environment(checkout):
    import venv

    venv.create(checkout.path / ".venv", symlinks=True)
    theirs = {name: (checkout.path / name).read_bytes() for name in ("train.py", "results.tsv", "run.log")}
    workspace = Workspace(checkout.path)
    workspace.cli("run", "--tag", workspace.tag, "--experiments", 1, "--tune", "A")
    assert (workspace.state.experiments[0].score, len(workspace.state.inherited)) == (2.5, 3)
    assert theirs == {name: (checkout.path / name).read_bytes() for name in theirs}


def test_a_direction_that_pi_states_needs_no_runs(repository):
    config = '{"type": "config", "metricName": "widgets"%s}\n'
    files = {"autoresearch.sh": "", "autoresearch.jsonl": config % ', "bestDirection": "lower"'}
    assert find_takeover(repository(files).path).goal == "min"
    with pytest.raises(UsageError, match="--goal"):
        find_takeover(repository(files | {"autoresearch.jsonl": config % ""}).path)
