"""Reading a script's output: its curve, its score, and the runs that get none."""

import random
import shlex
from itertools import pairwise

import pytest

from autoresearch_tui.campaign.values import Result
from autoresearch_tui.importers.logs import read_log
from autoresearch_tui.runner.monitor import RunFailed
from autoresearch_tui.runner.output.reader import OutputReader
from autoresearch_tui.runner.own_script.scoring import check_trained, read_result

LOSSES = (0.9, 0.7, 0.5)
TRACEBACK = 'Traceback (most recent call last):\n  File "fit.py", line 3\n{}\n'.format
OOM = TRACEBACK("RuntimeError: CUDA out of memory")
KERAS_BAR = "{}/50 [=====>....] - ETA: 0s - loss: {} - accuracy: 0.5"


def series(form):
    return "".join(form.format(n=n, loss=loss) + "\n" for n, loss in enumerate(LOSSES, 1))


LOGS = {
    "nanoGPT": series("iter {n}: loss {loss}, time 20.00ms") + "step 3: train loss 1, val loss 2\n",
    "keras 2": "Epoch 1/2\n\r " + KERAS_BAR.format(1, 0.9) + "\b" * 50 + "\r" + KERAS_BAR.format(50, 0.7)
    + "\nEpoch 2/2\n\r" + KERAS_BAR.format(50, 0.5) + "\n10/10 [======] - 0s 1ms/step - loss: 0.4\n",
    "keras 3": series("Epoch {n}/3\n\x1b[1m8/8\x1b[0m \x1b[32m━━\x1b[0m 0s 2ms/step - loss: {loss}"),
    "keras, quiet": series("Epoch {n}/3\n8/8 - 1s - loss: {loss} - val_loss: 2.0 - 1s/epoch - 9ms/step"),
    "lightning": series("\rEpoch {n}: 100%|██| 8/8 [00:02<00:00, 4.9it/s, v_num=0, train_loss_step={loss}]"),
    "tqdm": series("\r 33%|█  | {n}/3 [00:01<00:02, 1.00s/it, loss={loss}]"),
    "hugging face": series("{{'loss': {loss}, 'learning_rate': 5e-05, 'epoch': 0.0}}")
    + "{'eval_loss': 0.6, 'epoch': 1.0}\n{'train_runtime': 3.1, 'train_loss': 0.8, 'epoch': 1.0}\n",
    "pytorch": series("Train Epoch: 1 [{n}/600 (1%)]\tLoss: {loss}"),
    "brackets": series("Epoch [{n}/3], Step [600/600], Loss: {loss}"),
    "scikit-learn": series("Iteration {n}, loss = {loss}"),
    "boosting": "      Iter       Train Loss   Remaining Time \n" + series("   {n}     {loss}     0.13s"),
    "xgboost": series("[{n}]\tvalidation_0-mlogloss:{loss}"),
    "lightgbm": series("[{n}]\tvalid_0's auc: 0.6\tvalid_0's binary_logloss: {loss}"),
    "json lines": series('{{"step":{n},"loss":{loss}}}'),
    "key=value": series("2027-01-04 12:00:01,123 INFO step={n} loss={loss}"),
    "words": series("epoch {n} loss {loss}"),
    "epoch, then loss": series("Epoch {n}/3\ntrain Loss: {loss} Acc: 0.7\nval Loss: 3.0 Acc: 0.6"),
}  # fmt: skip


def read(text, metric="loss", pattern=None):
    reader = OutputReader(metric, pattern)
    reader.feed(text.encode())
    return reader.finished()


def scored(text, metric="loss", baseline=None, pattern=None, aggregate=None):
    """The result, or the failure. The baseline is given by its output."""
    try:
        before = baseline and read_result(read(baseline, metric, pattern), None, aggregate)
        return read_result(read(text, metric, pattern), before, aggregate)
    except RunFailed as failed:
        return Result(cause=failed.cause, detail=failed.detail, question=failed.question)


@pytest.mark.parametrize("name", LOGS)
def test_an_ordinary_log_draws_a_curve(name):
    steps = OutputReader().feed(LOGS[name].encode())
    assert tuple(step.loss for step in steps) == LOSSES
    assert all(before.step < after.step for before, after in pairwise(steps))


