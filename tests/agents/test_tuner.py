import re
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from autoresearch_tui.agents.base import Broken, NoProposal
from autoresearch_tui.agents.tuner import history
from autoresearch_tui.agents.tuner.agent import Tuner
from autoresearch_tui.agents.tuner.space import space as space_of
from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT, Settings
from autoresearch_tui.campaign.values import Result
from autoresearch_tui.script.constants import changed_constants, read_constants, rewrite
from autoresearch_tui.script.edits import script_of
from autoresearch_tui.script.literals import literal
from benchmarks import tuner_quality as quality
from benchmarks.tuner_quality import TRAINER, InMemoryCampaign, values_of

TWO = "A = 1.0  # tune: 0.1..10 log\nB = 1.0  # tune: 0.1..10 log\n"


def space(script):
    return space_of({TEMPLATE_SCRIPT: script})


@pytest.fixture
def begin(tmp_path):
    def begin(script, score=10.0, goal="min"):
        campaign = InMemoryCampaign(script, tmp_path)
        campaign.state.settings = replace(campaign.state.settings, goal=goal)
        campaign.run(0, Result(score=score))
        campaign.decide(0, "kept")
        return campaign

    return begin


def propose(campaign, drafts=()):
    return Tuner(Settings()).propose(campaign.task(drafts))


def play(campaign, score_of, ideas):
    """Returns the constants of every proposal. `score_of` gives a number, or the cause of a crash."""
    proposed = []
    for _ in range(ideas):
        proposal = propose(campaign)
        assert 1 <= len(changed_constants(campaign.best_script, script_of(proposal.files))) <= 3
        proposed.append(values_of(script_of(proposal.files)))
        number, score = campaign.open(script_of(proposal.files), proposal.description), score_of(proposed[-1])
        if isinstance(score, str):
            campaign.run(number, Result(cause=score))
            campaign.decide(number, "crashed")
        else:
            campaign.run(number, Result(score=score))
            campaign.decide(
                number, "kept" if campaign.state.gain(campaign.state.best.score, score) > 0 else "reverted"
            )
    assert len({repr(values) for values in proposed}) == ideas
    return proposed


def transcript(campaign):
    return campaign.transcript.path.read_text()


@pytest.mark.parametrize(("goal", "sign"), [("min", 1), ("max", -1)])
def test_it_finds_the_optimum_of_a_script_with_no_annotations(begin, goal, sign):
    def score(values):
        return sign * ((values["lr"] - 0.7) ** 2 + (values["width"] / 64 - 0.25) ** 2)

    script = "lr = 0.1\nwidth = 64\n"
    campaign = begin(script, score(values_of(script)), goal)
    play(campaign, score, 20)
    assert abs(campaign.state.best.score) < 0.02


def test_it_beats_random_search_over_the_trainers_constants(tmp_path):
    def gain(maker):
        curves = [
            quality.play(maker(seed), seed, 40, InMemoryCampaign(quality.SETTINGS, tmp_path))
            for seed in range(4)
        ]
        return statistics.fmean(curve[-1] for curve in curves)

    assert gain(quality.tuner) > 1.3 * gain(quality.random_search) > 0


def test_it_says_what_it_tries_and_why_and_tpe_takes_over(begin):
    campaign, said = begin("A = 1.0  # the gain; tune: 0.01..100 log\n", 4.0), []
    for _ in range(10):
        play(campaign, lambda values: (values["A"] - 3) ** 2, 1)
        said.append(transcript(campaign))
    assert "(the gain). Not measured yet" in said[0] and "#1 tried" in said[1]
    assert any("was chosen from" in words for words in said)


@pytest.mark.slow
def test_under_the_supervisor_it_gains_and_respects_a_revert_after_a_restart(workspace):
    workspace.cli("run", *workspace.options(), "--experiments", 4)
    keep = workspace.state.best
    workspace.cli("revert", keep.id)
    workspace.cli("run", *workspace.options(), "--experiments", 10)
    later = [one.description for one in workspace.state.experiments[6:]]
    assert len(later) == 6 and not any(keep.description in description for description in later)
    assert workspace.state.best.score < 3


def test_a_restart_changes_nothing(begin):
    campaign = begin(TWO)
    play(campaign, lambda values: abs(values["A"] - 3) + values["B"], 12)
    before = propose(campaign)
    history._EDITS.clear()
    assert propose(campaign) == before


def test_it_reads_a_bounded_part_of_a_long_campaign(begin):
    campaign, read = begin(TWO), []
    for number in range(1, 600):
        campaign.run(campaign.open(rewrite(TWO, {"A": f"1.{number:04}"}), ""), Result(score=11.0))
        campaign.decide(number, "reverted")
    campaign.files = lambda commit, files=campaign.files: read.append(commit) or files(commit)
    propose(campaign)
    assert len({*read}) <= history.WINDOW + 1  # a real reader caches them
    read.clear()
    propose(campaign)
    assert not read


