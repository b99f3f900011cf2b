"""From a call's arguments to tensors with rows, and back. `torch.compile` traces this, so it stays plain."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _forms
from .._arrays import HOST
from .._leading_axes import LeadingAxes, is_plain
from .._models import stacked
from .._ports import COVARIANCES, INDICES, PORTS
from ._autograd import Eager
from ._plan import Tensors, plan_for, plan_of, text_of

HAS_OPERATOR = hasattr(torch.library, "register_vmap")
if HAS_OPERATOR:
    from . import _operator

_TRACES_SYMBOLS = torch.__version__ >= "2.9"
_COARSE = {getattr(torch, name): spacing for name, spacing in _forms.COARSE_TYPES.items()}


def _constant(function: Any) -> Any:
    """The compiler calls it once, and does not look inside."""
    return torch.compiler.assume_constant_result(function) if HAS_OPERATOR else function


def _is_compiling() -> bool:
    return HAS_OPERATOR and torch.compiler.is_compiling()


def _is_one(size: int) -> bool:
    """The compiler may not know a size that depends on the data, such as a number of groups."""
    if _TRACES_SYMBOLS and _is_compiling():
        return bool(torch.fx.experimental.symbolic_shapes.statically_known_true(size == 1))
    return size == 1


def _tensor(name: str, given: Any) -> Tensor:
    if name in INDICES or name == "mask":
        return torch.as_tensor(given) if _is_compiling() else torch.tensor(HOST.view(name, given))
    if _is_compiling():
        return torch.as_tensor(given, dtype=torch.float64)
    return torch.tensor(
        HOST.reals(name, given, "float32" if getattr(given, "dtype", "") == np.float32 else "float64")
    )


def _spacing(tensor: Tensor) -> float:
    """Under autocast, a float32 matrix may well have been made of coarser products."""
    if tensor.dtype != torch.float32:
        return _COARSE.get(tensor.dtype, 0)
    if HAS_OPERATOR:
        kind = tensor.device.type
        return _COARSE.get(torch.get_autocast_dtype(kind), 0) if torch.is_autocast_enabled(kind) else 0
    cast = torch.is_autocast_enabled() if tensor.is_cuda else torch.is_autocast_cpu_enabled()
    return _COARSE[torch.bfloat16] if cast else 0


def _symmetric(tensor: Tensor) -> Tensor:
    spacing = _spacing(tensor)
    return _forms.symmetrised(torch, tensor.float(), spacing) if spacing else tensor


def _inverse(matrices: Tensor) -> Tensor:
    """NaN where there is none, which the call itself then reports."""
    inputs = {
        "mean": matrices.new_zeros(matrices.shape[-1]),
        "cov": matrices.reshape(-1, *matrices.shape[-2:]),
    }
    inverse = _run("invert", inputs, {"on_bad": "silent"}, [], 0)["new_cov"].reshape(matrices.shape)
    return inverse + 0 * matrices.nan_to_num()  # By which the NaN of on_bad="nan" gets back


def _cov_from(form: str, spread: Any) -> Any:
    if form == "cov":
        return spread
    spread = spread if isinstance(spread, Tensor) else _tensor(form, spread)
    real = torch.float64 if spread.dtype == torch.float64 else torch.float32
    if form == "scale_tril" and _spacing(spread.to(real)):
        return _forms.as_cov(torch, form, spread.double(), _inverse).to(real)  # Which autocast leaves alone
    return _forms.as_cov(
        torch, form, _symmetric(spread) if form == "information" else spread.to(real), _inverse
    )


def estimates(mean: Any, cov: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """It takes the other forms of a covariance out of the keywords."""
    if isinstance(mean, Tensor) and cov is not None and not any(name in keywords for name in _forms.FORMS):
        return {"mean": mean, "cov": cov}
    mean, form, spread = _forms.given_form(mean, cov, keywords)
    return {"mean": mean, "cov": _cov_from(form, spread)}


def gaussian(name: str, given: Any) -> dict[str, Any]:
    """The ports of a pair (mean, cov), a mean alone, or a distribution."""
    if isinstance(given, tuple):
        if len(given) != 2:
            raise ValueError(f"{name} must be the pair (mean, cov), not a tuple of {len(given)}")
    elif given is not None and _forms.is_distribution(given):
        mean, form, spread = _forms.moments_of(given)
        given = mean, _cov_from(form, spread)
    else:
        given = given, None
    prefix = "" if name == "estimates" else name.removesuffix("s") + "_"
    return {f"{prefix}mean": given[0], f"{prefix}cov": given[1]}


@_constant
def _described(
    operation: str, /, **keywords: Any
) -> tuple[str, tuple[str, ...], tuple[str, ...], tuple[Any, ...]]:
    """The plan's text, its results and their axes, and each port that has parameters, with their values."""
    plan = plan_of(text_of(operation, keywords))
    tables = dict(plan.caller.models.values) | ({"params": plan.cost.params} if plan.cost else {})
    parameters = tuple((port, tuple(table.items())) for port, table in tables.items())
    return plan.text, tuple(plan.output_names), tuple(plan.axis_names), parameters