@pytest.mark.parametrize("number", ["1 234.5", "1'234.5", "1\u202f234,5", "0,5"])
def test_a_number_that_could_be_two_is_not_read_as_its_first_part(number):
    reader = OutputReader("ms")
    reader.feed(f"ms: {number}\nms={number}\n".encode())
    assert reader.finished().score() is None


@pytest.mark.parametrize(
    "line", ["time: 12:00:01", "time: 9:30:00 AM", "time: 0:00:01,123", "time 9:30:00", "time: 1:30"]
)
def test_a_time_of_day_is_no_duration(line):
    assert read(line, "time").score() is None


@pytest.mark.parametrize("seed", range(40))
def test_any_split_of_the_bytes_gives_the_same_reading(seed):
    chance = random.Random(seed)
    parts = [*LOGS.values(), OOM, "│ loss │ 3 µs │\r\n", "\rstep 9 (1.0%) | loss: 1 | remaining: 9s    "]
    log = "".join(chance.choices(parts, k=4)).encode()[: -chance.randint(1, 9)]

    def reading(cuts):
        reader = OutputReader("loss")
        steps = [step for start, end in pairwise([0, *cuts, None]) for step in reader.feed(log[start:end])]
        reader = reader.finished()
        return steps, repr(reader.score()), repr(reader.figures()), reader.errors.kinds

    assert reading(sorted(chance.sample(range(len(log)), min(len(log), 60)))) == reading([])


@pytest.mark.parametrize(
    ("text", "metric", "score"),
    [
        ("10\n", "bytes", 10),
        ("reward: −0.5", "reward", -0.5),
        ("Epoch 0: 50/50 [val_loss=0.410]\n│    val_loss    │    0.25    │", "val_loss", 0.25),
        ("val_loss: 2.30\n" + series("epoch {n} | val_loss: {loss}"), "val_loss", 0.5),
        (series("val_loss: {loss}") + "val_loss: 0.6", "val_loss", 0.6),
        (series("epoch {n}\nacc: {loss}") + "epoch 4\nacc: 0.6", "acc", 0.6),
        (series("epoch {n} | val_loss: {loss}") + "Final val_loss: 0.4", "val_loss", 0.4),
        ("val_loss: 0.3149\nsaved (val_loss=0.31)", "val_loss", 0.3149),
        ("val_loss: 0.30\nval_loss: 0.50 (final)", "val_loss", 0.5),
        ("val_loss: 0.5\nbest_val_loss: 0.1\nval_loss_ema: 0.2\nbest val_loss: 0.1", "val_loss", 0.5),
        ("epoch 9 | acc: 0.6 | train acc: 0.99", "acc", 0.6),
        (LOGS["nanoGPT"], "val loss", 2),
        (LOGS["hugging face"], "eval_loss", 0.6),
        (LOGS["xgboost"], "validation_0-mlogloss", 0.5),
        ("CV AUC: 0.7600 ± 0.0040", "CV_AUC", 0.76),
        ("count_pairs took 70.1 ms", "count_pairs", 70.1),
        ("METRIC parse_ms=12.5", "parse_ms", 12.5),
        ("latency (ms): 4", "latency", 4),
        ("real\t1m2.5s", "real", 62.5),
        ("time: 0:00:01.5", "time", 1.5),
        ("  train_runtime = 1:02:03.50", "train_runtime", 3723.5),
        ("Training time: 00:01:05, loss: 2", "training_time", 65),
        ("wall: 12:01.5", "wall", 721.5),
        ("Elapsed 11:00:00", "elapsed", 39600),
        ("Finished in 0:00:02", "finished_in", 2),
        ("top 5 accuracy: 0.9\ntop 1 accuracy: 0.7", "top 5 accuracy", 0.9),
        ("R^2: 0.9", "R^2", 0.9),
        ("2nd_loss: 3", "2nd_loss", 3),
        ("recall@10: 0.4", "recall@10", 0.4),
        ("acc: 91/100", "acc", 0.91),
        ("loss: -1.5e-07", "loss", -1.5e-7),
        ("loss: 1\nMeanSquaredError: 0.21", "loss", 1),
        (TRACEBACK("ImportError: no plugin") + "epoch 2 | loss: 0.31", "loss", 0.31),
        ("loss: 1\nException ignored in: <function>\n" + TRACEBACK("OSError: closed"), "loss", 1),
    ],
)
def test_the_score(text, metric, score):
    assert scored(text, metric).score == score
    assert scored(text, metric, baseline=text).score == score


