"""A run sees what the user's own run sees: all of the data as it is now, and no old output."""

import os
import shutil

import pytest

from autoresearch_tui.campaign.repository.git import Git
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.runner.own_script.worker_copy import COPIED, WorkerCopy, records_reads, too_large
from autoresearch_tui.runner.own_script.workspace_files import WorkspaceFiles
from tests.support import PYTHON, SCRIPT, Workspace, wait_for

SUM = """\
import glob, os
A = 1.0
print("val_bpb:", A + sum(float(open(name).read()) for name in glob.glob("data/*.txt")))
"""
BETTER, WORSE, WORST = ("A = 1.0", "A = 0.5"), ("A = ", "A = 1 + "), ("A = ", "A = 2 + ")


@pytest.fixture
def access_times(tmp_path):
    if not records_reads(tmp_path):
        pytest.skip("this file system keeps no access times")


def scores(workspace):
    return [[run.score for run in one.runs] for one in workspace.state.experiments]


def resume(workspace, *ideas):
    options = workspace.agent_options(*ideas)[:-1]
    return workspace.cli("run", *options, workspace.state.ideas + len(ideas)).stdout


def listing_of(workspace):
    return WorkspaceFiles(Settings(), workspace.path, {"train.py"}).listing()


def test_a_copy_has_real_folders_is_made_once_and_tells_what_a_run_did(repository, tmp_path, access_times):
    workspace = repository({"train.py": "old"})
    workspace.write({f"data/cats/{number}.jpg": "x" * 100 for number in range(150)} | {"small.txt": "x"})
    workspace.write({"../disk/dogs/1.jpg": "x" * 100, "deep/.env": "key"})
    (workspace.path / "data/more").symlink_to(tmp_path / "disk")
    listing, copy = listing_of(workspace), WorkerCopy(Git(workspace.path), tmp_path / "copy")
    linked = too_large(listing, {"train.py"}, 1000)
    assert len(linked) == 151 and listing.private == [workspace.path / "deep/.env"]
    with copy.at("HEAD", (), listing, linked) as usage:
        assert sum(len(names) for _, _, names in os.walk(copy.folder / "data")) == 151
        assert (copy.folder / "data/more/dogs/1.jpg").read_text() == "x" * 100
        before = (copy.folder / "data/cats/7.jpg").lstat()
        (copy.folder / "small.txt").write_text("y")
        (copy.folder / "out/deep").mkdir(parents=True)
    assert "data/more/dogs/1.jpg" in usage.read and usage.read.isdisjoint(["train.py", "small.txt"])
    assert usage.written == {"small.txt", "out"}
    assert "data/cats" in usage.listed and "deep" not in usage.listed
    with copy.at("HEAD", (), listing, linked):
        assert (copy.folder / "data/cats/7.jpg").lstat().st_ctime_ns == before.st_ctime_ns
        assert (copy.folder / "small.txt").read_text() == "x" and not (copy.folder / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "none"])
def test_a_run_finds_all_the_data_and_writes_to_none(repository, sandbox):
    script = "import pathlib\nA = 1.0\nfiles = [*pathlib.Path('data').rglob('*.txt')]\n"
    script += "print('val_bpb:', A + sum(len(one.read_text()) for one in files))\n"
    workspace = repository({"train.py": script})
    workspace.write({f"data/{number % 2}/{number}.txt": "x" for number in range(300)})
    spoil = ("A = 1.0", "A = 1.0; open('data/0/0.txt', 'w').write('spoiled')")
    workspace.cli("run", *workspace.options(spoil, WORSE), env={"AUTORESEARCH_SANDBOX": sandbox})
    assert [runs[0] for runs in scores(workspace)] == [301, 307, 302]
    assert (workspace.path / "data/0/0.txt").read_text() == "x"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_an_old_build_is_not_what_runs(repository):
    rule = "built.py: train.py\n\tcp train.py built.py\n"
    workspace = repository({"train.py": SUM, "Makefile": rule})
    workspace.write({"built.py": SUM})
    workspace.cli("run", *workspace.options(BETTER), "--train-command", f"make && {PYTHON} built.py")
    assert workspace.state.best.score == 0.5


SAVES = """\
import glob, os
A = 1.0
start = float(open("pretrained.pt").read())
if not os.path.exists("features.pkl"):
    open("features.pkl", "w").write(str(A))
if A < 2:
    open("out/step-3.pt", "w").write(open("features.pkl").read())
print("val_bpb:", start + float(open(max(glob.glob("out/*.pt"))).read()))
"""


@pytest.mark.slow
def test_old_outputs_are_left_out_and_pretrained_weights_are_not(repository, access_times):
    workspace = repository({"train.py": SAVES})
    workspace.write({"pretrained.pt": "10", "out/step-9.pt": "0.1"})
    said = workspace.cli("run", *workspace.options(WORSE, BETTER)).stdout
    assert [one.score for one in workspace.state.experiments] == [11, None, 10.5]
    assert "runs start without out/step-9.pt" in said and "out/step-9.pt" in workspace.cli("status").stdout
    assert workspace.folder.log(0, 1).read_text() == "val_bpb: 11.0\n"


