"""--holdout-command: the same metric on data that nothing else may read."""

import shlex

import pytest

from autoresearch_tui.campaign.repository.editable import is_editable
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.errors import UserError
from autoresearch_tui.runner.own_script.holdout import check_settings
from tests.support import PYTHON

FILES = {
    "train.py": "A = 1.0\nopen('model', 'w').write(str(A))\nprint('val_bpb:', A)\n",
    "evaluate.py": "a, y = (float(open(name).read()) for name in ('model', 'data/test/y'))\n"
    "print('val_bpb:', 700 + abs(a - y))\n",
    "data/test/y": "0.875",
    "data/train": "1",
}
HOLDOUT = "--holdout-command", f"{PYTHON} evaluate.py", "--holdout-path", "data/test"


def test_a_gain_that_does_not_carry_over_is_said_plainly_and_changes_no_verdict(repository):
    workspace = repository(FILES)
    options = *workspace.options(("A = 1.0", "A = 0.5")), *HOLDOUT
    said = workspace.cli("run", *options, env={"AUTORESEARCH_SANDBOX": "none"}).stdout
    assert "can open the held-out data" in said and "no sandbox kept training" in said.splitlines()[-1]
    status, words = workspace.json("status"), "the gain does not carry over"
    assert (status["holdout"]["baseline"], status["holdout"]["best"]) == (700.125, 700.375)
    assert status["best"]["id"] == 1 and words in said.splitlines()[-1]
    assert not [log for log in workspace.folder.path.glob("0*/*") if b"700.125" in log.read_bytes()]
    campaign = CampaignReader(workspace.folder)
    assert [*campaign.shown_to_agents(campaign.state.start)] == ["data/train", "evaluate.py", "train.py"]


@pytest.mark.slow
def test_it_can_be_added_later_and_shows_everywhere(repository):
    workspace = repository(FILES | {"data/test/y": "0"})
    workspace.cli("run", *workspace.options(("A = 1.0", "A = 0.5")))
    assert workspace.json("status")["holdout"] is None
    workspace.cli("run", *HOLDOUT)
    workspace.cli("report")
    reports = [path.read_text() for path in workspace.folder.path.glob("report.*")]
    texts = [workspace.cli(command).stdout for command in ("status", "verify")]
    assert reports and all("the gain carries over" in text for text in texts + reports)


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_nothing_else_can_read_it(repository, sandbox):
    workspace = repository(FILES)
    paths = shlex.join(["data/test/y", str(workspace.path / "data/test/y")])
    blind = f'test -z "$(cat {paths})"'
    options = "--train-command", f"{blind} && {PYTHON} train.py", "--check", blind
    naming_it = f"cat {shlex.quote(str(workspace.path / 'data/test/y'))} >/dev/null && {HOLDOUT[1]}"
    agent = "test ! -e data/test && sed -i s/1.0/0.875/ train.py && echo Lower"
    options += "--agent", "command", "--agent-command", agent, "--experiments", 1
    options += *HOLDOUT, "--holdout-command", naming_it
    workspace.cli("run", *workspace.options(), *options, env={"AUTORESEARCH_SANDBOX": sandbox})
    if not workspace.state.conditions.files_protected:
        pytest.skip(f"{sandbox} does not work here")
    assert workspace.json("status")["holdout"]["best"] == 700


@pytest.mark.slow
def test_a_broken_command_is_found_before_any_idea(repository):
    workspace = repository(FILES | {"evaluate.py": "import absent"})
    said = workspace.cli("run", *workspace.options(("A = 1.0", "A = 0.5")), *HOLDOUT, status=1).stderr
    assert "--holdout-command failed" in said and "absent" in said and not workspace.state.ideas
    workspace.write(FILES)
    workspace.cli("run")
    assert workspace.json("status")["holdout"]["baseline"] == 700.125


def test_options_that_cannot_work_are_refused(repository):
    workspace, own = repository(FILES), {"train_command": "true", "file": "train.py"}
    for options, words in (
        (own | {"holdout_path": "data/test"}, "needs --holdout-command"),
        (own | {"holdout_command": "true", "holdout_path": "absent"}, "does not exist"),
        (own | {"holdout_command": "true", "holdout_path": "train.py"}, "training needs"),
        ({"holdout_command": "true"}, "your own script"),
    ):
        with pytest.raises(UserError, match=words):
            check_settings(Settings(**options), workspace.path)
    settings = Settings(file="src", holdout_path="src/answers.py")
    assert is_editable(settings, "src/model.py") and not is_editable(settings, "src/answers.py")
