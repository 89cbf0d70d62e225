"""Checks a language model as it is set: in the supervisor, which has the keys, but off its loop."""

import threading
import time
from dataclasses import dataclass, field

from ...agents.base import Agent
from ...errors import UserError

TIMEOUT = 20.0  # seconds; the sender of the command is waiting


class StillChecking(Exception):
    """The command stays in the inbox, to be served again."""


@dataclass
class _Check:
    deadline: float
    passed: bool = False
    problem: UserError | None = None
    ended: threading.Event = field(default_factory=threading.Event)

    def run(self, agent: Agent) -> None:
        try:
            agent.check()
            self.passed = True
        except UserError as problem:
            self.problem = problem
        finally:
            self.ended.set()


_checks: dict[str, _Check] = {}


def confirm(agent: Agent, key: str) -> bool:
    """Whether it passed in time. Call it again with the same key for as long as it raises StillChecking."""
    if key not in _checks:
        _checks[key] = _Check(time.monotonic() + TIMEOUT)
        threading.Thread(target=_checks[key].run, args=(agent,), daemon=True).start()
    if not _checks[key].ended.is_set() and time.monotonic() < _checks[key].deadline:
        raise StillChecking
    check = _checks.pop(key)
    if check.problem:
        raise check.problem
    return check.passed
