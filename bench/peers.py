"""Times the Python package beside PyTorch, JAX, Stone Soup and the memory floor.

Everything runs on one core in float64. Only fusegrad screens its input, and only fusegrad and the floor can
reuse their outputs. Each peer is handed the data in its own types before the clock starts.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import one_core  # First, since BLAS and XLA read its settings as they load.

# isort: split
import jax  # type: ignore[import-not-found]
import jax.numpy as jnp  # type: ignore[import-not-found]
import numpy as np
import stonesoup
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from stonesoup.measures import KLDivergence
from stonesoup.mixturereducer.gaussianmixture import CovarianceIntersection
from stonesoup.types.state import GaussianState

import fusegrad as fg

sys.path.append(str(Path(__file__).with_name("gpu")))
import torch_peer

Array: TypeAlias = NDArray[np.float64]
#: Nanoseconds per estimate, by job and dimension, then by contender.
Times: TypeAlias = dict[tuple[str, int], dict[str, float]]

JOBS = ("through", "kl", "information", "wasserstein")
DIMS = (2, 3, 6, 12, 32)
OURS, FLOOR = "fusegrad", "memory floor"
COLUMNS = (OURS, "PyTorch", "JAX", "Stone Soup", FLOOR)
GROUP_SIZE = torch_peer.GROUP_SIZE
COVARIANCE_ENTRIES, ROUNDS = 2_000_000, 3  # 16 MB in each array
STONE_SOUP_COUNT = 512  # Stone Soup takes one estimate or group a call, so more would only take longer.


@dataclass
class Contender:
    count: int
    run: Callable[[], Sequence[Any]]


def gaussians(random: np.random.Generator, count: int, dim: int) -> tuple[Array, Array]:
    spread = random.normal(size=(count, dim, dim))
    return random.normal(size=(count, dim)), np.eye(dim) / 2 + spread @ spread.swapaxes(1, 2) / dim


def with_fusegrad(job: str, arrays: Sequence[Array]) -> Contender:
    mean, cov, target_mean, target_cov = arrays
    group = np.arange(len(mean), dtype=np.int32) // GROUP_SIZE
    keywords: dict[str, Any] = {"backend": "cpu", "threads": 1}
    asked: dict[str, Any] = {"cost": job, "target": (target_mean, target_cov)}
    if job == "through":
        asked = {"cost": "nll", "group": group, "through": "information"}

    def fuse() -> Sequence[Array]:
        out = keywords["out"] = fg.fuse(mean, cov, group, job, **keywords)
        return out.mean, out.cov

    def gradients() -> Sequence[Array]:
        out = keywords["out"] = fg.gradients(mean, cov, **asked, **keywords)
        return out.cost, out.grad_mean, out.grad_cov

    return Contender(len(mean), fuse if job == "information" else gradients)


def with_torch(job: str, arrays: Sequence[Array]) -> Contender:
    formula = getattr(torch_peer, job)
    tensors = [torch.from_numpy(array) for array in arrays]
    return Contender(len(arrays[0]), lambda: [out.contiguous().numpy() for out in formula(*tensors)])


def jax_inverse_and_log_det(cov: Any) -> tuple[Any, Any]:
    root = jnp.linalg.cholesky(cov)
    whitener = jax.scipy.linalg.solve_triangular(root, jnp.eye(len(cov)), lower=True)
    return whitener.T @ whitener, 2 * jnp.log(jnp.diag(root)).sum()


def jax_kl(mean: Any, cov: Any, target_mean: Any, target_cov: Any) -> tuple[Any, ...]:
    own, own_log_det = jax_inverse_and_log_det(cov)
    other, other_log_det = jax_inverse_and_log_det(target_cov)
    error = mean - target_mean
    weighted_error = other @ error
    twice = error @ weighted_error + (other * cov).sum() - len(mean) + other_log_det - own_log_det
    return twice / 2, weighted_error, (other - own) / 2


def jax_information(means: Any, covs: Any) -> tuple[Any, ...]:
    weights = jax.vmap(jax_inverse_and_log_det)(covs)[0]
    fused = jax_inverse_and_log_det(weights.sum(0))[0]
    return fused @ (weights * means[:, None]).sum((0, 2)), fused


def jax_through(means: Any, covs: Any) -> tuple[Any, ...]:
    weights = jax.vmap(jax_inverse_and_log_det)(covs)[0]
    own = (weights * means[:, None]).sum(2)
    fused, log_det = jax_inverse_and_log_det(weights.sum(0))
    centre = fused @ own.sum(0)
    grad_means = weights @ centre
    lean = grad_means[..., None] * (own - grad_means / 2)[:, None]
    cost = (centre @ own.sum(0) - log_det + len(centre) * np.log(2 * np.pi)) / 2
    return jnp.full(len(means), cost), grad_means, (weights @ fused @ weights - lean - lean.mT) / 2


def jax_wasserstein(mean: Any, cov: Any, target_mean: Any, target_cov: Any) -> tuple[Any, ...]:
    root = jnp.linalg.cholesky(target_cov)
    values, vectors = jnp.linalg.eigh(root.T @ cov @ root)
    half = root @ vectors / jnp.sqrt(jnp.sqrt(values))
    error = mean - target_mean
    cost = error @ error + jnp.trace(cov + target_cov) - 2 * jnp.sqrt(values).sum()
    return cost, 2 * error, jnp.eye(len(mean)) - half @ half.T


def with_jax(job: str, arrays: Sequence[Array]) -> Contender:
    count = len(arrays[0])
    if job in ("information", "through"):
        arrays = [array.reshape(-1, GROUP_SIZE, *array.shape[1:]) for array in arrays[:2]]
    formulas = dict(zip(JOBS, (jax_through, jax_kl, jax_information, jax_wasserstein), strict=True))
    compiled, inputs = jax.jit(jax.vmap(formulas[job])), jax.device_put(arrays)
    # np.asarray waits for the result and copies nothing.
    return Contender(count, lambda: [np.asarray(out) for out in compiled(*inputs)])


def with_stone_soup(job: str, arrays: Sequence[Array]) -> Contender:
    mean, cov, target_mean, target_cov = (array[:STONE_SOUP_COUNT] for array in arrays)
    states = list(map(GaussianState, mean, cov))
    targets = list(map(GaussianState, target_mean, target_cov))
    groups = [states[first : first + GROUP_SIZE] for first in range(0, len(states), GROUP_SIZE)]
    divergence = KLDivergence()

    def kl() -> Sequence[Array]:
        return [np.array(list(map(divergence, states, targets)))]

    def information() -> Sequence[Array]:
        # Intersection with equal weights averages the information that this rule sums.
        fused = [CovarianceIntersection.merge_components(*group) for group in groups]
        return np.array([x.mean for x in fused])[..., 0], np.array([x.covar for x in fused]) / GROUP_SIZE

    return Contender(len(states), {"kl": kl, "information": information}[job])


def memory_floor(job: str, arrays: Sequence[Array], results: Sequence[Array]) -> Contender:
    """Reads each input once and writes each output once, with next to no arithmetic."""
    mean, cov, target_mean, target_cov = (*arrays[:2], *arrays[:2]) if job == "through" else arrays
    outputs = [result.copy() for result in results]

    def fuse() -> Sequence[Array]:
        outputs[0].fill(mean.max())
        outputs[1].fill(cov.max())
        return outputs

    def gradients() -> Sequence[Array]:
        outputs[0].fill(1)
        np.add(mean, target_mean, out=outputs[1])
        np.add(cov, target_cov, out=outputs[2])
        return outputs

    return Contender(len(mean), fuse if job == "information" else gradients)


def check_agreement(what: str, peer: Contender, expected: Sequence[Array], count: int) -> None:
    """A peer may give only the leading results, for only the leading estimates."""
    for theirs, ours in zip(peer.run(), expected, strict=False):
        rows = len(ours) * peer.count // count
        np.testing.assert_allclose(
            theirs.reshape(ours[:rows].shape),
            ours[:rows],
            rtol=1e-8,
            atol=1e-8,
            equal_nan=False,
            err_msg=what,
        )


def race(job: str, dim: int, count: int, rounds: int) -> dict[str, float]:
    random = np.random.default_rng(1)
    arrays = (*gaussians(random, count, dim), *gaussians(random, count, dim))
    ours = with_fusegrad(job, arrays)
    expected = ours.run()
    peers = {"PyTorch": with_torch(job, arrays), "JAX": with_jax(job, arrays)}
    if job in ("kl", "information"):
        peers["Stone Soup"] = with_stone_soup(job, arrays)
    for name, peer in peers.items():  # This first call also makes JAX compile.
        check_agreement(f"{name} and fusegrad disagree on {job} at d = {dim}", peer, expected, count)

    # In this order fusegrad and the floor each follow a peer, and neither warms the cache for the other.
    contenders = (
        {"PyTorch": peers["PyTorch"], OURS: ours} | peers | {FLOOR: memory_floor(job, arrays, expected)}
    )
    best = one_core.best_nanoseconds({name: x.run for name, x in contenders.items()}, rounds)
    return {name: best[name] / x.count for name, x in contenders.items()}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def cell(times: dict[str, float], name: str) -> str:
    if name not in times:
        return "none"
    figure = f"{times[name]:,.{int(times[name] < 100)}f}"
    ratio = times[name] / times[OURS]
    return figure if name == OURS else f"{figure} ({ratio:,.{(ratio < 10) + (ratio < 1)}f}×)"


def plot(times: Times, path: Path) -> None:
    figure = Figure(figsize=(10, 3.2), dpi=90, layout="constrained")
    for axes, job in zip(figure.subplots(1, len(JOBS), sharey=True), JOBS, strict=True):
        for name, color, style in zip(
            COLUMNS, ("k", "C1", "C0", "C2", "gray"), ("o-", "s-", "^-", "d-", "--"), strict=True
        ):
            if name in times[job, DIMS[0]]:
                axes.loglog(DIMS, [times[job, dim][name] for dim in DIMS], style, color=color, label=name)
        axes.set(title=job, xlabel="d", xticks=DIMS, xticklabels=DIMS)
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("ns per estimate (lower is faster)")
    figure.legend(handles=figure.axes[1].lines, loc="outside lower center", ncols=len(COLUMNS), frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", type=Path, help="a PNG file to write")
    parser.add_argument("--quick", action="store_true", help="tiny batches, to see that it runs")
    options = parser.parse_args()

    print("Nanoseconds per estimate. In brackets: that time over fusegrad's, so under 1× beats fusegrad.\n")
    print_row("job", "d", *COLUMNS)
    print_row("---", *["--:"] * (1 + len(COLUMNS)))
    times: Times = {}
    for job in JOBS:
        for dim in DIMS:
            groups = 2 if options.quick else COVARIANCE_ENTRIES // dim**2 // GROUP_SIZE
            row = times[job, dim] = race(job, dim, groups * GROUP_SIZE, 2 if options.quick else ROUNDS)
            print_row(f"`{job}`", dim, *(cell(row, name) for name in COLUMNS))
    print(
        f"\nPyTorch {torch.__version__}, JAX {jax.__version__}, Stone Soup {stonesoup.__version__}, "
        f"NumPy {np.__version__}.\n"
        f"Stone Soup takes at most {STONE_SOUP_COUNT} estimates. Its `kl` is the value without gradients, "
        "its `information` is covariance\n"
        "intersection with equal weights, rescaled, and it has neither of the other jobs."
    )
    if options.plot:
        plot(times, options.plot)


if __name__ == "__main__":
    main()
