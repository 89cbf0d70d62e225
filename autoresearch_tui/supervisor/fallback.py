"""Who thinks next: the chosen agent, or the tuner while a language model is away."""

import time
from dataclasses import dataclass

from ..agents import cost
from ..agents.base import Agent, Broken, CapReached, Fault, Unavailable
from ..agents.registry import is_language_model, make_agent
from ..campaign import events as e
from ..campaign.settings import AGENT_OPTIONS, Settings
from ..text import one_line
from .health import back_off
from .writer import CampaignWriter

PATIENCE = 3  # tries that come to nothing before there is any wait between them
HOPELESS = 11  # likewise, about a minute, before a campaign that has never had an idea stops


@dataclass
class AgentState:
    name: str
    agent: Agent
    checked: bool = True
    failures: int = 0  # in a row


class AgentFallback:
    def __init__(self, writer: CampaignWriter) -> None:
        self.writer, self.state = writer, writer.state
        self._options = self._agent_options()
        self._chosen = AgentState(self.state.settings.agent, make_agent(self.state.settings))
        self._substitute: AgentState | None = None

    @property
    def chosen(self) -> AgentState:
        if self._options != self._agent_options():
            self._options = self._agent_options()
            self._chosen = AgentState(
                self.state.settings.agent, make_agent(self.state.settings), checked=False
            )
        return self._chosen

    def _agent_options(self) -> list[object]:
        return [getattr(self.state.settings, name) for name in AGENT_OPTIONS]

    def active(self) -> AgentState | None:
        self._review()
        if not self.state.away:
            return self.chosen
        if not is_language_model(self.state.settings):
            return None
        self._substitute = self._substitute or AgentState("tuner", make_agent(Settings()))
        return self._substitute if self._substitute.failures < PATIENCE else None

    def dead_end(self) -> str | None:
        """Why no idea will ever come, if so."""
        away = self.state.away
        return away.reason if away and away.until is None and self.active() is None else None

    def _review(self) -> None:
        away = self.state.away
        if away and away.until is not None and time.time() >= away.until:
            self.writer.record(e.AgentBack())
        spending = not self.state.away and is_language_model(self.state.settings)
        if spending and (reason := cost.cap_reached(self.state)):
            self.writer.record(e.AgentAway(why="cap", reason=reason))

    def record_failure(self, author_state: AgentState, fault: Fault) -> None:
        author_state.failures += 1
        if (
            author_state is self.chosen
            and not self.state.away
            and (absence := self._absence(author_state, fault))
        ):
            self.writer.record(absence)

    def _absence(self, author_state: AgentState, fault: Fault) -> e.AgentAway | None:
        reason, now = one_line(str(fault), 400), time.time()
        if isinstance(fault, CapReached):
            return e.AgentAway(why="cap", reason=reason)
        if isinstance(fault, Unavailable):
            until = max(
                fault.until or now + back_off(author_state.failures, 10.0),
                now + back_off(author_state.failures, 1.0),
            )
            return e.AgentAway(why="waiting", reason=reason, until=until)
        is_model = is_language_model(self.state.settings)
        hopeless = author_state.failures >= HOPELESS and not self.state.ideas and not is_model
        if isinstance(fault, Broken) or hopeless:
            return e.AgentAway(why="broken", reason=reason)
        # A model has used its own retries, slowly, so the tuner takes the device at once.
        wait = (
            back_off(author_state.failures, 15.0)
            if is_model
            else back_off(author_state.failures - PATIENCE + 1, 0.25)
        )
        return e.AgentAway(why="waiting", reason=reason, until=now + wait) if wait else None
