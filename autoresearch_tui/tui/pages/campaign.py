"""The page on the campaign as a whole."""

from ...campaign.spending import spend_line, usage_text
from ...campaign.state import State
from ...judge.noise import noise
from ...summaries import gain_summary, summary
from ...text import figure, one_line, plural, score_figure, with_unit
from ..render.blocks import Block
from ..render.labels import named
from ..view_model import ViewModel
from .base import Page, facts, section


def campaign_page(view: ViewModel) -> Page:
    def blocks(width: int) -> list[Block]:
        state = view.state
        messages = [
            Block(
                one_line(message.text, 4000), lead=(("✓ read    " if message.read else "○ queued  ", "dim"),)
            )
            for message in summary.messages_in_force(state)
        ]
        remarks = state.conditions.remarks if state.conditions else ()
        return [
            *facts(view.derived(_facts)),
            *section("Warnings", [Block(text, "warn") for text in (*view.source.warnings, *remarks)]),
            *section("Your messages", messages),
            *section(
                "The agent's notebook",
                [Block(line, syntax="markdown") for line in state.notebook.splitlines()],
            ),
        ]

    return Page("Campaign", blocks)


def _facts(state: State) -> list[tuple[str, str]]:
    best = state.best
    pairs = [
        (
            "best",
            f"{with_unit(score_figure(best.score, 6), summary.unit(state))}  {named(best)}" if best else "",
        ),
        ("gain", gain_summary.describe_gain(state)),
        ("gain from", gain_summary.describe_gain_parts(state)),
        ("held out", gain_summary.describe_holdout(state)),
        ("changed", summary.describe_changed_files(state)),
        ("old outputs", summary.describe_old_outputs(state)),
        ("metric", summary.direction(state)),
        ("experiments", summary.describe_counts(state)),
    ]
    if state.imported:
        return pairs
    measured = noise(state)
    sigma = f"σ {figure(measured.sigma, 5)} a run, from {plural(round(measured.repeats), 'repeat')}"
    return [
        *pairs,
        ("noise", "not measured yet" if measured.sigma is None else sigma),
        ("trials", summary.trials(state)),
        ("branch", state.branch),
        ("agent", summary.agent(state)),
        ("spending", spend_line(state)),
        ("used", usage_text(state.usage)),
        *_conditions(state),
    ]


def _conditions(state: State) -> list[tuple[str, str]]:
    conditions = state.conditions
    if not conditions:
        return []
    return [
        ("conditions", summary.run_conditions(conditions)),
        ("sandbox", summary.sandbox(conditions)),
        ("scores", summary.SELF_REPORTED if conditions.self_reported else "measured outside the script"),
    ]
