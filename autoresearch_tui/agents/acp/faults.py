"""What a coding agent's error means. The protocol has codes for some; the rest come as prose."""

import json
import re
import time

from acp import RequestError

from ...redact import redact
from ...text import one_line
from ..base import Broken, Fault, NoProposal, RateLimited, Unavailable
from .launch import AgentProgram
from .usage import Plan, reset_time

AUTH_REQUIRED, QUOTA_EXCEEDED, OVERLOADED, INVALID_PARAMS = -32000, -32003, -32004, -32602
LIMIT_RECHECK = 15 * 60  # seconds, where a usage limit does not say when it resets

_EMPTY_ACCOUNT = re.compile(r"credit.balance|insufficient.(quota|funds|balance)|billing_|spend.?limit", re.I)
_LOGGED_OUT = re.compile(r"api.?key|authenticat|unauthorized|not logged in|/login|\b401\b", re.I)
_USAGE_LIMIT = re.compile(r"usage.?limit|quota|hit your .{0,20}limit", re.I)
_RATE_LIMIT = re.compile(r"rate.?limit|too many requests|\b429\b", re.I)
_OUTAGE = re.compile(
    rf"{_RATE_LIMIT.pattern}|overloaded|high demand|unavailable|connect|fetch failed|server.?error"
    r"|\b(50\d|529)\b",
    re.I,
)


def fault_for(program: AgentProgram, error: RequestError, plan: Plan) -> Fault:
    data = error.data if isinstance(error.data, dict) else {}
    detail = data.get("details") or data.get("message") or ""
    text = one_line(redact(f"{error} {detail}"), 300)
    everything = f"{error.code} {error} {json.dumps(error.data)}"
    empty = error.code == QUOTA_EXCEEDED or _EMPTY_ACCOUNT.search(everything)
    until = reset_time(data.get("resetsAt") or text.partition("limit reached|")[2])
    if until or empty or _USAGE_LIMIT.search(everything):
        until = until or plan.reset
        if empty and not until and "resets" not in text:
            return Broken(f"The account of {program.name} has no credit left: {text}")
        return RateLimited(
            f"{program.name} is at its usage limit: {text}", until or time.time() + LIMIT_RECHECK
        )
    if error.code == AUTH_REQUIRED or (_LOGGED_OUT.search(everything) and not _OUTAGE.search(everything)):
        return logged_out(program)
    if error.code == OVERLOADED or _OUTAGE.search(everything):
        kind = RateLimited if _RATE_LIMIT.search(everything) else Unavailable
        return kind(f"{program.name} is unavailable: {text}")
    return NoProposal(f"{program.name} failed: {text}")


def logged_out(program: AgentProgram) -> Broken:
    return Broken(
        f"{program.name} is not logged in, or its key is refused. {program.login}, then start again."
    )
