"""What a campaign starts from, and the copies that runs and agents get, in repositories of each kind."""

import hashlib
import os
import shutil
import subprocess

import pytest

from autoresearch_tui.agents.prompt import read_program
from autoresearch_tui.agents.workdir import Workdir
from autoresearch_tui.campaign.repository.checkout import Checkout
from autoresearch_tui.campaign.repository.git import Git
from autoresearch_tui.campaign.repository.uncommitted import starting_commit
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.errors import UserError
from autoresearch_tui.runner.builtin.forkserver import RunDirectory
from autoresearch_tui.supervisor import start
from autoresearch_tui.supervisor.storage import commits, writer
from tests.agents.campaign import CampaignFixture
from tests.support import SCRIPT, Workspace

OWN = Settings(file="train.py", train_command="python train.py")


def write(workspace, files, *, commit=False):
    for name, text in files.items():
        (workspace.path / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.path / name).write_text(text)
    if commit:
        workspace.git("add", ".")
        workspace.git("commit", "-qm", "More")
    return workspace.git("rev-parse", "HEAD")


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if not path.is_dir()
    }


@pytest.mark.parametrize(
    ("settings", "taken", "left"),
    [
        (OWN, "gone.py, model.py, train.py, trainer/layers.py", ".env, README.md"),
        (Settings(), "trainer/layers.py", ".env, README.md, gone.py, model.py, train.py"),
    ],
)
def test_only_needed_changes_are_committed_and_all_are_named(workspace, settings, taken, left):
    changed = (".env", "README.md", "model.py", "program.md", "train.py", "trainer/layers.py")
    write(workspace, dict.fromkeys((*changed, "gone.py", "trainer/train.py"), "old"), commit=True)
    write(workspace, dict.fromkeys((*changed, "untracked.py"), "new"))
    (workspace.path / "gone.py").unlink()
    commit, remarks = starting_commit(Git(workspace.path), settings)
    assert workspace.git("diff", "--name-only", "HEAD", commit).split() == taken.split(", ")
    assert (f"changes to {taken}." in remarks[0], f"changes to {left} are left" in remarks[1]) == (True, True)


def test_an_agent_gets_no_file_of_keys_and_no_large_file(workspace):
    names = (".env", "conf/secrets.yaml", "credentials/__init__.py")
    write(workspace, dict.fromkeys(names, "x") | {"data.csv": "x" * 6_000_000}, commit=True)
    folder = Workdir(CampaignFixture(workspace).task()).folder
    assert sorted(contents(folder)) == ["credentials/__init__.py", "program.md", "train.py"]


def test_a_checkout_writes_only_what_the_edit_or_the_last_run_changed(workspace, tmp_path):
    first = write(workspace, {f"data/{name}": name for name in ("same", "edited", "deleted")}, commit=True)
    git = Git(workspace.path)
    checkout, second = Checkout(git, tmp_path / "copy"), git.commit(first, {"train.py": b"new"}, "Edit")
    with checkout.at(first) as folder:
        expected, untouched = contents(folder) | {"train.py": "new"}, (folder / "data/same").stat()
        before = (folder / "data/edited").stat()
        (folder / "data/edited").write_text("EDITED")
        os.utime(folder / "data/edited", ns=(before.st_atime_ns, before.st_mtime_ns))
        (folder / "data/deleted").unlink()
        (folder / "data/deleted").symlink_to(workspace.path)
        (folder / ".git").mkdir()
        (folder / ".git/output").touch()
    assert sorted(contents(folder)) == ["data/same", "program.md", "train.py"]
    with checkout.at(second):
        assert contents(folder) == expected
        assert (folder / "data/same").stat().st_ctime_ns == untouched.st_ctime_ns
    shutil.rmtree(folder)
    with checkout.at(second):
        assert contents(folder) == expected


@pytest.mark.parametrize("ending", [RunDirectory.clear, RunDirectory.close])
def test_the_built_in_trainer_gives_the_checkout_its_files_back(workspace, tmp_path, ending):
    commit, written = write(workspace, {"data/large": "x"}, commit=True), set()
    checkout = Checkout(Git(workspace.path), tmp_path / "copy")
    for _ in range(2):
        with checkout.at(commit) as folder:
            written.add((folder / "data/large").stat().st_ctime_ns)
            directory = RunDirectory(tmp_path)
            directory.move_in(folder)
            ending(directory)
        directory.close()
    assert len(written) == 1


