"""A wheel, and an install from a git URL, each run the main job in an empty folder."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from tests.support import REPOSITORY


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(tmp_path, source):
    pip, site, work = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site", tmp_path / "work"
    requirement = f"git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, REPOSITORY], check=True)
        (requirement,) = tmp_path.glob("*.whl")
        assert {name.split("/")[0].partition("-")[0] for name in zipfile.ZipFile(requirement).namelist()} == {
            "autoresearch_tui",
            "harness",
        }
    subprocess.run([*pip, "install", "--no-deps", "--target", site, requirement], check=True)
    work.mkdir()

    def output(*command):
        environment = os.environ | {"PYTHONPATH": str(site), "AUTORESEARCH_SCORE_TOKENS": "4096"}
        return subprocess.check_output(command, cwd=work, env=environment, text=True)

    assert str(site) in output(sys.executable, "-c", "import autoresearch_tui as a; print(a.__file__)")
    output(site / "bin/autoresearch", "run", "--budget", "2", "--data", "starter", "--experiments", "1")
    baseline, idea = json.loads(output(site / "bin/autoresearch", "history", "--json"))
    assert baseline["status"] == "kept"
    assert 0 < baseline["score"] < 8
    assert idea["status"] in ("kept", "reverted")
    assert "report.html" in output(site / "bin/autoresearch", "report")
    assert output("git", "ls-files").split() == [".gitignore", "program.md", "trainer/train.py"]
    assert str(site) in output(sys.executable, "-c", "import harness; print(harness.__file__)")
    assert "val_bpb: " in output(sys.executable, "trainer/train.py", "--budget=1")
    assert output("git", "status", "--porcelain") == ""
