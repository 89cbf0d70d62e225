"""Turns a source into packed rows of tokens, once, in bounded memory."""

import json
import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from hashlib import blake2b, file_digest, sha256
from itertools import islice
from pathlib import Path

import numpy as np

from harness.channel import HarnessError, ProgressCounter
from harness.data import packing, tokenizer
from harness.data.packing import Tokens
from harness.data.readers import TEXT, NotText, documents, suffix
from harness.data.sources import Source
from harness.data.tokenizer import Tokenizer
from harness.device import Sizes

FORMAT = 1  # raise it when the same text would give other files
MANIFEST = "manifest.json"
CHOICES = "choices.json"  # notes on the files and columns taken; version 0.1.0 wrote none
LONGEST_DOCUMENT = 100_000  # characters encoded at once, which bounds the pool and the split pattern's stack
FEWEST_ROWS = {"train": 32, "validation": 4}


@dataclass(frozen=True)
class Manifest:
    data_fingerprint: str
    tokenizer_fingerprint: str
    notes: list[str]


def folder_name(source: Source, sizes: Sizes) -> str:
    key = (FORMAT, source.name, source.stamp, sizes.vocab_size, sizes.context, sizes.score_tokens)
    return sha256(ascii(key).encode()).hexdigest()[:16]


def read_manifest(folder: Path) -> Manifest | None:
    """None unless the folder is whole."""
    needed = (MANIFEST, f"train/{tokenizer.FILE}", f"train/{packing.FILE}", f"validation/{packing.FILE}")
    if not all((folder / name).is_file() for name in needed):
        return None
    return Manifest(**json.loads((folder / MANIFEST).read_bytes()))


def choices(source: Source, folder: Path) -> list[str]:
    """What was taken from the source. An earlier version's tokens stay in use, as its campaigns need them."""
    if (folder / CHOICES).is_file():
        return list(json.loads((folder / CHOICES).read_bytes()))
    note = (
        f"An earlier version prepared {source.name}, and may have taken the wrong files or column. "
        f"Once no campaign needs to resume with that text, delete {folder} to read it again."
    )
    return [note] if source.has_choices else []


