"""Objects that cross each other in clutter, for the trackers that get no ids."""

import numpy as np

SETTINGS = {"process_noise": 0.05, "associate": 0.999, "max_age": 3.5, "initial_variance": 25}


def crossing(seed, objects=10, scans=40, clutter=3, senders=1):
    """Objects start on a circle, and all pass near its middle. A tenth of their detections are missed.

    Returns the detections, their objects with −1 for clutter, and the true positions as [scans, objects, 2].
    """
    rng = np.random.default_rng(seed)
    turn = rng.uniform(0, 2 * np.pi, objects)
    heading = np.column_stack([np.cos(turn), np.sin(turn)])
    speed = rng.uniform(3, 5, (objects, 1))
    velocity = speed * heading + np.cumsum(rng.normal(0, np.sqrt(0.05), (scans, objects, 2)), axis=0)
    truth = rng.normal(0, 8, (objects, 2)) - speed * heading * scans / 2 + np.cumsum(velocity, axis=0)
    rows = []
    for time, positions in enumerate(truth):
        for sender in range(senders):
            seen = np.flatnonzero(rng.random(objects) < 0.9)
            false = rng.uniform(-2.5 * scans, 2.5 * scans, (rng.poisson(clutter), 2))
            points = np.vstack([positions[seen] + rng.normal(size=(len(seen), 2)), false])
            own = np.column_stack(
                [points, np.tile([time, sender], (len(points), 1)), [*seen, *[-1] * len(false)]]
            )
            rows.append(rng.permutation(own))
    rows = np.vstack(rows)
    log = {"mean": rows[:, :2], "cov": np.tile(np.eye(2), (len(rows), 1, 1)), "time": rows[:, 2]}
    return log | {"sender": rows[:, 3].astype(int)}, rows[:, 4].astype(int), truth
