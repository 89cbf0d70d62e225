import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.campaign.streams import Step
from autoresearch_tui.runner.output.crashes import TAIL, excerpt, read_crash
from autoresearch_tui.runner.output.reader import OutputReader
from tests.support import SHARED

REAL = SHARED / "data" / "real"


def record(step, loss=5.0):
    fields = "lrm: 1.00 | dt: 319ms | tok/sec: 1,643,000 | mfu: 39.8% | epoch: 1 | remaining: 288s"
    return f"\rstep {step:05} (4.1%) | loss: {loss:.6f} | {fields}    ".encode()


def read(*pieces, metric="val_bpb"):
    reader = OutputReader(metric)
    steps = [step for piece in pieces for step in reader.feed(piece)]
    return reader.finished(), steps


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            record(42),
            Step(step=42, progress=4.1 / 100, loss=5.0, tokens_per_second=1643000, mfu=39.8, epoch=1),
        ),
        (b"step 7 | loss: 1e-3", Step(step=7, loss=0.001)),
        (b"step 00007 (50.0%) | loss: nan | tok/sec: 12", Step(step=7, progress=0.5, tokens_per_second=12)),
        (b"step 5/10: loss 2.5", Step(step=5, progress=0.5, loss=2.5)),
        (b"Gradient accumulation steps: 4", None),
        (b"step 3 of the recipe", None),
    ],
)
def test_a_step_record(text, expected):
    assert read(text + b"\n")[1] == ([expected] if expected else [])


def test_a_step_shows_before_the_next_begins_and_a_half_written_one_never():
    reader, steps = read(record(0), record(1)[:30])
    assert [step.step for step in steps] == [0] and reader.clocked


def test_values():
    text = b"---\r\nval_bpb:   0.99\r\n\x1b[32mtop-1 acc: 91.5%\x1b[0m\n"
    text += b"size: 1,024\nbad: nan\nname: text\nval_bpb: 0.98"
    values = {score.name: score.value for score in read(text)[0].figures()}
    assert math.isnan(values.pop("bad"))
    assert values == {"val_bpb": 0.98, "top-1 acc": 91.5, "size": 1024}


@pytest.mark.parametrize(
    ("line", "value"),
    [
        (b"[INFO] epoch 3 | acc: 0.9, f1: 0.8", 0.9),
        (b'{"acc": 0.5}', 0.5),
        (b"METRIC acc=7", 7),
        (b"acc: tensor(0.75, device='cuda:0')", 0.75),
        (b"{'acc': np.float64(0.5)}", 0.5),
        (b"{'acc': '0.25', 'epoch': '1'}", 0.25),
        (b"train_acc: 0.99", None),
        (b"acc: 0,95", None),
    ],
)
def test_the_metric_inside_a_line(line, value):
    score = read(line, metric="acc")[0].score()
    assert (score and score.value) == value


@pytest.mark.parametrize(
    ("tail", "cause", "words"),
    [
        (
            record(3) + b"Traceback (most recent call last):\n  File x\nValueError: bad\n",
            "exception",
            "ValueError: bad",
        ),
        (
            b"Traceback (most recent call last):\n  f()\ntorch.OutOfMemoryError: CUDA out of memory.",
            "out of memory",
            "CUDA",
        ),
        (b"Traceback (most recent call last):\n  f()\nmy.Oddity: no\n", "exception", "my.Oddity: no"),
        (b'  File "train.py", line 1\n    (\nSyntaxError: never closed\n', "exception", "SyntaxError"),
        (record(3) + b"FAIL\n", "divergence", "FAIL"),
        (b"/bin/bash: line 1: uv: command not found\n", "launch", "uv"),
    ],
)
def test_a_crash(tail, cause, words):
    crash = read_crash(tail)
    assert crash.cause == cause and words in crash.detail


def test_what_training_survived_is_no_crash():
    assert read_crash(b"warning: out of memory, halving the batch\n" + record(1)) is None


def test_an_excerpt_keeps_one_step_of_many():
    text = excerpt(b"".join(map(record, range(500))) + b"Traceback (most recent call last):\nValueError\n")
    assert [line[:10] for line in text.splitlines()] == ["step 00499", "Traceback ", "ValueError"]


@given(st.lists(st.floats(0, 99), max_size=8), st.lists(st.integers(0, 1200), max_size=12), st.booleans())
def test_where_the_pieces_break_changes_nothing(losses, cuts, crlf):
    log = b"".join(record(*step) for step in enumerate(losses)) + b"\n---\nval_bpb: 1.25\nnum_steps: 3"
    log = log.replace(b"\n", b"\r\n") if crlf else log
    edges = [0, *sorted(cuts), None]
    reader, steps = read(*(log[start:end] for start, end in zip(edges, edges[1:], strict=False)))  # noqa: RUF007
    assert steps == read(log)[1] and len(steps) == len(losses) == reader.curve.count
    assert (reader.score().value, reader.stated("num_steps")) == (1.25, 3)


@given(
    st.lists(
        st.binary(max_size=20)
        | st.sampled_from(
            [b"step 1 (", b"%) | ", b"loss: ", b"1e999", b".", b"\n", b"epoch: ", b"step 1/0 |", b"step 1,5"]
        )
    )
)
def test_no_bytes_break_the_reader(pieces):
    reader, steps = read(*pieces)
    read_crash(reader.tail), excerpt(reader.tail), reader.figures(), reader.score()
    assert all(step.loss is None or math.isfinite(step.loss) for step in steps)


def test_a_flood_is_held_in_bounded_memory():
    names = b"".join(b"name%d: 1\n" % number for number in range(5000))
    reader, _ = read(names, *[b"x" * 65536] * 40, b"\nval_bpb: 1\n")
    assert reader.score().value == 1 and len(reader.tail) <= TAIL and len(reader.figures(9999)) <= 500


@pytest.mark.skipif(not REAL.exists(), reason="the shared logs are absent")
def test_real_logs():
    causes = {None: None, "cuda_oom": "out of memory", "mps_oom": "out of memory", "launch_failure": "launch"}
    logs = [
        entry
        for entry in json.loads((REAL / "expected.json").read_text())["files"]
        if "logs/" in entry["file"]
    ]
    assert logs
    for entry in logs:
        data, expected = (REAL / entry["file"]).read_bytes(), entry["expected"]
        data = data.decode("utf-16").encode() if data.startswith(b"\xff\xfe") else data
        reader, steps = read(*(data[start : start + 1000] for start in range(0, len(data), 1000)))
        crash = read_crash(reader.tail)
        found = len(steps), steps[-1].loss if steps else None, reader.stated("val_bpb"), crash and crash.cause
        assert found == (
            expected["steps"],
            expected["last_loss"],
            expected["score"],
            causes[expected["cause"]],
        )
