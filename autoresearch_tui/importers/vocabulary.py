"""What the words in other people's tables mean: statuses and column names."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from ..campaign.goal import parts, word_set
from ..campaign.values import Status

Role = Literal["status", "commit", "description", "memory"]


_KEPT = word_set(
    "keep keeps kept keeper accept accepted baseline base improved improvement better best win winner merged "
    "promote promoted adopt adopted retain retained ✅ ✓ ✔"
)
_REVERTED = word_set(
    "discard discards discarded revert reverted reject rejected drop dropped rollback rolled reset undo "
    "undone worse regress regressed regression abandon abandoned lose ❌ ✗ ✘"
)
_CRASHED = word_set(
    "crash crashed crashes fail failed failure error errored oom timeout timed killed diverged exception 💥"
)
_KEEP = word_set("keep kept")
_NOT = word_set("no not never dont t")  # the last is what is left of n't
_COMPARING = word_set("as than below above near under over matches equals vs")  # "near best" is no verdict
_UNMISTAKABLE = word_set("keep kept accepted rejected discard discarded revert reverted crash crashed")
_YES, _NO = word_set("1 1.0 true yes y"), word_set("0 0.0 false no n")

# In order of preference, where a table has several.
_ROLES: dict[Role, str] = {
    "status": "status decision verdict keep kept accepted outcome action result state",
    "commit": "commit sha hash revision rev git",
    "description": "description desc hypothesis idea change changes summary note notes comment comments "
    "message details experiment name label",
    "memory": "memory vram mem",
}
_COUNTERS = word_set(
    "id n no nr num number index idx row run iter iteration exp experiment gen generation round trial "
    "attempt cycle segment seed timestamp ts date datetime unnamed 0"
)
_DERIVED = word_set("delta diff improvement gain baseline confidence")
_SIZES = word_set("memory vram ram mem mfu util params parameters steps epochs batch depth lr")
_EFFORTS = word_set("tokens duration elapsed wall time runtime seconds usd")
_HASH = re.compile(r"([0-9a-f]{6,64})([-+*_ ].*)?")  # also abc1234-dirty


@lru_cache(1024)
def status_of(word: str) -> Status:
    if word.lower() in _YES | _NO:
        return "kept" if word.lower() in _YES else "reverted"
    words = parts(word)
    denied = {this for before, this in pairwise(words) if before in _NOT}
    said = {*words} - denied
    if words[:2] in (["checks", "failed"], ["guard", "failed"]) or words == ["failed", "to", "improve"]:
        return "reverted"
    if {*words[:1]} & _CRASHED or (said & _CRASHED and not said & (_KEEP | _REVERTED)):
        return "crashed"
    if said & _REVERTED or (denied & (_KEPT | {"change", "gain"}) and not said & _KEEP):
        return "reverted"
    return "kept" if said & _KEEP or (said & _KEPT and not said & _COMPARING) else "other"


def is_status(cell: str) -> bool:
    """True for a cell that can only be a status, wherever in a row it stands."""
    return cell.lower() in _UNMISTAKABLE


def hash_in(cell: str) -> str | None:
    named = _HASH.fullmatch(cell.lower().strip("`'"))
    return named[1] if named else None


def is_hash(cell: str) -> bool:
    return hash_in(cell) is not None


def names_commit(cell: str, commit: str) -> bool:
    return commit.startswith(hash_in(cell) or "?")


def columns_for(role: Role, header: list[str]) -> list[int]:
    """The columns whose names fit a role, the likeliest first."""
    named, fitting = [parts(name) for name in header], _ROLES[role].split()
    exact = [index for word in fitting for index, words in enumerate(named) if words == [word]]
    loose = [index for word in fitting for index, words in enumerate(named) if word in words[:3]]
    return list(dict.fromkeys(exact + loose))


def is_bookkeeping(name: str) -> bool:
    """True for a column that counts rows, or is worked out from another."""
    words = {*parts(name)}
    return words <= _COUNTERS or bool(words & _DERIVED) or "Δ" in name


def is_incidental(name: str, is_first: bool = False) -> bool:
    """True for a figure that is recorded beside the metric. A time or cost that comes first may be it."""
    return bool({*parts(name)} & (_SIZES if is_first else _SIZES | _EFFORTS))
