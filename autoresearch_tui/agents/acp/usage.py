"""What a coding agent has used. Each reports it in its own way, and some not at all."""

import time
from dataclasses import dataclass, replace
from datetime import datetime

from ..meter import Meter, Tokens, amount
from .launch import AgentProgram, Json

RESET_MARGIN = 30  # seconds after a reset, for clocks that differ
SHORTEST_WINDOW = 5 * 3600  # seconds, of a plan's limits; assumed where no reset is named
_PLAN_POOLS = ("plan", "codex")  # the others are one model's allowance, or the paid extra usage itself


@dataclass
class Plan:
    """A subscription's included usage. It outlasts a session, which learns of it only from a request."""

    used_up_until: float = 0.0

    @property
    def reset(self) -> float | None:
        """None while some is left."""
        return self.used_up_until if self.used_up_until > time.time() else None


class UsageTracker:
    def __init__(self, program: AgentProgram, plan: Plan) -> None:
        self._counts_cover = program.counts_cover
        self.plan, self._has_plan, self._beyond_plan = plan, program.subscription, bool(plan.reset)
        self.model = program.model
        self.characters_sent = self.characters_received = 0  # for an estimate
        self._dollars = self._dollars_charged = 0.0  # the session's cost, where the agent reports it
        self._request_sizes = [0]  # the size of each request of this turn; 0 where the agent has not said

    def logged_in_with(self, kind: object) -> None:
        self._has_plan = kind == "account"

    def on_subscription(self) -> bool:
        """Past the plan's limit, an account with extra usage or credits carries on, and pays by the token."""
        return self._has_plan and not self._beyond_plan

    def free_from(self) -> float | None:
        """For an agent that is paying: when a subscription covers it again."""
        return self.plan.used_up_until if self._has_plan else None

    def update_quota(self, status: Json) -> None:
        for pool in status.get("pools") or ():
            full = [meter for meter in pool.get("meters") or () if meter.get("status") == "exceeded"]
            if pool.get("poolId") in _PLAN_POOLS and (full or pool.get("state") == "exhausted"):
                self._plan_used_up([meter.get("resetsAt") for meter in full])

    def _plan_used_up(self, resets: list[object]) -> None:
        coming = [reset for reset in map(reset_time, resets) if reset and reset > time.time()]
        until = max(coming, default=time.time() + SHORTEST_WINDOW)
        self._beyond_plan, self.plan.used_up_until = True, max(self.plan.used_up_until, until)

    def update(self, usage: Json) -> None:
        cost = usage.get("cost") or {}
        if cost.get("currency") == "USD":
            self._dollars = max(self._dollars, amount(cost.get("amount")))
        self._request_sizes[-1] = int(amount(usage.get("used")))
        limit = (usage.get("_meta") or {}).get("_claude/rateLimit") or {}
        if limit.get("isUsingOverage") or limit.get("overageInUse"):
            # The reset of a limit that is not reached says nothing of when the paying ends.
            self._plan_used_up([limit.get("resetsAt")] if limit.get("status") == "rejected" else [])

    def tool_call_ended(self) -> None:
        """A tool call has ended, so another request follows."""
        self._request_sizes.append(0)

    def charge_turn(self, meter: Meter, response: Json) -> None:
        """Charge for a turn. One that failed has an empty response."""
        self.model = _main_model(response) or self.model
        meter.charge(self.uncharged(response), self.model)
        self._request_sizes, self.characters_received, self._dollars_charged = [0], 0, self._dollars

    def uncharged(self, response: Json) -> Tokens:
        """What the turn has used. Before it ends there is no response, so this is an estimate."""
        tokens = self._reported(response.get("usage") or {}) or self._estimate(answered=bool(response))
        return replace(tokens, dollars=self._dollars - self._dollars_charged or None)

    def _reported(self, usage: Json) -> Tokens | None:
        output = amount(usage.get("outputTokens"))
        # From the total, since agents disagree on whether input has the cache in it.
        read = max(amount(usage.get("totalTokens")) - output, amount(usage.get("inputTokens")))
        if self._counts_cover == "without thoughts":
            output += amount(usage.get("thoughtTokens"))
        counts = read, output, amount(usage.get("cachedReadTokens")), amount(usage.get("cachedWriteTokens"))
        requests = len(self._request_sizes) if self._counts_cover == "last request" else 1
        return Tokens.reported(*(count * requests for count in counts))

    def _estimate(self, answered: bool) -> Tokens:
        if self._request_sizes == [0] and not answered:
            return Tokens()
        guess = Tokens.estimated(self.characters_sent * len(self._request_sizes), self.characters_received)
        return Tokens(sum(self._request_sizes) or guess.input, guess.output)


def reset_time(given: object) -> float | None:
    """From a date, or from seconds since 1970."""
    text = str(given)
    try:
        seconds = int(text[:10]) if text[:10].isdecimal() else datetime.fromisoformat(text).timestamp()
    except ValueError:
        return None
    return seconds + RESET_MARGIN


def _main_model(response: Json) -> str:
    """Gemini CLI names the model that it chose once, and calls it `auto` from then on."""
    used = ((response.get("_meta") or {}).get("quota") or {}).get("model_usage") or ()
    return next(
        (str(entry.get("model")) for entry in used if not str(entry.get("model")).startswith("auto")), ""
    )
