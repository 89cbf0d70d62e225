import os
import shlex
import shutil
import subprocess
import sys
import venv

import pytest

from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.values import Result
from autoresearch_tui.errors import UsageError, UserError
from autoresearch_tui.runner.interference import Interference
from autoresearch_tui.runner.own_script.command import check_commands
from autoresearch_tui.runner.standalone import train_once
from tests.support import PYTHON

SUMMARY = "val_bpb: 0.99\ntraining_seconds: 300.1\npeak_vram_mb: 2048\ntotal_tokens_M: 1.5\nnum_steps: 9\n"


def test_a_run_is_measured(rig):
    conditions = rig.prepare()
    assert conditions.self_reported and conditions.budget is None and not conditions.takes_budget
    result = rig.run()
    assert (result.score, result.steps, result.cause) == (3, 3, None)
    assert [step.loss for step in rig.heard.steps] == [4, 3.5, 3.333333]
    assert rig.heard.phases == ["starting", "training"] and "val_bpb: 3.000000" in rig.heard.text
    result = rig.run(f"print({SUMMARY!r})")
    assert (result.training_seconds, result.memory_gb, result.tokens, result.steps) == (300.1, 2, 1500000, 9)


def test_crashes_have_causes(rig):
    cases = {
        "1 / 0": ("exception", "ZeroDivisionError"),
        "print('val_bpb: 1'); exit_now": ("exception", "NameError"),
        "print('val_bpb: nan')": ("divergence", "nan"),
        "import sys; print('FAIL'); sys.exit(1)": ("divergence", "FAIL"),
        "print('val_loss: 1')": ("no score", "val_loss"),
        "import os; os.kill(os.getpid(), 9)": ("out of memory", "killed"),
        "import os; os.kill(os.getpid(), 15)": ("exception", "signal"),
        "import sys; sys.exit('no data')": ("exception", "status 1: no data"),
    }
    for script, (cause, words) in cases.items():
        result = rig.run(script, baseline=Result(seconds=1))
        assert (result.score, result.cause) == (None, cause) and words in result.detail


@pytest.mark.parametrize(
    ("command", "cause", "fix"),
    [
        ("no-such-program train.py", "launch", "--train-command"),
        (f"{PYTHON} -c 'import absent' | cat", "exception", "Install it"),
        ("echo accuracy: 1", "no score", "--metric"),
    ],
)
def test_a_failed_baseline_names_the_fix(rig, command, cause, fix):
    rig.prepare(train_command=command)
    result = rig.run()
    assert result.cause == cause and fix in result.detail


def test_seed_and_budget_reach_the_script(rig):
    conditions = rig.prepare(
        train_command="echo {seed} $AUTORESEARCH_SEED {budget} $AUTORESEARCH_BUDGET", budget=8
    )
    rig.run(seed=7, budget=2.0)
    assert rig.heard.text == "7 7 2 2\n" and conditions.takes_budget and conditions.budget == 8


def test_only_a_script_that_reads_the_budget_takes_it(rig):
    (rig.path / "train.py").write_text("# AUTORESEARCH_BUDGET is not used\n")
    conditions = rig.prepare(budget=5)
    assert not conditions.takes_budget and "keeps its own time" in conditions.remarks[0]
    (rig.path / "train.py").write_text("import os\nseconds = os.environ['AUTORESEARCH_BUDGET']\n")
    conditions = rig.prepare()
    assert conditions.takes_budget and conditions.budget


def test_a_stretched_clock_is_caught_only_where_time_is_the_budget(rig):
    baseline = Result(seconds=330, training_seconds=300, steps=900)
    longer = "print('val_bpb: 1'); print('training_seconds: 600')"
    assert rig.run(longer, baseline=baseline).score == 1
    clocked = f"print('step 00001 (1.0%) | loss: 1 | remaining: 600s'); {longer}"
    assert rig.run(clocked, baseline=baseline).cause == "cheating"
    assert rig.run(clocked.replace("600", "301"), baseline=baseline).score == 1


def test_a_script_with_no_steps_cannot_run_far_past_its_budget(rig, monkeypatch):
    rig.prepare(budget=0.1)
    longer = "import time; time.sleep(0.5); print('val_bpb: 1')"
    monkeypatch.setattr("autoresearch_tui.runner.limits.SPARE", 0)
    monkeypatch.setattr(
        Interference, "spoiled_by", lambda *_, **__: ""
    )  # a busy machine would excuse the run
    result = rig.run(longer, baseline=Result(seconds=0.1))
    assert result.cause == "timeout" and "budget of 0.1 s" in result.detail
    assert rig.run(longer, baseline=Result(seconds=60)).score == 1


def test_a_check_may_name_a_program_of_the_workspaces_environment(workspace):
    workspace.write({".venv/pyvenv.cfg": "", ".venv/bin/pytest": ""})
    check = shlex.quote(str(workspace.path / ".venv/bin/pytest"))
    settings = Settings(train_command="true", file="train.py", check=check)
    check_commands(settings, workspace.path, workspace.path)  # as the set-up and `prepare` do
    (workspace.path / ".venv/pyvenv.cfg").unlink()
    with pytest.raises(UsageError, match="unedited"):
        check_commands(settings, workspace.path, workspace.path)


