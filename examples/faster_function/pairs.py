"""Counts the pairs of points that lie close together."""

import math

Point = tuple[int, int]


def count_close_pairs(points: list[Point], radius: int) -> int:
    """The pairs that are at most `radius` apart. Two points at one place are a pair."""
    count = 0
    for i, (x1, y1) in enumerate(points):
        for j, (x2, y2) in enumerate(points):
            if math.sqrt((x1 - x2) ** 2 + (y1 - y2) ** 2) <= radius and i < j:
                count += 1
    return count
