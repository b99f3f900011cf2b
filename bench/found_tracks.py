"""Times a tracker that gets no ids beside one in NumPy and SciPy, and beside Stone Soup's, on one core.

A tenth of the objects are missed in each scan, and as many detections are clutter. Each tracker takes a scan,
and then gives the confirmed tracks.
"""

import time
from typing import Any

import one_core  # noqa: F401  (First, since BLAS reads its settings as it loads.)

# isort: split
import numpy as np
from numpy.typing import NDArray
from peer_trackers import Array, NumpyTracker, StoneSoupTracker

import fusegrad as fg

SETTINGS: dict[str, Any] = {"process_noise": 0.05, "associate": 0.999, "max_age": 3.5, "initial_variance": 25}
WARM_UP, SCANS = 6, 30


class OurTracker:
    def __init__(self, **settings: Any) -> None:
        self.tracker = fg.Tracker(context=fg.Context(threads=1), **settings)

    def add(self, time: float, points: Array) -> tuple[NDArray[Any], Array]:
        self.tracker.add(points, np.eye(2), time)
        now = self.tracker.at(time)
        return now.object, now.mean[:, :2]


def scans_of(objects: int) -> list[Array]:
    """Each object has 10,000 m² to itself."""
    rng = np.random.default_rng(objects)
    side = 100 * np.sqrt(objects)
    start, velocity = rng.uniform(0, side, (objects, 2)), rng.normal(0, 3, (objects, 2))
    seen = ((start + step * velocity)[rng.random(objects) < 0.9] for step in range(WARM_UP + SCANS))
    return [
        rng.permutation(
            np.vstack([own + rng.normal(size=own.shape), rng.uniform(0, side, (objects // 10, 2))])
        )
        for own in seen
    ]


def milliseconds(kind: Any, scans: list[Array], objects: int) -> float:
    """The median for a scan, once the tracks have settled."""
    tracker, times = kind(**SETTINGS), []
    for step, points in enumerate(scans):
        start = time.perf_counter()
        ids, _ = tracker.add(step, points)
        times.append(1e3 * (time.perf_counter() - start))
    assert 0.95 * objects < len(ids) < 1.1 * objects, f"{kind.__name__} has {len(ids)} tracks"
    return float(np.median(times[WARM_UP:]))


def main() -> None:
    print("Milliseconds for a scan, as the best of seven rounds. In brackets: that time over fusegrad's.\n")
    print("| Objects | fusegrad | NumPy and SciPy | Stone Soup |\n| --: | --: | --: | --: |")
    for objects in 100, 1000:
        scans = scans_of(objects)
        rounds = [
            [milliseconds(kind, scans, objects) for kind in (OurTracker, NumpyTracker)] for _ in range(7)
        ]
        ours, numpy = np.min(rounds, axis=0)
        soup = milliseconds(StoneSoupTracker, scans[: WARM_UP + 1], objects)  # One round takes it minutes.
        print(
            f"| {objects:,} | {ours:.2f} |",
            *(f"{own:,.1f} ({own / ours:,.0f}×) |" for own in (numpy, soup)),
            flush=True,
        )


if __name__ == "__main__":
    main()
