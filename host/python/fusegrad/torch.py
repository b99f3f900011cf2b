"""`fuse` and `cost` for PyTorch, differentiable in `mean` and `cov` by the engine's own gradients.

They take the arguments of `fusegrad.fuse` and `fusegrad.gradients`, but for `out`. An estimate that is set
aside gets a gradient of 0, so one bad matrix does not ruin a training step. There are no second derivatives.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from . import _core, _settings
from ._arrays import Array
from ._batches import Batch, Fused, Target
from ._libraries import from_extra

with from_extra("torch"):
    import torch
    from torch import Tensor
    from torch.autograd.function import once_differentiable

__all__ = ["cost", "fuse"]


def _tensor(array: Array) -> Tensor:
    return array if isinstance(array, Tensor) else torch.tensor(array, dtype=torch.float64)


def _where_sound(status: Tensor, values: Array) -> Tensor:
    values = torch.as_tensor(values)
    return values.masked_fill((status != 0).reshape(-1, *[1] * (values.ndim - 1)), 0)


def _on_every_axis(batch: Batch, axes: Sequence[int] | None, *gradients: Tensor) -> tuple[Tensor, ...]:
    """The engine gives gradients on the kept axes. The others' are 0."""
    if axes is None or not len(axes):
        return gradients
    grad_mean, grad_cov = gradients[0].new_zeros(batch.mean.shape), gradients[1].new_zeros(batch.cov.shape)
    kept = torch.tensor(list(axes), device=grad_mean.device)
    grad_mean[:, kept], grad_cov[:, kept[:, None], kept] = gradients
    return grad_mean, grad_cov


class _Fuse(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any, mean: Tensor, cov: Tensor, batch: Batch, axes: Any, *settings: Any
    ) -> tuple[Any, ...]:
        fused = batch.warn(batch.fuse(*settings))
        results = [None if array is None else torch.as_tensor(array) for array in vars(fused).values()]
        ctx.mark_non_differentiable(*(result for result in results[2:] if result is not None))
        ctx.save_for_backward(mean, cov, results[4])  # The batch may be views of the first two.
        if batch.group is not None:
            batch.group = batch.group + 0  # A copy, in case the caller reuses that array before backward
        ctx.batch, ctx.axes, ctx.fusion = batch, axes, _core.Fusion(*settings)
        return tuple(results)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, grad_mean: Tensor, grad_cov: Tensor, *_: Any) -> tuple[Any, ...]:
        status = ctx.saved_tensors[2]  # Raises if they have been changed in place.
        members = ctx.batch.pull_back(ctx.fusion, grad_mean, grad_cov)
        gradients = _where_sound(status, members.grad_mean), _where_sound(status, members.grad_cov)
        return *_on_every_axis(ctx.batch, ctx.axes, *gradients), *[None] * 5


class _Cost(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, mean: Tensor, cov: Tensor, batch: Batch, axes: Any, *settings: Any) -> Tensor:
        result = batch.warn(batch.gradients(*settings))
        status = torch.as_tensor(result.status)
        values = _where_sound(status, result.cost)
        gradients = _where_sound(status, result.grad_mean), _where_sound(status, result.grad_cov)
        group = None if batch.group is None else torch.as_tensor(batch.group + 0).long()
        ctx.save_for_backward(*_on_every_axis(batch, axes, *gradients), group, status)
        if group is None:
            return values
        of_groups = values.new_zeros(batch.groups)
        of_groups[group[status == 0]] = values[status == 0]  # Each member carries its group's.
        return of_groups

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, slope: Tensor) -> tuple[Any, ...]:
        grad_mean, grad_cov, group, status = ctx.saved_tensors
        slope = _where_sound(status, slope if group is None else slope[group])
        return slope[:, None] * grad_mean, slope[:, None, None] * grad_cov, *[None] * 5


def fuse(
    mean: Tensor,
    cov: Tensor,
    group: Array,
    rule: str = "information",
    *,
    weights: str = "det",
    smoothing: float = 0,
    **keywords: Any,
) -> Fused:
    """As `fusegrad.fuse`, with tensors. The fused mean has the type of `mean`, if that is float32."""
    mean, cov = _tensor(mean), _tensor(cov)
    batch = Batch(mean, cov, group, **keywords)
    fused_mean, *rest = _Fuse.apply(mean, cov, batch, keywords.get("axes"), rule, weights, smoothing)
    return Fused(fused_mean.float() if mean.dtype == torch.float32 else fused_mean, *rest)


def cost(
    mean: Tensor,
    cov: Tensor,
    cost: str | _core.Cost | None = None,
    target: Target = None,
    *,
    expr: str | None = None,
    params: Mapping[str, float] | None = None,
    group: Array | None = None,
    through: str | None = None,
    weights: str = "det",
    smoothing: float = 0,
    **keywords: Any,
) -> Tensor:
    """The cost of each estimate or, with `group`, of each group. One that is set aside counts 0."""
    parts = target if isinstance(target, tuple) else (target,)
    if torch.is_grad_enabled() and any(getattr(part, "requires_grad", False) for part in parts):
        raise ValueError("a cost has no gradient with respect to its target; detach the target")
    mean, cov = _tensor(mean), _tensor(cov)
    batch = Batch(mean, cov, group, **keywords)
    chosen = _settings.cost(batch.context._core, cost, expr, params)
    fusion = _settings.fusion(through, weights, smoothing)
    return _Cost.apply(mean, cov, batch, keywords.get("axes"), chosen, target, fusion)