@pytest.mark.slow
def test_a_cache_that_the_script_would_make_is_left_out_unless_granted(repository, access_times):
    for options, expected in (((), [11, 10.5]), (("--allow-read", "features.pkl"), [17, 17])):
        workspace = repository({"train.py": SAVES, "out/.gitkeep": ""})
        workspace.write({"pretrained.pt": "10", "features.pkl": "7"})
        workspace.cli("run", *workspace.options(BETTER), *options)
        assert [one.score for one in workspace.state.experiments] == expected


@pytest.mark.slow
def test_a_file_that_is_updated_in_place_is_an_input(repository):
    script = (
        "A = 1.0\nold = float(open('db').read())\nopen('db', 'w').write('0')\nprint('val_bpb:', A + old)\n"
    )
    script += "import os\nos.path.exists('best') and open('best').read()\nopen('best', 'w')\n"
    workspace = repository({"train.py": script})
    workspace.write({"db": "5", "best": "old"})
    workspace.cli("run", *workspace.options(BETTER))
    assert workspace.state.old_outputs == "best"
    assert [one.score for one in workspace.state.experiments] == [6, 5.5]


@pytest.mark.slow
def test_after_a_committed_fix_the_best_and_the_gain_are_measured_again(repository):
    script = "from metric import score\nA = 1.0\nprint('val_bpb:', score(A))\n"
    workspace = repository({"train.py": script, "metric.py": "def score(x): return x\n"})
    workspace.cli("run", *workspace.options(BETTER))
    workspace.write({"metric.py": "def score(x): return x / 10\n"})
    workspace.git("commit", "-qam", "Fix")
    assert "metric.py changed, so the best, #1, is measured again" in resume(workspace, WORSE)
    status = workspace.json("status")
    assert (status["best"]["id"], status["best"]["score"], status["headline"]["gain"]) == (1, 0.05, 0.05)
    assert "metric.py" in workspace.cli("status").stdout
    workspace.git("merge", "-q", "--no-edit", "autoresearch/test")
    assert workspace.git("diff", "--name-only", "HEAD^") == "train.py"


@pytest.mark.slow
def test_only_what_runs_use_counts_as_a_change(repository, access_times):
    workspace = repository({"train.py": SUM + "os.path.exists('extra') and open('extra').read()\n"})
    workspace.write({"data/a.txt": "1", "notes.txt": "one"})
    workspace.cli("run", *workspace.options(WORSE))
    workspace.write({"data/a.txt": "1", "notes.txt": "two", "scratch.py": "", "data/README.md": ""})
    assert "changed" not in resume(workspace, WORST)
    workspace.write({"data/b.txt": "-5"})
    assert "data/b.txt changed" in resume(workspace, ("A = ", "A = 3 + "))
    workspace.write({"extra": "found only by reading it"})
    assert "extra changed" in resume(workspace, ("A = ", "A = 4 + "))
    assert workspace.state.best_id == 0 and workspace.state.best.score == -3


def test_a_change_in_mid_campaign_makes_no_false_keep(repository, tmp_path):
    workspace = repository({"train.py": SUM})
    workspace.write({"data/a.txt": "9"})
    agent = f"echo 1 > {workspace.path}/data/a.txt; sed -i.bak 's/A = 1.0/A = 2.0/' train.py; echo Worse"
    options = "--agent", "command", "--agent-command", agent, "--experiments", 1
    assert "data/a.txt changed" in workspace.cli("run", *workspace.options(), *options).stdout
    assert (workspace.state.best_id, scores(workspace)[1][0]) == (0, 3)


@pytest.mark.slow
def test_data_that_keeps_changing_pauses_the_campaign(repository):
    workspace = repository({"train.py": SUM.replace("A = 1.0", "A = 1.0  # tune: 0.1..10 log")})
    workspace.write({"data/a.txt": "9"})
    workspace.start(*workspace.options())
    workspace.wait(lambda state: state.best)
    seen = set()

    def change_again(state):
        if state.software not in seen:
            seen.add(state.software)
            workspace.write({"../new": str(state.software)})
            (workspace.path.parent / "new").replace(workspace.path / "data/a.txt")
        return state.pause

    assert "data/a.txt, which keeps changing" in workspace.wait(change_again).pause.reason


# Loaded by the supervisor. Its first copy of data/a.txt meets the file while it is saved again, unchanged.
SAVES_DURING_COPY = """\
import os, pathlib, shutil

def copy(original, place, copy=shutil.copy):
    if not str(original).endswith("data/a.txt"):
        return copy(original, place)
    shutil.copy, file, part = copy, pathlib.Path(original), os.environ["SAVED_SO_FAR"]
    whole = file.read_text()
    file.unlink() if part == "no file" else file.write_text(part)
    try:
        return copy(original, place)
    finally:
        file.write_text(whole)

shutil.copy = copy
"""


