"""Registers the passes as the operator `fusegrad::run`, for `torch.compile`, `vmap` and `torch.func`.

Its arguments are the operation and its options as text, the names of its tensors and of its results, and the
number of groups, or 0 if that is to be found. It runs the backward pass if the tensors include the statuses
of a forward pass. It needs PyTorch 2.5.
"""

import functools
import json
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _core
from .._base.arrays import device_of
from .._engine.stored_costs import restored_cost, state_of
from ._autograd import refuse_second_derivative
from ._passes import Passes, Tensors

_SCHEMA = "(str text, str names, str results, SymInt groups, Tensor[] tensors) -> Tensor[]"

#: The compiler keeps the operator out of its CUDA graphs, where it could give no warning.
_TAGS = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}

#: Contexts, poses and timed costs, which the text can only point to
_objects: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _encoded(value: Any) -> Any:
    if isinstance(value, _core.Cost):
        state = state_of(value)
        if (1, np.inf) not in state[-1]:
            return {"$cost": state}
    if isinstance(value, np.generic | np.ndarray | Tensor):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    _objects[id(value)] = value
    return {"$object": id(value)}


def _decoded(fields: dict[str, Any]) -> Any:
    if "$cost" in fields:
        return restored_cost(*fields["$cost"])
    return _objects[fields["$object"]] if "$object" in fields else fields


@functools.lru_cache(256)
def _passes(text: str) -> Passes:
    return Passes(*json.loads(text, object_hook=_decoded))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def text_of(operation: str, /, **options: Any) -> str:
    text = json.dumps([operation, options], default=_encoded)
    _passes(text)  # This checks the options, and keeps the objects among them alive.
    return text


def _unpacked(
    text: str, names: str, results: str, tensors: list[Tensor]
) -> tuple[Passes, Tensors, list[str]]:
    return _passes(text), dict(zip(names.split(), tensors, strict=True)), results.split()


def _wrt(passes: Passes, results: list[str]) -> tuple[str, ...]:
    return tuple(name.removeprefix("grad_") for name in results if name not in passes.signature.outputs)


def _rows_of(passes: Passes, name: str, inputs: Tensors) -> str:
    """An output has the rows of its gradient here, so a group's cost has a row for each group."""
    port = passes.signature.ports[name]
    return port.gradient_rows if port.role.endswith("output") else passes.signature.rows_of(name, inputs)


@torch.library.custom_op("fusegrad::run", mutates_args=(), schema=_SCHEMA, **_TAGS)  # type: ignore[untyped-decorator]
def run(text: str, names: str, results: str, groups: int, tensors: list[Tensor]) -> list[Tensor]:
    passes, inputs, wanted = _unpacked(text, names, results, tensors)
    if (status := inputs.pop(passes.status, None)) is None:
        found = passes.forward(inputs, _wrt(passes, wanted), groups).results
    else:
        found = passes.backward(inputs, _wrt(passes, wanted), groups, status)
    return [found[name] for name in wanted]


@run.register_fake  # type: ignore[untyped-decorator]
def _shapes(text: str, names: str, results: str, groups: int, tensors: list[Tensor]) -> list[Tensor]:
    """The plan gives the shape of one row. The counts of rows may be symbols, and follow from the ports."""
    passes, inputs, wanted = _unpacked(text, names, results, tensors)
    if passes.status in inputs:
        return [(given := inputs[name.removeprefix("grad_")]).new_empty(given.shape) for name in wanted]
    if passes.plan.fusion and isinstance(groups, int) and groups == 0:
        groups = torch.library.get_ctx().new_dynamic_size()
    ports, counts, no_rows = passes.signature.ports, {"group": groups}, {}
    for name, tensor in inputs.items():
        has_rows = tensor.ndim > ports[name].rank
        if has_rows:
            counts.setdefault(_rows_of(passes, name, inputs), tensor.shape[0])
        if name not in ("mask", "params"):
            no_rows[name] = (0,) * has_rows + tuple(map(int, tensor.shape[has_rows:]))
    layouts = passes.plan.shapes(passes.plan.real_type(inputs["cov"]), no_rows, _wrt(passes, wanted), 0)
    empties = []
    for name in wanted:
        (shape, dtype), kind = layouts[name], _rows_of(passes, name, inputs)
        kinds = ["item", "target"] if kind == "pair" else [kind] * (len(shape) - ports[name].rank)
        if name.endswith("_mean") and passes.has_coarse_means(inputs):
            dtype = "float32"
        sizes = [*(counts.get(own, 1) for own in kinds), *shape[len(kinds) :]]
        empties.append(inputs["cov"].new_empty(sizes, dtype=getattr(torch, dtype)))
    return empties


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    *ctx.call, tensors = inputs
    results, status = ctx.call[2].split(), _passes(ctx.call[0]).status
    ctx.save_for_backward(*tensors, *[output[results.index(status)]] if status in results else [])


def _gradients(ctx: Any, at_outputs: Any, needs: Any, call: Any) -> list[Tensor | None]:
    text, names, results, groups = ctx.call
    if _passes(text).status in names.split():
        refuse_second_derivative()
    *tensors, status = ctx.saved_tensors
    passes, inputs, outputs = _unpacked(text, names, results, tensors)
    given = {
        f"grad_{name}": gradient
        for name, gradient in zip(outputs, at_outputs, strict=True)
        if passes.signature.ports[name].differentiable and gradient is not None
    }
    wanted = [f"grad_{name}" for name, needed in zip(inputs, needs, strict=True) if needed]
    all_inputs = inputs | given | {passes.status: status}
    gradients = call(text, " ".join(all_inputs), " ".join(wanted), groups, [*all_inputs.values()])
    return [dict(zip(wanted, gradients, strict=True)).get(f"grad_{name}") for name in inputs]


def _backward(ctx: Any, at_outputs: list[Tensor]) -> tuple[Any, ...]:
    return None, None, None, None, _gradients(ctx, at_outputs, ctx.needs_input_grad[4], run)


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
    def backward(ctx: Any, *at_outputs: Tensor) -> tuple[Any, ...]:
        return None, None, None, None, *_gradients(ctx, at_outputs, ctx.needs_input_grad[4:], transformable)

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
    passes, inputs, wanted = _unpacked(text, names, results, stacked)
    kinds = {name: _rows_of(passes, name, inputs) for name in inputs}
    if "group" in inputs and not groups:
        groups = int(inputs["group"].max()) + 1 if inputs["group"].numel() else 0
    if "sender" in inputs or {*kinds.values()} - {"item", "group"}:
        each = [run(text, names, results, groups, [tensor[k] for tensor in stacked]) for k in range(size)]
        return [torch.stack(parts) for parts in zip(*each, strict=True)], [0] * len(wanted)

    def has_rows(name: str) -> bool:
        return bool(inputs[name].ndim > 1 + passes.signature.ports[name].rank)

    counts = [inputs[name].shape[1] for name in inputs if kinds[name] == "item" and has_rows(name)]
    rows = {"item": counts[0] if counts else 1, "group": groups}
    if "group" in inputs:
        # Once they are shifted, a stray number would pass for a group of the next call.
        device_of(inputs["group"]).counted_groups(inputs["group"], groups)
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
        result = result.unflatten(0, (size, rows[_rows_of(passes, name, inputs)]))
        if name.startswith("grad_") and not has_rows(name.removeprefix("grad_")):
            result = result.sum(1)
        found.append(result if counts or name.startswith("grad_") else result[:, 0])
    return found, [0] * len(wanted)


torch.serialization.add_safe_globals([restored_cost])
