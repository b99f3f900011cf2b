"""Registers the passes as a node of PyTorch's graph, for eager calls."""

from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from .. import _core
from ._passes import Passes, Tensors

#: A cost's forward pass gives the gradients at these inputs too, for less than a backward pass would take.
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


def tied(gradients: list[Tensor], *sources: Tensor) -> tuple[Tensor, ...]:
    """Returns gradients that refuse to be differentiated by their sources."""
    return _Final.apply(len(gradients), *gradients, *sources)  # type: ignore[no-any-return]


def _scaled(
    gradients: list[Tensor], grad_cost: Tensor, group: Tensor | None, status: Tensor | None
) -> list[Tensor]:
    """Multiplies each row by the loss's gradient at its cost. A row with a `status` stays 0 in any case."""
    if status is None and grad_cost.ndim == 1 and grad_cost.is_cpu:
        factors, groups = grad_cost.numpy(force=True), None if group is None else group.numpy()
        scaled = []
        for gradient in gradients:
            rows = gradient.numpy()
            _core.scale_rows(rows, factors, groups, own := np.empty_like(rows))
            scaled.append(torch.from_numpy(own))
        return scaled
    each = grad_cost if group is None else grad_cost[group.long()]
    each = each if status is None else each.masked_fill(status != 0, 0)
    return [own * each.reshape(*each.shape, *[1] * (own.ndim - each.ndim)) for own in gradients]


class Eager(torch.autograd.Function):  # type: ignore[misc]
    """Gives the operation's outputs, and then the `optional` ones."""

    @staticmethod
    def forward(
        ctx: Any, job: tuple[Passes, tuple[str, ...], tuple[str, ...], int, bool], *tensors: Tensor
    ) -> Any:
        passes, names, optional, groups, records = job
        signature, inputs = passes.signature, dict(zip(names, tensors, strict=True))
        ports, outputs = signature.ports, signature.outputs + optional
        early: list[str] = []  # This pass gives the gradients at these inputs.
        late: list[str] = []  # The backward pass gives the rest.
        sums_costs = passes.plan.cost is not None and not signature.on_pairs
        for name, needs in zip(names, ctx.needs_input_grad[1:], strict=True) if records else ():
            if needs:
                is_early = sums_costs and name in _WITH_THE_COST and inputs[name].ndim > ports[name].rank
                (early if is_early else late).append(name)
        results, may_have_faults, counted = passes.forward(inputs, (*optional, *early), groups)
        if early or late:
            for name in signature.indices.intersection(names):  # The caller may overwrite them meanwhile.
                inputs[name] = inputs[name].clone()
            ctx.set_materialize_grads(False)
            if optional:
                ctx.mark_non_differentiable(*[results[name] for name in optional])
            # Saved inputs raise if they are changed in place, which matters only to a backward pass.
            watched = [inputs[name] for name in names if name not in signature.indices] if late else []
            ctx.save_for_backward(
                results[passes.status], *[results[f"grad_{name}"] for name in early], *watched
            )
            groups = counted if passes.plan.fusion else groups
            ctx.state = passes, inputs, outputs, early, tuple(late), groups, may_have_faults
        return tuple([results[name] for name in outputs])

    @staticmethod
    def backward(ctx: Any, *at_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        passes, inputs, outputs, early, late, groups, may_have_faults = ctx.state
        given = {
            f"grad_{name}": own for name, own in zip(outputs, at_outputs, strict=True) if own is not None
        }
        if not given:
            return (None,) * (1 + len(inputs))
        status, *saved = ctx.saved_tensors
        gradients: Tensors = {}
        if early:
            faults = status if may_have_faults else None
            scaled = _scaled(saved[: len(early)], given["grad_cost"], inputs.get("group"), faults)
            gradients = {f"grad_{name}": own for name, own in zip(early, scaled, strict=True)}
        if late:
            gradients |= passes.backward(inputs | given, late, groups, status)
        if torch.is_grad_enabled():
            final = tied([*gradients.values()], *inputs.values(), *given.values())
            gradients = dict(zip(gradients, final, strict=True))
        return None, *[gradients.get(f"grad_{name}") for name in inputs]

    jvp = staticmethod(refuse_second_derivative)
