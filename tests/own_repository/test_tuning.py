"""What the tuner changes in a repository of the user's, what it leaves alone, and what it says first."""

import json

import pytest

from autoresearch_tui.agents.base import Broken
from autoresearch_tui.agents.tuner.agent import Tuner
from autoresearch_tui.agents.tuner.history import Move
from autoresearch_tui.agents.tuner.plan import plan
from autoresearch_tui.agents.tuner.search import Candidate
from autoresearch_tui.agents.tuner.space import space
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT, Settings
from autoresearch_tui.campaign.values import Result
from benchmarks.tuner_quality import InMemoryCampaign, values_of
from tests.support import PYTHON
from tests.tui.driver import controlling, opened

OPTIONS = """\
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-l", "--lr", type=float, default=0.1)
def fit(max_depth, lr): return abs(lr - 0.05) + 1 / max_depth
print("loss:", fit(max_depth=6, lr=parser.parse_args().lr))
"""


def tuned(files, command="python fit.py", tune=(), workspace=None):
    found = space(files, Settings(train_command=command, tune=tune), workspace)
    return {parameter.name for parameter in found.parameters}


@pytest.mark.parametrize(
    ("script", "names"),
    [
        (OPTIONS, "--lr fit.max_depth"),
        ("REPEATS = 100\nN_ROWS = 5000\nSAMPLE_SIZE = 200\nTOLERANCE = 0.01\nCHUNK = 64\n", "CHUNK"),
        ("LR = 0.1\nHORIZON = 24\nTOP_K = 1\nTRAIN_FRAC = 0.8\nTHRESHOLD = 0.5\nEVAL_BATCH = 8\n", "LR"),
        ("WIDTH = 640\nBATCH = 8\nWARMUP = 3\nALPHA = 0.5\nBLOCK_SIZE = 32\n", "BLOCK_SIZE"),
        (
            "n_layer = 4\nblock_size = 256\nbatch_size = 8\nmax_iters = 9\nbeta2 = 0.9\n",
            "n_layer batch_size beta2",
        ),
        (
            "make_blobs(n_samples=9)\nsplit(test_size=0.2, random_state=1)\nKFold(n_splits=5)\n"
            "SVC(C=1, tol=0.1).fit(x)\nfbeta_score(beta=2)\nscatter(alpha=0.5)\nFocalLoss(gamma=2.0)\n",
            "SVC.C",
        ),
        ("def evaluate():\n    Probe(lr=0.1)\ndef train():\n    Adam(lr=0.1)\n", "Adam.lr"),
        ("# autoresearch: lock\nLR = 0.1  # tune: yes\n# autoresearch: unlock\nDEPTH = 2\n", "DEPTH"),
        ("def fit(x, depth=3, lr=0.1, dropout=0.1): ...\nfit(x, depth, lr=rate)\n", "fit.dropout"),
        ("LR = 0.1\nROWS = 9  # tune: yes\n", "LR ROWS"),
        ("LR = 0.1\nfit(x, name='a', rows=9, seed=1)  # tune: 1..20\n", "fit.rows"),
    ],
)
def test_it_takes_the_method_and_leaves_the_test(script, names):
    assert tuned({"fit.py": script}) == {*names.split()}


@pytest.mark.parametrize("given", ["--lr 0.3", "--lr=0.3", "-l 0.3"])
def test_it_leaves_what_the_command_sets(given):
    assert tuned({"fit.py": OPTIONS}, f"python fit.py {given}") == {"fit.max_depth"}


def test_it_changes_the_value_that_counts(tmp_path):
    files = {"fit.py": OPTIONS, "conf/a.yaml": "opt:\n  lr: 0.1\n", "conf/b.yaml": "dropout: 0.1\n"}
    assert tuned(files, "python fit.py conf/a.yaml") == {"fit.max_depth", "opt.lr"}
    assert tuned(files, "python fit.py opt.lr=1") == {"fit.max_depth", "dropout"}
    (tmp_path / "fixed.json").write_text('{"lr": 0.3}')
    assert tuned({"fit.py": OPTIONS}, "python fit.py fixed.json", workspace=tmp_path) == {"fit.max_depth"}
    assert tuned({"a.toml": "lr = 0.1", "b.json": '{"lr": 0.1}'}) == {"a.toml:lr", "b.json:lr"}


@pytest.mark.parametrize(
    ("path", "text", "tune", "value", "expected"),
    [
        ("c.yaml", "a: 0.001  # tune: log\n", (), 1e-05, "a: 1.0e-5  # tune: log\n"),
        ("c.yaml", "a: l1  # tune: l1 | l2 | null\n", (), "l2", "a: l2  # tune: l1 | l2 | null\n"),
        ("c.toml", "a = true  # tune: true | false\n", (), False, "a = false  # tune: true | false\n"),
        ("c.toml", "a = [  # 8\n 8]  # tune: pow2\n", (), 16, "a = [  # 8\n 16]  # tune: pow2\n"),
        ("c.json", '{"m": {"a": "l1"}}', ("a=l1 | l2",), "l2", '{"m": {"a": "l2"}}'),
    ],
)
def test_annotations_work_in_each_format(path, text, tune, value, expected):
    (parameter,) = space({path: text}, Settings(tune=tune)).parameters
    assert Candidate((Move(parameter, parameter.value, value),)).applied({path: text}) == {path: expected}


