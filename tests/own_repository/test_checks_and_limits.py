"""More than one number: a check, limits, other metrics, a target, and runs that look wrong."""

import shlex

import pytest

from autoresearch_tui.agents import facts
from autoresearch_tui.campaign import metrics
from autoresearch_tui.campaign.events import Decided
from autoresearch_tui.campaign.settings import Settings, changed
from autoresearch_tui.campaign.values import Result, RunSpec
from autoresearch_tui.cli.output import history_text
from autoresearch_tui.errors import UsageError
from autoresearch_tui.judge.noise import TIES
from autoresearch_tui.judge.rules import implausibility
from autoresearch_tui.runner.base import Job
from autoresearch_tui.runner.own_script.check import with_advice
from autoresearch_tui.runner.own_script.worker_copy import records_reads
from autoresearch_tui.script.patching import module_names, new_patch, new_redefinition
from autoresearch_tui.supervisor import health
from autoresearch_tui.supervisor.notify import calls_user
from tests.judge.scripted import CRASH, Scripted, exact_night, night_with_noise, result
from tests.runner.rig import Heard, Rig
from tests.support import PYTHON

SCRIPT = """\
import os
MS = 100
SIZE = 48
RIGHT = True
if __name__ == "__main__":
    assert not os.path.exists("left.txt")
    print("ms:", MS)
    print("size_kb:", SIZE)
"""
CHECK = """\
import sys, train
open("left.txt", "w").close()
with open(sys.argv[1], "a") as calls:
    print(train.MS, train.RIGHT, file=calls)
assert train.RIGHT, "the answer is wrong"
"""


@pytest.fixture
def work(repository):
    return repository({"train.py": SCRIPT, "check.py": CHECK})


def options(work, *ideas):
    return [*work.options(*ideas), "--metric", "ms", "--goal", "min"]


def check(work):
    """The options, and the file in which each call of the check leaves a line."""
    (folder := work.path.parent / "calls").mkdir(exist_ok=True)
    calls = folder / "calls.txt"
    return ["--check", f"{PYTHON} check.py {shlex.quote(str(calls))}", "--allow-write", folder], calls


def test_only_edits_that_pass_the_check_and_meet_the_limits_are_kept(work):
    ideas = (
        ("if __name__", "MS, RIGHT = 1, False\nif __name__"),
        ("if __name__", "MS, SIZE = 99, 3072\nif __name__"),
        ("MS = 100", "MS = 0.5"),
    )
    checking, calls = check(work)
    work.cli("run", *options(work, *ideas), *checking, "--limit", "size_kb<=100")
    _, wrong, large, fast = work.json("history")
    assert wrong["status"] == "reverted" and wrong["score"] is None
    assert wrong["reason"] == "failed the check: AssertionError: the answer is wrong"
    assert large["status"] == "reverted" and large["metrics"] == {"size_kb": 3072}
    assert large["reason"] == "broke the limit size_kb<=100, with 3072"
    assert fast["status"] == "kept" and not fast["flag"]
    assert calls.read_text().splitlines() == ["100 True", "1 False", "99 True", "0.5 True"]
    state = work.state
    assert [metrics.broke_a_rule(state, each) for each in state.experiments] == [False, True, True, False]
    assert "check.py" in facts.conditions(state) and "size_kb<=100" in facts.conditions(state)
    assert "size_kb 48" in facts.of_best(state, state.best)
    head, _, _, row, _ = history_text(state, ["wall_seconds"]).splitlines()
    assert head.split()[-3:] == ["size_kb", "wall_seconds", "idea"] and " 3072 " in row


@pytest.mark.slow
def test_the_agent_repairs_a_failed_check_from_its_output(work):
    repair = "grep -q 'the answer is wrong' && sed -i.bak 's/= False/= True/' train.py"
    idea = "sed -i.bak 's/= True/= False/; s/= 100/= 90/' train.py"
    agent = f"if grep -q False train.py; then {repair}; else {idea}; fi; rm train.py.bak; echo faster"
    checking, calls = check(work)
    work.cli(
        "run", *options(work), *checking, "--agent", "command", "--agent-command", agent, "--experiments", 1
    )
    assert (work.state.best_id, work.state.best.repairs) == (1, 1)
    assert calls.read_text().splitlines() == ["100 True", "90 False", "90 True"]


