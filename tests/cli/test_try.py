"""`try`, in each of its forms, and ideas in words."""

import json
import subprocess

import pytest
import yaml

from autoresearch_tui.campaign.settings import changed
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.campaign.user_edits import NoEdit, UserEdits
from autoresearch_tui.cli.main import main
from autoresearch_tui.errors import UserError
from tests.support import AUTORESEARCH, PYTHON, SCRIPT, Workspace

CONFIG = "lr: 0.1\nname: adam\nmodel:\n  lr: 0.2\n  widths: [8, 8]\n  bias: true\n"
SCORE = 'print(f"val_bpb: {A + B + C:.6f}")'


def best_script(workspace):
    return workspace.git("show", "autoresearch/test:train.py") + "\n"


def tried(workspace, *arguments):
    return workspace.json("try", *arguments, "--wait")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A stopped campaign on two files, whose best has A = 0.5."""
    workspace = Workspace.of(
        tmp_path_factory.mktemp("try") / "work",
        {"train.py": SCRIPT, "config.yaml": CONFIG, "fixed.py": "X = 1\n"},
    )
    workspace.cli("run", *workspace.options(("A = 1.0", "A = 0.5")), "--file", "config.yaml")
    return workspace


@pytest.fixture
def user(shared):
    yield UserEdits(CampaignReader(shared.folder))
    shared.git("checkout", ".")


@pytest.mark.parametrize(
    ("typed", "path", "line"),
    [
        ("B=2**-3", "train.py", "B = 2**-3"),
        ("GATE=open", "train.py", "GATE = 'open'"),
        ("GATE=12", "train.py", "GATE = '12'"),
        ("lr=3e-4", "config.yaml", "lr: 0.0003"),
        ("model.lr=1e-5", "config.yaml", "  lr: 1.0e-5"),
        ("config.yaml:name=sgd", "config.yaml", "name: sgd"),
        ("widths=[4, 2]", "config.yaml", "  widths: [4, 2]"),
        ("bias=False", "config.yaml", "  bias: false"),
    ],
)
def test_a_value_is_written_as_its_file_spells_it(user, typed, path, line):
    files = user.of_values([typed]).files
    assert {*files[path].splitlines()} - {*user.files[path].splitlines()} == {line}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["GATES=x"], 2, "Did you mean GATE?"),
        (["B=fast"], 2, "B is 1.0 now"),
        (["B="], 2, "B is 1.0 now"),
        (["B=1", "B=2"], 2, "twice"),
        (["use", "momentum"], 2, "say --once"),
        (["missing.py"], 2, "neither"),
        (["fixed.py"], 2, "not editable"),
        (["A=0.5"], 1, "same code as the best"),
        ([], 1, "no edit to try"),
    ],
)
def test_mistakes_open_nothing(shared, monkeypatch, capsys, arguments, status, words):
    monkeypatch.chdir(shared.path)
    assert main(["try", *arguments]) == status
    assert words in capsys.readouterr().err
    assert len(shared.state.experiments) == 2


def test_a_changed_seed_or_locked_region_runs_only_when_forced_and_its_keep_is_flagged(
    tmp_path, monkeypatch, capsys
):
    locked = "SEED = 1\n# autoresearch: lock\nC = 1.0\n# autoresearch: unlock\n"
    workspace = Workspace.create(tmp_path / "work", SCRIPT.replace("C = 1.0\n", locked))
    workspace.cli("run", *workspace.options(), "--experiments", 0)
    monkeypatch.chdir(workspace.path)
    for value, words in (("SEED=2", "changes the seed"), ("C=0.5", "locked region of train.py")):
        assert main(["try", value]) == 1
        assert words in capsys.readouterr().err
    assert len(workspace.state.experiments) == 1
    row = tried(workspace, "C=0.5", "--force")
    assert row["status"] == "kept" and "locked region" in row["flag"]


def test_an_edit_of_the_start_or_of_the_best_lands_on_the_best(shared, user):
    wanted = user.files["train.py"].replace("C = 1.0", "C = 0.1")
    for text in (SCRIPT.replace("C = 1.0", "C = 0.1"), wanted):
        shared.write({"train.py": text})
        assert user.on_disk().files["train.py"] == wanted
        assert user.of_file("/elsewhere/idea.py", text.encode()).files["train.py"] == wanted
    shared.write({"train.py": SCRIPT.replace("A = 1.0", "A = 0.1")})
    assert "A = 0.1" in user.on_disk().files["train.py"]
    shared.write({"train.py": user.files["train.py"]})
    with pytest.raises(NoEdit, match="the best, #1"):
        user.on_disk()


def test_a_copy_that_a_glob_has_too_replaces_its_original_and_an_empty_file_none(user, monkeypatch):
    monkeypatch.setattr(user.state, "settings", changed(user.state.settings, {"file": ["*.py", "*.yaml"]}))
    text = user.files["train.py"].replace("C = 1.0", "C = 0.1")
    assert user.of_file("idea.py", text.encode()).files == user.files | {"train.py": text}
    assert user.of_file("new.py", b"Y = 2\n").files == user.files | {"new.py": "Y = 2\n"}
    with pytest.raises(UserError, match="does not look like a copy"):
        user.of_file("/elsewhere/idea.py", b"")


@pytest.mark.parametrize("end", ["\r\n", "\n"])
def test_a_patch_may_have_windows_line_ends_and_lack_the_last(user, end):
    lines = (
        "--- a/train.py",
        "+++ b/train.py",
        "@@ -5,3 +5,3 @@",
        " B = 1.0",
        "-C = 1.0",
        "+C = 0.1",
        ' GATE = ""',
    )
    assert "\nC = 0.1\nGATE" in user.of_patch("p", end.join(lines).encode()).files["train.py"]


def test_patches(shared, user):
    def patch(path, text, *options):
        shared.git("checkout", ".")
        shared.write({path: text})
        return subprocess.check_output(["git", "diff", *options], cwd=shared.path)

    for options in ([], ["--no-prefix"]):
        edit = user.of_patch("p", patch("train.py", SCRIPT.replace("B = 1.0", "B = 0.1"), *options))
        assert "A = 0.5\nB = 0.1\n" in edit.files["train.py"]
    with pytest.raises(UserError, match=r"changes fixed\.py; only"):
        user.of_patch("p", patch("fixed.py", "X = 2\n"))
    with pytest.raises(UserError, match="does not apply"):
        user.of_patch("p", patch("train.py", SCRIPT.replace("B = 1.0", "B = 0.1")).replace(b"C = ", b"D = "))


@pytest.mark.slow
def test_a_campaign_with_no_agent_is_driven_by_try_and_stays_stopped(workspace):
    workspace.cli("run", *workspace.options(), "--experiments", 0)
    workspace.cli("pause")
    row = tried(workspace, "A=0.5", "-m", "Halve A")
    assert row == workspace.json("history")[1]
    assert (row["status"], row["description"], row["author"]) == ("kept", "Halve A", "user")
    assert workspace.json("try", "B=0.1")["status"] == "pending"
    assert tried(workspace, "C=2")["status"] == "reverted"
    assert [each.status for each in workspace.state.experiments] == ["kept", "kept", "pending", "reverted"]
    assert workspace.json("status")["state"] == "stopped"
    assert workspace.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_each_edit_on_disk_is_told_from_the_last_that_was_kept(workspace):
    workspace.cli("run", *workspace.options(("B = 1.0", "B = 0.5")))
    for factor in ("0.9", "0.8"):
        workspace.write({"train.py": SCRIPT.replace(SCORE, f"C *= {factor}\n{SCORE}")})
        assert tried(workspace)["status"] == "kept"
        assert best_script(workspace) == SCRIPT.replace("B = 1.0", "B = 0.5").replace(
            SCORE, f"C *= {factor}\n{SCORE}"
        )
    assert "your edit #3" in workspace.cli("try", status=1).stderr

    workspace.git("checkout", ".")
    workspace.git("merge", "-q", "autoresearch/test")
    assert tried(workspace, "B=0.25")["status"] == "kept"
    workspace.write({"train.py": (workspace.path / "train.py").read_text().replace("A = 1.0", "A = 0.5")})
    assert tried(workspace)["score"] == pytest.approx(0.5 + 0.25 + 0.8)


@pytest.mark.slow
def test_waiting_for_a_running_supervisor(workspace):
    workspace.start(*workspace.options(), "--ask", "always")
    workspace.wait(lambda state: state.waiting())
    command = [*AUTORESEARCH, "try", "C=0.125", "--wait", "--json"]
    with subprocess.Popen(command, cwd=workspace.path, stdout=subprocess.PIPE) as child:
        workspace.wait(lambda state: state.experiments[2].question)
        workspace.cli("approve", 2)
        assert json.load(child.stdout)["status"] == "kept"
    assert workspace.json("status")["state"] != "stopped"


@pytest.mark.slow
def test_tries_at_once_after_the_time_is_up_and_one_that_is_stopped(workspace):
    def started(value):
        command = [*AUTORESEARCH, "try", value, "--wait", "--json"]
        workspace.children.append(subprocess.Popen(command, cwd=workspace.path, stdout=subprocess.PIPE))
        return workspace.children[-1]

    workspace.cli("run", *workspace.options(), "--experiments", 0)
    workspace.cli("set", "hours", 1e-9)
    gated = started("GATE=open")
    workspace.wait(lambda state: state.experiments[1].running)
    crashing = started("B='text'")
    workspace.wait(lambda state: state.experiments[2])
    workspace.cli("abort", 1)
    assert [json.load(child.stdout)["status"] for child in (gated, crashing)] == ["reverted", "crashed"]

    gated = started("GATE=shut")
    workspace.wait(lambda state: state.experiments[3].running)
    workspace.cli("stop")
    assert gated.wait() == 1
    assert workspace.state.experiments[3].status == "pending"


@pytest.mark.slow
def test_each_queued_idea_is_in_one_prompt(workspace, tmp_path):
    agent = tmp_path / "echo.py"
    agent.write_text(
        "import sys, time\n"
        f"open({str(tmp_path / 'prompts')!r}, 'a').write(sys.stdin.read() + '\\0')\n"
        "open('train.py', 'a').write(f'D = {time.time_ns()}\\n')\n"
    )
    options = *workspace.options(), "--agent", "command", "--agent-command", f"{PYTHON} {agent}"
    workspace.cli("run", *options, "--experiments", 0)
    for words in (
        ["--once", "apples"],
        ["--once", "limes"],
        ["pears"],
        ["--once", "plums"],
        ["--withdraw", 2],
    ):
        workspace.cli("say", *words)
    workspace.cli("run", "--experiments", 3)
    prompts = (tmp_path / "prompts").read_text().split("\0")[:-1]
    heard = [[word for word in ("apples", "limes", "pears", "plums") if word in text] for text in prompts]
    assert heard == [["apples", "pears"], ["pears", "plums"], ["pears"]]
    assert [message["text"] for message in workspace.json("status")["messages"]] == ["pears"]


def test_the_skill_has_the_standard_form(tmp_path):
    assert main(["skill", str(tmp_path)]) == 0
    (path,) = tmp_path.glob("*/SKILL.md")
    head = yaml.safe_load(path.read_text().split("---\n")[1])
    assert head["name"] == path.parent.name
    assert 0 < len(head["description"]) <= 1024
    path.write_text("mine")
    assert main(["skill", str(tmp_path)]) == 1
    assert path.read_text() == "mine"
