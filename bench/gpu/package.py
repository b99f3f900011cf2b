"""Tries the Python package on real tensors, against the same calls on the CPU: package.py DEVICE"""

import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch_peer import gaussians

import fusegrad.torch as ft

COUNT = 4096
Loss = Callable[[Tensor, Tensor, Tensor], Tensor]

LOSSES: dict[str, Loss] = {
    "kl": lambda mean, cov, _: ft.cost(mean, cov, "kl"),
    "wasserstein": lambda mean, cov, _: ft.cost(mean, cov, "wasserstein", (mean.flip(0), cov.flip(0))),
    "fuse by group": lambda mean, cov, group: ft.fuse(mean, cov, group, "information").cov,
    "fuse by dim": lambda mean, cov, _: (
        ft.fuse(mean.unflatten(0, (-1, 8)), cov.unflatten(0, (-1, 8)), rule="mixture", dim=1).cov
    ),
    "transform": lambda mean, cov, _: ft.transform(mean, cov, cov[0].detach()).cov,
    "track": lambda mean, cov, group: (
        ft.track(mean, cov, mean[:, 0].detach(), group, motion="random-walk", process_noise=1.0).cost
    ),
}


def step(loss: Loss, mean: Tensor, cov: Tensor, group: Tensor) -> list[Tensor]:
    mean, cov = mean.detach().requires_grad_(), cov.detach().requires_grad_()
    value = loss(mean, cov, group).sum()
    return [value.detach(), torch.autograd.grad(value, cov)[0]]


def main(device: str) -> None:
    print(f"PyTorch {torch.__version__} on {device}. Microseconds for a step of {COUNT} estimates:")
    for dim in (3, 9):
        on_host = (*gaussians(COUNT, dim, "cpu"), torch.arange(COUNT) // 8)
        there = [array.to(device) for array in on_host]
        for name, loss in LOSSES.items():
            for got, want in zip(step(loss, *there), step(loss, *on_host), strict=True):
                torch.testing.assert_close(got, want.to(device), rtol=1e-9, atol=1e-9)
            start = time.perf_counter()
            step(loss, *there)[0].item()
            print(f"{name:14} d={dim} {(time.perf_counter() - start) * 1e6:9.0f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