def test_a_command_that_would_run_the_unedited_script_is_refused(rig):
    for command in (f"python {rig.path}/train.py", f"cd {rig.path} && python train.py"):
        with pytest.raises(UserError, match="unedited"):
            rig.prepare(train_command=command)
    with pytest.raises(UsageError, match="--check cannot be read"):
        rig.prepare(check="pytest 'tests")
    with pytest.raises(UserError, match="quotation"):
        rig.prepare(train_command="python 'train.py")


def make_environment(folder):
    venv.create(folder, symlinks=True)
    (packages := next(folder.glob("lib/*/site-packages"))).joinpath("only_here.py").write_text("SCORE = 5")
    return packages


USES_IT = "import only_here; print('val_bpb:', only_here.SCORE)"


def test_a_bare_python_is_the_workspaces(sandboxed, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_DEFAULT_ENV", raising=False)
    make_environment(sandboxed.path / ".venv")
    for command in (
        "python train.py",
        ".venv/bin/python train.py",
        ". .venv/bin/activate && python train.py",
    ):
        sandboxed.prepare(train_command=command)
        assert sandboxed.run(USES_IT).score == 5, sandboxed.heard.text


def test_a_python_behind_a_shim_in_the_home(sandboxed, tmp_path, monkeypatch):
    home = tmp_path / "home"
    make_environment(home / ".manager/versions/3.x.1")
    (home / ".manager/versions/3.x").symlink_to("3.x.1")
    (shim := home / ".manager/shims/python").parent.mkdir()
    shim.write_text('#!/bin/sh\nexec "$HOME/.manager/versions/3.x/bin/python" "$@"\n')
    shim.chmod(0o755)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{shim.parent}:{os.environ['PATH']}")
    sandboxed.prepare(train_command="python train.py")
    assert sandboxed.run(USES_IT).score == 5, sandboxed.heard.text


def test_an_editable_install_imports_the_edit(rig, workspace):
    (rig.path / "src").mkdir()
    (rig.path / "src/model.py").write_text("SCORE = 1")
    workspace.git("add", "src")
    (make_environment(rig.path / ".venv") / "project.pth").write_text(str(rig.path / "src"))
    rig.prepare(
        file="src/model.py",
        train_command=""".venv/bin/python -c 'import model; print("val_bpb:", model.SCORE)'""",
    )
    assert rig.run("SCORE = 2").score == 2


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
def test_uv_run_uses_the_checkouts_environment(sandboxed, workspace):
    project = '[project]\nname = "x"\nversion = "0"\ndependencies = ["only-here"]\n'
    (sandboxed.path / "pyproject.toml").write_text(project)
    workspace.git("add", "pyproject.toml")
    make_environment(sandboxed.path / ".venv")
    sandboxed.prepare(train_command="uv run train.py")
    assert sandboxed.run(USES_IT).score == 5, sandboxed.heard.text
    assert "warning" not in sandboxed.heard.text


def test_train_once_prints_the_raw_output(workspace, capfd):
    assert train_once(Settings(train_command=f"{PYTHON} train.py", file="train.py"), workspace.path) == 0
    assert "val_bpb: 3.000000" in capfd.readouterr().out
    assert train_once(Settings(train_command="exit 3", file="train.py"), workspace.path) == 1


def test_describing_the_device_imports_no_torch(workspace):
    code = """
import sys, pathlib
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.runner.standalone import prepare_only
settings = Settings(train_command="true", file="train.py")
print(prepare_only(settings, pathlib.Path.cwd(), lambda *_: None).device)
assert "torch" not in sys.modules and "ray" not in sys.modules
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=workspace.path).strip()


def test_wall_seconds_times_the_command_alone(sandboxed):
    sandboxed.prepare(train_command="sleep 0.2", metric="wall_seconds")
    result = sandboxed.run()
    assert 0.2 <= result.score < result.seconds and result.unit == "s"


def test_a_nan_run_is_ended(rig):
    script = "import time\nfor n in range(5): print(f'step {n}: loss nan')\ntime.sleep(500)"
    assert rig.run(script, baseline=Result(score_line="val_bpb: 1", seconds=1)).cause == "divergence"


def test_a_crash_names_its_phase(rig):
    for step, phase in ((2, "in training, after step 2"), (5, "after training had finished")):
        assert phase in rig.run(f"print('step {step}/5: loss 1'); 1 / 0").detail


def test_train_once_reads_the_score_and_keeps_the_timeout(workspace, capfd):
    assert train_once(Settings(train_command="echo a 7 b", metric_pattern=r"a (\d)"), workspace.path) == 0
    assert "Score: 7" in capfd.readouterr().err
    with pytest.raises(UserError, match="--timeout"):
        train_once(Settings(train_command="sleep 500", timeout=0.1), workspace.path)
