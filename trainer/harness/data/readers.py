"""Documents from files: text, JSON, CSV or Parquet, compressed or not, a little at a time."""

import codecs
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

from harness.channel import HarnessError

JSON = {".jsonl", ".ndjson", ".json"}
CSV = {".csv", ".tsv"}
TABLES = JSON | CSV | {".parquet"}
ZSTD = {".zst", ".zstd"}
TEXT = set(
    """.txt .text .md .markdown .mdx .rst .org .adoc .tex .html .htm .css .py .pyi .pyx .c .h .cc .cpp .hpp
    .cu .cuh .rs .go .java .kt .scala .cs .swift .m .js .mjs .jsx .ts .tsx .vue .rb .php .pl .lua .r .jl
    .hs .ml .ex .exs .erl .clj .lisp .el .zig .dart .lean .sh .bash .zsh .sql""".split()  # noqa: SIM905
)
TEXT_COLUMNS = ("text", "content", "body", "document", "story", "code")
CHAT_COLUMNS = ("messages", "conversations", "conversation")
NOT_TEXT_COLUMN = re.compile(r"(.*_)?(id|uuid|url|path|name|date|timestamp|label|source)", re.IGNORECASE)
METADATA_FILE = re.compile(r"(readme|licen[cs]e|requirements|dataset_(infos?|dict))\.\w+", re.IGNORECASE)
LONGEST_LINE = 2**26  # characters of one record
LONGEST_ARRAY = 2**28  # characters; an array is parsed whole

PlacedRow = tuple[str, Any]  # where it is in its file, and what it holds


class NotText(HarnessError):
    """A file whose bytes are not Unicode text."""


def suffix(file: Path) -> str:
    return Path(re.sub(r"\.(gz|zstd?)$", "", file.name.lower())).suffix


def documents(file: Path, piece: int, columns: set[str]) -> Iterator[str]:
    """A text file cut into pieces of up to `piece` characters, or a table's column, added to `columns`."""
    try:
        with opened(file) as stream:
            if suffix(file) == ".parquet":
                yield from column_texts(file, parquet_rows(file, stream), columns)
            elif suffix(file) in JSON:
                yield from column_texts(file, json_rows(file, decoded(stream)), columns)
            elif suffix(file) in CSV:
                yield from column_texts(file, csv_rows(file, decoded(stream)), columns)
            else:
                yield from text_pieces(file, decoded(stream), piece)
    except UnicodeError as error:
        raise NotText(f"{file} is not UTF-8 or UTF-16 text.") from error
    except (OSError, EOFError, zlib.error, ValueError) as error:  # Arrow's errors derive from these
        raise HarnessError(f"{file} is damaged or unreadable: {str(error).strip().rstrip('.')}.") from error


def opened(file: Path) -> io.BufferedReader | gzip.GzipFile:
    if file.suffix.lower() in ZSTD:
        import pyarrow

        return io.BufferedReader(pyarrow.CompressedInputStream(file.open("rb"), "zstd"))
    return gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb")


def decoded(stream: io.BufferedReader | gzip.GzipFile) -> IO[str]:
    wide = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return io.TextIOWrapper(stream, encoding="utf-16" if wide else "utf-8-sig")


def text_pieces(file: Path, stream: IO[str], piece: int) -> Iterator[str]:
    text = stream.read(piece)
    if "\0" in text:
        raise NotText(f"{file} is binary, not text.")
    while len(text) == piece:
        end = natural_end(text)
        yield text[:end]
        text = text[end:] + stream.read(end)
    yield text


