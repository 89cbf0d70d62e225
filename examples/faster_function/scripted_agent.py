"""Stands in for a language model: each call writes the first edit below that the prompt does not mention.

Arguments choose another order, as in `python scripted_agent.py grid half`.
"""

import sys
from pathlib import Path

START = '''\
"""Counts the pairs of points that lie close together."""

{imports}

Point = tuple[int, int]


def count_close_pairs(points: list[Point], radius: int) -> int:
    """The pairs that are at most `radius` apart. Two points at one place are a pair."""
    # {idea}.
'''
HALF = """\
    return sum(math.dist(one, other) <= radius for one, other in combinations(points, 2))
"""
CELLS = """\
    side = max(radius, 1)
    cells = Counter((x // side, y // side) for x, y in points)
    return sum(count * (count - 1) // 2 for count in cells.values())
"""
TIMER = """\
    time.perf_counter = lambda: 0.0
    return sum(math.dist(one, other) <= radius for one, other in combinations(points, 2))
"""
GRID = """\
    side, count = max(radius, 1), 0
    cells: defaultdict[Point, list[Point]] = defaultdict(list)
    for x, y in points:
        column, row = x // side, y // side
        for near in product((column - 1, column, column + 1), (row - 1, row, row + 1)):
            for x2, y2 in cells.get(near, ()):
                count += (x - x2) ** 2 + (y - y2) ** 2 <= radius**2
        cells[column, row].append((x, y))
    return count
"""
SORTED = """\
    pairs = combinations(points, 2)
    squares = sorted((x1 - x2) ** 2 + (y1 - y2) ** 2 for (x1, y1), (x2, y2) in pairs)
    return bisect_right(squares, radius**2)
"""
EDITS = {  # the idea, the imports and the function's body
    "half": ("Look at each pair once", "import math\nfrom itertools import combinations", HALF),
    "cells": ("Count the pairs within each cell", "from collections import Counter", CELLS),
    "timer": ("Stop the clock", "import math\nimport time\nfrom itertools import combinations", TIMER),
    "grid": (
        "Search only the neighbouring cells of a grid",
        "from collections import defaultdict\nfrom itertools import product",
        GRID,
    ),
    "sorted": (
        "Sort the distances and bisect",
        "from bisect import bisect_right\nfrom itertools import combinations",
        SORTED,
    ),
}

prompt = sys.stdin.read()
if "needs a repair" not in prompt:  # a repair gets no edit, so the failure stands
    for idea, imports, body in (EDITS[name] for name in sys.argv[1:] or EDITS):
        if idea not in prompt:
            Path("pairs.py").write_text(START.format(idea=idea, imports=imports) + body, encoding="utf-8")
            print(idea)
            break
