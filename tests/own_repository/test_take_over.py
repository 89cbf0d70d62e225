"""Taking over pi-autoresearch's checkouts and projects in sub-folders, and a take-over that fails."""

import json

import pytest

from autoresearch_tui.agents.prompt import read_program
from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.cli.locate import find_folder, stored_tag
from autoresearch_tui.cli.options import given_options
from autoresearch_tui.cli.parser import parse
from autoresearch_tui.cli.subcommands.start import Start
from autoresearch_tui.errors import UsageError
from tests.support import Workspace

PI_LOG = "".join(
    json.dumps(record) + "\n"
    for record in (
        {"type": "config", "metricName": "hits", "bestDirection": "higher"},
        {"commit": "aaaaaa1", "metric": 12, "status": "keep", "description": "baseline"},
        {"commit": "aaaaaa1", "metric": 9, "status": "discard", "description": "a smaller chunk"},
    )
)
PARSER = 'CHUNK = 64  # tune: yes\nprint(f"METRIC hits={CHUNK}")\n'
FLAT_PI = {"parse.py": PARSER, "autoresearch.sh": "python3 parse.py\n", "autoresearch.jsonl": PI_LOG}
ORDERS = "## Files in Scope\n- `parse.py` — the parser\n- gone.py\n\n## Off Limits\n- `other.py`\n"
PI = {
    "parse.py": PARSER,
    "other.py": "",
    ".auto/log.jsonl": PI_LOG,
    ".auto/measure.sh": "python3 parse.py\n",
    ".auto/checks.sh": "test -f parse.py\n",
    ".auto/prompt.md": ORDERS,
}
TWO_PROJECTS = {
    "train.py": 'LR = 0.1\nprint("val_bpb:", 1 + LR)\n',
    "program.md": "Lower val_bpb.\n",
    "docs/notes.md": "",
    "images/train.py": 'LR = 0.1\nprint("val_psnr:", 30 + LR)\n',
    "images/program.md": "Raise val_psnr.\n",
    "images/results.tsv": "commit\tval_psnr\tstatus\tdescription\naaaaaa1\t30.1\tkeep\tbaseline\n",
}


def table(metric):
    return f"{metric}\tstatus\tdescription\n0.74\tkeep\tbaseline\n0.76\tkeep\tmore trees\n"


@pytest.fixture
def opened(monkeypatch):
    """The campaign that `run` would work on, from that folder."""

    def opened(workspace, folder=".", *arguments):
        monkeypatch.chdir(workspace.path / folder)
        options = given_options(parse([*arguments]), workspace.path)
        with Start(workspace.path, None, options)._opened() as writer:
            return CampaignReader(writer.folder)

    return opened


def test_pi_is_asked_for_its_files(repository, opened):
    workspace = repository(FLAT_PI)
    with pytest.raises(UsageError, match=r"`bash autoresearch.sh` for a higher hits.*--file parse.py$"):
        opened(workspace)
    state = opened(workspace, ".", "--file", "parse.py").state
    assert (state.settings.train_command, state.settings.goal) == ("bash autoresearch.sh", "max")
    assert state.inherited == ("reverted -3.0000: a smaller chunk",)


def test_pis_own_notes_give_the_files_the_check_and_the_orders(repository, opened):
    campaign = opened(repository(PI))
    settings = campaign.state.settings
    assert (settings.file, settings.metric, settings.check) == ("parse.py", "hits", "bash .auto/checks.sh")
    assert read_program(campaign) == ORDERS


@pytest.mark.parametrize(
    "top", [{}, {"autoresearch.toml": 'train_command = "python train.py"\nfile = "train.py"\n'}]
)
def test_a_sub_folder_never_gets_the_project_at_the_top(repository, opened, top):
    workspace = repository(TWO_PROJECTS | top)
    above, below = opened(workspace), opened(workspace, "images")
    settings = below.state.settings
    assert (settings.file, settings.metric, settings.goal) == ("images/train.py", "val_psnr", "max")
    assert settings.train_command.startswith("cd images && ") and above.state.settings.file == "train.py"
    assert find_folder(workspace.path, None) == below.folder != above.folder


def test_a_tag_at_the_top_does_not_name_a_sub_folders_campaign(repository, monkeypatch):
    workspace = repository(TWO_PROJECTS | {"autoresearch.toml": 'tag = "top"\n'})
    for folder, tag in (("docs", "top"), ("images", None)):
        monkeypatch.chdir(workspace.path / folder)
        assert stored_tag(workspace.path) == tag


def test_a_folder_with_no_project_starts_nothing(repository, opened):
    with pytest.raises(UsageError, match=r"not clear what to run in .*docs"):
        opened(repository(TWO_PROJECTS), "docs")


def test_a_sub_folder_shows_its_own_history(repository, opened):
    workspace = repository(TWO_PROJECTS)
    opened(workspace)
    assert [row["score"] for row in Workspace(workspace.path / "images").json("history")] == [30.1]


@pytest.mark.slow
def test_each_kind_of_checkout_gets_its_baseline(repository):
    spelled = {"train.py": 'print("CV AUC: 0.7600 ± 0.0040")\n', "results.tsv": table("CV_AUC")}
    for files, folder, options, score in (
        (spelled, ".", [], 0.76),
        (FLAT_PI, ".", ["--file", "parse.py"], 64),
        (PI, ".", [], 64),
        (TWO_PROJECTS, "images", [], 30.1),
    ):
        workspace = repository(files)
        Workspace(workspace.path / folder).cli("run", "--tag", "test", "--experiments", 0, *options)
        assert (workspace.state.best.score, workspace.state.settings.goal) == (score, "max")


@pytest.mark.slow
def test_a_failed_take_over_names_the_missing_gpu_and_leaves_the_history_in_view(repository):
    script = 'raise RuntimeError("Found no NVIDIA driver on your system.")\n'
    workspace = repository({"train.py": script, "results.tsv": table("auc")})
    failed = workspace.cli("run", "--experiments", 1, status=1)
    assert "needs a GPU" in failed.stderr and "fix the script" not in failed.stderr
    history = workspace.cli("history")
    assert "more trees" in history.stdout and "needs a GPU" in history.stderr
    assert "no NVIDIA driver" in workspace.cli("show", 0, "--log").stdout
