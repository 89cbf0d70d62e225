"""The report, as one self-contained HTML file and as Markdown."""

import html
import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..campaign.source import CampaignSource
from ..files import replace_file
from .chart import Point, as_text
from .page import ReportPage, page_of

# What Markdown would obey within a line, bare links included. The templates start every line themselves.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|#(?=#*$)", re.IGNORECASE)
_COMMAND = re.compile(r"`([a-z#][a-z\d .:-]+)`")  # with no character that HTML or Markdown would obey


def write_report(source: CampaignSource, folder: Path, sample: str | None) -> list[Path]:
    page = page_of(source, sample)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / "report.html", folder / "report.md"]
    for path in paths:
        replace_file(path, _render(page, path.name).encode())
    return paths


def _render(page: ReportPage, name: str) -> str:
    is_html = name.endswith(".html")
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=is_html,
        finalize=None if is_html else _markdown_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "dots": _dots,
        "commands": _commands,
        "fenced": _Fenced.around,
        "as_text": as_text,
    }
    return environment.get_template(f"{name}.jinja").render(page=page)


class _Fenced(str):
    """A Markdown code block, whose fence is longer than any inside it."""

    @classmethod
    def around(cls, text: str, language: str = "text") -> "_Fenced":
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        return cls(f"{fence}{language}\n{text}\n{fence}")


def _markdown_text(value: object) -> str:
    if isinstance(value, _Fenced):
        return value
    pieces = enumerate(_COMMAND.split(str(value)))
    return "".join(f"`{piece}`" if n % 2 else _MARKUP.sub(r"\\\g<0>", piece) for n, piece in pieces)


def _commands(text: str) -> str:
    """The text as HTML, with its commands as code."""
    return _COMMAND.sub(r"<code>\1</code>", html.escape(text))


def _dots(points: list[Point]) -> str:
    """One SVG path of strokes with no length, whose round ends draw dots at any shape of chart."""
    return "".join(f"M{x:g} {y:g}h0" for x, y in points)