def natural_end(text: str) -> int:
    """After the last paragraph, line or word that ends in the second half."""
    for separator in ("\n\n", "\n", " "):
        if (found := text.rfind(separator, len(text) // 2)) >= 0:
            return found + len(separator)
    return len(text)


def text_column(file: Path, strings: list[str], lists: list[str]) -> str:
    """The choice among a table's columns of strings, and of lists of objects."""
    for known, present in ((TEXT_COLUMNS, strings), (CHAT_COLUMNS, lists)):
        by_name = {name.strip().lower(): name for name in present}
        if found := [by_name[name] for name in known if name in by_name]:
            return found[0]
    # In a CSV file every column holds strings, and the first row may be no header at all.
    if len(strings) == 1 and not (NOT_TEXT_COLUMN.fullmatch(strings[0]) or suffix(file) in CSV):
        return strings[0]
    names = ", ".join(repr(name[:40]) for name in (strings + lists)[:10]) or "none that holds text"
    header = ", in a header on the first line" if suffix(file) in CSV else ", or 'messages' for chats"
    raise HarnessError(f"{file} has no text column: call it 'text'{header} (its columns: {names}).")


def column_texts(file: Path, rows: Iterable[PlacedRow], columns: set[str]) -> Iterator[str]:
    column = None
    for place, content in rows:
        row = {"text": content} if isinstance(content, str) else content
        if not isinstance(row, dict):
            raise HarnessError(f"{file} is not a table: {place} is not an object.")
        if column is None:
            strings = [name for name, value in row.items() if isinstance(value, str) or name == "text"]
            column = text_column(file, strings, [name for name in row if holds_objects(row[name])])
            columns.add(column)
        try:
            text = cell_text(row[column], chat=column.lower() in CHAT_COLUMNS)
        except (KeyError, TypeError, AttributeError) as error:
            raise HarnessError(
                f"{file} has no text under {column!r} on {place}. "
                "Each row needs a string there or, for a chat, a list of objects with 'role' and 'content'."
            ) from error
        yield text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair; UTF-8 cannot


def holds_objects(cell: object) -> bool:
    return isinstance(cell, list) and any(isinstance(item, dict) for item in cell)


def cell_text(cell: object, chat: bool) -> str:
    if chat and isinstance(cell, list):
        return "\n\n".join(filter(None, map(turn_text, cell)))
    if not isinstance(cell, str | None):
        raise TypeError
    return cell or ""


def turn_text(turn: dict[str, Any]) -> str:
    """One message, in OpenAI's form or ShareGPT's. Images and tool calls are not text."""
    role, content = (turn["from"], turn["value"]) if "from" in turn else (turn["role"], turn.get("content"))
    if isinstance(content, list):
        content = "\n".join(part["text"] for part in content if part.get("text"))
    if "content" not in turn and turn.keys().isdisjoint(("value", "tool_calls")):
        raise KeyError
    return ": ".join((role, text)) if (text := cell_text(content, chat=False)) else ""


def json_rows(file: Path, stream: IO[str]) -> Iterator[PlacedRow]:
    first = True
    for number, line in enumerate(iter(lambda: stream.readline(LONGEST_LINE), ""), 1):
        if not line.strip():
            continue
        if first and line.lstrip().startswith("["):
            yield from json_array(file, "\n" * (number - 1) + line + stream.read(LONGEST_ARRAY))
            return
        if len(line) == LONGEST_LINE:
            raise HarnessError(f"{file} has over {LONGEST_LINE:,} characters on line {number}.")
        first = False
        yield f"line {number}", parsed(file, line.rstrip("\n"), number)


def json_array(file: Path, text: str) -> Iterator[PlacedRow]:
    if len(text) >= LONGEST_ARRAY:
        raise HarnessError(f"{file} is too large a JSON array: make it JSON Lines, with `jq -c '.[]'`.")
    return ((f"item {number}", item) for number, item in enumerate(parsed(file, text, 1), 1))


def parsed(file: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise HarnessError(
            f"{file} is neither JSON Lines nor one JSON array of rows: line {line} does not parse."
        ) from error


def csv_rows(file: Path, stream: IO[str]) -> Iterator[PlacedRow]:
    csv.field_size_limit(LONGEST_LINE)
    first = stream.readline(LONGEST_LINE)
    delimiter = max("\t,;|" if suffix(file) == ".tsv" else ",;\t|", key=first.count)
    rows = csv.reader(chain([first], stream), delimiter=delimiter, strict=True)
    try:
        header = next(rows)
        column = text_column(file, header, [])
        for row in (row for row in rows if any(map(str.strip, row))):
            if len(row) != len(header):
                raise csv.Error(f"it has {len(row)} fields, and the header has {len(header)}")
            yield f"line {rows.line_num}", {column: row[header.index(column)]}
    except csv.Error as error:
        raise HarnessError(
            f"{file} is not valid CSV on line {rows.line_num}: {error}. "
            f"Quote each field that holds {delimiter!r}, a quote or a line break, and double its own quotes."
        ) from error


def parquet_rows(file: Path, stream: io.BufferedReader | gzip.GzipFile) -> Iterator[PlacedRow]:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    types = {field.name: str(field.type) for field in table.schema_arrow}
    strings = [name for name, kind in types.items() if holds_strings(kind)]
    column = text_column(file, strings, [name for name, kind in types.items() if "struct<" in kind])
    batches = table.iter_batches(256, columns=[column], use_threads=False)
    cells = chain.from_iterable(batch.column(0).to_pylist() for batch in batches)
    return ((f"row {number}", {column: cell}) for number, cell in enumerate(cells, 1) if cell)


def holds_strings(arrow_type: str) -> bool:
    return arrow_type.removeprefix("dictionary<values=").startswith(("string", "large_string"))
