from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from autoresearch_tui.campaign.storage.reader import CampaignReader
from autoresearch_tui.importers.open import open_path
from autoresearch_tui.judge.headline import headline
from autoresearch_tui.report.chart import chart_of
from autoresearch_tui.report.write import write_report
from autoresearch_tui.text import figure
from tests.report.invented import invented

MARKUP = '"><script>x()</script> <img src=x> ![a](http://example.com/a) **b** _c_ `d` | &amp; {{ 1 }}'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def written(source, folder, sample=None):
    """The HTML, and the Markdown as a renderer shows it."""
    html, markdown = (path.read_text(encoding="utf-8") for path in write_report(source, folder, sample))
    return Parsed(html), Parsed(MarkdownIt("commonmark").enable("table").render(markdown))


def test_both_forms_tell_the_whole_night(tmp_path):
    source = invented(30)
    gain = headline(source.state)
    for page in written(source, tmp_path, "Once upon a time"):
        for words in (
            f"{figure(gain.gain)} better",
            f"90% interval {figure(gain.low)} to {figure(gain.high)}",
            "confirmed",
            "+Raise the learning rate",
            "4 exception",
            "Runs that crashed",
            "$1.24 of $25",
            "self-reported",
            "Once upon a time",
        ):
            assert words in page.text


def test_outside_words_stay_words(tmp_path):
    words = f"{MARKUP}\n```\n# heading\x1b[2J"
    tame = written(invented(10, "a\nb\nc"), tmp_path, "a")
    for page, plain in zip(written(invented(10, words), tmp_path, words), tame, strict=True):
        assert (page.tags, page.attributes) == (plain.tags, plain.attributes)
        assert page.text.count(MARKUP) > 10 and "\x1b" not in page.text
        assert "script" not in page.tags and "src" not in page.attributes


def test_a_real_campaign_shows_its_diffs_and_crash(finished, tmp_path):
    for page in written(CampaignReader(finished.folder), tmp_path):
        assert "+A = 0.5" in page.text and "ZeroDivisionError" in page.text


def test_a_hunk_is_headed_by_its_file_and_by_the_functions_that_it_changes(tmp_path):
    source = invented(10)
    source.files = lambda _: {"net.py": "class Net:\n    def a(self):\n        x = 2\n\n    def b(self):\n"}
    hunk = (
        "@@ -3,4 +3,4 @@ class Net:\n-        x = 1\n+        x = 2\n \n     def b(self):\n-        y = 1\n"
    )
    source.diff = lambda _: f"diff --git a/net.py b/net.py\n--- a/net.py\n+++ b/net.py\n{hunk}"
    for page in written(source, tmp_path):
        assert "@@ -3,4 +3,4 @@ net.py: Net.a, Net.b" in page.text and "+++" not in page.text


def test_a_very_long_campaign_makes_a_small_report(tmp_path):
    paths = write_report(invented(10_000), tmp_path, None)
    assert all(path.stat().st_size < 400_000 for path in paths)
    assert "10,000" in paths[0].read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("scores", "title"),
    [
        ([], "No score yet"),
        (["1.0"], "No gain yet"),
        (["1.0", "1.0"], "Level with the baseline"),
        (["-", "2.0", "1.5"], "0.5000 better"),
        (["1.7e308", "-1.7e308"], "better"),
        (["3.5e-320", "2.5e-320"], "better"),
    ],
)
def test_an_imported_table_claims_no_interval(tmp_path, scores, title):
    (tmp_path / "t.tsv").write_text("commit\tloss\tstatus\n" + "".join(f"-\t{s}\tkeep\n" for s in scores))
    for page in written(open_path(tmp_path / "t.tsv", None, None), tmp_path):
        assert title in page.text and "90%" not in page.text


def test_one_wild_score_does_not_flatten_the_chart():
    state = invented(30).state
    next(each for each in state.experiments if each.status == "reverted").score = 50.0
    chart = chart_of(state, set())
    assert chart.beyond and chart.best[-1].y - chart.best[0].y > 40
