"""Chat Completions, as llama.cpp, vLLM, Ollama and OpenRouter serve it."""

import json
import secrets

from ...text import clean
from .dialogue import Call, Dialogue, Json, ModelReply, reported_tokens
from .endpoint import IncompleteReply


def optional_parameters(model: str) -> Json:
    caching = {"cache_control": {"type": "ephemeral"}} if "claude" in model else {}  # others cache unasked
    return {"stream_options": {"include_usage": True}, **caching}


class Chat(Dialogue):
    def answer(self, call: Call, result: str) -> None:
        self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})

    async def ask(self, reply: ModelReply) -> None:
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        request: Json = {"model": self.model, "messages": self.history, "tools": tools, **self.optional}
        if mark := request.pop("cache_control", None):  # the first serves later ideas; the last, this one
            first, *middle, last = self.history
            request["messages"] = [_cached(first, mark), *middle, _cached(last, mark)]
        message, ending = _Message(reply), None
        async with await self.client.chat.completions.create(**request, stream=True) as stream:
            async for chunk in stream:
                fields: Json = chunk.to_dict(warnings=False)
                tokens = reported_tokens(fields.get("usage"), "prompt_tokens", "completion_tokens")
                reply.tokens = tokens or reply.tokens
                for choice in fields.get("choices") or ():
                    message.add(choice.get("delta") or {})
                    ending = choice.get("finish_reason") or ending
        if ending is None:
            raise IncompleteReply("The reply ended early.")
        if ending in ("length", "content_filter", "error"):
            raise IncompleteReply(f"The reply was cut off: {ending}.")
        # DeepSeek wants the field in every turn, even one with no reasoning.
        thinks = any("reasoning_content" in earlier for earlier in self.history)
        self.history.append(({"reasoning_content": ""} if thinks else {}) | message.complete())


def _cached(message: Json, mark: Json) -> Json:
    return message | {"content": [{"type": "text", "text": message["content"], "cache_control": mark}]}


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
        # Thinking models need their reasoning back between tool calls, under the name that it came with.
        for name in ("content", "reasoning_content", "reasoning"):
            if (piece := delta.get(name)) is not None:
                self._fields[name] = self._fields.get(name, "") + piece
        for piece in delta.get("reasoning_details") or ():
            self._add_to_block(piece)
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)

    def _add_to_block(self, piece: Json) -> None:
        """OpenRouter streams a block of reasoning in pieces, and its signature holds only for the whole."""
        blocks = self._fields.setdefault("reasoning_details", [])
        continues = blocks and all(blocks[-1].get(name) == piece.get(name) for name in ("type", "index"))
        if not continues or piece.get("type") == "reasoning.encrypted":
            blocks.append(piece)
            return
        block = blocks[-1]
        for name, value in piece.items():
            if value:
                block[name] = (block.get(name) or "") + value if name in ("text", "summary") else value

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
        if "reasoning_details" in fields or not fields.get("reasoning"):
            fields.pop("reasoning", None)  # the blocks hold the same, and Groq can refuse an empty one
        return fields | ({"tool_calls": calls} if calls else {})


def _text(parts: list[Json]) -> str:
    return "".join(part.get("text") or "" for part in parts)


def _replayable(call: Call) -> str:
    """Servers parse the history, and refuse all of it over one malformed call."""
    try:
        return call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"
