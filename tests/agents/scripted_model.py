"""A model on loopback that says what the test tells it to, in OpenAI's two APIs and Gemini's."""

import contextlib
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT, CACHED, OUTPUT = 10_000, 4_000, 500  # tokens of every reply


@dataclass
class Turn:
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    reasoning: str = ""
    ending: str = "whole"  # or cut, dropped, failed, error, length, garbage, hang
    usage: bool | dict = True  # a dict goes over the usual fields, in Chat Completions
    deltas: list = field(default_factory=list)  # sent as they are, in Chat Completions
    meanwhile: Callable = lambda: None  # runs while the request is open


@dataclass
class Refusal:
    status: int
    error: dict
    headers: dict = field(default_factory=dict)


class ScriptedModel(ThreadingHTTPServer):
    """Answers with the turns in order, then the last for ever. A turn may be a function of the request."""

    daemon_threads = True

    def __init__(self, *turns):
        super().__init__(("127.0.0.1", 0), Handler)
        self.turns, self.requests, self.headers = list(turns), [], []
        self.models = ["gpt-6.2-sol"]  # or a Refusal
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.address}/v1"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def next_turn(self, request):
        self.requests.append(request)
        turn = self.turns.pop(0) if len(self.turns) > 1 else self.turns[0]
        return turn(request) if callable(turn) else turn

    def request_text(self, number=-1):
        return json.dumps(self.requests[number])


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.headers.append(self.headers)
        models = self.server.models
        if isinstance(models, Refusal):
            return self.refuse(models)
        return self.send(200, {"object": "list", "data": [{"id": name} for name in models]})

    def do_POST(self):
        self.server.headers.append(self.headers)
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        wire = next((wire for ending, wire in WIRES.items() if ending in self.path), None)
        if wire is None:
            return self.refuse(Refusal(404, {"message": "no such path"}))
        turn = self.server.next_turn(request)
        if isinstance(turn, Refusal):
            return self.refuse(turn)
        with contextlib.suppress(ConnectionError):
            return self.stream(turn, wire)

    def stream(self, turn, wire):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        if turn.ending == "dropped":
            self.send_header("content-length", "99999999")
        self.end_headers()
        turn.meanwhile()
        for event in wire(turn, len(self.server.requests)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if turn.ending == "garbage":
            self.wfile.write(b'data: {"half": \n\n')
        if turn.ending == "hang":
            self.server.closing.wait()

    def refuse(self, refusal):
        self.send(refusal.status, {"error": refusal.error}, refusal.headers)

    def send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def pieces(text):
    size = max(7, len(text) // 50)
    return [text[start : start + size] for start in range(0, len(text), size)]


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def responses(turn, number):
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    output = []
    for item in response_items(turn, number):
        yield {"type": "response.output_item.added", "item": item | {"content": []}}
        if item["type"] == "reasoning":
            kind = "response.reasoning_summary_text.delta"
            yield from (
                {"type": kind, "delta": piece, "summary_index": 0} for piece in pieces(turn.reasoning)
            )
        if item["type"] == "message":
            yield from ({"type": "response.output_text.delta", "delta": piece} for piece in pieces(turn.text))
        yield {"type": "response.output_item.done", "item": item}
        output.append(item)
    usage = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    response = {"id": f"resp_{number}", "output": output, "usage": usage if turn.usage else None}
    error = {"code": "server_error", "message": "It fell over."}
    endings = {
        "whole": {"type": "response.completed", "response": response},
        "length": {"type": "response.incomplete", "response": response},
        "failed": {"type": "response.failed", "response": response | {"error": error}},
        "error": {"type": "error", **error},
    }
    if turn.ending in endings:
        yield endings[turn.ending]


def response_items(turn, number):
    if turn.reasoning:
        yield {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "sealed"}
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
        yield message | {"phase": "commentary" if turn.calls else "final_answer"}
    for index, (name, arguments) in enumerate(turn.calls):
        call = {"call_id": f"call_{number}_{index}", "name": name}
        yield call | {"type": "function_call", "arguments": as_json(arguments)}


def chat(turn, number):
    def chunk(finish=None, **delta):
        return {"id": f"chat_{number}", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield from (chunk(**delta) for delta in turn.deltas)
    yield from (chunk(reasoning_content=piece) for piece in pieces(turn.reasoning))
    yield from (chunk(content=piece) for piece in pieces(turn.text))
    for index, (name, arguments) in enumerate(turn.calls):
        start = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        yield chunk(tool_calls=[start | {"function": {"name": name, "arguments": ""}}])
        for piece in pieces(as_json(arguments)):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    endings = {"whole": "tool_calls" if turn.calls else "stop", "length": "length", "failed": "error"}
    if turn.ending == "error":
        yield {"error": {"type": "server_error", "message": "It fell over."}}
    if turn.ending in endings:
        yield chunk(endings[turn.ending])
        usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT}
        usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
        usage |= turn.usage if isinstance(turn.usage, dict) else {}
        yield {"choices": [], "usage": usage if turn.usage else None}


def gemini(turn, _number):
    parts = [{"text": turn.text}] * bool(turn.text)
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in turn.calls]
    usage = {"promptTokenCount": INPUT, "candidatesTokenCount": OUTPUT, "cachedContentTokenCount": CACHED}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    yield {"candidates": [candidate], "usageMetadata": usage}


WIRES = {"/responses": responses, "/chat/completions": chat, ":streamGenerateContent": gemini}
