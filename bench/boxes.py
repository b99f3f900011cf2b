"""Times a whole PyTorch step, forward and back, on rotated boxes as Gaussians, on one core in float32.

The peer is the 2 × 2 formula written out in PyTorch, as detection libraries have it.
"""

from collections.abc import Callable
from functools import partial

import one_core  # First, since BLAS reads its settings as it loads.

# isort: split
import torch
from torch import Tensor

import fusegrad as fg

Gaussians = tuple[Tensor, Tensor]
Loss = Callable[[Gaussians, Gaussians], Tensor]


def boxes(count: int) -> Gaussians:
    angle, half_sides = 3 * torch.rand(count), 1 + 10 * torch.rand(count, 1, 2)
    root = (
        torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], -1).reshape(-1, 2, 2) * half_sides
    )
    return torch.randn(count, 2), root @ root.mT


def entries(cov: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    upper_left, across, _, lower_right = cov.reshape(-1, 4).unbind(1)
    return upper_left, across, lower_right


def wasserstein(estimate: Gaussians, target: Gaussians) -> Tensor:
    (a, b, c), (p, q, r) = entries(estimate[1]), entries(target[1])
    shared = a * p + 2 * b * q + c * r + 2 * ((a * c - b * b) * (p * r - q * q)).sqrt()
    return (estimate[0] - target[0]).square().sum(1) + a + c + p + r - 2 * shared.sqrt()


def kl(estimate: Gaussians, target: Gaussians) -> Tensor:
    (a, b, c), (p, q, r), (x, y) = (
        entries(estimate[1]),
        entries(target[1]),
        (estimate[0] - target[0]).unbind(1),
    )
    det = p * r - q * q
    quadratic = r * (a + x * x) - 2 * q * (b + x * y) + p * (c + y * y)
    return (quadratic / det + (det / (a * c - b * b)).log()) / 2 - 1


def one_product(estimate: Gaussians, _: Gaussians) -> Tensor:
    """The least that PyTorch takes for any step."""
    return estimate[0] * estimate[1][:, 0]


def with_fusegrad(cost: str, estimate: Gaussians, target: Gaussians) -> Tensor:
    return fg.torch.cost(*estimate, cost, target)


def step(loss: Loss, estimate: Gaussians, target: Gaussians) -> tuple[Tensor, ...]:
    value = loss(estimate, target).mean()
    return value, *torch.autograd.grad(value, estimate)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    fg.init("cpu", threads=1)
    print("cost, boxes, fusegrad µs, formula µs, ratio, one product µs")
    for formula in wasserstein, kl:
        for count in 16, 1024, 65536, 1048576:
            (mean, cov), target = boxes(count), boxes(count)
            estimate = mean.requires_grad_(), cov.requires_grad_()
            losses: dict[str, Loss] = {
                "ours": partial(with_fusegrad, formula.__name__),
                "theirs": formula,
                "least": one_product,
            }
            steps = {name: partial(step, loss, estimate, target) for name, loss in losses.items()}
            torch.testing.assert_close(steps["ours"]()[:2], steps["theirs"]()[:2], rtol=1e-3, atol=1e-4)
            ours, theirs, least = one_core.best_nanoseconds(steps, max(7, 500_000 // (count + 1000))).values()
            times = f"{ours / 1e3:.0f}, {theirs / 1e3:.0f}, {theirs / ours:.1f}, {least / 1e3:.0f}"
            print(f"{formula.__name__}, {count}, {times}")


if __name__ == "__main__":
    main()