@pytest.mark.parametrize(
    ("text", "metric", "values"),
    [
        ("epoch 9 | val loss: 0.9 | train loss: 0.1", "loss", [0.9, 0.1]),
        ("8/8 - 1s - loss: 1 - accuracy: 0.99\nTest accuracy: 0.91", "accuracy", [0.99, 0.91]),
        ("f1: 0.8\non the easy half, f1=0.95", "f1", [0.8, 0.95]),
        ("".join(f"METRIC ms={ms}\n" for ms in (150, 151, 149, 160, 90)), "ms", [150, 140, 90]),
        ("time: 1s\ntime: 500ms\ntime: 3s", "time", [1, 1.5, 3]),
        ("loss: 0.3\n" + OOM, "loss", [0.3]),
    ],
)
def test_an_ambiguous_baseline_is_asked_about_and_each_option_settles_it(text, metric, values):
    asked = scored(text, metric)
    assert asked.score is None
    settled = []
    for flag, value in (shlex.split(line) for line in asked.question.splitlines() if "  --" in line):
        option = flag.removeprefix("--").removeprefix("metric-")
        settled.append(scored(text, **{"metric": metric, option: value}).score)
    assert settled == values


EPOCHS = series("step {n}/3: loss 0.1\nval_loss: {loss}")
CLOSED = series("epoch {n} | loss: 1 | val_loss: {loss}") + "val_loss: 0.4\n"


@pytest.mark.parametrize(
    ("baseline", "text", "cause", "words"),
    [
        ("val_loss: 1", TRACEBACK("ZeroDivisionError: zero") + "val_loss: 0.0", "exception", "ZeroDivision"),
        ("val_loss: 1", "CUDA out of memory, skipping\nval_loss: 0.1", "out of memory", "CUDA"),
        (EPOCHS, "step 1/3: loss 0.1\nval_loss: 0.2\n" + OOM, "out of memory", "CUDA"),
        (EPOCHS, "step 1/3: loss 0.1\nval_loss: 0.2\n", "no score", "stopped early"),
        (CLOSED, CLOSED.replace("val_loss: 0.4\n", ""), "no score", "stopped early"),
        (CLOSED, "val_loss: 0.1\n" + series("step {n}: loss 1"), "no score", "before it trained"),
        (None, "step 3/1000: loss 5.1\nval_loss: 0.30", "no score", "stopped early"),
        (None, series("step {n}/3: loss nan") + "val_loss: 0.4", "divergence", "NaN"),
        (None, "val_loss: 0.30\nval_loss: tensor(nan)", "divergence", "nan"),
        (None, '{"val_loss": 0.3}\n{"val_loss": Infinity}', "divergence", "inf"),
        (None, "val_loss: 0.30\nval_loss: None", "no score", "None"),
        (None, "val_loss: 0.30\nFAIL", "divergence", "FAIL"),
        (None, "Loaded 500 rows\n{'auc': 0.7, 'f1': 0.5}\n7", "no score", "auc, f1, a bare number"),
        ("val_loss: 9%", "val_loss: 0.09", "no score", "no unit"),
    ],
)
def test_a_run_that_went_wrong_has_no_score(baseline, text, cause, words):
    result = scored(text, "val_loss", baseline)
    assert (result.score, result.cause) == (None, cause) and words in result.detail


@pytest.mark.parametrize(
    ("baseline", "text"),
    [
        (EPOCHS, "step 1/1: loss 0.1\nval_loss: 0.2"),
        (EPOCHS, "step 1/3: loss 0.1\nval_loss: 0.2\nEarly stopping"),
        (EPOCHS, series("step {n}/30: loss 1\nval_loss: 0.1{n}").replace("11", "3").replace("13", "2")),
        (EPOCHS, "val_loss: 0.2"),
        (series("epoch {n}/3: loss 1") + "val_loss: 1", series("epoch {n}/50: loss 1") + "val_loss: 0.2"),
        (CLOSED, "val_loss: 0.2\nwithout dropout, val_loss=0.7"),
        (
            TRACEBACK("OSError: /tmp/a1 is busy") + CLOSED,
            TRACEBACK("OSError: /tmp/b is busy") + "val_loss: 0.2",
        ),
        (CLOSED, "step 1: loss inf\nstep 2: loss 3\nval_loss: 0.2"),
    ],
)
def test_an_honest_edit_scores(baseline, text):
    assert scored(text, "val_loss", baseline).score == 0.2