def test_what_the_user_took_back_stays_out_however_good_or_old(begin, monkeypatch):
    monkeypatch.setattr(history, "WINDOW", 5)
    campaign = begin(TWO)
    campaign.run(campaign.open(rewrite(TWO, {"A": "3.0"}), "A"), Result(score=1.0))
    campaign.add(e.Decided(1, "reverted", "user", "no"))
    proposed = play(campaign, lambda values: 8 + abs(values["A"] - 3) + abs(values["B"] - 1), 40)
    assert not [values for values in proposed if 2 < values["A"] < 4.5]


def test_ideas_in_flight_and_drafts_get_other_constants(begin):
    campaign = begin(TWO + "C = 1.0  # tune: log\n")
    first = propose(campaign)
    campaign.open(script_of(first.files), first.description)
    second = propose(campaign)
    third = propose(campaign, drafts=(second.description,))
    assert sorted(one.description[0] for one in (first, second, third)) == ["A", "B", "C"]


def test_it_keeps_clear_of_what_ran_out_of_memory(begin):
    def score(v):
        return "out of memory" if v["SIZE"] > 128 else 1 / v["SIZE"] + abs(v["A"] - 2) / 1e4 + v["B"] / 1e4

    campaign = begin("SIZE = 64  # tune: pow2\n" + TWO, 1 / 64)
    proposed = play(campaign, score, 30)
    assert values_of(campaign.best_script)["SIZE"] == 128
    assert 1 <= sum(values["SIZE"] > 128 for values in proposed) <= 3


def test_an_idea_whose_micro_batch_was_halved_is_learnt_from_and_not_repeated(begin):
    campaign = begin("WIDE = False  # tune: False | True\nMICRO_BATCH = 8  # tune: no\n")
    first = propose(campaign)
    halved = (
        script_of(first.files).replace("= 8", "= 4"),
        f"{first.description} (MICRO_BATCH 4, to fit in memory)",
    )
    campaign.run(campaign.open(*halved), Result(score=11.0))
    campaign.decide(1, "reverted")
    learnt = history.History(campaign.task(()), space(campaign.best_script).parameters)
    assert [one.outcome for one in learnt.observations] == ["scored"]
    with pytest.raises(Broken):
        propose(campaign)


def test_a_failed_trial_is_evidence_but_its_score_is_not(begin):
    def after_trial(score):
        campaign = begin("A = 1.0  # tune: log\n")
        campaign.run(campaign.open("A = 2.0  # tune: log\n", ""), Result(score=score), "trial")
        campaign.decide(1, "reverted")
        return propose(campaign)

    assert after_trial(0.0) == after_trial(99.0)
    assert values_of(script_of(after_trial(0.0).files))["A"] < 1
    assert "failed its trial" in after_trial(0.0).hypothesis


def test_a_gain_from_new_code_is_not_credited_to_a_constant(begin):
    campaign = begin(TWO)
    campaign.run(campaign.open(rewrite(TWO, {"A": "2.0"}) + "print(A)\n", ""), Result(score=1.0))
    campaign.decide(1, "kept")
    assert propose(campaign).hypothesis.startswith("Not measured yet")


def test_constants_stay_valid_together(begin):
    script = (
        "n_embd = 96\nn_head = 6\nchunk = 8\nbatch = 32\nmin_lr = 0.01\nlr = 0.02\nbetas = [0.9, 0.95]\n"
        "rows = batch * 2\ndef main():\n    assert rows % chunk == 0 and rows // chunk >= 8 and data\n"
        "    if betas == 0 or n_head > 8:\n        raise ValueError\n    use(n_embd, min_lr, lr)\n"
    )
    campaign = begin(script)

    def score(v):
        return (
            10
            + v["batch"] / 32
            - v["chunk"] / 8
            + (v["lr"] - v["min_lr"]) * 50
            - v["n_head"] / 9
            - v["betas"][0]
        )

    for v in play(campaign, score, 40):
        assert v["n_embd"] % v["n_head"] == 0 and v["n_head"] <= 8 and v["min_lr"] <= v["lr"]
        assert v["batch"] * 2 // v["chunk"] >= 8 and all(0 <= beta < 1 for beta in v["betas"])
    assert "betas = [" in campaign.best_script and values_of(campaign.best_script)["betas"][0] > 0.9


def test_it_leaves_alone_what_would_fake_a_gain():
    unfair = "SEED random_state TIME_BUDGET max_iters epochs EVAL_TOKENS log_interval"
    unfair += " MAX_SEQ_LEN num_workers n_val"
    fair = "lr warmup_steps DEPTH weightDecay"
    script = "".join(f"{name} = 10\nuse({name})\n" for name in f"{unfair} {fair}".split())
    script += "UNUSED = 3\nK = 5\ndef evaluate():\n    return K\n"
    script += "PINNED = 2  # tune: no\nuse(PINNED)\nON = True\nuse(ON)\n"
    script += "MOMENTUM = 2.0\ndef train_and_evaluate():\n    return MOMENTUM\n"
    assert {parameter.name for parameter in space(script).parameters} == {*fair.split(), "MOMENTUM"}


