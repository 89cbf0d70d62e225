"""`list`, `delete`, `train ID` and `export --weights`."""

import json
import shutil
import subprocess
import sys

import pytest

from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.cli.main import main
from autoresearch_tui.cli.subcommands.screen import _adjust
from tests.support import PYTHON, SCRIPT, Workspace

LOWER_A = "A = 1.0", "A = 0.5"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Campaign `test` has a keep; `test-2`, whose tag begins alike, has only a baseline."""
    script = SCRIPT + 'open("model.txt", "w").write(f"{A} " + open("data.txt").read())\n'
    workspace = Workspace.create(tmp_path_factory.mktemp("campaigns") / "work", script)
    workspace.write({"data.txt": "untracked"})
    workspace.cli("run", *workspace.options(LOWER_A))
    workspace.cli("run", *workspace.options(), "--tag", "test-2", "--experiments", 0)
    return workspace


@pytest.fixture
def copy(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original.path, tmp_path / "work"))
    return Workspace(tmp_path / "work")


@pytest.fixture
def says(capfd):
    def says(*arguments, status=0):
        assert main(arguments) == status
        captured = capfd.readouterr()
        return captured.out if "--json" in arguments else captured.out + captured.err

    return says


def test_the_list_follows_the_journal_and_outlives_damage(copy, says):
    rows = {row["tag"]: row for row in json.loads(says("list", "--json"))}
    assert rows["test"]["best"] == json.loads(says("status", "--tag", "test", "--json"))["best"]
    assert (rows["test-2"]["state"], rows["test-2"]["best"]["id"]) == ("stopped", 0)
    says("revert", "1", "--tag", "test")
    assert {row["tag"]: row["best"]["id"] for row in json.loads(says("list", "--json"))}["test"] == 2
    copy.folder.manifest.write_text("format = 99\n")
    assert "Upgrade" in (text := says("list"))
    assert "test-2" in text


def test_the_list_reads_no_journal_of_a_campaign_that_has_stopped(original, monkeypatch, says):
    monkeypatch.chdir(original.path)
    monkeypatch.delattr("autoresearch_tui.summaries.overview.CampaignReader")
    assert [row["kept"] for row in json.loads(says("list", "--json"))] == [0, 1]


def test_deleting_frees_the_tag_and_touches_no_other(copy, says):
    others = [line for line in copy.git("for-each-ref").splitlines() if "test-2" in line or "main" in line]
    asked = says("delete", "test", status=2)
    assert all(words in asked for words in ("1 idea, 1 kept", "merged nowhere", "--yes"))
    copy.git("checkout", "-q", "autoresearch/test")
    assert "checked out" in says("delete", "test", "--yes", status=1)
    copy.git("checkout", "-q", "main")
    assert copy.folder.journal.exists()

    says("delete", "test", "--yes")
    assert copy.git("for-each-ref").splitlines() == others
    assert not copy.folder.path.exists()
    assert not copy.folder.backup.parent.exists()
    assert "Did you mean test-2?" in says("delete", "test", "--yes", status=1)
    copy.cli("run", *copy.options(), "--experiments", 0)
    assert len(copy.state.experiments) == 1


def test_deleting_what_is_left_of_a_campaign_spares_a_folder_of_the_users(copy, says):
    shutil.rmtree(copy.folder.path)
    copy.write({"experiments/test/notes.txt": "mine", "experiments/plots/a.txt": "mine"})
    says("delete", "test", "--yes")
    says("delete", "plots", "--yes", status=1)
    assert "autoresearch/test/" not in copy.git("for-each-ref")
    assert len([*copy.path.glob("experiments/*/*.txt")]) == 2


def test_deleting_a_copy_below_the_repository_leaves_the_originals_refs(copy, says, monkeypatch):
    refs = copy.git("for-each-ref")
    saved = shutil.copytree(copy.folder.path, copy.path / "saved/experiments/test")
    monkeypatch.chdir(copy.path / "saved")
    says("delete", "test", "--yes")
    assert not saved.exists()
    assert copy.git("for-each-ref") == refs


def test_a_campaign_of_another_worktree_is_not_deleted(copy, says, monkeypatch, tmp_path):
    copy.git("worktree", "add", "-q", "--detach", str(tmp_path / "other"))
    monkeypatch.chdir(tmp_path / "other")
    assert str(copy.path) in says("delete", "test", "--yes", status=1)
    shutil.copytree(copy.folder.path, tmp_path / "other/experiments/test")
    says("delete", "test", "--yes")
    assert not (tmp_path / "other/experiments/test").exists()
    assert copy.folder.has_backup() and copy.git("branch", "--list", "autoresearch/test")


def test_a_branch_that_is_being_rebased_is_not_deleted(copy, says):
    refs = copy.git("for-each-ref")
    copy.git("-c", "sequence.editor=echo break >", "rebase", "-qi", "main", "autoresearch/test")
    says("delete", "test", "--yes", status=1)
    assert copy.git("for-each-ref") == refs


def test_deleting_follows_no_symbolic_ref(copy, says):
    copy.git("branch", "mine")
    copy.git("symbolic-ref", "refs/autoresearch/test/alias", "refs/heads/mine")
    says("delete", "test", "--yes")
    assert copy.git("branch", "--list", "mine")


@pytest.mark.slow
def test_a_running_campaign_is_not_deleted(workspace):
    workspace.start(*workspace.options(), "--ask", "always")
    assert "running" in workspace.cli("delete", "test", "--yes", status=1).stderr
    assert workspace.json("list")[0]["state"] != "stopped"


def test_training_an_experiment_keeps_what_it_saves(copy, says):
    journal = copy.folder.journal.read_bytes()
    assert "val_bpb: 2.500000" in says("train", "best", "--tag", "test")
    assert [path.read_text() for path in copy.folder.path.glob("0001/trained-1/*")] == ["0.5 untracked"]
    assert copy.folder.journal.read_bytes() == journal
    assert not (copy.path / "model.txt").exists()
    assert "not an empty folder" in says("train", "0", "-o", ".", status=2)
    assert "no experiment #7" in says("train", "7", status=1)
    assert "train best" in says("export", "--weights", "w.safetensors", status=1)


def test_training_an_experiment_ends_at_the_timeout(copy, says):
    command = f"{PYTHON} -c 'import time; time.sleep(5)'"
    assert "timeout" in says("train", "0", "--train-command", command, "--timeout", "0.2", status=1)


def test_a_log_as_json(copy, says):
    assert "val_bpb: 2.500000" in json.loads(says("show", "best", "--tag", "test", "--log", "--json"))["log"]


def test_limits_given_to_the_screen_reach_the_campaign(copy):
    limits = ("wall_seconds<=100", "steps>=1")
    _adjust(CampaignReader(copy.folder), {"limit": limits})
    assert copy.state.settings.limit == limits


def test_plain_train_runs_the_files_on_disk_with_the_campaigns_command(copy, says):
    assert "val_bpb: 3.000000" in says("train")
    assert "mine" in says("train", "--file", "train.py", "--train-command", f"{PYTHON} -c 'print(\"mine\")'")


@pytest.mark.slow
def test_exported_weights_load_without_the_cache(tmp_path, monkeypatch):

    monkeypatch.setenv("AUTORESEARCH_SCORE_TOKENS", "4096")
    (workspace := Workspace(tmp_path / "work")).path.mkdir()
    workspace.cli("run", "--budget", 1, "--data", "starter", "--experiments", 0)
    workspace.cli("export", "--weights", "best.safetensors", "-o", "best.py")
    workspace.cli("train", "best", "--budget", 2, "-o", "again")
    monkeypatch.setenv("AUTORESEARCH_CACHE", str(tmp_path / "empty"))
    program = (
        "import torch, harness.exported as e\n"
        "for files in (('best.py', 'best.safetensors'), ('again/train.py', 'again/weights.safetensors')):\n"
        "    model, tokenizer = e.load(*files)\n"
        "    tokens = torch.tensor([tokenizer.encode('It was the best of the times').tolist()])\n"
        "    assert model(tokens).std() > 0.1\n"
    )
    subprocess.run([sys.executable, "-c", program], cwd=workspace.path, check=True)
