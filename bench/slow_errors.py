"""Judges the rule for tracks that hide slow errors, on simulated ranges to anchors, in about 15 minutes.

Each scene has its own anchors, path and errors. An error has a white part, a fast drift and a slow drift. A
calibration is judged by the negative log likelihood of the true positions under the filtered rows.
"""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

import fusegrad as fg

Array = NDArray[np.float64]

STD = 0.1
STEP = 0.1
MODEL: dict[str, Any] = {
    "names": ["range"],
    "state": ["x", "y"],
    "measure": "range = sqrt(x^2 + y^2)",
    "motion": "constant-velocity",
    "process_noise": 0.1,
}
SCENES = 48


def drifting(rng: np.random.Generator, size: tuple[int, int], seconds: float) -> Any:
    kept = np.exp(-STEP / seconds)
    start = rng.normal(size=(1, size[1]))
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=size), axis=0, zi=kept * start)[0]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def scene(seed: int, radius: float = 0, steps: int = 1000) -> tuple[dict[str, Any], Array]:
    """A tag circles 10 to 40 m from the middle of 3 to 6 anchors, which stand about `radius` from it."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(3, 7))
    radius = radius or log_uniform(rng, 1, 40)
    turn = 2 * np.pi * (np.arange(count) + rng.uniform(-0.3, 0.3, count)) / count
    anchors = radius * rng.uniform(0.7, 1.3, (count, 1)) * np.column_stack([np.cos(turn), np.sin(turn)])
    sender = np.tile(np.arange(count), steps)
    time = np.arange(count * steps) * STEP / count
    distance = 25 + 15 * np.sin(time / rng.uniform(8, 20) + rng.uniform(0, 6))
    bearing = rng.uniform(0, 6) + rng.uniform(0.3, 1) * np.sin(time / rng.uniform(10, 25))
    truth = distance[:, None] * np.column_stack([np.cos(bearing), np.sin(bearing)])

    size = steps, count
    seen, fast = log_uniform(rng, 0.02, 0.4), rng.uniform(0.3, 0.9)
    slow = (1 - seen) * rng.uniform(0, 1.5)  # The stated variance may be too large, or too small.
    errors = np.sqrt(seen * (1 - fast)) * rng.normal(size=size)
    errors += np.sqrt(seen * fast) * drifting(rng, size, log_uniform(rng, 0.2, 3))
    errors += np.sqrt(slow) * drifting(rng, size, log_uniform(rng, 30, 3000))
    ranges = np.linalg.norm(truth - anchors[sender], axis=1) + STD * errors.ravel()
    messages = {"mean": ranges[:, None], "cov": np.full((len(time), 1, 1), STD**2), "time": time}
    return messages | {
        "sender": sender,
        "group": 0 * sender,
        "mount": np.pad(anchors, [(0, 0), (0, 1)]),
    }, truth


def scores(messages: dict[str, Any], truth: Array, **noise: Any) -> tuple[float, float, float]:
    """The RMSE, NEES and negative log likelihood of the positions, after the first twentieth."""
    states = fg.track(**(MODEL | messages | noise))
    later = slice(len(truth) // 20, None)
    error, cov = (states.mean[:, :2] - truth)[later], states.cov[later, :2, :2]
    nees = np.einsum("ni,nij,nj->n", error, np.linalg.inv(cov), error).mean()
    return np.sqrt((error**2).sum(axis=1).mean()), nees, (nees + np.linalg.slogdet(cov)[1].mean()) / 2


def variants(messages: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns the stated noise, the calibration, and that with other constants if the rule applied."""
    found = fg.calibrate(**MODEL, **messages)
    own = dict(found.keywords)
    choices = {"Stated": {}, "Calibrated": own}
    for name, white, slower in ("Twice the white part", 2, 1), ("3× faster", 1, 0.3), ("3× slower", 1, 3):
        choices[name] = own
        if found.drift is not None and np.isinf(found.drift_error).all():
            drift = np.maximum(1 - white * (1 - found.drift), 0)
            choices[name] = own | {"drift": drift, "drift_time": slower * found.drift_time}
    return choices


def main() -> None:
    warnings.simplefilter("ignore", fg.UndeterminedWarning)
    results: dict[str, list[tuple[float, float, float]]] = {}
    for seed in range(SCENES):
        messages, truth = scene(seed)
        for name, noise in variants(messages).items():
            results.setdefault(name, []).append(scores(messages, truth, **noise))
    print("| Noise | Mean RMSE | Median NEES | Scenes with a NEES over 8 | Mean NLL |")
    print("| --- | --: | --: | --: | --: |")
    for name, rows in results.items():
        rmse, nees, nll = np.transpose(rows)
        print(
            f"| {name} | {rmse.mean():.3f} | {np.median(nees):.1f} | {(nees > 8).sum()} | {nll.mean():.2f} |"
        )


if __name__ == "__main__":
    main()
