"""The main job, through the command line, with real processes and real git."""

import codecs
import json
import shutil

import pytest

from tests.supervisor.agreement import assert_agreement, best_script, statuses
from tests.support import PYTHON, SCRIPT, Workspace

BETTER, WORSE = ("A = 1.0", "A = 0.5"), ("B = 1.0", "B = 2.0")


def test_a_night_keeps_reverts_survives_crashes_and_resumes(workspace):
    ideas = BETTER, WORSE, ("C = 1.0", "C = 1 / 0"), ("C = 1.0", "C = float('nan')"), ("C = 1.0", "C = 0.25")
    options = workspace.options(*ideas)
    workspace.cli("run", *options, "--experiments", 2)
    assert statuses(workspace.state) == ["kept", "kept", "reverted"]
    output = workspace.cli("run", "--experiments", 5).stdout
    rows = workspace.json("history")
    assert [(row["id"], row["status"], row["score"]) for row in rows] == [
        (0, "kept", 3.0),
        (1, "kept", 2.5),
        (2, "reverted", 3.5),
        (3, "crashed", None),
        (4, "crashed", None),
        (5, "kept", 1.75),
    ]
    assert "ZeroDivisionError" in rows[3]["reason"]
    assert "divergence" in rows[4]["reason"]
    assert "#5 kept" in output
    status = workspace.json("status")
    assert (status["state"], status["pid"], status["branch"]) == ("stopped", None, "autoresearch/test")
    assert status["best"].items() >= {"id": 5, "score": 1.75, "commit": rows[5]["commit"]}.items()
    assert workspace.git("log", "--format=%s", "autoresearch/test").splitlines() == [
        "C = 0.25 (#5)",
        "A = 0.5 (#1)",
        "baseline (#0)",
        "Start",
    ]
    assert "+B = 2.0" in workspace.cli("show", 2, "--diff").stdout
    assert "Traceback" in workspace.cli("show", 3, "--log").stdout
    assert "Thinking it over." in workspace.cli("show", 1, "--transcript").stdout
    assert_agreement(workspace)


def test_the_tuner_is_the_default_and_finds_a_gain(workspace):
    workspace.cli("run", *workspace.options(), "--experiments", 8)
    state = workspace.state
    assert state.best.score < 3.0
    assert {row.author for row in state.experiments[1:]} == {"tuner"}


def test_the_users_repository_is_left_as_it_was(tmp_path):
    workspace = Workspace.create(tmp_path / "my résearch dir")
    path, git = workspace.path, workspace.git
    (path / "program.md").write_text("stashed\n")
    git("stash", "-q")
    (path / "notes.txt").write_text("staged\n")
    git("add", "notes.txt")
    (path / "train.py").write_text(SCRIPT.replace("C = 1.0", "C = 2.0"))
    (path / ".env").write_text("KEY=secret\n")
    for hook in ("pre-commit", "post-commit", "reference-transaction", "post-checkout", "post-index-change"):
        (path / ".git/hooks" / hook).write_text(f"#!/bin/sh\ntouch '{tmp_path}/hook ran'\nexit 1\n")
        (path / ".git/hooks" / hook).chmod(0o755)
    for setting in (("commit.gpgsign", "true"), ("gpg.program", "false"), ("user.useConfigOnly", "true")):
        git("config", *setting)

    def view():
        files = [
            (path / name).read_bytes() for name in ("train.py", ".git/index", ".git/HEAD", ".git/config")
        ]
        return files, git("--no-optional-locks", "status", "--porcelain"), git("rev-parse", "main", "stash")

    before = view()
    workspace.cli("run", *workspace.options(BETTER))
    assert view() == before
    assert not (tmp_path / "hook ran").exists()
    assert [row.score for row in workspace.state.experiments] == [4.0, 3.5]  # from the file as it is on disk
    assert git("ls-tree", "--name-only", "autoresearch/test").split() == [
        "notes.txt",
        "program.md",
        "train.py",
    ]
    assert_agreement(workspace)


def test_a_script_saved_on_windows_gets_a_one_line_diff(workspace):
    (workspace.path / "train.py").write_bytes(codecs.BOM_UTF8 + SCRIPT.replace("\n", "\r\n").encode())
    workspace.cli("run", *workspace.options(BETTER))
    assert workspace.git("show", "--numstat", "--format=", "autoresearch/test") == "1\t1\ttrain.py"


