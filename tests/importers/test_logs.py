import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoresearch_tui.errors import UsageError
from autoresearch_tui.importers import logs
from autoresearch_tui.importers.logs import Log, is_log, read_log
from autoresearch_tui.importers.open import open_path

START = "Vocab size: 8,192\nTime budget: 300s\n"
END = "\n---\nval_bpb:          1.250000\npeak_vram_mb:     2048.0\n"
OOM = 'Traceback (most recent call last):\n  File "train.py"\nRuntimeError: MPS backend out of memory\n'


def steps(count, first=0, loss=9):
    source = "\rstep {:05} (1.0%) | loss: {:.6f} | tok/sec: 1,000 | remaining: 9s    "
    return "".join(source.format(n, loss - n / 1000) for n in range(first, first + count))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (START + steps(3) + END, (3, 8.998, 1.25, "complete", None)),
        ((steps(3, first=40) + END).replace("\r", "\r\n"), (3, 8.958, 1.25, "complete", None)),
        pytest.param(steps(3) + END + "chatter\n" * 10_000, (3, 8.998, 1.25, "complete", None), id="chatter"),
        ("val_bpb: 1.25", (0, None, 1.25, "complete", None)),
        (START + steps(3), (3, 8.998, None, "incomplete", None)),
        (steps(3) + "\rstep 00003 (1.0%) | loss: 8.", (3, 8.998, None, "incomplete", None)),
        (steps(3) + END + steps(1, first=3), (4, 8.997, None, "incomplete", None)),
        (steps(3) + "\n---\nval_bpb:          1.2", (3, 8.998, None, "incomplete", None)),
        (OOM + steps(3), (3, 8.998, None, "incomplete", None)),
        ("step 7 | tok/sec: 5\n", (1, None, None, "incomplete", None)),
        (steps(3) + OOM, (3, 8.998, None, "crashed", "out of memory")),
        (steps(3) + "\nval_bpb: nan\n", (3, 8.998, None, "crashed", "divergence")),
        ("bash: uv: command not found\n", (0, None, None, "crashed", "launch")),
    ],
)
def test_a_log_is_summed_up(tmp_path, encoding, text, expected):
    path = tmp_path / "output.txt"
    path.write_bytes(text.encode(encoding))
    found = read_log(path, None)
    assert is_log(path)
    assert (found.steps, found.last_loss, found.score, found.outcome, found.cause) == expected
    assert bool(found.reason) == (found.outcome != "complete")


def test_another_metric_is_named_or_asked_for(tmp_path):
    path = tmp_path / "run.log"
    path.write_text(steps(2) + "\naccuracy: 0.9\n")
    assert (read_log(path, None).metric, read_log(path, None).score) == ("accuracy", 0.9)
    path.write_text(steps(2) + "\naccuracy: 0.9\nval_loss: 0.3\n")
    with pytest.raises(UsageError, match="--metric: accuracy, val_loss"):
        read_log(path, None)
    assert read_log(path, "val_loss").score == 0.3


def test_a_long_log_has_every_step_counted_and_a_sampled_curve(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "READ_WHOLE", 10_000)
    monkeypatch.setattr(logs, "PIECE", 4_096)
    (tmp_path / "run.log").write_text(START + steps(5_000) + END)
    source = open_path(tmp_path / "run.log", None, None)
    best = source.state.best
    curve = [step.step for step in source.steps(best, best.runs[0])]
    assert (best.score, best.runs[0].result.steps, best.runs[0].result.memory_gb) == (1.25, 5_000, 2)
    assert curve == sorted(set(curve)) and curve[-1] == 4_999 and len(curve) < 500


def test_a_score_is_found_in_the_skimmed_part(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "READ_WHOLE", 10_000)
    (tmp_path / "run.log").write_text(START + steps(3_000) + END + "chatter\n" * 10_000)
    found = read_log(tmp_path / "run.log")
    assert (found.steps, found.score) == (3_000, 1.25)


def test_an_overwritten_log_starts_over_even_if_it_is_longer(tmp_path):
    log = Log(tmp_path / "run.log")
    for text in (START + steps(10), START + steps(20, loss=5)):
        log.path.write_text(text)
        log.catch_up()
    assert (len(log.steps), log.steps[0].loss) == (20, 5)


@given(st.lists(st.integers(0, 1600), max_size=8), st.sampled_from(["utf-8", "utf-16"]))
@settings(max_examples=40)
def test_a_log_reads_the_same_in_whatever_pieces_it_grows(tmp_path, cuts, encoding):
    data, log = (START + steps(10) + END).encode(encoding), Log(tmp_path / "run.log")
    for cut in [*sorted(cuts), len(data)]:
        log.path.write_bytes(data[:cut])
        log.catch_up()
    assert [step.step for step in log.steps] == list(range(10))
    assert log.summary("val_bpb") == read_log(log.path, None)