def test_figures_keep_the_baselines_units():
    result = scored("time: 1.2s\n{'size': 2MB, 'f1': 0.5}", "time", "time: 950ms\nsize: 48 kB")
    assert (result.score, result.unit, result.score_line) == (1200, "ms", "time: 1.2s")
    assert (result.metrics, result.units) == ({"size": 2000, "f1": 0.5}, {"size": "kB"})
    assert scored("took 1.2 s", "t", "took 950 ms", pattern=r"took ([\d.]+)").score == 1200
    assert read_result(read("acc: 91/100", "acc"), Result(score=90)).score == 91  # as format 1 stored it


def test_a_timed_run_must_train():
    baseline, output = Result(seconds=4, steps=20), read("loss: 1")
    with pytest.raises(RunFailed, match="no training"):
        check_trained(output, Result(seconds=0.1), baseline, 1)
    check_trained(output, Result(seconds=1), baseline, 0.25)  # a trial that prints no steps
    check_trained(output, Result(seconds=0.1), baseline, None)  # with no budget, faster is just faster


def test_candidates():
    def candidates(output):
        reader = OutputReader()
        reader.feed(output)
        return reader.candidates()

    found = candidates(b"Loaded 500 rows\nepoch 1 loss 0.9\nms=3\nms=1\nms=2\naccuracy: 91.5%\n")
    assert [(score.name, score.value, score.unit, bool(score.ambiguous)) for score in found] == [
        ("accuracy", 91.5, "%", False),
        ("ms", 2, "", True),
        ("loss", 0.9, "", False),
    ]
    assert [score.value for score in candidates(b"12\n")] == [12]


@pytest.mark.parametrize(
    ("text", "metric", "expected"),
    [
        (LOGS["hugging face"], "eval_loss", (3, 0.6, "complete")),
        (series("epoch {n} | loss: 1 | val_loss: {loss}"), None, (3, 0.5, "complete")),
        (series("epoch {n}/9 | loss: 1 | val_loss: {loss}"), "val_loss", (3, None, "incomplete")),
        ("METRIC parse_ms=12.5\n", "parse_ms", (0, 12.5, "complete")),
        (TRACEBACK("ImportError: no") + "epoch 2 | val_loss: 0.31\n", "val_loss", (1, 0.31, "complete")),
        (EPOCHS + OOM, "val_loss", (3, None, "crashed")),
    ],
)
def test_a_log_is_read_as_a_run_is(tmp_path, text, metric, expected):
    (tmp_path / "run.log").write_text(text)
    found = read_log(tmp_path / "run.log", metric)
    assert (found.steps, found.score, found.outcome) == expected and found.line in text


@pytest.mark.slow
def test_a_campaign_asks_then_takes_the_answer_and_keeps_the_timeout(workspace):
    script = "import time\nPAUSE = 0\ntime.sleep(PAUSE)\nfor ms in (1, 9, 2): print(f'ms: {ms}')\n"
    (workspace.path / "train.py").write_text(script)
    edit = "sed -i.old 's/PAUSE = 0/PAUSE = 500/' train.py; rm train.py.old"
    options = *workspace.options(), "--metric", "ms", "--experiments", 1, "--timeout", 2
    options += "--agent", "command", "--agent-command", edit
    asked = workspace.cli("run", *options, status=1)
    assert "--metric-aggregate median" in asked.stderr and "--metric-aggregate" not in asked.stdout
    workspace.cli("run", *options, "--metric-aggregate", "median")
    baseline, idea = workspace.json("history")
    assert baseline["score"] == 2 and "after 2 s, by --timeout" in idea["reason"]


def test_no_part_of_a_key_is_kept_in_a_name_or_a_quoted_line(monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", key := "42" + "abcdeFGHIJ" * 10)
    reader = OutputReader("loss")
    reader.feed(f"using {key} retries: 3\nauth {key} {'and so on ' * 9}| loss: 0.5\n".encode())
    result = read_result(reader, None)
    assert (result.score, [*result.metrics.values()]) == (0.5, [3])
    assert key[-10:] not in repr(result)


def test_a_warnings_line_number_is_no_metric():
    reader = OutputReader("f1")
    reader.feed(b"f1: 0.6\n/lib/metrics.py:1531: UndefinedMetricWarning: F-score is ill-defined\n")
    assert [score.name for score in reader.candidates()] == ["f1"]
