"""What counts as a key, in text and among files. `text.clean` hides keys in all outside text."""

import os
import posix
import re
import string
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

HIDDEN = "[key]"
LONGEST_KEY = 4096  # characters

_KEY_VARIABLE = re.compile(r"(^|_)((API)?KEY|TOKEN|SECRET|PASSW(OR)?D)$|_BEARER_TOKEN_|^AUTORESEARCH_NOTIFY$")
_PLACEHOLDER = re.compile(r".{0,7}|[a-z_]{0,11}|<.*>")  # EMPTY for a server that wants no key, or <|pad|>
# Each pattern's first group stays, and the rest of its match is hidden.
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)(?![$<{%])([^\s/@]{1,512})(?=@)")
_KEYS = (
    _URL_PASSWORD,
    re.compile(r"(PRIVATE KEY-----\s)[\w+/=\s]{64,}"),
    re.compile(r"((?:KEY|TOKEN|SECRET|PASSWORD)=['\"]?)\w[\w+/-]{15,}"),
    re.compile(  # by the issuer's prefix, even where a server has masked half of it
        r"\b()(?:(?:sk|xai|glpat|xox[abp])-[\w*-]{20,}|AIza[\w-]{30,}|(?:gsk|hf|gh[opsu])_[A-Za-z0-9]{30,}"
        r"|(?:github_pat|wandb_v1)_\w{30,}|A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{10,512}\.eyJ[\w.-]{20,})"
    ),
    re.compile(  # named as a key, and too random to be a word, a number or a name in code
        r"((?i:key|token|secret|passw(?:or)?d|bearer)['\"]?[ \t:=]{1,4}['\"]?)"
        r"(?=[\w+/-]{0,64}?(?=[A-Za-z]{0,64}\d)(?=\d{0,64}[A-Za-z])(?:[A-Za-z\d]{14}|[A-Za-z\d+/-]{32}))"
        r"[\w+/-]{14,4096}+(?![(\[]|\.\w)"
    ),
)
_KEY_IN_FILE = re.compile(r"""(?i:key|token|secret|passw(?:or)?d)['"]?[ \t:=]+['"]?([^\s'"]+)""")
_PRIVATE = re.compile(
    r"\.git|\.env(?:rc|[._-].*)?|.*\.env|\.(?:netrc|pypirc|npmrc|git-credentials|ssh|aws|gnupg|claude|codex|gemini)"
    r"|\.?(?:secrets?|credentials)(?:\..*)?(?<!\.py)|.*\.(?:pem|key)|id_(?:rsa|ecdsa|ed25519)|autoresearch\.toml"
)


def is_private(name: str) -> bool:
    """Whether a file or folder of this name usually holds keys."""
    return bool(_PRIVATE.fullmatch(name))


def is_private_path(path: str) -> bool:
    """Of a file in a commit. A Python package may be called `credentials`."""
    return not path.endswith(".py") and any(map(_PRIVATE.fullmatch, path.split("/")))


_keys_from_files: set[str] = set()


def hide_keys_of(folder: Path, names: Iterable[str]) -> None:
    """From now on, hide the keys in these files, such as a `.env` that runs may read. Others are ignored."""
    for path in (folder / os.path.expanduser(name) for name in names):  # noqa: PTH111
        with suppress(OSError):
            if is_private(path.name) and path.is_file():
                text = path.read_text(errors="replace")
                _keys_from_files.update(_KEY_IN_FILE.findall(text))
                _keys_from_files.update(password for _, password in _URL_PASSWORD.findall(text))
    _keys_in.cache_clear()


@lru_cache(1)
def _keys_in(environment: tuple[tuple[bytes, bytes], ...]) -> list[str]:
    found = set(_keys_from_files)
    for name, value in (map(os.fsdecode, pair) for pair in environment):
        found |= {value.strip(), *value.split()} if _KEY_VARIABLE.search(name) else set()
        found |= {password for _, password in _URL_PASSWORD.findall(value)}
    return sorted((key for key in found if not _PLACEHOLDER.fullmatch(key)), key=len, reverse=True)


def _hidden(key: str) -> str:
    return HIDDEN + "\n" * key.count("\n")  # so that lines keep their numbers


def redact(text: str) -> str:
    if len(text) < 8:
        return text
    for key in _keys_in(tuple(posix.environ.items())):  # what os.environ wraps, and far quicker to read
        text = text.replace(key, _hidden(key))
    for pattern in _KEYS:
        text = pattern.sub(lambda found: found[1] + _hidden(found[0].removeprefix(found[1])), text)
    return text


def line_with_new_key(text: str, *before: str) -> int | None:
    """The number of the first line that holds a key, and that none of the earlier texts has."""
    known = {line for old in before for line in old.split("\n")}
    pairs = enumerate(zip(text.split("\n"), redact(text).split("\n"), strict=True), 1)
    return next((number for number, (line, safe) in pairs if line != safe and line not in known), None)


class StreamRedactor:
    """Redacts text that arrives in pieces. An unfinished word waits, since it may turn out to be a key."""

    def __init__(self) -> None:
        self._given = self._held = ""

    def feed(self, text: str) -> str:
        text = self._held + text
        ready = text.rstrip(string.ascii_letters + string.digits + string.punctuation)
        cut = len(ready) if len(text) - len(ready) < LONGEST_KEY else len(text)
        self._held = text[cut:]
        return self._give(text[:cut])

    def finish(self) -> str:
        rest = self._give(self._held)
        self._given = self._held = ""
        return rest

    def _give(self, text: str) -> str:
        """The end of what was given may be the name of a key that comes now."""
        before, whole = redact(self._given), redact(self._given + text)
        self._given = (self._given + text)[-200:]
        return whole[len(os.path.commonprefix([before, whole])) :]  # noqa: RUF071
