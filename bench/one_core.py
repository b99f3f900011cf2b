"""Importing this keeps the process and its libraries to one core. It also times contenders there."""

import os
import time
from collections.abc import Callable, Mapping

os.environ.update(
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    MKL_NUM_THREADS="1",
    JAX_PLATFORMS="cpu",
    JAX_ENABLE_X64="1",
    XLA_FLAGS="--xla_cpu_multi_thread_eigen=false",
)
# XLA has no setting for its thread count. It sizes its pools, on first use, by the cores it may run on.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def best_nanoseconds(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The contenders take turns, so that all meet the same machine, and the best time of each counts."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter_ns()
            run()
            best[name] = min(best[name], time.perf_counter_ns() - start)
    return best
