"""What the two APIs have in common: a history that grows, and replies that stream in."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from openai import AsyncOpenAI

from ..meter import Tokens, amount
from ..transcript import TranscriptWriter
from .endpoint import IncompleteReply

Json = dict[str, Any]
REPLY_LIMIT = 200_000  # characters; a weak model can repeat itself for ever


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: Json = field(default_factory=dict)  # what the server wants back with it


@dataclass
class ModelReply:
    """Filled as it streams, so that what a broken reply used is known too."""

    writer: TranscriptWriter
    calls: list[Call] = field(default_factory=list)
    tokens: Tokens | None = None
    received: int = 0  # characters

    def stream(self, kind: Literal["text", "reasoning"], text: str) -> None:
        self.count(text)
        self.writer.stream(kind, text)

    def count(self, text: str) -> None:
        self.received += len(text)
        if self.received > REPLY_LIMIT:
            raise IncompleteReply(f"The reply ran past the limit of {REPLY_LIMIT:,} characters.")


def reported_tokens(usage: Any, read: str, written: str) -> Tokens | None:
    """`read` and `written` are the API's names for the input's and the output's count."""
    if not usage:
        return None
    details, tokens_in = usage.get(f"{read}_details") or {}, amount(usage.get(read))
    # Google and xAI count thinking only in the total.
    tokens_out = max(amount(usage.get(written)), amount(usage.get("total_tokens")) - tokens_in)
    dollars = amount(usage.get("cost"))
    if usage.get("is_byok"):  # with the user's own provider key, OpenRouter's `cost` is only its fee
        upstream = amount((usage.get("cost_details") or {}).get("upstream_inference_cost"))
        dollars = upstream and upstream + dollars
    cache = details.get("cached_tokens"), details.get("cache_write_tokens")
    return Tokens.reported(tokens_in, tokens_out, *cache, dollars=dollars)


class Dialogue(ABC):
    def __init__(self, client: AsyncOpenAI, model: str, tools: Sequence[Json], optional: Json) -> None:
        self.client, self.model, self.tools = client, model, tools
        self.optional = optional  # parameters that not every model or server takes
        self.history: list[Json] = []

    @property
    def size(self) -> int:
        return len(json.dumps([self.tools, self.history]))

    def start(self, stable: str, changing: str) -> None:
        self.history = [{"role": "system", "content": stable}]
        self.tell(changing)

    def tell(self, text: str) -> None:
        if self.history[-1].get("role") == "user":  # some chat templates refuse two in a row
            self.history[-1]["content"] += f"\n\n{text}"
        else:
            self.history.append({"role": "user", "content": text})

    def drop_parameter(self, about: str) -> bool:
        """Leave out the optional parameter that a server complained about, if it is one."""
        if "reasoning.summary" in about and "summary" in self.optional.get("reasoning", ()):
            del self.optional["reasoning"]["summary"]  # only verified organizations get summaries
            return True
        name = next((name for name in self.optional if name in about), None)
        return name is not None and self.optional.pop(name) is not None

    @abstractmethod
    def answer(self, call: Call, result: str) -> None: ...

    @abstractmethod
    async def ask(self, reply: ModelReply) -> None:
        """Stream the next reply. It joins the history only if it is complete."""
