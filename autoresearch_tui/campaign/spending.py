"""The campaign's cap on spending, and how spending is worded."""

import time

from ..text import compact, rough_duration
from .state import State
from .values import Usage

# Where the price is unknown, each dollar of the cap buys this many tokens. That holds for a server on this
# machine too, since a local port can be a tunnel or a proxy to a paid one.
TOKENS_A_DOLLAR = 400_000
FORECAST_FROM = 10  # the latest ideas


def cap_reached(state: State) -> str | None:
    """Why the language model may spend no more, if so."""
    if state.settings.agent_kind.subscription:
        return state.away.reason if state.away and state.away.why == "cap" else None
    return (
        over_cap(state.usage, state.settings.max_cost) if state.settings.agent_kind.language_model else None
    )


def over_cap(usage: Usage, cap: float) -> str | None:
    if _toward_cap(usage) < cap:
        return None
    if usage.unpriced_tokens > usage.dollars * TOKENS_A_DOLLAR:
        return f"The cap of {compact(cap * TOKENS_A_DOLLAR)} tokens at an unknown price is reached."
    return f"The cap of {_cap(cap)} is reached."


def usage_text(usage: Usage) -> str:
    """`$0.12 · 41k tokens`; empty where nothing was used."""
    if not usage.tokens and not usage.dollars:
        return ""
    return f"{cost_text(usage)} · {compact(usage.tokens)} tokens" if usage.tokens else cost_text(usage)


def cost_text(usage: Usage) -> str:
    """`$1.84`, `price unknown`, `subscription`, or several of them; empty where nothing was used."""
    parts = {
        _dollars(usage.dollars): usage.dollars,
        "price unknown": usage.unpriced_tokens,
        "subscription": usage.subscription_tokens,
    }
    return " + ".join(words for words, amount in parts.items() if amount)


def spend_text(state: State) -> str:
    """`$1.84 of $25`; empty for a campaign that has no language model and never had one."""
    usage, cap = state.usage, state.settings.max_cost
    if usage.unpriced_tokens and usage.dollars:
        return f"{_dollars(usage.dollars)} + {compact(usage.unpriced_tokens)} unpriced tokens of {_cap(cap)}"
    if usage.unpriced_tokens:
        return f"{compact(usage.unpriced_tokens)} of {compact(cap * TOKENS_A_DOLLAR)} tokens, price unknown"
    if usage.dollars:
        return f"{_dollars(usage.dollars)} of {_cap(cap)}"
    if usage.subscription_tokens:
        return f"{compact(usage.subscription_tokens)} tokens on a subscription"
    return f"cap {_cap(cap)}" if state.settings.agent_kind.language_model else ""


def spend_line(state: State, now: float | None = None) -> str:
    """`$1.84 of $25, cap in about 6 h`: spend_text with its outlook."""
    if cap_reached(state):
        return f"{spend_text(state)}, cap reached"
    seconds = seconds_to_cap(state, now)
    return spend_text(state) + ("" if seconds is None else f", cap in about {rough_duration(seconds)}")


def seconds_to_cap(state: State, now: float | None = None) -> float | None:
    """At the pace of the latest ideas; None until one has had its turn, and where nothing is being spent."""
    if state.stopped or state.pause is not None or not state.settings.agent_kind.language_model:
        return None
    latest = state.experiments[-FORECAST_FROM:]
    paid = [experiment for experiment in latest if _toward_cap(experiment.usage)]
    if not any(experiment.decided for experiment in paid):
        return None
    elapsed = (time.time() if now is None else now) - paid[0].opened + paid[0].thinking_seconds
    left = max(0.0, state.settings.max_cost - _toward_cap(state.usage))
    return left * elapsed / sum(_toward_cap(experiment.usage) for experiment in paid)


def _toward_cap(usage: Usage) -> float:
    return usage.dollars + usage.unpriced_tokens / TOKENS_A_DOLLAR


def _dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def _cap(amount: float) -> str:
    return f"${amount:g}" if 0 < amount < 0.01 else f"${amount:,.2f}".removesuffix(".00")