def build(source: Source, sizes: Sizes, folder: Path) -> Manifest:
    """The caller holds the lock. The folder appears by a rename, so a half-made one is never used."""
    partial = folder.with_suffix(".partial")
    for leftover in (partial, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        text = Text(source)
        manifest = fill(partial, text, sizes)
        (partial / MANIFEST).write_text(json.dumps(asdict(manifest)))
        (partial / CHOICES).write_text(json.dumps(text.choices()))
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    for file in text.files:
        if source.downloads and file.is_relative_to(source.downloads):
            file.unlink()
    return manifest


def fill(folder: Path, text: "Text", sizes: Sizes) -> Manifest:
    source = text.source
    bpe = Tokenizer.train(tokenizer_sample(text), sizes.vocab_size)
    for side in ("train", "validation"):
        rows = packing.pack(encoded(text, side, bpe), sizes.context + 1, keep_tails=not source.original)
        if side == "validation" and source.original:
            rows = islice(rows, sizes.score_tokens // sizes.context)
        count = write_rows(folder / side, rows)
        if count < FEWEST_ROWS[side]:
            raise HarnessError(
                f"{source.name} has too little distinct text: its {side} part fills {count} rows of "
                f"{sizes.context} tokens, and at least {FEWEST_ROWS[side]} are needed."
            )
    sample_validation(folder / "validation", sizes)
    bpe.save(folder / "train")
    return Manifest(
        fingerprint(folder / "train" / packing.FILE, folder / "validation" / packing.FILE),
        fingerprint(folder / "train" / tokenizer.FILE),
        text.notes(),
    )


class Text:
    """A source's documents, on either side of the split."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.files, self._chosen = source.fetch()
        self.columns: set[str] = set()
        self.skipped: dict[Path, str] = {}
        # A tenth is held out, but little more than the largest score needs.
        self.held_out = min(0.1, 10**8 / max(1, sum(file.stat().st_size for file in self.files)))

    def side(self, side: str) -> Iterator[str]:
        validation = side == "validation"
        if self.source.original:
            return self._read(self.files[-1:] if validation else self.files[:-1])
        return (text for text in self._read(self.files) if (position(text) < self.held_out) == validation)

    def _read(self, files: list[Path]) -> Iterator[str]:
        every = (text for file in files for text in self._read_file(file) if text.strip())
        return up_to(self.source.character_limit, every)

    def _read_file(self, file: Path) -> Iterator[str]:
        try:
            yield from documents(file, self.source.piece, self.columns)
        except NotText as problem:
            # Any large tree has a stray file with a text suffix. A table, or a lone file, was meant.
            if len(self.files) == 1 or suffix(file) not in TEXT:
                raise
            self.skipped[file] = str(problem)

    def choices(self) -> list[str]:
        names = " or ".join(map(repr, sorted(self.columns)))
        if not names or self.source.original:
            return self._chosen
        return [*self._chosen, f"The text is the column {names}."]

    def notes(self) -> list[str]:
        reasons = [f"Skipped: {reason}" for reason in self.skipped.values()]
        return reasons[:5] + ([f"Skipped {len(reasons) - 5} more such files."] if reasons[5:] else [])


def position(text: str) -> float:
    """A number in [0, 1) that depends on the content alone, so that copies fall on the same side."""
    content = text.strip().replace("\r\n", "\n").encode()
    return int.from_bytes(blake2b(content, digest_size=6).digest()) / 2**48


def up_to(characters: int, texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        yield text
        characters -= len(text)
        if characters <= 0:
            return


def tokenizer_sample(text: Text) -> Iterator[str]:
    # The trainer holds every distinct word. Unknown text may have very many, so it gives a tenth as much.
    limit = 10**9 if text.source.original else 10**8
    progress = ProgressCounter("Training the tokenizer", None, "characters")
    for document in up_to(limit, (document[:10_000] for document in text.side("train"))):
        progress.advance(len(document))
        yield document


def encoded(text: Text, side: str, bpe: Tokenizer) -> Iterator[Tokens]:
    """Tokenizes on every core, in order, only a few batches ahead of the reader."""
    progress = ProgressCounter(f"Tokenizing the {side} text", None, "characters")
    threads = min(8, os.cpu_count() or 1)
    ahead: deque[Future[list[Tokens]]] = deque()
    with ThreadPoolExecutor(threads) as workers:
        for batch in batches(text.side(side)):
            ahead.append(workers.submit(lambda texts: [bpe.encode(each) for each in texts], batch))
            progress.advance(sum(map(len, batch)))
            if len(ahead) > 2 * threads:
                yield from ahead.popleft().result()
        for future in ahead:
            yield from future.result()


def batches(texts: Iterable[str]) -> Iterator[list[str]]:
    pieces = (
        text[at : at + LONGEST_DOCUMENT] for text in texts for at in range(0, len(text), LONGEST_DOCUMENT)
    )
    while batch := list(up_to(2**18, pieces)):
        yield batch


def write_rows(folder: Path, rows: Iterable[Tokens]) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    count = 0
    with (folder / packing.FILE).open("wb") as file:
        for row in rows:
            file.write(row.data)
            count += 1
        file.flush()
        os.fsync(file.fileno())
    return count


def sample_validation(folder: Path, sizes: Sizes) -> None:
    """Keep just the rows to be scored, drawn from all of the held-out text and not only its first files."""
    rows = packing.open_rows(folder, sizes.context)
    chosen = np.random.RandomState(0).permutation(len(rows))[: sizes.score_tokens // sizes.context]
    write_rows(folder, np.array(rows[chosen]))


def fingerprint(*files: Path) -> str:
    digest = sha256()
    for file in files:
        with file.open("rb") as stream:
            digest.update(file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]
