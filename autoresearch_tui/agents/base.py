"""What the supervisor asks of an agent, and what it gets back."""

import pkgutil
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..campaign.events import Heard, NotebookWritten, Spent
from ..campaign.settings import Settings
from ..campaign.storage.reader import CampaignReader
from ..campaign.streams import Transcript
from ..errors import UsageError
from ..redact import redact
from ..script.edits import Files

REPAIRS = 2  # tries that an agent gets at an experiment that crashed
TASK_MINUTES = 30  # the longest that an agent may work on one task


@dataclass(frozen=True)
class Proposal:
    """An edit that has passed the checks."""

    files: Files
    description: str  # one line
    hypothesis: str = ""


def _no_queue(proposal: Proposal) -> None:
    raise ValueError("This task takes one edit.")


def _no_dry_run(script: str) -> str:
    return "A dry run is not available in this campaign."


@dataclass(frozen=True)
class Task:
    """One edit to propose, or one crash to repair. The agent works on it in a thread of its own."""

    campaign: CampaignReader  # this thread's own reader; refresh() brings in the user's new messages
    base: int  # the experiment that is best as the task begins
    commit: str  # the code to start from: the base's, or for a repair the one that crashed
    files: Files  # the editable files at that commit
    scratch: Path  # an empty folder, removed afterwards
    transcript: Transcript
    cancel: threading.Event  # once set, raise Cancelled within a second and leave no process behind
    report: Callable[[Spent | Heard | NotebookWritten], None]  # queues an event for the supervisor to journal
    repair: int | None = None  # the experiment to repair; its last run holds the crash
    drafts: tuple[str, ...] = ()  # the descriptions of proposals that have no experiment id yet
    # Hands in a checked edit of `files` without ending the task, at most `may_queue` times.
    # The proposal that `propose` returns is the last.
    queue: Callable[[Proposal], None] = _no_queue
    may_queue: int = 0
    # Trains a script for a few steps, and reports on it in words for a model. It blocks, or raises Cancelled.
    # After `dry_runs` calls it only says that none is left; with 0, do not offer it.
    dry_run: Callable[[str], str] = _no_dry_run
    dry_runs: int = 0
    idea: str = ""  # the user's, in words, if this edit is to be that one


class Agent(Protocol):
    """Each kind has an entry in registry.py."""

    @property
    def thinks_ahead(self) -> bool:
        """Whether to ask it for the next edit during a run: it is slow, and does not use the device."""

    def check(self) -> None:
        """Raise UserError, with the fix, if the agent cannot work here. Spends a few tokens at most."""

    def propose(self, task: Task) -> Proposal: ...


def make_agent(settings: Settings) -> Agent:
    if settings.agent_kind.needs_command and not (settings.agent_command or "").strip():
        raise UsageError(f"--agent {settings.agent} needs --agent-command, the command that starts it.")
    if settings.agent_command and redact(settings.agent_command) != settings.agent_command:
        raise UsageError(
            "--agent-command seems to contain an API key, which would be stored with the campaign. "
            "Pass the key in an environment variable."
        )
    agent: Agent = pkgutil.resolve_name(f"{__package__}.{settings.agent_kind.factory}")(settings)
    return agent


class Fault(Exception):
    """No proposal came. The message says why, in a sentence; it never counts as a failed idea."""

    def __init__(self, reason: str, until: float | None = None) -> None:
        super().__init__(reason)
        self.until = until  # when the cause will be over, if that is known


class NoProposal(Fault):
    """The agent's own bounded retries came to nothing. It is asked again, less and less often."""


class Unavailable(Fault):
    """The agent cannot work for now. With no `until`, the supervisor backs off."""


class RateLimited(Unavailable):
    """The provider is up, and refuses more requests for now."""


class CapReached(Fault):
    """The campaign's dollars or tokens are spent."""


class Broken(Fault):
    """The user must act: a bad key, an empty account, a script with nothing to tune.

    A language model is asked again all the same, since a provider's refusal can pass.
    """
