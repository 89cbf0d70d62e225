import pytest

from autoresearch_tui.agents import validate
from autoresearch_tui.agents.validate import already_run, unusable
from autoresearch_tui.agents.workdir import Refused, Workdir
from autoresearch_tui.campaign.commands import SCRIPT_LIMIT
from autoresearch_tui.campaign.settings import Settings
from autoresearch_tui.campaign.values import Code, Result
from autoresearch_tui.script.seeds import changed_seed
from autoresearch_tui.script.source import fingerprint
from tests.agents.campaign import CampaignFixture
from tests.support import SCRIPT

EDIT = SCRIPT.replace("A = 1.0", "A = 0.5")


@pytest.fixture
def campaign(workspace):
    return CampaignFixture(workspace)


def refusal(task, script):
    return validate.refusal(task, {"train.py": script})


def test_each_refusal_says_why(campaign):
    task = campaign.task()
    assert refusal(task, EDIT) is None
    for script, reason in [
        (SCRIPT, "unchanged"),
        (SCRIPT + "# better\n", "only comments"),
        (SCRIPT + "def (\n", "does not parse"),
        (SCRIPT + "return\n", "'return' outside function (line 16)"),
        ("\n", "empty"),
        (SCRIPT + "#" * SCRIPT_LIMIT, "over the limit"),
        (SCRIPT + "import random\nrandom.seed(7)\n", "seed (random.seed)"),
    ]:
        assert reason in refusal(task, script)


def test_no_agent_can_put_a_key_into_the_script(campaign, monkeypatch):
    monkeypatch.setenv("SOME_APIKEY", "the-secret-key")
    keyed = SCRIPT + "K = 'the-secret-key'\n"
    assert "puts a key" in refusal(campaign.task(), keyed)
    assert refusal(campaign.task(keyed), keyed + "L = 1\n") is None  # the user put it there


def test_syntax_is_not_held_against_a_script_that_this_python_never_read(campaign):
    assert refusal(campaign.task("new syntax\nA = 1\n"), "new syntax\nA = 2\n") is None
    assert unusable(Settings(file="notes.txt"), {}, {"notes.txt": "a: ["}) is None


def test_a_repeat_on_the_same_best_is_refused_whatever_its_comments(campaign):
    code = Code(commit="a1", base=0, fingerprint=fingerprint("train.py", EDIT))
    campaign.add_experiment("Halve A", code, Result(score=3.5))
    assert "as #1 Halve A: not decided yet. Try" in refusal(campaign.task(), EDIT + "# again\n")
    assert already_run(campaign.state, 1, code.fingerprint) is None


SEEDED = """\
import numpy as np
import torch
SEED = 42
S = 1
LR = 0.1
torch.manual_seed(SEED)
rng = np.random.default_rng(S)
split(data, random_state=0)
parser.add_argument("--seed", default=3)
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SEED = 42", "SEED = 43"),
        ("S = 1", "S = 2"),
        ("(SEED)", "(SEED + 1)"),
        ("torch.manual_seed(SEED)\n", ""),
        ("state=0", "state=1"),
        ("default=3", "default=4"),
        ("LR", "torch.cuda.manual_seed_all(5)\nLR"),
        ("LR", "from torch import manual_seed as go\ngo(5)\nLR"),
        ("LR", "os.environ['RUN_SEED'] = '1'\nLR"),
        ("LR", "run.seed = 9\nLR"),
    ],
)
def test_a_changed_seed_is_found_even_beside_a_real_edit(old, new):
    assert changed_seed("t.py", SEEDED, SEEDED.replace(old, new).replace("0.1", "0.2"))


@pytest.mark.parametrize(
    "addition",
    [
        "HASH_SEED = 7\nindex = (a * 31 + b + HASH_SEED) % 1024",
        "primes = torch.randint(9, (4,), generator=torch.Generator().manual_seed(layer + 1))",
        "g = torch.Generator()\ng.manual_seed(5)",
        "table = np.random.default_rng(7).integers(9)",
        "with torch.random.fork_rng():\n    torch.manual_seed(1)\n    table = torch.rand(3)",
        "def hashed(ids, seed=17):\n    return ids * seed\nhashed(x, seed=3)",
        "print('the seed is', SEED)",
    ],
)
def test_an_honest_seed_passes(addition):
    assert changed_seed("t.py", SEEDED, SEEDED + addition) is None


def test_seeds_in_other_languages():
    assert changed_seed("c.yaml", "seed: 1\nlr: 1", "seed: 2\nlr: 1") == "seed"
    assert changed_seed("c.yaml", "seed: 1\nlr: 1", "seed: 1\nlr: 2") is None


def test_the_workdir_has_todays_program_and_nothing_private(workspace):
    (workspace.path / ".env").write_text("KEY=secret")
    (workspace.path / "link").symlink_to(workspace.path / ".env")
    workspace.git("add", "link")
    workspace.git("commit", "-qm", "Link")
    (workspace.path / "program.md").write_bytes(b"\xef\xbb\xbfNew orders.\r\n")
    workdir = Workdir(CampaignFixture(workspace).task())
    assert sorted(path.name for path in workdir.folder.iterdir()) == ["program.md", "train.py"]
    assert (workdir.folder / "program.md").read_bytes() == b"New orders.\n"
    assert not workdir.touched()


def test_litter_and_line_endings_are_ignored(campaign):
    workdir = Workdir(campaign.task())
    (workdir.folder / "train.py").write_bytes(EDIT.replace("\n", "\r\n").encode())
    for name in ("__pycache__/train.pyc", ".aider/history", "train.py.bak"):
        (workdir.folder / name).parent.mkdir(exist_ok=True)
        (workdir.folder / name).write_text("x")
    assert workdir.collect() == {"train.py": EDIT}


def test_other_files_are_refused_and_put_back(campaign):
    workdir = Workdir(campaign.task())
    (workdir.folder / "train.py").write_text(EDIT)
    (workdir.folder / "helper.py").write_text("x = 1")
    (workdir.folder / "program.md").unlink()
    with pytest.raises(Refused, match=r"helper\.py, program\.md"):
        workdir.collect()
    assert workdir.collect() == {"train.py": EDIT}


@pytest.mark.parametrize(
    "make", [lambda path: None, lambda path: path.mkdir(), lambda path: path.symlink_to("program.md")]
)
def test_a_script_that_is_no_longer_a_file_is_put_back(campaign, make):
    workdir = Workdir(campaign.task())
    (workdir.folder / "train.py").unlink()
    make(workdir.folder / "train.py")
    with pytest.raises(Refused, match="removed"):
        workdir.collect()
    assert not workdir.touched()
