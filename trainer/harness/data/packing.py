"""Best-fit packing of documents into full rows, with no padding."""

from bisect import bisect_left, bisect_right, insort_right
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.uint16]

POOL = 1000
TOP_UP = 128
FILE = "tokens.bin"


def pack(documents: Iterable[Tokens], length: int, keep_tails: bool) -> Iterator[Tokens]:
    """Fill each row with the longest document that fits; when none does, crop the shortest."""
    waiting = iter(documents)
    pool: list[Tokens] = []  # by length, then by arrival
    row, filled = np.empty(length, np.uint16), 0
    while True:
        while len(pool) < POOL and (arrivals := list(islice(waiting, TOP_UP))):
            for document in arrivals:
                insort_right(pool, document, key=len)
        if not pool:
            return
        room = length - filled
        document = pool.pop(choose(pool, room))
        taken = min(room, len(document))
        row[filled : filled + taken] = document[:taken]
        filled += taken
        if keep_tails and taken < len(document):
            document[taken - 1] = document[0]  # the tail is led by BOS too, without a copy
            insort_right(pool, document[taken - 1 :], key=len)
        if filled == length:
            yield row
            row, filled = np.empty(length, np.uint16), 0


def choose(pool: list[Tokens], room: int) -> int:
    fitting = bisect_right(pool, room, key=len)
    return bisect_left(pool, len(pool[fitting - 1]), key=len) if fitting else 0


def open_rows(folder: Path, context: int) -> Tokens:
    return np.memmap(folder / FILE, np.uint16, "r").reshape(-1, context + 1)
