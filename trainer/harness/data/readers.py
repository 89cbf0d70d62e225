"""Documents from files: text, JSON Lines or Parquet, gzipped or not, a little at a time."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from harness.channel import HarnessError

JSON_LINES = {".jsonl", ".ndjson", ".json"}
TABLES = {".jsonl", ".ndjson", ".parquet"}
TEXT = set(
    """.txt .text .md .markdown .mdx .rst .org .adoc .tex .html .htm .css .py .pyi .pyx .c .h .cc .cpp .hpp
    .cu .cuh .rs .go .java .kt .scala .cs .swift .m .js .mjs .jsx .ts .tsx .vue .rb .php .pl .lua .r .jl
    .hs .ml .ex .exs .erl .clj .lisp .el .zig .dart .lean .sh .bash .zsh .sql""".split()  # noqa: SIM905
)
TEXT_COLUMNS = ("text", "content", "body", "document", "story", "code")
LONGEST_LINE = 2**26  # characters of one JSON record


class NotText(HarnessError):
    """A file whose bytes are not Unicode text."""


def suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def documents(file: Path, piece: int) -> Iterator[str]:
    """A table's rows, or a text file cut into documents of up to `piece` characters."""
    try:
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as raw:
            stream: IO[bytes] = raw  # type: ignore[assignment]
            if suffix(file) == ".parquet":
                yield from parquet_rows(file, stream)
            elif suffix(file) in JSON_LINES:
                yield from json_rows(file, decoded(stream))
            else:
                yield from text_pieces(file, decoded(stream), piece)
    except UnicodeError as error:
        raise NotText(f"{file} is not UTF-8 or UTF-16 text.") from error
    except (OSError, EOFError, zlib.error, ValueError) as error:  # Arrow's errors derive from these
        raise HarnessError(f"{file} is damaged or unreadable: {str(error).strip().rstrip('.')}.") from error


def decoded(stream: IO[bytes]) -> IO[str]:
    wide = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    stream.seek(0)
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


def text_column(file: Path, string_columns: list[str]) -> str:
    by_name = {name.lower(): name for name in string_columns}
    for name in TEXT_COLUMNS:
        if name in by_name:
            return by_name[name]
    if len(string_columns) == 1:
        return string_columns[0]
    found = ", ".join(map(repr, string_columns[:10])) or "none"
    raise HarnessError(f"{file} has no text column: call it 'text' (columns that hold strings: {found}).")


def json_rows(file: Path, stream: IO[str]) -> Iterator[str]:
    column = None
    for number, line in enumerate(iter(lambda: stream.readline(LONGEST_LINE), ""), 1):
        if not line.strip():
            continue
        row = json_row(file, number, line)
        column = column or text_column(file, [k for k, v in row.items() if isinstance(v, str) or k == "text"])
        if column not in row or not isinstance(row[column], str | None):
            raise HarnessError(f"{file} has no text under {column!r} on line {number}.")
        # JSON can spell half a surrogate pair, which UTF-8 cannot.
        yield (row[column] or "").encode(errors="replace").decode()


def json_row(file: Path, number: int, line: str) -> dict[str, str | None]:
    if len(line) == LONGEST_LINE:
        raise HarnessError(f"{file} has over {LONGEST_LINE:,} characters on line {number}.")
    try:
        row = json.loads(line)
    except (json.JSONDecodeError, RecursionError) as error:
        raise HarnessError(f"{file} is not JSON Lines: line {number} is not valid JSON.") from error
    if not isinstance(row, dict | str):
        raise HarnessError(f"{file} is not JSON Lines: line {number} is not an object.")
    return {"text": row} if isinstance(row, str) else row


def parquet_rows(file: Path, stream: IO[bytes]) -> Iterator[str]:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    column = text_column(file, [field.name for field in table.schema_arrow if holds_strings(str(field.type))])
    for batch in table.iter_batches(256, columns=[column], use_threads=False):
        yield from filter(None, batch.column(0).to_pylist())


def holds_strings(arrow_type: str) -> bool:
    return arrow_type.removeprefix("dictionary<values=").startswith(("string", "large_string"))
