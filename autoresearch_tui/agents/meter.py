"""What one task uses: priced, reported as it is spent, and held to the cap."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ..campaign.events import Spent
from ..campaign.spending import over_cap
from ..campaign.values import Usage
from .base import CapReached, Task

CHARACTERS_PER_TOKEN = 3  # low, so that estimates for code err towards a higher cost

# Only their makers host these, so an address that we do not know is a proxy and the list price holds.
# Any other model may be on the user's own GPU, where a host's price would be made up.
_NEVER_SELF_HOSTED = re.compile(r"gpt-\d|o\d|claude-|gemini-")


@dataclass(frozen=True)
class Tokens:
    input: int = 0
    output: int = 0
    cached: int = 0  # a part of input
    cache_written: int = 0  # likewise
    dollars: float | None = None  # where the provider reports the cost itself

    @classmethod
    def reported(cls, *counts: object, dollars: object = None) -> "Tokens | None":
        """From the provider's figures, in the order above. Any of them can be missing, or nonsense."""
        read, written, cached, cache_written = (int(amount(count)) for count in counts)
        return cls(read, written, cached, cache_written, amount(dollars) or None) if read or written else None

    @classmethod
    def estimated(cls, sent: int, received: int) -> "Tokens":
        """From characters, where none were reported: the cap must hold all the same."""
        return cls(sent // CHARACTERS_PER_TOKEN, received // CHARACTERS_PER_TOKEN)


def amount(value: object) -> float:
    """A reported count or cost; 0 where it is missing or absurd."""
    return value if isinstance(value, int | float) and 0 < value < 1e12 else 0


def price(tokens: Tokens, model: str, url: str | None = None) -> float | None:
    import genai_prices

    model = model.removeprefix("models/")  # as Google lists them
    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
    )
    hosts: list[str | None] = [url] if url else []
    if _NEVER_SELF_HOSTED.match(model):
        hosts.append(None)  # the maker's list price
    for host in hosts:
        try:
            return float(genai_prices.calc_price(usage, model, provider_api_url=host).total_price) or None
        except (LookupError, ValueError):  # an unknown model, or counts that do not add up
            continue
    return None


class Meter:
    def __init__(self, task: Task, subscription: Callable[[], bool] = lambda: False) -> None:
        self._task = task
        self._subscription = subscription  # whether one pays for what is used now; it can run out in a task
        self._total = task.campaign.state.usage  # the journal lags a little behind what is reported

    def charge(self, tokens: Tokens, model: str, url: str | None = None) -> None:
        if (usage := self._usage(tokens, model, url)) != Usage():
            self._total += usage
            self._task.report(Spent(usage=usage, experiment=self._task.repair))

    def check(self) -> None:
        """Raise CapReached if no more may be spent."""
        if reason := self._cap_reason(Usage()):
            raise CapReached(reason)

    def would_pass_cap(self, tokens: Tokens, model: str) -> bool:
        return self._cap_reason(self._usage(tokens, model, None)) is not None

    def _cap_reason(self, more: Usage) -> str | None:
        self._task.campaign.refresh()  # for a changed cap, and for what other workers' agents spend
        state = self._task.campaign.state
        reasons = (over_cap(total + more, state.settings.max_cost) for total in (self._total, state.usage))
        return None if self._subscription() else next(filter(None, reasons), None)

    def _usage(self, tokens: Tokens, model: str, url: str | None) -> Usage:
        subscription = self._subscription()
        dollars = None if subscription else tokens.dollars or price(tokens, model, url)
        count = tokens.input + tokens.output
        return Usage(
            input_tokens=tokens.input,
            cached_tokens=tokens.cached,
            output_tokens=tokens.output,
            dollars=dollars or 0.0,
            unpriced_tokens=count if dollars is None and not subscription else 0,
            subscription_tokens=count if subscription else 0,
        )
