"""A plan as a node of PyTorch's graph. Eager calls go straight to it, and others through `_operator`."""

from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from .. import _core
from .._ports import INDICES, PORTS, rank_of
from ._plan import Plan, Tensors

#: The gradients at these come with a cost, for less than a second call would take.
_WITH_THE_COST = "mean", "cov", "member_weight"


def refuse_second_derivative(*_: Any) -> NoReturn:
    raise RuntimeError(
        "fusegrad has no second derivative and no forward mode: its operations can be differentiated once, "
        "by backward or grad"
    )


class _Final(torch.autograd.Function):  # type: ignore[misc]
    """Gives the first `count` tensors, tied to the others. Untied, they would count as constants."""

    @staticmethod
    def forward(ctx: Any, count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensor.clone() for tensor in tensors[:count])

    backward = staticmethod(refuse_second_derivative)


def _scaled(
    gradients: list[Tensor], slope: Tensor, group: Tensor | None, status: Tensor | None
) -> list[Tensor]:
    """Each row times its cost's slope. One with a `status` stays 0, even if its slope is not finite."""
    if status is None and slope.ndim == 1 and slope.is_cpu:
        factors, groups = slope.numpy(force=True), None if group is None else group.numpy()
        scaled = []
        for gradient in gradients:
            rows = gradient.numpy()
            _core.scale_rows(rows, factors, groups, own := np.empty_like(rows))
            scaled.append(torch.from_numpy(own))
        return scaled
    each = slope if group is None else slope[group.long()]
    each = each if status is None else each.masked_fill(status != 0, 0)
    return [own * each.reshape(*each.shape, *[1] * (own.ndim - each.ndim)) for own in gradients]


class Eager(torch.autograd.Function):  # type: ignore[misc]
    """`found` names the optional outputs that are wanted, and is filled with all that are given."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Plan, list[str], list[str], int, bool], *tensors: Tensor) -> Any:
        plan, names, found, groups, records = call
        inputs = dict(zip(names, tensors, strict=True))
        needed = [
            name for name, needs in zip(names, ctx.needs_input_grad[1:], strict=True) if needs and records
        ]
        kept = []
        if plan.operation in ("cost", "through"):
            kept = [name for name in needed if name in _WITH_THE_COST and inputs[name].ndim > rank_of(name)]
        results, faulty = plan.forward(inputs, (*found, *kept), groups)
        gradients = [results.pop(f"grad_{name}") for name in kept]
        found[:] = results
        if not needed:
            return tuple(results.values())
        for name in INDICES if len(names) > 2 else ():
            if name in inputs:
                inputs[name] = inputs[name].clone()  # The caller may reuse it before the way back.
        ctx.set_materialize_grads(False)
        if plan.operation not in ("cost", "through"):
            ctx.mark_non_differentiable(
                *(own for name, own in results.items() if not PORTS[name].differentiable)
            )
        # Saved inputs raise if they are changed in place, which matters only to a second call.
        watched = [inputs[name] for name in names if len(kept) < len(needed) and name not in INDICES]
        ctx.save_for_backward(results[plan.status_name], *gradients, *watched)
        groups = len(results.get("fused_status", results.get("cost", ()))) if plan.fusion else groups
        ctx.state = plan, inputs, found, needed, kept, groups, faulty
        return tuple(results.values())

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor | None) -> tuple[Tensor | None, ...]:
        plan, inputs, found, needed, kept, groups, faulty = ctx.state
        given = {
            f"grad_{name}": slope for name, slope in zip(found, slopes, strict=True) if slope is not None
        }
        if not given:
            return (None,) * (1 + len(inputs))
        status, *saved = ctx.saved_tensors
        gradients: Tensors = {}
        if kept:
            scaled = _scaled(
                saved[: len(kept)], given["grad_cost"], inputs.get("group"), status if faulty else None
            )
            gradients = {f"grad_{name}": own for name, own in zip(kept, scaled, strict=True)}
        if len(kept) < len(needed):
            wrt = tuple(name for name in needed if name not in kept)
            gradients |= plan.backward(inputs | given | {"seen": status}, wrt, groups)
        if torch.is_grad_enabled():
            tied = _Final.apply(len(gradients), *gradients.values(), *inputs.values(), *given.values())
            gradients = dict(zip(gradients, tied, strict=True))
        return None, *[gradients.get(f"grad_{name}") for name in inputs]

    jvp = staticmethod(refuse_second_derivative)