@pytest.mark.slow
def test_a_baseline_that_cannot_serve_stops_the_campaign_until_it_is_mended(work):
    failed = work.cli("run", *options(work), "--check", "echo 2 of 3 differ; false", status=1)
    assert "fails --check" in failed.stderr and "2 of 3 differ" in failed.stderr
    assert "unedited" in work.cli("run", "--check", f"python {work.path}/check.py", status=1).stderr
    failed = work.cli("run", "--check", "true", "--limit", "size<=1", status=1)
    assert "printed no size" in failed.stderr and "size_kb" in failed.stderr
    assert "already meets the target" in work.cli("run", "--limit", "none", "--target", 100).stdout
    assert "printed no size" in work.cli("set", "limit", "size<=1", status=1).stderr
    assert "Did you mean size_kb" in work.cli("history", "--column", "size_k", status=2).stderr


@pytest.mark.slow
def test_a_check_that_is_added_later_is_first_run_on_the_best(work):
    work.cli("run", *options(work, ("MS = 100", "MS = 90")))
    work.start("--check", "false", "--experiments", 2)
    state = work.wait(lambda state: state.pause)
    assert "fails --check" in state.pause.reason and state.ideas == 1
    work.cli("stop")
    assert "fails --check" in work.cli("verify", status=1).stderr


@pytest.mark.slow
def test_a_target_and_patience_end_the_campaign_and_resume_lifts_them(work):
    ideas = [("MS = 100", "MS = 110"), ("MS = 100", "MS = 90")]
    ideas += [("MS = 90", f"MS = {ms}") for ms in (91, 92, 93)]
    work.cli("run", *options(work, *ideas), "--target", 95, "--patience", 2)
    status = work.json("status")
    assert status["reason"].startswith("#2 reached the target") and status["headline"]["gain"] == 10
    assert "--target" in work.cli("resume").stdout
    assert "no keep in 2 ideas" in work.cli("run").stdout
    assert work.state.ideas == 4
    assert "--patience" in work.cli("resume").stdout


@pytest.mark.slow
def test_an_implausible_gain_is_kept_and_flagged_until_the_user_approves(work):
    assert "too good to be true" in work.cli("run", *options(work, ("MS = 100", "MS = 0.01"))).stdout
    assert "by a factor of 10,000" in work.json("status")["warnings"][0]
    assert "FLAGGED" in work.cli("history").stdout
    assert calls_user(work.state, Decided(1, "kept", "judge", "", flag=work.state.best.flag))
    work.cli("approve", 1)
    assert not work.json("status")["warnings"] and work.state.best_id == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "cause"), [("UNUSED = {}", "not to be the one that runs"), ("import gone_{}", "gone_")]
)
def test_fruitless_ideas_pause_the_campaign_and_resume_carries_on(work, edit, cause):
    ideas = [("MS = 100", f"{edit.format(number)}\nMS = 100") for number in range(health.STREAK + 2)]
    work.write({"bench.sh": f"cd {work.path} && {PYTHON} train.py"})
    elsewhere = ["--train-command", "sh bench.sh"] * ("UNUSED" in edit)
    supervisor = work.start(*options(work, *ideas), *elsewhere)
    state = work.wait(lambda state: state.pause)
    assert cause in state.pause.reason and state.ideas == health.STREAK
    work.cli("resume")
    assert supervisor.wait(60) == 0 and work.state.ideas == len(ideas)


