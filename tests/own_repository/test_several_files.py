"""Several editable files: which they are, how agents edit them, and how edits merge and leave."""

import venv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.agents.validate import Refused, refusal
from autoresearch_tui.agents.workdir import Workdir
from autoresearch_tui.campaign.repository import editable
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.runner.own_script.toolchain import find_toolchain
from autoresearch_tui.script.edits import merged
from autoresearch_tui.script.locks import locked_text
from tests.agents.campaign import CampaignFixture
from tests.agents.scripted_model import ScriptedModel, Turn
from tests.support import PYTHON

PACKAGE = {
    "fit.py": 'from pkg.model import WIDTH\nRATE = 3\nprint("loss:", WIDTH + RATE)\n',
    "pkg/__init__.py": "",
    "pkg/model.py": "WIDTH = 3\r\n",
    "pkg/old.py": "UNUSED = 1\n",
    "pkg/weights.bin": b"\0\xff",
    "pkg/rows.csv": "1,2\n",
    "pkg/test_model.py": "assert True\n",
    ".gitignore": "out.txt\n",
}


def options(*patterns):
    files = [word for pattern in patterns for word in ("--file", pattern)]
    return [
        "--tag",
        "test",
        "--train-command",
        f"{PYTHON} fit.py",
        "--metric",
        "loss",
        "--goal",
        "min",
        *files,
    ]


def agent(*edits):
    """Each edit is a shell command."""
    cases = "".join(f"{number}) {edit}; echo idea {number};; " for number, edit in enumerate(edits))
    count = "$(grep -oE 'Ideas so far: [0-9]+' | grep -oE '[0-9]+' || echo 0)"
    return [
        "--agent",
        "command",
        "--agent-command",
        f"case {count} in {cases}esac",
        "--experiments",
        len(edits),
    ]


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("src", "src/a.py src/deep/b.cu src/data/load.py", "srcs/a.py src/../a.py src/.env src/data/x.json"),
        (".", "a.py conf/a.yaml", "tests/a.py a_test.go x.csv program.md .ci/run experiments/a/b.json"),
        ("*.py", "a.py", "pkg/a.py test_a.py conftest.py"),
        ("**/*.py", "a.py pkg/deep/a.py", "pkg/a.pyc"),
        ("conf/*", "conf/a.yaml conf/more/b.yaml", "conf"),
        ("tests", "tests/test_a.py", "tests/rows.csv"),
        ("rows/*.csv", "rows/a.csv", "rows/a.py"),
        ("run[1].py", "run[1].py", "other.py"),
    ],
)
def test_a_folder_or_glob_leaves_out_tests_and_data_unless_it_names_them(pattern, inside, outside):
    paths = [*inside.split(), *outside.split()]
    assert [path for path in paths if editable.is_editable(Settings(file=pattern), path)] == inside.split()


def test_edits_of_several_files_are_kept_reverted_and_exported(repository, tmp_path):
    work = repository(PACKAGE)
    edits = (
        "sed -i.bak 's/= 3/= 2/' fit.py pkg/model.py",
        "echo 'CUT = 1' > pkg/cut.py; rm pkg/old.py; echo x > pkg/out.txt; "
        "echo 'from . import cut, model; model.WIDTH -= cut.CUT' > pkg/__init__.py",
    )
    said = work.cli("run", *options("fit.py", "pkg"), *agent(*edits)).stdout
    assert "Agents may edit fit.py, pkg/__init__.py, pkg/model.py, pkg/old.py." in said
    assert [(row["status"], row["score"]) for row in work.json("history")] == [("kept", s) for s in (6, 4, 3)]
    changed = "M\tfit.py\nM\tpkg/__init__.py\nA\tpkg/cut.py\nM\tpkg/model.py\nD\tpkg/old.py"
    assert work.git("diff", "--name-status", "main", "autoresearch/test") == changed
    assert "export -o FOLDER" in work.cli("export", status=2).stderr
    assert "no pkg/old.py" in work.cli("export", "-o", tmp_path / "out").stdout
    assert (tmp_path / "out/pkg/model.py").read_bytes() == b"WIDTH = 2\r\n"

    work.cli("revert", 1)
    work.cli("export", "--patch", "-o", tmp_path / "series")
    work.cli("run", "--from", "test", "--tag", "next", "--experiments", 0)
    assert not work.git("diff", "autoresearch/test", "autoresearch/next")
    work.git("am", "-q", tmp_path / "series")
    assert not work.git("diff", "main", "autoresearch/test")
    assert "RATE = 3" in (work.path / "fit.py").read_text() and (work.path / "pkg/cut.py").exists()


@pytest.mark.parametrize(
    ("pattern", "said"),
    [("*.c", "has no text file that git tracks"), ("lib", "There is no lib"), ("locked.py", "line 2 has no")],
)
def test_what_cannot_be_edited_is_refused_at_the_start(repository, pattern, said):
    work = repository(PACKAGE | {"locked.py": "A = 1\n# autoresearch: lock\n"})
    assert said in work.cli("run", *options("fit.py", pattern), status=1).stderr
    assert not work.folder.path.exists()


def task_of(work, **options):
    campaign = CampaignFixture(work, **options)
    return campaign, campaign.task(files=CampaignReader(work.folder).files(campaign.commit))


