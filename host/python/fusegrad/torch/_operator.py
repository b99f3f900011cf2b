"""The registered operator `fusegrad::run`, for `torch.compile`, `vmap` and `torch.func`, from PyTorch 2.5.

Its arguments are a plan's text, the names of its tensors and of its results, and the number of groups, or 0
if that is to be found. It goes forward, or backward if the tensors include slopes.
"""

from typing import Any

import torch
from torch import Tensor

from .. import _settings
from .._ports import PORTS, rank_of, rows_of
from ._autograd import refuse_second_derivative
from ._plan import Plan, Tensors, plan_of

_SCHEMA = "(str text, str names, str results, SymInt groups, Tensor[] tensors) -> Tensor[]"
_OPTIONAL = "agreement", "weight", "fused_time"


def _unpacked(text: str, names: str, results: str, tensors: list[Tensor]) -> tuple[Plan, Tensors, list[str]]:
    return plan_of(text), dict(zip(names.split(), tensors, strict=True)), results.split()


def _optional(results: list[str]) -> tuple[str, ...]:
    return tuple(name for name in results if name in _OPTIONAL)


@torch.library.custom_op("fusegrad::run", mutates_args=(), schema=_SCHEMA)  # type: ignore[untyped-decorator]
def run(text: str, names: str, results: str, groups: int, tensors: list[Tensor]) -> list[Tensor]:
    plan, inputs, wanted = _unpacked(text, names, results, tensors)
    if "seen" in inputs:
        found = plan.backward(inputs, tuple(name.removeprefix("grad_") for name in wanted), groups)
    else:
        found = plan.forward(inputs, _optional(wanted), groups)[0]
    return [found[name] for name in wanted]


@run.register_fake  # type: ignore[untyped-decorator]
def _shapes(text: str, names: str, results: str, groups: int, tensors: list[Tensor]) -> list[Tensor]:
    plan, inputs, wanted = _unpacked(text, names, results, tensors)
    if "seen" in inputs:
        return [(given := inputs[name.removeprefix("grad_")]).new_empty(given.shape) for name in wanted]
    if plan.fusion is not None and isinstance(groups, int) and groups == 0:
        groups = torch.library.get_ctx().new_dynamic_size()
    found = plan.outputs(inputs, _optional(wanted), groups)
    return [found[name] for name in wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    *ctx.call, tensors = inputs
    results = ctx.call[2].split()
    status = plan_of(ctx.call[0]).status_name
    ctx.save_for_backward(*tensors, *[output[results.index(status)]] if status in results else [])


def _gradients(ctx: Any, slopes: Any, needs: Any, call: Any) -> list[Tensor | None]:
    text, names, results, groups = ctx.call
    if "seen" in names.split():
        refuse_second_derivative()
    *tensors, status = ctx.saved_tensors
    _, inputs, found = _unpacked(text, names, results, tensors)
    given = {
        f"grad_{name}": slope
        for name, slope in zip(found, slopes, strict=True)
        if PORTS[name].differentiable and slope is not None
    }
    wanted = [f"grad_{name}" for name, needed in zip(inputs, needs, strict=True) if needed]
    all_inputs = inputs | given | {"seen": status}
    gradients = call(text, " ".join(all_inputs), " ".join(wanted), groups, [*all_inputs.values()])
    return [dict(zip(wanted, gradients, strict=True)).get(f"grad_{name}") for name in inputs]


def _backward(ctx: Any, slopes: list[Tensor]) -> tuple[Any, ...]:
    return None, None, None, None, _gradients(ctx, slopes, ctx.needs_input_grad[4], run)


run.register_autograd(_backward, setup_context=_save)


class _Transformable(torch.autograd.Function):  # type: ignore[misc]
    """The operator again, since `torch.func` does not take an operator's own rule for gradients."""

    generate_vmap_rule = True

    @staticmethod
    def forward(text: str, names: str, results: str, groups: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(run(text, names, results, groups, [*tensors]))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        _save(ctx, (*inputs[:4], inputs[4:]), [*output])

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Any, ...]:
        return None, None, None, None, *_gradients(ctx, slopes, ctx.needs_input_grad[4:], transformable)

    jvp = staticmethod(refuse_second_derivative)


def transformable(text: str, names: str, results: str, groups: int, tensors: list[Tensor]) -> Any:
    return _Transformable.apply(text, names, results, groups, *tensors)


@run.register_vmap  # type: ignore[untyped-decorator]
def _mapped(
    info: Any, dims: Any, text: str, names: str, results: str, groups: int, tensors: list[Tensor]
) -> Any:
    """The mapped calls become the rows of one, unless they have tables of their own."""
    size = info.batch_size
    stacked = [
        tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, dims[4], strict=True)
    ]
    plan, inputs, wanted = _unpacked(text, names, results, stacked)
    kinds = {name: "item" if name == "seen" else rows_of(plan.operation, name, inputs) for name in inputs}
    if "group" in inputs and not groups:
        groups = int(inputs["group"].max()) + 1 if inputs["group"].numel() else 0
    if plan.operation == "pairwise" or "sender" in inputs or {*kinds.values()} - {"item", "group"}:
        each = [run(text, names, results, groups, [tensor[k] for tensor in stacked]) for k in range(size)]
        return [torch.stack(parts) for parts in zip(*each, strict=True)], [0] * len(wanted)

    def has_rows(name: str) -> bool:
        return bool(inputs[name].ndim > 1 + (0 if name == "seen" else rank_of(name)))

    counts = [inputs[name].shape[1] for name in inputs if kinds[name] == "item" and has_rows(name)]
    rows = {"item": counts[0] if counts else 1, "group": groups}
    if "group" in inputs:
        inputs["group"] = (
            inputs["group"] + groups * torch.arange(size, device=inputs["group"].device)[:, None]
        )
    flat = [
        (own if has_rows(name) else own[:, None].expand(size, rows[kinds[name]], *own.shape[1:])).flatten(
            0, 1
        )
        for name, own in inputs.items()
    ]
    found = []
    for name, result in zip(wanted, run(text, names, results, groups * size, flat), strict=True):
        result = result.unflatten(0, (size, rows[rows_of(plan.operation, name, inputs)]))
        if name.startswith("grad_") and not has_rows(name.removeprefix("grad_")):
            result = result.sum(1)
        found.append(result if counts or name.startswith("grad_") else result[:, 0])
    return found, [0] * len(wanted)


torch.serialization.add_safe_globals([_settings.restored_cost])
