"""The page on the result: whether the gain is real, which changes made it, and whether it lasts."""

from ...campaign.state import State
from ...judge import studies
from ...summaries import gain_summary, study_summary
from ...summaries.study_summary import KeepWorth
from ...text import listed
from ..render.blocks import Block, drawn
from ..render.lines import cut
from ..view_model import ViewModel
from .base import Page, section

_ROLES = {"helps": "good", "needed": "good", "hurts": "bad", "nothing": "warn"}
LEAST_IDEA = 24  # columns for a keep's description


def results_page(view: ViewModel) -> Page:
    def blocks(width: int) -> list[Block]:
        def hint(text: str) -> str:
            return text if view.attachment.controls else ""

        rows, notes = view.derived(_ablation)
        conditions = view.state.conditions
        can_run_longer = not conditions or conditions.takes_budget
        return [
            *section("Is the gain real?", view.derived(_gain), hint("V verifies it")),
            *section(
                "Which changes made it?",
                [*_table(rows, width), *notes],
                hint("W measures each keep" + ", D drops" * any(row.drop for row in rows)),
            ),
            *section(
                "Does it last?",
                view.derived(_lasting),
                hint("V verifies at a longer budget" if can_run_longer else ""),
            ),
        ][1:]

    return Page("Results", blocks)


def _gain(state: State) -> list[Block]:
    if gain := gain_summary.overall_gain(state):
        text = f"#{state.best_id} is {gain.text}."
    else:
        why = gain_summary.describe_gain(state)
        text = f"{why[0].upper()}{why[1:]}."
    held_out = gain_summary.describe_holdout(state)
    return [Block(text), *([Block(f"Held out: {held_out}.")] if held_out else [])]


def _ablation(state: State) -> tuple[list[KeepWorth], list[Block]]:
    if not (study := studies.latest(state)):
        return [], [Block("Not measured yet.", "dim")]
    ablation = study_summary.Ablation(state, study)
    notes = (
        ("" if study is state.study else ablation.caveat, "warn"),
        (ablation.offer, "bold"),
        (ablation.basis, "dim"),
    )
    rows = ablation.table
    return rows, [*_remarks(rows), Block(), *(Block(text, role) for text, role in notes if text)]


def _remarks(rows: list[KeepWorth]) -> list[Block]:
    """Each once, after the labels of the rows that it is about."""
    labels: dict[str, list[str]] = {}
    for row in rows:
        labels.setdefault(row.remark, []).append(row.label)
    return [Block(f"{listed(about, 12)}: {remark}.", "dim") for remark, about in labels.items() if remark]


def _table(rows: list[KeepWorth], width: int) -> list[Block]:
    if not rows:
        return []
    head, *table = study_summary.worth_table(rows)
    room = max(LEAST_IDEA, width - sum(map(len, head)))
    blocks = [drawn([("".join(head) + "idea", "dim")])]
    for row, cells in zip(rows, table, strict=True):
        role = _ROLES.get(row.worth, "")
        figures = zip(cells, ("bold", role, "dim", role), strict=True)
        blocks.append(drawn([*figures, *cut([(row.description, "")], room)]))
    return blocks


def _lasting(state: State) -> list[Block]:
    if found := study_summary.whether_it_lasts(state):
        return [Block(text) for text in found]
    if state.conditions and not state.conditions.takes_budget:
        return [Block("The script keeps its own time, so it cannot be run at a longer budget.", "dim")]
    return [Block("Not measured yet.", "dim")]
