"""The agent that proposes a stream's ideas: python agent.py PLAN, in a folder that holds the script."""

import sys
import time
from collections import Counter
from pathlib import Path

import msgspec

from autoresearch_tui.agents.recipes import Recipe
from autoresearch_tui.campaign.settings import TEMPLATE_SCRIPT
from autoresearch_tui.campaign.storage.folder import CampaignFolder
from autoresearch_tui.campaign.storage.reader import CampaignReader

OFFERS = 3  # an idea that was thought of ahead is dropped if it conflicts with a new best, and comes again
RAN_OUT = "The stream ran out."


class Plan(msgspec.Struct):
    ideas: list[Recipe]
    thinking: float  # seconds an idea
    campaign: str = ""  # our campaign's folder; with none, each idea is offered once


def offers_file(plan: Path) -> Path:
    return plan.with_name("offered.txt")


def check_offers(plan: Path) -> None:
    """A night that lacked ideas is no fair result."""
    if not offers_file(plan).exists():
        sys.exit("The agent was never asked for an idea.")
    if RAN_OUT in offers_file(plan).read_text(encoding="utf-8"):
        sys.exit(RAN_OUT)


def propose(path: Path, began: float) -> None:
    plan = msgspec.json.decode(path.read_bytes(), type=Plan)
    script = Path(TEMPLATE_SCRIPT).read_text(encoding="utf-8")
    with offers_file(path).open("a+", encoding="utf-8") as offers:
        offers.seek(0)
        offered = Counter(offers.read().splitlines())
        done = set(offered)
        if plan.campaign:
            state = CampaignReader(CampaignFolder(Path(plan.campaign))).state
            done = {experiment.description for experiment in state.experiments}
            done |= {description for description, times in offered.items() if times >= OFFERS}
        for idea in plan.ideas:
            if idea.description not in done and (edited := idea.apply(script)):
                print(idea.description, file=offers)
                break
        else:
            print(RAN_OUT, file=offers)
            sys.exit(RAN_OUT)
    time.sleep(max(0.0, began + plan.thinking - time.monotonic()))
    Path(TEMPLATE_SCRIPT).write_text(edited, encoding="utf-8")
    print(idea.description)


if __name__ == "__main__":
    started = time.monotonic() - time.process_time()  # starting Python counts as thinking
    if "crashed and needs a repair" not in sys.stdin.read():
        propose(Path(sys.argv[1]), started)
