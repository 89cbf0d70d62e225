"""`doctor`, `prepare`, `train` and `sample`, through the real command line."""

import os
import re
import subprocess

import pytest

from autoresearch_tui.cli.main import main
from autoresearch_tui.script.constants import rewrite
from tests.support import AUTORESEARCH, PYTHON, SCRIPT, Workspace

SHORT = ["--budget", 2, "--data", "starter"]
OWN = ["--train-command", f"{PYTHON} train.py", "--file", "train.py"]


@pytest.fixture(scope="module")
def builtin(tmp_path_factory):
    """One workspace for the included trainer, with an uncommitted edit that makes its model small."""
    workspace = Workspace(tmp_path_factory.mktemp("builtin"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTORESEARCH_SCORE_TOKENS", "4096")
        patch.setenv("AUTORESEARCH_DEVICE", "cpu")
        workspace.cli("init")
        script = workspace.path / "trainer/train.py"
        script.write_text(rewrite(script.read_text(), {"DEPTH": "2"}))
        yield workspace
    workspace.close()


@pytest.fixture(scope="module")
def prepared(builtin):
    """The output of `prepare`. The tests that train share the cache that it fills."""
    return builtin.cli("prepare", "--data", "starter")


@pytest.fixture
def refused(monkeypatch, capsys):
    """Runs a command in this process, which is quicker, and returns the one line of its refusal."""

    def refused(workspace, status, *arguments):
        monkeypatch.chdir(workspace.path)
        assert main([*map(str, arguments)]) == status
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return refused


def doctor(workspace, *options, **environment):
    """Each check by name, as its mark and the rest of its text. The exit status must agree with the marks."""
    command = [*AUTORESEARCH, "-C", workspace.path, "doctor", *options]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    rows = re.findall(r"^(ok|note|FAIL) +(.+?)  +(.*(?:\n +.*)?)", done.stdout, re.MULTILINE)
    assert done.returncode == any(mark == "FAIL" for mark, _, _ in rows), done.stdout + done.stderr
    return {name: (mark, text) for mark, name, text in rows}


def test_doctor_finds_the_prepared_trainer_in_order(builtin, prepared):
    checks = doctor(builtin, "--data", "starter")
    assert {checks[name][0] for name in ("git", "device", "attention back end", "data", "agent")} == {"ok"}
    assert "torch" in checks["device"][1] and checks["data"][1] == "starter, prepared"


def test_doctor_works_outside_a_workspace_and_changes_nothing(tmp_path):
    (empty := tmp_path / "empty").mkdir()
    checks = doctor(Workspace(empty), AUTORESEARCH_CACHE=str(tmp_path / "cache"), AUTORESEARCH_DEVICE="cpu")
    assert checks["git"][0] == "note" and "autoresearch init" in checks["git"][1]
    assert checks["data"][0] == "note" and "autoresearch prepare" in checks["data"][1]
    assert checks["device"][0] == "ok" and not any(empty.iterdir())


def test_doctor_gives_the_fix_for_each_failure(builtin):
    checks = doctor(builtin, "--data", "nowhere", "--agent", "openai", AUTORESEARCH_SANDBOX="none")
    for name, fix in {"data": "--data", "agent": "OPENAI_API_KEY", "sandbox files": ""}.items():
        mark, text = checks[name]
        assert mark == "FAIL" and re.search(f"Fix: .*{fix}", text)
    assert checks["device"][0] == "ok"


def test_doctor_leaves_an_own_scripts_data_and_compiler_to_it(workspace):
    checks = doctor(workspace, *OWN)
    assert [checks[name][0] for name in ("git", "agent", "compiler", "data")] == ["ok", "ok", "note", "note"]


def test_prepare_reports_progress_on_stderr_and_the_result_on_stdout(prepared):
    assert "starter is ready for CPU" in prepared.stdout
    assert "Preparing the data" in prepared.stderr


def test_prepare_takes_an_own_script_from_the_settings_file(workspace):
    (workspace.path / "autoresearch.toml").write_text('train-command = "exit 1"\nfile = "train.py"\n')
    assert "The script is ready" in workspace.cli("prepare").stdout
    assert not (workspace.path / "experiments").exists()


@pytest.mark.parametrize("command", ["prepare", "train"])
def test_unknown_data_is_refused_with_the_choices(builtin, command):
    error = builtin.cli(command, "--data", "nowhere", status=1).stderr
    assert "'nowhere'" in error and "tinystories" in error and "Traceback" not in error


@pytest.mark.slow
def test_train_scores_the_script_on_disk_and_changes_nothing(builtin, prepared):
    before = builtin.git("status", "--porcelain", "--ignored"), builtin.git("diff")
    output = builtin.cli("train", *SHORT).stdout
    summary = {name: float(value) for name, value in re.findall(r"^(\w+): +([\d.]+)$", output, re.MULTILINE)}
    assert 1 < summary["val_bpb"] < 8 and summary["depth"] == 2
    assert "2 s on starter" in output
    assert (builtin.git("status", "--porcelain", "--ignored"), builtin.git("diff")) == before


def test_train_runs_an_own_script_as_it_is_on_disk(workspace):
    script = workspace.path / "train.py"
    script.write_text(SCRIPT.replace("A = 1.0", "A = float(os.environ['AUTORESEARCH_BUDGET'])"))
    assert "val_bpb: 9.000000" in workspace.cli("train", *OWN, "--budget", 7).stdout
    script.write_text("1 / 0")
    assert "ZeroDivisionError" in workspace.cli("train", *OWN, status=1).stderr
    assert not (workspace.path / "experiments").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["prepare"], 1, "autoresearch init"),
        (["train"], 1, "autoresearch init"),
        (["train", "--file", "train.py"], 2, "--train-command"),
        (["train", *OWN, "--data", "starter"], 2, "--data is for the included trainer"),
        (["train", *OWN, "--budget", "0"], 2, "--budget"),
        (["sample"], 1, "no campaign"),
        (["sample", "--tokens", "0"], 2, "--tokens"),
    ],
)
def test_refusals(workspace, refused, arguments, status, words):
    assert words in refused(workspace, status, *arguments)


def test_sample_continues_the_prompt_with_the_best_weights(builtin, prepared, refused):
    builtin.cli("run", "--tag", builtin.tag, *SHORT, "--experiments", 0)
    prompt = "Once upon a time"
    text = builtin.cli("sample", prompt, "--tokens", 8).stdout.removesuffix("\n")
    assert text.startswith(prompt) and len(prompt) < len(text) < 200
    builtin.folder.weights(0).unlink()
    assert "no saved weights" in refused(builtin, 1, "sample")


def test_sample_is_refused_for_an_own_script(workspace, refused):
    workspace.cli("run", *workspace.options(), "--experiments", 0)
    assert "included trainer" in refused(workspace, 1, "sample")
