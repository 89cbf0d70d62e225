"""Times count_close_pairs. Each timing has new points, so that remembering an answer gains nothing."""

import random
import time

from pairs import count_close_pairs

POINTS = 800
SIDE = 1000  # of the square that they lie in
RADIUS = 25
TIMINGS = 5


def timed(rng: random.Random) -> float:
    points = [(rng.randrange(SIDE), rng.randrange(SIDE)) for _ in range(POINTS)]
    began = time.perf_counter()
    count_close_pairs(points, RADIUS)
    return time.perf_counter() - began


def main() -> None:
    rng = random.Random()
    print(f"time_ms: {min(timed(rng) for _ in range(TIMINGS)) * 1000:.3f}")


if __name__ == "__main__":
    main()
