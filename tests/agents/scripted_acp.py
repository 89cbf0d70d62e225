"""An agent that speaks the Agent Client Protocol and does what a plan says: python scripted_acp.py PLAN LOG.

The plan has a list of steps for each prompt; the last list is used for ever.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

plan, log = json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])


def note(**entry):
    with log.open("a") as file:
        print(json.dumps(entry), file=file)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline()
    return json.loads(line) if line else sys.exit()


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def ask(kind, path, title=""):
    call = {"toolCallId": str(time.monotonic()), "kind": kind, "locations": [{"path": path}] * bool(path)}
    call["title"] = title
    options = [{"optionId": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
    send(id="ask", method="session/request_permission", params={"toolCall": call, "options": options})
    note(permission=receive()["result"]["outcome"]["optionId"])


def use(name, arguments):
    """Calls a tool of the MCP server that session/new named."""
    server = servers[0]
    variables = {variable["name"]: variable["value"] for variable in server["env"]}
    command, pipe = [server["command"], *server["args"]], subprocess.PIPE
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, text=True) as process:
        requests = {"initialize": {}, "tools/list": {}, "tools/call": {"name": name, "arguments": arguments}}
        for method, params in requests.items():
            message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(message), file=process.stdin, flush=True)
            note(**{method: json.loads(process.stdout.readline()).get("result")})
    call = {"toolCallId": str(time.monotonic()), "kind": "other", "title": f"{server['name']}: {name}"}
    update("tool_call", **call, status="completed")


def act(verb, *words):
    """Returns the end of the turn, if this is it."""
    if verb == "say":
        update("agent_message_chunk", content={"type": "text", "text": words[0]})
    elif verb == "write":
        Path(words[0]).write_text(words[1])
        call = {"toolCallId": str(time.monotonic()), "kind": "edit", "locations": [{"path": words[0]}]}
        update("tool_call", **call, status="completed")
    elif verb == "ask":
        ask(*words)
    elif verb == "use":
        use(*words)
    elif verb == "cost":
        update("usage_update", used=1000, size=9000, cost={"amount": words[0], "currency": "USD"})
    elif verb == "rate limit":
        update("usage_update", used=1000, size=9000, _meta={"_claude/rateLimit": words[0]})
    elif verb == "quota":
        send(method="quota/status_update", params={"pools": words})
    elif verb == "fail like codex":
        update("session_info_update", _meta={"codex": {"threadStatus": {"type": "systemError"}}})
        act("say", *words)
    elif verb == "spawn":
        note(child=subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    elif verb == "wait for file":
        while not Path(words[0]).exists():
            time.sleep(0.01)
    elif verb == "wait for cancel":
        receive()
        return {"result": {"stopReason": "cancelled"}}
    elif verb == "exit":
        sys.exit(words[0])
    elif verb == "error":
        return {"error": words[0]}
    return None


def prompt(params):
    note(prompt=params["prompt"][0]["text"])
    steps = plan["turns"].pop(0) if len(plan["turns"]) > 1 else plan["turns"][0]
    ending = next(filter(None, (act(*step) for step in steps)), None)
    return ending or {"result": {"stopReason": "end_turn", "usage": plan.get("usage")}}


note(pid=os.getpid(), gpu=os.environ.get("CUDA_VISIBLE_DEVICES"), files=sorted(map(str, Path().iterdir())))
print("A banner, which is no JSON.", flush=True)
while request := receive():
    if "method" not in request:
        continue  # the complaint about the banner
    if request["method"] == "initialize":
        send(id=request["id"], result={"protocolVersion": 1})
    elif request["method"] == "session/new":
        servers = request["params"]["mcpServers"]
        send(method="_auth/status_update", params={"authStatus": {"kind": plan.get("login", "api_key")}})
        send(id=request["id"], **plan.get("opening", {"result": {"sessionId": "s"}}))
    elif request["method"] == "session/prompt":
        send(id=request["id"], **prompt(request["params"]))
    elif request["method"] in ("session/set_mode", "session/set_title"):
        note(request=request["method"])
        send(id=request["id"], result={})
    elif request["method"] == "session/set_config_option":
        send(id=request["id"], **plan.get("choosing", {"result": {}}))
