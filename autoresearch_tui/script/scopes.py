"""The name of what encloses a line of a file: a function, a class, a key or a section."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

_PYTHON = re.compile(r"(?:async def|def|class) (\w+)")
_KEY = re.compile(r"""(?:- )?["']?([\w./-]+)["']?\s*:""")
_DECLARED = r"\b(?:class|struct|enum|union|trait|interface|namespace|module|impl|fn|func|function|def)\b"
_CONTROL = r"(?:if|else|for|foreach|while|do|switch|case|catch|match|return|sizeof|__\w+__)\b"
_CODE = re.compile(  # for a language with braces: a declaration, or a name and its parameters
    rf"(?!{_CONTROL}[ (](?!.*\bvoid\b))(?:[^=(]*?{_DECLARED} +(?:\([^)]*\) *)?(\w+)\b(?![ *]+\w+\()"
    rf"|[^=(.]*?\b(?!{_CONTROL})([\w:~]+) *\([^;]*$)"
)
_BY_INDENT = {".py": _PYTHON, ".pyi": _PYTHON, ".pyx": _PYTHON, ".yaml": _KEY, ".yml": _KEY, ".json": _KEY}
_SECTION = re.compile(r"(\[.+\])\s*(?:[#;].*)?$")
_BY_HEADING = {".toml": _SECTION, ".ini": _SECTION, ".cfg": _SECTION, ".md": re.compile(r"#+ (.+)")}
_NO_OPENER = re.compile(r"[#{)\]*]|//|/\*|(?:public|private|protected):|$")
_PROSE = (".txt", ".rst", ".csv", ".tsv")


def scope_of(path: str, above: Sequence[str], line: str) -> str:
    """`Attention.window` or `optimizer.betas`, for a line that follows `above`. Empty at the top level."""
    suffix = PurePath(path).suffix.lower()
    if heading := _BY_HEADING.get(suffix):
        return next((found[1] for text in (line, *reversed(above)) if (found := heading.match(text))), "")
    if suffix in _PROSE:
        return ""
    matches = map(_BY_INDENT.get(suffix, _CODE).match, _openers(above, line))
    return ".".join(reversed([found[found.lastindex or 0] for found in matches if found]))


def _openers(above: Sequence[str], line: str) -> Iterator[str]:
    """Each line that is less indented than all after it, the nearest first."""
    depth = _indent(line)
    for text in reversed(above):
        if not depth:
            return
        if _indent(text) < depth and not _NO_OPENER.match(text.strip()):
            depth = _indent(text)
            yield text.strip()[:200]


def _indent(line: str) -> int:
    """An item of a YAML list lies within its key, though it may start in the same column."""
    text = line.expandtabs(4)
    return len(text) - len(text.lstrip()) + text.lstrip().startswith("- ")
