"""Byte-level BPE: trained by rustbpe, run by tiktoken, stored as JSON."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tiktoken
from numpy.typing import NDArray

from harness.data.packing import Tokens

# GPT-4's split, but with digits in groups of at most two.
PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
)
SPECIAL_TOKENS = 4  # the last ids; the first of them is BOS
FILE = "tokenizer.json"


class Tokenizer:
    def __init__(self, pieces: list[bytes], vocab_size: int) -> None:
        self.pieces, self.vocab_size = pieces, vocab_size
        self.bos = vocab_size - SPECIAL_TOKENS
        ranks = {piece: rank for rank, piece in enumerate(pieces)}
        self._encoding = tiktoken.Encoding("bpe", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={})

    @classmethod
    def train(cls, documents: Iterable[str], vocab_size: int) -> "Tokenizer":
        import rustbpe

        trainer = rustbpe.Tokenizer()
        trainer.train_from_iterator(iter(documents), vocab_size - SPECIAL_TOKENS, pattern=PATTERN)
        ranked = sorted(trainer.get_mergeable_ranks(), key=lambda pair: pair[1])
        # Two merges can spell the same bytes, which tiktoken cannot hold.
        return cls(list(dict.fromkeys(bytes(piece) for piece, _ in ranked)), vocab_size)

    @classmethod
    def load(cls, folder: Path) -> "Tokenizer":
        return cls.from_json((folder / FILE).read_text())

    @classmethod
    def from_json(cls, text: str) -> "Tokenizer":
        stored = json.loads(text)
        return cls([bytes.fromhex(piece) for piece in stored["pieces"]], stored["vocab_size"])

    def save(self, folder: Path) -> None:
        stored = {"pattern": PATTERN, "vocab_size": self.vocab_size, "pieces": [p.hex() for p in self.pieces]}
        (folder / FILE).write_text(json.dumps(stored))

    def encode(self, text: str) -> Tokens:
        """The document's tokens, led by BOS."""
        body = self._encoding.encode_to_numpy(text, disallowed_special=())
        tokens = np.empty(len(body) + 1, np.uint16)
        tokens[0], tokens[1:] = self.bos, body
        return tokens

    def decode(self, tokens: Iterable[int]) -> str:
        return self._encoding.decode([token for token in tokens if token < len(self.pieces)])

    def byte_lengths(self) -> NDArray[np.int64]:
        """Each token's length in raw bytes: 0 for special ones, and for ids that a small text left unused."""
        lengths = np.zeros(self.vocab_size, np.int64)
        lengths[: len(self.pieces)] = [len(piece) for piece in self.pieces]
        return lengths