def test_the_user_works_in_the_repository_meanwhile(workspace):
    git = workspace.git
    child = workspace.start(*workspace.options(BETTER, ("B = 1.0", "B = 0.5")), "--ask", "keep")
    workspace.wait(lambda state: state.experiments[1].question)
    git("checkout", "-q", "autoresearch/test")
    git("commit", "-q", "--allow-empty", "-m", "Mine")
    mine = git("rev-parse", "HEAD")
    git("gc", "-q", "--prune=now")
    workspace.cli("approve")
    workspace.wait(lambda state: state.experiments[2].question)
    assert (git("rev-parse", "HEAD"), git("status", "--porcelain")) == (mine, "")
    assert "checked out" in workspace.cli("status").stdout
    git("checkout", "-q", "-b", "elsewhere", "main")
    workspace.cli("approve")
    assert child.wait() == 0
    assert git("branch", "--contains", mine) == f"autoresearch/test-yours-{mine[:7]}"
    assert_agreement(workspace)


def test_a_moved_workspace_resumes_and_lost_refs_and_stale_locks_are_mended(workspace):
    workspace.cli("run", *workspace.options(BETTER, WORSE), "--experiments", 1)
    workspace.path = workspace.path.rename(workspace.path.with_name("moved é"))
    for ref in ("refs/autoresearch/test/1", "refs/notes/autoresearch/test", "refs/heads/autoresearch/test"):
        workspace.git("update-ref", "-d", ref)
        (workspace.path / ".git" / ref).parent.mkdir(parents=True, exist_ok=True)
        (workspace.path / ".git" / f"{ref}.lock").touch()
    workspace.folder.results.unlink()
    workspace.cli("run", "--experiments", 2)
    assert statuses(workspace.state) == ["kept", "kept", "reverted"]
    assert_agreement(workspace)


def test_a_failed_baseline_stops_with_its_cause_and_a_fix_on_disk_counts(workspace):
    (workspace.path / "train.py").write_text("import no_such_module\n" + SCRIPT)
    options = workspace.options(BETTER)
    assert "no_such_module" in workspace.cli("run", *options, status=1).stderr
    assert "no_such_module" in workspace.json("status")["reason"]
    (workspace.path / "train.py").write_text(SCRIPT)
    workspace.cli("run")
    assert statuses(workspace.state) == ["kept", "kept"]
    assert_agreement(workspace)


def test_other_conditions_are_refused_with_a_way_forward(workspace):
    workspace.cli("run", *workspace.options(BETTER))
    journal = workspace.folder.journal.read_bytes()
    assert "--from test" in workspace.cli("run", "--budget", 7, status=1).stderr
    assert workspace.folder.journal.read_bytes() == journal
    workspace.cli("run", "--budget", 7, "--from", "test", "--experiments", 0)
    assert [row["score"] for row in workspace.json("history")] == [2.5]
    assert workspace.json("status")["branch"] != "autoresearch/test"
    assert (workspace.path / "train.py").read_text() == SCRIPT


def test_another_device_is_refused(workspace):
    workspace.cli("run", *workspace.options(BETTER))
    journal = workspace.folder.journal
    fingerprint = json.dumps(workspace.state.conditions.fingerprints["device"])
    journal.write_text(journal.read_text().replace(f'"device":{fingerprint}', '"device":"another"'))
    assert "another device" in workspace.cli("run", "--experiments", 2, status=1).stderr
    assert len(workspace.state.experiments) == 2


@pytest.mark.parametrize("command", ["run", "status", "pause"])
def test_a_newer_format_is_refused_and_left_alone(workspace, command):
    workspace.folder.path.mkdir(parents=True)
    workspace.folder.manifest.write_text("format = 99\n")
    workspace.folder.journal.write_text("of the future\n")
    assert "format 99" in workspace.cli(command, status=1).stderr
    assert sorted(path.name for path in workspace.folder.path.iterdir()) == ["campaign.toml", "journal.jsonl"]


