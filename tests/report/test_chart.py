"""The report's chart names its keeps, and says why its line goes the wrong way."""

from autoresearch_tui.campaign import events as e
from autoresearch_tui.campaign.fold import fold
from autoresearch_tui.campaign.values import Code, Result
from autoresearch_tui.report.page import page_of
from tests.report.invented import invented
from tests.report.test_write import written


def test_keeps_are_named_where_there_is_room_and_the_largest_always(tmp_path):
    source = invented(600)
    page = page_of(source, None)
    largest = min(page.kept, key=lambda item: float(item.change))
    assert largest.id in page.chart.named and 5 < len(page.chart.named) < len(page.kept)
    assert f"#{largest.id} Raise the learning rate" in written(source, tmp_path)[0].text


def test_a_revert_is_no_keep_and_explains_the_step_back(tmp_path):
    source = invented(30)
    best, keeps = source.state.best, len(page_of(source, None).kept)
    events = (
        e.Opened(31, "revert", "user", f"Revert #{best.id}", Code(commit="f" * 40, base=best.id)),
        e.Decided(best.id, "reverted", "user", ""),
        e.RunStarted(31, "full", "verdict", 1, 300, 0, run=1),
        e.RunFinished(31, 1, Result(score=best.score + 0.01)),
        e.Decided(31, "kept", "user", ""),
        e.Promoted(31),
    )
    fold(source.state, events)
    page = page_of(source, None)
    assert len(page.kept) == page.totals["kept"] == int(page.figures["Changes kept"]) == keeps - 1
    for form in written(source, tmp_path):
        assert f"At #31 the best score is 0.0100 worse: Revert #{best.id}." in form.text


def test_a_repaired_crash_is_counted():
    source = invented(3)
    assert page_of(source, None).figures["Crashes"] == "1"
    idea = source.state.experiments[3]
    idea.earlier, idea.code, idea.status = (idea.code,), Code(commit="f" * 40), "reverted"
    assert page_of(source, None).figures["Crashes"] == "0, and 1 repaired"
