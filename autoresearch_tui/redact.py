"""Keeping keys out of whatever is stored or shown. Servers and agents quote them in their errors."""

import os
import re

_HOLDS_A_KEY = re.compile(r"(^|_)((API)?KEY|TOKEN|SECRET|PASSWORD)$|_BEARER_TOKEN_")
# Half masked by a server, or from an agent's own login, which we never read.
_LOOKS_LIKE_A_KEY = re.compile(r"\b((sk|xai)-[\w*-]{20,}|AIza[\w-]{30,}|(gsk|hf)_[A-Za-z0-9]{30,})")
_PLACEHOLDER = re.compile(r".{0,7}|[a-z]{0,11}")  # EMPTY, or `anything`, for a server that wants no key
HIDDEN = "[key]"


def keys() -> list[str]:
    values = {value.strip() for name, value in os.environ.items() if _HOLDS_A_KEY.search(name)}
    return sorted((value for value in values if not _PLACEHOLDER.fullmatch(value)), key=len, reverse=True)


def redact(text: str) -> str:
    for key in keys():
        text = text.replace(key, HIDDEN)
    return _LOOKS_LIKE_A_KEY.sub(HIDDEN, text)
