"""Chat Completions, as llama.cpp, vLLM, Ollama and OpenRouter serve it."""

import json
import secrets
from typing import Any

from ...text import clean
from ..meter import Tokens
from .dialogue import Call, Dialogue, Json, ModelReply
from .endpoint import IncompleteReply


def optional_parameters() -> Json:
    return {"stream_options": {"include_usage": True}}


class Chat(Dialogue):
    def answer(self, call: Call, result: str) -> None:
        self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})

    async def ask(self, reply: ModelReply) -> None:
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        request: Json = {"model": self.model, "messages": self.history, "tools": tools, **self.optional}
        message, ending = _Message(reply), None
        async with await self.client.chat.completions.create(**request, stream=True) as stream:
            async for chunk in stream:
                fields: Json = chunk.to_dict(warnings=False)
                reply.tokens = _tokens(fields.get("usage")) or reply.tokens
                for choice in fields.get("choices") or ():
                    message.add(choice.get("delta") or {})
                    ending = choice.get("finish_reason") or ending
        if ending is None:
            raise IncompleteReply("The reply ended early.")
        if ending in ("length", "content_filter", "error"):
            raise IncompleteReply(f"The reply was cut off: {ending}.")
        self.history.append(message.complete())


class _Message:
    """The assistant's message, put together from its pieces."""

    def __init__(self, reply: ModelReply) -> None:
        self._reply = reply
        self._fields: Json = {"role": "assistant", "content": ""}
        self._by_index: dict[object, Call] = {}

    def add(self, delta: Json) -> None:
        if isinstance(parts := delta.get("content"), list):  # Mistral's thinking models
            self._reply.stream("reasoning", "".join(_text(part.get("thinking") or []) for part in parts))
            delta = delta | {"content": _text(parts)}
        self._reply.stream("reasoning", delta.get("reasoning_content") or delta.get("reasoning") or "")
        self._reply.stream("text", delta.get("content") or "")
        # Thinking models on DeepSeek, llama.cpp and OpenRouter need their reasoning back between tool calls.
        for name in ("content", "reasoning_content", "reasoning_details"):
            if piece := delta.get(name):
                self._fields[name] = self._fields[name] + piece if name in self._fields else piece
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)

    def _add_to_call(self, piece: Json) -> None:
        call, function = self._by_index.get(piece.get("index")), piece.get("function") or {}
        if call is None or (function.get("name") and piece.get("id") not in (None, "", call.id)):
            call = self._by_index[piece.get("index")] = Call(piece.get("id") or secrets.token_hex(5)[:9])
            self._reply.calls.append(call)
        if extra := piece.get("extra_content"):  # Gemini refuses a history without its thought signatures
            call.extra = {"extra_content": extra}
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        self._reply.count(arguments)
        call.name, call.arguments = function.get("name") or call.name, call.arguments + arguments

    def complete(self) -> Json:
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": _replayable(call)},
                **call.extra,
            }
            for call in self._reply.calls
        ]
        # A stream can split an emoji in halves, which cannot be sent back.
        fields = {name: clean(part) if isinstance(part, str) else part for name, part in self._fields.items()}
        return fields | ({"tool_calls": calls} if calls else {})


def _text(parts: list[Json]) -> str:
    return "".join(part.get("text") or "" for part in parts)


def _replayable(call: Call) -> str:
    """Servers parse the history, and refuse all of it over one malformed call."""
    try:
        return call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def _tokens(usage: Any) -> Tokens | None:
    if not usage:
        return None
    details = usage.get("prompt_tokens_details") or {}
    counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
    cache = details.get("cached_tokens"), details.get("cache_write_tokens")
    return Tokens.reported(*counts, *cache, dollars=usage.get("cost"))
