"""Fixed lists of ideas for research_speed.py, and the agent that proposes them.

As an agent: python idea_lists.py PLAN, in a folder that holds trainer/train.py.
"""

import sys
import time
from pathlib import Path

import msgspec

from autoresearch_tui.campaign.folder import CampaignFolder
from autoresearch_tui.campaign.reader import CampaignReader
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT
from autoresearch_tui.script.constants import literal, read_constants, rewrite

LISTS = Path(__file__).with_suffix(".toml")


class Idea(msgspec.Struct, frozen=True):
    constant: str
    value: str  # as source

    @property
    def description(self) -> str:
        return f"{self.constant} = {self.value}"

    def applied(self, script: str) -> str:
        return rewrite(script, {self.constant: self.value})


class Plan(msgspec.Struct):
    ideas: list[Idea]
    delay: float
    campaign: str


def lists() -> dict[str, dict[str, str]]:
    return msgspec.toml.decode(LISTS.read_bytes(), type=dict[str, dict[str, str]])


def read_ideas(name: str, baseline: str) -> list[Idea]:
    constants, ideas = read_constants(baseline), []
    for constant, formula in lists()[name].items():
        if constant not in constants:
            sys.exit(f"List {name} changes {constant}, which the script does not have.")
        value = literal(formula.replace("x", f"({constants[constant].source})"))
        if value == constants[constant].value:
            sys.exit(f"List {name} sets {constant} to the value that it already has.")
        ideas.append(Idea(constant, repr(round(value, 8) if isinstance(value, float) else value)))
    return ideas


def propose(path: Path) -> None:
    """The next idea that the campaign lacks. One that was lost to a restart comes round again."""
    began = time.monotonic()
    if "crashed and needs a repair" in sys.stdin.read():
        return
    plan = msgspec.json.decode(path.read_bytes(), type=Plan)
    opened = {
        row.description for row in CampaignReader(CampaignFolder(Path(plan.campaign))).state.experiments
    }
    idea = next((idea for idea in plan.ideas if idea.description not in opened), None)
    if idea is None:
        sys.exit("The list has no idea left.")
    time.sleep(max(0.0, plan.delay - (time.monotonic() - began)))
    script = Path(TEMPLATE_SCRIPT)
    script.write_text(idea.applied(script.read_text(encoding="utf-8")), encoding="utf-8")
    print(idea.description)


if __name__ == "__main__":
    propose(Path(sys.argv[1]))
