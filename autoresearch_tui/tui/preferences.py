"""Conveniences kept from one visit to the next, outside the campaign. Losing one does no harm."""

from contextlib import suppress

from harness.protocol import cache_root

from ..files import replace_file


def recall(name: str) -> str:
    try:
        return (cache_root() / "screen" / name).read_text(errors="replace")
    except OSError:
        return ""


def remember(name: str, text: str) -> None:
    with suppress(OSError):
        folder = cache_root() / "screen"
        folder.mkdir(parents=True, exist_ok=True)
        replace_file(folder / name, text.encode())
