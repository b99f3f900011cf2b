"""The engine's operations for PyTorch, differentiable in every real input by the engine's own gradients.

They take the arguments of the plain calls, but for `out`, `wrt` and the gradients. An item that is set aside
gets a gradient of 0, so one bad matrix does not ruin a training step. There are no second derivatives.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from . import _core, _settings
from ._arrays import Array, check_not_sparse
from ._batches import INNOVATION, Batch, Fused, Target, optional_outputs, with_more
from ._calls import Caller, ports
from ._libraries import from_extra
from ._operations import PreparedCall, Results, as_estimates, pairwise_arrays, update_arrays
from ._steps import STEP_INPUTS, pair, take_inputs
from ._tracks import message_arrays, track_arrays, with_names

with from_extra("torch"):
    import torch
    from torch import Tensor
    from torch.autograd.function import once_differentiable

__all__ = ["apply", "cost", "fuse", "pairwise", "to_common", "track", "transform", "update"]

_COST_INPUTS = "mean", "cov", "member_weight", "target_mean", "target_cov", "params", *STEP_INPUTS


def _tensor(array: Array) -> Tensor:
    return array if isinstance(array, Tensor) else torch.tensor(array, dtype=torch.float64)


def _where_sound(status: Tensor, values: Array) -> Tensor:
    values = torch.as_tensor(values)
    return values.masked_fill((status != 0).reshape(*status.shape, *[1] * (values.ndim - status.ndim)), 0)


def _on_every_axis(caller: Caller, name: str, gradient: Tensor) -> Tensor:
    """The engine gives an estimate's gradients on the kept axes. The others' are 0."""
    if name not in ("mean", "cov") or not caller.axes:
        return gradient
    kept, rank = torch.tensor(caller.axes, device=gradient.device), 1 if name == "mean" else 2
    whole = gradient.new_zeros((*gradient.shape[:-rank], *[caller.cov.shape[-1]] * rank))
    whole[(..., kept) if rank == 1 else (..., kept[:, None], kept)] = gradient
    return whole


def _parameters(cost: _core.Cost | None, params: Mapping[str, Any] | None) -> Tensor | None:
    """All of the cost's, in its order, if any needs a gradient."""
    if cost is None or not params:
        return None
    learnt = {name: params[name] for name in cost.params if getattr(params.get(name), "requires_grad", False)}
    if not learnt:
        return None
    like = next(iter(learnt.values()))
    return torch.stack(
        [
            learnt[name].to(like) if name in learnt else like.new_tensor(value)
            for name, value in cost.params.items()
        ]
    )


def _finished(gradient: Array, like: Tensor, status: Tensor, has_rows: bool, spoilt: Tensor) -> Tensor:
    """An item that was set aside gets 0. One that failed only on the way back is NaN, and so are sums."""
    gradient = torch.as_tensor(gradient)
    gradient = _where_sound(status, gradient) if has_rows else gradient.masked_fill(spoilt, torch.nan)
    return gradient.to(like.device)


class _Apply(torch.autograd.Function):  # type: ignore[misc]
    """Any operation. `names` are the tensors' ports, and `found` is filled with the results' ports."""

    @staticmethod
    def forward(
        ctx: Any, call: PreparedCall, names: list[str], found: list[str], *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        results = {name: torch.as_tensor(array) for name, array in call.warn(call.results(found)).items()}
        declared = ports(call.operation, call.real)
        found[:] = results
        ctx.status_name = "member_status" if "member_status" in results else "status"
        ctx.mark_non_differentiable(
            *(array for name, array in results.items() if not declared[name].differentiable)
        )
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(results[ctx.status_name], *tensors)  # The call's inputs may be views of these.
        # Copies, in case the caller reuses those arrays before backward
        for name in call.inputs.keys() - names:
            call.inputs[name] = call.inputs[name] + 0
        ctx.call, ctx.names, ctx.found = call, names, found
        return tuple(results.values())

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *slopes: Tensor | None) -> tuple[Tensor | None, ...]:
        status, *tensors = ctx.saved_tensors  # Raises if they have been changed in place.
        call: PreparedCall = ctx.call
        wrt = [name for name, needed in zip(ctx.names, ctx.needs_input_grad[3:], strict=True) if needed]
        given = {
            f"grad_{name}": slope for name, slope in zip(ctx.found, slopes, strict=True) if slope is not None
        }
        if not given:
            return (None,) * (3 + len(tensors))
        results = call.results(wrt, given, without=set(ctx.found) - {ctx.status_name})
        spoilt = (torch.as_tensor(results[ctx.status_name]) != status).any()
        gradients: list[Tensor | None] = [None, None, None]
        for name, tensor in zip(ctx.names, tensors, strict=True):
            # A track moves on even at a message that was set aside.
            moves_on = call.operation == "track" and name in ("transition", "noise")
            has_rows = (
                status.ndim < 2
                and not moves_on
                and call.has_a_row_for_each(call.operation, name, call.inputs)
            )
            gradient = (
                _finished(results[f"grad_{name}"], tensor, status, has_rows, spoilt) if name in wrt else None
            )
            gradients.append(None if gradient is None else _on_every_axis(call, name, gradient))
        return tuple(gradients)


