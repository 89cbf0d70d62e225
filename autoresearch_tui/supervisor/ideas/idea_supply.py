"""Whose idea a free worker gets, and when an agent is asked for another."""

from ...agents import recipes
from ...agents.base import Proposal
from ...campaign.state import RECIPE_AUTHOR
from ...campaign.streams import Transcript
from ..endings import ideas_wanted
from ..storage import commits
from ..storage.writer import log
from .proposals import ProposalQueue

WORTH_THINKING_AHEAD = 2.0  # seconds a run; below this, waiting for its result costs nothing
MOST_QUEUED = 3  # ideas that one task may hand in before its last; more would be stale when their turn came


class IdeaSupply:
    def __init__(self, proposals: ProposalQueue) -> None:
        self.proposals, self.agents = proposals, proposals.agents
        self.writer, self.state = proposals.writer, proposals.state
        self._recipe: Proposal | None = None
        self._recipe_found_for: object = None

    def open_next(self) -> bool:
        """The chosen agent's ideas, which are paid for, go first; then recipes, and then fillers."""
        if own := self.proposals.ready(fillers=False):
            self.proposals.drafts.open(own[0])
        elif recipe := self._next_recipe():
            self._open_recipe(recipe)
        elif fillers := self.proposals.ready(fillers=True):
            self.proposals.drafts.open(fillers[0])
        else:
            return False
        return True

    def ask_for_more(self, workers: int, idle: int) -> None:
        """Of the healthy workers, `idle` have nothing to run."""
        proposals, chosen = self.proposals, self.agents.chosen
        thinking, filling = proposals.thinking(fillers=False), proposals.thinking(fillers=True)
        wanted = ideas_wanted(self.state) - thinking - filling - len(proposals.drafts.ready)
        if wanted <= 0 or self._next_recipe():
            return
        # A model starts during the last recipe: earlier, it would be paid to edit a script that will change.
        too_early = chosen.kind.language_model and sum(one.is_recipe for one in self.state.undecided()) > 1
        must_wait = self.state.away or too_early or (chosen.kind.one_at_a_time and thinking)
        coming = thinking + len(proposals.ready(fillers=False))
        if not must_wait and coming < (workers if self._thinks_ahead() else idle):
            proposals.start(chosen, may_queue=int(max(0, min(MOST_QUEUED, wanted / workers - 1))))
            return
        is_gap = idle > 0 and not filling and (self.state.away or self.fills_gaps())
        if is_gap and (tuner := self.agents.filler()):
            proposals.start(tuner)

    def fills_gaps(self) -> bool:
        """Whether the tuner gets the device while a model thinks. A count of ideas is for the model's own."""
        settings = self.state.settings
        wanted = settings.experiments is None and settings.patience is None and settings.ask != "always"
        return wanted and settings.agent_kind.language_model and self._thinks_ahead()

    def say_if_recipes_are_left_out(self) -> None:
        settings = self.state.settings
        if settings.recipes is None and not settings.tries_recipes and recipes.library(self.state):
            log.info("The recipes are left out, so every idea is your agent's. --recipes tries them first.")

    def _thinks_ahead(self) -> bool:
        first = (run.result for run in self.state.experiments[0].finished()[:1])
        runs_are_long = any(result and result.seconds >= WORTH_THINKING_AHEAD for result in first)
        return runs_are_long and self.agents.chosen.agent.thinks_ahead

    def _next_recipe(self) -> Proposal | None:
        """Each is applied to the best as its turn comes."""
        state = self.state
        if not state.settings.tries_recipes:
            return None
        if (situation := (state.best_id, len(state.experiments))) != self._recipe_found_for:
            files = commits.best_files(self.writer.campaign)
            self._recipe, self._recipe_found_for = recipes.next_proposal(state, files), situation
        return self._recipe

    def _open_recipe(self, recipe: Proposal) -> None:
        campaign, why = self.writer.campaign, recipe.hypothesis
        event = commits.opened(campaign, recipe.files, recipe.description, author=RECIPE_AUTHOR, body=why)
        self.writer.record(event)
        Transcript(self.writer.folder.transcript(event.experiment)).add("text", why or recipe.description)
