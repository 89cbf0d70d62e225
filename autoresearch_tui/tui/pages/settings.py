"""The page on the settings: each one's tried values against the score."""

from collections.abc import Hashable
from functools import lru_cache, partial

from ...campaign.changes import read_changes, without_changes
from ...campaign.values import Code
from ...errors import UserError
from ...summaries.settings_summary import Setting, TriedValue, basis, tried_settings, why_none
from ..render.blocks import Block, drawn
from ..render.lines import Line, fit, width_of
from ..view_model import ViewModel
from .base import Page

_ROLES = {"better": "good", "worse": "bad"}


def settings_page(view: ViewModel) -> Page:
    def from_git() -> dict[int, Code] | UserError | None:
        unread = tuple(each.id for each in view.derived(without_changes))
        return view.fetched(("changes", unread), partial(read_changes, view.source)) if unread else {}

    @lru_cache(1)
    def blocks(width: int, revision: Hashable) -> list[Block]:
        if not isinstance(read := from_git(), dict):
            return [Block(str(read or "Reading the commits…"), "dim")]
        if not (settings := tried_settings(view.state, read)):
            return [Block(why_none(view.state), "dim")]
        values = [tried for setting in settings for tried in setting.values]
        columns = zip(*((each.value, each.amount, each.score) for each in values), strict=True)
        sizes = [max(width_of([(text, "")]) for text in ("change", *column)) for column in columns]
        half = 6 if width < 100 else 12
        head = _cells(
            sizes, ("value", "change", "score"), [(f"{'worse':>{half}} {'better':<{half}}", "dim")], "dim"
        )
        return [
            Block(basis(view.state), "dim"),
            Block(),
            Block("tried in", "dim", tuple(head)),
            *(block for setting in settings for block in _setting(setting, sizes, half)),
        ][:-1]

    return Page("Settings", lambda width: blocks(width, (view.revision, from_git() is None)))


def _setting(setting: Setting, sizes: list[int], half: int) -> list[Block]:
    role = "good" if setting.effect > 0 else "" if setting.effect else "dim"
    blocks = [
        drawn([(setting.name, "accent bold"), (f"  {setting.finding}", role), (f"  {setting.extent}", "dim")])
    ]
    for tried in setting.values:
        texts, bar = (tried.value, tried.amount, tried.score), _bar(setting, tried, half)
        note = tried.origin + f"; {tried.note}" * bool(tried.note)
        blocks.append(Block(note, "dim", tuple(_cells(sizes, texts, bar, _ROLES.get(tried.effect, "")))))
    return [*blocks, Block()]


def _cells(sizes: list[int], texts: tuple[str, str, str], bar: Line, role: str) -> Line:
    value, amount, score = texts
    plain = "dim" if role == "dim" else ""
    figures = (f" {amount:>{sizes[1]}}", role), (f"  {score:>{sizes[2]}}  ", plain)
    return [("  ", ""), *fit([(value, plain)], sizes[0] + 1), *bar, *figures]


def _bar(setting: Setting, tried: TriedValue, half: int) -> Line:
    """To the left for a loss. It is thin unless the change is beyond noise."""
    length = max(round(half * abs(setting.bar(tried))), bool(tried.gain))
    bar, role = ("━" if tried.effect in _ROLES else "╌") * length, _ROLES.get(tried.effect, "dim")
    left, right = (bar, "") if tried.gain < 0 else ("", bar)
    return [(left.rjust(half), role), ("│", "faint"), (right.ljust(half), role)]