def test_lfs_files_come_from_what_was_fetched_and_nothing_is_downloaded(workspace, tmp_path):
    def pointer(text):
        name = hashlib.sha256(text.encode()).hexdigest()
        return name, f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize {len(text)}\n"

    (name, fetched), (_, unfetched) = pointer("weights"), pointer("more weights")
    files = {".gitattributes": "*.bin filter=lfs\n", "a.bin": fetched, "b.bin": unfetched}
    commit = write(
        workspace, files | {f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}": "weights"}, commit=True
    )
    for setting, value in (("process", "false"), ("smudge", "false"), ("required", "true")):
        workspace.git("config", f"filter.lfs.{setting}", value)  # as when a download fails
    Git(workspace.path).export(commit, tmp_path / "copy")
    assert [(tmp_path / "copy" / name).read_text() for name in ("a.bin", "b.bin")] == ["weights", unfetched]


def test_a_sparse_blobless_clone_starts_commits_and_packs(workspace, tmp_path):
    write(workspace, {"elsewhere/big.txt": "never fetched"}, commit=True)
    workspace.git("config", "uploadpack.allowFilter", "true")
    clone = Workspace(tmp_path / "clone")
    command = ["git", "clone", "-q", "--filter=blob:none", "--sparse", workspace.path.as_uri(), clone.path]
    subprocess.run(command, check=True, env=os.environ | {"GIT_NO_LAZY_FETCH": "0"})
    write(clone, {"train.py": "changed"})
    git = Git(clone.path)
    first, _ = starting_commit(git, OWN)
    second = git.commit(first, {"train.py": b"edited"}, "Edit")
    git.pack(first, [second])
    git.export(second, tmp_path / "copy")
    assert contents(tmp_path / "copy") == {"program.md": "Lower the score.\n", "train.py": "edited"}
    assert list(git.sizes(second)) == ["program.md", "train.py"]
    assert "elsewhere/big.txt" in clone.git("ls-tree", "-r", "--name-only", second)


def test_a_script_in_a_submodule_is_refused_with_the_fix(workspace, tmp_path):
    inner = Workspace.create(tmp_path / "inner")
    workspace.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(inner.path), "lib")
    with pytest.raises(UserError, match=r"lib, a submodule .* Start inside it"):
        start.check_script(workspace.path, Settings(file="lib/train.py", train_command="python lib/train.py"))
    commit, _ = starting_commit(git := Git(workspace.path), OWN)
    checkout = Checkout(git, tmp_path / "copy")
    for _ in range(2):
        with checkout.at(commit) as folder:
            assert (folder / "lib").is_dir()


def test_loose_objects_are_packed_as_a_campaign_grows(workspace, monkeypatch):
    def loose():
        return int(workspace.git("count-objects").split()[0])

    monkeypatch.setattr(writer, "PACK_EVERY", 3)
    CampaignFixture(workspace)
    users_own = loose()
    with writer.writing(workspace.folder) as campaign:
        for number in (1, 2):
            assert loose() > users_own
            campaign.record(
                commits.opened(
                    campaign.campaign, {"train.py": f"{SCRIPT}D = {number}\n"}, "Add", author="user"
                )
            )
    assert loose() == users_own
    workspace.git("fsck", "--strict")


@pytest.mark.slow
def test_a_project_in_a_subfolder_has_its_own_orders_and_options(workspace):
    options = "tag = 'test'\nmax-cost = 3\nfile = 'src/train.py'\ntrain-command = 'echo val_bpb: 1'\n"
    files = {"program.md": "The project's orders.", "autoresearch.toml": options, "src/train.py": SCRIPT}
    write(workspace, {f"proj/{name}": text for name, text in files.items()})
    write(workspace, {"autoresearch.toml": "max-cost = 9\ntrials = false\n"})
    workspace.cli("-C", workspace.path / "proj", "run", "--experiments", 0)
    settings = workspace.state.settings
    assert (settings.max_cost, settings.trials, settings.file) == (3, False, "proj/src/train.py")
    assert read_program(CampaignReader(workspace.folder)) == "The project's orders."
