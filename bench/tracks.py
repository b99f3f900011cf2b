"""Times the cost `innovation` with its gradients beside JAX and torch-kf, on one core in float64.

The peers differentiate automatically, to the means, the covariances and the process noise. Each is handed the
data in its own types, with time as the first axis, before the clock starts.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import one_core  # First, since BLAS and XLA read its settings as they load.

# isort: split
import jax  # type: ignore[import-not-found]
import jax.numpy as jnp  # type: ignore[import-not-found]
import numpy as np
import torch
import torch_kf  # type: ignore[import-not-found]
from numpy.typing import NDArray

import fusegrad as fg

Array = NDArray[np.float64]
#: Gives the summed cost, and its gradients at the means, the covariances and the process noise.
Contender = Callable[[], Sequence[Any]]

TRACKS, LENGTH, PROCESS_NOISE, INITIAL_VARIANCE = 1024, 100, 0.5, 100.0


def motion_matrices(time: Array, dim: int) -> tuple[Array, Array]:
    """F and Q / q of each gap."""
    dt = np.diff(time, axis=0)[..., None, None]
    eye = np.eye(dim) + 0 * dt
    return np.block([[eye, dt * eye], [0 * eye, eye]]), np.block(
        [[dt**3 / 3 * eye, dt**2 / 2 * eye], [dt**2 / 2 * eye, dt * eye]]
    )


def with_fusegrad(mean: Array, cov: Array, time: Array) -> Contender:
    dim = mean.shape[-1]
    by_track = mean.swapaxes(0, 1).reshape(-1, dim), cov.swapaxes(0, 1).reshape(-1, dim, dim)
    keywords: dict[str, Any] = {
        "group": np.arange(TRACKS, dtype=np.int32).repeat(LENGTH),
        "time": time.T.ravel(),
        "motion": "constant-velocity",
        "process_noise": PROCESS_NOISE,
        "initial_variance": INITIAL_VARIANCE,
        "outliers": "keep",  # As the peers do
        "wrt": ("mean", "cov", "process_noise"),
    }

    def run() -> Sequence[Any]:
        out = keywords["out"] = fg.gradients(*by_track, "innovation", backend="cpu", threads=1, **keywords)
        grad_mean = out.grad_mean.reshape(TRACKS, LENGTH, dim).swapaxes(0, 1)
        grad_cov = out.grad_cov.reshape(TRACKS, LENGTH, dim, dim).swapaxes(0, 1)
        return out.cost.sum(), grad_mean, grad_cov, out.grad_process_noise

    return run


def jax_track(means: Any, covs: Any, transitions: Any, noises: Any) -> Any:
    dim = means.shape[1]

    def step(state: tuple[Any, Any], message: tuple[Any, ...]) -> tuple[Any, Any]:
        z, r, f, q = message
        x, p = f @ state[0], f @ state[1] @ f.T + q
        root = jnp.linalg.cholesky(p[:dim, :dim] + r)
        white = jax.scipy.linalg.solve_triangular(root, jnp.column_stack([z - x[:dim], p[:dim]]), lower=True)
        error, cross = white[:, 0], white[:, 1:]
        cost = (error @ error + dim * math.log(math.tau)) / 2 + jnp.log(jnp.diag(root)).sum()
        return (x + error @ cross, p - cross.T @ cross), cost

    start = jnp.pad(means[0], (0, dim)), jax.scipy.linalg.block_diag(covs[0], INITIAL_VARIANCE * jnp.eye(dim))
    return jax.lax.scan(step, start, (means[1:], covs[1:], transitions, noises))[1].sum()


def with_jax(mean: Array, cov: Array, time: Array) -> Contender:
    def total(means: Any, covs: Any, density: Any, transitions: Any, noises: Any) -> Any:
        return jax.vmap(jax_track, in_axes=1)(means, covs, transitions, density * noises).sum()

    compiled = jax.jit(jax.value_and_grad(total, argnums=(0, 1, 2)))
    inputs = jax.device_put((mean, cov, PROCESS_NOISE, *motion_matrices(time, mean.shape[-1])))
    return lambda: [np.asarray(x) for x in jax.tree.leaves(compiled(*inputs))]


def with_torch_kf(mean: Array, cov: Array, time: Array) -> Contender:
    dim = mean.shape[-1]
    transitions, noises = map(torch.from_numpy, motion_matrices(time, dim))
    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (mean, cov, PROCESS_NOISE)]
    eye = torch.eye(2 * dim, dtype=torch.float64)
    kalman = torch_kf.KalmanFilter(eye, eye[:dim], eye, eye[:dim, :dim])

    def run() -> Sequence[Any]:
        means, covs = leaves[0][..., None].unbind(), leaves[1].unbind()
        spread = eye[:, :dim] @ covs[0] @ eye[:dim] + INITIAL_VARIANCE * eye[:, dim:] @ eye[dim:]
        state = torch_kf.GaussianState(eye[:, :dim] @ means[0], spread)
        total = torch.zeros((), dtype=torch.float64)
        for z, r, f, q in zip(means[1:], covs[1:], transitions, noises, strict=True):
            state = kalman.predict(state, process_matrix=f, process_noise=leaves[2] * q)
            expected = kalman.project(state, measurement_noise=r)
            total = total - expected.log_likelihood(z).sum()
            state = kalman.update(state, z, projection=expected)
        return [x.detach().numpy() for x in (total, *torch.autograd.grad(total, leaves))]

    return run


def check_agreement(name: str, theirs: Sequence[Any], ours: Sequence[Any]) -> None:
    cost, grad_mean, grad_cov, grad_noise = theirs
    symmetric = (grad_cov + grad_cov.swapaxes(-1, -2)) / 2
    for got, wanted in zip((cost, grad_mean, symmetric, grad_noise), ours, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-6, err_msg=f"{name} and fusegrad disagree")


def main() -> None:
    print(
        f"Nanoseconds per message, for {TRACKS} tracks of {LENGTH}. In brackets: that time over fusegrad's.\n"
    )
    print("| Positions | fusegrad | JAX | torch-kf |\n| --: | --: | --: | --: |")
    for dim in (2, 3, 4):
        random = np.random.default_rng(dim)
        spread = random.normal(size=(LENGTH, TRACKS, dim, dim))
        cov = np.eye(dim) / 2 + spread @ spread.swapaxes(2, 3) / dim
        data = random.normal(size=cov.shape[:3]), cov, random.uniform(0.05, 0.15, (LENGTH, TRACKS)).cumsum(0)
        ours, peers = with_fusegrad(*data), {"JAX": with_jax(*data), "torch-kf": with_torch_kf(*data)}
        for name, peer in peers.items():  # This first call also makes JAX compile.
            check_agreement(name, peer(), ours())
        best = one_core.best_nanoseconds({"fusegrad": ours} | peers, 5)
        own, *others = (total / TRACKS / LENGTH for total in best.values())
        print(
            f"| {dim} | {own:.0f} |", *(f"{each:,.0f} ({each / own:.0f}×) |" for each in others), flush=True
        )


if __name__ == "__main__":
    main()
