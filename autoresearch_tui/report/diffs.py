"""A keep's diff as the report shows it: each hunk's header names the functions that it changes."""

import re
from collections.abc import Iterator

from ..campaign.source import CampaignSource
from ..campaign.state import Experiment
from ..script.scopes import scope_of
from ..text import clean, listed, shorten

MOST_LINES = 400
_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
_HUNK = re.compile(r"^(@@ -\S+ \+(\d+)\S* @@).*\n((?:[-+ \\].*\n?)*)", re.MULTILINE)


def diff_of(source: CampaignSource, keep: Experiment) -> str:
    lines = [shorten(line, 400) for line in clean("\n".join(_lines(source, keep))).splitlines()]
    more = [f"… {len(lines) - MOST_LINES:,} more lines"] if len(lines) > MOST_LINES else []
    return "\n".join(lines[:MOST_LINES] + more)


def _lines(source: CampaignSource, keep: Experiment) -> Iterator[str]:
    for part in _FILE.split(source.diff(keep) or ""):
        path = part.partition("\n")[0].rpartition(" b/")[2] if part.startswith("diff --git ") else ""
        name = "" if path == source.state.settings.file else path  # the only editable file needs none
        for numbers, start, body in _HUNK.findall(part):
            lines = body.removesuffix("\n").split("\n")
            scopes = _scopes(source, keep, path, int(start), lines[:MOST_LINES])
            yield f"{numbers} {': '.join(filter(None, (name, listed(scopes, 3))))}".rstrip()
            yield from lines


def _scopes(source: CampaignSource, keep: Experiment, path: str, start: int, hunk: list[str]) -> list[str]:
    """Git's own guess is the last unindented line before the hunk, which is often the wrong one."""
    changed = [line for line in hunk if line.startswith(("+", "-")) and line[1:].strip()]
    if not path or (path.endswith(".py") and not any(line[1].isspace() for line in changed)):
        return []  # at the top level, which saves asking git for the file
    files = source.files(keep.code.commit) or {}
    text = next((files[name] for name in files if f"/{path}".endswith(f"/{name}")), "")
    above, found = text.split("\n")[: max(start - 1, 0)], []
    for line in hunk:
        if line in changed:
            found.append(scope_of(path, above, line[1:]))
        if line.startswith(("+", " ")):
            above.append(line[1:])
    return [*dict.fromkeys(filter(None, found))]