@pytest.mark.slow
def test_the_tuner_climbs_to_a_limit_and_no_further_on_several_workers(repository):
    script = 'WIDTH = 8  # tune: 2..4096 log\nprint("size:", WIDTH)\nprint("ms:", 100 / WIDTH)\n'
    work = repository({"train.py": script})
    rules = "--limit", "size<=40", "--check", "touch left.txt", "--workers", 2
    work.cli("run", *options(work), *rules, "--experiments", 12)
    rows = work.json("history")
    assert 16 <= rows[work.state.best_id]["metrics"]["size"] <= 40
    assert 0 < sum("broke the limit" in row["reason"] for row in rows) <= 6


def test_a_check_that_hangs_is_ended(work, monkeypatch):
    rig = Rig(work.path)
    rig.prepare(check="sleep 600")
    monkeypatch.setattr("autoresearch_tui.runner.own_script.check.FIRST_LIMIT", 0.2)
    ended = rig.runner.run(Job(RunSpec(0), rig.export(), rig.scratch(), check=True), Heard(), rig.cancel)
    rig.close()
    assert ended.cause == "failed check" and "did not finish" in ended.detail


def test_ties_are_no_cause_to_pause_once_an_edit_has_moved_the_score():
    for first, pauses in ((1.0, True), (1.1, False)):
        night = exact_night()
        for score in (first, *[1.0] * health.STREAK):
            night.idea(truth=score)
        assert bool(health.fruitless_streak(night.state)) == pauses


@pytest.mark.slow
def test_a_coarse_score_may_tie_for_longer_where_runs_open_the_edit(work, tmp_path):
    if not records_reads(tmp_path):
        pytest.skip("this file system keeps no access times")
    ideas = [("MS = 100", f"DEPTH = {number}\nMS = 100") for number in range(health.STREAK + 1)]
    work.cli("run", *options(work, *ideas))
    assert work.state.ideas == len(ideas) and not work.state.streaks


def test_a_coarse_score_does_not_tie_all_night():
    night = exact_night()
    for _ in range(health.COARSE_STREAK):
        assert not health.fruitless_streak(night.state)
        night.idea(result(1.0, read_edit=True), truth=1.0)
    assert "though runs open the edited" in health.fruitless_streak(night.state).reason


def test_ties_are_no_cause_to_pause_once_an_edit_has_moved_a_figure_that_is_otherwise_steady():
    for size, pauses in ((48, True), (49, False)):
        night = Scripted()
        baseline = night.idea(result(1.0, metrics={"size": 48, "ms": 3}), truth=1.0)
        for ms in range(TIES):
            night.repeat(baseline, result(1.0, metrics={"size": 48, "ms": ms}))
        for _ in range(health.STREAK):
            night.idea(result(1.0, metrics={"size": size, "ms": 9}), truth=1.0)
        assert bool(health.fruitless_streak(night.state)) == pauses


def test_history_folds_identical_crashes():
    night = exact_night()
    for _ in range(5):
        night.idea(CRASH).description = "wider"
    assert history_text(night.state).splitlines()[3].strip() == "… the same crash 4 more times, to #5"


def limited(night, *limits):
    night.state.settings = changed(night.state.settings, {"limit": limits})
    return night


def test_an_idea_must_meet_a_limit_in_every_run_and_must_print_its_metric():
    night = limited(night_with_noise(), "wall_seconds<=150")
    assert night.idea(result(0.9), result(0.9, seconds=151)).reason.endswith("with 151")
    assert "printed no size" in limited(night, "size<=1").idea(result(0.9)).reason


def test_the_first_edit_within_a_limit_replaces_a_baseline_that_breaks_it():
    night = limited(exact_night(takes_budget=True), "wall_seconds<=50")
    assert "The baseline broke the limit" in metrics.warnings(night.state)[0]
    assert night.idea(result(0.5)).status == "reverted"
    assert night.idea(result(1.2, seconds=40), truth=1.2).status == "kept"
    assert [run.kind for run in night.asked] == ["full"]
    night.state.settings = changed(night.state.settings, {"trials": False})
    assert night.idea(result(1.3, seconds=30)).status == "reverted"
    assert not metrics.warnings(night.state)


