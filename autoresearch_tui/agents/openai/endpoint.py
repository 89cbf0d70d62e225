"""Which server is asked, in which API and with which key, and what its refusals mean."""

import ipaddress
import math
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from ...campaign.settings import Settings
from ...errors import UsageError
from ...redact import redact
from ...text import one_line
from ..base import Broken, Fault, NoProposal, RateLimited, Unavailable

OPENAI = "https://api.openai.com/v1"
OWN_KEY = "AUTORESEARCH_API_KEY"
_ISSUED_BY_OPENAI = re.compile(r"^sk-(proj|svcacct|admin)-|T3BlbkFJ")  # the last is "OpenAI" in base64
LONGEST_WAIT = 6 * 3600  # a server that names a later time is asked again sooner all the same

_EMPTY_ACCOUNT = re.compile(r"insufficient_quota|credit_balance|billing_|_spend_limit_exceeded")
_OVERFLOW = re.compile(r"context[ _](length|size|window)|prompt is too long|maximum model length", re.I)
_NEEDS_RESPONSES = re.compile(
    r"(use|only supported in) \S*/responses|tools with reasoning_effort are not", re.I
)
_WAIT_IN_BODY = re.compile(r"(?:retry in|try again in|retryDelay)\W+([\d.]+) ?s", re.I)


@dataclass(frozen=True)
class Endpoint:
    url: str
    responses: bool  # the Responses API, or else Chat Completions
    key_name: str  # the variable that holds the key, or that should
    key: str = field(repr=False)

    @property
    def name(self) -> str:
        return "OpenAI" if _is_openai(self.url) else urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def local(self) -> bool:
        return _is_local(self.url)

    @property
    def port(self) -> int:
        parts = urlsplit(self.url)
        return parts.port or (443 if parts.scheme == "https" else 80)


def endpoint_for(settings: Settings) -> Endpoint:
    """OPENAI_BASE_URL is, as for the SDK, a stand-in for OpenAI; --base-url is somebody else's server."""
    url = _checked(settings.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI)
    responses = not settings.base_url or _is_openai(url)
    name = "OPENAI_API_KEY" if responses else _key_for_other_server(url)
    return Endpoint(url, responses, name, os.environ.get(name, "").strip())


def _key_for_other_server(url: str) -> str:
    """Other providers' keys are often kept in OPENAI_API_KEY, but OpenAI's own must not go to them."""
    if os.environ.get(OWN_KEY):
        return OWN_KEY
    if urlsplit(url).hostname == "openrouter.ai" and os.environ.get("OPENROUTER_API_KEY"):
        return "OPENROUTER_API_KEY"
    is_openais = _ISSUED_BY_OPENAI.search(os.environ.get("OPENAI_API_KEY", "").strip())
    return OWN_KEY if is_openais and not _is_local(url) else "OPENAI_API_KEY"


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    except ValueError:
        pass
    raise UsageError("The server's address must look like http://localhost:8080/v1 or https://HOST/v1.")


def _is_openai(url: str) -> bool:
    return f".{urlsplit(url).hostname}".endswith(".api.openai.com")


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("localhost", os.uname().nodename.lower())
    return address.is_loopback or address.is_unspecified


class IncompleteReply(Fault):
    """The reply was cut off or unreadable. Asking again at once may well work."""


class ContextOverflow(Fault):
    """The conversation no longer fits the model's context."""


class NeedsResponses(Fault):
    """The model takes tools only in the Responses API, as OpenAI's do behind Azure or a proxy."""


class Unsupported(Broken):
    """The server does not take this request as it stands."""

    def __init__(self, reason: str, about: str) -> None:
        super().__init__(reason)
        self.about = about  # the parameter, or failing that the server's message


class StreamError(Exception):
    """An error that came inside a stream, where the SDK raises nothing."""

    def __init__(self, body: object) -> None:
        self.body = body


def fault_for(endpoint: Endpoint, status: int | None, body: object, headers: Mapping[str, str]) -> Fault:
    if isinstance(body, list) and body and isinstance(body[0], Mapping):
        body = body[0].get("error")  # as Google's server wraps it
    error: Mapping[str, Any] = body if isinstance(body, Mapping) else {"message": body}
    text = one_line(redact(str(error.get("message") or error.get("detail") or f"HTTP {status}")), 300)
    code = f"{error.get('type')} {error.get('code')}"
    status = status or (error["code"] if isinstance(error.get("code"), int) else None)
    who, until = endpoint.name, _retry_time(headers, str(body))
    if (status == 402 and not until) or _EMPTY_ACCOUNT.search(code):
        return Broken(f"The account at {who} has no credit left: {text}")
    if status == 401 or "invalid_api_key" in code:
        return Broken(bad_key(endpoint))
    if status in (402, 429) or "rate_limit" in code:  # OpenRouter's 402 while open requests reserve credit
        return RateLimited(f"{who} is rate-limiting: {text}", until)
    if _NEEDS_RESPONSES.search(str(body)):
        return NeedsResponses(f"{who} refused the request: {text}")
    if status == 413 or _OVERFLOW.search(f"{code} {text}"):
        return ContextOverflow(f"The model's context is too small: {text}")
    if text.startswith("Failed to parse") or "tool_use_failed" in code:  # a 500 at llama.cpp, a 400 at Groq
        return IncompleteReply(f"The model wrote a tool call that {who} cannot parse.")
    if status is None:
        return IncompleteReply(f"{who} broke off its reply: {text}")
    if status >= 500 or status in (408, 409):
        return Unavailable(f"{who} is unavailable: {text}", until)
    if status == 404:
        return Unsupported(f"{who} has no such model or address; check --model and --base-url: {text}", "")
    if re.search(r"invalid_prompt|policy|content_filter", code):
        return NoProposal(f"{who} refused this conversation: {text}")
    return Unsupported(f"{who} refused the request: {text}", str(error.get("param") or text))


def bad_key(endpoint: Endpoint) -> str:
    """Without the server's message, which quotes the key."""
    if not endpoint.key:
        return f"{endpoint.name} needs a key. Put it in {endpoint.key_name} and start again."
    return f"{endpoint.name} refused the key in {endpoint.key_name}. Set a valid one and start again."


def _retry_time(headers: Mapping[str, str], body: str) -> float | None:
    in_body = _WAIT_IN_BODY.search(body)
    after, now = headers.get("retry-after", in_body[1] if in_body else ""), time.time()
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        else:
            seconds = parsedate_to_datetime(after).timestamp() - now if "," in after else float(after)
    except ValueError:
        return None
    return now + min(seconds, LONGEST_WAIT) if math.isfinite(seconds) and seconds > 0 else None
