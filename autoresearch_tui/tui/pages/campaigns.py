"""The page on the workspace's campaigns: a table, and their progress laid over each other."""

import time
from collections.abc import Callable, Hashable
from functools import lru_cache

from ...errors import UserError
from ...summaries import overview
from ...summaries.overview import Overview
from ...text import listed
from ..effects import MOST_CHOICES
from ..render.blocks import Block, drawn
from ..render.charts import experiment_label, stairs
from ..render.lines import joined, wrapped
from ..render.plot import Chart, Layer, Point, is_drawable
from ..view_model import ViewModel
from .base import Page, grid, section

ROLES = ("good", "accent", "warn", "other", "extra", "bad")
CHART_ROWS = 7, 30  # the fewest and the most


def campaigns_page(view: ViewModel, height: Callable[[], int]) -> Page:
    """The campaign on screen stays live. The others are as they were when the page was opened."""
    campaign, opened = view.require_own(), time.monotonic()

    def blocks(width: int) -> list[Block]:
        others = view.fetched(opened, lambda: overview.overviews(campaign.folder.workspace, campaign.folder))
        if others is None or isinstance(others, UserError):
            return [Block(str(others or "Reading the campaigns…"), "dim")]
        ours = own_overview(view.revision, campaign.alive)
        rows = overview.table([ours, *others])
        rows = [row[:-2] for row in rows] if width < 110 else rows
        keys = (
            "C switches to another, and K deletes one."
            if view.attachment.controls
            else "C switches to another."
        )
        hint = "A gain with ? is unverified." + f" {keys}" * bool(others)
        table = [*grid(rows, width), Block(hint, "dim")]
        return [*table, *_overlay(ours, others, width, height() - len(table))]

    @lru_cache(1)
    def own_overview(revision: Hashable, alive: bool) -> Overview:
        return overview.overview_of(campaign)

    return Page("Campaigns", blocks)


def _overlay(ours: Overview, others: list[Overview], width: int, room: int) -> list[Block]:
    # A line's mark is the key that chooses its campaign, after C or K.
    marks = {one.tag: str(key) for key, one in enumerate(others[:MOST_CHOICES], 1)} | {ours.tag: "●"}
    alike = [one for one in (ours, *others) if one.scale == ours.scale and _points(one)]
    shown = dict(zip(ROLES, (one for one in alike if one.tag in marks), strict=False))
    # The unit and the data of the one on screen are known only once it has a score.
    apart = [one.tag for one in others if one.scale != ours.scale and one.progress and ours.progress]
    notes = {
        "Left out, with another metric or other data: {}.": apart,
        "Left out, as older: {}.": [one.tag for one in alike[len(shown) :]],
    }
    remarks = [Block(text.format(listed(tags)), "dim") for text, tags in notes.items() if tags]
    if not shown:
        return remarks
    scores = [y for one in shown.values() for _, y in _points(one)]
    last = max(one.progress[-1][0] for one in shown.values())
    height = min(max(room - 3 - len(remarks), CHART_ROWS[0]), CHART_ROWS[1])  # a gap, a title and a legend
    chart = Chart(width, height, max(last, 10), (min(scores), max(scores)))
    layer: Layer = {}
    for role, one in reversed(shown.items()):  # the one on screen lies on top
        layer |= stairs(chart.plot, _points(one), role)
    for role, one in reversed(shown.items()):
        layer[chart.plot.cell(_points(one)[-1])] = marks[one.tag], f"{role} bold"
    legend = joined([(f"━{marks[one.tag]} ", role), (one.tag, "dim")] for role, one in shown.items())
    lines = chart.lines(layer, experiment_label)
    better = "lower" if ours.goal == "min" else "higher"
    rows = [*map(drawn, (*wrapped(legend, width), *lines)), *remarks]
    return section("Progress", rows, f"the best {ours.metric} so far, {better} is better")


def _points(campaign: Overview) -> list[Point]:
    return [point for point in campaign.progress if is_drawable(point[1])]
