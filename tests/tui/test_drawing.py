"""Lines, documents and charts, with no screen."""

import difflib

from hypothesis import given
from hypothesis import strategies as st

from autoresearch_tui.campaign.streams import Entry, Step
from autoresearch_tui.tui.panes.agent import TranscriptBlocks
from autoresearch_tui.tui.panes.diff import parse
from autoresearch_tui.tui.render.blocks import Block, rows_of
from autoresearch_tui.tui.render.charts import Curve, ProgressChart, gap, loss_chart
from autoresearch_tui.tui.render.lines import fit, plain, width_of, wrapped
from autoresearch_tui.tui.render.log import LogBlocks
from tests.tui.fake_campaign import step

WIDTHS = st.integers(4, 60)


@given(st.lists(st.text()), WIDTHS)
def test_any_line_fits_exactly_and_holds_no_control_code(texts, width):
    line = fit([(text, "") for text in texts], width)
    assert width_of(line) == width
    assert not any(ord(letter) < 32 or 127 <= ord(letter) < 160 for letter in plain(line))


@given(st.text("ab 表"), WIDTHS)
def test_wrapping_loses_nothing_but_spaces(text, width):
    rows = wrapped([(text, "")], width)
    assert all(width_of(row) <= width for row in rows)
    assert "".join(map(plain, rows)).replace(" ", "") == text.replace(" ", "")


@given(st.lists(st.text("a `\n*#"), max_size=12))
def test_a_transcript_reads_the_same_however_it_arrived(pieces):
    entries, growing = [], TranscriptBlocks()
    for piece in pieces:
        entries.append(Entry(0, "text", piece))
        growing.of(entries, unfolded=False)
    whole = TranscriptBlocks().of([Entry(0, "text", "".join(pieces))], unfolded=False)
    assert growing.of(entries, unfolded=False) == whole


def test_markdown_leaves_arithmetic_and_python_alone():
    for text in ("from 2**11 to 2**12", "a*b*c and x * y * z", "__init__ of <Model>", "f(*args, **kwargs)"):
        assert plain(rows_of(Block(text, syntax="markdown"), 80)[0]) == text
    [row] = rows_of(Block("- a **bold 2**4 step** and `code`", syntax="markdown"), 80)
    assert plain(row) == "• a bold 2**4 step and code"


@given(*[st.lists(st.sampled_from(["a = 1", "-- b", "++ c", "@@ -1 +1 @@", ""]), max_size=12)] * 2)
def test_each_line_of_a_diff_has_its_own_number(old, new):
    for block in parse("\n".join(difflib.unified_diff(old, new, lineterm=""))).blocks:
        if block.syntax:
            assert (old if block.fill == "removed" else new)[int(block.lead[0][0]) - 1] == block.text


@given(st.lists(st.tuples(st.floats(), st.floats()), max_size=20), WIDTHS, st.integers(0, 20))
def test_any_numbers_can_be_charted(values, width, height):
    steps = [Step(step=index, seconds=x, loss=y) for index, (x, y) in enumerate(values)]
    lines = loss_chart([Curve("", steps, "accent")], "seconds", 0, width, height)
    assert len(lines) in (0, max(height, 2))


def labels(lines):
    return [float(plain(line).partition("┤")[0]) for line in lines if "┤" in plain(line)]


def test_the_loss_chart_scales_past_the_first_drop():
    steps = [step(number, 300) for number in range(301)]
    assert steps[0].loss > 9
    assert max(labels(loss_chart([Curve("", steps, "accent")], "seconds", 300, 60, 15))) < 4


def test_the_gap_is_taken_at_the_same_moment():
    ahead, best = [step(number, 300, -0.05) for number in range(100)], [step(n, 300) for n in range(301)]
    assert round(gap(ahead, best, "seconds"), 4) == -0.05


def test_one_wild_score_does_not_flatten_the_progress_chart(campaign):
    assert max(experiment.score or 0 for experiment in campaign.play(20).state.experiments) > 1.8
    lines = ProgressChart(campaign.state, 60, 10).lines(None)
    assert max(labels(lines)) < 1.02
    assert "▴" in plain(lines[0])


def test_a_log_is_followed_as_it_grows_and_when_it_is_overwritten(tmp_path):
    path, log = tmp_path / "run.log", LogBlocks(window=40)

    def after(data, mode):
        with path.open(mode) as file:
            file.write(data)
        return [block.text for block in log.of(path)]

    assert after(b"one\r\ntw", "wb") == ["one", "tw"]
    assert after(b"o\rthree\r", "ab") == ["one", "two", "three"]
    assert after(b"\nfour", "ab") == ["one", "two", "three", "four"]
    assert after(b"another run, which is longer\n", "wb") == ["another run, which is longer"]
    notice, *_, last = after(b"x\n" * 500 + b"end", "ab")
    assert notice.startswith("The first 992 bytes") and last == "end"
