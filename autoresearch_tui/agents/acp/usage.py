"""What a coding agent has used. Each reports it in its own way, and some not at all."""

from dataclasses import replace

from ..meter import Meter, Tokens, amount
from .launch import AgentProgram, Json


class UsageTracker:
    def __init__(self, program: AgentProgram) -> None:
        self._counts_cover = program.counts_cover
        self.subscription = program.subscription
        self.model = program.model
        self.characters_sent = self.characters_received = 0  # for an estimate
        self._dollars = self._dollars_charged = 0.0  # the session's cost, where the agent reports it
        self._request_sizes = [0]  # the size of each request of this turn; 0 where the agent has not said

    def logged_in_with(self, kind: object) -> None:
        self.subscription = kind == "account"

    def update(self, usage: Json) -> None:
        cost = usage.get("cost") or {}
        if cost.get("currency") == "USD":
            self._dollars = max(self._dollars, amount(cost.get("amount")))
        self._request_sizes[-1] = int(amount(usage.get("used")))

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
        output += amount(usage.get("thoughtTokens")) * (self._counts_cover == "without thoughts")
        counts = read, output, amount(usage.get("cachedReadTokens")), amount(usage.get("cachedWriteTokens"))
        requests = len(self._request_sizes) if self._counts_cover == "last request" else 1
        return Tokens.reported(*(count * requests for count in counts))

    def _estimate(self, answered: bool) -> Tokens:
        if self._request_sizes == [0] and not answered:
            return Tokens()
        guess = Tokens.estimated(self.characters_sent * len(self._request_sizes), self.characters_received)
        return Tokens(sum(self._request_sizes) or guess.input, guess.output)


def _main_model(response: Json) -> str:
    """Gemini CLI names the model that it chose once, and calls it `auto` from then on."""
    used = ((response.get("_meta") or {}).get("quota") or {}).get("model_usage") or ()
    return next(
        (str(entry.get("model")) for entry in used if not str(entry.get("model")).startswith("auto")), ""
    )
