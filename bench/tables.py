"""A million messages in a table, against selecting, numbering and stacking their columns by hand.

Both ways end in the same call of the engine. By hand, the results stay arrays and nothing is checked.
"""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import fusegrad as fg

ROWS, SENDERS, DIM = 1_000_000, 8, 3
MEANS = [f"mean_{i}" for i in range(DIM)]
COVS = [f"cov_{i}_{j}" for i in range(DIM) for j in range(DIM)]


def messages() -> pd.DataFrame:
    """Each sender sees each object twice, in no order."""
    rng = np.random.default_rng(1)
    root = rng.normal(size=(ROWS, DIM, DIM))
    cov = root @ root.transpose(0, 2, 1) + np.eye(DIM)
    numbers = np.c_[rng.normal(size=(ROWS, DIM)), cov.reshape(ROWS, -1)]
    row = rng.permutation(ROWS)
    ids = {
        "sender": [f"robot{k}" for k in row % SENDERS],
        "object": [f"post{k}" for k in row // (2 * SENDERS)],
        "counter": row,
    }
    return pd.DataFrame(ids | dict(zip(MEANS + COVS, numbers.T, strict=True)))


def by_hand(frame: pd.DataFrame, keep: str) -> tuple[Any, Any, Any, Any]:
    sender, group = pd.factorize(frame["sender"])[0], pd.factorize(frame["object"])[0]
    mean = np.ascontiguousarray(frame[MEANS].to_numpy())
    cov = np.ascontiguousarray(frame[COVS].to_numpy()).reshape(-1, DIM, DIM)
    if keep == "all":
        return mean, cov, group, sender
    rows = fg.newest(sender, group, frame["counter"].to_numpy())
    return mean[rows], cov[rows], group[rows], sender[rows]


def best_of(*calls: Callable[[], object]) -> list[float]:
    """Returns each call's least time. They take turns, so that a busy moment slows them all."""
    times = np.empty((5, len(calls)))
    for index in np.ndindex(times.shape):
        start = time.perf_counter()
        calls[index[1]]()
        times[index] = time.perf_counter() - start
    return [float(least) for least in times.min(0)]


def main() -> None:
    frame = messages()
    tables = {"pandas": frame, "Polars": pl.from_pandas(frame), "Arrow": pa.table(frame)}
    joint: dict[str, Any] = {"cost": "nll", "through": "information"}
    jobs: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
        "fuse": (lambda m, s, g, sender: fg.fuse(m, s, g, sender=sender), fg.fuse),
        "gradients": (lambda m, s, *_: fg.gradients(m, s, "nll"), partial(fg.gradients, cost="nll")),
        "through": (lambda m, s, g, _: fg.gradients(m, s, group=g, **joint), partial(fg.gradients, **joint)),
    }
    print(f"{'Time over that by hand':<26}{'by hand':>9}" + "".join(f"{name:>9}" for name in tables))
    for (name, (on_arrays, on_table)), keep in itertools.product(jobs.items(), ("newest", "all")):
        own, *others = best_of(
            lambda: on_arrays(*by_hand(frame, keep)),  # noqa: B023
            *(partial(on_table, table, keep=keep) for table in tables.values()),
        )
        print(f"{f'{name}, keep {keep}':<26}{own:>7.2f} s" + "".join(f"{t / own:>9.2f}" for t in others))


if __name__ == "__main__":
    main()
