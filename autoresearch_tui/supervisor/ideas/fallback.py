"""Who thinks next: the chosen agent, or the tuner while a language model thinks or is away."""

import time
from dataclasses import dataclass

from msgspec.structs import replace

from ...agents.base import Agent, Broken, CapReached, Fault, RateLimited, Unavailable, make_agent
from ...campaign import events as e
from ...campaign import spending
from ...campaign.settings import AGENT_OPTIONS, Settings
from ...campaign.state import RECIPE_AUTHOR
from ...registry import AGENTS, DEFAULT_AGENT, AgentKind
from ...text import one_line
from ..health import back_off
from ..storage.writer import CampaignWriter

QUICK_TRIES = 3  # tries that come to nothing before there is any wait between them
HOPELESS = 11  # likewise, before a campaign with no other source of ideas may stop
ALERT_AFTER = 5  # likewise, before the user is called


@dataclass
class Proposer:
    name: str
    agent: Agent
    checked: bool = True
    failures: int = 0  # in a row
    alerted: bool = False  # the user has been called about these failures

    @property
    def kind(self) -> AgentKind:
        return AGENTS[self.name]


class AgentFallback:
    def __init__(self, writer: CampaignWriter) -> None:
        self.writer, self.state = writer, writer.state
        self._options = self._agent_options()
        self._chosen = Proposer(self.state.settings.agent, make_agent(self.state.settings))
        self._tuner: Proposer | None = None
        self._tuner_saw: object = None

    @property
    def chosen(self) -> Proposer:
        if self._options != self._agent_options():
            self._options = self._agent_options()
            self._chosen = Proposer(self.state.settings.agent, make_agent(self.state.settings), checked=False)
        return self._chosen

    def _agent_options(self) -> list[object]:
        return [getattr(self.state.settings, name) for name in AGENT_OPTIONS]

    def is_filler(self, author: str) -> bool:
        """Whether this author's ideas only use what time a language model leaves."""
        return author == DEFAULT_AGENT and self.state.settings.agent_kind.language_model

    def filler(self) -> Proposer | None:
        """The tuner, if the chosen agent is a language model and the tuner may have something to try."""
        if not self.is_filler(DEFAULT_AGENT):
            return None
        self._tuner = self._tuner or Proposer(DEFAULT_AGENT, make_agent(Settings()))
        # What it could not do may be possible after the next result, or on the next best.
        situation = self.state.away, self.state.best_id, len(self.state.experiments), len(self.state.pending)
        if situation != self._tuner_saw:
            self._tuner_saw, self._tuner.failures = situation, 0
        return self._tuner if self._tuner.failures < QUICK_TRIES else None

    def dead_end(self) -> str | None:
        """Why no idea will ever come, if so."""
        away = self.state.away
        final = away and (away.until is None or (away.why == "broken" and self.chosen.failures >= HOPELESS))
        return away.reason if away and final and self.filler() is None else None

    def update_absence(self) -> None:
        """Journal that the chosen agent's wait is over, or that its cap is reached."""
        away = self.state.away
        if away and away.until is not None and time.time() >= away.until:
            self.writer.record(e.AgentBack())
        if not self.state.away and (reason := spending.cap_reached(self.state)):
            self.writer.record(e.AgentAway(why="cap", reason=reason))

    def record_failure(self, proposer: Proposer, fault: Fault) -> None:
        proposer.alerted &= proposer.failures > 0
        proposer.failures += 1
        if proposer is self.chosen and not self.state.away and (absence := self._absence(proposer, fault)):
            serious = absence.why == "broken" or proposer.failures >= ALERT_AFTER
            self.writer.record(replace(absence, alert=serious and not proposer.alerted))
            proposer.alerted |= serious

    def _absence(self, proposer: Proposer, fault: Fault) -> e.AgentAway | None:
        reason, now = one_line(str(fault), 400), time.time()
        if isinstance(fault, CapReached):
            return e.AgentAway(why="cap", reason=reason, until=fault.until)
        if isinstance(fault, Unavailable):
            until = max(
                fault.until or now + back_off(proposer.failures, 10.0),
                now + back_off(proposer.failures, 1.0),
            )
            return e.AgentAway(
                why="waiting", reason=reason, until=until, rate_limited=isinstance(fault, RateLimited)
            )
        is_model = self.state.settings.agent_kind.language_model
        ideas = (
            each for each in self.state.experiments if each.kind == "idea" and each.author != RECIPE_AUTHOR
        )
        hopeless = proposer.failures >= HOPELESS and not is_model and not any(ideas)
        if isinstance(fault, Broken) or hopeless:
            # A provider's refusal can pass, and a refused request is free.
            again = now + back_off(proposer.failures, 30.0) if is_model else None
            return e.AgentAway(why="broken", reason=reason, until=again)
        # A model has used its own retries, slowly, so the tuner takes the device at once.
        wait = (
            back_off(proposer.failures, 15.0)
            if is_model
            else back_off(proposer.failures - QUICK_TRIES + 1, 0.25)
        )
        return e.AgentAway(why="waiting", reason=reason, until=now + wait) if wait else None
