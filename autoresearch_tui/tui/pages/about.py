"""Two pages that are about no one experiment: the campaign as a whole, and the keys."""

from ...campaign.spending import spend_line, usage_text
from ...campaign.state import State
from ...judge.noise import noise
from ...summary import describe_gain
from ...text import figure, one_line
from ..keymap import GROUPS
from ..render.blocks import Block, drawn
from ..render.labels import named, statuses
from ..render.lines import fit, wrapped
from ..view_model import ViewModel
from .base import Page, facts, section

HELP_COLUMN = 74
_MARKS = (
    ("★", "good", "The best, at the tip of the branch."),
    ("✓ ≈", "good", "Kept; kept, but within the noise."),
    ("✗ !", "bad", "Reverted; crashed."),
    ("● ? ○", "accent", "Running; waiting for you; pending."),
    ("trial", "dim", "Only a short run; Δ is between short runs."),
    ("▼ ±", "good", "The gain in fresh runs; its 90% interval."),
    ("files ✓", "dim", "The sandbox protects your files; ✗ if not."),
)


def campaign_page(view: ViewModel) -> Page:
    def blocks(width: int) -> list[Block]:
        state = view.state
        messages = [
            Block(
                one_line(message.text, 4000), lead=(("✓ read    " if message.read else "○ queued  ", "dim"),)
            )
            for message in state.messages
            if not message.withdrawn
        ]
        remarks = state.conditions.remarks if state.conditions else ()
        return [
            *facts(view.derived(_facts)),
            *section("Warnings", [Block(text, "warn") for text in (*view.record.warnings, *remarks)]),
            *section("Your messages", messages),
            *section(
                "The agent's notebook",
                [Block(line, syntax="markdown") for line in state.notebook.splitlines()],
            ),
        ]

    return Page("Campaign", blocks)


def _facts(state: State) -> list[tuple[str, str]]:
    settings, best = state.settings, state.best
    tally = ", ".join(f"{number:,} {status}" for status, number in statuses(state).most_common())
    pairs = [
        ("best", f"{figure(best.score, 6)}  {named(best)}" if best else ""),
        ("gain", describe_gain(state)),
        (
            "metric",
            f"{one_line(settings.metric)}, {'lower' if settings.goal == 'min' else 'higher'} is better",
        ),
        ("ideas", tally),
    ]
    if not state.created:
        return pairs
    measured = noise(state)
    repeats = "1 repeat" if measured.repeats == 1 else f"{measured.repeats} repeats"
    sigma = f"σ {figure(measured.sigma, 5)} a run, from {repeats}"
    return [
        *pairs,
        ("noise", "not measured yet" if measured.sigma is None else sigma),
        ("branch", state.branch),
        ("agent", one_line(f"{settings.agent} {settings.model or ''}")),
        ("spending", spend_line(state)),
        ("used", usage_text(state.usage)),
        *_conditions(state),
    ]


def _conditions(state: State) -> list[tuple[str, str]]:
    conditions = state.conditions
    if not conditions:
        return []
    files = "protected" if conditions.files_protected else "NOT protected"
    network = "blocked" if conditions.network_protected else "NOT blocked"
    return [
        ("device", " · ".join(filter(None, (conditions.device, conditions.attention)))),
        ("data", conditions.data),
        ("budget", f"{conditions.budget:g} s a run" if conditions.budget else ""),
        ("sandbox", f"{conditions.sandbox}: files {files}, network {network}"),
        ("scores", "reported by the script itself" if conditions.self_reported else "from the referee"),
    ]


def _help(width: int) -> list[Block]:
    groups = {
        title: [(" ".join(action.shown_keys), "accent bold", action.help) for action in actions]
        for title, actions in GROUPS.items()
    } | {"Marks": list(_MARKS)}
    columns = 2 if width >= 110 else 1
    size = min(width // columns, HELP_COLUMN + 10)
    parts = [_help_group(title, rows, size - 2) for title, rows in groups.items()]
    if columns == 1:
        return [block for part in parts for block in part]
    left, right = ([block for part in half for block in part] for half in (parts[:2], parts[2:]))
    rows = range(max(len(left), len(right)))
    left, right = (half + [Block()] * (len(rows) - len(half)) for half in (left, right))
    return [drawn([*fit(left[y].lead, size), *right[y].lead]) for y in rows]


def _help_group(title: str, entries: list[tuple[str, str, str]], width: int) -> list[Block]:
    indent = max(len(keys) for keys, _, _ in entries) + 2
    blocks = [drawn([(title, "bold")])]
    for keys, role, sentence in entries:
        for index, row in enumerate(wrapped([(sentence, "")], width - indent)):
            blocks.append(drawn([(("" if index else keys).ljust(indent), role), *row]))
    return [*blocks, Block()]


HELP = Page("Keys", _help)
