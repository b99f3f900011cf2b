"""Times association beside NumPy with SciPy and beside Stone Soup, and shows how calibration grows.

Each peer matches every sender once to the groups so far, where fusegrad makes two passes.
"""

import functools
from collections.abc import Callable
from typing import Any

import one_core  # First, since BLAS reads its settings as it loads.

# isort: split
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from stonesoup.dataassociator.general import OneToOneAssociator
from stonesoup.measures import Mahalanobis
from stonesoup.types.state import GaussianState

import fusegrad as fg

Array = NDArray[np.float64]
Groups = NDArray[Any]

SENDERS, GATE = 10, 1 - 1e-9
LIMIT = -2 * np.log1p(-GATE)  # The χ² quantile at d = 2


def scene(objects: int) -> tuple[Array, Array, Groups]:
    """Objects 30σ apart, which each sender lists in an order of its own."""
    random = np.random.default_rng(objects)
    truth = np.stack([random.permutation(objects) for _ in range(SENDERS)])
    side = int(np.ceil(np.sqrt(objects)))
    mean = 30 * np.stack([truth % side, truth // side], -1) + random.normal(size=(SENDERS, objects, 2))
    return mean, np.tile(np.eye(2), (SENDERS, objects, 1, 1)), truth


def with_fusegrad(mean: Array, cov: Array) -> Groups:
    sender = np.arange(SENDERS).repeat(mean.shape[1])
    return fg.associate(
        mean.reshape(-1, 2), cov.reshape(-1, 2, 2), sender, gate=GATE, backend="cpu", threads=1
    ).group


def sender_by_sender(
    match: Callable[[Array, Array, Array, Array], Groups], mean: Array, cov: Array
) -> Groups:
    information = np.linalg.inv(cov)
    vectors = np.einsum("snij,snj->sni", information, mean)
    groups, matrix, vector = [np.arange(mean.shape[1])], information[0], vectors[0]
    for k in range(1, SENDERS):
        spread = np.linalg.inv(matrix)
        groups.append(match(mean[k], cov[k], np.einsum("nij,nj->ni", spread, vector), spread))
        matrix[groups[k]] += information[k]
        vector[groups[k]] += vectors[k]
    return np.concatenate(groups)


def match_with_scipy(mean: Array, cov: Array, centre: Array, spread: Array) -> Groups:
    """Every pair, by the closed form of a 2 × 2 inverse."""
    x, y = (mean[:, None, axis] - centre[:, axis] for axis in range(2))
    a, b, c = (cov[:, None, i, j] + spread[:, i, j] for i, j in ((0, 0), (0, 1), (1, 1)))
    determinant: Array = a * c - b * b
    distance = (c * x * x - 2 * b * x * y + a * y * y) / determinant
    return np.asarray(
        linear_sum_assignment(np.where(distance <= LIMIT, distance + np.log(determinant), 1e9))[1]
    )


def match_with_stone_soup(mean: Array, cov: Array, centre: Array, spread: Array) -> Groups:
    """Stone Soup's distance uses only the first state's covariance, so that state holds the sum of both."""
    rows = {GaussianState(m, s + spread[0]): k for k, (m, s) in enumerate(zip(mean, cov, strict=True))}
    columns = {GaussianState(m, s): k for k, (m, s) in enumerate(zip(centre, spread, strict=True))}
    associator = OneToOneAssociator(Mahalanobis(), association_threshold=np.sqrt(LIMIT))
    found = np.full(len(mean), -1)
    for pair in associator.associate(list(rows), list(columns))[0]:
        message, group = sorted(pair.objects, key=columns.__contains__)
        found[rows[message]] = columns[group]
    return found


def time_association() -> None:
    print(f"Milliseconds to associate {SENDERS} senders. In brackets: that time over fusegrad's.\n")
    print("| Objects each | fusegrad | NumPy and SciPy | Stone Soup |\n| --: | --: | --: | --: |")
    peers = {"NumPy": (match_with_scipy, 1000), "Stone Soup": (match_with_stone_soup, 100)}
    for objects in (100, 1000, 10_000, 100_000):
        mean, cov, truth = scene(objects)
        contenders = {"fusegrad": functools.partial(with_fusegrad, mean, cov)}
        contenders |= {
            name: functools.partial(sender_by_sender, match, mean, cov)
            for name, (match, most) in peers.items()
            if objects <= most
        }
        for name, run in contenders.items():
            if len({*zip(found := run(), truth.flat, strict=True)}) != objects or len({*found}) != objects:
                raise RuntimeError(f"{name} did not find the objects")
        best = one_core.best_nanoseconds(contenders, 3)
        cells = (
            f"{best[name] / 1e6:,.0f} ({best[name] / best['fusegrad']:,.1f}×)" if name in best else ""
            for name in peers
        )
        print(f"| {objects:,} | {best['fusegrad'] / 1e6:,.1f} | {' | '.join(cells)} |", flush=True)


def calibration_of(rows: int, senders: int) -> Callable[[], object]:
    """Each object is seen by five senders, which each have a bias and a wrong noise."""
    random = np.random.default_rng(rows + senders)
    sender = (
        random.integers(senders, size=(rows // 5, 1))
        + random.integers(1, senders // 5 + 1, (rows // 5, 5)).cumsum(1)
    ).ravel() % senders
    bias, noise = random.normal(size=(senders, 2)), random.uniform(0.5, 2, (senders, 1))
    mean, cov = bias[sender] + noise[sender] * random.normal(size=(rows, 2)), np.tile(np.eye(2), (rows, 1, 1))
    return lambda: fg.calibrate(
        mean, cov, sender, np.arange(rows) // 5, learn="scale,bias", anchor=0, backend="cpu", threads=1
    )


def time_calibration() -> None:
    print("\nSeconds to learn each sender's scale and bias at d = 2.\n")
    print("| Rows | Senders | Seconds | Microseconds a row |\n| --: | --: | --: | --: |")
    sizes = (10_000, 10), (100_000, 10), (100_000, 100), (100_000, 1000), (1_000_000, 10)
    best = one_core.best_nanoseconds({str(size): calibration_of(*size) for size in sizes}, 2)
    for (rows, senders), time in zip(sizes, best.values(), strict=True):
        print(f"| {rows:,} | {senders:,} | {time / 1e9:.2f} | {time / 1e3 / rows:.0f} |")


if __name__ == "__main__":
    time_association()
    time_calibration()