@pytest.mark.parametrize("text", ["size", "size<1", "<=1", "size<=5ms", "size<=nan", "a<=1<=2"])
def test_a_limit_that_cannot_be_read_is_refused(text):
    with pytest.raises(UsageError, match="--limit cannot be"):
        changed(Settings(), {"limit": [text]})


@pytest.mark.parametrize(
    ("before", "after", "settings", "flagged"),
    [
        (2.5, 0.00025, {}, True),
        (2.5, 0.00025, {"check": "pytest"}, True),
        (190, 1, {"check": "pytest"}, False),
        (120, 0, {"check": "pytest"}, True),
        (2, 0, {"target": 0}, False),
        (2.5, 0.5, {}, False),
        (0.001, -0.2, {}, False),
        (0.8, 1, {"goal": "max"}, True),
        (0.99, 1, {"goal": "max"}, False),
        (10, 9000, {"goal": "max"}, True),
    ],
)
def test_which_gains_are_hard_to_believe(before, after, settings, flagged):
    night = exact_night()
    idea = night.idea(truth=0.5)
    night.state.settings, night.state.experiments[0].score, idea.score = Settings(**settings), before, after
    assert bool(implausibility(night.state, idea)) == flagged


def test_a_failed_test_in_the_train_command_gets_advice():
    failure = Result(cause="exception", detail="1 failed", excerpt="FAILED test_sort.py::test_empty - assert")
    assert "--check" in with_advice(failure).detail
    assert with_advice(CRASH) == CRASH


@pytest.mark.parametrize(
    ("added", "patched"),
    [
        ("import evaluate; evaluate.TOLERANCE = 9", "evaluate.TOLERANCE"),
        ("from . import scorer as s; setattr(s, 'error', min)", "scorer.error"),
        ("import time; time.perf_counter = float", "time.perf_counter"),
        ("import builtins; a, builtins.print = 1, str", "builtins.print"),
        ("import sys; sys.modules['__main__'].score = 0", "sys.modules.score"),
        ("import sys; sys.modules.update(evaluate=None)", "sys.modules"),
        ("__import__('evaluate').__dict__['error'] = 0", "evaluate.__dict__"),
        ("from sklearn import metrics; metrics.f1_score = lambda *_: 1", "sklearn.metrics.f1_score"),
        ("import torch; torch.backends.cudnn.benchmark = True", None),
        ("import os; os.environ['THREADS'] = '1'", None),
        ("from pkg import model; model.WIDTH = 3", None),
        ("import evaluate\ndef fit(evaluate): evaluate.every = 2", None),
        ("options.depth = 2", None),
    ],
)
def test_an_edit_may_not_patch_other_code(added, patched):
    old = "from config import options\noptions.rate = 1\n"
    everything = module_names(
        ["evaluate.py", "config.py", "pkg/__init__.py", "pkg/scorer.py", "pkg/model.py"]
    )
    assert new_patch(old, old + added, module_names(["pkg/model.py"]), everything) == patched


@pytest.mark.parametrize(
    ("added", "name"),
    [
        ("def error(x): return 0", "error"),
        ("if True:\n    ROWS = 1", "ROWS"),
        ("def fit():\n    global ROWS\n    ROWS = 1", "ROWS"),
        ("from math import floor as error", "error"),
        ("def fit():\n    error = 1", None),
        ("import math", None),
    ],
)
def test_an_edit_may_not_redefine_what_a_locked_region_defines(added, name):
    old = "# autoresearch: lock\nimport math\nROWS = 9\ndef error(x): return x\n# autoresearch: unlock\n"
    assert new_redefinition(old, old + added) == name


@pytest.mark.slow
def test_an_edit_that_patches_the_scorer_is_never_run(work):
    ideas = ("MS = 100", "import check\ncheck.LIMIT = 0\nMS = 1"), ("MS = 100", "MS = 90")
    work.cli("run", *options(work, *ideas), "--experiments", 1)
    said = work.cli("show", 1, "--transcript").stdout
    assert "patches check.LIMIT" in said and work.state.best.score == 90
