import random
from itertools import combinations

import pytest

from bench import POINTS, RADIUS, SIDE
from pairs import count_close_pairs


@pytest.mark.parametrize(
    ("points", "radius", "pairs"),
    [
        ([], 5, 0),
        ([(1, 1)], 5, 0),
        ([(0, 0), (3, 4)], 5, 1),
        ([(0, 0), (4, 4)], 5, 0),
        ([(2, 2)] * 3, 0, 3),
        ([(-1, -1), (1, 1), (-9, 9)], 3, 1),
    ],
)
def test_small_cases(points, radius, pairs):
    assert count_close_pairs(points, radius) == pairs


@pytest.mark.parametrize(("count", "side", "radius"), [(60, 10, 1), (200, 100, 30), (POINTS, SIDE, RADIUS)])
def test_it_agrees_with_the_definition_and_leaves_the_points_as_they_were(count, side, radius):
    rng = random.Random(count)
    points = [(rng.randrange(side) - side // 2, rng.randrange(side)) for _ in range(count)]
    close = sum(
        (x1 - x2) ** 2 + (y1 - y2) ** 2 <= radius**2 for (x1, y1), (x2, y2) in combinations(points, 2)
    )
    given = points.copy()
    assert count_close_pairs(given, radius) == close
    assert given == points
