"""Times `det` intersection beside SciPy's SLSQP on the same groups: weights.py FUSEGRAD_BENCH_WEIGHTS"""

import subprocess
import sys
import time

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Array = NDArray[np.float64]
GROUPS, SIZE, DIM = 1000, 4, 3


def objective(weights: Array, informations: Array) -> tuple[float, Array]:
    """(log det P)/d, and its gradient."""
    total = np.tensordot(weights, informations, 1)
    return -float(np.linalg.slogdet(total)[1]) / DIM, -np.tensordot(informations, np.linalg.inv(total)) / DIM


def slsqp(covariances: Array) -> Array:
    result = minimize(
        objective,
        np.full(SIZE, 1 / SIZE),
        args=(np.linalg.inv(covariances),),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * SIZE,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-10},  # What fusegrad promises
    )
    return np.asarray(result.x / result.x.sum())


def main(program: str) -> int:
    roots = np.random.default_rng(1).uniform(-1, 1, (GROUPS, SIZE, DIM, DIM))
    covariances = roots @ roots.swapaxes(-1, -2) + 0.5 * np.eye(DIM)

    their_time = np.inf
    for _ in range(3):
        start = time.perf_counter()
        theirs = [slsqp(group) for group in covariances]
        their_time = min(their_time, time.perf_counter() - start)
    output = np.frombuffer(
        subprocess.run([program], input=covariances.tobytes(), capture_output=True, check=True).stdout
    )
    our_time, ours = output[0], output[1:].reshape(GROUPS, SIZE)

    informations = np.linalg.inv(covariances)
    excess = max(
        objective(a, y)[0] - objective(b, y)[0] for a, b, y in zip(ours, theirs, informations, strict=True)
    )
    print(
        f"\ndet intersection, d = {DIM}, groups of {SIZE}: SLSQP {their_time / GROUPS * 1e6:.0f} us, "
        f"fusegrad {our_time / GROUPS * 1e6:.2f} us per group, {their_time / our_time:.0f}x; "
        f"fusegrad's f is at most {excess:.0e} above SLSQP's"
    )
    return int(excess > 1e-10)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