def _apply(call: PreparedCall, arrays: Mapping[str, Array | None], optional: list[str]) -> dict[str, Tensor]:
    declared = ports(call.operation, call.real)
    arrays = {**arrays, **call.models.arrays, "params": _parameters(call.cost, call.models.params)}
    tensors = {
        name: array
        for name, array in arrays.items()
        if isinstance(array, Tensor) and declared[name].differentiable
    }
    values = _Apply.apply(call, list(tensors), optional, *tensors.values())
    results = dict(zip(optional, values, strict=True))
    if getattr(arrays["mean"], "dtype", None) == torch.float32:
        results |= {name: value.float() for name, value in results.items() if name.endswith("_mean")}
    return results


def apply(operation: str, arrays: Mapping[str, Array | None], **keywords: Any) -> dict[str, Tensor]:
    """As `fusegrad.apply`, with tensors. A mean that it gives has the type of `mean`, if that is float32."""
    if operation == "through":
        raise ValueError("for a cost through a rule, call fusegrad.torch.cost")
    return _apply(PreparedCall(operation, arrays, **keywords), arrays, [])


def transform(
    mean: Tensor,
    cov: Tensor,
    matrix: Array | None = None,
    offset: Array | None = None,
    noise: Array | None = None,
    **keywords: Any,
) -> Results:
    """As `fusegrad.transform`, with tensors."""
    arrays = {"mean": mean, "cov": cov, "matrix": matrix, "offset": offset, "noise": noise}
    return as_estimates(apply("transform", arrays, **keywords))


def update(
    mean: Tensor, cov: Tensor, measured: tuple[Array, Array], matrix: Array | None = None, **keywords: Any
) -> Results:
    """As `fusegrad.update`, with tensors. The cost of an item that is set aside counts 0."""
    results = apply("update", update_arrays(mean, cov, measured, matrix), **keywords)
    return as_estimates(results | {"cost": _where_sound(results["status"], results["cost"])})


def to_common(mean: Tensor, cov: Tensor, names: Sequence[str] | None = None, **keywords: Any) -> Results:
    """As `fusegrad.to_common`, with tensors."""
    arrays = message_arrays(mean, cov, keywords)
    call = PreparedCall("to_common", arrays, names=names, **keywords)
    return with_names(call, _apply(call, arrays, []))


def track(
    mean: Tensor, cov: Tensor, time: Array | None = None, group: Array | None = None, **keywords: Any
) -> Results:
    """As `fusegrad.track`, with tensors, and without `every`. A message that is set aside costs 0."""
    keywords["time"] = time
    arrays = track_arrays(mean, cov, group, keywords)
    call = PreparedCall("track", arrays, **keywords)
    results = _apply(call, arrays, [])
    return with_names(call, results | {"cost": _where_sound(results["status"], results["cost"])})


def pairwise(
    estimates: tuple[Array, Array], targets: Target, cost: str | _core.Cost | None = None, **keywords: Any
) -> Tensor:
    """The [N, M] costs of `fusegrad.pairwise`. A pair that is set aside is NaN, since 0 is a match."""
    return apply("pairwise", pairwise_arrays(estimates, targets), cost=cost, **keywords)["cost"]


def fuse(
    mean: Tensor,
    cov: Tensor,
    group: Array,
    rule: str = "information",
    *,
    weights: str = "det",
    smoothing: float = 0,
    member_weight: Array | None = None,
    sender: Array | None = None,
    **keywords: Any,
) -> Fused:
    """As `fusegrad.fuse`, with tensors. The fused mean has the type of `mean`, if that is float32."""
    arrays = {"mean": mean, "cov": cov, "group": group, "member_weight": member_weight, "sender": sender}
    arrays |= take_inputs(keywords)
    call = PreparedCall("fuse", arrays, rule=rule, weights=weights, smoothing=smoothing, **keywords)
    results = _apply(call, arrays, optional_outputs(rule, call.inputs))
    more = {"agreement": results.get("agreement"), "time": results.get("fused_time", arrays.get("at"))}
    return with_more(
        more,
        *map(results.get, ("fused_mean", "fused_cov", "count", "fused_status", "member_status", "weight")),
    )


