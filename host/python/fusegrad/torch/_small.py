"""The short way to a cost on a small batch of plain CPU tensors: one call of a kept plan in the engine."""

import functools
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._engine.context import Context, default_context
from .._engine.plan import Plan
from ._autograd import refuse_second_derivative, tied
from ._call import is_autocast, is_traced

_KEPT = {torch.float32: _core.SmallCost32, torch.float64: _core.SmallCost64}
_TYPES = {torch.float32, torch.float64, torch.int32, torch.int64}
_TENSORS = Tensor, torch.nn.Parameter
_OPTIONS = {"group", "through"}


@functools.lru_cache(maxsize=16)
def _kept(context: Context, real: torch.dtype, cost: str, rule: str | None) -> Any:
    plan = Plan("through" if rule else "cost", cost=cost, rule=rule)
    return _KEPT[real](plan._core, context._runtime, plan._routes)


class _Small(torch.autograd.Function):  # type: ignore[misc]
    """Puts a cost that is already computed into the graph."""

    @staticmethod
    def forward(ctx: Any, found: tuple[Any, Any], mean: Tensor, cov: Tensor) -> Tensor:
        ctx.state = found[1], mean, cov
        return torch.from_numpy(found[0])

    @staticmethod
    def backward(ctx: Any, grad_cost: Tensor) -> tuple[Tensor | None, ...]:
        unscaled, mean, cov = ctx.state
        gradients = map(torch.from_numpy, unscaled.scaled(grad_cost.numpy(force=True)))
        return None, *(tied([*gradients], mean, cov, grad_cost) if torch.is_grad_enabled() else gradients)

    jvp = staticmethod(refuse_second_derivative)


def small_cost(mean: Any, cov: Any, cost: Any, target: Any, options: dict[str, Any]) -> Tensor | None:
    """Returns None for a call that needs the general way, as does any with a mistake or a bad estimate."""
    if is_traced() or type(cost) is not str or not options.keys() <= _OPTIONS or is_autocast("cpu"):
        return None
    group, rule = options.get("group"), options.get("through")
    if (type(rule) is str) != (group is not None) or (group is None and rule is not None):
        return None
    if target is not None and (type(target) is not tuple or len(target) != 2):
        return None
    fixed = *(target or (None, None)), group
    arrays = []
    for own in mean, cov, *fixed:
        if own is not None and (type(own) not in _TENSORS or not own.is_cpu or own.dtype not in _TYPES):
            return None
        arrays.append(own if own is None else own.numpy(force=True))
    if mean is None or cov is None or cov.dtype not in _KEPT:
        return None
    if target and any(own is None or own.requires_grad for own in target):
        return None
    found = _kept(default_context(), cov.dtype, cost, rule).run(*arrays)
    return found and _Small.apply(found, mean, cov)
