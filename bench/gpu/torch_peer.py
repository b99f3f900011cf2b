"""Times PyTorch on the jobs that fusegrad_bench_gpu timed: torch_peer.py CSV DEVICE

The formulas are batched, with gradients in closed form, which is quicker than autograd. Data is resident and
float64, and nothing is screened.
"""

import csv
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

GROUP_SIZE = 8
MOST_AT_ONCE = 1 << 18  # Enough to fill a card. cuSOLVER's batched calls fail or crawl far beyond.


def inverse_and_log_det(cov: Tensor) -> tuple[Tensor, Tensor]:
    root = torch.linalg.cholesky_ex(cov).L
    eye = torch.eye(cov.shape[-1], dtype=cov.dtype, device=cov.device)
    whitener = torch.linalg.solve_triangular(root, eye.expand_as(root), upper=False)
    return whitener.mT @ whitener, 2 * root.diagonal(dim1=-2, dim2=-1).log().sum(-1)


def kl(mean: Tensor, cov: Tensor, target_mean: Tensor, target_cov: Tensor) -> tuple[Tensor, ...]:
    own, own_log_det = inverse_and_log_det(cov)
    other, other_log_det = inverse_and_log_det(target_cov)
    error = mean - target_mean
    weighted_error = (other * error[:, None]).sum(-1)
    twice = (
        (error * weighted_error).sum(-1)
        + (other * cov).sum((-2, -1))
        - mean.shape[1]
        + other_log_det
        - own_log_det
    )
    return twice / 2, weighted_error, (other - own) / 2


def information(mean: Tensor, cov: Tensor, *_: Tensor) -> tuple[Tensor, ...]:
    dim = mean.shape[1]
    weight = inverse_and_log_det(cov)[0]
    information_vector = (weight * mean[:, None]).sum(-1).view(-1, GROUP_SIZE, dim).sum(1)
    fused = inverse_and_log_det(weight.view(-1, GROUP_SIZE, dim, dim).sum(1))[0]
    return (fused * information_vector[:, None]).sum(-1), fused


def through(mean: Tensor, cov: Tensor, *_: Tensor) -> tuple[Tensor, ...]:
    """`nll` at a target of 0, through the information fusion of each group."""
    dim = mean.shape[1]
    weight = inverse_and_log_det(cov)[0].view(-1, GROUP_SIZE, dim, dim)
    own = (weight * mean.view(-1, GROUP_SIZE, 1, dim)).sum(-1)
    fused, log_det = inverse_and_log_det(weight.sum(1))
    information_vector = own.sum(1)
    centre = (fused * information_vector[:, None]).sum(-1)
    grad_mean = (weight * centre[:, None, None]).sum(-1)
    lean = grad_mean[..., None] * (own - grad_mean / 2)[..., None, :]
    cost = ((centre * information_vector).sum(-1) - log_det + dim * math.log(math.tau)) / 2
    grad_cov = (weight @ fused[:, None] @ weight - lean - lean.mT) / 2
    return cost.repeat_interleave(GROUP_SIZE), grad_mean.view(-1, dim), grad_cov.view(-1, dim, dim)


def wasserstein(mean: Tensor, cov: Tensor, target_mean: Tensor, target_cov: Tensor) -> tuple[Tensor, ...]:
    root = torch.linalg.cholesky_ex(target_cov).L
    values, vectors = torch.linalg.eigh(root.mT @ cov @ root)
    half = root @ vectors / values[:, None] ** 0.25
    error = mean - target_mean
    traces = (cov + target_cov).diagonal(dim1=-2, dim2=-1).sum(-1)
    eye = torch.eye(mean.shape[1], dtype=cov.dtype, device=cov.device)
    return (error * error).sum(-1) + traces - 2 * values.sqrt().sum(-1), 2 * error, eye - half @ half.mT


def gaussians(count: int, dim: int, device: str) -> tuple[Tensor, Tensor]:
    spread = 2 * torch.rand(count, dim, dim + 1, dtype=torch.float64, device=device) - 1
    cov = spread[..., 1:] @ spread[..., 1:].mT * (3 / dim) + 0.5 * torch.eye(dim, device=device)
    return spread[..., 0].contiguous(), cov


def nanoseconds_each(job: Callable[..., object], count: int, dim: int, device: str) -> float:
    arrays = (*gaussians(count, dim, device), *gaussians(count, dim, device))
    times = []
    for _ in range(4):
        start = time.perf_counter()
        job(*arrays)
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times) / count * 1e9


def main(times: Path, device: str) -> int:
    jobs: dict[str, Callable[..., object]] = {
        "kl": kl,
        "information": information,
        "through": through,
        "wasserstein": wasserstein,
    }
    print(f"PyTorch {torch.__version__} on {device}\nns per estimate      PyTorch  fusegrad")
    failed = False
    for name, dim, count, ours in csv.reader(times.read_text().splitlines()):
        most = MOST_AT_ONCE // (16 if name == "wasserstein" else 1)
        try:
            theirs = nanoseconds_each(jobs[name], min(int(count), most), int(dim), device)
        except RuntimeError as error:
            print(f"{name:12} d={dim:3} PyTorch failed: {error}", flush=True)
            failed = True
            continue
        print(
            f"{name:12} d={dim:3} {theirs:9.2f} {float(ours):9.3f} {theirs / float(ours):7.1f}x", flush=True
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2]))