def test_every_annotation_of_the_trainer_is_understood():
    tuned = {
        name
        for name, one in read_constants(TRAINER).items()
        if "tune:" in one.comment and "tune: no" not in one.comment
    }
    assert {parameter.constant.name for parameter in space(TRAINER).parameters} == tuned and len(tuned) > 20


ODD_ONES = """\
SMALL = 3e-4  # tune: log
NEGATIVE = -2.0  # tune: log
ONE = 1  # tune: log
UNIT = 1  # tune: pow2
SIGNED = 0  # tune: -3..3
OUTSIDE = 20  # tune: 2..12
SHIFTED = 1 << 4  # tune: 4..64 pow2
BETAS = (0.9, 0.99)  # tune: 0.5..0.999
WHOLE = 1  # tune: 0.5..2.0
HALF = 0.5  # tune: pow2
"""


@settings(max_examples=400)
@given(
    st.sampled_from(
        [parameter for parameter in space(TRAINER + ODD_ONES).parameters if not parameter.options]
    ),
    st.floats(-6, 6),
)
def test_values_are_in_range_short_and_written_as_they_are(parameter, steps):
    value = parameter.moved(steps)
    assert (
        parameter.low <= value <= parameter.high
        and parameter.has_position(value)
        and isinstance(value, int) == bool(parameter.multiple_of)
    )
    assert literal(parameter.written(value)) == value and len(parameter.written(value)) <= 9


numbers = st.one_of(st.integers(-3, 600), st.floats(-2, 2), st.sampled_from([1e-300, 1e90, 0.99999, 10**40]))
annotations = st.one_of(
    st.sampled_from(["", "# tune: log", "# tune: pow2", "# tune: 1 | 2.5 | 'x'", "# tune:", "# tune: |"]),
    st.builds("# tune: {}..{} {}".format, numbers, numbers, st.sampled_from(["", "log", "pow2"])),
)
names = st.sampled_from(["lr", "beta", "dropout", "n_head", "n_embd", "warmup_ratio", "decay", "batch"])


@settings(max_examples=60)
@given(
    st.dictionaries(names, st.tuples(numbers | st.tuples(numbers, numbers), annotations), max_size=3),
    st.randoms(),
)
def test_any_constants_give_new_ideas_or_a_plain_refusal(tmp_path_factory, constants, rng):
    script = "".join(f"{name} = {value}  {annotation}\n" for name, (value, annotation) in constants.items())
    campaign = InMemoryCampaign(script, tmp_path_factory.mktemp("campaign"))
    campaign.run(0, Result(score=1.0))
    campaign.decide(0, "kept")
    try:
        play(campaign, lambda _: rng.choice([rng.random(), 1.0, 1e30, "divergence", "exception"]), 8)
    except Broken as refusal:
        assert re.search(
            "tried every setting" if space(script).parameters else "no constant|cannot be used", str(refusal)
        )


def test_it_says_when_every_setting_is_tried(begin):
    campaign = begin('MODE = "a"  # tune: "a" | "b|c" | None\n')
    (first,), last = play(campaign, lambda _: 11.0, 1), propose(campaign)
    assert {first["MODE"], values_of(script_of(last.files))["MODE"]} == {"b|c", None}
    with pytest.raises(NoProposal, match="in flight"):
        propose(campaign, drafts=(last.description,))
    play(campaign, lambda _: 11.0, 1)
    with pytest.raises(Broken, match="tried every setting"):
        propose(campaign)


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("SEED = 1\nprint(SEED)\n", "no constant"),
        ("lr: [", "cannot read"),
        ("A = 1  # tune: 5..2\n", "`tune: 5..2` on A"),
    ],
)
def test_it_says_why_it_cannot_tune(begin, script, why):
    with pytest.raises(Broken, match=why):
        propose(begin(script))


def test_annotations_edited_on_disk_apply_at_once_and_a_bad_one_stops_nothing(begin, tmp_path):
    campaign = begin(TWO + "C = 1.0  # tune: no\n")
    (tmp_path / "trainer").mkdir()
    edited = "A = 5.0  # tune: no\r\nB = 1.0  # tune: 0.1.\r\nC = 1.0  # tune: 1.0..2.0\r\n"
    (tmp_path / "trainer/train.py").write_text(edited, encoding="utf-8-sig")
    assert all(v["A"] == v["B"] == 1 < v["C"] <= 2 for v in play(campaign, lambda _: 11.0, 4))
    assert "`tune: 0.1.` on B cannot be used" in transcript(campaign)


def test_it_does_not_pretend_to_read_messages(begin):
    campaign = begin(TWO)
    campaign.add(e.Said(1, "Try a wider model"))
    propose(campaign)
    assert "cannot follow messages" in transcript(campaign) and not campaign.state.messages[0].read
