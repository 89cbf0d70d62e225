"""Copied, cut, damaged and deleted files lose no commit, and never keep the user from a campaign."""

import gc
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from autoresearch_tui.campaign import commands as c
from autoresearch_tui.campaign.storage.folder import campaigns, folder_for
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.cli.main import main
from autoresearch_tui.judge.headline import headline, verification_run
from autoresearch_tui.supervisor.client import CampaignClient
from autoresearch_tui.supervisor.storage.writer import Busy, writing
from tests.supervisor.agreement import assert_agreement, statuses
from tests.support import REPOSITORY, SCRIPT, Workspace, wait_for, with_git_shim

A, B, C = ((f"{name} = 1.0", f"{name} = 0.5") for name in "ABC")
HANG = 'GATE = ""', 'GATE = "never"'
DAMAGE = {
    "a bad line": lambda data: data.replace(b'"event":"Promoted"', b'"even\0', 1),
    "a lost line": lambda data: re.sub(rb'.*"Promoted","experiment":1.*\n', b"", data),
    "cut in half": lambda data: data[: len(data) // 2],
    "cut before the last keep": lambda data: data[: data.rindex(b'"Decided"')],
    "empty": lambda data: b"",
    "junk": lambda data: b"\xff\xfe\0junk\n",
}


@pytest.fixture(scope="module")
def two_keeps(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("kept") / "work")
    workspace.cli("run", *workspace.options(A, B))
    return workspace


@pytest.fixture
def night(two_keeps, tmp_path, monkeypatch):
    workspace = Workspace(shutil.copytree(two_keeps.path, tmp_path / "work"))
    monkeypatch.chdir(workspace.path)
    yield workspace
    workspace.close()


@pytest.fixture
def cli(capsys):
    """The command line in this process, which is quicker."""

    def run(*arguments, status=0):
        assert main(arguments) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    yield run
    gc.enable()


def refs(workspace):
    return workspace.git("for-each-ref")


def kept_files(workspace):
    return [path.read_bytes() for path in workspace.folder.path.glob("*.damaged-*")]


def test_a_copy_beside_the_campaign_is_not_the_default_and_writes_nothing(night, cli):
    copy = folder_for(night.path, "zz-copy")
    shutil.copytree(night.folder.path, copy.path)
    cli("revert", "2")
    copy.live.touch()
    before = refs(night)
    assert campaigns(night.path) == [night.folder, copy]
    for command in (["say", "hello"], ["run"]):
        assert "is a copy of campaign test" in cli(*command, "--tag", "zz-copy", status=1)
    assert refs(night) == before and not list(copy.inbox.iterdir())
    assert len(json.loads(cli("history", "--json", "--tag", "zz-copy"))) == 3


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_journal_is_restored_from_its_backup_and_kept(night, cli, kind):
    journal, before, history = night.folder.journal, refs(night), cli("history")
    whole = journal.read_bytes()
    journal.write_bytes(damaged := DAMAGE[kind](whole))
    assert damaged != whole
    assert cli("history") == history and "B = 0.5" in cli("export")
    assert journal.read_bytes() == damaged
    cli("say", "hello")
    assert journal.read_bytes().startswith(whole) and refs(night) == before
    assert kept_files(night) == [damaged] * bool(damaged)


@pytest.mark.parametrize("kind", [kind for kind in DAMAGE if kind != "a lost line"])
def test_with_no_backup_git_is_read_and_nothing_is_written(night, cli, kind):
    journal, before = night.folder.journal, refs(night)
    night.folder.backup.unlink()
    journal.write_bytes(damaged := DAMAGE[kind](journal.read_bytes()))
    assert "from git alone" in cli("history") and "B = 0.5" in cli("export")
    assert json.loads(cli("status", "--json"))["best"]["id"] == 2
    for command in (["say", "hello"], ["run"]):
        assert "--from test" in cli(*command, status=1)
    assert (journal.read_bytes(), refs(night)) == (damaged, before)


@pytest.mark.slow
def test_with_no_backup_a_new_campaign_starts_from_the_branch(night):
    night.folder.backup.unlink()
    night.folder.journal.write_bytes(DAMAGE["cut before the last keep"](night.folder.journal.read_bytes()))
    night.cli("run", "--from", "test", "--tag", "new", "--experiments", 0)
    assert night.json("status")["best"]["score"] == 2.0


def test_a_branch_that_the_user_points_at_a_rejected_idea_is_no_damage(night, cli):
    CampaignClient(night.folder).send(
        c.Edit(2, night.state.best.code.commit, {"train.py": SCRIPT.replace(*C)})
    )
    cli("abort", "3")
    night.git("branch", "--force", "autoresearch/test", "refs/autoresearch/test/3")
    cli("say", "hello")
    assert "-yours-" in refs(night)


def test_an_older_folder_put_back_catches_up(night, cli, tmp_path):
    shutil.copytree(night.folder.path, tmp_path / "older")
    cli("revert", "2")
    before = refs(night)
    shutil.rmtree(night.folder.path)
    shutil.copytree(tmp_path / "older", night.folder.path)
    cli("say", "hello")
    assert refs(night) == before and night.state.best_id == 3


def test_junk_in_campaign_toml_is_kept_and_replaced(night, cli):
    night.folder.manifest.write_bytes(b"\xff\xfe\0junk")
    cli("history")
    cli("say", "hello")
    assert kept_files(night) == [b"\xff\xfe\0junk"] and 'tag = "test"' in night.folder.manifest.read_text()


def test_junk_in_autoresearch_toml_blocks_only_starting(night, cli):
    (night.path / "autoresearch.toml").write_bytes(b"\xff\xfe\0junk")
    for command in ("history", "export", "stop"):
        assert "autoresearch.toml" in cli(command)
    assert "autoresearch.toml" in cli("run", status=2)


@pytest.mark.parametrize("lost", ["tree", "commit", "ref"])
def test_damaged_notes_are_written_again(night, cli, lost):
    ref = "refs/notes/autoresearch/test"
    if lost == "ref":
        (night.path / ".git" / ref).write_text("junk\n")
    else:
        name = night.git("rev-parse", f"{ref}^{{{lost}}}")
        (night.path / ".git/objects" / name[:2] / name[2:]).unlink()
    cli("say", "hello")
    assert_agreement(night)
    assert kept_files(night)
    night.git("gc", "--quiet")


def test_the_lock_outlives_the_folder(night):
    with writing(night.folder):
        shutil.rmtree(night.folder.path)
        assert campaigns(night.path) == [night.folder] and night.folder.is_locked()
        with pytest.raises(Busy), writing(night.folder, timeout=0):
            pass


@pytest.mark.slow
@pytest.mark.parametrize("act", [("clean", "-qxdf"), ("stash", "-qa")])
def test_a_supervisor_whose_folder_is_removed_stops_and_can_carry_on(workspace, act):
    child = workspace.start(*workspace.options(A, HANG))
    steps, live = workspace.folder.steps(2, 1), workspace.folder.live
    # Git gives up on a folder that gains a file while it is removed, so wait for the last writes.
    wait_for(
        lambda: steps.exists() and steps.read_text().count("\n") == 3 and "starting" not in live.read_text()
    )
    workspace.git(*act)
    assert child.wait(30) == 1
    if act[0] == "stash":
        workspace.git("stash", "pop", "-q")
    assert "run --tag test" in workspace.cli("status").stdout
    workspace.cli("abort", 2, "--tag", "test")
    workspace.cli("run")
    assert statuses(workspace.state) == ["kept", "kept", "reverted"]
    assert not workspace.git("status", "--porcelain")
    assert_agreement(workspace)


@pytest.mark.slow
def test_a_supervisor_stops_even_where_it_cannot_write(workspace):
    child = workspace.start(*workspace.options(HANG))
    wait_for(workspace.folder.steps(1, 1).exists)
    workspace.path.rename(workspace.path.with_name("moved"))
    child.send_signal(signal.SIGTERM)
    child.wait(30)


@pytest.mark.slow
def test_a_journal_cut_under_a_supervisor_is_restored(workspace):
    child = workspace.start(*workspace.options(A, B), "--ask", "keep")
    workspace.wait(lambda state: state.waiting())
    os.truncate(workspace.folder.journal, 100)
    workspace.cli("set", "ask", "never")
    assert child.wait() == 0
    workspace.folder.backup.unlink()
    assert statuses(workspace.state) == ["kept"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("deleted", [".", "scratch/*/worker-0"])  # the second: `rm -r` is still under way
def test_a_cache_deleted_during_a_run_is_no_crash(workspace, tmp_path, deleted):
    cache = tmp_path / "cache"
    wait = "while A < 1 and os.path.exists(__file__) and time.time() - began < 2:\n    time.sleep(0.01)\n"
    script = SCRIPT.replace('print("---")', f"began = time.time()\n{wait}open(__file__)")
    (workspace.path / "train.py").write_text(script)
    child = workspace.start(*workspace.options(A), env={"AUTORESEARCH_CACHE": str(cache)})
    wait_for(workspace.folder.steps(1, 1).exists)
    [folder] = cache.parent.glob(f"cache/{deleted}")
    shutil.rmtree(folder, ignore_errors=True)  # the supervisor removes some of the same files
    assert child.wait() == 0
    assert statuses(workspace.state) == ["kept", "kept"]
    assert '"RunDropped"' in workspace.folder.journal.read_text()


@pytest.mark.parametrize("checkout", [1, 2, 3, 4])  # the first is for the preparation
def test_a_cache_deleted_during_a_checkout_is_no_crash(workspace, tmp_path, checkout):
    cache, calls = tmp_path / "cache", tmp_path / "calls"
    script = f"""\
$REAL "$@" || exit
case " $* " in *" checkout-index "*)
    echo >> {calls}
    [ $(wc -l < {calls}) != {checkout} ] || rm -r {cache}
esac
"""
    env = with_git_shim(tmp_path, script) | {"AUTORESEARCH_CACHE": str(cache)}
    workspace.cli("run", *workspace.options(A), env=env)
    assert statuses(workspace.state) == ["kept", "kept"]
    assert not any(run.result.cause for one in workspace.state.experiments for run in one.finished())
    assert len(calls.read_text().splitlines()) > checkout


def test_a_deleted_campaigns_tag_is_free_once_its_refs_are_gone(night):
    shutil.rmtree(night.folder.path)
    for line in refs(night).splitlines():
        if "autoresearch" in line:
            night.git("update-ref", "-d", line.split()[-1])
    night.cli("run", *night.options(), "--experiments", 0)
    assert statuses(night.state) == ["kept"]


def test_revert_then_undo_keeps_the_weights_and_the_verified_gain(night, cli):
    night.folder.weights(2).write_bytes(b"weights")
    verified = headline(night.state)
    for _ in range(2):
        cli("revert", "2")
        cli("undo")
        state = night.state
        assert night.folder.weights(state.best_id).read_bytes() == b"weights"
        assert (headline(state).gain, headline(state).best_id) == (verified.gain, state.best_id)
        assert verification_run(state, 1) is None
    assert len(list(night.folder.path.glob("*/weights.safetensors"))) == 1


@pytest.mark.slow
def test_an_idea_thought_of_ahead_survives_a_kill(workspace):
    slow = SCRIPT.replace("for step", "time.sleep(2 if A + B == 2 else 0)\nfor step")
    (workspace.path / "train.py").write_text(slow)
    child = workspace.start(*workspace.options(A, B), "--ask", "always")
    wait_for(workspace.folder.saved_proposals)
    workspace.wait(lambda state: state.waiting())
    campaign = CampaignReader(workspace.folder)
    wait_for(lambda: [campaign.refresh(), *(each.phase for each in campaign.activities)].count("ready"))
    child.kill(), child.wait()
    workspace.cli("run", "--ask", "never")  # the agent has no ideas left
    assert [row.description for row in workspace.state.experiments[1:]] == [A[1], B[1]]
    assert "Thinking it over" in workspace.cli("show", 2, "--transcript").stdout
    assert not workspace.folder.saved_proposals()


def test_resume_lifts_hours_while_an_idea_is_pending(night, cli):
    CampaignClient(night.folder).send(
        c.Edit(2, night.state.best.code.commit, {"train.py": SCRIPT.replace(*C)})
    )
    cli("set", "hours", "1e-9")
    assert night.state.pending and "--hours" in cli("resume")
    assert night.state.deadline is None


def test_a_branch_checked_out_in_a_linked_worktree_is_named(night, cli, tmp_path):
    night.git("worktree", "add", "-q", str(tmp_path / "linked"), "autoresearch/test")
    assert "linked" in cli("revert", "2") and "checked out in" in cli("status")
    night.git("worktree", "remove", str(tmp_path / "linked"))
    cli("say", "hello")
    assert "checked out" not in cli("status")
    assert_agreement(night)


def test_a_linked_worktree_shares_the_backup(night, tmp_path):
    night.git("worktree", "add", "-q", str(tmp_path / "linked"))
    assert folder_for(tmp_path / "linked", "test").backup.resolve() == night.folder.backup.resolve()


def test_a_clock_set_back_does_not_shorten_the_time_elapsed(night, cli):
    lines = [json.loads(line) for line in night.folder.journal.read_text().splitlines()]
    for number, events in enumerate(lines):
        for event in events:
            event["at"] = 1e9 + 600 * number - 9 * 3600 * (number > 12)
    night.folder.journal.write_text("".join(json.dumps(events) + "\n" for events in lines))
    assert night.state.elapsed == 600 * (len(lines) - 2)
    cli("report")
    (line,) = (
        line for line in (night.folder.path / "report.md").read_text().splitlines() if "Elapsed" in line
    )
    assert " h" in line


@pytest.mark.slow
def test_a_reftable_repository_detaches_and_resumes(workspace):
    shutil.rmtree(workspace.path / ".git")
    if subprocess.run(["git", "init", "-q", "--ref-format=reftable", workspace.path]).returncode:
        pytest.skip("reftable needs git 2.45")
    workspace.cli("run", "--detach", *workspace.options(A, B), "--experiments", 1)
    workspace.wait(lambda state: state.stopped)
    workspace.cli("say", "hello")
    workspace.cli("run", "--experiments", 2)
    assert statuses(workspace.state) == ["kept"] * 3
    assert_agreement(workspace)


@pytest.mark.slow
def test_a_short_soak():
    command = [sys.executable, "-m", "benchmarks.soak", "--experiments", "30", "--kills", "10", "--seed", "1"]
    subprocess.run(command, cwd=REPOSITORY, check=True)