@pytest.mark.slow
@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("part", ["", "1", "no file"])
def test_a_file_that_is_copied_half_saved_gives_no_score_and_no_crash(repository, tmp_path, resumed, part):
    workspace = repository({"train.py": SUM})
    workspace.write({"data/a.txt": "19", "../hook/sitecustomize.py": SAVES_DURING_COPY})
    if resumed:
        workspace.cli("run", *workspace.options(WORSE), "--experiments", 0)
    env = {"PYTHONPATH": str(tmp_path / "hook"), "SAVED_SO_FAR": part}
    said = workspace.cli("run", *workspace.options(WORSE), env=env).stdout
    assert [set(runs) for runs in scores(workspace)] == [{20}, {21}]
    assert "data/a.txt changed" in said


READS_TWICE = """\
import time
A = 1.0
first = open("large").read(1)
print("began", flush=True)
while (second := open("large").read(1)) == "0":
    time.sleep(0.01)
assert first == second
print("val_bpb:", A + float(first))
"""


@pytest.mark.slow
def test_a_large_file_that_changes_under_the_baseline_is_not_its_crash(repository, access_times):
    workspace = repository({"train.py": READS_TWICE})
    workspace.write({"large": "0"})
    os.truncate(workspace.path / "large", COPIED + 1)
    child = workspace.start(*workspace.options(WORSE))
    log = workspace.folder.log(0, 1)
    wait_for(lambda: log.exists() and "began" in log.read_text())
    with (workspace.path / "large").open("r+") as file:
        file.write("7")
    assert child.wait() == 0
    assert [set(runs) for runs in scores(workspace)] == [{8}, {9}]


@pytest.mark.slow
@pytest.mark.parametrize("data", ["9", "8"])
def test_from_runs_nothing_again_unless_the_conditions_differ(repository, data):
    workspace = repository({"train.py": SUM})
    workspace.write({"data/a.txt": "9"})
    workspace.cli("run", *workspace.options(BETTER, WORSE))
    refusal = workspace.cli("run", "--metric", "loss", status=1).stderr
    assert "new --tag" in refusal and "--from test" in refusal
    workspace.write({"data/a.txt": data})
    workspace.tag = "next"
    workspace.cli("run", *workspace.options(WORSE, WORST), "--from", "test", "--experiments", 1)
    assert workspace.state.experiments[1].description == ("A = 2 +" if data == "9" else "A = 1 +")
    assert workspace.state.inherited == ("kept: A = 0.5", "reverted: A = 1 +")


def test_a_granted_folder_that_has_the_script_keeps_its_other_files(repository):
    workspace = repository({"exp/fit.py": "", "exp/rows.txt": "1", "out/old.txt": ""})
    settings = Settings(train_command="true", file="exp/fit.py", allow_write=("exp", "out"))
    listing = WorkspaceFiles(settings, workspace.path, {"exp/fit.py", "out/old.txt"}).listing()
    assert "exp/rows.txt" in listing.files and [*listing.links] == ["out"]


@pytest.mark.slow
def test_a_check_that_passes_only_on_an_old_output_fails_at_the_baseline(repository):
    workspace = repository({"train.py": SUM + "open('model.json', 'w').write('new')\n"})
    workspace.write({"model.json": "old"})
    failure = workspace.cli("run", *workspace.options(BETTER), "--check", "cat model.json", status=1).stderr
    assert "fails --check" in failure and "Runs start without model.json" in failure


@pytest.mark.slow
@pytest.mark.parametrize(("link", "target"), [("data/test", "../rows/test"), ("data", "../disk")])
def test_held_out_data_behind_a_link_is_for_its_command_alone(repository, link, target):
    script = SUM + "assert not glob.glob('**/held.txt', recursive=True)\n"
    workspace = repository({"train.py": script, "rows/test/held.txt" if "/" in link else "rows/a": "7"})
    workspace.write({"../disk/test/held.txt": "7"})
    (workspace.path / link).parent.mkdir(exist_ok=True)
    (workspace.path / link).symlink_to(target)
    held_out = "--holdout-command", "echo val_bpb: $(cat data/test/held.txt)", "--holdout-path", "data/test"
    agent = "find . -name held.txt | grep . || sed -i.bak 's/A = 1.0/A = 0.5/' train.py; echo Less"
    options = "--agent", "command", "--agent-command", agent, "--experiments", 1
    workspace.cli("run", *workspace.options(), *held_out, *options)
    assert workspace.state.best_id == 1 and workspace.json("status")["holdout"]["best"] == 7


@pytest.mark.slow
def test_the_first_file_beside_the_script_counts_as_a_change(tmp_path):
    script = SCRIPT.replace("C = 1.0", 'C = len(open("x").read()) if os.path.exists("x") else 0')
    workspace = Workspace.of(tmp_path / "work", {"train.py": script})
    workspace.cli("run", *workspace.options(), "--experiments", 0)
    workspace.write({"x": "12345"})
    assert workspace.json("try", "A=0.5", "--wait")["status"] == "kept"
