"""Patches, and sharing a campaign with the commands that docs/report.md gives."""

import itertools
import re
import shutil
import subprocess

import msgspec
import pytest

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.repository.refs import note_for, notes_ref
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.cli.output import history_rows
from autoresearch_tui.errors import UserError
from autoresearch_tui.importers.clone import FETCH
from autoresearch_tui.importers.open import open_path
from autoresearch_tui.report.export import best_code, patch_series
from autoresearch_tui.report.write import write_report
from autoresearch_tui.supervisor.storage import commits
from tests.support import REPOSITORY, Workspace


def cloned(source, path):
    subprocess.run(["git", "clone", "-q", "--no-local", source, path], check=True)
    return Workspace(path)


def best_script(campaign):
    return best_code(campaign)[campaign.state.settings.file]


def applied(campaign, folder):
    """The subjects that `git am` commits, once it is seen to arrive at the best script."""
    (folder / "series.mbox").write_bytes(patch_series(campaign).encode())
    copy = Workspace(shutil.copytree(campaign.folder.workspace, folder / "copy"))
    copy.git("checkout", "-q", "--detach", campaign.state.start)
    copy.git("am", "-q", str(folder / "series.mbox"))
    assert (copy.path / campaign.state.settings.file).read_bytes() == best_script(campaign)
    return copy.git("log", "--reverse", "--format=%s", f"{campaign.state.start}..").splitlines()


def imagined(finished, folder, start, *scripts):
    """A campaign that starts from one script and keeps the others in turn, each with its description."""
    copy = Workspace(shutil.copytree(finished.path, folder / "imagined"))
    campaign = CampaignReader(copy.folder)
    state = campaign.state
    state.experiments, state.best_history, state.best_id = [], [], None
    state.start = campaign.git.commit(state.start, {"train.py": start}, "Start")
    for number, (script, description) in enumerate(scripts):
        opened = commits.opened(
            campaign, {"train.py": script}, description, author="x", kind="idea" if number else "baseline"
        )
        fold(state, [opened, e.Decided(number, "kept", "judge", "---\nFrom: x"), e.Promoted(number)])
    return campaign


def test_a_reverted_keep_and_its_revert_are_left_out(finished, tmp_path):
    campaign = CampaignReader(finished.folder)
    assert applied(campaign, tmp_path) == ["A = 0.5", "B = 0.875"]
    assert b"A = 0.5\nB = 0.875\nC = 1.0\n" in best_script(campaign)


@pytest.mark.parametrize(
    "start", [b"A = 1\nB = 1\n", b"\xef\xbb\xbfA = 1\r\nB = 1\r\n", b"A = 1\nB = 1", b"# \xe9\n"]
)
def test_sizing_comes_first_and_any_file_or_subject_survives(finished, tmp_path, start):
    subject = "Réduire B, " * 9 + "=?utf-8?q?x?="
    campaign = imagined(finished, tmp_path, start, ("A = 2\nB = 1\n", "baseline"), ("A = 2\nB = 0", subject))
    assert applied(campaign, tmp_path) == ["Start from the baseline's sizes and code", subject]


def test_a_keep_that_others_built_on_stays_with_its_revert(finished, tmp_path):
    scripts = ("A = 1\n", "baseline"), ("A = 2\n", "two"), ("A = 3\n", "three")
    campaign = imagined(finished, tmp_path, b"A = 1\n", *scripts)
    campaign.state.experiments[1].status = "reverted"
    assert applied(campaign, tmp_path) == ["two", "three"]


def test_with_no_change_there_is_no_patch(finished, tmp_path):
    with pytest.raises(UserError, match="no patch"):
        patch_series(imagined(finished, tmp_path, b"A = 1\n", ("A = 1\n", "baseline")))


def test_the_documented_commands_share_a_whole_campaign(finished, tmp_path):
    manual = (REPOSITORY / "docs" / "report.md").read_text(encoding="utf-8")
    push, fetch = (re.search(f"^git {verb} .*", manual, re.MULTILINE)[0] for verb in ("push", "fetch"))
    assert fetch == FETCH
    mine = Workspace(shutil.copytree(finished.path, tmp_path / "mine"))
    mine.git("init", "-q", "--bare", "-b", "main", str(tmp_path / "hub"))
    mine.git("remote", "add", "origin", str(tmp_path / "hub"))
    mine.git("push", "-q", "origin", "main")
    subprocess.run(push.replace("TAG", finished.tag), shell=True, cwd=mine.path, check=True)

    theirs = cloned(tmp_path / "hub", tmp_path / "theirs")
    plain = open_path(theirs.path, None, None)
    assert [each.id for each in plain.state.experiments if each.promoted] == [0, 1, 3, 5, 6]
    assert FETCH in plain.warnings[0] and "+A = 0.5" in plain.diff(plain.state.experiments[1])

    subprocess.run(fetch, shell=True, cwd=theirs.path, check=True)
    whole, original = open_path(theirs.path, None, None), CampaignReader(finished.folder)
    shared = ("id", "status", "score", "commit", "description", "reason", "by", "evidence", "kind", "base")
    assert [[row[key] for key in shared] for row in history_rows(whole.state)] == [
        [row[key] for key in shared] for row in history_rows(original.state)
    ]
    assert (whole.state.best_history, whole.warnings) == (original.state.best_history, [])
    assert [*map(whole.diff, whole.state.experiments)] == [*map(original.diff, original.state.experiments)]
    assert "+A = 0.5" in write_report(whole, tmp_path, None)[1].read_text(encoding="utf-8")
    with pytest.raises(UserError, match="Did you mean test"):
        open_path(theirs.path, None, None, "tset")


def test_a_clone_shows_the_later_verdict_of_an_experiment_that_has_two(finished, tmp_path):
    mine = Workspace(shutil.copytree(finished.path, tmp_path / "mine"))
    state = mine.state
    kept = state.experiments[1]
    tree = f"{kept.code.commit}^{{tree}}"
    commits = (mine.git("commit-tree", tree, "-m", f"Replaced {n}") for n in itertools.count())
    replaced = next(commit for commit in commits if commit > kept.code.commit)  # git lists notes by hash
    overruled = msgspec.structs.replace(note_for(state, kept), status="crashed", decided=kept.decided - 1)
    text = msgspec.json.encode(overruled).decode()
    mine.git("notes", "--ref", notes_ref(mine.tag), "add", "-m", text, replaced)
    shutil.rmtree(mine.path / "experiments")
    row = open_path(mine.path, None, None).state.experiments[1]
    assert (row.status, row.code.commit) == (kept.status, kept.code.commit)