def _run(
    operation: str, inputs: Tensors, keywords: dict[str, Any], optional: list[str], groups: int
) -> Tensors:
    tensors = list(inputs.values())
    if _is_compiling() or (
        HAS_OPERATOR and (torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack())
    ):
        text, names, _, _ = _described(operation, **keywords)
        call = _operator.run if _is_compiling() else _operator.transformable
        found = [*names, *optional]
        values = call(text, " ".join(inputs), " ".join(found), groups, tensors)
        values = [
            value.detach() if name in optional else value for name, value in zip(found, values, strict=True)
        ]
    else:
        found = optional
        values = Eager.apply(
            (plan_for(operation, keywords), list(inputs), found, groups, torch.is_grad_enabled()), *tensors
        )
    return dict(zip(found, values, strict=True))


def _parameters(operation: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """Those that are arrays become inputs, and leave a 1 in the keywords."""
    params = keywords["params"]
    arrays = {name: value for name, value in params.items() if not isinstance(value, (int, float))}
    keywords["params"] = {name: 1.0 if name in arrays else value for name, value in params.items()}
    inputs = {}
    for port, table in _described(operation, **keywords)[3]:
        if port != "params" or any(name in arrays for name, _ in table):
            inputs[port] = stacked({name: arrays.get(name, value) for name, value in table}, torch)
    if "params" in inputs and inputs["params"].ndim != 1:
        raise ValueError("each parameter of a cost must be one number")
    return inputs


def axis_names(operation: str, keywords: dict[str, Any]) -> list[str] | None:
    return list(_described(operation, **keywords)[2]) or None if keywords.get("names") else None


def apply(operation: str, arrays: dict[str, Any], keywords: dict[str, Any], optional: list[str]) -> Tensors:
    """The arrays and the results go by their ports. It takes any further arrays out of the keywords."""
    dim, groups = keywords.pop("dim", None), keywords.pop("groups", None) or 0
    if "prior" in keywords:
        arrays.update(gaussian("prior", keywords.pop("prior")))
    for name in [name for name in keywords if name in PORTS and name not in ("cost", "params")]:
        arrays[name] = keywords.pop(name)
    if keywords.get("params"):
        arrays.update(_parameters(operation, keywords))
    inputs = {}
    for name, given in arrays.items():
        if given is not None:
            tensor = given if isinstance(given, Tensor) else _tensor(name, given)
            inputs[name] = _symmetric(tensor) if name in COVARIANCES else tensor
    if "cov" not in inputs or "mean" not in inputs:
        raise ValueError(f"{operation} needs mean and cov")
    if "mask" in inputs:
        inputs["mask"] = inputs["mask"] != 0
    if "process_noise" in inputs and inputs["process_noise"].ndim == 0:
        inputs["process_noise"] = inputs["process_noise"].reshape(1)
    if operation == "track" and dim is None and "group" not in inputs:
        dim = -1
    if operation == "fuse" and "process_noise" in inputs and "at" not in inputs:
        optional = [*optional, "fused_time"]
    need_rows = dim is not None or "group" in inputs or "mask" in inputs
    if operation == "pairwise" or (dim is None and is_plain(operation, inputs, need_rows, _is_one)):
        return _run(operation, inputs, keywords, optional, groups)
    shaped = LeadingAxes(torch, operation, inputs, dim, need_rows)
    if dim is not None:
        shaped.rows["group"], groups = shaped.groups(
            lambda size: torch.arange(size, device=inputs["cov"].device)
        )
        keywords["sorted"] = True
    results = _run(operation, shaped.rows, keywords, optional, groups)
    return {name: shaped.restored(name, rows) for name, rows in results.items()}
