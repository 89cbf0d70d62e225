"""The recipes, which come before an agent's own ideas. Each is applied to the best as its turn comes."""

from ..agents import recipes
from ..agents.base import Proposal
from ..campaign.state import RECIPE_AUTHOR
from ..campaign.streams import Transcript
from . import commits
from .writer import CampaignWriter, log


class RecipeQueue:
    def __init__(self, writer: CampaignWriter) -> None:
        self.writer, self.state = writer, writer.state
        self._next: Proposal | None = None
        self._found_for: object = None

    def say_if_left_out(self) -> None:
        settings = self.state.settings
        if settings.recipes is None and not settings.tries_recipes and recipes.library(self.state):
            log.info("The recipes are left out, so every idea is your agent's. --recipes tries them first.")

    def next(self) -> Proposal | None:
        state = self.state
        if not state.settings.tries_recipes:
            return None
        if (situation := (state.best_id, len(state.experiments))) != self._found_for:
            files = commits.best_files(self.writer.campaign)
            self._next, self._found_for = recipes.next_proposal(state, files), situation
        return self._next

    def open(self, proposal: Proposal) -> None:
        campaign, why = self.writer.campaign, proposal.hypothesis
        event = commits.opened(campaign, proposal.files, proposal.description, author=RECIPE_AUTHOR, body=why)
        self.writer.record(event)
        Transcript(self.writer.folder.transcript(event.experiment)).add("text", why or proposal.description)

    def undecided(self) -> int:
        return sum(experiment.is_recipe for experiment in self.state.undecided())
