"""Whether a lower or a higher score is better is never assumed."""

import pytest

from autoresearch_tui.campaign.goal import goal_named, with_goal
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.cli.options import given_options
from autoresearch_tui.cli.parser import parse
from autoresearch_tui.cli.subcommands.start import Start
from autoresearch_tui.errors import UsageError
from tests.support import PYTHON

FIT = 'LR = 0.01\nprint(f"accuracy: {0.9 - abs(LR - 0.01) * 10:.4f}")\n'
OPTIONS = {"train_command": f"{PYTHON} fit.py", "file": "fit.py"}


def opened(workspace, tag="test", origin=None, **options):
    with Start(workspace.path, tag, OPTIONS | options, origin)._opened() as writer:
        return writer.state.settings.goal


def test_names_that_tell_and_names_that_do_not():
    lower = ["loss", "val_loss", "bytes", "size_kb", "wall_seconds", "cross_entropy", "failures"]
    higher = ["accuracy", "CV AUC", "decode_tok_s", "bytes/s", "MiB/s", "tests_passed"]
    unclear = ["score", "widgets", "survival_time", "free_mb", "bytes_processed", "accuracy_drop"]
    for names, goal in ((lower, "min"), (higher, "max"), (unclear, None)):
        assert {name: goal_named(name) for name in names} == dict.fromkeys(names, goal)


def test_a_score_with_no_name_is_asked_about():
    with pytest.raises(UsageError, match="--goal min or --goal max"):
        with_goal({"metric_pattern": r"took (\d+)"}, Settings())


def test_an_unclear_name_leaves_no_campaign_behind(repository):
    workspace = repository({"fit.py": FIT})
    with pytest.raises(UsageError, match="higher widgets better"):
        opened(workspace, metric="widgets")
    assert not (workspace.path / "experiments").exists()


def test_a_stored_direction_holds_for_its_own_metric_only(repository):
    workspace = repository({"fit.py": FIT})
    assert opened(workspace, metric="accuracy", goal="min") == "min"
    assert opened(workspace, metric="accuracy") == "min"
    assert opened(workspace, "same", "test") == "min"
    assert opened(workspace, "other", "test", metric="f1") == "max"
    with pytest.raises(UsageError, match="--goal"):
        opened(workspace, "unclear", "test", metric="widgets")
    assert opened(workspace, metric="auc") == "max"  # it has no baseline yet


def test_the_direction_in_a_file_goes_with_the_metric_there(repository, monkeypatch):
    workspace = repository({"autoresearch.toml": 'metric = "loss"\ngoal = "min"\n'})
    monkeypatch.chdir(workspace.path)
    assert given_options(parse(["--metric", "loss"]), workspace.path)["goal"] == "min"
    assert "goal" not in given_options(parse(["--metric", "accuracy"]), workspace.path)


@pytest.mark.slow
def test_accuracy_is_raised(repository):
    workspace = repository({"fit.py": FIT})
    command = "--train-command", OPTIONS["train_command"], "--file", "fit.py"
    workspace.cli("run", "--tag", "test", *command, "--metric", "accuracy", "--experiments", 2)
    assert (workspace.state.settings.goal, workspace.state.best_id) == ("max", 0)
