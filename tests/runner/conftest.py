"""A real runner over a real workspace, with no supervisor."""

import shutil
import sys

import pytest

from autoresearch_tui.script.constants import rewrite
from tests.runner.rig import Rig
from tests.runner.trained import SMALL, edited
from tests.support import REPOSITORY, Workspace


@pytest.fixture
def rig(workspace):
    rig = Rig(workspace.path)
    yield rig
    rig.close()


@pytest.fixture(params=["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"])
def sandboxed(request, rig, monkeypatch):
    if request.param == "bubblewrap" and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    monkeypatch.setenv("AUTORESEARCH_SANDBOX", request.param)
    rig.needs_sandbox = True
    return rig


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("ours") / "wörk space")
    (workspace.path / "trainer").mkdir()
    shutil.copy(REPOSITORY / "trainer/train.py", workspace.path / "trainer")
    workspace.git("add", ".")
    rig = Rig(workspace.path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTORESEARCH_SCORE_TOKENS", "2048")
        patch.setenv("AUTORESEARCH_DEVICE", "cpu")
        rig.prepare(train_command=None, file="trainer/train.py", budget=0.5)
        template = (rig.path / "trainer/train.py").read_text()
        rig.script = edited(rewrite(template, rig.preparation.sizes), SMALL)
        rig.weights = rig.path / "experiments/test/0000/weights.safetensors"
        rig.baseline = rig.run(rig.script, weights=rig.weights)
        rig.baseline_heard = rig.heard
        yield rig
    rig.close()