def test_what_is_no_finite_number_is_left_alone():
    assert tuned({"c.yaml": "lr: .nan\nmax_grad_norm: .inf\ndropout: null\nwd: true\ndepth: 3\n"}) == {
        "depth"
    }


def test_guessed_ranges_are_ones_that_the_libraries_accept():
    script = "Forest(min_samples_split=2, subsample=1, max_depth=-1, reg_alpha=0, C=1, l1_ratio=0.5).fit(x)"
    reach = {one.constant.key: (one.moved(-9), one.moved(9)) for one in space({"f.py": script}).parameters}
    assert reach.pop("min_samples_split")[0] == 2 and 0 < reach.pop("C")[0] < 1
    assert reach == {"subsample": (0.2, 1.0), "reg_alpha": (0.0, 2.0), "l1_ratio": (0.0, 1.0)}


@pytest.mark.parametrize(
    ("script", "tune", "words"),
    [
        ("LR = 0.1\nROWS = 9\n", (), "will change LR. It leaves alone ROWS (not clearly of the method). To"),
        ("ROWS = 9\n", (), "fit.py has no constant that the tuner may change. It leaves alone ROWS"),
        ("ROWS = 9\n", ("ROW",), "--tune ROW cannot be used: no editable file has it. Did you mean ROWS?"),
        ("A(n=1)\nB(n=1)\n", ("n",), "it may mean fit.py:A.n or fit.py:B.n"),
        ("x = 1\nfit(a=1, b=2)  # tune: 1..5\n", (), "The `tune:` in line 2 of fit.py cannot be used"),
        ("fit(3)  # tune: 1..5\n", (), "The `tune:` in line 1 of fit.py cannot be used"),
    ],
)
def test_its_plan(script, tune, words):
    assert words in " ".join(plan({"fit.py": script}, Settings(file="fit.py", tune=tune)))


def ideas(script, score, count, folder, baseline=0.5):
    campaign = InMemoryCampaign(script, folder)
    campaign.run(0, Result(score=baseline))
    campaign.decide(0, "kept")
    for _ in range(count):
        proposal = Tuner(Settings()).propose(campaign.task())
        number = campaign.open(text := proposal.files[TEMPLATE_SCRIPT], proposal.description)
        campaign.run(number, Result(score=score(values_of(text))))
        campaign.decide(number, "reverted")
    return [one.description for one in campaign.state.experiments[1:]]


def test_a_setting_that_ties_is_dropped(tmp_path):
    tried = ideas("LR = 0.1\nWD = 0.1\n", lambda v: 1 + abs(v["WD"] - 0.1), 12, tmp_path, baseline=1.0)
    assert sum("LR" in idea for idea in tried) <= 3


def test_it_stops_where_all_ideas_tie_with_each_other_though_not_with_a_luckier_baseline(tmp_path):
    with pytest.raises(Broken, match="no change of LR moved the score"):
        ideas("LR = 0.1\n", lambda _: 1.0, 13, tmp_path)


def run(workspace, *options, status=0):
    command = "--tag", "test", "--train-command", f"{PYTHON} fit.py", "--metric", "loss"
    return workspace.cli("run", *command, *options, status=status).stdout


async def test_with_nothing_to_tune_it_says_so_before_the_baseline(repository):
    workspace = repository({"fit.py": "ROWS = 9\nprint('loss:', ROWS)\n"})
    said = run(workspace, "--file", "fit.py", "--experiments", 0)
    assert said.index("no constant that the tuner may change") < said.index("#0 baseline")
    async with opened(controlling(workspace.folder)) as screen:
        await screen.sees("no constant that the tuner may change")


@pytest.mark.slow
def test_a_number_of_unknown_meaning_is_tuned_once_named_and_stops_at_the_target(repository):
    workspace = repository({"fit.py": "LIMIT = 4\nprint('loss:', max(0, 6 - LIMIT))\n"})
    assert "It leaves alone LIMIT" in run(workspace, "--file", "fit.py", status=1)
    workspace.cli("run", "--tune", "LIMIT", "--target", 0)
    assert workspace.state.best.score == 0 and workspace.state.best_id == workspace.state.ideas


@pytest.mark.slow
def test_a_campaign_tunes_every_file_and_no_workload(repository):
    script = (
        "import json, tomllib\nDEPTH = 4\n"
        "a, b = json.load(open('a.json')), tomllib.load(open('b.toml', 'rb'))\n"
        "print('loss:', a['rows'] * (a['gain'] + b['opt']['lr'] + DEPTH / 4))\n"
    )
    toml = "# Rates\r\n[opt]\r\nlr = 1.0  # of Adam\r\n"
    workspace = repository({"fit.py": script, "a.json": '{"rows": 10, "gain": 1.0}', "b.toml": toml})
    files = "--file", "fit.py", "--file", "a.json", "--file", "b.toml"
    said = run(
        workspace, *files, "--tune", "gain=0.1..2", "--tune", "lr", "--tune", "DEPTH", "--experiments", 12
    )
    assert said.count("The tuner will change DEPTH, opt.lr, gain.") == 1
    workspace.git("merge", "-q", "autoresearch/test")
    config = json.loads((workspace.path / "a.json").read_text())
    ideas = " ".join(one.description for one in workspace.state.experiments)
    assert config["rows"] == 10 and all(name in ideas for name in ("DEPTH", "opt.lr", "gain"))
    written = (workspace.path / "b.toml").read_bytes().decode()
    assert (
        written != toml and written.startswith("# Rates\r\n[opt]\r\n") and written.endswith("  # of Adam\r\n")
    )