@pytest.mark.parametrize("name", ["pkg/test_model.py", "pkg/rows.csv", "pkg/weights.bin", "fit.py", "new.py"])
def test_an_agent_in_a_folder_changes_nothing_else(repository, name):
    workdir = Workdir(task_of(repository(PACKAGE), file="pkg")[1])
    (workdir.folder / "pkg/model.py").write_text("WIDTH = 2\n")
    (workdir.folder / name).write_text("x = 1\n")
    with pytest.raises(Refused, match=f"also touched {name}"):
        workdir.collect()
    assert workdir.collect() == workdir.task.files | {"pkg/model.py": "WIDTH = 2\n"}


def test_a_model_edits_adds_and_deletes_files(repository):
    def edit(path, old, new):
        return "edit", {"path": path, "old": old, "new": new}

    refused = [
        edit(path, "", "x = 1") for path in ("fit.py", "pkg/weights.bin", "pkg/old.py/a.py", "pkg/out.txt")
    ]
    calls = [
        edit("pkg/model.py", "3", "2"),
        edit("./pkg/new.py", "", "A = 1\n"),
        ("delete_file", {"path": "pkg/old.py"}),
    ]
    submit = ("submit", {"description": "All three", "hypothesis": ""})
    with ScriptedModel(Turn(calls=refused), Turn(calls=[*calls, submit])) as server:
        campaign, task = task_of(
            repository(PACKAGE), file="pkg", agent="openai", base_url=server.url, model="m"
        )
        files = campaign.agent.propose(task).files
    assert files == {"pkg/__init__.py": "", "pkg/model.py": "WIDTH = 2\n", "pkg/new.py": "A = 1\n"}
    assert "`pkg/model.py` as it stands" in server.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    "script",
    [
        "# EVOLVE-BLOCK-START\nGUESS = 7\n# EVOLVE-BLOCK-END\nTRUTH = 10\n",
        "GUESS = 7\n# autoresearch: lock\nTRUTH = 10\n# autoresearch: unlock\n",
    ],
)
def test_a_locked_region_and_its_marks_cannot_be_edited(repository, script):
    task = task_of(repository({"train.py": script}))[1]
    assert refusal(task, {"train.py": script.replace("7", "9")}) is None
    assert "locked region" in refusal(task, {"train.py": script.replace("10", "7")})
    assert "locked region" in refusal(task, {"train.py": "GUESS = 9\nTRUTH = 10\n"})


def test_marks_work_in_any_language_and_not_in_prose():
    kernel = "int a;\n/* autoresearch: lock */\nint b;\n// autoresearch: unlock\nint c;\n"
    assert locked_text(kernel) == ["/* autoresearch: lock */\nint b;\n// autoresearch: unlock"]
    assert locked_text("# Write autoresearch: lock above the scorer.\n") == []


def test_a_docstring_that_an_own_script_may_read_is_code(repository):
    script = 'def lookup():\n    """Look up a city"""\n'
    task = task_of(repository({"train.py": script}))[1]
    assert refusal(task, {"train.py": script.replace("city", "city by its postcode")}) is None
    assert "only comments" in refusal(task, {"train.py": script + "# by its postcode\n"})


VERSIONS = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["x()\n", "y()\n"]))


@given(VERSIONS, VERSIONS, VERSIONS)
def test_a_merge_takes_each_file_from_the_side_that_changed_it(base, ours, theirs):
    rows = {name: (base.get(name), ours.get(name), theirs.get(name)) for name in "abc"}
    clash = any(len({*row}) == 3 for row in rows.values())
    taken = {name: other if mine == old else mine for name, (old, mine, other) in rows.items()}
    assert merged(base, ours, theirs) == (None if clash else {n: t for n, t in taken.items() if t})


@pytest.mark.slow
def test_a_merged_branch_lends_its_new_files_to_no_other_commit(repository):
    script = 'import glob\nprint("loss:", 9 - sum(int(open(f).read()) for f in glob.glob("conf/*.txt")))\n'
    workspace = repository({"fit.py": script, "conf/a.txt": "1", "conf/old.txt": "0"})
    workspace.cli("run", *options("conf"), *agent("echo 2 > conf/b.txt; rm conf/old.txt"))
    workspace.git("merge", "autoresearch/test")
    assert "changed" not in workspace.cli("verify").stdout
    workspace.cli("revert", 1)
    workspace.cli("run")
    assert [{run.score for run in one.runs} for one in workspace.state.experiments] == [{8}, {6}, {8}]


FINDER = """\
import importlib.util, sys
MAPPING = {"shop": %r}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["shop", "lib/core"])
def test_a_package_that_setuptools_installed_by_a_hook_is_imported_from_the_copy(repository, folder):
    script = 'import shop\nprint("loss:", shop.X)\n'
    workspace = repository({"scripts/fit.py": script, f"{folder}/__init__.py": "X = 2\n"})
    venv.create(workspace.path / ".venv", symlinks=True)
    packages = next(workspace.path.glob(".venv/lib/*/site-packages"))
    (packages / "__editable___shop_finder.py").write_text(FINDER % str(workspace.path / folder))
    (packages / "shop.pth").write_text("import __editable___shop_finder")
    command = "--train-command", ".venv/bin/python scripts/fit.py"
    workspace.cli("run", *options(folder), *command, *agent(f"echo X = 1 > {folder}/__init__.py"))
    assert [one.score for one in workspace.state.experiments] == [2, 1]


def test_a_project_in_a_sub_folder_runs_in_its_own_environment(tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_DEFAULT_ENV"):
        monkeypatch.delenv(name, raising=False)
    venv.create(tmp_path / "shop/.venv", symlinks=True)
    (python,) = find_toolchain("cd shop && python fit.py", tmp_path).pythons
    assert python.executable == tmp_path / "shop/.venv/bin/python"
