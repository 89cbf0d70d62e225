"""OpenAI's Responses API, with nothing stored at OpenAI."""

from .dialogue import Call, Dialogue, Json, ModelReply, reported_tokens
from .endpoint import IncompleteReply, StreamError


def optional_parameters(cache_key: str) -> Json:
    return {
        "reasoning": {"effort": "medium", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": cache_key,
    }


class Responses(Dialogue):
    def answer(self, call: Call, result: str) -> None:
        self.history.append({"type": "function_call_output", "call_id": call.id, "output": result})

    async def ask(self, reply: ModelReply) -> None:
        tools = [{"type": "function", "strict": False, **tool} for tool in self.tools]
        request: Json = {"model": self.model, "input": self.history, "tools": tools, **self.optional}
        streamed: list[Json] = []
        async with await self.client.responses.create(**request, store=False, stream=True) as stream:
            async for event in stream:
                fields: Json = event.to_dict(warnings=False)
                if event.type == "response.output_item.done":
                    streamed.append(fields["item"])
                elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                    return self._finish(reply, event.type, fields["response"], streamed)
                else:
                    _read_event(reply, fields)
        raise IncompleteReply("The reply ended early.")

    def _finish(self, reply: ModelReply, ending: str, response: Json, streamed: list[Json]) -> None:
        reply.tokens = reported_tokens(response.get("usage"), "input_tokens", "output_tokens")
        if ending == "response.failed":
            raise StreamError(response.get("error") or "it gave no reason")
        if ending == "response.incomplete":
            raise IncompleteReply(
                f"The reply was cut off: {(response.get('incomplete_details') or {}).get('reason')}."
            )
        items = response.get("output") or streamed
        reply.calls = [
            Call(item["call_id"], item["name"], item["arguments"])
            for item in items
            if item["type"] == "function_call"
        ]
        self.history += items  # whole, so that encrypted reasoning and each message's phase go back


def _read_event(reply: ModelReply, event: Json) -> None:
    match event.get("type"):
        case "response.output_text.delta" | "response.refusal.delta":
            reply.stream("text", event["delta"])
        case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
            reply.stream("reasoning", event["delta"])
        case "response.reasoning_summary_part.done":
            reply.stream("reasoning", "\n\n")
        case "response.function_call_arguments.delta":
            reply.count(event["delta"])
        case "error":
            raise StreamError(event)