class _Cost(torch.autograd.Function):  # type: ignore[misc]
    """The gradients at the estimates come with the cost, so only those at the target need a second call."""

    @staticmethod
    def forward(
        ctx: Any, batch: Batch, cost: _core.Cost, fusion: _core.Fusion | None, *tensors: Tensor | None
    ) -> Tensor:
        ctx.needed = [
            name for name, needed in zip(_COST_INPUTS, ctx.needs_input_grad[3:], strict=False) if needed
        ]
        wrt = [name for name in ctx.needed if name in _COST_INPUTS[:3]]
        result = batch.warn(batch.gradients(cost, (tensors[3], tensors[4]), fusion, wrt=wrt))
        status = torch.as_tensor(result.status)
        values = _where_sound(status, result.cost)
        at_estimates = [
            _on_every_axis(batch, name, _where_sound(status, getattr(result, f"grad_{name}"))) for name in wrt
        ]
        if batch.group is not None:
            check_not_sparse("group", batch.groups, batch.count, values.element_size())
            batch.group = batch.group + 0  # Copies, in case the caller reuses those arrays before backward
        batch.more = {name: array + 0 for name, array in batch.more.items()}
        group = None if batch.group is None else torch.as_tensor(batch.group).long()
        needs_second_call = len(wrt) < len(ctx.needed)
        ctx.save_for_backward(
            group, status, *(tensors if needs_second_call else [None] * len(tensors)), *at_estimates
        )
        ctx.call = (batch, cost, fusion) if needs_second_call else None
        if group is None:
            return values
        of_groups = values.new_zeros(batch.groups)
        of_groups[group[status == 0]] = values[status == 0]  # Each member carries its group's.
        return of_groups

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, slope: Tensor) -> tuple[Any, ...]:
        group, status, *saved = ctx.saved_tensors
        names = _COST_INPUTS[: len(ctx.needs_input_grad) - 3]
        tensors, at_estimates = dict(zip(names, saved, strict=False)), saved[len(names) :]
        of_members = _where_sound(status, slope if group is None else slope[group])
        gradients = {
            name: of_members.reshape(-1, *[1] * (gradient.ndim - 1)) * gradient
            for name, gradient in zip(ctx.needed, at_estimates, strict=False)
        }
        if ctx.call is not None:
            batch, cost, fusion = ctx.call
            wrt = ctx.needed[len(at_estimates) :]
            result = batch.gradients(
                cost,
                (tensors["target_mean"], tensors["target_cov"]),
                fusion,
                wrt=wrt,
                grad_cost=slope,
                by_name=False,
            )
            spoilt = ((torch.as_tensor(result.status) != 0) & (status == 0)).any()
            failed = (
                status
                if group is None
                else torch.ones_like(slope, dtype=torch.uint8).index_fill(0, group[status == 0], 0)
            )
            for name in wrt:
                gradient = getattr(result, f"grad_{name}")
                if name in batch.more:
                    inputs = batch.members() if group is not None else {"mean": batch.mean, **batch.more}
                    has_rows, of_rows = batch.has_a_row_for_each("fuse", name, inputs), status
                else:
                    has_rows, of_rows = gradient.ndim > (2 if name == "target_cov" else 1), failed
                gradients[name] = _finished(gradient, tensors[name], of_rows, has_rows, spoilt)
        return None, None, None, *map(gradients.get, names)


def cost(
    mean: Tensor,
    cov: Tensor,
    cost: str | _core.Cost | None = None,
    target: Target = None,
    *,
    expr: str | None = None,
    params: Mapping[str, Any] | None = None,
    group: Array | None = None,
    through: str | None = None,
    weights: str = "det",
    smoothing: float = 0,
    member_weight: Array | None = None,
    **keywords: Any,
) -> Tensor:
    """The cost of each estimate or, with `group`, of each group. One that is set aside counts 0."""
    if isinstance(cost, str) and cost == INNOVATION:
        raise ValueError("for the innovation, take the cost of fusegrad.torch.track")
    mean, cov, steps = _tensor(mean), _tensor(cov), take_inputs(keywords)
    batch = Batch(mean, cov, group, member_weight=member_weight, params=params, **steps, **keywords)
    steps |= batch.models.arrays
    chosen = batch.cost_for(cost, expr)
    fusion = _settings.fusion(through, weights, smoothing)
    targets = (
        part
        if part is None or isinstance(part, Tensor)
        else torch.as_tensor(batch.place.reals("target", part, "float64") + 0)
        for part in pair("target", target)
    )
    learnt_weight = member_weight if isinstance(member_weight, Tensor) else None
    learnt_steps = [
        steps[name] if isinstance(steps.get(name), Tensor) else None for name in STEP_INPUTS if steps
    ]
    return _Cost.apply(
        batch, chosen, fusion, mean, cov, learnt_weight, *targets, _parameters(chosen, params), *learnt_steps
    )