def test_a_crash_is_repaired_within_its_experiment(workspace, tmp_path):
    (tmp_path / "fixer.py").write_text(
        "import pathlib, sys\n"
        "script, told = pathlib.Path('train.py'), 'NameError' in sys.stdin.read()\n"
        "old, new = ('half', '0.5') if told else ('A = 1.0', 'A = half')\n"
        "script.write_text(script.read_text().replace(old, new))\n"
        "print('Halve A')\n"
    )
    agent = ["--agent", "command", "--agent-command", f"{PYTHON} {tmp_path}/fixer.py"]
    workspace.cli("run", *workspace.options(), *agent, "--experiments", 1)
    _, row = workspace.state.experiments
    assert (row.status, row.score, row.repairs) == ("kept", 2.5, 1)
    workspace.git("gc", "-q", "--prune=now")
    assert "A = half" in workspace.git("show", f"{row.earlier[0].commit}:train.py")
    assert_agreement(workspace)


def test_parallel_winners_are_merged_and_measured_again(workspace):
    ideas = BETTER, ("B = 1.0", "B = 0.5"), ("C = 1.0", "C = 0.5")
    child = workspace.start(*workspace.options(*ideas), "--workers", 3, "--ask", "keep")
    workspace.wait(lambda state: len(state.waiting()) == 3)
    assert "Name one" in workspace.cli("approve", status=2).stderr
    for number in (1, 2, 3):
        workspace.cli("approve", number)
    assert child.wait() == 0
    assert sorted(row.score for row in workspace.state.experiments) == [1.5, 2.0, 2.5, 3.0]
    assert "A = 0.5\nB = 0.5\nC = 0.5" in best_script(workspace)
    assert_agreement(workspace)


def test_a_campaign_folder_copied_without_its_repository_reads(workspace, tmp_path):
    workspace.cli("run", *workspace.options(BETTER))
    shutil.copytree(workspace.folder.path, tmp_path / "laptop/night")
    assert workspace.json("history", tmp_path / "laptop/night") == workspace.json("history")


def test_hours_end_the_night(workspace):
    workspace.cli("run", *workspace.options(), "--hours", 0.0003)
    assert "--hours" in workspace.json("status")["reason"]


def test_a_key_that_the_user_hides_from_git_stays_hidden(workspace):
    workspace.git("update-index", "--skip-worktree", "program.md", "train.py")
    for name, mark in (("a.yaml", "--skip-worktree"), ("b.yaml", "--assume-unchanged")):
        (workspace.path / name).write_text("key: none\n")
        workspace.git("add", name)
        workspace.git("update-index", mark, name)
        (workspace.path / name).write_text("key: secret\n")
    workspace.cli("run", *workspace.options(BETTER))
    assert "secret" not in workspace.git("log", "-p", "autoresearch/test")


def test_a_script_in_a_subfolder_runs_there(workspace):
    (workspace.path / "sub").mkdir()
    workspace.git("mv", "train.py", "sub")
    workspace.cli("-C", workspace.path / "sub", "run", *workspace.options(), "--experiments", 0)
    assert (workspace.state.settings.file, workspace.state.best.score) == ("sub/train.py", 3.0)


def test_commands_go_to_the_running_campaign_and_a_deleted_one_lives_on_in_git(workspace):
    workspace.cli("run", *workspace.options(BETTER), "--tag", "old")
    child = workspace.start(*workspace.options(WORSE), "--ask", "always")
    workspace.cli("revert", "--tag", "old", 0, status=1)
    workspace.cli("stop")
    assert child.wait() == 0
    workspace.git("clean", "-qfdx")
    workspace.cli("run", *workspace.options(), "--tag", "new", "--from", "old", "--experiments", 0)
    assert workspace.json("status")["best"]["score"] == 2.5


@pytest.mark.slow
def test_changed_text_is_refused(tmp_path):
    workspace, text = Workspace(tmp_path), tmp_path / "text.txt"
    workspace.cli("init")
    lines = [f"Line {n} has {n % 7} sheep and {n * n} goats.\n\n" for n in range(40_000)]
    text.write_text("".join(lines))
    workspace.cli("run", "--tag", "test", "--data", "text.txt", "--budget", 1, "--experiments", 0)
    text.write_text("".join(lines[1000:]))
    assert "other data" in workspace.cli("run", status=1).stderr
    text.write_text("".join(lines))
    workspace.cli("run")
