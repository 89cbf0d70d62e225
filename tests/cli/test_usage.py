"""Mistakes get one sentence that names the cause, and leave nothing behind."""

import pytest

from autoresearch_tui.cli.main import main
from tests.support import PYTHON, REPOSITORY, Workspace

OWN = ["--train-command", f"{PYTHON} train.py"]


@pytest.fixture
def fails(workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace.path)

    def fails(status, *arguments):
        assert main(arguments) == status
        assert not (workspace.path / "experiments").exists()
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return fails


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["run", "--budgit", "5"], 2, "Did you mean --budget?"),
        (["--experimants=5"], 2, "Did you mean --experiments?"),
        (["histroy"], 2, "Did you mean history?"),
        (["run", "--budget", "0"], 2, "> 0"),
        (["run", "--budget", "nan"], 2, "--budget"),
        (["run", "--agent", "gpt"], 2, "tuner"),
        (["run", "--tag", "../up"], 2, "A tag is"),
        (["run", "--base-url", "http://me:key@localhost/v1"], 2, "OPENAI_API_KEY"),
        (["run", *OWN, "--file", "train.py", "--agent", "command"], 2, "--agent-command"),
        (["run", *OWN, "--file", "missing.py"], 1, "no missing.py"),
        (["run", *OWN, "--file", "/etc/passwd"], 1, "outside the workspace"),
        (["run", "--train-command", "HF_TOKEN=hf_abcdefghijklmnopq python t.py"], 2, "--allow-env HF_TOKEN"),
        (["--hours", "1", "resume"], 2, "Unrecognized arguments: --hours"),
        (["--tag", "set", "run", "--budget", "0"], 2, "> 0"),
        (["revert"], 2, "ID"),
        (["status"], 1, "no campaign"),
        (["history", "nowhere.tsv"], 1, "nowhere.tsv"),
        (["init", "train.py/new"], 1, ": Not a directory."),
        (["-C", "nowhere", "status"], 2, "nowhere"),
        ([], 2, "needs a terminal"),
    ],
)
def test_mistakes(fails, arguments, status, words):
    assert words in fails(status, *arguments)


@pytest.mark.parametrize(
    ("text", "words"),
    [("budgit = 5", "Did you mean budget?"), ("ask = 'often'", "never"), ("budget = ", "line 1")],
)
def test_mistakes_in_the_settings_file(workspace, fails, text, words):
    (workspace.path / "autoresearch.toml").write_text(text + "\n")
    line = fails(2, "run")
    assert line.startswith("autoresearch.toml")
    assert words in line


def test_an_oversized_script_is_refused(workspace, fails):
    (workspace.path / "train.py").write_text("A = 1\n" * 200_000)
    assert "limit of 1,000,000" in fails(1, "run", *OWN, "--file", "train.py")


def test_a_branch_of_the_users_is_never_taken_over(workspace, fails):
    workspace.git("branch", "autoresearch/test")
    assert "taken" in fails(1, "run", *workspace.options())


def test_the_command_line_outranks_a_settings_file_saved_on_windows(workspace):
    text = f"tag = 'test'\ntrain-command = \"{OWN[1]}\"\nfile = 'train.py'\nexperiments = 9\nmax_cost = 3\n"
    (workspace.path / "autoresearch.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    workspace.cli("run", "--experiments", 0)
    assert (workspace.state.settings.max_cost, len(workspace.state.experiments)) == (3, 1)


def test_init_makes_a_clean_repository_and_overwrites_nothing(tmp_path):
    workspace = Workspace(tmp_path / "new")
    assert main(["init", str(workspace.path)]) == 0
    assert workspace.git("status", "--porcelain") == ""
    script = workspace.path / "trainer/train.py"
    assert script.read_bytes() == (REPOSITORY / "trainer/train.py").read_bytes()
    script.write_text("mine")
    assert main(["init", str(workspace.path)]) == 1
    assert script.read_text() == "mine"


def test_outside_text_reaches_the_terminal_as_text(workspace):
    workspace.cli(
        "run", *workspace.options(("A = 1.0", "A = 0.5; print('\\x1b[2J\u202e')  # \x1b]0;x\x07 [/b]"))
    )
    for arguments in (
        ["history"],
        ["status"],
        ["show", 1],
        *(["show", 1, f"--{p}"] for p in ("diff", "log", "transcript")),
    ):
        output = workspace.cli(*arguments).stdout
        assert output
        assert not {"\x1b", "\x07", "\u202e"} & set(output)


def test_a_folder_of_the_users_is_never_taken_over(workspace):
    workspace.folder.path.mkdir(parents=True)
    workspace.folder.results.write_text("mine")
    assert "taken" in workspace.cli("run", *workspace.options(), status=1).stderr
    assert [path.read_text() for path in workspace.folder.path.iterdir()] == ["mine"]


def test_a_folder_of_dotfiles_is_not_empty(tmp_path):
    (tmp_path / ".bashrc").touch()
    assert "init" in Workspace(tmp_path).cli("run", status=1).stderr
    assert len(list(tmp_path.iterdir())) == 1
